"""Teams: creatures that work together, each in a child session."""

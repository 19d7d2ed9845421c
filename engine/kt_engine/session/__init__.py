"""A session's events and inputs, and the state that they add up to."""

"""A loaded creature, with its plugins and rules."""

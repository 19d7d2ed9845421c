"""From a creature's files to a `Creature`."""

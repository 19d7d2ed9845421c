"""The built-in creatures, named `@builtin/<folder>` in a config."""

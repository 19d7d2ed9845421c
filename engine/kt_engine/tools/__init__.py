"""The `Tool` interface, and the built-in tools."""

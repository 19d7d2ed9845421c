"""The path of a chat's message, from the adapter to a session or a command."""

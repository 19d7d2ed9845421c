"""The engine's tables, and all SQL on them."""

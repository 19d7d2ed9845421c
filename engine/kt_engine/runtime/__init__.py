"""The engine, and the runners that decide where and when a session takes its turn."""

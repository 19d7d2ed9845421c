"""The `Model` interface, its providers, and retries and fallbacks."""

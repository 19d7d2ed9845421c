"""OpenTelemetry traces. Only `settings` is imported unless the environment asks for them."""

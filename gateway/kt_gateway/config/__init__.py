"""The schema of `gateway.yaml`, and loading it."""

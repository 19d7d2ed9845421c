"""What all routes share: callers, credentials, errors and the listener."""

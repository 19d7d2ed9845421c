"""The daemon: start-up, reloading, and the supervision of accounts."""

"""The services that listen, speak and draw."""

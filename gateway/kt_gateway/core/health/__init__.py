"""The one owner of what is wrong with the gateway just now."""

"""People who sign in to the browser, and the audit log."""

"""The gateway's tables, and the data folder."""

"""What releases have promised: their public names, and that what they stored still opens."""

"""Looks for text in files that this process may have open as a database."""

import subprocess


def has_text(file, text):
    """A child reads it, since a process that closes a file loses all its locks on that file."""
    found = subprocess.run(["env", "LC_ALL=C", "grep", "-qaF", "-e", text, file], check=False)
    assert found.returncode in (0, 1) or not file.exists()
    return found.returncode == 0

"""File names that came from outside."""


def printable(name: str, stand_in: str = " ") -> str:
    """Replaces each character that could break a header or disguise the name."""
    return "".join(char if char.isprintable() else stand_in for char in name)

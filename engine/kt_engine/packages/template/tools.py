"""This creature's own tools. The model sees each one's name, docstring and parameters."""

import kt_engine as kt


@kt.tool(read_only=True, repeatable=True)
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())

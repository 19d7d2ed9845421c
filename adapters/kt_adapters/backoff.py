"""How long to wait before trying again."""


def backoff(failures: int, first: float, longest: float, *, factor: float = 2) -> float:
    """The pause is `first` after no earlier failures, and grows by `factor` with each."""
    return min(first * factor ** min(failures, 32), longest)

"""The idempotency keys that callers have used."""

import json

from kt_engine.session.parties import PrincipalId
from kt_engine.store.database import Statement


def use_up(caller: PrincipalId, key: str, now: float) -> Statement:
    """A guard, which fails if they have used the key before."""
    return Statement(
        "INSERT INTO input_keys VALUES (?, '(request)', ?) ON CONFLICT DO NOTHING",
        [json.dumps([caller, key]), now],
        guard=True,
    )

"""Who is woken by a commit.

A statement that leaves work for someone wakes them itself, through its `on_commit`. So a caller
only commits. In a process that runs nothing, no one is woken, and the gateway notices the write.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kt_engine.session.parties import Address, SessionId

if TYPE_CHECKING:
    from kt_engine.store.outbox import OutboxRow


@dataclass(slots=True)
class Wakeups:
    session: Callable[[SessionId], None] = lambda session: None
    """Called when a session has new input. The engine sets it."""
    address: Callable[[Address], None] = lambda address: None
    """Called when an address has something to deliver. The host sets it."""
    delivery_ended: Callable[["OutboxRow", str], None] = lambda row, outcome: None
    """The host calls this once an output has been delivered or given up. Tracing sets it."""
    tables: defaultdict[str, asyncio.Event] = field(
        default_factory=lambda: defaultdict(asyncio.Event)
    )
    """An event for each of the host's own tables that one of its tasks waits on."""

"""One bot account: its adapter, its rules and the state of its link."""

from dataclasses import dataclass, field

from kt_adapters import Adapter, Author, Incoming, Reaction, ReadsHistory
from kt_gateway.config.schema import Policy
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.rate_limiter import RateLimiter
from kt_gateway.db.health import Health
from kt_gateway.db.moves import Moves
from kt_gateway.db.room_log import ARCHIVE, RECENT, LogSize


@dataclass(slots=True)
class Account:
    name: str
    adapter: Adapter
    policy: Policy
    roles: frozenset[str]
    """The platform roles that the config names."""
    moves: Moves
    health: Health
    last_contact: float | None = None
    built_from: object = None
    """The settings that its adapter was made from. A reload reconnects only if they change."""
    reads: RateLimiter[None] | None = None
    """Paces the reading of history. It is made at the first read."""
    reads_held_until: float = 0
    has_history: bool = field(init=False)

    def __post_init__(self) -> None:
        self.has_history = isinstance(self.adapter, ReadsHistory)

    @property
    def log_size(self) -> LogSize:
        return RECENT if self.has_history else ARCHIVE

    def subject(self, author: Author, act: Incoming | Reaction) -> AccessSubject:
        """Returns what access rules can know of someone, in the place where they did something."""
        chats = tuple(dict.fromkeys([act.place.chat, self.moves.ours(act.place).chat]))
        roles = tuple(sorted(author.roles & self.roles))
        return AccessSubject(author.id, chats, act.private, author.server or act.server, roles)

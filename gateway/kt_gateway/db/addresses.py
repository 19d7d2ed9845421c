"""The gateway's meaning of the two things that the engine carries unread: addresses and refs."""

import json
from dataclasses import dataclass
from functools import lru_cache

from pydantic import TypeAdapter

from kt_adapters import ChatId, MessageId, Place, UserId
from kt_engine.session.parties import Address, Audience, PrincipalId, SessionId
from kt_engine.store.codec import reader_of
from kt_gateway.config.who import AccessSubject

CALLBACKS = "(url)"
"""The outlet of all URLs. No account can have this name."""
NO_ONE = AccessSubject(UserId(""), (), private=False)
_REMEMBERED = 256  # A turn reads its address and its ref about ten times each.


def address_of(account: str, place: Place) -> Address:
    return Address(account, json.dumps([place.chat, place.thread]))


def dm_address(account: str, user: UserId) -> Address:
    """Addresses a DM by its user, so it works even if we have never seen that chat."""
    return Address(account, json.dumps(user))


def callback_address(name: str) -> Address:
    return Address(CALLBACKS, json.dumps(name))


@lru_cache(_REMEMBERED)
def target_of(address: Address) -> Place | UserId:
    target = json.loads(address.target)
    return Place(*target) if isinstance(target, list) else UserId(target)


def is_in_chat(address: Address, account: str, chat: ChatId) -> bool:
    target = target_of(address)
    return address.outlet == account and isinstance(target, Place) and target.chat == chat


def describe(address: Address) -> str:
    """Names an address as a config would."""
    target = target_of(address)
    if isinstance(target, Place):
        return f"{address.outlet}:{'/'.join(filter(None, [target.chat, target.thread]))}"
    return f"{address.outlet}:{target}"


@dataclass(frozen=True, slots=True)
class Target:
    """Somewhere that a run posts."""

    address: Address
    standing: AccessSubject
    """The subject that routes and approvers are matched against there."""
    audience: Audience | None
    """None for a URL."""


@dataclass(frozen=True, slots=True)
class RunRef:
    """What a run's turn and posts carry along. It is stored: add fields only with defaults."""

    id: str
    source: PrincipalId
    author: str
    """In words: the schedule "morning"."""
    creature: str
    pool: str
    targets: tuple[Target, ...] = ()
    thread_key: str = ""
    """Posts with one key share a thread. With none, they open no thread."""
    binds: bool = False
    """Whether people in that thread go on with the run's own session."""
    payer: PrincipalId | None = None
    session: SessionId | None = None
    """The run's own. A team's members post from theirs."""
    report_to: tuple[Address, ...] = ()
    wait_until: float | None = None
    """How long it waits for a model that is down. With None, it fails at once."""
    recurs: bool = False
    """Whether its schedule's next occurrence takes its place after that."""
    due_at: float = 0


@dataclass(frozen=True, slots=True)
class Origin:
    """Who asked for a reply. It is stored, as a message's `ref`."""

    standing: AccessSubject
    """The subject that access rules are matched against."""
    message: MessageId | None = None
    reply: bool = False
    """Whether an answer is shown as a reply to that message."""
    label: str = ""
    """The creature's name, where several speak through one account."""
    overheard_as: str = ""
    """The creature's name, where others in the room listen."""
    home: Place | None = None
    """For a side thread, the place that it branched off from."""
    chain: bool = False
    """Whether that side thread is a chain of replies, in that same place."""
    unasked: bool = False
    run: RunRef | None = None
    if_undelivered: tuple[Address, str] | None = None
    """What to say, and where, if this cannot be delivered."""
    spoken_by: PrincipalId | None = None
    """Who sent the message, if it is a voice note."""
    reply_handle: str = ""
    """The adapter's own, from the message that asked."""

    @property
    def ref(self) -> str:
        return _ORIGIN.dump_json(self, exclude_defaults=True).decode()

    @staticmethod
    @lru_cache(_REMEMBERED)
    def from_ref(ref: str) -> "Origin | None":
        return _read_origin(ref) if ref else None


def run_in(ref: str) -> RunRef | None:
    """Returns the run that a message or an output with this ref belongs to."""
    origin = Origin.from_ref(ref)
    return origin.run if origin else None


_ORIGIN = TypeAdapter(Origin)
_read_origin = reader_of(_ORIGIN)

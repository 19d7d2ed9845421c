"""What a schedule, a webhook or an API caller asks for."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from kt_engine.models.messages import Image, ToolMessage
from kt_engine.session.inputs import ClientOptions, Note
from kt_engine.session.parties import Address, Audience, Principal, PrincipalId, SessionId
from kt_gateway.db.addresses import Target


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRequest:
    principal: Principal
    """Whose request it is. Its id is the namespace of sessions' names and of keys."""
    on_behalf_of: Principal | None = None
    """The user whom an API caller asks for."""
    creature: str
    pool: str
    """Runs of one pool share a limit on how many go at once."""
    prompt: str = ""
    heading: str = ""
    records: str = ""
    """What the model is shown after the prompt."""
    images: tuple[Image, ...] = ()
    client: ClientOptions | None = None
    results: tuple[ToolMessage, ...] = ()
    """The results of the caller's own tools."""
    text: str = ""
    """Posted at once, with no model."""
    history: Sequence[Note] = ()
    targets: Sequence[Target] = ()
    session_name: str | None = None
    """Requests of one principal with one name share a session. With none, it is a fresh one."""
    session: SessionId | None = None
    """An existing session to use, in place of a name."""
    own_audience: Audience | None = None
    """The audience of a run that posts to no chat. By default, it is the principal's."""
    thread: bool = False
    """Whether its first post in a room opens a thread."""
    shares_thread: bool = False
    """Whether the session's later runs post in that thread too."""
    key: str | None = None
    """Requests of one principal with one key run once."""
    key_lasts: float | None = None
    """How many seconds the key is remembered. By default, it is kept for good."""
    due_at: float | None = None
    timeout: float = 3600
    wait_until: float | None = None
    """How long it waits for a model that is down. With None, it fails at once."""
    recurs: bool = False
    payer: PrincipalId | None = None
    """A person whose budget it draws on too."""
    report_to: Sequence[Address] = ()
    """Who is told if a post cannot be delivered."""

    @property
    def sender(self) -> Principal:
        """Its id is the run's source in the run history, such as `webhook:github`."""
        return self.on_behalf_of or self.principal

    @property
    def chats(self) -> list[Target]:
        return [target for target in self.targets if target.audience]

    @property
    def audience(self) -> Audience:
        """The audience of its chat. A run that posts to several must use the memory of none."""
        audiences = {target.audience for target in self.chats}
        sole = audiences.pop() if len(audiences) == 1 else None
        return sole or self.own_audience or Audience("service", self.principal.id)

    @property
    def named_session(self) -> SessionId | None:
        """Derived, so that it needs no look-up. A new audience gets a new session."""
        if self.session_name is None:
            return self.session
        parts = [self.principal.id, self.creature, self.audience.id, self.session_name]
        return SessionId(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16])

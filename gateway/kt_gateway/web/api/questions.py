"""Turns what a caller asks, by any route or over MCP, into a run.

Images come as data URLs, since the gateway fetches nothing for a caller.
"""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from pydantic import PlainValidator, WithJsonSchema

from kt_engine.config.hints import nearest
from kt_engine.creature.client import INSTRUCTIONS, offered_names
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError, InvalidRequestError, StoreError
from kt_engine.models.messages import Image, ToolCall, ToolMessage
from kt_engine.session.inputs import ClientOptions, Note
from kt_engine.session.parties import Audience, PrincipalId, SessionId
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.inbox import InputKey
from kt_engine.tools.files.media import UnusableError, fit_image
from kt_engine.util.threads import MANY_RECORDS, computed
from kt_gateway.core.runs.pools import CALLERS
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.core.services import Services
from kt_gateway.db.runs import Run
from kt_gateway.web.api.results import as_text, open_calls
from kt_gateway.web.server.caller import OPERATOR, Caller, api_user
from kt_gateway.web.server.errors import ApiError

_BACKLOG = 1000
_MOST_CHARACTERS = 4_000_000  # about what the largest models take in
_PIECE = 2**20  # even in a thread, decoding holds up every chat until it returns


@dataclass(frozen=True, slots=True)
class CallerMessage:
    text: str
    pictures: tuple[bytes, ...] = ()
    role: Literal["user", "assistant", "system"] = "user"
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolMessage, ...] = ()
    """An assistant's message has its calls' results, and a user's has those that are new."""

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.pictures or self.calls or self.results)

    @property
    def texts(self) -> list[str]:
        return [self.text, *(c.arguments for c in self.calls), *(r.text for r in self.results)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    creature: str
    said: CallerMessage
    history: Sequence[CallerMessage] = ()
    client: ClientOptions = field(default_factory=ClientOptions)
    session_name: str | None = None
    session: SessionId | None = None
    """An existing session to use, in place of a name."""
    user: str | None = None
    """The caller's own name for whomever it asks for."""
    is_task: bool = False
    """Whether a front end asks for its own ends, as for a title. No memory is read or added to."""
    key: str | None = None
    waits_out_outages: bool = False
    """Whether its caller can fetch the answer later, so that it need not fail at once."""

    @property
    def pictures(self) -> list[bytes]:
        return [picture for said in (*self.history, self.said) for picture in said.pictures]

    @property
    def characters(self) -> int:
        texts = [text for said in (*self.history, self.said) for text in said.texts]
        instructions = "" if self.history else self.client.instructions
        return sum(map(len, [*texts, instructions, *map(repr, self.client.tools)]))

    @property
    def fingerprint(self) -> str:
        talk = [(s.role, *s.texts, len(s.pictures)) for s in (*self.history, self.said)]
        pictures = [hashlib.sha256(picture).hexdigest() for picture in self.pictures]
        facts = [self.creature, self.session_name, self.session, self.user, talk, pictures]
        if self.client != ClientOptions():
            facts.append(repr(self.client))
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


async def ask(services: Services, caller: Caller, question: Question) -> Run:
    """Store the question, to be answered. For a repeat of its key, this is the first one's run."""
    require_creature(services, question.creature, caller)
    if question.characters > _MOST_CHARACTERS:
        text = f"there are over {_MOST_CHARACTERS:,} characters of text. Send less at a time"
        raise ApiError(413, "too_large", text)
    if caller.on_behalf_of:
        question = replace(question, user=caller.on_behalf_of.name)
    store, request = services.store, _request(caller, question)
    if question.waits_out_outages:
        request = replace(request, wait_until=store.clock.now() + services.settings.outages.runs)
    if not await services.runs.has_room(request, _BACKLOG):
        text = f"{_BACKLOG} requests are waiting already. Try again in a while"
        raise ApiError(503, "overloaded", text, retry=True)
    # A true repeat is known by the request's own key, before this guard is tried.
    key = InputKey(json.dumps([caller.sender.id, question.key]), "(request)")
    guards = [store.inbox.first_use(key)] if question.key else []
    try:
        continued = await _continue(services, request, question, *guards)
        return continued or await _submit(services, request, question, *guards)
    except GuardError:
        text = "this `Idempotency-Key` was used for a different request. Give each its own"
        raise ApiError(409, "idempotency_key_reused", text) from None


def creatures_of(services: Services, caller: Caller) -> list[str]:
    user = caller.user if caller.is_member else OPERATOR.user
    return services.router.open_to(user, services.engine.creatures)


def require_creature(services: Services, name: str, caller: Caller = OPERATOR) -> None:
    """Raises a 404 if the creature is missing, or is not routed to this member."""
    if name not in (creatures := creatures_of(services, caller)):
        text = f"there is no creature `{name[:100]}`. {nearest(name[:100], creatures)}"
        raise ApiError(404, "model_not_found", text)


def _request(caller: Caller, question: Question) -> RunRequest:
    """Makes the request without what was said, which `_filled` adds."""
    return RunRequest(
        principal=caller.principal,
        on_behalf_of=api_user(question.user) if question.user and not caller.is_member else None,
        own_audience=_audience(caller, question),
        creature=question.creature,
        pool=CALLERS,
        session_name=question.session_name,
        session=question.session,
        key=question.key and f"{question.fingerprint} {question.key}",
        payer=PrincipalId(caller.audience.id) if caller.audience else None,
    )


def _audience(caller: Caller, question: Question) -> Audience | None:
    """Who shares a workspace, notes and search: one user, or else one session, or else no one."""
    if caller.is_member:
        return caller.audience
    if question.user and not question.is_task:
        return Audience("service", api_user(question.user).id)
    name = question.session_name
    own = f"session/{name}" if name else f"once/{secrets.token_hex(8)}"
    return Audience("service", f"{caller.principal.id}/{own}")


async def _continue(
    services: Services, request: RunRequest, question: Question, *guards: Statement
) -> Run | None:
    """Takes results to the session whose calls they answer. None if no session awaits them."""
    said = question.said
    if question.is_task or not (calls := await open_calls(services.store, request, said.results)):
        return None
    results, unknown = calls.match(said.results)
    said = replace(said, text=as_text(unknown, said.text), results=results)
    request = replace(request, session_name=None, session=calls.session)
    still_open = services.runs.table.mark_continued(calls.run)
    try:
        question = replace(question, said=said, history=())
        return await _submit(services, request, question, *guards, still_open)
    except GuardError as error:
        if error.statement is not still_open:
            raise
        return None


async def _submit(
    services: Services, request: RunRequest, question: Question, *guards: Statement
) -> Run:
    store, creature = services.store, services.engine.creatures[question.creature]
    audience = (await store.sessions.get(request.session)).audience if request.session else None
    media = services.folder.media(audience or request.audience)
    is_large = bool(question.pictures) or len(question.history) > MANY_RECORDS
    fill = partial(_filled, request, question, creature.current(), media)
    receipt = await services.runs.submit(await computed(fill, is_large=is_large), *guards)
    if not receipt.run or not (run := await services.runs.table.get(receipt.run)):
        raise ConflictError("this was asked before, and its session is deleted. Use a new key")
    return run


def _filled(request: RunRequest, question: Question, creature: Creature, media: Path) -> RunRequest:
    client, said, pictures = _options(question, creature), question.said, question.pictures
    if request.session_name:  # Its session has no open calls that they could answer.
        said = replace(said, text=as_text(said.results, said.text), results=())
    kept = _save_images(pictures, media) if pictures else {}
    names = offered_names((tool.name for tool in client.tools), creature.tools)
    history = [
        Note(
            each.text,
            INSTRUCTIONS if each.role == "system" else "",
            is_own=each.role == "assistant",
            images=tuple(kept[picture] for picture in each.pictures),
            calls=tuple(replace(c, name=names.get(c.name, c.name)) for c in each.calls),
            results=each.results,
        )
        for each in question.history
        if not each.is_empty
    ]
    return replace(
        request,
        prompt=said.text,
        images=tuple(kept[picture] for picture in said.pictures),
        results=said.results,
        history=history,
        client=None if client == ClientOptions() else client,
    )


def _options(question: Question, creature: Creature) -> ClientOptions:
    client = question.client
    if question.history:  # The instructions are in it, each in its place.
        client = replace(client, instructions="")
    if creature.team and (client.format or client.must_call):
        raise InvalidRequestError(
            f"`{creature.name}` is a team, which cannot be held to a `response_format` or a"
            " `tool_choice`. Leave that out, or ask a single creature"
        )
    if creature.team:  # The member that hears the request need not be the one that answers.
        return ClientOptions(client.instructions)
    return replace(client, own_tools=not question.is_task)


def _decoded(url: object) -> bytes:
    start = re.match(r"(?i)\s*data:[^,]{0,200};base64,", url) if isinstance(url, str) else None
    if not start:
        raise ValueError("images are not fetched. Send it as data:image/png;base64,...")
    try:
        return b"".join(base64.b64decode(piece) for piece in _pieces(start.string, start.end()))
    except ValueError:
        raise ValueError("this is not base64. Encode the image's bytes again") from None


def _pieces(url: str, start: int) -> Iterator[str]:
    """Cuts base64 into pieces that each decode alone, whatever its line breaks and padding."""
    letters = ""
    for at in range(start, len(url), _PIECE):
        letters += "".join(url[at : at + _PIECE].split())
        whole = len(letters) - len(letters) % 4
        yield letters[:whole] + "=="
        letters = letters[whole:]
    yield letters + "=="


DataUrl = Annotated[
    bytes,
    PlainValidator(_decoded),
    WithJsonSchema({"type": "string", "description": "data:image/png;base64,..."}),
]


def _save_images(pictures: Sequence[bytes], media: Path) -> dict[bytes, Image]:
    """Saves all the pictures as a model can take them, or else none. Call this in a thread.

    A file is named for its content, since a client sends its whole history with each request.
    """
    try:
        media.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=media.parent) as scratch:
            fitted = {picture: _fitted(picture, Path(scratch)) for picture in pictures}
            (folder := media / "requests").mkdir(parents=True, exist_ok=True)
            return {picture: _moved(image, folder) for picture, image in fitted.items()}
    except UnusableError as error:
        raise InvalidRequestError(f"{error}. Send a JPEG, PNG, WebP or GIF") from None
    except OSError as error:
        raise StoreError(f"cannot save an image in {media}: {error.strerror}") from None


def _fitted(picture: bytes, folder: Path) -> Image:
    (file := folder / hashlib.sha256(picture).hexdigest()[:32]).write_bytes(picture)
    return fit_image(file)


def _moved(image: Image, folder: Path) -> Image:
    file = Path(image.path)
    return Image(str(file.replace(folder / file.name)), image.mime)

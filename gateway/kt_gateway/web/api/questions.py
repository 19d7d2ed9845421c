"""Turns what a caller asks, by any route or over MCP, into a run.

Images come as data URLs, since the gateway fetches nothing for a caller.
"""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from pydantic import PlainValidator, WithJsonSchema

from kt_engine.config.hints import nearest
from kt_engine.errors import ConflictError, InvalidRequestError, StoreError
from kt_engine.models.messages import Image
from kt_engine.session.inputs import Note
from kt_engine.session.parties import Audience, PrincipalId, SessionId
from kt_engine.store.database import GuardError
from kt_engine.store.inbox import InputKey
from kt_engine.tools.files.media import UnusableError, fit_image
from kt_engine.util.threads import MANY_RECORDS, computed
from kt_gateway.core.runs.pools import CALLERS
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.core.services import Services
from kt_gateway.db.runs import Run
from kt_gateway.web.server.caller import OPERATOR, Caller
from kt_gateway.web.server.errors import ApiError

_BACKLOG = 1000
_MOST_CHARACTERS = 4_000_000  # about what the largest models take in
_INSTRUCTIONS = "[Instructions from the program that calls you:]"
_PIECE = 2**20  # even in a thread, decoding holds up every chat until it returns


@dataclass(frozen=True, slots=True)
class CallerMessage:
    text: str
    pictures: tuple[bytes, ...] = ()
    role: Literal["user", "assistant", "system"] = "user"

    @property
    def is_empty(self) -> bool:
        return not self.text.strip() and not self.pictures


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    creature: str
    said: CallerMessage
    history: Sequence[CallerMessage] = ()
    session_name: str | None = None
    session: SessionId | None = None
    """An existing session to use, in place of a name."""
    user: str | None = None
    """The caller's own name for whomever it asks for."""
    key: str | None = None
    waits_out_outages: bool = False
    """Whether its caller can fetch the answer later, so that it need not fail at once."""

    @property
    def pictures(self) -> list[bytes]:
        return [picture for said in (*self.history, self.said) for picture in said.pictures]

    @property
    def fingerprint(self) -> str:
        talk = [(s.role, s.text, len(s.pictures)) for s in (*self.history, self.said)]
        pictures = [hashlib.sha256(picture).hexdigest() for picture in self.pictures]
        facts = [self.creature, self.session_name, self.session, self.user, talk, pictures]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def request_for(caller: Caller, question: Question) -> RunRequest:
    """Without its history and images, which `ask` adds."""
    return RunRequest(
        principal=caller.principal,
        own_audience=caller.audience or _audience(caller, question),
        creature=question.creature,
        pool=CALLERS,
        prompt=question.said.text,
        session_name=question.session_name,
        session=question.session,
        key=question.key and f"{question.fingerprint} {question.key}",
        payer=PrincipalId(caller.audience.id) if caller.audience else None,
    )


async def ask(services: Services, caller: Caller, question: Question) -> Run:
    """Store the question, to be answered. For a repeat of its key, this is the first one's run."""
    require_creature(services, question.creature, caller)
    if sum(len(said.text) for said in (*question.history, question.said)) > _MOST_CHARACTERS:
        text = f"there are over {_MOST_CHARACTERS:,} characters of text. Send less at a time"
        raise ApiError(413, "too_large", text)
    store, request = services.store, request_for(caller, question)
    if question.waits_out_outages:
        request = replace(request, wait_until=store.clock.now() + services.settings.outages.runs)
    if not await services.runs.has_room(request, _BACKLOG):
        text = f"{_BACKLOG} requests are waiting already. Try again in a while"
        raise ApiError(503, "overloaded", text, retry=True)
    audience = (await store.sessions.get(request.session)).audience if request.session else None
    media = services.folder.media(audience or request.audience)
    # A true repeat is known by the request's own key, before this guard is tried.
    key = InputKey(json.dumps([caller.principal.id, question.key]), "(request)")
    guard = [store.inbox.first_use(key)] if question.key else []
    is_large = bool(question.pictures) or len(question.history) > MANY_RECORDS
    request = await computed(partial(_filled, request, question, media), is_large=is_large)
    try:
        receipt = await services.runs.submit(request, *guard)
    except GuardError:
        text = "this `Idempotency-Key` was used for a different request. Give each its own"
        raise ApiError(409, "idempotency_key_reused", text) from None
    if not receipt.run or not (run := await services.runs.table.get(receipt.run)):
        raise ConflictError("this was asked before, and its session is deleted. Use a new key")
    return run


def creatures_of(services: Services, caller: Caller) -> list[str]:
    return services.router.open_to(caller.user, services.engine.creatures)


def require_creature(services: Services, name: str, caller: Caller = OPERATOR) -> None:
    """Raises a 404 if the creature is missing, or is not routed to this member."""
    if name not in (creatures := creatures_of(services, caller)):
        text = f"there is no creature `{name[:100]}`. {nearest(name[:100], creatures)}"
        raise ApiError(404, "model_not_found", text)


def _audience(caller: Caller, question: Question) -> Audience:
    """Who shares a workspace, notes and search: one user, or else one session, or else no one."""
    if question.user:
        own = f"user/{question.user}"
    elif question.session_name:
        own = f"session/{question.session_name}"
    else:
        own = f"once/{secrets.token_hex(8)}"
    return Audience("service", f"{caller.principal.id}/{own}")


def _filled(request: RunRequest, question: Question, media: Path) -> RunRequest:
    pictures = question.pictures
    kept = _save_images(pictures, media) if pictures else {}
    history = [
        Note(
            said.text,
            _INSTRUCTIONS if said.role == "system" else "",
            is_own=said.role == "assistant",
            images=tuple(kept[picture] for picture in said.pictures),
        )
        for said in question.history
        if not said.is_empty
    ]
    own = tuple(kept[picture] for picture in question.said.pictures)
    return replace(request, history=history, images=own)


def _decoded(url: object) -> bytes:
    start = re.match(r"(?i)\s*data:[^,]{0,200};base64,", url) if isinstance(url, str) else None
    if not start:
        raise ValueError("images are not fetched. Send it as data:image/png;base64,...")
    try:
        return b"".join(base64.b64decode(piece) for piece in _pieces(start.string, start.end()))
    except ValueError:
        raise ValueError("this is not base64. Encode the image's bytes again") from None


def _pieces(url: str, start: int) -> Iterator[str]:
    """Each decodes alone, whatever the line breaks, and whether or not the end was padded."""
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
    """Each as a model can take it, or else none of them. This is slow work, for a thread.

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

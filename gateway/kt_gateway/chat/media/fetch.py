"""Brings a message's attachments into the workspace, once its turn has come.

Waiting until then keeps a slow download from holding up any other chat, and lets `/stop` end it.
"""

import asyncio
import json
import logging
import re
import secrets
import shutil
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import kt_adapters
from kt_adapters import Adapter, AdapterError, Downloads, RateLimited, Refused
from kt_engine.errors import Refusal
from kt_engine.session.events import MessageHeard
from kt_engine.session.inputs import Attachment, Message
from kt_engine.session.parties import Audience
from kt_engine.tools.files.media import UnusableError
from kt_engine.tools.files.scope import write_in_workspace
from kt_engine.tools.tool import ToolError
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock
from kt_engine.util.text import redact
from kt_gateway.chat.media.content import Content, read_file
from kt_gateway.config.media import Transcription
from kt_gateway.core.account import Account
from kt_gateway.core.media.audio import transcribe
from kt_gateway.core.media.endpoint import EndpointError
from kt_gateway.core.notices import literal
from kt_gateway.db.data_folder import DataFolder

log = logging.getLogger(__name__)

_RETRIES = 3


class Fetcher:
    """Downloads a message's attachments, and turns them into text and images for the model."""

    def __init__(
        self,
        accounts: Mapping[str, Account],
        folder: DataFolder,
        transcription: Transcription | None,
        clock: Clock,
    ) -> None:
        self._accounts = accounts
        self._folder = folder
        self._transcription = transcription
        self._clock = clock

    async def __call__(self, message: Message, audience: Audience) -> MessageHeard:
        account = self._accounts.get(message.address.outlet) if message.address else None
        texts, images, missing, notices = [message.text], list(message.images), [], []
        for attachment in message.attachments:
            # History refers to the original. Tools get a copy, with which they may do anything.
            name = f"files/{secrets.token_hex(4)}/{_file_name(attachment.name)}"
            path = self._folder.media(audience) / name
            try:
                content = await self._take(account.adapter if account else None, attachment, path)
                await asyncio.to_thread(_copy, path, self._folder.workspace(audience), name)
            except UnusableError as error:
                shutil.rmtree(path.parent, ignore_errors=True)
                reason = redact(str(error)).rstrip(".")
                notices.append(f"I could not take in {literal(attachment.name)}: {reason}.")
                missing.append(f"[The file {json.dumps(attachment.name)} is missing: {reason}.]")
            else:
                texts.append(f"[Attached as {name}] {content.text}".strip())
                images += content.images
        # With nothing left to answer, the notice is the answer and no model is called.
        text = "\n\n".join(filter(None, texts + missing)) if any(texts) else ""
        heard = replace(message, text=text, images=tuple(images), attachments=())
        return MessageHeard(heard, "\n".join(notices))

    async def _take(self, adapter: Adapter | None, attachment: Attachment, path: Path) -> Content:
        is_speech = attachment.mime.startswith("audio/")
        if is_speech and not self._transcription:
            raise UnusableError("I am not set up to listen to audio. Please write instead")
        if not adapter or not isinstance(adapter, Downloads):
            raise UnusableError("I cannot download files here")
        for failures in range(_RETRIES + 1):
            try:
                await _download(adapter, attachment, path, adapter.limits.download)
                break
            except OSError as error:
                log.error("Cannot save %s: %s", path, error)
                raise UnusableError("I could not save it") from error
            except AdapterError as error:
                if isinstance(error, Refused) or failures == _RETRIES:
                    log.warning("A download failed: %s", error)
                    raise UnusableError(f"the download failed ({error})") from error
                pause = backoff(failures, 1, 15, factor=4)
                seconds = error.retry_after if isinstance(error, RateLimited) else pause
                await self._clock.sleep(seconds)
        if is_speech and self._transcription:
            words = await _words_in(path, attachment.mime, self._transcription)
            return Content(f"It says:\n{words}")
        return await read_file(path, attachment.mime)


async def _download(adapter: Downloads, attachment: Attachment, path: Path, limit: int) -> None:
    too_large = UnusableError(f"it is over the limit of {limit / 2**20:g} MB")
    if (attachment.size or 0) > limit:
        raise too_large
    remote = kt_adapters.Attachment(
        attachment.name, attachment.mime, attachment.size, attachment.handle
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        async with aclosing(adapter.download(remote)) as pieces:
            async for piece in pieces:
                if file.tell() + len(piece) > limit:  # the stated size may be missing, or a lie
                    raise too_large
                file.write(piece)


def _copy(original: Path, workspace: Path, name: str) -> None:
    try:
        workspace.mkdir(parents=True, exist_ok=True)
        write_in_workspace(workspace, name, original)
    except (OSError, ToolError) as error:
        raise UnusableError(f"I could not save it ({error})") from error


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name)[-60:].lstrip(".-") or "file"


async def _words_in(path: Path, mime: str, settings: Transcription) -> str:
    audio = await asyncio.to_thread(path.read_bytes)
    try:
        words = await transcribe(settings, audio, path.name, mime)
    except EndpointError as error:
        log.warning("Transcription failed: %s", error)
        raise UnusableError("the transcription failed. Please write instead") from error
    except Refusal as refusal:
        raise UnusableError(str(refusal)) from None
    if not words:
        raise UnusableError("I heard no words in it")
    return words

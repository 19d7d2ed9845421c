"""Where the config says that something is to go: a chat, or a URL."""

import base64
import binascii
import hashlib
import re
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, PlainValidator, SecretStr

from kt_adapters import ChatId, Place, ThreadId
from kt_engine.config.fields import Many, Secret, Section, Url
from kt_engine.config.pasted import plain_id


@dataclass(frozen=True, slots=True)
class Destination:
    account: str
    place: Place


def parse_destination(value: object) -> Destination:
    if isinstance(value, dict) and len(value) == 1:  # `slack: C1` is a mapping to YAML
        [(account, chat)] = value.items()
        value = f"{account}:{chat if isinstance(chat, str | int) else ''}"
    if not (match := re.fullmatch(r"([^:\s]+): *([^/\s,]+)(?:/([^\s,]+))?", str(value).strip())):
        raise ValueError("write platform:chat or platform:chat/thread, such as telegram:1001")
    account, chat, thread = match.groups()
    return Destination(account, Place(ChatId(plain_id(chat)), ThreadId(thread) if thread else None))


def _signing_secret(secret: SecretStr) -> SecretStr:
    try:
        key = secret.get_secret_value().removeprefix("whsec_")
        if base64.b64decode(key + "=" * (-len(key) % 4), validate=True):
            return secret
    except (binascii.Error, ValueError):
        pass
    raise ValueError("write `whsec_` and a key in base64, which `openssl rand -base64 32` makes")


SigningSecret = Annotated[Secret, AfterValidator(_signing_secret)]


class Callback(Section):
    url: Url
    """Where the result is POSTed."""
    secret: SigningSecret | None = None
    """Signs the POST: `whsec_` and a key in base64. Default: `http.signing_secret`."""

    @property
    def name(self) -> str:
        """What is stored and shown in place of the URL, which may itself be a secret."""
        return f"{urlsplit(self.url).hostname}#{hashlib.sha256(self.url.encode()).hexdigest()[:8]}"


def parse_recipient(value: object) -> Destination | Callback:
    if isinstance(value, Destination | Callback):
        return value
    if isinstance(value, dict):
        if len(value) == 1 and not value.keys() & Callback.model_fields.keys():
            return parse_destination(value)
        return Callback.model_validate(value)
    return Callback(url=str(value)) if "://" in str(value) else parse_destination(value)


DeliverTo = Many[Annotated[Destination | Callback, PlainValidator(parse_recipient)]]

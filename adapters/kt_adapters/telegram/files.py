"""The files in a Telegram message."""

import mimetypes

from kt_adapters.messages import Attachment
from kt_adapters.telegram import rich
from kt_adapters.telegram.fields import FILE_TYPES, Json


def files_of(message: Json) -> tuple[Attachment, ...]:
    blocks = [node for node in rich.nodes(message.get("rich_message")) if "type" in node]
    files: dict[str, Attachment] = {}
    for holder in (message, *blocks):
        for kind in filter(holder.get, FILE_TYPES):
            file = _attachment(kind, holder[kind])
            files.setdefault(file.handle, file)  # An animation also comes as a document.
    return tuple(files.values())


def _attachment(kind: str, file: Json | list[Json]) -> Attachment:
    if isinstance(file, list):  # A photo comes in several sizes.
        file = max(file, key=lambda size: size["width"] * size["height"])
    mime = file.get("mime_type") or FILE_TYPES[kind]
    name = file.get("file_name") or kind + _extension(mime)
    return Attachment(name, mime, file.get("file_size"), file["file_id"])


def _extension(mime: str) -> str:
    # Transcription services go by the name, and not all of them know `.oga`.
    return ".ogg" if mime == "audio/ogg" else mimetypes.guess_extension(mime) or ""

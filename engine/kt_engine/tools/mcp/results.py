"""Turns a server's answer into a tool's result."""

import base64
import hashlib
import json
from pathlib import Path
from typing import assert_never

import mcp_types as types

from kt_engine.models.messages import Image
from kt_engine.tools.files.media import UnusableError, fit_image
from kt_engine.tools.tool import ToolResult
from kt_engine.util.text import well_formed

_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}


def tool_result(result: types.CallToolResult, media_dir: Path) -> ToolResult:
    """It writes images to disk, so it blocks."""
    parts = [_read_block(block, media_dir) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = tuple(part for part in parts if isinstance(part, Image))
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = well_formed("\n".join(texts))
    if result.is_error:
        return ToolResult(error=text or "The tool failed, and did not say why.", images=images)
    return ToolResult(text, images=images)


def _read_block(block: types.ContentBlock, media_dir: Path) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, media_dir)
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"{resource.uri}:\n{resource.text}"
            return _binary(resource.blob, resource.mime_type or "binary data", media_dir)
        case _:
            assert_never(block)


def _binary(encoded: str, mime: str, media_dir: Path) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        data = b""
    if not data or not mime.startswith("image/"):
        return f"[The result has {mime} that cannot be shown to you.]"
    path = media_dir / f"{hashlib.sha256(data).hexdigest()[:32]}.{_SUFFIXES.get(mime, 'image')}"
    media_dir.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    try:
        return fit_image(path)
    except UnusableError as error:
        path.unlink(missing_ok=True)
        return f"[The result has {mime} that cannot be shown to you: {error}.]"


def _repeats(structured: object, texts: list[str]) -> bool:
    """Most servers send the same thing in both forms, a bare value being wrapped in an object."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    values = [_parsed(text) for text in texts]
    readings = (texts, values)
    return bool(texts) and any(form in readings or [form] in readings for form in forms)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

"""`generate_image`."""

import asyncio
import secrets
from dataclasses import replace
from io import BytesIO
from weakref import WeakValueDictionary

from pydantic import Base64Bytes, BaseModel

from kt_engine.errors import Refusal
from kt_engine.models.messages import Usage
from kt_engine.models.tokens import tokens_in
from kt_engine.session.events import File
from kt_engine.session.parties import SessionId
from kt_engine.tools.files.scope import write_in_workspace
from kt_engine.tools.function import tool
from kt_engine.tools.tool import Tool, ToolContext, ToolError, ToolResult
from kt_gateway.config.media import Images
from kt_gateway.core.media.endpoint import EndpointError, ReportedUsage, parsed, post

PATH = "images/generations"

_TOKENS_PER_IMAGE = 4000  # This is an estimate, for a service that reports no usage.
_MANUAL = (
    "The prompt is all that the image model sees, so describe the subject, the style and any words"
    " to show. Each call makes one new picture, and cannot change an earlier one."
)


class _Picture(BaseModel):
    b64_json: Base64Bytes | None = None


class _Pictures(BaseModel):
    data: list[_Picture]
    usage: ReportedUsage | None = None


def image_tools(settings: Images | None) -> dict[str, Tool]:
    if not settings:
        return {}
    # A session's pictures are made one by one, so that each is counted before the next begins.
    locks = WeakValueDictionary[SessionId, asyncio.Lock]()

    @tool(description="Draw a picture, and send it to the people in this conversation.")
    async def generate_image(context: ToolContext, prompt: str) -> ToolResult:
        if not prompt.strip():
            raise ToolError("The prompt is empty.")
        try:
            async with locks.setdefault(context.session, asyncio.Lock()):
                picture = await _draw(settings, prompt)
        except (EndpointError, Refusal) as error:
            raise ToolError(f"The image service made no picture: {error}.") from None
        return await asyncio.to_thread(_keep, picture, context)

    return {generate_image.name: replace(generate_image, manual=_MANUAL)}


async def _draw(settings: Images, prompt: str) -> bytes:
    body = settings.model_dump(include={"model", "size", "quality"}, exclude_none=True)
    if "gpt-image" not in settings.model:  # Those models refuse the key, and always do this.
        body["response_format"] = "b64_json"
    answer = parsed(await post(settings, PATH, json=body | {"prompt": prompt}), _Pictures)
    reported = answer.usage or ReportedUsage()
    drawn = reported.output_tokens or _TOKENS_PER_IMAGE
    usage = Usage(reported.input_tokens or tokens_in(prompt), drawn)
    await settings.tariff.charge(usage, 1, output_image_tokens=drawn)
    if not answer.data or not (picture := answer.data[0].b64_json):
        raise EndpointError("its answer has no `b64_json`")
    return picture


def _keep(picture: bytes, context: ToolContext) -> ToolResult:
    """The original is sent. Tools get a copy, with which they may do anything."""
    from PIL import Image

    try:
        with Image.open(BytesIO(picture), formats=("PNG", "JPEG", "WEBP")) as image:
            kind = str(image.format).lower()
    except (OSError, Image.DecompressionBombError):
        raise ToolError("What the image service sent is no PNG, JPEG or WebP picture.") from None
    name = f"images/{secrets.token_hex(4)}.{kind}"
    (path := context.media_dir / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(picture)
    try:
        write_in_workspace(context.working_dir, name, path)
        kept = f"It is saved as {name}."
    except ToolError as error:
        kept = f"No copy could be saved: {error}"
    sent = File(str(path), path.name, f"image/{kind}")
    return ToolResult(f"The picture will be sent, so do not link to it. {kept}", files=(sent,))

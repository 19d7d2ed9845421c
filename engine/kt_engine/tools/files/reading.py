"""`read` and `send_file`: a file for the model, or for the people that it talks to."""

import mimetypes
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from kt_engine.models.images import HANDLE_PREFIX, handle, images_in
from kt_engine.models.messages import Image
from kt_engine.session.events import File
from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import page, split_lines, stream_text
from kt_engine.tools.files.media import UnusableError, fit_image, is_image, is_pdf, pdf_pages
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolContext, ToolError, ToolResult
from kt_engine.util.decoding import NO_TEXT

_LARGEST_COPY = 100 * 2**20


@file_tool(read_only=True, repeatable=True)
def read(
    setup: ToolSetup,
    context: ToolContext,
    path: str,
    offset: int = 1,
    limit: int | None = None,
    column: int = 1,
) -> ToolResult:
    """Read a text file, PDF or image. offset and limit count lines.

    Each line comes after its number and a tab, which are not part of the file. `offset` is the
    first line to show, from 1, and `column` is where to start within that line. A long file is
    shown in parts, and a note at the end says how to get the next.
    """
    if image := _earlier_image(path, context):
        return ToolResult(f"The image {path}.", images=(image,))
    with scope_of(setup, context).view(path) as file:
        start = file.read(16)
        try:
            if pieces := _pdf_lines(file) if is_pdf(start) else stream_text(file):
                return ToolResult(page(pieces, offset, limit, column))
            if is_image(start):
                return ToolResult(f"The image {path}.", images=(_image(file, context.media_dir),))
        except UnusableError as error:
            raise ToolError(f"{path}: {error}.") from error
    raise ToolError(
        f"{path} is not text, a PDF or an image: {NO_TEXT}. If it is text, convert it to UTF-8."
    )


# It only makes a copy. The sending follows from the stored result, so a repeat sends no second.
@file_tool(repeatable=True, tracked=False)
def send_file(setup: ToolSetup, context: ToolContext, path: str) -> ToolResult:
    """Send a file to the people in this conversation.

    They get it as it is now, under its own name. A chat may have a size limit below this tool's
    100 MB.
    """
    name = Path(path).name
    with scope_of(setup, context).open(path) as file:
        if not file.read(1):
            raise ToolError(f"{path} is empty, and chats take no empty file.")
        copy = _keep(file, context.media_dir)
    mime, packing = mimetypes.guess_type(name)
    sent = File(str(copy), name, mime if mime and not packing else "application/octet-stream")
    return ToolResult(f"{name} will be sent.", files=(sent,))


def _earlier_image(path: str, context: ToolContext) -> Image | None:
    """The image of this session that a note in its place gives this path for."""
    if not path.startswith(HANDLE_PREFIX) or not (journal := context.engine.journal):
        return None
    return next((i for i in images_in(journal.history.messages) if handle(i) == path), None)


def _pdf_lines(file: BinaryIO) -> Iterator[str]:
    for number, text in enumerate(pdf_pages(file), 1):
        yield from split_lines(f"--- page {number} ---\n{text.strip() or '(no text)'}\n")


def _image(file: BinaryIO, media_dir: Path) -> Image:
    copy, image = _keep(file, media_dir), None
    try:
        return (image := fit_image(copy))
    finally:
        if not image or image.path != str(copy):
            copy.unlink()


def _keep(file: BinaryIO, media_dir: Path) -> Path:
    """Copy a file to where no tool can swap it, since it is opened again later, unchecked."""
    media_dir.mkdir(parents=True, exist_ok=True)
    copy = media_dir / secrets.token_hex(12)
    file.seek(0)
    try:
        with copy.open("xb") as target:
            while piece := file.read(2**20):  # a file can grow after its size was asked
                if target.tell() + len(piece) > _LARGEST_COPY:
                    raise ToolError(f"The file is over {_LARGEST_COPY >> 20} MB. Make it smaller.")
                target.write(piece)
    except BaseException:
        copy.unlink(missing_ok=True)
        raise
    return copy

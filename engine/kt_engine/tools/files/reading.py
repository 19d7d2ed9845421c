"""`read` and `send_file`: a file for the model, or for the people that it talks to."""

import mimetypes
import secrets
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kt_engine.models.images import HANDLE_PREFIX, handle, images_in
from kt_engine.models.messages import Image
from kt_engine.session.events import File
from kt_engine.tools.documents.detection import SAMPLE, kind_of
from kt_engine.tools.documents.paging import how_to_read_on
from kt_engine.tools.documents.pictures import MOST_SCANS
from kt_engine.tools.documents.reader import read_document, save_scans, whole_file
from kt_engine.tools.documents.records import ParsedDocument, ReadOptions, UnreadableError
from kt_engine.tools.files import lines
from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.media import UnusableError, fit_image, is_image
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolContext, ToolError, ToolResult
from kt_engine.util.threads import in_thread

_LARGEST_COPY = 100 * 2**20
_PART = 22_000  # A document's part has this many characters, which leaves room for line numbers.


@file_tool(read_only=True, repeatable=True)
async def read(
    setup: ToolSetup,
    context: ToolContext,
    path: str,
    offset: int = 1,
    limit: int | None = None,
    column: int = 1,
    page: int = 1,
    member: str = "",
    raw: bool = False,
) -> ToolResult:
    """Read a text file, document, zip or image. offset and limit count lines.

    Each line comes after its number and a tab, which are not part of the file. `offset` is the
    first line to show, from 1, and `column` is where to start within that line. A long file is
    shown in parts, and a note at the end says how to get the next. `page` is the number of the
    page, sheet or slide to start at, and lines count from there. `member` names a file inside a
    zip or an email. With `raw`, an HTML file or an email is shown as its source.
    """
    if image := _earlier_image(path, context):
        return ToolResult(f"The image {path}.", images=(image,))

    def open_file() -> ToolResult | bytes:
        """Shows plain text of any size and images at once, and returns a document's bytes."""
        with scope_of(setup, context).view(path) as file:
            start = file.read(SAMPLE)
            kind = kind_of(start, path)
            is_plain = kind == "text" or (raw and kind in ("html", "email"))
            if is_plain and not member and page <= 1:
                if pieces := lines.stream_text(file):
                    return ToolResult(lines.page(pieces, offset, limit, column))
                if is_image(start):
                    return ToolResult(
                        f"The image {path}.", images=(_image(file, context.media_dir),)
                    )
            return whole_file(file)

    def show(document: ParsedDocument, is_html: bool) -> ToolResult:
        text = lines.page(lines.split_lines(document.text), offset, limit, column)
        notes = [document.left_out[:600], how_to_read_on(document)]
        if is_html:
            notes.append("This is the page's main text. To see or edit its HTML, pass raw=true.")
        if (page > 1 or member) and text.endswith(".]"):
            notes.append("With `offset`, pass the same `page` and `member` again.")
        note = " ".join(filter(None, notes))
        images = save_scans(document, context.media_dir)
        return ToolResult(f"{text}\n[{note}]" if note else text, images=images)

    try:
        data = await in_thread(open_file)
        if isinstance(data, ToolResult):
            return data
        options = ReadOptions(page=max(page, 1), member=member, max_chars=_PART, scans=MOST_SCANS)
        document = await read_document(data, path, options)
    except (UnusableError, UnreadableError) as error:
        raise ToolError(f"{path} cannot be read: {error}.") from error
    return await in_thread(partial(show, document, kind_of(data, path) == "html"))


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

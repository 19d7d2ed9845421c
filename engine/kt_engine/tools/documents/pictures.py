"""Images that the reader makes for a model: scanned pages, and HEIC photos."""

import base64
from io import BytesIO
from typing import TYPE_CHECKING

from kt_engine.tools.documents.records import (
    DocumentSection,
    NotADocumentError,
    ParsedDocument,
    ReadOptions,
    UnreadableError,
)

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_SIDE = 1750  # This many pixels are 150 to the inch on A4.
MOST_SCANS = 5
"""How many scanned pages a model is shown at once."""


def encoded(image: "Image") -> str:
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.convert("RGB").save(jpeg := BytesIO(), "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()


def read_heic(data: bytes, options: ReadOptions) -> ParsedDocument:
    if not options.scans:
        raise NotADocumentError("it is a photo, and has no text")
    try:
        from pi_heif import open_heif  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise UnreadableError(
            "it is a HEIC photo, and the `heic` extra is not installed. A JPEG would do"
        ) from None
    photo = encoded(open_heif(BytesIO(data)).to_pillow())
    return ParsedDocument("", (DocumentSection("", "(a photo: see its image)", photo),))

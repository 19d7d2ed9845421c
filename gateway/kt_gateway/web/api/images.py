"""The images in a request. They come as data URLs: the gateway fetches none for a caller."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import PlainValidator, WithJsonSchema

from kt_engine.errors import InvalidRequestError, StoreError
from kt_engine.models.messages import Image
from kt_engine.tools.files.media import UnusableError, fit_image

_PIECE = 2**20  # even in a thread, decoding holds up every chat until it returns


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


def keep(pictures: Sequence[bytes], media: Path) -> dict[bytes, Image]:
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

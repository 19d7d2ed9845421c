"""What a model is shown of a file. This is slow work, for a thread."""

import codecs
from dataclasses import dataclass
from pathlib import Path

from kt_engine.models.messages import Image

_LONGEST_TEXT = 30_000
_MOST_PAGES = 100
_LONGEST_SIDE = 2000  # within every provider's limit, also with many images in one request
_LARGEST_IMAGE = 3 * 2**20
_MOST_PIXELS = 64_000_000
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")


class UnusableError(Exception):
    """The message is for whoever sent the file."""


@dataclass(frozen=True, slots=True)
class Content:
    text: str = ""
    image: Image | None = None


def read_file(path: Path, mime: str) -> Content:
    with path.open("rb") as file:
        start = file.read(4 * _LONGEST_TEXT + 8)
    if start.startswith(b"%PDF-"):
        return _excerpt(_pdf_text(path))
    if mime.startswith("image/") and "svg" not in mime:
        return Content(image=_image(path))
    if not mime.startswith("video/") and (text := _decode(start)) is not None:
        return _excerpt(text)
    return Content("It is of a kind that you cannot read.")


def _excerpt(text: str) -> Content:
    if not text.strip():
        return Content("It holds no text.")
    lead = "It reads" if len(text) <= _LONGEST_TEXT else "It is long, and begins"
    return Content(f"{lead}:\n{text[:_LONGEST_TEXT]}")


def _decode(data: bytes) -> str | None:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252"):
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(data)  # it may end mid-letter
        except UnicodeDecodeError:
            continue
        return None if "\0" in text else text.replace("\r\n", "\n")
    return None


def _pdf_text(path: Path) -> str:
    from pypdf import PdfReader

    pages: list[str] = []
    try:
        for page in PdfReader(path).pages[:_MOST_PAGES]:
            pages.append(page.extract_text())
            if sum(map(len, pages)) > _LONGEST_TEXT:
                break
    except Exception as error:  # a damaged file can make the parser raise anything
        raise UnusableError("the PDF is damaged, or needs a password") from error
    return "\n\n".join(pages)


def _image(path: Path) -> Image:
    """The file itself if every provider takes it, or else a smaller copy."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        with Pillow.open(path, formats=(*_IMAGE_FORMATS, "BMP", "TIFF", "AVIF")) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise ValueError("too many pixels")
            image.load()
            small = max(image.size) <= _LONGEST_SIDE and path.stat().st_size <= _LARGEST_IMAGE
            if small and image.format in _IMAGE_FORMATS and not getattr(image, "is_animated", 0):
                return Image(str(path), Pillow.MIME[image.format])
            image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            upright = ImageOps.exif_transpose(image).convert("RGBA")
    except Exception as error:
        raise UnusableError("the image is damaged, too large or of an unknown kind") from error
    flat = Pillow.new("RGB", upright.size, "white")
    flat.paste(upright, mask=upright)
    flat.save(copy := path.with_name(f"{path.name}.small.jpg"), quality=80)
    return Image(str(copy), "image/jpeg")

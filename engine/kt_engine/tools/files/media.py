"""Images, as a model can take them. This is slow work, for a thread."""

import re
from pathlib import Path

from kt_engine.models.messages import Image

_LONGEST_SIDE = 2000  # within every provider's limit, also with many images in one request
_LARGEST_IMAGE = 3 * 2**20
_MOST_PIXELS = 64_000_000
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "GIF")


class UnusableError(Exception):
    """The message is for whoever sent the file."""


def is_image(start: bytes) -> bool:
    signatures = rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|BM|II\*\0|MM\0\*|....ftypavi"
    return bool(re.match(signatures, start))


def fit_image(path: Path) -> Image:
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

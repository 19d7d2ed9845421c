"""A zip's listing and its members. Nothing is unpacked to the disk."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from io import BytesIO
from zipfile import ZipFile

from kt_engine.tools.documents.paging import lacking, single
from kt_engine.tools.documents.records import (
    ENCRYPTED,
    LARGEST_FILE,
    ParsedDocument,
    ReadOptions,
    TooLargeError,
    UnreadableError,
)

_LARGEST_UNPACKED = 400 * 2**20


def read(data: bytes, options: ReadOptions) -> ParsedDocument:
    files = [info for info in ZipFile(BytesIO(data)).infolist() if not info.is_dir()]
    lines = [
        f"- {info.filename} ({info.file_size:,} bytes{', encrypted' if info.flag_bits & 1 else ''})"
        for info in files
    ]
    document = single("\n".join([f"A zip of {len(files)} files:", *lines]), options)
    document = replace(document, members=tuple(info.filename for info in files))
    return lacking(document, "Left out: what the files in the zip hold." if files else "")


def member(data: bytes, name: str) -> bytes:
    archive = ZipFile(BytesIO(data))
    if name not in archive.namelist():
        raise UnreadableError(f"it has no member named {name!r}")
    info = archive.getinfo(name)
    if info.flag_bits & 1:
        raise UnreadableError(ENCRYPTED)
    if info.file_size > LARGEST_FILE:  # zipfile returns no more than the stated size.
        raise TooLargeError(f"it is too large: it unpacks to over {LARGEST_FILE >> 20} MB")
    return archive.read(info)


def linked_parts(archive: ZipFile, index: str) -> dict[str, str]:
    """The members that an Office file's `index` refers to, by the id that it gives each."""
    from xml.etree.ElementTree import fromstring

    folder, name = posixpath.split(index)
    names, listing = set(archive.namelist()), f"{folder}/_rels/{name}.rels"
    links = fromstring(archive.read(listing)) if listing in names else ()
    parts = {
        link.get("Id", ""): posixpath.normpath(posixpath.join("/", folder, link.get("Target", "")))
        for link in links
    }
    return {key: part[1:] for key, part in parts.items() if part[1:] in names}


def with_members(archive: ZipFile, changed: Mapping[str, bytes]) -> bytes:
    """A copy of the zip, in which these members have new content."""
    with ZipFile(result := BytesIO(), "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, changed[name] if name in changed else archive.read(name))
    return result.getvalue()


def check_unpacked_size(data: bytes) -> None:
    """Refuses a document, such as a Word file, that is a zip of too much."""
    if sum(info.file_size for info in ZipFile(BytesIO(data)).infolist()) > _LARGEST_UNPACKED:
        raise TooLargeError(f"it is too large: it unpacks to over {_LARGEST_UNPACKED >> 20} MB")

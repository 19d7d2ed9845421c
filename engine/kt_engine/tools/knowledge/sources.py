"""Where a creature's documents come from: a folder, or a site."""

import asyncio
import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from kt_engine.errors import KTError
from kt_engine.tools.documents.reader import read_document
from kt_engine.tools.documents.records import ParsedDocument, ReadOptions
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.util.text import well_formed

# Code and config are left out, since that is where secrets are kept.
_DOCUMENTS = re.compile(
    r".*\.(md|mdx|markdown|rst|txt|text|adoc|org|html?|xhtml|pdf|docx?|odt|rtf|xlsx?|xlsm|ods|csv"
    r"|tsv|pptx?|odp|epub|eml)|readme|changelog|faq",
    re.I,
)
_SECRETS = re.compile(
    r"(.*[._ -])?(secrets?|credentials?|passwords?|(api|access)[_ -]?keys?|tokens?)"
    r"((?<=s)([\d._ ()-]|copy|old|new|backup|export)+)?\.(te?xt|[ct]sv|xls[xm]?|ods)",
    re.I,
)
_NOT_ENTERED = ("node_modules", "__pycache__", "site-packages")


class SourceError(KTError):
    """A source cannot be listed just now, so its last copy stays."""


class PageGoneError(KTError):
    """A page that is listed no longer exists."""


@dataclass(frozen=True, slots=True)
class Contents:
    stamps: dict[str, str]
    """By location. A page is read again if its stamp has changed, or is blank."""
    skipped: str = ""


@dataclass(frozen=True)
class Source(ABC):
    settings: SourceSettings
    name: str
    """Its full path or its address."""

    @property
    def key(self) -> str:
        """A search term that no query can spell."""
        return f"__{hashlib.sha256(os.fsencode(self.name)).hexdigest()[:12]}"

    @property
    def refresh(self) -> float:
        return self.settings.refresh or (86400 if self.settings.site else 30)

    @abstractmethod
    async def contents(self) -> Contents:
        """Raises `SourceError`."""

    @abstractmethod
    async def read(self, location: str) -> ParsedDocument:
        """Raises `UnreadableError` for the content. Any other `KTError` or `OSError` may pass."""

    @abstractmethod
    def url_of(self, location: str) -> str: ...


@dataclass(frozen=True)
class FolderSource(Source):
    hidden: Sequence[Path] = field(default=())
    """The host's own config and data, which may lie within it."""

    async def contents(self) -> Contents:
        try:
            return await asyncio.to_thread(self._contents)
        except OSError as error:
            raise SourceError(f"{error.filename}: {error.strerror}") from None

    async def read(self, location: str) -> ParsedDocument:
        file = root if (root := Path(self.name)).is_file() else root / location
        return await read_document(file, file.name, ReadOptions(anchors=True, hidden=False))

    def url_of(self, location: str) -> str:
        stem = PurePosixPath(location).with_suffix("").as_posix()
        template = self.settings.url or ""
        return template.replace("{path}", quote(location)).replace("{stem}", quote(stem))

    def _contents(self) -> Contents:
        hidden = {str(path.resolve()) for path in self.hidden}
        if self.name in hidden:
            raise SourceError("it is the gateway's own config or data, which is never indexed")
        if (root := Path(self.name)).is_file():
            return Contents({root.name: _stamp(root.stat())})
        stamps, skipped = {}, Counter[str]()
        for entry in self._files(self.name, hidden, skipped):
            location = entry.path[len(self.name) :].lstrip(os.sep).replace(os.sep, "/")
            if entry.is_symlink() and not self._is_fair_link(Path(entry.path), hidden):
                skipped["links that lead elsewhere"] += 1
            elif _SECRETS.fullmatch(entry.name):
                skipped[f"named {well_formed(entry.name)}, like a secret"] += 1
            elif location != well_formed(location):
                skipped["with names that are not UTF-8"] += 1
            elif _DOCUMENTS.fullmatch(entry.name) and entry.is_file():
                stamps[location] = _stamp(entry.stat())
            else:
                skipped[Path(entry.name).suffix.lower() or "with no extension"] += 1
        return Contents(stamps, ", ".join(f"{n} {kind}" for kind, n in skipped.most_common(12)))

    def _files(
        self, folder: str, hidden: set[str], skipped: Counter[str]
    ) -> Iterator[os.DirEntry[str]]:
        for entry in list(os.scandir(folder)):
            # Office keeps a file that begins with `~$` beside each one that is open.
            if entry.name.startswith((".", "~$")) or entry.path in hidden:
                continue
            if not entry.is_dir(follow_symlinks=False):
                yield entry
            elif not os.access(entry.path, os.R_OK | os.X_OK):
                skipped[f"folder named {well_formed(entry.name)}, which cannot be opened"] += 1
            elif entry.name not in _NOT_ENTERED:
                yield from self._files(entry.path, hidden, skipped)

    def _is_fair_link(self, link: Path, hidden: set[str]) -> bool:
        """Whether it leads to a file that would be indexed in any case."""
        real = Path(os.path.realpath(link))
        return (
            real.is_relative_to(self.name)
            and real.is_file()
            and not any(part.startswith(".") for part in real.relative_to(self.name).parts)
            and not any(map(real.is_relative_to, hidden))
            and bool(_DOCUMENTS.fullmatch(real.name) and not _SECRETS.fullmatch(real.name))
        )


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_mode}"

"""What is asked of the reader, and what it answers. Both processes import this."""

from dataclasses import dataclass

from kt_engine.errors import KTError

LARGEST_FILE = 100 * 2**20
ENCRYPTED = "it is encrypted, and needs a password"


class UnreadableError(KTError):
    """A file is encrypted, damaged, too large or no document. The message is a clause on why."""


class NotADocumentError(UnreadableError):
    """A file is neither text nor of a format that the reader knows."""


class TooLargeError(UnreadableError):
    """A file may be sound, but reading it would exceed a limit on size, memory or time."""


@dataclass(frozen=True, slots=True)
class DocumentSection:
    label: str
    """Such as "page 3", "sheet Costs" or "slide 2". It is empty if the format has no such parts."""
    text: str
    """Markdown, with `#` headings where the format has them."""
    scan: str = ""
    """A scanned page or a HEIC photo as a JPEG in base64, if scans were asked for."""


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    title: str
    """The title that the file gives itself. It is empty if there is none."""
    sections: tuple[DocumentSection, ...]
    left_out: str = ""
    """Whole sentences on what the sections lack. It is empty if they are the whole file."""
    next_page: int | None = None
    """The `page` that reads on, if the sections stop before the end."""
    members: tuple[str, ...] = ()
    """The files inside a zip or an email, each of which can be read as a `member`."""

    gaps: str = ""
    """The part of `left_out` that reading on from `next_page` does not make up for."""

    @property
    def text(self) -> str:
        """All the sections, each under its label."""
        return "\n".join(
            f"--- {section.label} ---\n{section.text}" if section.label else section.text
            for section in self.sections
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Which part of a file to read, and what is known of it."""

    page: int = 1
    """The page, sheet or slide to start at."""
    max_chars: int | None = None
    """Reading stops before the section that would exceed this. The first is never cut."""
    scans: int = 0
    """How many scanned pages may come as images."""
    member: str = ""
    """A file inside a zip or an email, to read in its place."""
    anchors: bool = False
    """Whether an HTML heading ends in its `{#id}`."""
    hidden: bool = True
    """Whether to give comments, and the cells, slides and text that their author has hidden."""
    url: str | None = None
    media_type: str | None = None
    charset: str | None = None
    """For a download, these three are what the server said."""
    cut: bool = False
    """Whether the end of the file is missing."""

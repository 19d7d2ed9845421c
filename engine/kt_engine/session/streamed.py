"""The answer that a model is writing, for those who show it as it comes."""

from dataclasses import dataclass, field

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.silence import MARKER, without_marker
from kt_engine.util.text import well_formed

_TAIL = 32


@dataclass(slots=True)
class StreamedText:
    pieces: list[str] = field(default_factory=list)

    def follow(self, delta: TextChunk | Restart) -> None:
        if isinstance(delta, TextChunk):
            self.pieces.append(delta.text)
        else:
            self.pieces.clear()

    @property
    def whole(self) -> str:
        return "".join(self.pieces)

    @property
    def showable(self) -> str:
        """As much of it as is sure to stay."""
        if MARKER.startswith((text := self.whole).strip().upper()):
            return ""
        if "\ud800" <= text[-1] <= "\udbff":  # the rest of this character is yet to come
            text = text[:-1]
        text = well_formed(text)
        if MARKER not in text:  # this runs for each piece, so a long text is not gone through again
            return (text[:-_TAIL] + without_marker(text[-_TAIL:], finished=False)).rstrip()
        shown = without_marker(text, finished=False)
        return shown if without_marker(text, finished=True).startswith(shown) else ""

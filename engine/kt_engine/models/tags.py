"""Hiding reasoning that a model writes into its text, as in `<think>...</think>`."""

import re
from collections.abc import Sequence

_LANDMARK = re.compile(r"`+|\n|<")


class TagFilter:
    """Takes text in pieces and returns what may be shown, the same wherever it is split.

    A tag that opens the answer always starts reasoning. A later one may be a quotation, so it
    counts only outside Markdown code, and only if it is closed.
    """

    def __init__(self, tags: Sequence[str]) -> None:
        self._openers = [f"<{tag}>" for tag in tags]
        self._held = ""
        self._closer = ""  # set while inside reasoning, which is then what is held
        self._blank = True
        self._began = False
        self._reasoned = False
        self._ticks = 0  # the length of the run of backticks that opened the current code

    def feed(self, text: str) -> str:
        if self._began and not self._held and not _LANDMARK.search(text):  # Most pieces.
            return text
        searched = len(self._held)
        self._held += text
        if self._blank and text.isspace():
            return ""  # or each piece of a long run would have all the others looked at again
        self._blank = self._blank and not text.strip()
        shown = ""
        while True:
            if self._closer:
                end = self._held.find(self._closer, max(0, searched - len(self._closer)))
                if end < 0:
                    return shown
                self._held = self._held[end + len(self._closer) :]
                self._closer, self._reasoned, searched = "", True, 0
            shown += self._release()
            if not self._closer:
                return shown
            searched = 0

    def flush(self, *, truncated: bool) -> str:
        """What was held back and has turned out to be part of the answer."""
        if self._closer and (truncated or not self._began):
            return ""
        return self._held if self._began or self._held.strip() else ""

    def _release(self) -> str:
        """Give up held text as far as the next tag, or whatever might become one."""
        if self._reasoned and not self._began:
            self._held = self._held.lstrip()
        end = self._plain_until()
        shown = self._held[:end]
        if not self._began and not shown.strip():
            if self._closer:
                self._held = self._held[end:]
            return ""
        self._began, self._held = True, self._held[end:]
        return shown

    def _plain_until(self) -> int:
        for mark in _LANDMARK.finditer(self._held):
            if mark[0] == "\n":
                self._ticks = self._ticks if self._ticks >= 3 else 0  # only a fence spans lines
            elif mark[0] != "<":
                if mark.end() == len(self._held):
                    return mark.start()  # the run may go on in the next piece
                if self._ticks in (0, len(mark[0])):
                    self._ticks = len(mark[0]) - self._ticks
            elif not self._ticks:
                for opener in self._openers:
                    ahead = self._held[mark.start() : mark.start() + len(opener)]
                    if opener.startswith(ahead):
                        self._closer = f"</{opener[1:]}" if ahead == opener else ""
                        return mark.start()
        return len(self._held)

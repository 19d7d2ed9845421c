"""What people are left looking at, read from the platforms' own records."""

import re
from collections import defaultdict
from dataclasses import dataclass

from tests.emulators.platform import Platform, Posted
from tests.gateway.connections.helpers import LINK

PARAGRAPH = re.compile(r"(A\d+)p(\d+) re((?: q\d+)+)((?: word)* end)?")
GAVE_UP = "I was restarted while working on this"
CANNOT_TELL = "cannot tell if it finished"
DELAYED = "My model is not available just now"
MODEL_FAILING = "is failing, and work waits for it"
_TIMES = re.compile(r"^(.+)\n\((\d+) times\)$", re.MULTILINE)


@dataclass
class VisiblePost:
    chat: Platform
    post: Posted
    index: int
    """Among the platform's posts."""

    def __str__(self):
        return f"{self.chat.type} post {self.post.id} ({self.post.text[:40]!r})"

    @property
    def where(self):
        return self.chat.type, self.post.place

    @property
    def in_full(self):
        """Its text, with the posts that a digest only counted written out."""
        return _TIMES.sub(lambda found: "\n".join([found[1]] * int(found[2])), self.post.text)

    @property
    def is_marked(self):
        return self.post.text.endswith("(possible repeat)")

    @property
    def is_unfinished(self):
        cut_short = any(not found[4] for found in PARAGRAPH.finditer(self.post.text))
        return self.post.streaming or cut_short or self.post.text.startswith("⏳")

    @property
    def contents(self):
        """Names for whatever in it may be shown only once."""
        text = self.in_full
        for found in PARAGRAPH.finditer(text):
            yield from (f"part {found[2]} of the answer to {name}" for name in found[3].split())
        if len(self.post.buttons) > 1:
            yield f"the request {next(iter(self.post.buttons.values()))}"
        yield from LINK.findall(text)[:1]
        yield from re.findall(r"reminder A\d+", text)


class VisiblePosts:
    def __init__(self, records):
        self.all = [
            VisiblePost(chat, post, index)
            for chat in records.chats
            for index, post in enumerate(chat.posted)
            if not post.deleted
        ]
        self.paragraphs = defaultdict(dict)
        """For each answer, where each of its paragraphs was first shown whole."""
        for seen_post in self.all:
            for found in PARAGRAPH.finditer(seen_post.post.text):
                if found[4] and not seen_post.post.streaming:
                    self.paragraphs[found[1]].setdefault(int(found[2]), seen_post)
        self.answers = {}
        """For each input, the beginning of the first whole answer to it. None is a silence."""
        for exchange in records.exchanges:
            shown = self.paragraphs[exchange.name]
            if exchange.name in records.at_end.answers and len(shown) == exchange.paragraphs:
                self.answers = dict.fromkeys(exchange.covers, shown.get(0)) | self.answers

    def at(self, chat, place):
        return [seen_post for seen_post in self.all if seen_post.where == (chat.type, place)]

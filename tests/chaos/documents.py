"""The creature's knowledge: a page on each topic, of which one is often rewritten.

Each edition of a page has a name, such as `D12`, in its heading and at its end.
"""

import re
from itertools import count

TOPICS = ("walnut cake recipe", "broken boiler valve", "piano lesson fees", "night train tickets")
PASSAGE = re.compile(
    r"^\[(\d+)\] .*\b(D\d+) \(\w+\.md\)\n(?s:.*?)That is all of \2\.", re.MULTILINE
)
"""As a model is shown it. The groups are its number and its edition."""


def topic_of(name):
    """Everyone has the same few topics, so that a message also has something to recall."""
    return TOPICS[int(name[1:]) % len(TOPICS)]


class Documents:
    def __init__(self, folder):
        self._folder, self._editions = folder, count()
        folder.mkdir()
        for _ in TOPICS:
            self.revise()

    def revise(self):
        """Rewrites the oldest page. A gateway may read it meanwhile, so it is replaced whole."""
        topic = topic_of(name := f"D{next(self._editions)}")
        draft = self._folder / ".draft"
        draft.write_text(f"# {topic} {name}\n\nThe secret of {topic}. That is all of {name}.\n")
        draft.replace(self._folder / f"{topic.split()[0]}.md")

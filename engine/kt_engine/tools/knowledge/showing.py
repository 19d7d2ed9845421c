"""Shows a model what was found: with a message, or as the result of `search_knowledge`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kt_engine.models.messages import UserMessage
from kt_engine.session.history import History
from kt_engine.session.inputs import Citation
from kt_engine.tools.function import tool
from kt_engine.tools.knowledge.base import DocumentExcerpt, KnowledgeBase
from kt_engine.tools.tool import Tool, ToolContext, ToolResult

INCOMPLETE = "[Your documents are still being indexed, so some could not be searched. Say so.]"


def numbered(
    excerpts: Sequence[DocumentExcerpt], history: History
) -> tuple[str, tuple[Citation, ...]]:
    """The text for the model. The numbers are taken at once, since searches run side by side."""
    parts, citations = [], []
    for number, excerpt in enumerate(excerpts, max(history.citations, default=0) + 1):
        history.citations[number] = citation = Citation(number, excerpt.title, excerpt.url)
        citations.append(citation)
        parts.append(f"[{number}] {_label(excerpt)}\n{excerpt.text}")
    return "\n\n".join(parts), tuple(citations)


def _label(excerpt: DocumentExcerpt) -> str:
    """The location tells apart documents that have one title."""
    title, location = excerpt.title, excerpt.location
    return title if title.partition(" › ")[0] == location else f"{title} ({location})"


def not_yet_shown(excerpts: Sequence[DocumentExcerpt], history: History) -> list[DocumentExcerpt]:
    kept = (line.message for line in history.transcript.lasting)
    shown = [m.records if isinstance(m, UserMessage) else m.text for m in kept]
    titles = "|".join(re.escape(excerpt.title) for excerpt in excerpts)
    # After an excerpt comes the label of another, a note in brackets, or nothing.
    end = re.compile(rf"\s*\Z|\s*\n\n(\[\d+\] |(\[.*\]|{titles})$)", re.M)

    def is_shown(passage: str) -> bool:
        """A section's last passage has to end as it did, or the section has been shortened."""
        goes_on = passage.endswith(("\n", " ", "。"))
        rests = (rest for text in shown for rest in text.split(passage.strip())[1:])
        return any(goes_on or end.match(rest) for rest in rests)

    return [excerpt for excerpt in excerpts if not all(map(is_shown, excerpt.passages))]


def search_tool(base: KnowledgeBase, *, numbers: bool = True) -> Tool:
    """A sub-agent gets addresses for `numbers`, since its [1] is another passage to its parent."""

    @tool(read_only=True, repeatable=True)
    async def search_knowledge(context: ToolContext, query: str) -> ToolResult:
        """Search your documents, in words that they might use."""
        store, journal = context.engine.store, context.engine.journal
        assert journal, "a turn calls it"
        caveat = "" if await base.is_complete(store) else INCOMPLETE
        excerpts = (await base.search(store, query)).excerpts
        if numbers:
            text, citations = numbered(excerpts, journal.history)
        else:
            parts = (f"{e.title} ({e.url or e.location})\n{e.text}" for e in excerpts)
            text, citations = "\n\n".join(parts), ()
        output = f"{text or 'Nothing was found. Try other words.'}\n\n{caveat}".strip()
        return ToolResult(output, citations=citations)

    return replace(search_knowledge, max_output=max(30_000, 2 * base.characters))

"""What `review` and its subcommands do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from kt_engine.store.store import Store
from kt_engine.util.text import one_line, printable, redact
from kt_gateway.cli.common import Report, iso
from kt_gateway.config.load import Config
from kt_gateway.db.reviews import Reason
from kt_gateway.members.audit import AuditLog
from kt_gateway.review.queue import LABELS, FlaggedTurn, QuestionGroup, ReviewQueue

_LONGEST = 200


async def waiting(
    creature: str | None, reason: Reason | None, config: Config, store: Store
) -> Report:
    found = await ReviewQueue(store, config.creatures).waiting(creature, reason)
    paragraphs = ["\n".join(_group_lines(group)) for group in found.groups]
    if found.has_more:
        paragraphs.append("Older turns come up as you deal with these.")
    groups = [{"creature": g.creature, "turns": list(map(_facts, g.turns))} for g in found.groups]
    text = "\n\n".join(paragraphs) or "Nothing to review."
    return Report([text], {"groups": groups, "has_more": found.has_more})


async def dismiss(turns: Sequence[str], config: Config, store: Store) -> Report:
    await ReviewQueue(store, config.creatures).dismiss(turns)
    return await _done(store, f"review dismiss {' '.join(turns)}", "Dismissed.")


async def keep(turns: Sequence[str], config: Config, store: Store) -> Report:
    await ReviewQueue(store, config.creatures).keep(turns)
    text = "Kept. `kt-gateway eval CREATURE --marked` replays what you have kept."
    return await _done(store, f"review keep {' '.join(turns)}", text)


async def answer(
    creature: str, question: str, text: str, turns: Sequence[str], config: Config, store: Store
) -> Report:
    written = await ReviewQueue(store, config.creatures).answer(creature, question, text, turns)
    outcome = f"Published as {written.id}. The next message can bring it."
    return await _done(store, f"review answer {creature} {written.id}", outcome)


async def answers(creature: str | None, config: Config, store: Store) -> Report:
    found = await ReviewQueue(store, config.creatures).answers(creature)
    lines = [f"{a.id}  {a.creature}  {_line(a.question)}\n    {_line(a.text)}" for a in found]
    data = [asdict(each) | {"at": iso(each.at)} for each in found]
    return Report(lines or ["You have written no answers."], data)


async def remove(id: str, config: Config, store: Store) -> Report:
    await ReviewQueue(store, config.creatures).remove_answer(id)
    return await _done(store, f"review remove {id}", "Removed.")


async def _done(store: Store, action: str, text: str) -> Report:
    await AuditLog(store).write_command(action)
    return Report([text])


def _group_lines(group: QuestionGroup) -> Iterator[str]:
    size = len(group.turns)
    yield f"{group.creature}: {size} like questions" if size > 1 else f"{group.creature}:"
    for turn in group.turns:
        yield f"  {turn.key.id}  {iso(turn.at)}  {_reasons(turn.reasons)}"
        for label, text in ("asked", turn.question), ("reply", turn.reply), ("error", turn.error):
            if text:
                yield f"    {label}: {_line(text)}"


def _reasons(reasons: Mapping[Reason, int]) -> str:
    return ", ".join(
        f"{LABELS[r]} {n}" if r == "disliked" else LABELS[r] for r, n in reasons.items()
    )


def _facts(turn: FlaggedTurn) -> dict[str, object]:
    texts = {
        "asker": turn.asker,
        "question": turn.question,
        "reply": turn.reply,
        "error": turn.error,
    }
    facts = {"id": turn.key.id, "at": iso(turn.at), "reasons": turn.reasons}
    return facts | {name: redact(text) for name, text in texts.items()}


def _line(text: str) -> str:
    """People's words must not steer the terminal, or pass for another line of the list."""
    return one_line(printable(text), _LONGEST)

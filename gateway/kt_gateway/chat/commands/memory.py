"""`/memory`: the notes that are kept about a person or a room, with a way to delete each."""

from collections.abc import Sequence

from kt_engine.session.outputs import Choice
from kt_engine.store.database import Statement
from kt_engine.store.notes import MemoryNote, Notes
from kt_engine.tools.memory.notes import key_of
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services

_PAGE = 8
_LONGEST_LABEL = 30
_HOW = "`/memory delete NAME` deletes one, and `/memory delete all` deletes them all."
_STILL_SAID = "What was said in our conversations stays, and I may still recall it."
_NOT_ALLOWED = "These notes are the whole room's, so only one of my owners can delete them here."


async def memory(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    table = Notes(services.store)
    notes = await table.read((inbound.audience,))
    if not inbound.message.private:  # Another creature may serve only some of the room's people.
        notes = [note for note in notes if note.creature in inbound.route.creature]
    match key_of(argument.replace("`", " ")).split(maxsplit=1):
        case [] | ["list"]:
            return _listing(inbound, notes)
        case [page] if page.isdecimal() and len(page) < 6:
            return _listing(inbound, notes, max(int(page) - 1, 0))
        case ["delete" | "forget", _] if not _may_delete(inbound):
            return inbound.answer(_NOT_ALLOWED)
        case ["delete" | "forget", name]:
            named = [note for note in notes if name in (note.id, note.key)]
            if not (chosen := named or (notes if name == "all" else [])):
                return inbound.answer("There is no such note here. `/memory` lists them.")
            rows = [table.delete(note.audience, note.creature, note.key) for note in chosen]
            return _deleted(inbound, chosen, rows)
    return inbound.answer(f"Write `/memory` for my notes. {_HOW}")


def _listing(inbound: InboundMessage, notes: Sequence[MemoryNote], page: int = 0) -> Plan:
    is_private = inbound.message.private
    about = "about you" if is_private else "for this room"
    elsewhere = "" if is_private else " For those about you alone, ask in a direct message."
    if not notes:
        return inbound.answer(f"I keep no notes {about}.{elsewhere}")
    page = min(page, (len(notes) - 1) // _PAGE)
    shown, rest = notes[page * _PAGE :][:_PAGE], len(notes) - (page + 1) * _PAGE
    lines = [f"These are my notes {about}, the latest first.{elsewhere}", ""]
    for note in shown:
        whose = "" if note.creature == inbound.conversation.creature else f" ({note.creature})"
        lines.append(f"- {literal(note.key)}{whose}: {literal(note.text)}")
    choices = []
    if _may_delete(inbound):
        lines += ["", _HOW]
        choices = [
            Choice(f"Delete {note.key}"[:_LONGEST_LABEL], f"/memory delete {note.id}")
            for note in shown
        ]
    if rest > 0:
        lines += ["", f"There are {rest} more, from `/memory {page + 2}` on."]
        choices.append(Choice("More", f"/memory {page + 2}"))
    return inbound.answer("\n".join(lines), choices=tuple(choices))


def _deleted(inbound: InboundMessage, notes: Sequence[MemoryNote], rows: list[Statement]) -> Plan:
    what = f"{len(notes)} notes" if notes[1:] else f"the note {literal(notes[0].key)}"
    erase = " `/erase` deletes that too." if inbound.message.private else ""
    return inbound.answer(f"I have deleted {what}. {_STILL_SAID}{erase}", *rows)


def _may_delete(inbound: InboundMessage) -> bool:
    return inbound.message.private or inbound.is_trusted_with("memory")

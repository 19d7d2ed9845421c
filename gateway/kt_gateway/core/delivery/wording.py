"""What delivery takes out of an output's text, and puts around it."""

from pathlib import Path

from kt_adapters import Adapter, Uploads
from kt_engine.session.events import File
from kt_engine.session.outputs import Output
from kt_engine.session.silence import without_marker
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import Origin

REPEAT = "\n\n(possible repeat)"
CHAIN_HINT = "↳ Side thread: reply to go on, or reply !merge"


def final_text(output: Output, origin: Origin | None, adapter: Adapter) -> str:
    if output.is_notice and origin and origin.unasked:
        return ""  # no one is waiting to hear why nothing came
    if origin and origin.run and output.is_interim:
        return ""  # it may yet choose to say nothing
    if origin and origin.run and output.is_notice:
        return f"{literal(origin.run.source)}: {output.text}"
    parts = [output.text if output.verbatim else without_marker(output.text, finished=True)]
    for file in output.files:
        if reason := obstacle(file, adapter):
            parts.append(f"I cannot send `{file.name}`: {reason}.")
    return "\n\n".join(filter(None, parts))


def framed(text: str, origin: Origin | None, *, by_creature: bool, final: bool) -> str:
    if not text or not origin:
        return text
    label = f"**{origin.label}:**\n" if origin.label and by_creature else ""
    return label + text + (f"\n\n{CHAIN_HINT}" if origin.chain and final else "")


def obstacle(file: File, adapter: Adapter) -> str | None:
    path, limit = Path(file.path), adapter.limits.upload
    if not isinstance(adapter, Uploads):
        return "this chat takes no files"
    if not path.is_file():
        return "it is no longer there"
    if path.stat().st_size > limit:
        return f"it is over this chat's limit of {limit / 2**20:g} MB"
    return None

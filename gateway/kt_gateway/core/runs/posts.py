"""What a run says to each of its targets."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address, SessionId
from kt_gateway.db.addresses import Origin, RunRef, Target


def posts_for(
    targets: Sequence[Target],
    run: RunRef,
    session: SessionId,
    kind: str,
    output: Output,
    at: float,
) -> Iterator[tuple[Address, Output]]:
    """A chat gets the output, and a URL an event of type `run.<kind>` that holds its text."""
    for target in targets:
        ref = Origin(target.standing, run=run).ref
        if target.audience:
            yield (
                target.address,
                Output(
                    output.text,
                    ref,
                    output.files,
                    is_notice=output.is_notice,
                    verbatim=output.verbatim,
                ),
            )
        elif output.text:
            data = {"run": run.id, "source": run.source, "session": session, "text": output.text}
            when = datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")
            event = {"type": f"run.{kind}", "timestamp": when, "data": data}
            yield target.address, Output(json.dumps(event, ensure_ascii=False), ref)

"""Reads aloud the replies to voice notes."""

import logging
from dataclasses import dataclass
from functools import partial

from kt_adapters.markup.speech import spoken
from kt_engine.errors import Refusal
from kt_engine.models.metering import metered_by
from kt_engine.session.parties import Principal
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_engine.util.threads import in_thread
from kt_gateway.config.media import Speech
from kt_gateway.core.budgets.budgets import Budgets, Payer
from kt_gateway.core.media.audio import synthesise
from kt_gateway.core.media.endpoint import EndpointError
from kt_gateway.core.media.opus import Recording
from kt_gateway.db.addresses import Origin
from kt_gateway.db.people import People

log = logging.getLogger(__name__)

_MOST_CHARACTERS = 4096  # This is OpenAI's limit.


@dataclass(frozen=True, slots=True)
class Speaker:
    settings: Speech
    budgets: Budgets
    store: Store

    async def record(self, row: OutboxRow, origin: Origin, text: str) -> Recording | None:
        """None if the reply is not to be spoken, or cannot be."""
        person, output = origin.spoken_by, row.output
        is_aside = output.is_notice or output.is_interim or output.verbatim or output.choices
        if not (person and row.session and output.position) or is_aside:
            return None
        if not await People(self.store).wants_voice(person):
            return None
        words = await in_thread(partial(spoken, text, _MOST_CHARACTERS))
        if not words or not (sessions := await self.store.sessions.get_many([row.session])):
            return None
        payer = Payer(Principal("person", person), row.address, origin, sessions[0].creature)
        try:
            with metered_by(self.budgets.meter(payer)):
                return await synthesise(self.settings, words)
        except (EndpointError, Refusal) as error:
            log.warning("Reply %d gets no voice note, since speech failed: %s", row.id, error)
            return None

"""What an adapter passes on in place of a message that it cannot translate."""

import logging
from collections.abc import Callable
from dataclasses import replace

from kt_adapters.errors import AdapterError, Refused
from kt_adapters.messages import Incoming

log = logging.getLogger(__name__)

UNREADABLE = "[A message that could not be read]"


def stand_in(error: Exception, envelope: Callable[[], Incoming | None]) -> Incoming | None:
    """Log a failure to translate, and return an `unreadable` message to pass to the sink.

    `envelope` reads only the ids, the place, the author and whether the bot was addressed. If
    that fails too, there is no one to tell: this returns None, and the cursor should still move.
    An error of the link is raised again, since the message may be readable on the next try.
    """
    if isinstance(error, AdapterError) and not isinstance(error, Refused):
        raise error
    try:
        message = envelope()
    except Exception:
        message = None
    which = f"Message {message.id} in chat:{message.place.chat}" if message else "An update"
    log.warning("%s could not be read: %r", which, error)
    return message and replace(message, text=UNREADABLE, unreadable=True)

"""In a room, only one part of an album has the mention, and it need not be the first."""

from dataclasses import replace

from kt_adapters import Attachment, Incoming
from kt_gateway.chat.inbound.message import Arrival

_MOST_ALBUMS = 50


class LooseAlbums:
    def __init__(self) -> None:
        self._parts: dict[str, tuple[Attachment, ...]] = {}

    def set_aside(self, arrival: Arrival) -> None:
        if (album := arrival.message.album) and not arrival.known.seen:
            self._parts[album] = self._parts.get(album, ()) + arrival.message.attachments
            if len(self._parts) > _MOST_ALBUMS:
                del self._parts[next(iter(self._parts))]

    def completed(self, message: Incoming) -> Incoming:
        earlier = self._parts.pop(message.album or "", ())
        return replace(message, attachments=earlier + message.attachments) if earlier else message

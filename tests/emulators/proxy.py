"""An HTTP proxy, to which every host is this machine."""

import asyncio
from contextlib import suppress

from yarl import URL


class Proxy:
    def __init__(self):
        self.heads = []
        """The head of the first request on each connection."""
        self._writers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.close()

    @property
    def targets(self):
        return {(url.host, url.port) for url in map(_target, self.heads)}

    async def _serve(self, reader, writer):
        self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        answers, requests = await asyncio.open_connection("127.0.0.1", _target(head).port)
        self._writers += [writer, requests]
        if head.startswith("CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            requests.write(head.encode())
        await asyncio.gather(_copy(reader, requests), _copy(answers, writer))


def _target(head):
    target = head.split()[1]
    return URL(target if "://" in target else f"https://{target}")


async def _copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(2**16):
            writer.write(data)
    writer.close()

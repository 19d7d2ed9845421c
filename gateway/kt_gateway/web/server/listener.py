"""Puts the HTTP side on its port."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from kt_engine.errors import KTError
from kt_gateway.config.http import Listener

_LAST_ANSWERS_SECONDS = 2  # At a stop, a request may still be waiting for its commit.


@asynccontextmanager
async def listening(app: web.Application, http: Listener, key: str = "http") -> AsyncIterator[str]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_LAST_ANSWERS_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            raise KTError(
                f"cannot listen on {http.host}:{http.port}: {cause}."
                f" Set another `{key}.port` or `{key}.host` in gateway.yaml"
            ) from None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(http.host, http.host)
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()

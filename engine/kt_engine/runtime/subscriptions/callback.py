"""The page on this machine to which a browser returns from signing in."""

import asyncio
from collections.abc import Callable

from aiohttp import web
from yarl import URL

from kt_engine.models.faults import presentable
from kt_engine.models.model import Fault, ModelError
from kt_engine.runtime.subscriptions.service import SIGN_IN_SECONDS, timed_out


async def receive_code(address: URL, state: str, when_ready: Callable[[], None]) -> str:
    """Waits for the visit that quotes the state. Any other is turned away."""
    visits: asyncio.Queue[dict[str, str]] = asyncio.Queue()

    async def visit(request: web.Request) -> web.Response:
        if request.query.get("state") != state:
            return web.Response(status=400, text="This is not the sign-in that is waited for.")
        visits.put_nowait(dict(request.query))
        return web.Response(text="You can close this page, and go back to the terminal.")

    app = web.Application()
    app.router.add_get(address.path, visit)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", address.port).start()
        when_ready()
        query = await asyncio.wait_for(visits.get(), SIGN_IN_SECONDS)
    except TimeoutError:
        raise timed_out() from None
    except OSError:
        problem = f"port {address.port} is in use. End the other sign-in, or add `--device`"
        raise ModelError(Fault.UNAVAILABLE, problem) from None
    finally:
        await runner.cleanup()
    if not query.get("code"):
        reason = query.get("error_description") or query.get("error") or "no reason was given"
        raise ModelError(Fault.AUTH, presentable(f"the sign-in was refused: {reason}"))
    return query["code"]

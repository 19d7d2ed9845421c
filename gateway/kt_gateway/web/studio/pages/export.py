"""A session as a file, as `kt sessions export` writes it."""

import asyncio
from dataclasses import replace
from typing import Literal

from aiohttp import web

from kt_engine.session.events import LogEntry
from kt_engine.session.replay import Logged
from kt_engine.store.export.json_lines import json_lines
from kt_engine.store.export.markdown import markdown
from kt_engine.store.listing import SessionInfo
from kt_engine.util.text import redact, well_formed
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.sessions import find_session
from kt_gateway.web.server.caller import Caller
from kt_gateway.web.studio.page import Query
from kt_gateway.web.studio.wording import segment

_TYPES = {"md": "text/markdown", "jsonl": "application/jsonl"}


class Form(Query):
    format: Literal["md", "jsonl"] = "md"


async def download(call: ApiCall, session: str, query: Form) -> web.Response:
    found = await find_session(call, session)
    log = await call.services.store.log.browse(found.id)
    text = await asyncio.to_thread(_written, log, found, query, call.caller)
    saved_as = f'attachment; filename="session-{segment(found.id)}.{query.format}"'
    return web.Response(
        text=text, content_type=_TYPES[query.format], headers={"Content-Disposition": saved_as}
    )


def _written(log: list[Logged], session: SessionInfo, form: Form, caller: Caller) -> str:
    log = [replace(e, event=caller.shown(e.event)) if isinstance(e, LogEntry) else e for e in log]
    pieces = (
        markdown(log, f"Session {session.id}", session.creature)
        if form.format == "md"
        else json_lines(log, session.id)
    )
    return well_formed(redact("".join(pieces)))

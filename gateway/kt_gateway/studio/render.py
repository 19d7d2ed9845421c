"""Renders a template of `templates/` for a request.

Beside what it is given, a template has `caller` (None before signing in), `sections` and `root`.
Begin each of Studio's own URLs with `root`, so that it works under a proxy's path prefix.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from kt_engine.text import well_formed
from kt_gateway.http.caller import CALLER

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    path: str
    for_members: bool = False


SECTIONS = (
    Section("Overview", "", for_members=True),
    Section("Chat", "chat", for_members=True),
    Section("Terrarium", "terrarium"),
    Section("Sessions", "sessions", for_members=True),
    Section("Creatures", "creatures", for_members=True),
    Section("Schedules", "schedules"),
    Section("Approvals", "approvals"),
    Section("People", "people"),
    Section("Members", "members"),
    Section("Account", "account", for_members=True),
)


def render(
    request: web.Request, template: str, /, *, status: int = 200, **given: object
) -> web.Response:
    caller, steps = request.get(CALLER), request.rel_url.raw_path.split("/")[1:]
    shared = {
        "caller": caller,
        "root": "../" * (len(steps) - 1) or "./",
        "sections": [s for s in SECTIONS if caller and (caller.audience is None or s.for_members)],
        "here": steps[0],
    }
    page = _environment().get_template(template).render(shared | given)
    return web.Response(status=status, text=well_formed(page), content_type="text/html")


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    return Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )

"""Renders a template of `templates/` for a request.

Beside what it is given, a template has `caller` (None before signing in), `sections` and `root`.
Begin each of Studio's own URLs with `root`, so that it works under a proxy's path prefix.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from aiohttp import web

from kt_engine.util.text import redact, well_formed
from kt_engine.util.threads import in_thread
from kt_gateway.web.server.caller import CALLER
from kt_gateway.web.studio.wording import FILTERS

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
    Section("Review", "review"),
    Section("Replays", "replays"),
    Section("Schedules", "schedules"),
    Section("Approvals", "approvals"),
    Section("Connections", "connections", for_members=True),
    Section("People", "people"),
    Section("Members", "members"),
    Section("Account", "account", for_members=True),
)


async def render(
    request: web.Request, template: str, /, *, status: int = 200, **given: object
) -> web.Response:
    caller, steps = request.get(CALLER), request.rel_url.raw_path.split("/")[1:]
    root = "../" * (len(steps) - 1) or "./"
    shared = {
        "caller": caller,
        "root": root,
        "unlock": f"{root}unlock?then={quote(well_formed(request.raw_path[1:]))}",
        "sections": [s for s in SECTIONS if caller and (caller.is_operator or s.for_members)],
        "here": steps[0],
        # For macros, in which `caller` is a name of Jinja's own.
        "is_operator": bool(caller and caller.is_operator),
        "is_locked": bool(caller and caller.is_operator and not caller.may_change),
    }
    page = await in_thread(lambda: _filled(template, shared | given))
    return web.Response(status=status, text=page, content_type="text/html")


def _filled(template: str, values: dict[str, object]) -> str:
    """Call this in a thread, since a long or uncompiled page would hold up every chat."""
    return well_formed(_environment().get_template(template).render(values))


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # it slows a page's first showing, and speeds no later one
        # Markup is what a template has made, and so has been through here.
        finalize=lambda value: redact(value) if type(value) is str else value,
    )
    environment.filters |= {function.__name__: function for function in FILTERS}
    return environment

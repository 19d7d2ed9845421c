"""Every public name, a line each. `python -m tests.released.surface` writes the snapshot."""

import asyncio
import dataclasses
import enum
import inspect
import re
import tempfile
import tomllib
from pathlib import Path
from types import FunctionType, ModuleType

import aiohttp
import typer.main
from pydantic import BaseModel

import kt_adapters
import kt_adapters.markup
import kt_engine
from kt_gateway.app.gateway import running
from kt_gateway.chat.commands.registry import COMMANDS
from kt_gateway.cli import app
from kt_gateway.config.load import load_config
from kt_gateway.web.site import build_site
from tests.end_to_end.process import write_config
from tests.reference.commands import command_lines
from tests.reference.config import TABLES

SNAPSHOT = Path(__file__).with_name("surface.txt")
_TOKEN = "a-token-for-the-listing"
_OPERATORS = "call iter aiter enter aenter await rshift and or mul"
_SPECIAL = {"__init__", *(f"__{name}__" for name in _OPERATORS.split())}

# Python lets these be reached, but they are for the engine's own modules.
_INTERNAL = re.compile(
    r"(Agent|Teammate|AgentStep|Iteration|Pipeline|Parallel|OutputError)\.__init__"
    r"|(Agent|Teammate)\.(detach|leave)"
    r"|(FunctionTool|ToolContext|Package|Provided|ToolSetup)\("
    r"|FunctionTool\.(?!__call__|name|schema|read_only|repeatable)"
    r"|ToolContext\.(engine|waited|ticket|ref|address)"
    r"|ToolSetup\.(containment|memory)|Manifest\.parse|\.(never_blank|unused)$"
)


def python_names(module):
    names = getattr(module, "__all__", None) or [n for n in vars(module) if n[0] != "_"]
    for name in sorted(names):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if isinstance(value, ModuleType):
            yield from python_names(value)
        elif isinstance(value, type):
            yield from _class_names(path, value)
        else:
            yield path + (_signature(value) if isinstance(value, FunctionType) else "")


def _class_names(path, kind):
    bases = [base.__name__ for base in kind.__bases__] if issubclass(kind, Exception) else []
    yield f"class {path}" + (f"({', '.join(bases)})" if bases else "")
    if issubclass(kind, enum.Enum):
        yield from (f"{path}.{member.name} = {member.value!r}" for member in kind)
        return
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("kt_")]
    members = {name: None for base in ours for name in inspect.get_annotations(base)}
    members |= {name: value for base in ours for name, value in vars(base).items()}
    for name, value in sorted(members.items()):
        function = getattr(value, "__func__", value)
        is_the_librarys = issubclass(kind, BaseModel) and hasattr(BaseModel, name)
        if (name[0] == "_" and name not in _SPECIAL) or is_the_librarys:
            continue
        if name == "__init__" and dataclasses.is_dataclass(kind):
            yield f"{path}{_signature(kind)}"
        elif not isinstance(function, FunctionType):
            yield f"{path}.{name}"
        elif function.__module__ != "typing":  # a protocol's own `__init__`
            yield f"{path}.{name}{_signature(function)}"


def _signature(function):
    """Without annotations, whose spelling differs between Pythons."""
    parameters = [
        each.replace(annotation=each.empty, default=_plain(each.default))
        for each in inspect.signature(function).parameters.values()
    ]
    is_async = inspect.iscoroutinefunction(function)
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...") + " async" * is_async


def _plain(default):
    is_plain = default is None or type(default) in (bool, int, float, str) or default == ()
    return default if is_plain or default is inspect.Parameter.empty else ...


def entry_points():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    yield from (f"script {name}" for name in project["scripts"])
    yield from (f"extra {name}" for name in project["optional-dependencies"])
    for group, entries in project["entry-points"].items():
        yield from (f"entry point {group}: {name}" for name in entries)


def commands():
    for line, command in (("kt", typer.main.get_command(app)), *command_lines()):
        yield line
        for each in command.params:
            for name in (*each.opts, *each.secondary_opts):
                written = name if name.startswith("-") else name.upper()
                yield f"{line} {written}" + " (required)" * each.required
    yield from (f"chat /{name}" for name in COMMANDS)


def config_keys():
    for model, table in TABLES.items():
        for name, field in model.model_fields.items():
            default = _plain(field.get_default(call_default_factory=True))
            value = " (required)" if field.is_required() else f" = {default!r}"
            yield f"config [{table.heading}] {field.alias or name}" + value.replace(
                "Ellipsis", "..."
            )


async def routes():
    with tempfile.TemporaryDirectory() as folder:
        hook = {"verify": "bearer", "secret": _TOKEN, "prompt": "Hi"}
        http = {"port": 0, "token": _TOKEN, "mcp": True}
        write_config(Path(folder), http=http, webhooks={"name": hook})
        async with (
            running(load_config(Path(folder, "gateway.yaml"))) as gateway,
            aiohttp.ClientSession(gateway.url, headers={"Authorization": f"Bearer {_TOKEN}"}) as to,
        ):
            services = gateway.services
            browser = services.accounts["web"].adapter
            site = await build_site(services, browser, lambda: None, gateway.reloader)
            api = await (await to.get("/api/openapi.json")).json()
            metrics = await (await to.get("/metrics")).text()
    served = {(route.resource.canonical, route.method) for route in site.app.router.routes()}
    return [
        *(f"{method} {path}" for path, method in sorted(served) if method != "HEAD"),
        *_api_shapes(api),
        *(f"metric {line[7:]}" for line in metrics.splitlines() if line.startswith("# TYPE kt_")),
    ]


def _api_shapes(api):
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            given = [each for each in operation["parameters"] if each["in"] != "path"]
            yield from (f"{method.upper()} {path} {each['in']} {each['name']}" for each in given)
    for name, schema in api["components"]["schemas"].items():
        yield from (f"json {name}.{key}" for key in schema.get("properties", ()))


async def surface():
    python = [
        n for root in (kt_engine, kt_adapters, kt_adapters.markup) for n in python_names(root)
    ]
    public = [name for name in python if not _INTERNAL.search(name)]
    return [*public, *entry_points(), *commands(), *config_keys(), *await routes()]


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in asyncio.run(surface())), encoding="utf-8")

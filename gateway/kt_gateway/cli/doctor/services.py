"""Checks what the creatures use besides models: bot accounts, MCP servers and the sandbox."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from kt_adapters import AdapterError, AdapterSpec, ChecksItself, Finding, RateLimited, Setup
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, ConflictError
from kt_engine.loader.compat.tool_names import SHELLS
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.setup import Containment, SandboxMode, ToolSetup
from kt_engine.tools.shell.options import ShellOptions
from kt_engine.tools.shell.sandbox import find_sandbox
from kt_engine.tools.tool import ToolError
from kt_gateway.app.accounts import setup_for
from kt_gateway.cli.doctor.checks import Check, Installation
from kt_gateway.config.load import Config
from kt_gateway.config.schema import WEB, Policy
from kt_gateway.core.connections.connections import servers_of, site_for


def account_checks(installation: Installation) -> Iterator[Check]:
    config, creatures = installation.config, installation.creatures
    for name, account in config.accounts.items():
        setup = setup_for(config, name, creatures)
        yield Check(f"platform {name}", partial(_account, account.spec, setup, account.policy))


async def ask_platform(spec: AdapterSpec, setup: Setup[Any]) -> AsyncIterator[Finding]:
    try:
        adapter = spec.build(setup)
    except AdapterError as error:
        cause, _, fix = str(error).partition(". ")
        yield Finding("fault", cause, fix)
        return
    try:
        if not isinstance(adapter, ChecksItself):
            yield Finding("warning", "its adapter has no checks", "See `kt-gateway status`")
            return
        async for finding in adapter.check():
            yield finding
    except RateLimited as error:
        yield Finding("fault", f"it cannot be checked while it is {error}", "Try again after that")
    except AdapterError as error:
        fix = "Check the network, any proxy, and `api_url` if it is set"
        yield Finding("fault", str(error), fix)
    finally:
        await adapter.close()


async def _account(spec: AdapterSpec, setup: Setup[Any], policy: Policy) -> AsyncIterator[Finding]:
    async for finding in ask_platform(spec, setup):
        yield finding
    if not policy.owners:
        yield Finding(
            "warning",
            "it has no owner, so no one there is told of trouble or of who asks to be let in",
            "Put your user id under `owners`. `kt-gateway pair` lists the ids of those who asked",
        )


def mcp_checks(installation: Installation) -> Iterator[Check]:
    rules: dict[Server, set[str]] = {}
    for kin in installation.family():
        for server in servers_of(kin):
            its = (rule for rule in kin.require_approval if rule.startswith(f"{server.name}."))
            rules.setdefault(server, set()).update(its)
    for server in rules:
        findings = partial(_server, server, rules[server])
        if server.settings.auth:
            findings = partial(_sign_in, server.settings, installation.config)
        yield Check(f"MCP server {server.name}", findings)


def sandbox_checks(installation: Installation) -> Iterator[Check]:
    users = {kin.family_name for kin in installation.family() if SHELLS & kin.tools.keys()}
    if installation.creatures:
        yield Check("sandbox", partial(_sandbox, installation.config.settings.sandbox, users))


async def _sign_in(settings: ServerSettings, config: Config) -> AsyncIterator[Finding]:
    """Finds the authorization server. It signs no one in, and registers nothing."""
    from kt_engine.tools.mcp.oauth import SignInError, discover, redirect_uri

    try:
        server = await discover(settings)
    except SignInError as error:
        yield Finding("fault", f"it offers no sign-in: {error}", "Check its `url` and its `oauth`")
        return
    is_for_chats = settings.auth == "per_person" and config.accounts
    try:
        site = site_for(config.settings.http, next(iter(config.accounts)) if is_for_chats else WEB)
    except ConflictError as error:
        cause, _, fix = str(error).partition(". ")
        yield Finding("fault", cause, fix)
        return
    given, back = settings.oauth, redirect_uri(site, server.issuer)
    if server.registration_endpoint or given.client_id or given.metadata_url:
        yield Finding("ok", f"its sign-in is at {server.issuer}")
    else:
        cause = f"{server.issuer} lets no client register itself"
        keys = f"its `client_id`, its `client_secret` and `issuer: {server.issuer}` under `oauth`"
        yield Finding(
            "fault", cause, f"Register an app there with the redirect URI {back}. Give {keys}"
        )


async def _server(server: Server, rules: set[str]) -> AsyncIterator[Finding]:
    await server.start()
    try:
        await server.connect()
    except ToolError:
        local = server.settings.transport == "stdio"
        keys = "`command`, `args` and `env`" if local else "`url`, `transport` and `headers`"
        fix = f"Check its {keys}. If it is slow to start, raise its `connect_timeout`"
        finding = Finding("fault", server.status, fix)
    else:
        fix = "" if server.tools else "Check that its `tools` patterns match some that it has"
        finding = Finding("warning" if fix else "ok", server.status, fix)
    finally:
        await server.stop()
    yield finding
    # Start-up cannot tell a misspelt rule, since it does not wait for the server's tools.
    names = [f"{server.name}.{tool}" for tool in server.tools]
    for rule in sorted(rules):
        if names and not any(fnmatchcase(name, rule) for name in names):
            cause = f"`{rule}` under `require_approval` matches none of its tools"
            yield Finding("warning", f"{cause}, so guards nothing", nearest(rule, names))


async def _sandbox(mode: SandboxMode, users: set[str]) -> AsyncIterator[Finding]:
    names = ", ".join(sorted(users))
    if not users:
        yield Finding("ok", "no creature runs commands, so none is needed")
    elif mode == "off":
        cause = f"it is off, so {names} can run commands with all the rights of the gateway"
        yield Finding("warning", cause, "Set `sandbox: auto`, unless a container confines them")
    else:
        yield await asyncio.to_thread(_try_bubblewrap, names)


def _try_bubblewrap(users: str) -> Finding:
    try:
        find_sandbox(ToolSetup(containment=Containment("required")), ShellOptions())
    except ConfigError as error:
        cause, _, fix = str(error).removeprefix("`sandbox: required`, but ").rpartition(". ")
        return Finding("warning", f"{cause}, so each command of {users} needs approval", fix)
    return Finding("ok", f"bubblewrap works, and confines the commands of {users}")

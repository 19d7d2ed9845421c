"""Each bot account, as its own adapter sees it."""

from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from kt_adapters import AdapterError, AdapterSpec, ChecksItself, Finding, RateLimited, Setup
from kt_gateway.app.accounts.opening import roles_named
from kt_gateway.app.creatures import router_for
from kt_gateway.chat.rooms.presence import keenest
from kt_gateway.cli.doctor.checks import Check, Installation
from kt_gateway.config.schema import Policy


def account_checks(installation: Installation) -> Iterator[Check]:
    config, creatures = installation.config, installation.creatures
    public_url = config.settings.http.public_url
    for name, account in config.accounts.items():
        routes = router_for(config).on(name) if creatures else ()
        setup = Setup(
            account.settings,
            roles=roles_named(config, name, account.policy),
            perceives=any(keenest(route, creatures) for route in routes),
            request_url=public_url and f"{public_url.rstrip('/')}/platforms/{name}",
        )
        yield Check(f"platform {name}", partial(_account, account.spec, setup, account.policy))


async def ask_platform(spec: AdapterSpec, setup: Setup[Any]) -> AsyncIterator[Finding]:
    adapter = spec.build(setup)
    try:
        if not isinstance(adapter, ChecksItself):
            yield Finding("warning", "its adapter has no checks", "See `kt-gateway status`")
            return
        async for finding in adapter.check():
            yield finding
    except RateLimited as error:
        yield Finding("fault", f"it cannot be checked while it is {error}", "Try again after that")
    except AdapterError as error:
        yield Finding(
            "fault", str(error), "Check the network, any proxy, and `api_url` if it is set"
        )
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

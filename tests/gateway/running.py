"""Submitting a run, and waiting for it."""

from kt_engine.session.parties import Principal
from kt_gateway.config.destinations import parse_recipient
from kt_gateway.core.runs.request import RunRequest


async def submit(world, *to, **fields):
    services = world.gateway.services
    named = [t if isinstance(t, str) else f"{world.chat.type}:{t.chat}" for t in to]
    targets = await services.targets.resolve(map(parse_recipient, named))
    defaults = {"creature": "worker", "pool": "schedules", "thread": True}
    defaults["principal"] = Principal("webhook", "webhook:alerts", "alerts")
    order = RunRequest(targets=targets, **defaults | fields)
    return (await services.runs.submit(order)).run


async def result(world, run):
    run = await world.gateway.services.runs.result(run, 20)
    assert run.is_over
    return run

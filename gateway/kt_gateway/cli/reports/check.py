"""`kt-gateway check`."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from kt_engine.creature.creature import Creature
from kt_engine.library.building import skipped_by
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.teams.load import load_any
from kt_gateway.app.checking import check
from kt_gateway.app.creatures import loader_for
from kt_gateway.config.load import load_config


def check_gateway(file: Path | None) -> list[str]:
    config = load_config(file)
    models = Models(config.models)
    creatures = check(config, models).values()
    lines = [_describe(creature, models) for creature in creatures]
    for name, account in config.accounts.items():
        policy = account.policy
        rules = {"allow": policy.allow, "owners": policy.owners, "block": policy.block}
        said = "; ".join(f"{key} {', '.join(sorted(who))}" for key, who in rules.items() if who)
        no_one = "no one is allowed until paired" if policy.dms == "pair" else "no one is allowed"
        lines.append(f"platform {name}: {said or no_one}")
    warnings = (*config.warnings, *skipped_by(*creatures), *_absent_sign_ins(models))
    return [*lines, *(f"warning: {text}" for text in warnings), "The config is valid."]


def check_creature(path: str, file: Path | None) -> list[str]:
    config = load_config(file)
    models = Models(config.models)
    creature = load_any(loader_for(config, models), locate(path, Path.cwd()))
    models.check()
    warnings = (f"warning: {text}" for text in (*skipped_by(creature), *_absent_sign_ins(models)))
    kind = "team" if creature.team else "creature"
    return [_describe(creature, models), *warnings, f"The {kind} is valid."]


def _absent_sign_ins(models: Models) -> Iterator[str]:
    for service in sorted({m.provider for m in models.settings.values() if m.is_subscription}):
        from kt_engine.runtime.subscriptions import logins

        if not asyncio.run(logins.is_signed_in(service)):
            yield f"no one is signed in to {service}. Run `kt login {service}`"


def _describe(creature: Creature, models: Models) -> str:
    if creature.team:
        members = (indent(_describe(member, models), "  ") for member in creature.team)
        return "\n".join([f"team {creature.name}:", *members])
    settings = models.settings.get(str(creature.model))
    model = f" ({settings.provider} {settings.model}".rstrip() + ")" if settings else ""
    tools = ", ".join(creature.current().tools) or "none"
    lines = [f"creature {creature.name}: model {creature.model}{model}; tools {tools}"]
    for step, name in creature.steps.given.items():
        settings = models.settings.get(name)
        lines.append(f"  {step}: {name}" + (f" ({settings.model})" if settings else ""))
    if creature.commands:
        lines.append(f"  commands: {', '.join(f'/{name}' for name in creature.commands)}")
    if triggers := [t.name for t in creature.timers] + [s.name for s in creature.sources]:
        lines.append(f"  triggers: {', '.join(triggers)}")
    return "\n".join(lines)

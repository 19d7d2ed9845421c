"""`kt-gateway check`."""

from pathlib import Path

from kt_engine.creature.creature import Creature
from kt_engine.creature.locate import locate
from kt_engine.models.catalog import Models
from kt_gateway.config.load import load_config
from kt_gateway.creatures import loader_for
from kt_gateway.gateway import check


def check_gateway(file: Path | None) -> list[str]:
    config = load_config(file)
    models = Models(config.models)
    lines = [_describe(creature, models) for creature in check(config, models).values()]
    for name, account in config.accounts.items():
        policy = account.policy
        rules = {"allow": policy.allow, "owners": policy.owners, "block": policy.block}
        said = "; ".join(f"{key} {', '.join(sorted(who))}" for key, who in rules.items() if who)
        lines.append(f"platform {name}: {said or 'no one is allowed until paired'}")
    return [*lines, *(f"warning: {text}" for text in config.warnings), "The config is valid."]


def check_creature(path: str, file: Path | None) -> list[str]:
    config = load_config(file)
    models = Models(config.models)
    creature = loader_for(config, models).load(locate(path, Path.cwd()))
    models.check()
    return [_describe(creature, models), "The creature is valid."]


def _describe(creature: Creature, models: Models) -> str:
    settings = models.settings.get(str(creature.model))
    model = f" ({settings.provider} {settings.model}".rstrip() + ")" if settings else ""
    tools = ", ".join(creature.current().tools) or "none"
    lines = [f"creature {creature.name}: model {creature.model}{model}; tools {tools}"]
    for step, name in creature.steps.given.items():
        settings = models.settings.get(name)
        lines.append(f"  {step}: {name}" + (f" ({settings.model})" if settings else ""))
    return "\n".join(lines)

"""A creature and its models for a Python caller, who has no `gateway.yaml`."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Literal, get_args

from pydantic import ValidationError

from kt_engine.config.faults import describe
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConfigError
from kt_engine.models.catalog import Models
from kt_engine.models.saved import Saved
from kt_engine.models.settings import ModelSettings
from kt_engine.tools.setup import Containment, SandboxMode
from kt_engine.tools.web.settings import SearchSettings

log = logging.getLogger(__name__)

Io = Literal["config", "none", "headless"]


def catalog_of(models: Mapping[str, ModelSettings] | None) -> Models:
    if models is None:
        saved = Saved.read()
        with suppress(ConfigError):  # it is raised again if the creature needs `default`
            models = saved.with_environment(os.environ)
    return Models(models or {})


def containment_of(
    sandbox: SandboxMode, web_search: SearchSettings | Mapping[str, object] | None
) -> Containment:
    _require_one_of("sandbox", sandbox, get_args(SandboxMode))
    try:
        search = None if web_search is None else SearchSettings.model_validate(web_search)
    except ValidationError as error:
        raise ConfigError(describe(error.errors(), "web_search")) from None
    return Containment(sandbox, web_search=search)


def with_io(creature: Creature, io: Io) -> Creature:
    """Without its own input, and if headless without its own output. Its triggers stay."""
    _require_one_of("io", io, get_args(Io))
    if io == "config":
        return creature
    triggers = tuple(source for source in creature.sources if not source.is_input)
    return replace(creature, sources=triggers, output=creature.output if io == "none" else None)


def skipped_by(*creatures: Creature) -> list[str]:
    """Each warning once, though creatures may share a base."""
    return list(dict.fromkeys(warning for creature in creatures for warning in creature.skipped))


def report_skipped(creature: Creature, *, strict: bool = False) -> None:
    if strict and creature.skipped:
        raise ConfigError("\n".join(["With `strict`, nothing may be skipped:", *creature.skipped]))
    for warning in creature.skipped:
        _warn_once(warning)


@cache
def _warn_once(warning: str) -> None:
    """A pipeline may build its creature anew for every call."""
    log.warning("%s", warning)


def _require_one_of(name: str, given: str, valid: tuple[str, ...]) -> None:
    if given not in valid:
        raise ConfigError(f"`{name}` cannot be {given!r}. {nearest(str(given), valid)}")

"""Loads a creature's `commands`: prompts, functions and skills."""

import re
from collections.abc import Callable, Collection, Mapping

from kt_engine.config.hints import nearest
from kt_engine.config.secrets import keep_secrets_in
from kt_engine.creature.commands import CommandFunction, CreatureCommand
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigChain, ConfigItem
from kt_engine.loader.own_code import find_code
from kt_engine.loader.skills import Skill
from kt_engine.loader.spec import CommandSpec, ModuleSpec
from kt_engine.loader.tools import own_tool
from kt_engine.tools.tool import ArgumentError
from kt_engine.util.text import one_line

_NAME = re.compile(r"[a-z][a-z0-9_]{1,31}")
_NAME_RULE = "a command's name has 2 to 32 of a-z, 0-9 and _, and begins with a letter"
_LONGEST_DESCRIPTION = 100


def load_commands(
    chain: ConfigChain, skills: Mapping[str, Skill], taken: Collection[str]
) -> dict[str, CreatureCommand]:
    """Those that the config names come first, and then its other skills. `taken` are the host's."""
    entries = {
        name: ConfigItem(spec, layer, ("commands", name))
        for layer in chain.giving("commands")
        for name, spec in layer.spec.commands.items()
    }
    commands = {}
    for name, entry in entries.items():
        with entry.loading():
            if entry.spec.enabled:
                _require_free(name, taken)
                commands[name] = _load(name, entry, skills)
    named = {entry.spec.skill for entry in entries.values()} | set(map(_plain, entries))
    for skill in skills.values():
        if not skill.is_command or named & {skill.name, name := _plain(skill.name)}:
            continue
        if not (problem := _objection(name, [*taken, *commands])):
            description = one_line(skill.description, _LONGEST_DESCRIPTION)
            commands[name] = CreatureCommand(description, skill.text, is_implied=True)
        elif taken:  # A host with no commands has no chat, and so misses nothing.
            fix = f"To give it one, write `commands: {{NAME: {{skill: {skill.name}}}}}`"
            why = f"the skill `{skill.name}` gets no command, since {problem}. {fix}"
            chain.own.skip(("skills", skill.name), why)
    return commands


def _plain(name: str) -> str:
    return re.sub(r"[\s.-]+", "_", name.lstrip("/!").lower())


def _objection(name: str, taken: Collection[str]) -> str:
    if name in taken:
        return f"there is a `/{name}` already"
    return "" if _NAME.fullmatch(name) else _NAME_RULE


def _require_free(name: str, taken: Collection[str]) -> None:
    if problem := _objection(name, taken):
        better = next((n for n in (_plain(name), f"my_{name}") if not _objection(n, taken)), None)
        raise ConfigError(f"{problem}. Rename it" + (f", to `{better}` say" if better else ""))


def _load(
    name: str, entry: ConfigItem[CommandSpec], skills: Mapping[str, Skill]
) -> CreatureCommand:
    spec, expand, function, about = entry.spec, None, None, ""
    if spec.prompt:
        expand = _template(spec.prompt)
    elif spec.module:
        function = _function(name, entry)
        about = function.schema.description.partition("\n\n")[0]
    else:
        skill = _skill(spec.skill, name, skills)
        expand, about = skill.text, skill.description
    if not (description := one_line(spec.description or about, _LONGEST_DESCRIPTION)):
        raise ConfigError("give it a `description`, for `/help` and the platforms' menus")
    return CreatureCommand(description, expand, function, spec.owners_only)


def _skill(wanted: str | None, command: str, skills: Mapping[str, Skill]) -> Skill:
    for skill in skills.values():
        if skill.name == wanted or (not wanted and _plain(skill.name) == command):
            return skill
    if wanted:
        raise ConfigError(f"there is no skill `{wanted}`. {nearest(wanted, skills)}")
    raise ConfigError("give it a `prompt`, a `module` (a Python file) or a `skill`")


def _function(name: str, entry: ConfigItem[CommandSpec]) -> CommandFunction:
    spec = entry.spec
    keep_secrets_in(spec.options, entry.layer.document.variables)
    source = ModuleSpec.model_validate({"module": spec.module, "class": spec.function})
    inner = own_tool(name, find_code(source, entry.layer, "tools"), spec.options)
    parameters = inner.schema.parameters.get("properties")
    if isinstance(parameters, dict) and (others := sorted(parameters.keys() - {"args"})):
        raise ConfigError(
            f"nothing would fill its parameter `{others[0]}`. What follows the command is `args`:"
            f" write `def {spec.function or name}(args: str, context: kt.ToolContext)`"
        )
    return CommandFunction(
        schema=inner.schema, inner=inner, timeout=spec.timeout, repeatable=inner.repeatable
    )


def _template(source: str) -> Callable[[str], str]:
    """What a person writes is only ever a value in the template, and never a part of it."""
    import jinja2.meta  # Most creatures have no such command.

    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    literal = "To keep braces as they are, put them in {% raw %} ... {% endraw %}"
    try:
        tree = environment.parse(source)
        variables = jinja2.meta.find_undeclared_variables(tree)
        template = environment.from_string(tree)
    except jinja2.TemplateSyntaxError as error:
        raise ConfigError(
            f"line {error.lineno} of its `prompt`: {error.message} {literal}"
        ) from None
    if unknown := sorted(variables - {"args"}):
        raise ConfigError(f"its `prompt` uses `{unknown[0]}`, but there is only `args`. {literal}")
    if list(jinja2.meta.find_referenced_templates(tree)):
        raise ConfigError("its `prompt` cannot include a file. For a long one, write a skill")

    def expand(args: str) -> str:
        try:
            text = template.render(args=args).strip()
        except Exception as error:
            raise ArgumentError(str(error)) from error
        return text if variables else f"{text}\n\n{args}".strip()

    return expand

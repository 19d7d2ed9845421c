"""Loading a creature's `commands`."""

import re

import pytest

from kt_engine.errors import ConfigError

FILES = {
    "code.py": "def city(name):\n    'Weather'\n\ndef mute():\n    pass",
    "skills/Tidy-Up/SKILL.md": "Tidy.",
    "skills/quiet/SKILL.md": "---\nuser-invocable: false\n---\nFor the model.",
    "base/config.yaml": "commands:\n"
    + "".join(f"  {name}: {{description: Old, prompt: x}}\n" for name in ("one", "two", "three")),
}


async def test_commands_are_inherited_replaced_and_removed_by_name(build):
    own = "commands: {two: {description: New, prompt: y}, three: {enabled: false}}"
    commands = (await build(f"base_config: base\n{own}", FILES)).creature.commands
    described = {name: command.description for name, command in commands.items()}
    assert described == {"one": "Old", "two": "New", "tidy_up": "Tidy."}
    own = "no_inherit: commands\ncommands: {tidy_up: {enabled: false}}"
    assert not (await build(f"base_config: base\n{own}", FILES)).creature.commands


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("New-Ticket: {prompt: x}", "Rename it, to `new_ticket` say"),
        ("go: {prompt: x}", "give it a `description`"),
        ("go: {description: x}", "give it a `prompt`, a `module`"),
        ("go: {prompt: x, skill: y}", "only one of"),
        ("go: {prompt: x, timeout: 3}", "need a `module`"),
        ("go: {prompt: '{{ arg }}'}", "uses `arg`, but there is only `args`"),
        ("go: {prompt: '{{ args'}", "line 1 of its `prompt`"),
        ("go: {prompt: '{{ args | shout }}'}", "shout"),
        ("go: {prompt: '{% include \"x\" %}'}", "cannot include"),
        ("go: {skill: tidy-upp}", "Did you mean `Tidy-Up`?"),
        ("cty: {module: code.py}", "Did you mean `city`?"),
        ("city: {module: code.py}", "`def city(args: str, context: kt.ToolContext)`"),
        ("mute: {module: code.py}", "give it a `description`"),
    ],
)
def test_a_wrong_command_is_refused_with_its_line_and_the_fix(report, command, said):
    with pytest.raises(ConfigError, match=rf"config.yaml:2: commands\..*{re.escape(said)}"):
        report(f"commands:\n  {command}", FILES)

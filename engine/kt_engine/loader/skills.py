"""Skills: folders with a `SKILL.md`, listed briefly in the prompt and read when needed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.config.pasted import trimmed
from kt_engine.config.yaml_text import parse_yaml
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigChain, ConfigLayer
from kt_engine.packages.lookup import find_entry, list_entries
from kt_engine.tools.function import tool
from kt_engine.tools.tool import Tool, ToolError

_ROOTS = ("skills", ".kt/skills", ".claude/skills", ".agents/skills")
_FRONT_MATTER = re.compile(
    r"\s*+---+[^\S\n]*+\n(.*?)^[^\S\n]*+(?:---+|\.\.\.)[^\S\n]*+$", re.S | re.M
)
_FIELD = r"(?im)^[^\S\n]*+{}[^\S\n]*+:(?:[^\S\n]*+[>|][-+]?)?(.*(?:\n[^\S\n]++(?![\w-]+:).*)*)"
_LONGEST_DESCRIPTION = 200


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path
    is_command: bool = True

    def text(self, arguments: str) -> str:
        """The instructions for one use. Arguments that they have no place for come after them."""
        if arguments and "$ARGUMENTS" not in self.instructions:
            text = f"{self.instructions}\n\n{arguments}"
        else:
            text = self.instructions.replace("$ARGUMENTS", arguments)
        return f"{text}\n\n(Its files are in {self.folder}.)"


def find_skills(chain: ConfigChain) -> dict[str, Skill]:
    """In the usual folders of the creature and its bases, and wherever `skills:` points."""
    files: list[Path] = []
    for layer in chain.giving("skills"):
        files += [file for root in _ROOTS for file in sorted(layer.path(root).glob("*/SKILL.md"))]
        for index, given in enumerate(layer.spec.skills):
            with layer.document.blamed("skills", index):
                if given == "*":  # first, so that the creature's own take their place
                    files[:0] = [f for each in list_entries("skills") for f in _at(each.path)]
                else:
                    files += _named(given, layer)
    return {skill.name: skill for skill in map(_read, files)}


def _named(given: str, layer: ConfigLayer) -> list[Path]:
    """A folder, or else a package's skill."""
    if found := _at(folder := layer.path(given)):
        return found
    if (listed := find_entry("skills", given)) and (found := _at(folder := listed.path)):
        return found
    names = [each.entry.name for each in list_entries("skills")]
    hint = f". Nor has a package such a skill. {nearest(given, names)}" if not listed else ""
    raise ConfigError(f"there is no SKILL.md in {folder}{hint}")


def _at(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.suffix == ".md" else []
    return [*path.glob("SKILL.md"), *sorted(path.glob("*/SKILL.md"))]


def skill_index(skills: Mapping[str, Skill], budget: int) -> str:
    lines = ["Skills. Before a task that one fits, load it with the `skill` tool:"]
    for skill in skills.values():
        line = f"- {skill.name}: {skill.description[:_LONGEST_DESCRIPTION]}"
        if len("\n".join([*lines, line]).encode()) > budget:
            lines.append('There are more: load the skill "list" to see them all.')
            break
        lines.append(line)
    return "\n".join(lines) if skills else ""


def skill_tool(skills: Mapping[str, Skill]) -> Tool:
    @tool(name="skill", read_only=True, repeatable=True)
    async def load(name: str, arguments: str = "") -> str:
        """Load a skill's instructions."""
        if skill := skills.get(name):
            return skill.text(arguments)
        if name == "list":
            return "\n".join(f"{skill.name}: {skill.description}" for skill in skills.values())
        raise ToolError(f"There is no skill {name!r}. {nearest(name, skills)}")

    return load


def _read(file: Path) -> Skill:
    text, front_matter = read_text(file), ""
    if match := _FRONT_MATTER.match(text):
        text, front_matter = text[match.end() :], match[1]
    elif text.lstrip().startswith("---"):
        raise ConfigError(f"{file}:1: end the name and description with a second line of ---")
    first_line = text.strip().partition("\n")[0].lstrip("# ")
    description = " ".join((_field("description", front_matter, file) or first_line).split())
    default_name = file.parent.name if file.stem == "SKILL" else file.stem
    name = _field("name", front_matter, file) or default_name
    is_command = _field("user-invocable", front_matter, file).lower() != "false"
    return Skill(name, description, text.strip(), file.parent.resolve(), is_command)


def _field(key: str, front_matter: str, file: Path) -> str:
    with suppress(ConfigError):
        fields, _ = parse_yaml(front_matter, file, wary=True)
        if isinstance(fields, dict) and isinstance(value := fields.get(key), str):
            return str(value)
    # Descriptions are prose, and often have a colon but no quotes.
    found = re.search(_FIELD.format(key), front_matter)
    return re.sub(r"(?s)^[\"'“‘](.*)[\"'”’]$", r"\1", trimmed(found[1])) if found else ""

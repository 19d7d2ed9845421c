"""Skills: folders with a `SKILL.md`, listed briefly in the prompt and read when needed."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from kt_engine.config.files import read_text, real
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
_LONGEST_DESCRIPTION = 1024  # This is the limit of the Agent Skills specification.
_NO_SKILLS = {".git", ".venv", "node_modules", "__pycache__"}
_MOST_FOLDERS = 5000
_HEADING = "Skills. Before a task that one fits, load it with the `skill` tool:"


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path
    is_command: bool = True
    for_model: bool = True

    def text(self, arguments: str) -> str:
        """The instructions for one use. Arguments that they have no place for come after them."""
        if arguments and "$ARGUMENTS" not in self.instructions:
            text = f"{self.instructions}\n\n{arguments}"
        else:
            text = self.instructions.replace("$ARGUMENTS", arguments)
        return f"{text}\n\n(Its files are in {self.folder}.)"


def find_skills(chain: ConfigChain) -> dict[str, Skill]:
    """Looks in the usual folders of the creature and its bases, and wherever `skills:` points."""
    packaged: dict[str, Skill] = {}
    own: dict[str, Skill] = {}
    for layer in chain.giving("skills"):
        files = [file for root in _ROOTS for file in _under(layer.path(root), layer)]
        for index, given in enumerate(layer.spec.skills):
            with layer.document.blamed("skills", index):
                if given == "*":
                    found = [f for each in list_entries("skills") for f in _under(each.path, layer)]
                    packaged = _by_name(found, layer)
                else:
                    files += _named(given, layer)
        own |= _by_name(files, layer)
    skills = packaged | own
    lines = _index_lines(skills)
    if left_out := list(lines)[_fitting(lines, chain.own.spec.skill_index_budget_bytes) :]:
        why = f"the prompt has no room to list these skills: {', '.join(left_out)}. Raise it"
        chain.own.skip(("skill_index_budget_bytes",), why)
    return skills


def _named(given: str, layer: ConfigLayer) -> list[Path]:
    """A folder, or else a package's skill."""
    if found := _under(folder := layer.path(given), layer):
        return found
    if (listed := find_entry("skills", given)) and (found := _under(folder := listed.path, layer)):
        return found
    names = [each.entry.name for each in list_entries("skills")]
    hint = f". Nor has a package such a skill. {nearest(given, names)}" if not listed else ""
    raise ConfigError(f"there is no SKILL.md in {folder}{hint}")


def _under(top: Path, layer: ConfigLayer) -> list[Path]:
    """Lists the skills' files at any depth. The deepest come first, so that the others win."""
    if top.is_file():
        return [top] if top.suffix == ".md" else []
    found: dict[Path, Path] = {}
    seen: set[Path] = set()
    for path, subfolders, names in os.walk(top, followlinks=True):
        if len(seen) == _MOST_FOLDERS:
            _warn(layer, top, f"all past its first {_MOST_FOLDERS} folders", "name a smaller one")
            break
        if real(folder := Path(path)) in seen:  # A link has led here again.
            subfolders.clear()
            continue
        seen.add(real(folder))
        subfolders[:] = sorted(set(subfolders) - _NO_SKILLS)
        outer = next((each for each in folder.parents if each in found), None)
        own = min((name for name in names if name.lower() == "skill.md"), default=None)
        if own and outer not in (None, top):
            why = f"it is one of the files of the skill in {outer}. Name it under `skills`"
            _warn(layer, folder / own, "this skill", why)
        elif own:
            found[folder] = folder / own
        elif not outer:
            for file in filter(_looks_like_a_skill, (folder / name for name in sorted(names))):
                _warn(layer, file, "this skill", f"move it to {file.stem}/SKILL.md")
    return sorted(found.values(), key=lambda file: -len(file.parts))


def _looks_like_a_skill(file: Path) -> bool:
    if file.suffix == ".md" and file.is_file():
        with suppress(OSError), file.open(errors="replace") as text:
            return bool(re.match(r"(?s)\W*?---.*\ndescription:", text.read(1000)))
    return False


def _by_name(files: Sequence[Path], layer: ConfigLayer) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    sources: dict[str, Path] = {}
    for file in files:
        layer.skipped.pop(("skills", str(file), "this skill"), None)  # `skills` has named it.
        skill = _read(file, layer)
        if real(earlier := sources.get(skill.name, file)) != real(file):
            _warn(layer, earlier, "this skill", f"{file} is named `{skill.name}` too. Rename one")
        skills[skill.name], sources[skill.name] = skill, file
    return skills


def _warn(layer: ConfigLayer, path: Path, what: str, why: str) -> None:
    layer.skipped["skills", str(path), what] = f"{path}: {what} is skipped: {why}"


def skill_index(skills: Mapping[str, Skill], budget: int) -> str:
    lines = _index_lines(skills)
    shown = list(lines.values())[: _fitting(lines, budget)]
    if len(shown) < len(lines):
        shown.append('There are more: load the skill "list" to see them all.')
    return "\n".join([_HEADING, *shown]) if lines else ""


def _index_lines(skills: Mapping[str, Skill]) -> dict[str, str]:
    return {
        name: f"- {name}: {each.description}" for name, each in skills.items() if each.for_model
    }


def _fitting(lines: Mapping[str, str], budget: int) -> int:
    """Counts the lines that the index has room for."""
    sizes = accumulate(len(line.encode()) + 1 for line in lines.values())
    return sum(len(_HEADING) + size <= budget for size in sizes)


def skill_tool(skills: Mapping[str, Skill]) -> Tool:
    lines = _index_lines(skills)

    @tool(name="skill", read_only=True, repeatable=True)
    async def load(name: str, arguments: str = "") -> str:
        """Load a skill's instructions."""
        if name in lines:
            return skills[name].text(arguments)
        if name == "list":
            return "\n".join(lines.values())
        raise ToolError(f"There is no skill {name!r}. {nearest(name, lines)}")

    return load


def _read(file: Path, layer: ConfigLayer) -> Skill:
    text, front_matter = read_text(file), ""
    if match := _FRONT_MATTER.match(text):
        text, front_matter = text[match.end() :], match[1]
    elif text.lstrip().startswith("---"):
        raise ConfigError(f"{file}:1: end the name and description with a second line of ---")
    field = partial(_field, front_matter=front_matter, file=file)
    first_line = text.strip().partition("\n")[0].lstrip("# ")
    description = " ".join((field("description") or first_line).split())
    if len(description) > _LONGEST_DESCRIPTION:
        why = f"it may have {_LONGEST_DESCRIPTION} characters. Shorten it"
        _warn(layer, file, "the end of the description", why)
    if field("allowed-tools"):
        _warn(layer, file, "`allowed-tools`", "only `require_approval` says which tools ask first")
    return Skill(
        name=field("name") or (file.parent.name if file.stem.lower() == "skill" else file.stem),
        description=description[:_LONGEST_DESCRIPTION],
        instructions=text.strip(),
        folder=file.parent.resolve(),
        is_command=field("user-invocable").lower() != "false",
        for_model=field("disable-model-invocation").lower() != "true",
    )


def _field(key: str, front_matter: str, file: Path) -> str:
    with suppress(ConfigError):
        fields, _ = parse_yaml(front_matter, file, wary=True)
        if isinstance(fields, dict) and isinstance(value := fields.get(key), str):
            return str(value)
    # Descriptions are prose, and often have a colon but no quotes.
    found = re.search(_FIELD.format(key), front_matter)
    return re.sub(r"(?s)^[\"'“‘](.*)[\"'”’]$", r"\1", trimmed(found[1])) if found else ""

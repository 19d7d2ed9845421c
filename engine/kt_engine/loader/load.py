"""Turns a folder into a `Creature`. Its prompt is rendered once, so providers can cache it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from traceback import walk_tb

from kt_engine.config.document import Document
from kt_engine.config.files import read_text
from kt_engine.config.hints import nearest
from kt_engine.creature.budget import budgets_of
from kt_engine.creature.creature import Creature
from kt_engine.creature.forgetting import Forgetting
from kt_engine.creature.plugins import Plugins
from kt_engine.creature.presence import Awareness
from kt_engine.creature.rule import Rule
from kt_engine.creature.steps import CompactSettings, Steps
from kt_engine.creature.termination import Termination
from kt_engine.errors import ConfigError
from kt_engine.loader.commands import load_commands
from kt_engine.loader.compat.permgate import check_approvals, check_guarded
from kt_engine.loader.compat.sandbox import confined
from kt_engine.loader.compat.tool_names import guarded_names
from kt_engine.loader.compat.unsupported import skip_creature_keys
from kt_engine.loader.config_chain import ConfigChain, ConfigLayer
from kt_engine.loader.io_modules import load_output, load_sources, load_timers
from kt_engine.loader.memory import memory_rules
from kt_engine.loader.model_choice import choose_model, choose_steps, model_id, own_models
from kt_engine.loader.plugins import LoadedPlugins
from kt_engine.loader.skills import find_skills, skill_index, skill_tool
from kt_engine.loader.spec import FolderSpec, PluginSpec, SubagentSpec
from kt_engine.loader.subagents import fork_tool, with_subagents
from kt_engine.loader.tools import as_tool, load_tools, missing_tools
from kt_engine.models.catalog import Models
from kt_engine.models.model import Model
from kt_engine.packages.lookup import find_entry
from kt_engine.tools.function import Function
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.mcp.toolset import McpTools
from kt_engine.tools.memory.settings import MemorySettings
from kt_engine.tools.setup import Containment, Folder, ToolSetup
from kt_engine.tools.tool import Tool

_MAX_STEPS = 40
_DEEPEST = 3  # creatures within creatures


@dataclass(frozen=True, slots=True)
class Loader:
    """Loads creatures, with the models, sandbox and MCP servers that the host provides."""

    models: Models
    containment: Containment = field(default_factory=Containment)
    mcp_servers: Sequence[Server] = ()
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    pwd: Path | None = None

    def load(
        self,
        file: Path | Document,
        name: str | None = None,
        parent: Creature | None = None,
        *,
        llm: str | Model | None = None,
        tools: Iterable[Tool | Function] = (),
        plugins: Sequence[object] = (),
        host_prompt: str = "",
    ) -> Creature:
        chain = ConfigChain.load(file, self.env)
        own_name = chain.own.spec.name or chain.own.document.path.parent.name
        name = name or own_name.replace("/", "-")
        if name.count("/") > _DEEPEST:
            raise ConfigError(f"sub-agents go more than {_DEEPEST} deep, or in a circle: {name}")
        skip_creature_keys(chain)
        model = self._model(chain, name, llm, parent)
        loaded = LoadedPlugins.load(chain.joined("plugins", PluginSpec))
        own_plugins = [*loaded.plugins, *plugins]
        names = (name.rpartition("/")[2], chain.own.spec.name or "")
        hooks = (parent.plugins if parent else Plugins()).with_more(own_plugins)
        hooks = hooks.serving(model_id(model, self.models), *names)
        skills = find_skills(chain)
        given = tuple(_folders(chain))
        folders = (*given, *(Folder(skill.folder) for skill in skills.values()))
        memory = parent.memory if parent else chain.value("memory") or MemorySettings()
        containment, offline = confined(self.containment, hooks.members)
        hooks = loaded.with_context_files(hooks, containment)
        all_tools = load_tools(chain, ToolSetup({}, folders, containment, memory), offline=offline)
        extras = [*map(as_tool, tools), *([skill_tool(skills)] if skills else [])]
        knowledge = None
        if list(chain.joined("knowledge", SourceSettings)) or chain.value("knowledge_only"):
            # Most creatures have no documents, and start sooner without these modules.
            from kt_engine.loader.knowledge import load_knowledge
            from kt_engine.tools.knowledge.showing import search_tool

            knowledge = load_knowledge(chain, containment.hidden, memory.embedding)
            extras.append(search_tool(knowledge.base))
        all_tools |= {tool.name: tool for tool in extras}
        prompts = [
            self._prompt(chain, name, model, all_tools),
            _folder_index(given),
            knowledge.prompt if knowledge else "",
            skill_index(skills, chain.own.spec.skill_index_budget_bytes),
            *hooks.prompts(own_plugins),
            host_prompt,
        ]
        gated = guarded_names(entry.spec for entry in chain.joined("require_approval", str))
        servers = self._servers(chain)
        creature = Creature(
            name=name,
            description=chain.value("description") or "",
            system_prompt="\n\n".join(filter(None, prompts)),
            tools=all_tools,
            model=model,
            max_steps=chain.value("max_iterations") or loaded.max_steps or _MAX_STEPS,
            require_approval=(*(parent.require_approval if parent else ()), *gated),
            plugins=hooks,
            toolsets=(McpTools(servers),) if servers else (),
            sources=load_sources(chain),
            timers=load_timers(chain),
            output=load_output(chain),
            memory=memory,
            steps=Steps() if llm else self._steps(chain, name, model),
            compact=chain.value("compact") or CompactSettings(),
            rules=(
                *([knowledge] if knowledge else []),
                *memory_rules(chain, memory, all_tools),
                *_lifelong_rules(chain),
                *(budgets_of(parent) if parent else ()),
            ),
            commands={} if parent else load_commands(chain, skills, containment.commands),
            fork_enabled=chain.value("fork_enabled") is not False,
            awareness=chain.value("awareness") or Awareness.ADDRESSED,
            ambient=chain.value("ambient"),
        )
        creature = with_subagents(loaded.applied_to(creature), chain, self.models, self.load)
        creature = creature if parent else _with_fork(creature, chain)
        creature = replace(creature, missing_tools=missing_tools(chain, creature))
        check_approvals(chain, creature)
        check_guarded(chain, creature, loaded.guarded)
        inherited = (warning for child in creature.subagents for warning in child.skipped)
        return replace(creature, skipped=tuple(dict.fromkeys([*chain.skipped, *inherited])))

    def _model(
        self, chain: ConfigChain, name: str, llm: str | Model | None, parent: Creature | None
    ) -> str | Model:
        if isinstance(llm, Model):
            return llm
        if parent and not any(map(chain.value, ("llm", "model", "models", "steps"))):
            return parent.steps.act or parent.model
        return choose_model(chain, name, llm, self.models, self.env)

    def _steps(self, chain: ConfigChain, name: str, model: str | Model) -> Steps:
        """A step that names the creature's own model gets it as the creature has tuned it."""
        steps = choose_steps(chain, own_models(chain, name, self.models), self.models)
        tuned = {step: model for step, each in steps.given.items() if model == f"{name}/{each}"}
        return steps.model_copy(update=tuned)

    def _prompt(
        self, chain: ConfigChain, name: str, model: str | Model, tools: Mapping[str, Tool]
    ) -> str:
        name = name.rpartition("/")[2]
        variables = {
            "agent_name": name,
            "creature_name": name,
            "pwd": str(self.pwd or "."),
            "model": model_id(model, self.models),
            "tools": [tool.schema for tool in tools.values()],
        }
        return render_prompt(chain, variables) or f"You are {name}, a helpful assistant."

    def _servers(self, chain: ConfigChain) -> list[Server]:
        servers = {server.name: server for server in self.mcp_servers}
        for entry in chain.joined("mcp_servers", ServerSettings):
            servers[entry.spec.name] = Server(entry.spec, entry.layer.document.path.parent)
        return list(servers.values())


def _folders(chain: ConfigChain) -> Iterable[Folder]:
    for entry in chain.joined("folders", FolderSpec):
        with entry.blamed():
            if not (path := entry.layer.path(entry.spec.path).resolve()).is_dir():
                raise ConfigError(f"there is no folder {path}")
        yield Folder(path, entry.spec.write)


def _folder_index(folders: Sequence[Folder]) -> str:
    """A prompt cannot name them itself: their paths differ from one machine to the next."""
    lines = [f"- {f.path} ({'writable' if f.write else 'read-only'})" for f in folders]
    return "\n".join(["Your folders, which tools reach by these paths:", *lines]) if lines else ""


def _lifelong_rules(chain: ConfigChain) -> Iterable[Rule]:
    if (termination := chain.value("termination")) and any(dict(termination).values()):
        yield Termination(termination)
    ephemeral, max_messages = chain.value("ephemeral"), chain.value("max_messages")
    if ephemeral or max_messages:
        yield Forgetting(bool(ephemeral), max_messages or 0)


def _with_fork(creature: Creature, chain: ConfigChain) -> Creature:
    # A creature with one tool or none may be meant for a small model, which one more confuses.
    versatile = len(creature.current().tools) > 1
    listed = any(e.spec.name == "fork" for e in chain.joined("subagents", SubagentSpec))
    wanted = creature.fork_enabled and (versatile or listed or chain.value("fork_enabled"))
    if wanted and "fork" not in creature.tools:
        return replace(creature, tools={**creature.tools, "fork": fork_tool()})
    return creature


def render_prompt(chain: ConfigChain, variables: Mapping[str, object]) -> str:
    variables = dict(variables)
    for layer in chain.giving("prompt_context_files"):
        for name, file in layer.spec.prompt_context_files.items():
            variables[name] = _read_prompt_file(layer, file, "prompt_context_files", name)
    parts: list[str] = []
    for layer in chain.giving("system_prompt", "system_prompt_file"):
        if layer.spec.prompt_mode == "replace":
            parts = []
        if source := layer.spec.system_prompt_file:
            text = _read_prompt_file(layer, source, "system_prompt_file")
            parts.append(_render(text, layer, str(layer.path(source)), variables))
        if inline := layer.spec.system_prompt:
            parts.append(_render(inline, layer, f"{layer.document.path}: system_prompt", variables))
    return "\n\n".join(part.strip() for part in parts if part.strip())


def _read_prompt_file(layer: ConfigLayer, file: str, *keys: str) -> str:
    with layer.document.blamed(*keys):
        return read_text(layer.path(file))


def _included(name: str, layer: ConfigLayer) -> tuple[str, str, None]:
    """A file comes first, so that installing a package changes no prompt that worked."""
    file = layer.path(name)
    found = None if file.is_file() else find_entry("prompts", name)
    path = found.path if found else file
    return read_text(path), str(path), None


def _place_of(error: Exception, source: str) -> str:
    """Jinja adds a frame to the traceback for each template, and an included one comes last."""
    place = source
    for frame, line in walk_tb(error.__traceback__):
        if "__jinja_exception__" in frame.f_globals:
            file = frame.f_code.co_filename
            place = f"{source if file == '<template>' else file}:{line}"
    return place


def _render(text: str, layer: ConfigLayer, source: str, variables: Mapping[str, object]) -> str:
    if not any(mark in text for mark in ("{{", "{%", "{#")):
        return text
    import jinja2  # most prompts are no templates

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: _included(name, layer)),
        undefined=jinja2.StrictUndefined,
    )
    literal = "To keep braces as they are, put them in {% raw %} ... {% endraw %}"
    try:
        return environment.from_string(text).render(variables)
    except jinja2.TemplateSyntaxError as error:
        place = f"{error.filename or source}:{error.lineno}"
        raise ConfigError(f"{place}: {error.message}. {literal}") from None
    except jinja2.UndefinedError as error:
        name = str(error).partition("'")[2].partition("'")[0]
        hint = nearest(name, variables)
        raise ConfigError(f"{_place_of(error, source)}: {error}. {hint} {literal}") from None
    except Exception as error:
        raise ConfigError(f"{_place_of(error, source)}: the template failed: {error}") from None

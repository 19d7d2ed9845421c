"""Loads `plugins`. KohakuTerrarium's built-in ones become our rules, approvals and sandbox."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kt_engine.config.fields import typed
from kt_engine.config.hints import nearest
from kt_engine.creature.budget import Budget, BudgetOptions
from kt_engine.creature.context_files import ContextFiles, ContextFilesOptions
from kt_engine.creature.creature import Creature
from kt_engine.creature.hooks import check_hooks
from kt_engine.creature.plugins import TOOL_HOOKS, Plugins, reach_of
from kt_engine.errors import ConfigError
from kt_engine.loader.compat.permgate import PermgateOptions
from kt_engine.loader.compat.sandbox import SandboxOptions, SandboxPlugin
from kt_engine.loader.compat.tool_names import guarded_names
from kt_engine.loader.config_chain import ConfigItem, UnsupportedError
from kt_engine.loader.own_code import LoadedCode, find_code, instantiate
from kt_engine.loader.spec import PluginSpec
from kt_engine.packages.lookup import find_entry, list_entries
from kt_engine.tools.setup import Containment

_BUILT_IN = ("budget", "permgate", "sandbox", "context_files", "compact.auto", "goal")
_REPLACED_MODULES = ("kohakuterrarium.", "kt_biome.plugins.context_files")
_FIXED_FOR_CONTEXT_FILES: dict[str, tuple[object, str]] = {
    "walk_from": ("cwd", "the search begins in the working folder"),
    "stop_at": ("git_root", "the search ends at the repository's root"),
    "position": ("after_system", "the files come before the first message"),
    "reload_per_turn": (True, "the files are read for each model call"),
    "preamble": ("", "the line before the files is fixed"),
    "injection_patterns": ([], "the files are not scanned"),
    "injection_action": ("", "the files are not scanned"),
}
"""Options that we lack, each with the value that asks for what happens anyway, and what that is."""
_GUARDING_HOOKS = ("get_tool_visibility", "contribute_termination_check")
_UNCALLED_HOOKS = (
    *("on_event", "on_interrupt", "on_task_promoted", "on_compact_start", "on_compact_end"),
    *("runtime_services", "contribute_commands", "contribute_user_commands"),
)
_NAMES_A_GUARD = re.compile(r"guard|sandbox|perm(gate|ission)|budget|approv|limit", re.IGNORECASE)
_CAN_BLOCK = re.compile("|".join(["PluginBlockError", *_GUARDING_HOOKS, *TOOL_HOOKS]).encode())


@dataclass(slots=True)
class LoadedPlugins:
    plugins: list[object] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)
    guarded: list[ConfigItem[str]] = field(default_factory=list)
    """The tools that they name."""
    context_files: ContextFilesOptions | None = None

    @classmethod
    def load(cls, entries: Iterable[ConfigItem[PluginSpec]]) -> "LoadedPlugins":
        loaded = cls()
        for entry in entries:
            with entry.loading():
                loaded._add(entry)
        return loaded

    @property
    def max_steps(self) -> int | None:
        return min(filter(None, (budget.max_steps for budget in self.budgets)), default=None)

    def applied_to(self, creature: Creature) -> Creature:
        """Adds the step limits, approvals and budgets. The caller adds the plugins themselves."""
        return replace(
            creature,
            max_steps=min(creature.max_steps, self.max_steps or creature.max_steps),
            require_approval=(*creature.require_approval, *self.approvals),
            rules=(*creature.rules, *self.budgets),
        )

    def with_context_files(self, hooks: Plugins, containment: Containment) -> Plugins:
        """This plugin is added last, since the others decide what it may read."""
        options, boxes = (
            self.context_files,
            (p for p in hooks.members if isinstance(p, SandboxPlugin)),
        )
        if options and options.enabled and all(box.may_read for box in boxes):
            return hooks.with_more([ContextFiles(options, containment.hidden)])
        return hooks

    def _add(self, entry: ConfigItem[PluginSpec]) -> None:
        spec = entry.spec
        own = spec.module and not spec.module.startswith(_REPLACED_MODULES)
        match None if own else spec.name:
            case "budget":
                self.budgets.append(Budget(BudgetOptions.model_validate(spec.options)))
            case "permgate":
                gate = PermgateOptions.model_validate(spec.options)
                self.approvals += gate.rules()
                self._note(entry, gate.gated_tools)
                if gate.timeout_s:
                    entry.skip("the host says how long to wait, and then denies", "timeout_s")
            case "sandbox":
                box = SandboxOptions.model_validate(spec.options)
                self.plugins.append(SandboxPlugin(box, set(guarded_names(box.blocked_tools))))
                self._note(entry, box.blocked_tools)
            case "context_files":
                self.context_files = _context_files_options(entry)
            case "compact.auto":
                if spec.options:
                    entry.skip("compaction goes by the creature's `compact`", "options")
            case "goal":
                raise UnsupportedError("there are no stored goals here")
            case _:
                try:
                    self.plugins.append(_own(entry))
                except ConfigError as error:
                    if spec.optional:
                        raise UnsupportedError(error) from None
                    raise

    def _note(self, entry: ConfigItem[PluginSpec], tools: Iterable[str]) -> None:
        self.guarded += [ConfigItem(name, entry.layer, entry.keys) for name in tools]


def uncalled_hooks(plugin: object) -> list[str]:
    """Lists the plugin's hooks that are never called here, and raises if one may be a guard."""
    reach_of(plugin)
    check_hooks(plugin)
    for hook in _GUARDING_HOOKS:
        if hasattr(plugin, hook):
            raise ConfigError(
                f"{type(plugin).__name__}.{hook} is never called here, so it would guard nothing."
                " Raise `kt.PluginBlockError` from `pre_tool_execute` or `pre_llm_call`"
            )
    return [hook for hook in _UNCALLED_HOOKS if hasattr(plugin, hook)]


def _context_files_options(entry: ConfigItem[PluginSpec]) -> ContextFilesOptions:
    options = dict(entry.spec.options)
    for key, (usual, why) in _FIXED_FOR_CONTEXT_FILES.items():
        if typed(options.pop(key, None)) not in (None, usual):
            entry.skip(why, key)
    return ContextFilesOptions.model_validate(options)


def _own(entry: ConfigItem[PluginSpec]) -> object:
    spec = entry.spec
    if not (spec.module or find_entry("plugins", spec.name)):
        known = [*_BUILT_IN, *(each.entry.name for each in list_entries("plugins"))]
        raise ConfigError(
            f"there is no plugin `{spec.name}`. {nearest(spec.name, known)} Install its package,"
            " or give the `module` (a Python file) and the `class` in it"
        )
    code = find_code(spec, entry.layer, "plugins")
    try:
        plugin = instantiate(code, spec.options)
    except UnsupportedError as lack:
        if spec.optional or not _may_guard(spec.name, code):
            raise
        raise ConfigError(
            f"`{spec.name or code.attribute}` cannot be loaded: {lack}. It may be a guard, so it"
            " is not skipped. Rewrite it with no base class and `kt.PluginBlockError`, or to run"
            " without it, mark it `optional: true` here or in a config that inherits this one"
        ) from None
    for hook in uncalled_hooks(plugin):
        entry.skip("this hook is never called here", hook)
    return plugin


def _may_guard(name: str, code: LoadedCode) -> bool:
    """Takes a plugin for a guard unless its source shows all of its hooks, and none can block."""
    source, names = code.source(), f"{name} {code.module} {code.attribute}"
    inherits_no_hooks = rf"class {re.escape(code.attribute or '')}(\(\s*BasePlugin\s*\))?:"
    if not re.search(inherits_no_hooks.encode(), source):
        return True
    return bool(_CAN_BLOCK.search(source) or _NAMES_A_GUARD.search(names))

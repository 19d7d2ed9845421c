"""What of KohakuTerrarium's format is skipped, what is refused, and what is simply wrong."""

import re
import sys

import pytest

import kt_engine as kt

THEIRS = "from kohakuterrarium.modules.base import BasePlugin\nclass It(BasePlugin): ..."


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("variation: fast", "variation"),
        ("controller: {variation_selections: {a: b}}", "controller.variation_selections"),
        ("include_tools_in_prompt: true", "include_tools_in_prompt"),
        ("sanitize_orphan_tool_calls: false", "sanitize_orphan_tool_calls"),
        ("auth_mode: codex-oauth", "auth_mode"),
        ("llm: default@reasoning=high", "llm"),
        ("tool_format: {start: '<<'}", "tool_format"),
        ("retry_policy: {max_retries: 1, jitter: 0}", "retry_policy.jitter"),
        ("pwd_guard: off", "pwd_guard: .*always block"),
        ("session_key: shared", "session_key"),
        ("framework_hint_overrides: {a: b}", "framework_hint_overrides"),
        ("memory: {path: ./notes}", "memory.path"),
        ("tools: [read, image_gen]", "tools.1: `image_gen`"),
        ("tools: [creature_start]", "`creature_start`"),
        ("tools: [{name: add_timer, type: trigger}]", "`add_timer`.*gateway"),
        ("tools: [{name: read, request_replay: allow}]", "tools.0.request_replay"),
        ("tools: [{name: read, timeout: 0}]", "tools.0.timeout"),
        ("tools: [{name: t, type: custom, module: it.py, class: It, depth: 2}]", "`t`.*imports"),
        ("subagents: [explore, memory_read]", "`memory_read`"),
        ("subagents: [{name: s, type: custom, module: it.py, config: IT}]", "`s`.*imports"),
        ("subagents: [{name: critic, options: {interactive: true}}]", "subagents.0.interactive"),
        ("plugins: [goal]", "`goal`"),
        ("plugins: [{name: p, module: it.py, class_name: It}]", "`p`.*imports"),
        (
            "plugins: [{name: p, module: kohakuterrarium.p, class: P, optional: true}]",
            "`p`.*imports",
        ),
        ("plugins: [{name: p, module: not_installed.p, class: P, optional: true}]", "`p`.*Install"),
        ("plugins: [{module: own.py, class: Listener}]", "plugins.0.on_event"),
        ("triggers: [{type: context, debounce_ms: 5}]", "`context`"),
        ("triggers: [{type: channel, channel: inbox}]", "`channel`"),
        ("triggers: [{name: nap, type: idle}]", "`nap`"),
        ("triggers: [{type: schedule, daily_at: '9:00'}]", "`schedule`.*cron"),
        ("input: {type: custom, module: it.py, class: It}", "input: `It`.*imports"),
        ("output: {type: console_tts}", "`console_tts`"),
        ("output: {named_outputs: {log: {type: stdout}}}", "output.named_outputs"),
    ],
)
def test_what_we_lack_is_skipped_with_one_warning_that_names_it(report, line, named):
    files = {"it.py": THEIRS, "own.py": "class Listener:\n  def on_event(self, event): ..."}
    [warning] = report(f"name: c\n{line}", files).skipped
    assert re.search(rf"config\.yaml:2: .*{named}", warning) and "skipped" in warning


def test_what_asks_for_what_happens_anyway_is_not_warned_of(report):
    config = """
    version: 1.0
    controller: {llm: "", base_url: "", tool_format: native, pwd_guard: block, variation: "",
      sanitize_orphan_tool_calls: true, include_hints_in_prompt: false, max_messages: 0}
    input: {prompt: "> "}
    output: {type: stdout, controller_direct: true}
    default_plugins: [auto-compact]
    plugins: [compact.auto]
    disable_provider_tools: [image_gen]
    termination: {max_turns: 0, keywords: []}
    output_wiring: [next]
    require_approval: [send_message]
    tools: [send_message, group_wire, terrarium_create, skill,
      {name: read, env: {}, working_dir: ./, notify_controller_on_background_complete: true}]
    subagents: [{name: explore, type: builtin, stateless: true, tools: [read, send_message]},
      {name: bare, type: custom}]
    """
    loaded = report(config)
    assert (loaded.skipped, loaded.tools) == ((), ("read", "explore", "bare", "fork"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tools: [{name: bash, working_dir: /srv}]", "`working_dir` cannot be kept to"),
        ("tools: [{name: read, env: {A: b}}]", "`env` cannot be kept to"),
        ("require_approval: image_gen\ntools: [image_gen]", "guards a tool that is skipped"),
        (
            "plugins: [{name: permgate, gated_tools: [t]}]\ntools: [{name: t, module: it.py}]",
            "guards a tool that is skipped",
        ),
        ("plugins: [{name: permgate, gated_tools: [bsh]}]\ntools: [bash]", "Did you mean `bash`"),
        ("plugins: [{name: cost_guard, module: it.py, class: It}]", "may be a guard"),
        ("plugins: [{name: p, module: blocks.py, class: It}]", "may be a guard"),
        ("plugins: [{name: scanner, module: scans.py, class: It}]", "guard.*`optional: true`"),
        ("plugins: [{name: p, module: heir.py, class: Heir}]", "may be a guard"),
        ("plugins: [{name: p, module: kohakuterrarium.plugins.p, class: P}]", "may be a guard"),
        ("plugins: [{module: own.py, class: Hider}]", "get_tool_visibility is never called"),
        ("plugins: [{module: own.py, class: Vague}]", "applies_to must be"),
        ("plugins: [{name: sandbox, network_allowlist: [a.test]}]", "cannot be enforced"),
        ("plugins: [{name: sandbox, fs_deny: ['*.env']}]", "write a whole path"),
        ("plugins: [{name: sandbox, profile: strict}]", "profile"),
        ("plugins: [{name: sandbox, blocked_tools: [k8s.delete]}]", "cannot pick an MCP tool"),
        (
            "tools: [{name: bash, network: true}]\nplugins: [{name: sandbox, network: deny}]",
            "which the `sandbox` plugin denies",
        ),
        ("subagents: [{name: plan, plugins: [sandbox]}]", "of a whole creature"),
        ("plugins: [{name: budget, turn_budget: [30, 20]}]", "soft limit comes first"),
        ("plugins: [{name: budget, turn_budgt: [1, 2]}]", "Did you mean `turn_budget`"),
        ("plugins: [budgte]", "Did you mean `budget`"),
        ("plugins: [{module: not_installed.plugin, class: P}]", "Install the package"),
        ("termination: {max_turn: 1}", "Did you mean `max_turns`"),
        ("controller: {ephemerel: true}", "Did you mean `ephemeral`"),
        ("zzz: 1", "unknown key. No key here is like it[^:]*$"),
        ("tools: [image_gn]", "Did you mean `image_gen`"),
        ("tools: [{name: read, type: bultin}]", "Did you mean `builtin`"),
        ("triggers: [{type: timr}]", "Did you mean `timer`"),
        ("skills: [nowhere]", "no SKILL.md"),
    ],
)
def test_a_guard_that_cannot_be_kept_or_an_unknown_name_is_refused(report, line, message):
    files = {
        "it.py": THEIRS,
        "blocks.py": f"{THEIRS}\nfrom kohakuterrarium import PluginBlockError",
        "scans.py": f"{THEIRS[:-3]}\n  def post_tool_execute(self, result): ...",
        "heir.py": "from kohakuterrarium.plugins import Gate\nclass Heir(Gate): ...",
        "own.py": "class Hider:\n  def get_tool_visibility(self): ...\n"
        "class Vague:\n  applies_to = {'agents': 'c'}",
    }
    with pytest.raises(kt.errors.ConfigError, match=rf"config\.yaml:2: .*{message}"):
        report(f"name: c\n{line}", files)


def test_their_package_is_never_imported_even_if_installed(report, tmp_path, own_imports):
    (tmp_path / "kohakuterrarium.py").write_text("raise SystemExit('it was imported')")
    sys.path.append(str(tmp_path))
    files = {
        "late.py": "def late():\n  import kohakuterrarium",
        "second.py": "from . import first\ndef second(): ...",
        "first.py": "import kohakuterrarium",
        "talk.py": "def talk():\n  'Ported from kohakuterrarium.'",
    }
    tools = ", ".join(f"{{name: {n}, module: {n}.py}}" for n in ("late", "second", "talk"))
    loaded = report(f"tools: [{tools}]", files)
    assert (loaded.tools, len(loaded.skipped)) == (("talk",), 2)
    assert "kohakuterrarium" not in sys.modules


def test_a_warning_names_the_file_of_a_base_or_child_unless_it_is_overridden(report):
    files = {
        "base/config.yaml": "pwd_guard: warn\ntools: [show_card]",
        "kid/config.yaml": "description: D\nbase_config: ../base\nsession_key: k",
    }
    skipped = report("base_config: base\npwd_guard: block\nsubagents: [./kid]", files).skipped
    places = [re.search(r"(\w+)/config\.yaml:(\d)", warning).groups() for warning in skipped]
    assert places == [("base", "2"), ("base", "1"), ("kid", "3")]


async def test_the_library_warns_once_or_if_strict_refuses(build, caplog):
    for _ in range(2):
        await build("tools: [show_card]")
    assert caplog.text.count("`show_card` is skipped") == 1
    with pytest.raises(kt.errors.ConfigError, match="`show_card` is skipped"):
        await build("tools: [show_card]", strict=True)

import pytest

import kt_engine as kt
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from tests.emulators.models import calls
from tests.engine.harness import settings_of

TOOLS = """
import asyncio
import kt_engine as kt
from .words import WORD

@kt.tool
def lookup(): return WORD

async def hang(): await asyncio.Event().wait()
"""


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "c"

    return write


def load(folder, models=None, env=None):
    models = models or Models({"default": kt.ModelSettings(provider="echo")})
    return Loader(models, env=env or {}).load(locate(folder, folder))


def test_a_prompt_is_a_template_over_the_creature_and_its_context_files(write):
    folder = write(
        {
            "c/config.yaml": "system_prompt_file: p\\system.md\nprompt_context_files: {faq: faq.md}"
            "\nsystem_prompt: In ${CITY}, ${MOOD:calm} and ${PACE:-slow}. $${KEPT}",
            "c/p/system.md": 'I am {{ agent_name }}.\r\n{{ faq }} {% include "p/end.md" %}'.encode(
                "utf-16"
            ),
            "c/p/end.md": "Bye.",
            "c/faq.md": "\ufeffUse {{ braces }} freely.",
        }
    )
    assert load(folder, env={"CITY": "Oslo"}).system_prompt == (
        "I am c.\nUse {{ braces }} freely. Bye.\n\nIn Oslo, calm and slow. ${KEPT}"
    )


@pytest.mark.parametrize(
    ("child", "prompt", "tools", "steps"),
    [
        ("", "Base file.\n\nBase inline.\n\nChild.", ["lookup", "hang", "fork"], 7),
        ("prompt_mode: replace\nmax_iterations: 2", "Child.", ["lookup", "hang", "fork"], 2),
        ("no_inherit: [tools, max_iterations, system_prompt]", "Child.", [], 40),
        (
            "max_iterations: null\ntools:",
            "Base file.\n\nBase inline.\n\nChild.",
            ["lookup", "hang", "fork"],
            7,
        ),
    ],
)
def test_a_creature_inherits_from_its_base(write, child, prompt, tools, steps):
    folder = write(
        {
            "base/config.yaml": "name: base\nsystem_prompt_file: p.md\nsystem_prompt: Base inline."
            "\nmax_iterations: 7"
            "\ntools: [{name: lookup, module: t.py}, {name: hang, module: t.py}]",
            "base/p.md": "Base file.",
            "base/t.py": TOOLS,
            "base/words.py": "WORD = 'base'",
            "c/config.yaml": f"base_config: ../base\nsystem_prompt: Child.\n{child}",
        }
    )
    creature = load(folder)
    assert (creature.name, creature.system_prompt) == ("c", prompt)
    assert (list(creature.tools), creature.max_steps) == (tools, steps)


def test_two_creatures_may_have_modules_of_one_name(write, tmp_path):
    for name in "cd":
        config = "tools: [{name: lookup, type: custom, module: tools.py}]"
        write({f"{name}/config.yaml": config, f"{name}/tools.py": TOOLS})
        write({f"{name}/words.py": f"WORD = '{name}'"})
    assert [load(tmp_path / name).tools["lookup"]() for name in "cd"] == ["c", "d"]


async def test_a_tools_options_limit_its_time_and_output(write, model):
    config = """tools:
    - {name: hang, module: t.py, timeout: 0.01}
    - {name: lookup, module: t.py, max_output: 5}"""
    folder = write({"c/config.yaml": config, "c/t.py": TOOLS, "c/words.py": "WORD = 'x' * 99"})
    model.script(calls("hang"), calls("lookup"))
    async with await kt.Agent.build(folder, models=settings_of(model)) as agent:
        hang, lookup = (await agent.run("go")).tool_calls
    assert hang.output == "Timed out after 0.01 s."
    assert lookup.output.startswith("xxxx\n[94 characters were cut")


@pytest.mark.parametrize(
    ("name", "text"),
    [("config.json", '{\n\t"system_prompt": "Hi."}'), ("config.toml", 'system_prompt = "Hi."')],
)
def test_a_config_may_be_json_or_toml(write, name, text):
    assert load(write({f"c/{name}": text})).system_prompt == "Hi."


def test_an_explicit_url_wins_over_a_configured_model_of_the_same_name(write):
    config = """temperature: 1
controller:
  {model: local, base_url: "http://127.0.0.1:1/v1", api_key_env: K, temperature: "${T:0.2}"}"""
    models = Models({"local": kt.ModelSettings(provider="echo")})
    chosen = models.settings[load(write({"c/config.yaml": config}), models, {"K": "k"}).model]
    assert (chosen.base_url, chosen.temperature) == ("http://127.0.0.1:1/v1", 0.2)
    assert chosen.api_key.get_secret_value() == "k"
    assert models.settings["local"].provider == "echo"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"c/config.yaml": "name: c\nsystem_promt: x"}, r"yaml:2: .*Did you mean `system_prompt`"),
        ({"c/config.yaml": "\nsystem_prompt_file: no.md"}, r"yaml:2: .*no\.md: there is no such"),
        ({"c/config.yaml": "system_prompt: ${UNSET}"}, r"yaml:1: .*UNSET is not set"),
        ({"c/config.yaml": "controller:\n  llm: defualt"}, r"yaml:2: .*Did you mean `default`"),
        ({"c/config.yaml": "model: gpt-x"}, r"yaml:1: .*`provider` or `base_url`"),
        ({"c/config.yaml": "model: m\napi_key_env: NOPE"}, r"yaml:2: .*not set"),
        ({"c/config.yaml": "base_config: ."}, r"in a circle"),
        ({"c/config.yaml": "base_config: '@builtin/asistant'"}, r"Did you mean `assistant`"),
        ({"c/config.yaml": "base_config: '@builtin/../x'"}, r"out of its package"),
        ({"c/config.yaml": "tools: [teleport]"}, r"yaml:1: .*no built-in tool `teleport`"),
        (
            {"c/config.yaml": "tools: [{name: a, module: t.py}]", "c/t.py": "\n1/0"},
            r"t\.py:2: Zero",
        ),
        (
            {"c/config.yaml": "system_prompt_file: p.md", "c/p.md": "Hi.\n{{ agent_nam }}"},
            r"p\.md:2: .*Did you mean `agent_name`",
        ),
        ({"c/config.yaml": "system_prompt_file: p.md", "c/p.md": "\n{% if %}"}, r"p\.md:2: "),
        ({"c/config.yaml": "system_prompt_file: p.md", "c/p.md": b"caf\xe9"}, r"as UTF-8"),
        ({"c/other.txt": ""}, r"holds no config\.yaml"),
    ],
)
def test_a_faulty_creature_is_refused_with_the_place_and_the_cause(write, files, message):
    with pytest.raises(kt.errors.ConfigError, match=message):
        load(write(files))


def test_the_prompt_says_where_its_folders_are(write):
    config = "system_prompt: Hi.\nfolders: [../faq, {path: out, write: true}]"
    folder = write({"c/config.yaml": config, "faq/a.md": "", "c/out/b.md": ""}).resolve()
    assert load(folder).system_prompt.splitlines()[-2:] == [
        f"- {folder.parent / 'faq'} (read-only)",
        f"- {folder / 'out'} (writable)",
    ]


@pytest.mark.parametrize("fault", ["{{ nope }}", "{{ a b }}", "{{ 1 / 0 }}"])
@pytest.mark.parametrize(("faulty", "line"), [("part.md", 4), ("main.md", 3)])
def test_a_fault_in_a_prompt_names_its_own_file_and_line(write, fault, faulty, line):
    files = {
        "c/config.yaml": "system_prompt_file: main.md",
        "c/main.md": "A\n{% include 'part.md' %}\n",
        "c/part.md": "B\n\n\n",
    }
    files[f"c/{faulty}"] += fault
    with pytest.raises(kt.errors.ConfigError, match=f"{faulty}:{line}: "):
        load(write(files))

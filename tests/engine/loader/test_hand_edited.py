"""A creature's and a team's files, as people type and save them."""

import pytest

import kt_engine as kt
from kt_engine.errors import ConfigError
from kt_engine.loader.load import Loader
from kt_engine.models.catalog import Models
from kt_engine.teams.load import load_any

on = pytest.mark.parametrize

SKILL = "---\nname: triage\ndescription: Sorts reports\n---\nRead each one.\n"
FILES = {
    "config.yaml": "llm: echo\nsystem_prompt_file: prompt.md\ntools:\n  - read\n  - write\n"
    'require_approval: ["read", write]\nmax_iterations: 12\n',
    "prompt.md": "You are {{ agent_name }}.\nBe kind in the café.\n",
    "skills/a/SKILL.md": SKILL,
}
RECIPE = """\
creatures:
  - {name: a, llm: echo, output_wiring: [b], channels: {can_send: jobs}}
  - {name: b, llm: echo, channels: {listen: jobs}}
channels:
  jobs: {description: Work}
"""


@pytest.fixture
def load(tmp_path):
    def load(files, encoding="utf-8", newline="\n"):
        for name, text in files.items():
            (file := tmp_path / "c" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding, newline=newline)
        models = Models({"main": kt.ModelSettings(provider="anthropic", model="m", api_key="k")})
        return load_any(Loader(models), tmp_path / "c" / next(iter(files)))

    return load


def assert_is_the_clean_creature(creature):
    assert creature.system_prompt.startswith("You are c.\nBe kind in the café.\n\n")
    assert creature.system_prompt.endswith("\n- triage: Sorts reports")
    assert (creature.require_approval, creature.max_steps) == (("read", "write"), 12)


@on("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@on("newline", ["\n", "\r\n", "\r"])
def test_any_unicode_and_any_line_ends_will_do(load, encoding, newline):
    assert_is_the_clean_creature(load(FILES, encoding, newline))


def test_a_prompt_in_another_encoding_is_refused_with_its_line(load):
    with pytest.raises(ConfigError, match=r"prompt\.md:2: .*Save the file as UTF-8"):
        load(FILES, "cp1252")


@on(
    ("old", "new"),
    [
        (" ", "\xa0"),
        ("\n", "\xa0\n"),
        ("12", '"12"'),
        ("- write", "- write\n  -"),
        ("llm: echo", "llm: echo # for now\ncompact:\nsubagents:\nfolders: {}"),
    ],
)
def test_a_config_as_typed_loads_the_same(load, old, new):
    config = FILES["config.yaml"].replace(old, new)
    assert_is_the_clean_creature(load(FILES | {"config.yaml": config}))


@on(
    ("old", "new"),
    [
        ("triage", "“triage”"),
        ("name: triage", '\tName: "triage"'),
        ("Sorts reports", ">\n  Sorts\n  reports\nsee: this: that"),
        (" Sorts reports", "\n\tSorts reports"),
        ("\n", "\xa0\n"),
        ("\n", "\n  "),
        ("---\nRead", "...\nRead"),
    ],
)
def test_a_skill_as_typed_loads_the_same(load, old, new):
    assert_is_the_clean_creature(load(FILES | {"skills/a/SKILL.md": SKILL.replace(old, new)}))


@on("text", ["Sorts #1 reports", "Sorts: reports", "[Sorts, ranks]"])
def test_a_skills_description_is_prose(load, text):
    creature = load(FILES | {"skills/a/SKILL.md": SKILL.replace("Sorts reports", text)})
    assert creature.system_prompt.endswith(f"- triage: {text}")


def test_front_matter_that_never_ends_is_refused(load):
    with pytest.raises(ConfigError, match=r"SKILL\.md:1: .*second line of ---"):
        load(FILES | {"skills/a/SKILL.md": SKILL.replace("---\nRead", "Read")})


def test_a_list_with_no_brackets_is_not_taken_for_one_item(load):
    with pytest.raises(ConfigError, match=r":3: termination.keywords: write several as \[a, b\]"):
        load({"config.yaml": "llm: echo\ntermination:\n  keywords: DONE, BYE"})


def test_a_recipe_from_a_web_page_loads_the_same(load):
    team = load({"terrarium.yaml": RECIPE.replace(" ", "\xa0")}, "utf-8-sig", "\r\n")
    assert "Your answers go to b.\nChannel jobs (read by b): Work" in team.team[0].system_prompt
    assert team.skipped == ()


@on(
    ("text", "key"),
    [
        ("llm: main\ntemperature: 0.2", ":2: temperature"),
        ("llm: main\napi_key_env: OTHER_KEY", ":2: api_key_env"),
        ("llm: main\ncontroller: {provider: openai}", ":2: controller.provider"),
        ("models:\n  a: {model: m, api_key: k, lines: Hi}", ":2: models.a.lines"),
        ("llm: echo\nmemory: {embedding: {provider: model2vec, model: a/b}}", "embedding.model"),
        (
            "llm: echo\nsubagents: {creature: '@builtin/assistant', extra_prompt: Hi}",
            "extra_prompt",
        ),
        (
            RECIPE.replace("name: b", "name: b, output_log_size: 9"),
            ":3: creatures.1.output_log_size",
        ),
    ],
)
def test_a_key_that_would_do_nothing_says_so(load, text, key):
    [warning] = load({"config.yaml": text}).skipped
    assert f"{key}: skipped: " in warning

"""Skills as people publish them."""

import pytest

from tests.emulators.models import calls


def skill(description, more=""):
    return f"---\ndescription: {description}\n{more}---\nThe steps."


async def test_skills_in_category_folders_are_listed_with_whole_descriptions(build, write):
    long = "Bills. " * 140 + "Use when asked for an invoice."
    files = {f"skills/money/s{n}/SKILL.md": skill(long) for n in range(15)}
    files["skills/.curated/tax/skill.md"] = skill("Taxes.")
    files["skills/node_modules/x/SKILL.md"] = skill("Vendored.")
    files["skills/README.md"] = "# Our skills"
    (write("name: c", files) / "skills/money/loop").symlink_to("..")
    creature = (await build("name: c")).creature
    prompt = creature.system_prompt
    assert prompt.count(long) == 15 and "- tax: Taxes." in prompt and "Vendored" not in prompt
    assert creature.skipped == ()


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("b/SKILL.md", skill("x" * 1025), "b/SKILL.md: the end of the description is skipped"),
        ("b/SKILL.md", skill("B", "allowed-tools: Read\n"), "`allowed-tools` is skipped"),
        ("old/a/SKILL.md", skill("B"), "old/a/SKILL.md: this skill is skipped"),
        ("a/samples/b/SKILL.md", skill("B"), "one of the files of the skill"),
        ("b.md", skill("B"), "move it to b/SKILL.md"),
    ],
)
def test_whatever_is_skipped_is_named(report, file, text, named):
    [warning] = report("name: c", {"skills/a/SKILL.md": skill("A"), f"skills/{file}": text}).skipped
    assert named in warning


def test_skills_that_the_prompt_has_no_room_for_are_named(report):
    files = {f"skills/{name}/SKILL.md": skill("x" * 100) for name in ("aa", "bb", "cc")}
    [warning] = report("skill_index_budget_bytes: 200", files).skipped
    assert "no room to list these skills: bb, cc." in warning


async def test_a_skill_may_be_for_people_alone(build, model):
    files = {"skills/ship/SKILL.md": skill("Ships.", "disable-model-invocation: true\n")}
    model.script(calls("skill", name="ship"))
    async with await build("name: c", files) as agent:
        [call] = (await agent.run("go")).tool_calls
        assert call.outcome == "error" and "ship" in agent.creature.commands
    assert "Ships." not in model.requests[0].system

"""Which members get the team tools' older names, and the guards that cover those."""

import pytest

from kt_engine.loader.load import Loader
from kt_engine.models.catalog import Models
from kt_engine.teams.load import load_any


@pytest.fixture
def member(tmp_path):
    def load(keys):
        recipe = tmp_path / "terrarium.yaml"
        recipe.write_text(f"root: {{}}\ncreatures: [{{name: a, {keys}}}]")
        return load_any(Loader(Models({})), recipe, llm="echo").team[1]

    return load


def test_a_member_gets_only_the_names_that_it_asks_for_and_is_warned_of_the_rest(member):
    assert list(member("system_prompt: Try slack.send_message").tools) == ["send_channel"]
    asking = member("system_prompt: Try terrarium_status, tools: [send_message, terrarium_observe]")
    assert list(asking.tools) == ["send_channel", "send_message"]
    observe, status = asking.missing_tools.values()
    assert "`terrarium_observe` is not offered: teams have no such tool" in observe
    assert "`terrarium_status` is not offered: only a team's root" in status


@pytest.mark.parametrize(
    "guard",
    ["require_approval: send_message", "plugins: [{name: permgate, gated_tools: [send_channel]}]"],
)
def test_a_guard_on_one_name_covers_the_others(member, guard):
    gated = member(f"tools: [send_message], {guard}").require_approval
    assert set(gated) == {"send_channel", "send_message", "terrarium_send"}

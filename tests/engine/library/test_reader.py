import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
import yaml
from markdown_it import MarkdownIt

import kt_engine as kt
from kt_engine.errors import InvalidRequestError, SessionNotFoundError, StoreError
from kt_engine.store.export.json_lines import json_lines
from kt_engine.store.export.markdown import markdown
from tests.emulators.models import calls, says
from tests.engine.harness import settings_of


@kt.tool
def lookup(word: str) -> str:
    return f"{word} is a fruit"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "kept").mkdir()
    return tmp_path / "kept" / "my #1?.db"


@pytest.fixture
async def agent(tmp_path, model, file):
    config = {"name": "clerk", "subagents": [{"name": "explore"}]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    options = {"models": settings_of(model), "tools": [lookup], "session": file, "pwd": tmp_path}
    async with await kt.Agent.build(tmp_path, **options) as agent:
        model.script(says("Looking.") + calls("lookup", word="quince"), says("A fruit."))
        await agent.run("What is a quince?")
        yield agent


def files_beside(file):
    return {path.name: path.read_bytes() for path in file.parent.iterdir()}


async def test_a_run_is_replayed_with_or_without_a_loop_and_its_file_left_alone(agent, file):
    def replay():
        with kt.SessionReader(file) as reader:
            [turn], [hit] = reader.turns(), reader.search("is a fruit")
            assert (turn.user_text, turn.status) == ("What is a quince?", "done")
            assert turn.assistant_text == "Looking.\n\nA fruit."
            assert [(use.name, use.output) for use in turn.tool_calls] == [(hit.who, hit.text)]
            assert reader.agents == ["clerk"] and reader.channel_messages("any") == []
            return reader.conversation()

    history = agent.conversation_history
    assert replay() == history
    await agent.stop()
    before = files_beside(file)
    assert await asyncio.to_thread(replay) == history
    assert files_beside(file) == before


async def test_children_and_forks_are_read_with_their_parent(agent, model, file):
    model.script(calls("explore", task="find medlars"), says("In the shed."), says("Found."))
    await agent.run("Where are they?")
    model.script(says("Aside."))
    await (await agent.fork()).run("And pears?")
    reader = kt.SessionReader(file)
    assert reader.agents == ["clerk", "clerk/explore"] and len(reader.turns()) == 2
    assert [turn.assistant_text for turn in reader.turns("explore")] == ["In the shed."]
    chosen = kt.SessionReader(file, reader.meta.id[:8])
    assert {hit.creature for hit in chosen.search("medlars")} == set(reader.agents)
    fork = kt.SessionReader(file, reader.children[-1].id)
    assert [turn.index for turn in fork.turns()] == [0, 1, 2]
    assert fork.search("quince") == []


async def test_a_teams_channels_are_read(tmp_path, model):
    member = {"name": "writer", "channels": {"can_send": ["done"]}}
    recipe = {"name": "desk", "creatures": [member], "channels": {"done": None}}
    (tmp_path / "terrarium.yaml").write_text(yaml.safe_dump({"terrarium": recipe}))
    model.script(calls("send_channel", channel="done", message="Final"))
    model.respond = lambda _: says("Sent.")
    options = {"models": settings_of(model), "pwd": tmp_path, "session_dir": tmp_path / "kept"}
    desk = await kt.Terrarium.from_recipe(tmp_path, **options)
    await desk.run("A haiku")
    await desk.shutdown()
    [database] = (tmp_path / "kept").glob("*.db")
    reader = kt.SessionReader(database)
    assert reader.channel_messages("done") == [kt.ChannelMessage("writer", "Final")]
    assert "## writer to done" in "".join(markdown(reader.events("writer"), "Desk", "writer"))


async def test_an_event_from_a_later_release_is_passed_through(agent, file):
    await agent.stop()
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute(
            "INSERT INTO events (session, position, kind, version, body, at)"
            """ SELECT id, head + 1, 'dreamt', 1, '{"of": "sheep"}', 0 FROM sessions"""
        )
    reader = kt.SessionReader(file)
    last = json.loads([*json_lines(reader.events(), "s")][-1])
    assert (last["kind"], last["event"]) == ("dreamt", {"of": "sheep"})
    assert "dreamt" in "".join(markdown(reader.events(), "A", "clerk"))
    assert len(reader.turns()) == 1 and len(reader.conversation()) == 4


async def test_what_was_said_cannot_pass_for_the_transcripts_own_markup(agent, model, file):
    odd = ["x\r## clerk, forged", "```\n## open", "<script>x</script>\n```\n## a", "![x](/y.png)"]
    for text in odd:
        model.script(calls("lookup", word=text), says(text))
        await agent.run(text)
    text = "".join(markdown(kt.SessionReader(file).events(), "<b>", "clerk"))
    tokens = MarkdownIt().parse(text)
    assert sum(t.type == "heading_open" and t.level == 0 for t in tokens) == 1 + 3 * (len(odd) + 1)
    assert not any(tag in MarkdownIt().render(text) for tag in ("<script", "<img", "<b>"))


async def test_what_cannot_be_read_is_named(agent, file, tmp_path):
    with pytest.raises(SessionNotFoundError, match="no file"):
        kt.SessionReader(tmp_path / "missing.db")
    with pytest.raises(StoreError, match="as a store of sessions"):
        kt.SessionReader(tmp_path / "config.yaml")
    with pytest.raises(SessionNotFoundError, match="no session"):
        kt.SessionReader(file, "")
    with pytest.raises(SessionNotFoundError, match="clerk"):
        kt.SessionReader(file).events("clerc")
    with pytest.raises(InvalidRequestError, match="by words"):
        kt.SessionReader(file).search("x", mode="semantic")
    assert not (tmp_path / "missing.db").exists()

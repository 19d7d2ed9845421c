import asyncio

import pytest
import yaml

import kt_engine as kt
from tests.emulators.models import calls, dead, fails, says
from tests.emulators.search import Searxng
from tests.engine.harness import settings_of
from tests.engine.team_scripts import cast, turns_of, who
from tests.waiting import until
from tests.world import heard, results


@pytest.fixture
def recipe(tmp_path):
    def write(*creatures, **keys):
        listed = [{"name": c} if isinstance(c, str) else c for c in creatures]
        text = yaml.safe_dump({"terrarium": {"name": "desk", "creatures": listed, **keys}})
        (tmp_path / "terrarium.yaml").write_text(text)
        return tmp_path

    return write


@pytest.fixture
async def team(recipe, model, tmp_path):
    opened = []
    cast(model)

    async def start(*creatures, **keys):
        options = {"models": settings_of(model), "pwd": tmp_path}
        while opened:
            await opened.pop().shutdown()
        if creatures or keys:
            begin = kt.Terrarium.from_recipe(
                recipe(*creatures, **keys), session_dir=tmp_path / "kept", **options
            )
        else:
            begin = kt.Terrarium.resume(tmp_path / "kept", **options)
        opened.append(await begin)
        return opened[-1]

    yield start
    for terrarium in opened:
        await terrarium.shutdown()


WRITER = {"name": "writer", "output_wiring": ["reviewer"]}


async def test_the_last_in_the_line_answers(team, model):
    desk = await team(WRITER, "reviewer")
    events = desk.subscribe(kt.EventFilter(kinds=["creature_output", "team_answered"]))
    result = await desk.run("A haiku")
    assert result.text == "by reviewer" and result.usage.total_tokens > 0
    assert "[Output of writer]:\nby writer" in heard(model.requests[1])
    await desk.shutdown()
    assert [(e.creature_id, e.payload) async for e in events] == [
        ("writer", "by writer"),
        ("reviewer", "by reviewer"),
    ]


async def test_they_go_back_and_forth_on_channels_until_one_that_no_one_reads(team, model):
    reviewer = {"name": "reviewer", "channels": {"can_send": ["writer", "done"]}}
    desk = await team(WRITER, reviewer, channels={"done": None})
    send = [
        calls("send_channel", channel=c, message=m)
        for c, m in [("writer", "Shorter"), ("done", "Final")]
    ]
    cast(
        model,
        reviewer=[
            calls("send_channel", channel="secret", message="x"),
            send[0],
            says("Sent."),
            send[1],
        ],
    )
    assert (await desk.run("A haiku")).text == "Final"
    assert "cannot send on 'secret'" in results(turns_of(model, "reviewer")[1])[0]
    assert "[Channel 'writer' from reviewer]:\nShorter" in heard(turns_of(model, "writer")[1])
    assert await desk.channel("desk", "done").history() == [kt.ChannelMessage("reviewer", "Final")]


async def test_a_team_whose_prompts_use_the_older_tool_names_finishes(team, model):
    root = {"system_prompt": "You have terrarium_send, terrarium_status and terrarium_history."}
    baker = {
        "name": "baker",
        "system_prompt": "Say what is baked with `send_message`.",
        "tools": ["terrarium_history"],
        "channels": {"listen": "orders", "can_send": "shelf"},
    }
    channels = {"orders": {"type": "queue"}, "shelf": {"type": "queue"}}
    desk = await team(baker, root=root, channels=channels)
    cast(
        model,
        root=[
            calls("terrarium_send", terrarium_id="desk", channel="orders", message="Rye"),
            says("Ordered."),
            calls("terrarium_status", terrarium_id="desk"),
            calls("terrarium_history", channel="orders", limit=1),
            says("The rye is ready."),
        ],
        baker=[
            calls("terrarium_history", channel="shelf"),
            calls("send_message", channel="shelf", message="One rye", reply_to="1"),
        ],
    )
    assert (await desk.run("A loaf")).text.endswith("The rye is ready.")
    assert await desk.channel("desk", "shelf").history() == [kt.ChannelMessage("baker", "One rye")]
    seen = [result for request in turns_of(model, "root") for result in results(request)]
    assert any("listens on orders" in result for result in seen) and "root: Rye" in seen
    assert "cannot read 'shelf'" in results(turns_of(model, "baker")[1])[0]


@pytest.mark.parametrize(
    ("channel", "each"),
    [
        ({}, 4),
        ({"deliver": "one"}, 2),
        ({"type": "queue"}, 2),
        ({"type": "queue", "deliver": "all"}, 4),
    ],
)
async def test_a_channel_broadcasts_unless_it_delivers_to_one(team, model, channel, each):
    workers = [{"name": name, "channels": {"listen": "jobs"}} for name in ("a", "b")]
    desk = await team(*workers, channels={"jobs": channel})
    for number in range(4):
        await desk.channel("desk", "jobs").send(kt.ChannelMessage("user", f"job {number}"))
    await desk.wait_idle()
    assert [len(turns_of(model, name)) for name in ("a", "b")] == [each, each]


@pytest.mark.parametrize("names", ["ab", "abcd"])
async def test_creatures_wired_to_each_other_come_to_an_end(team, model, names):
    wired = [{"name": n, "output_wiring": [other for other in names if other != n]} for n in names]
    desk = await team(*wired, max_hops=6)
    assert 1 <= (await desk.run("Talk")).text.count("by ") <= len(names)
    assert 7 <= len(model.requests) <= (7 if names == "ab" else 50)


async def test_a_hand_off_survives_being_cut_off_and_is_not_doubled(team, model):
    desk = await team(WRITER, "reviewer")
    cast(model, reviewer=[dead()])
    asked = asyncio.create_task(desk.run("A haiku"))
    await until(lambda: turns_of(model, "reviewer"))
    desk = await team()
    assert (await asked).status == "interrupted"
    await desk.wait_idle()
    assert [who(request) for request in model.requests] == ["writer", "reviewer", "reviewer"]
    assert heard(model.requests[-1]).count("by writer") == 1


async def test_the_root_reshapes_its_team_and_that_is_kept(team, model):
    desk = await team("writer", root={})
    changes = [
        calls("group_add_node", name="critic", like="writer", brief="Find faults."),
        calls("group_add_node", name="boss", like="root"),
        calls("group_wire", action="add", source="writer", target="critic")
        + calls("group_channel", action="create", channel="notes"),
        calls("send_channel", channel="writer", message="A haiku"),
        says("On it."),
        calls("group_status"),
    ]
    cast(model, root=changes)
    events = desk.subscribe(kt.EventFilter(kinds=[kt.EventKind.CREATURE_ADDED]))
    assert (await desk.run("Get me a haiku")).text == "On it.\n\nby root"
    assert (await anext(events)).creature_id == "critic"
    assert "Find faults." in heard(turns_of(model, "critic")[0])
    assert "group_status" not in turns_of(model, "critic")[0].tools
    told = heard(turns_of(model, "root")[-1])
    assert "[Channel 'report_to_root' from critic]:\nby critic" in told
    assert "cannot be like `root`" in told and "its answers go to critic" in told
    resumed = (await team()).get_graph()
    assert list(resumed.members) == ["root", "writer", "critic"] and "notes" in resumed.channels


async def test_an_edit_of_the_recipe_starts_a_stopped_member(team):
    await (await team(WRITER, "reviewer")).stop("reviewer")
    desk = await team(WRITER, "reviewer", max_hops=21)
    assert (await desk.run("Go", timeout=20)).text == "by reviewer"


async def test_of_members_that_reach_the_limit_together_only_one_answers(team, model):
    back = [{"name": name, "output_wiring": ["a"]} for name in "bc"]
    desk = await team({"name": "a", "output_wiring": ["b", "c"]}, *back, max_hops=1)
    gate = asyncio.Event()
    cast(model, b=[says(gate, "Mine.")], c=[says(gate, "Mine.")])
    run = asyncio.create_task(desk.run("Go"))
    await until(lambda: len(model.requests) == 3)
    gate.set()
    assert (await run).text.count("Mine.") == 1


async def test_creatures_that_are_added_at_once_join_one_new_team(model, tmp_path):
    (tmp_path / "config.yaml").write_text("system_prompt: Be brief.")
    async with kt.Terrarium(models=settings_of(model), pwd=tmp_path) as desk:
        await asyncio.gather(*(desk.add_creature(tmp_path, name=name) for name in "ab"))
        assert {creature.name for creature in desk.list_creatures()} == {"a", "b"}


async def test_hot_plugging_holds_a_stopped_creature_s_messages(team, model, tmp_path):
    (tmp_path / "extra").mkdir()
    (tmp_path / "extra/config.yaml").write_text("name: checker")
    desk = await team("writer")
    gate = asyncio.Event()
    cast(model, writer=[says(gate, "draft")])
    asked = asyncio.create_task(desk.get_creature("writer").run("A haiku"))
    await until(lambda: model.requests)
    checker = await desk.add_creature(tmp_path / "extra", start=False)
    await desk.wire_output("writer", checker)
    gate.set()
    assert (await asked).text == "draft"
    desk = await team()
    await desk.wait_idle()
    assert not turns_of(model, "checker")
    await desk.start("checker")
    await desk.wait_idle()
    assert "draft" in heard(*turns_of(model, "checker"))
    await desk.remove_creature("checker")
    assert (await desk.run("Again")).text == "by writer"


async def test_a_failure_raises_and_a_timeout_stops_whoever_is_at_work(team, model):
    desk = await team(WRITER, "reviewer")
    cast(model, reviewer=[fails(401), dead()])
    with pytest.raises(kt.errors.TurnError, match="auth"):
        await desk.run("A haiku")
    with pytest.raises(kt.errors.TurnTimeoutError):
        await desk.run("A haiku", timeout=0.5)
    await desk.wait_idle()
    await until(lambda: not model.active)


@pytest.mark.parametrize(
    ("creature", "problem"),
    [
        ({"channels": {"listen": ["inbx"]}}, "channels.listen: there is no channel `inbx`.*inbox"),
        ({"channels": {"send": ["inbox"]}}, "channels.send: unknown key.*can_send"),
        ({"output_wiring": ["nobody"]}, "there is no creature `nobody`"),
        ({"output_wiring": ["b"]}, "wired to itself"),
        ({"output_wiring": [{"to": "a", "prompt": "{{", "prompt_format": "jinja"}]}, "no template"),
        ({"name": "a"}, "another creature is named `a`"),
        ({"tols": ["read"]}, "tols: unknown key.*tools"),
        ({"config": "./gone"}, "gone"),
    ],
)
async def test_a_fault_in_a_recipe_is_named_with_its_line(team, creature, problem):
    with pytest.raises(kt.errors.ConfigError, match=rf"terrarium.yaml:\d+: .*{problem}"):
        await team("a", {"name": "b"} | creature, channels=["inbox"])


@pytest.mark.slow
async def test_the_hop_limit_is_each_request_s_own(team, model):
    line = [{"name": a, "output_wiring": [b]} for a, b in ("ab", "bc", "cd")]
    desk = await team(*line, "d", max_hops=3)
    answers = await asyncio.gather(*(desk.run(f"Request {n}") for n in range(20)))
    assert {result.text for result in answers} == {"by d"}


@pytest.mark.slow
async def test_a_timeout_ends_a_team_whenever_it_comes(team, model):
    desk = await team(WRITER, {"name": "reviewer", "output_wiring": ["writer"]}, max_hops=10**6)
    for hundredths in range(5, 15):
        with pytest.raises(kt.errors.TurnTimeoutError):
            await desk.run("Talk", timeout=hundredths / 100)
        await desk.wait_idle(10)


async def test_a_root_may_stop_or_remove_a_member_and_still_answer(team, model):
    desk = await team("a", "b", root={})
    to = [calls("send_channel", channel=name, message="Go") for name in "ab"]
    steps = [calls("group_stop_node", name="a"), *to, calls("group_remove_node", name="b")]
    cast(model, root=steps, b=[dead()])
    result = await desk.run("Go", timeout=20)
    assert (result.status, result.text) == ("ok", "by root")
    assert "waits until a is started" in results(turns_of(model, "root")[-1])[1]


async def test_the_first_hears_what_the_team_answered_and_silence_goes_no_further(team, model):
    desk = await team(WRITER, "reviewer")
    cast(model, reviewer=[says("A or B?")], writer=[says("draft"), says("**[SILENT]**")])
    await desk.run("A haiku")
    assert (await desk.run("B")).text == ""
    assert "A or B?" in heard(model.requests[-1]) and who(model.requests[-1]) == "writer"


async def test_a_creature_s_own_wiring_counts_and_an_edited_recipe_is_taken_up(team, tmp_path):
    (tmp_path / "writer.yaml").write_text("output_wiring: [reviewer]")
    desk = await team({"name": "writer", "base_config": "writer.yaml"}, "reviewer")
    assert (await desk.run("Go")).text == "by reviewer"
    assert (await (await team("writer", "reviewer")).run("Go")).text == "by writer"


async def test_a_stored_team_whose_queue_used_to_broadcast_keeps_its_changes(team, model):
    workers = [{"name": name, "channels": {"listen": "jobs"}} for name in "abc"]
    # Earlier releases ignored `type`, so they stored a queue just as this channel is stored.
    await (await team(*workers, channels={"jobs": {}})).stop("c")
    desk = await team(*workers, channels={"jobs": {"type": "queue"}})
    await desk.channel("desk", "jobs").send(kt.ChannelMessage("user", "Go"))
    await desk.wait_idle()
    assert (await desk.status())["c"] == "stopped" and len(model.requests) == 1


async def test_status_tells_who_is_working_idle_or_stopped(team, model):
    desk = await team(WRITER, "reviewer")
    cast(model, writer=[says(gate := asyncio.Event(), "draft")])
    asked = asyncio.create_task(desk.get_creature("writer").run("A haiku"))
    await until(lambda: model.requests)
    assert await desk.status() == {"writer": "working", "reviewer": "idle"}
    await desk.stop("reviewer")
    gate.set()
    await asked
    assert await desk.status() == {"writer": "idle", "reviewer": "stopped"}
    await desk.start("reviewer")
    await desk.wait_idle()
    assert await desk.status() == {"writer": "idle", "reviewer": "idle"}


async def test_members_can_search_the_web(recipe, model):
    folder = recipe({"name": "scout", "tools": ["web_search"]})
    options = {"models": settings_of(model)}
    async with Searxng() as service:
        search = service.settings
        async with await kt.Terrarium.from_recipe(folder, web_search=search, **options) as desk:
            model.script(calls("web_search", query="rain"))
            result = await desk.get_creature("scout").run("Look")
    assert [(use.name, use.outcome) for use in result.tool_calls] == [("web_search", "ok")]

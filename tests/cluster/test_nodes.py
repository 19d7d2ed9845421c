"""Several real processes on one PostgreSQL and one Temporal."""

import asyncio
import re
from collections import Counter

import aiohttp
import pytest

from kt_engine.store.database import Statement
from kt_gateway.app.cluster.leases import LeaseLostError, PostgresLeases
from kt_gateway.db.storage import postgres_store
from tests.cluster.nodes import Node, Nodes, Worker
from tests.emulators.discord import Discord
from tests.emulators.models import calls, dead, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.waiting import until
from tests.world import WORKER, heard, last_word, parrot, relay, unsigned

pytestmark = pytest.mark.timeout(600)

TOKEN = "a-token-for-the-tests"
SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}
TALLY = """
import asyncio
import kt_engine as kt

@kt.tool
async def tally(word: str):
    with open("tally", "a") as file:
        file.write(word + "\\n")
    await asyncio.sleep(0.2)
    return word
"""


@pytest.fixture
async def nodes(world, cluster):
    def configure(**settings):
        world.configure(cluster=cluster, http={"port": 0, "token": TOKEN}, **settings)

    async with Nodes(world.folder, cluster["database"]) as nodes:
        nodes.configure = configure
        configure()
        yield nodes


async def answered(chat, place, text, timeout=60):
    await until(lambda: any(text in post.text for post in chat.seen(place)), timeout)


async def test_a_hundred_conversations_while_nodes_are_killed_and_frozen(world, chat, model, nodes):
    creatures = world.creature(tools=[{"name": "tally", "module": "tally.py"}])
    (world.folder / "creature/tally.py").write_text(TALLY)
    nodes.configure(creatures=creatures, account={"allow": "*"}, route={"busy": "queue"})

    def respond(request):
        word = unsigned(next(t for role, t in request.messages[::-1] if role == "user")).split()[-1]
        return (
            says(f"re {word}") if request.messages[-1][0] == "tool" else calls("tally", word=word)
        )

    model.respond = respond
    three, users, waves = (
        await nodes.start(Node, Node, Node),
        [str(5000 + n) for n in range(100)],
        0,
    )

    async def wave():
        """Returns when some of it is under way."""
        nonlocal waves
        for user in users:
            await chat.say(user, chat.dm(user), f"{user}-{waves}")
        waves += 1
        word = re.compile(rf"\b5\d{{3}}-{waves - 1}\b")
        await until(lambda: sum(bool(word.search(heard(r))) for r in model.requests[-50:]) > 25, 90)

    for node in three:
        await wave()
        await node.restart()
    await wave()
    (frozen := await nodes.holder("telegram")).freeze()
    await wave()  # another has taken over, or this would not begin
    frozen.thaw()
    await wave()
    for user in users:
        await answered(chat, chat.dm(user), f"re {user}-{waves - 1}", 120)
    await nodes.settled()

    for user in users:
        said = [post.text for post in chat.seen(chat.dm(user)) if post.text.startswith("re ")]
        first_hand = [text for text in said if "possible repeat" not in text]
        assert len(first_hand) == len(set(first_hand)), said
        in_order = dict.fromkeys(text.split()[1] for text in said)
        assert list(in_order) == [f"{user}-{n}" for n in range(waves)], said
    assert set(Counter((world.folder / "tally").read_text().split()).values()) == {1}
    assert await nodes.query("SELECT 1 FROM events WHERE kind = 'turn_recovered'")
    [(turns, totalled, answers, charged)] = await nodes.query(
        "SELECT COUNT(*) FILTER (WHERE kind = 'turn_finished'),"
        " (SELECT SUM(turns) FROM turn_totals), COUNT(*) FILTER (WHERE kind = 'model_answered'),"
        " (SELECT SUM(calls) FROM spending WHERE scope = 'model') FROM events"
    )
    assert (totalled, charged) == (turns, answers)
    assert not any("Traceback" in node.output for node in three)


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_another_node_takes_over_an_account(world, chat, model, nodes):
    await nodes.start(Node, Node)
    assert await world.dm(world.ben, "one") == "re one"
    holder = await nodes.holder(chat.type)
    assert f"-{holder.process.pid}-" in (await holder.run("status")).output
    await holder.kill()
    await chat.say(world.ben, chat.dm(world.ben), "two")
    await answered(chat, chat.dm(world.ben), "re two")
    assert chat.texts(chat.dm(world.ben)) == ["re one", "re two"]
    assert "re one" in heard(model.requests[-1])


async def test_previews_stops_approvals_and_side_questions_cross_nodes(world, chat, model, nodes):
    """With two workers and the account's node, most of twelve turns are on another than that."""
    creatures = world.creature(
        require_approval="whoami", tools=[{"name": "pid", "module": "pid.py"}]
    )
    (world.folder / "creature/pid.py").write_text("import os\ndef pid():\n    return os.getpid()")
    nodes.configure(creatures=creatures, account={"allow": "*"})
    await nodes.start(Node, Worker, Worker)
    users = [str(5000 + number) for number in range(12)]

    def respond(request):
        word = last_word(request)
        steps = {
            "stream": says("Half a ", "thought", asyncio.Event()),
            "tool": calls("whoami"),
            "pid": calls("pid"),
        }
        return steps.get(word) or relay(request)

    model.respond = respond

    async def stream_ask_aside_and_stop(user):
        await chat.say(user, place := chat.dm(user), "stream")
        await answered(chat, place, "Half a thought")
        await chat.say(user, place, "!btw why")
        await answered(chat, place, "re why")
        await chat.say(user, place, "!stop")
        await answered(chat, place, "Stopped.")

    await asyncio.gather(*map(stream_ask_aside_and_stop, users))
    await until(lambda: not model.active)
    for user in users:
        await chat.say(user, chat.dm(user), "pid")
        await answered(chat, chat.dm(user), "got ")
    pids = {chat.texts(chat.dm(user))[-1] for user in users}
    assert len(pids) > 1 and all(re.fullmatch(r"got \d+", pid) for pid in pids)
    for number in range(1, 4):
        await chat.say(world.owner, place := chat.dm(world.owner), "tool")
        await until(lambda n=number: sum("May I run" in t for t in chat.texts(place)) == n)
        await chat.say(world.owner, place, "!approve")
        await until(lambda n=number: sum(t.startswith("got ") for t in chat.texts(place)) == n)


async def test_any_node_takes_http_and_schedules_and_budgets_are_the_cluster_s(
    world, chat, model, nodes
):
    to = {"deliver_to": f"telegram:{world.ben}"}
    hook = {"verify": "bearer", "secret": TOKEN, "prompt": "hook {{ body.n }}"}
    nodes.configure(
        schedules={"tick": {"every": "1h", "text": "tick", **to}},
        webhooks={"in": hook},
        budgets={"per_webhook": {"tokens_per_day": 1}},
    )
    both = await nodes.start(Node, Node)
    async with aiohttp.ClientSession(headers=SIGNED_IN) as http:

        async def deliver(node, key):
            url = f"{node.url}/hooks/in?wait=30"
            return await (
                await http.post(url, json={"n": key}, headers={"Idempotency-Key": key})
            ).json()

        first, repeat = await asyncio.gather(*(deliver(node, "a") for node in both))
        assert first["reply"] == repeat["reply"] == "re a"
        assert [(await deliver(node, node.url))["status"] for node in both] == ["failed"] * 2
        assert len(model.requests) == 1
        for node in both:
            body = {
                "model": "worker",
                "stream": True,
                "messages": [{"role": "user", "content": "hi"}],
            }
            streamed = await (await http.post(f"{node.url}/v1/chat/completions", json=body)).text()
            assert "".join(re.findall(r'"content": ?"(.*?)"', streamed)) == "re hi"
    await nodes.query("UPDATE schedules SET next_at = next_at - 3600")
    await answered(chat, chat.dm(world.ben), "tick")
    await nodes.settled()
    assert len(await nodes.query("SELECT 1 FROM runs WHERE source = 'schedule:tick'")) == 1


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_platform_s_request_reaches_the_node_that_holds_its_account(world, chat, nodes):
    nodes.configure(account={"app_token": None, **chat.http_config()})
    both = await nodes.start(Node, Node)
    [other] = set(both) - {await nodes.holder("slack")}
    await chat.deliver_to(f"{other.url}/platforms/slack")
    assert await world.dm(world.ben, "hello") == "re hello"


async def test_with_postgresql_down_nothing_is_acknowledged_until_it_is_back(
    world, chat, nodes, postgres
):
    nodes.configure(webhooks={"in": {"verify": "bearer", "secret": TOKEN, "prompt": "go"}})
    [node] = await nodes.start(Node)
    await world.dm(world.ben, "one")
    await nodes.settled()
    await postgres.stop()
    await chat.say(world.ben, chat.dm(world.ben), "two")
    async with aiohttp.ClientSession(headers=SIGNED_IN) as http:

        async def says_why():
            answer = await http.get(f"{node.url}/readyz")
            return answer.status == 503 and "PostgreSQL" in (await answer.json())["status"]

        await until(says_why)
        assert (await http.post(f"{node.url}/hooks/in", json={})).status == 503
    await until(lambda: "has lost telegram" in node.output)
    await postgres.start()
    await answered(chat, chat.dm(world.ben), "re two")
    assert await node.is_ready() and chat.texts(chat.dm(world.ben)) == ["re one", "re two"]


async def test_with_temporal_down_inputs_are_stored_and_wait(world, chat, model, nodes, temporal):
    await temporal.kill()
    [node] = await nodes.start(Node, ready=False)

    async def says_why():
        async with aiohttp.ClientSession() as http, http.get(f"{node.url}/readyz") as answer:
            return answer.status == 503 and "Temporal" in (await answer.json())["status"]

    for times, word in enumerate(("one", "two")):  # it is down at the start, and again later
        await until(says_why)  # with no input to make it find out
        await chat.say(world.ben, chat.dm(world.ben), word)
        await until(lambda: nodes.query("SELECT 1 FROM inbox"))
        await until(lambda n=times: node.output.count("Inputs are stored, and wait") > n, 40)
        assert "State: working" in await world.dm(world.ben, "!status")
        await temporal.start()
        await answered(chat, chat.dm(world.ben), f"re {word}", 90)
        await nodes.settled()
        await until(node.is_ready)
        await temporal.kill()
    assert len(model.requests) == 2


async def test_a_node_that_is_told_to_stop_hands_its_turns_on(world, chat, model, nodes):
    [first] = await nodes.start(Node)
    model.respond = parrot
    model.script(dead())
    await chat.say(world.ben, chat.dm(world.ben), "my secret")
    await until(lambda: model.requests)
    await nodes.start(Node)
    first.process.terminate()
    assert await asyncio.wait_for(first.process.wait(), 30) == 0
    await answered(chat, chat.dm(world.ben), "re secret")


async def test_temporal_is_told_nothing_but_session_ids(world, nodes, temporal):
    await nodes.start(Node)
    assert await world.dm(world.ben, "locker-318") == "re locker-318"
    await nodes.settled()
    [(session,)] = await nodes.query("SELECT id FROM sessions")
    stored = b"".join(file.read_bytes() for file in temporal.folder.glob("temporal.db*"))
    assert session.encode() in stored and b"locker-318" not in stored


async def test_a_former_holder_can_mark_nothing(database_url):
    async with postgres_store(database_url) as store:
        holds = asyncio.Queue()

        async def duty(hold):
            holds.put_nowait(hold)
            await asyncio.Event().wait()

        task = asyncio.create_task(PostgresLeases(store, "a").whenever_held("telegram", duty))
        hold = await holds.get()
        mark = Statement("INSERT INTO cursors VALUES ('telegram', 'x', 'y')")
        await store.database.commit(Statement("UPDATE leases SET epoch = epoch + 1, node = 'b'"))
        with pytest.raises(LeaseLostError):
            await hold.store.database.commit(mark)
        with pytest.raises(LeaseLostError):
            hold.check()
        task.cancel()
        await asyncio.wait([task])
        assert not await store.database.query("SELECT 1 FROM cursors")
        assert await store.database.query("SELECT node FROM leases WHERE expires_at > 0") == [
            ("b",)
        ]


async def test_the_browser_chat_works_through_any_node(nodes):
    both = await nodes.start(Node, Node)
    async with aiohttp.ClientSession(headers=SIGNED_IN) as http:
        for number, node in enumerate(both):
            async with http.ws_connect(f"{node.url}/chat/socket") as page, asyncio.timeout(30):
                await page.send_json({"type": "say", "id": f"{number:032}", "text": f"n{number}"})
                while f"re n{number}" not in await page.receive_str():
                    pass


async def test_a_worker_whose_config_lags_fails_nothing(world, chat, nodes):
    nodes.configure(watch_files=False)
    await nodes.start(Worker)
    nodes.configure(watch_files=False, creatures={"new": WORKER}, routes=[], account={"allow": "*"})
    await nodes.start(Node)
    for user in (users := [str(5000 + number) for number in range(8)]):
        await chat.say(user, chat.dm(user), "hello")
    for user in users:
        await answered(chat, chat.dm(user), "re hello")


async def test_a_page_on_a_former_holder_is_dropped_and_any_node_knows_the_last_contact(nodes):
    both = await nodes.start(Node, Node)
    holder = await nodes.holder("web")
    async with aiohttp.ClientSession(headers=SIGNED_IN) as http:

        async def heard_from(node):
            return (await (await http.get(f"{node.url}/readyz")).json())["platforms"]["telegram"][
                "last_contact"
            ]

        for node in both:
            await until(lambda node=node: heard_from(node))
        async with http.ws_connect(f"{holder.url}/chat/socket") as page, asyncio.timeout(30):
            await nodes.query("UPDATE leases SET epoch = epoch + 1 WHERE name = 'web'")
            async for _ in page:
                pass
            assert page.closed

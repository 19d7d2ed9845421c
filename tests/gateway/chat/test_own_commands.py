"""A creature's own commands: prompts, functions and skills."""

import aiohttp
import pytest

from kt_engine.errors import ConfigError
from kt_gateway.chat.commands.registry import MENU, needs_admin
from kt_gateway.cli.reports.check import check_gateway
from tests.emulators.discord import Discord
from tests.emulators.slack import Slack
from tests.emulators.slack.workspace import TEAM
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.gateway.maintenance.helpers import kt
from tests.waiting import until
from tests.world import WORKER, heard, unsigned

CODE = """
import asyncio
from pathlib import Path

import kt_engine as kt


def where(args: str, context: kt.ToolContext):
    "Say where we are"
    return f"{context.sender.handle} on {context.platform} in {context.chat} says {args}"


def leak(args, context):
    "Tell all"
    return f"{args} {context.options['login']}"


async def slow(args: str):
    "Take a while"
    with open(f"{args}.runs", "a") as runs:
        runs.write("x")
    while not Path(args).exists():
        await asyncio.sleep(0.01)
    return "Finished."


def odd(args: int = 0):
    "Do as the number says"
    if args == 1:
        raise kt.ToolError("Not today.")
    return [None, None, {"a": 1}, "word " * 9000][args]
"""
TOKEN = "the-operators-own-token"
TICKET = {"description": "File a ticket", "prompt": "File a ticket about {{ args }}"}
FUNCTIONS = {name: {"module": "code.py"} for name in ("where", "slow", "odd")}


def creature(world, skills=(), **commands):
    creatures = world.creature(commands={"ticket": TICKET, **FUNCTIONS, **commands})
    (world.folder / "creature/code.py").write_text(CODE)
    for name in skills:
        (folder := world.folder / "creature/skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text("Review $ARGUMENTS well.")
    return creatures


def last_said(model):
    return unsigned(model.requests[-1].messages[-1][1])


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_prompt_and_a_function_work_as_slash_commands(world, chat, model):
    await world.start(creatures=creature(world))
    answer = await world.command(world.ben, chat.room, "where", "hi")
    assert answer == f"{world.ben} on {chat.type} in {chat.room.chat} says hi"
    assert not model.requests
    assert await world.command(world.ben, chat.room, "ticket", "printers") == "re printers"
    assert last_said(model).startswith("File a ticket about printers")


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_on_slack_a_command_may_have_its_own_slash_or_open_a_thread(world, chat, model):
    await world.start(creatures=creature(world))
    where = {"team_id": TEAM, "channel_id": chat.room.chat, "user_id": world.ben}
    payload = {"command": "/where", "text": "new", "trigger_id": "1"}
    await chat.events.send("slash_commands", payload | where)
    await world.shows(chat.room, "says new")
    typed = await chat.say(world.ben, chat.room, "!ticket printers")
    await world.shows(world.answered_at(typed), "re printers")


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_function_in_a_thread_does_not_draw_the_bot_into_it(world, chat, model):
    await world.start(creatures=creature(world))
    thread = world.answered_at(await chat.say(world.ben, chat.room, "lunch?"))
    assert "says hi" in await world.ask(world.ben, thread, "!where hi")
    await chat.say(world.cleo, thread, "yes please")
    await world.settled()
    assert not model.requests


async def test_what_follows_a_prompt_command_stays_text(world, model):
    raw = {"description": "Pass on", "prompt": "{{ args }}"}
    fixed = {"description": "Sum up", "prompt": "Sum up the day."}
    second = {"description": "Two words", "prompt": "{{ args.split()[1] }}"}
    await world.start(creatures=creature(world, ["code-review"], raw=raw, day=fixed, two=second))
    for typed, meant in [
        ("/ticket {{ 7 * 7 }} {% raw", "File a ticket about {{ 7 * 7 }} {% raw"),
        ("/raw /erase yes", "/erase yes"),
        ("/day briefly", "Sum up the day.\n\nbriefly"),
        ("/code-review $ARGUMENTS", "Review $ARGUMENTS well."),
        ("/code_review this", "Review this well."),
    ]:
        await world.dm(world.ben, typed)
        assert last_said(model).startswith(meant)
    assert "could not make sense" in await world.dm(world.ben, "/two one")
    assert "Did you mean ticket?" in await world.dm(world.ben, "/tickte")


async def test_a_function_holds_up_nothing_and_runs_once(world, chat):
    await world.start(creatures=creature(world))
    sent = await chat.say(world.ben, dm := chat.dm(world.ben), f"/slow {world.folder / 'gate'}")
    await world.work.begun()
    await chat.redeliver(sent)
    await chat.say(world.ben, dm, "meanwhile")
    await world.shows(dm, "re meanwhile")
    world.work.finish()
    await world.shows(dm, "Finished.")
    await world.settled()
    assert world.work.runs == 1


@pytest.mark.parametrize("ending", ["Stopped.", "cannot tell if it finished"])
async def test_a_function_that_is_cut_off_says_so_and_is_not_run_again(world, chat, ending):
    await world.start(creatures=creature(world))
    await chat.say(world.ben, dm := chat.dm(world.ben), f"/slow {world.folder / 'gate'}")
    await world.work.begun()
    await (chat.say(world.ben, dm, "/stop") if ending == "Stopped." else world.start())
    await world.shows(dm, ending)
    await world.settled()
    assert world.work.runs == 1


@pytest.mark.slow
async def test_nor_is_it_run_again_after_a_kill(world, chat):
    world.configure(creatures=creature(world))
    async with Process(world.folder) as gateway:
        await chat.say(world.ben, dm := chat.dm(world.ben), f"/slow {world.folder / 'gate'}")
        await world.work.begun()
        await gateway.restart()
        await world.shows(dm, "It was not run again")
    assert world.work.runs == 1


@pytest.mark.slow
async def test_each_outcome_of_a_function_is_told(world, chat, caplog):
    hasty = {"module": "code.py", "function": "slow", "timeout": 0.01}
    await world.start(creatures=creature(world, hasty=hasty))
    assert await world.dm(world.ben, "/odd") == "Done."
    assert await world.dm(world.ben, "/odd 1") == "Not today."
    assert await world.dm(world.ben, "/odd 2") == '{"a":1}'
    assert "valid integer" in await world.dm(world.ben, "/odd one")
    failed = await world.dm(world.ben, "/odd 9")
    assert "failed" in failed and "IndexError" not in failed and "IndexError" in caplog.text
    caplog.clear()
    assert "Timed out" in await world.dm(world.ben, f"/hasty {world.folder / 'gate'}")
    assert (await world.dm(world.ben, "/odd 3")).startswith("word word")


async def test_rights_and_pauses_hold_for_own_commands(world, chat, model):
    creatures = creature(world, deploy=TICKET | {"owners_only": True})
    await world.start(creatures=creatures, route={"commands": {"where": world.cleo}})
    for name in ("where", "deploy"):
        assert "may not use" in await world.dm(world.ben, f"/{name} x")
    assert "says x" in await world.dm(world.cleo, "/where x")
    assert await world.dm(world.owner, "/deploy it") == "re it"
    listed = await world.dm(world.ben, "/help")
    assert "/ticket File a ticket" in listed and "/where" not in listed and "/deploy" not in listed
    loaded = world.gateway.services.engine.creatures.values()
    assert [needs_admin(text, loaded) for text in ("/deploy", "/ticket")] == [True, False]

    await world.dm(world.ben, "/pause")
    await chat.say(world.ben, chat.dm(world.ben), "/ticket paused")
    assert await world.dm(world.ben, "/odd") == "Done."
    assert "/ticket" not in await world.dm(world.ben, "/help")
    assert len(model.requests) == 1


async def test_over_the_rate_a_prompt_waits_and_a_function_is_skipped(world, chat):
    await world.start(creatures=creature(world), account={"rate_limit": "1/minute"})
    assert await world.dm(world.ben, "/odd") == "Done."
    assert "skip commands" in await world.dm(world.ben, "/odd")
    assert "kept this one" in await world.dm(world.ben, "/ticket later")


async def test_a_command_goes_to_the_creature_that_has_it(world):
    creatures = {"plain": WORKER, **creature(world)}
    await world.start(creatures=creatures, route={"creature": ["plain", "worker"]})
    assert "/ticket" in await world.dm(world.ben, "/help")
    assert "worker" in await world.dm(world.ben, "/ticket this")


@pytest.mark.parametrize("chat", [Telegram, Discord], indirect=True)
async def test_the_menu_follows_a_reload(world, chat):
    def menu():
        return dict(chat.menu or {}) if chat.type == "telegram" else chat.commands

    await world.start(creatures=creature(world, ["code-review"]))
    await until(lambda: {"help", "ticket", "code_review"} <= menu().keys())
    creature(world, ticket={"enabled": False}, issue=TICKET)
    assert await world.gateway.reloader.reload() is None
    await until(lambda: "issue" in menu() and "ticket" not in menu())


async def test_check_knows_how_much_a_menu_holds(world):
    file, room = world.folder / "gateway.yaml", 100 - len(MENU) - 4
    world.configure(creatures=creature(world, ["late"], **{f"c{n}": TICKET for n in range(room)}))
    said = "\n".join(check_gateway(file))
    assert "commands: /" in said and "no room for worker's /late. They work when typed" in said
    creature(world, **{f"c{n}": TICKET for n in range(room + 1)})
    with pytest.raises(ConfigError, match=r"holds 100 commands.*Remove some"):
        check_gateway(file)


async def test_check_refuses_a_built_in_name_and_warns_of_a_skill_that_has_one(world):
    world.configure(creatures=creature(world, ["search"]))
    said = "\n".join(check_gateway(file := world.folder / "gateway.yaml"))
    assert "`search` gets no command" in said and "{NAME: {skill: search}}" in said
    creature(world, find={"skill": "search"})
    assert "gets no command" not in "\n".join(check_gateway(file))
    creature(world, status=TICKET)
    with pytest.raises(ConfigError, match=r"config.yaml:\d+: commands.status: .* `my_status`"):
        check_gateway(file)


async def test_start_greets_unless_the_creature_has_its_own(world):
    await world.start()
    greeting = await world.dm(world.ben, "/start")
    assert greeting.startswith("Hello, Ben. I am worker.") and greeting.count("/") == 1
    await world.start(creatures=creature(world, start={"description": "Hi", "prompt": "Greet me"}))
    assert await world.dm(world.ben, "/start") == "re me"


async def test_help_leaves_out_what_would_only_refuse(world, chat):
    def names(text):
        return {line.split()[1] for line in text.splitlines() if " /" in line[:3]}

    await world.start(creatures=world.creature(fork_enabled=False), account={"dms": "off"})
    own, bens = [names(await world.dm(user, "/help")) for user in (world.owner, world.ben)]
    in_room = names(await world.ask(world.owner, chat.room, "!help"))
    assert own - bens == {"/approve", "/deny", "/grants"}
    assert {"/link", "/erase"} <= own - in_room
    assert "/new" in own and not own & {"/btw", "/merge", "/model", "/pair"}


@pytest.mark.slow
async def test_a_secret_option_is_shown_nowhere_and_erasing_takes_a_call(
    world, chat, monkeypatch, caplog
):
    monkeypatch.setenv("CRM", secret := "planted-7f3a9c")
    leak = {"module": "code.py", "options": {"login": "${CRM}"}}
    await world.start(creatures=creature(world, leak=leak), http={"port": 0, "token": TOKEN})
    assert await world.dm(world.ben, "/leak walnut") == "walnut [redacted]"
    assert await world.command(world.ben, chat.room, "leak", "public") == "public [redacted]"
    query = world.store.database.query
    calls = [id for (id,) in await query("SELECT id FROM sessions WHERE creature = 'worker/!'")]
    async with aiohttp.ClientSession(
        world.gateway.url, headers={"Authorization": f"Bearer {TOKEN}"}
    ) as http:
        for path in ("/", "/sessions", "/creatures/worker", *(f"/sessions/{id}" for id in calls)):
            assert secret not in await (await http.get(path, raise_for_status=True)).text()
    exported = (await kt(world.folder, "sessions", "export", calls[0])).output
    assert "[redacted]" in exported and secret not in exported + caplog.text
    await world.dm(world.ben, "/erase yes")

    async def only_the_rooms_is_left():
        return await query("SELECT audience_kind FROM sessions") == [("room",)]

    await until(only_the_rooms_is_left)


async def test_in_a_side_thread_both_kinds_are_answered_there(world, chat, model):
    await world.start(creatures=creature(world))
    await world.dm(world.ben, "/btw aside")
    [answer] = chat.seen(dm := chat.dm(world.ben))
    assert "says hi" in await world.ask(world.ben, dm, "/where hi", reply_to=answer.id)
    await world.ask(world.ben, dm, "/ticket it", reply_to=chat.seen(dm)[-1].id)
    assert "re aside" in heard(model.requests[-1])

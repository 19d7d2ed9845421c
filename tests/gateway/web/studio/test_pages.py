"""The overview, creatures, schedules, approvals and people."""

import re

from kt_engine.session.outputs import Output
from kt_gateway.db.addresses import address_of
from kt_gateway.members import admin_password
from kt_gateway.members.roster import Roster
from kt_gateway.members.sign_ins import SignIns
from tests.emulators.models import calls, says

RECIPE = """
root: {system_prompt: Lead them.}
channels: {drafts: {}}
creatures:
  - {name: scout, output_wiring: [writer]}
  - {name: writer, channels: {can_send: [drafts]}}
  - {name: critic, channels: {listen: [drafts]}, output_wiring: [writer]}
"""


async def test_empty_pages_say_what_to_do_and_all_links_keep_within_a_prefix(studio):
    await studio.start(models={"default": {"provider": "echo"}})
    for path, hint in {
        "/": "Run kt-gateway init to set up a real one",
        "/sessions": "Start a chat",
        "/creatures": "@builtin/coder",
        "/creatures/worker": "whoami",
        "/schedules": "add this to gateway.yaml",
        "/approvals": "Nothing is waiting",
        "/people": "No one has written yet",
    }.items():
        page = await studio.page(path)
        assert hint in page.text
        up = "../" * (path.count("/") - 1) or "./"
        for url in re.findall(r'(?:href|src|action)="([^"#?]+)', page.source):
            assert url.startswith(up) and ".." not in url.removeprefix(up), url
            if "static/" in url:
                await studio.page("/" + url.removeprefix(up))


async def test_the_overview_shows_work_in_hand_and_retries_a_failed_delivery(
    studio, world, chat, model
):
    await studio.start()
    assert "All is well" in (await studio.page("/")).text
    model.script(world.work.call)
    first = await studio.send("Dig", wait=0)
    await world.work.begun()
    await studio.send("Then rest", wait=0, session=first["session"])
    outbox, room = world.store.outbox, address_of("telegram", chat.room)
    await world.store.database.commit(
        outbox.post(room, Output("Stand-up")), outbox.give_up(1, "failed", "bot was kicked")
    )

    page = await studio.page("/")
    assert "1 reply could not be delivered" in page.text and "bot was kicked" in page.text
    assert re.search("Running 1 .* Waiting 0 .* Queued 1 .* Undelivered 1", page.text)
    assert re.search("telegram Last heard from just now up .* under way Dig .* running", page.text)
    assert await studio.press(page, "Retry") == 200
    await world.shows(chat.room, "Stand-up")


async def test_a_creature_shows_its_modules_and_a_team_its_graph(studio, world):
    (world.folder / "terrarium.yaml").write_text(RECIPE)
    own = world.creature(
        system_prompt="Be kind.",
        require_approval="w*k",
        triggers=[{"type": "cron", "name": "dawn", "cron": "0 6 1 1 *"}],
        subagents=[{"name": "scout", "description": "Looks.", "system_prompt": "Look."}],
    )
    await studio.start(creatures=own | {"desk": "terrarium.yaml"})
    listed = await studio.page("/creatures")
    text = (await studio.follow(listed, "worker")).text
    assert re.search(r"dawn \(At 06:00.* scout Looks\. .* work needs approval .* Be kind\.", text)
    assert text.count("needs approval") == 1

    team = await studio.follow(listed, "desk")
    assert "critic Listens to drafts. Its answers go to writer." in team.text
    drawn = [given.get("class", "") for _, given in team.tags]
    links = sorted(name.split()[1] for name in drawn if name.startswith("link "))
    assert links == ["channel", "channel", "root", "wire", "wire"]
    places = [given["transform"] for _, given in team.tags if "transform" in given]
    assert len(set(places)) == 5


async def test_a_schedule_shows_its_next_runs_and_its_run_history(studio, world):
    await studio.start(schedules={"new-year": {"cron": "0 9 1 1 *", "prompt": "Say cheese"}})
    listed = await studio.page("/schedules")
    assert await studio.press(listed, "Run now") == 202
    [run] = await studio.every("/api/schedules/new-year/runs")
    await studio.ended(run["id"])
    page = await studio.follow(listed, "new-year")
    assert len(set(re.findall(r"\d{4}-01-01 09:00", page.text))) == 5
    assert "Schedule new-year" in (await studio.follow(page, "re cheese")).text
    assert await studio.press(page, "Pause") == 200
    assert re.search("paused done just now Resume", (await studio.page("/schedules")).text)


async def test_a_call_is_shown_exactly_allowed_for_good_and_its_grant_revoked(
    studio, world, chat, model
):
    await studio.start(creatures=world.creature(require_approval="report"))
    model.script(calls("report", name="a\u202etxt.exe", mime="text/plain", hex="61"), says("Sent"))
    await world.dm(world.owner, "Send it")
    page = await studio.page("/approvals")
    assert "For Ana" in page.text and r'"name": "a\u202etxt.exe"' in page.text
    assert "needs approval" in (await studio.follow(page, "transcript")).text
    assert await studio.press(page, "Always allow") == 200
    await world.shows(chat.dm(world.owner), "Sent")
    page = await studio.page("/approvals")
    assert [await studio.press(page, "Revoke") for _ in range(2)] == [200, 404]
    assert await world.store.grants.in_force() == []


async def test_a_stranger_is_let_in_counted_and_shut_out_again(studio, world, chat):
    await studio.start(
        account={"allow": world.owner}, budgets={"per_user": {"tokens_per_day": 9e4}}
    )
    await world.dm(world.ben, "hello")
    assert await studio.press(await studio.page("/approvals"), "Let them in") == 200
    await world.shows(chat.dm(world.ben), "You have been let in")
    await world.dm(world.owner, "mine")
    for text in ("one", "two"):
        assert await world.dm(world.ben, text) == f"re {text}"

    people = await studio.page("/people")
    assert re.search(rf"Ben telegram:{world.ben} [\d,]+ tokens .* Ana ", people.text)
    theirs = await studio.follow(people, "Ben")
    assert theirs.control("one") and not theirs.control("mine")
    rest = await studio.follow(await studio.page("/people?by=person&limit=1"), "Next page")
    assert rest.control("Ana") and not rest.control("Ben")

    page = await studio.page("/approvals")
    assert [await studio.press(page, "Revoke") for _ in range(2)] == [200, 404]
    assert "I do not know you" in await world.dm(world.ben, "three")


async def test_until_the_admin_password_is_given_buttons_are_off_and_say_why(studio, world):
    await studio.start(account={"allow": world.owner})
    await world.dm(world.ben, "hello")
    await admin_password.change(world.store.database, "a long enough password")
    page = await studio.page("/approvals")
    assert "disabled" in page.control("Let them in")
    assert page.link("Unlock") == "/unlock?then=approvals"
    assert await studio.press(page, "Let them in") == 403


async def test_a_member_sees_only_their_own_sessions_and_usage(studio, world):
    creatures = world.creature(system_prompt="The secret sauce.") | {"other": "@builtin/coder"}
    await studio.start(creatures=creatures)
    roster = Roster(world.store)
    await roster.accept((await roster.invite("mia")).partition("=")[2], "a long enough password")
    token = await SignIns(world.store).add_token("mia", "test")
    await world.dm(world.ben, "plans of ben")
    [other] = await studio.every("/api/sessions")
    as_member = {"Authorization": f"Bearer {token}"}
    run = await studio.post("/api/creatures/worker/messages?wait=20", 202, as_member, text="plans")

    async def text(path, status=200):
        return (await studio.page(path, status, token)).text

    assert f"Today {run['tokens']:,} tokens" in await text("/")
    for path in (
        "/",
        "/sessions",
        "/sessions?q=plans",
        f"/sessions?person={other['audience']['id']}",
    ):
        assert "plans" in await text(path) and "of ben" not in await text(path)
    for path in ("/sessions/{}", "/sessions/{}/export", "/sessions?session={}"):
        await text(path.format(run["session"]))
        assert "of ben" not in await text(path.format(other["id"]), 404)
    assert "sauce" not in await text("/creatures/worker")
    assert not re.search("other|Packages", await text("/creatures"))
    await text("/creatures/other", 404)
    for path in ("/schedules", "/approvals", "/people"):
        await text(path, 403)
        assert f'.{path}"' not in (await studio.page("/", token=token)).source

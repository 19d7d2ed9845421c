import json
import re

import pytest

from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.examples.helpers import EXAMPLES, folder_in, follow
from tests.gateway.webhooks.sending import SECRET, post
from tests.waiting import until
from tests.world import heard, results

pytestmark = [pytest.mark.sqlite, pytest.mark.parametrize("chat", [Slack], indirect=True)]

ALERT = json.loads((EXAMPLES / "on-call" / "alert.json").read_text())
HEALTH = calls("ops__get_health", service="checkout")


@pytest.fixture(autouse=True)
async def on_call(serve, world, chat):
    await serve(
        "on-call",
        SLACK_BOT_TOKEN=chat.bot_token,
        SLACK_APP_TOKEN=chat.app_token,
        ALERTS_CHANNEL_ID=chat.room.chat,
        APPROVERS=world.cleo,
        ALERT_SECRET=SECRET,
    )


def disk(host, status, since):
    return ALERT["alerts"][0] | {
        "status": status,
        "labels": {"alertname": "DiskFull", "instance": host},
        "annotations": {"summary": "The disk is 95% full"},
        "startsAt": f"2027-03-01T{since}:00Z",
        "fingerprint": host.encode().hex(),
    }


def notification(*alerts):
    """As Alertmanager sends it: firing while any alert is, and with each recovery only once."""
    status = "firing" if any(each["status"] == "firing" for each in alerts) else "resolved"
    return ALERT | {"status": status, "alerts": list(alerts)}


@pytest.mark.slow
async def test_hosts_that_fire_and_recover_one_by_one_keep_to_one_thread(world, chat, model):
    async def notify(*alerts):
        before = len(chat.posted)
        assert (await post(world, "alerts", notification(*alerts))).status == 202
        [shown] = await until(lambda: chat.posted[before:])
        return shown, re.findall(r"(FIRING|RESOLVED).*?(db\d)", shown.text)

    model.respond = lambda request: says("[SILENT]")
    first, lines = await notify(disk("db1", "firing", "09:00"))
    thread = world.answered_at(first.id)
    later = [
        await notify(disk("db1", "firing", "09:00"), disk("db2", "firing", "09:05")),
        await notify(disk("db2", "firing", "09:05"), disk("db1", "resolved", "09:00")),
        await notify(disk("db2", "resolved", "09:05")),
    ]
    assert [shown.place for shown, _ in later] == [thread] * 3
    assert [lines, *(lines for _, lines in later)] == [
        [("FIRING", "db1")],
        [("FIRING", "db1"), ("FIRING", "db2")],
        [("RESOLVED", "db1"), ("FIRING", "db2")],
        [("RESOLVED", "db2")],
    ]
    again, _ = await notify(disk("db1", "firing", "17:00"))
    assert again.place == chat.room


@pytest.mark.slow
async def test_an_alert_is_looked_into_and_only_an_approver_lets_it_act(world, chat, model):
    [ops] = world.gateway.services.engine.creatures["responder"].toolsets
    await until(lambda: "ops__get_health" in [tool.name for tool in ops.tools()], timeout=60)

    def request_for(tool):
        return next((p for p in chat.seen(thread) if p.buttons and tool in p.text), None)

    follow(
        model,
        HEALTH
        + calls("ops__get_logs", service="checkout")
        + calls("ops__get_deploys", service="checkout"),
        lambda asked: calls("read", path=f"{folder_in(asked)}/HighErrorRate.md"),
        calls("ops__restart", service="checkout", reason="It may free the pool"),
        HEALTH,
        says("Done: nothing."),
    )
    assert (await post(world, "alerts", ALERT, headers={})).status == 401
    assert (await post(world, "alerts", ALERT)).status == 202
    alert = await world.shows(chat.room, "FIRING")
    assert "HighErrorRate" in alert.text and "Over 5% of checkout's requests fail" in alert.text
    thread = world.answered_at(alert.id)
    request = await until(lambda: request_for("ops.restart"))
    [deny] = re.findall(r"`(!deny \w+)`", request.text)  # Slack has no slash commands in threads
    await chat.say(world.cleo, thread, f"{deny} not during the sale")
    await world.shows(thread, "Done: nothing.")

    first = model.requests[0]
    assert first.system.startswith("You are the first responder to production alerts")
    assert '"service": "checkout"' in heard(first) and "2027-03-01T09:07:00Z" in heard(first)
    health, logs, deploys, runbook, restart, still = results(model.requests[-1])
    assert "v42: 18.4% of requests fail" in health and "Sample data" in health
    assert "waiting for a database connection" in logs and "Cut the database pool" in deploys
    assert "Roll back by one version" in runbook
    assert "not during the sale" in restart and still == health

    follow(
        model,
        calls("ops__roll_back", service="checkout", to_version="v41", reason="v42 cut the pool"),
        HEALTH,
        says("It has recovered."),
    )
    await chat.say(world.ben, thread, "Try a rollback")
    request = await until(lambda: request_for("ops.roll_back"))
    assert "v41" in request.text and "v42 cut the pool" in request.text
    asked = len(model.requests)
    await chat.press(world.ben, request, "Allow once")
    await world.shows(thread, "approver")
    assert len(model.requests) == asked
    await chat.press(world.cleo, request, "Allow once")
    await world.shows(thread, "It has recovered.")
    assert "v41: 0.1% of requests fail" in results(model.requests[-1])[-1]

    asked = len(model.requests)
    await post(world, "alerts", notification(ALERT["alerts"][0] | {"status": "resolved"}))
    await world.shows(thread, "RESOLVED")
    await world.at_rest()
    assert len(model.requests) == asked and chat.seen(chat.room) == [alert]

    follow(model, says("[SILENT]"))
    anew = [ALERT["alerts"][0] | {"startsAt": "2027-04-01T12:00:00Z"}]
    await post(world, "alerts", ALERT | {"alerts": anew})
    await until(lambda: model.requests[asked:] and chat.seen(chat.room)[1:])
    assert "FIRING" in chat.texts(chat.room)[1] and results(model.requests[-1]) == []

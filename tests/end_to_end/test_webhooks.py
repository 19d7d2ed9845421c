"""Webhooks, with the real command."""

import json
import subprocess
import sys

import pytest

from tests.emulators.models import dead, says
from tests.emulators.slack import Slack
from tests.end_to_end.process import Process, write_config
from tests.gateway.webhooks.sending import from_github, hook, request
from tests.waiting import until
from tests.world import heard, parrot

ISSUE = {"number": 7, "title": "The export is empty"}


@pytest.mark.parametrize("chat", [Slack], indirect=True)
@pytest.mark.slow
async def test_an_issue_is_posted_once_across_a_kill_and_its_thread_goes_on(world, chat, model):
    github = hook(
        verify="github",
        when='headers["x-github-event"] in ["issues", "issue_comment"]',
        prompt="Issue {{ body.issue.number }}: {{ body.comment.body | default(body.issue.title) }}",
        session="issue-{{ body.issue.number }}",
        deliver_to=f"slack:{chat.room.chat}",
    )
    world.configure(webhooks={"github": github})

    async def deliver(event, id, **fields):
        body = json.dumps({"issue": ISSUE, **fields}).encode()
        url, headers = f"{gateway.url}/hooks/github", from_github(body, event, id)
        answer = await request("POST", url, data=body, headers=headers)
        assert answer.status == 202
        return answer.body["run"]

    model.respond = lambda asked: dead()
    async with Process(world.folder) as gateway:
        run = await deliver("issues", "d-1", action="opened")
        await until(lambda: model.active)
        await gateway.kill()
        model.respond = parrot
        model.script(says("It looks like a bug."), says("That narrows it down."))
        await gateway.start()
        assert await deliver("issues", "d-1", action="opened") == run
        thread = world.answered_at((await world.shows(chat.room, "It looks like a bug.")).id)

        await gateway.restart()
        assert await deliver("issues", "d-1", action="opened") == run
        await deliver("issue_comment", "d-2", comment={"body": "Only on Sundays"})
        await world.shows(thread, "That narrows it down.")
        await chat.say(world.ben, thread, "so why")
        await world.shows(thread, "re why")
        history = await gateway.run("hooks", "history", "github", "--json")
        listing = await gateway.run("hooks")

    assert chat.texts(chat.room) == ["It looks like a bug."]
    assert chat.texts(thread) == ["That narrows it down.", "re why"]
    context = heard(model.requests[-1])
    for said in ("The export is empty", "like a bug", "Only on Sundays", "narrows it down"):
        assert context.count(said) == 1
    replies = [run["reply"] for run in json.loads(history.output)]
    assert replies == ["That narrows it down.", "It looks like a bug."]
    assert "/hooks/github  github  worker -> slack:" in listing.output
    assert "0 queued  last done" in listing.output
    assert "Traceback" not in gateway.output


@pytest.mark.slow
def test_a_gateway_with_no_webhooks_does_not_import_their_templates(tmp_path):
    write_config(tmp_path)
    code = (
        "import sys, kt_gateway.cli.reports.check as c; c.check_gateway(None); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "kt_gateway.webhooks.routes" in modules and "jinja2" not in modules

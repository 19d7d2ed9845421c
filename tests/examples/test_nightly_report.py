import os
import re
import subprocess

import pytest

from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.examples.helpers import follow
from tests.gateway.schedules.helpers import ended, listed, travel
from tests.world import heard, results

pytestmark = [pytest.mark.sqlite, pytest.mark.parametrize("chat", [Slack], indirect=True)]


def git(folder, *arguments, **env):
    who = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
    subprocess.run(["git", *who, *arguments], cwd=folder, env=os.environ | env, check=True)


def commit(folder, subject, settings, **env):
    (folder / "settings.ini").write_text(settings)
    git(folder, "add", ".")
    git(folder, "commit", "-qm", subject, **env)


def show_the_commit(request):
    return calls("show_commit", id=re.search(r"\b([0-9a-f]{7,}) Dev", heard(request))[1])


@pytest.fixture
async def upstream(serve, world, chat, tmp_path):
    """The repository that the example's clone fetches from. It is ten to four in Berlin."""
    (upstream := tmp_path / "upstream").mkdir()
    git(upstream, "init", "-qb", "main")
    commit(upstream, "Begin", "timeout = 30\n", GIT_COMMITTER_DATE="2020-01-01T00:00Z")
    git(tmp_path, "clone", "-q", "upstream", "clone")
    travel(world, "2027-03-01T02:50Z")
    await serve(
        "nightly-report",
        SLACK_BOT_TOKEN=chat.bot_token,
        SLACK_APP_TOKEN=chat.app_token,
        REPORT_CHANNEL_ID=chat.room.chat,
        TIMEZONE="Europe/Berlin",
        REPOSITORY=tmp_path / "clone",
    )
    await listed(world, "nightly")
    return upstream


@pytest.mark.slow
async def test_one_drafts_the_other_checks_and_only_that_is_posted(upstream, world, chat, model):
    commit(upstream, "Tidy up", "timeout_seconds = 30\n")
    follow(
        model,
        calls("list_commits"),
        show_the_commit,
        lambda asked: says(f"DRAFT on {results(asked)[0]}"),
        show_the_commit,
        says("**A setting was renamed.**"),
        says("Question: is the value the same? It is."),
        says("Yes, it is still 30."),
    )
    travel(world, "2027-03-01T03:00:01Z")
    report = await world.shows(chat.room, "A setting was renamed.")
    assert [run.status for run in await ended(world, "nightly", 1)] == ["done"]

    asked, _, drafting, handed, editing = model.requests
    assert asked.system.startswith("You draft") and "the last 24 hours" in heard(asked)
    commits, diff = results(drafting)
    assert "Tidy up" in commits and "Begin" not in commits and "+timeout_seconds = 30" in diff
    assert handed.system.startswith("You edit") and "list_commits" not in handed.tools
    assert "The reporter's draft:\n\nDRAFT on" in heard(handed) and results(editing) == [diff]

    thread = world.answered_at(report.id)
    await chat.say(world.ben, thread, "Is the value the same?")
    await world.shows(thread, "Yes, it is still 30.")
    assert "A setting was renamed." in heard(model.requests[-2])
    assert len(chat.posted) == 2


async def test_a_quiet_day_posts_nothing(upstream, world, chat, model):
    follow(model, calls("list_commits"), says("[SILENT]"))
    travel(world, "2027-03-01T03:00:01Z")
    assert [run.status for run in await ended(world, "nightly", 1)] == ["silent"]
    assert results(model.requests[-1]) == ["There are none."]
    assert "[SILENT]" in model.requests[0].system and chat.posted == []

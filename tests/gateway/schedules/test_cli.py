"""`kt-gateway schedules`, alone and beside the real process."""

import json

import pytest
from typer.testing import CliRunner

from kt_gateway.cli import app
from tests.end_to_end.process import Process, write_config


@pytest.fixture
def cli(tmp_path):
    def run(*arguments):
        file = str(tmp_path / "gateway.yaml")
        return CliRunner().invoke(app, ["schedules", *arguments, "--config", file])

    given = {
        "night": {"cron": "30 2 * * *", "prompt": "Go"},
        "often": {"every": "20m", "prompt": "Go"},
        "once": {"at": "2027-03-28T09:00", "timezone": "Asia/Tokyo", "prompt": "Go"},
    }
    write_config(tmp_path, timezone="Europe/Paris", schedules=given)
    return run


@pytest.mark.parametrize(
    ("name", "start", "times"),
    [
        ("night", "2027-03-27T00:00:00Z", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]),
        ("night", "2027-10-30T02:30", ["10-31T00:30", "11-01T01:30", "11-02T01:30"]),
        ("often", "2027-03-27T00:05+01:00", ["03-26T23:25", "03-26T23:45", "03-27T00:05"]),
        ("once", "2027-03-27", ["03-28T00:00"]),
        ("once", "2027-03-29", []),
    ],
)
def test_next_prints_times_in_utc_from_the_config_alone(cli, tmp_path, name, start, times):
    printed = cli("next", name, "--from", start, "--count", "3")
    assert printed.output.splitlines() == [f"2027-{time}:00+00:00" for time in times]
    assert printed.exit_code == 0 and not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["next", "nigth"], "Did you mean `night`?"),
        (["pause", "nigth"], "Did you mean `night`?"),
        (["history", "xyz"], "`kt-gateway schedules` lists them"),
        (["next", "night", "--from", "monday"], "--from: write a date and time"),
    ],
)
def test_bad_usage_says_what_to_write(cli, arguments, advice):
    printed = cli(*arguments)
    assert (printed.exit_code, advice in printed.output) == (2, True)


def test_schedules_can_be_managed_before_the_first_start(cli):
    assert "paused on request" in cli("pause", "night").output
    night, often, _ = json.loads(cli("list", "--json").output)
    assert (night["when"], night["next_at"]) == ("At 02:30 every day (Europe/Paris)", None)
    assert cli("next", "often", "--count", "1").output.strip() == often["next_at"]
    assert "; next " in cli("resume", "night").output
    assert "when the gateway next starts" in cli("run", "night").output
    assert [run["status"] for run in json.loads(cli("history", "night", "--json").output)] == [
        "queued"
    ]


@pytest.mark.slow
async def test_a_run_that_is_asked_for_from_outside_survives_a_kill(world, chat, model):
    to = f"telegram:{chat.room.chat}"
    world.configure(schedules={"rare": {"cron": "0 0 29 2 *", "prompt": "Go", "deliver_to": to}})
    model.script(world.work.call)
    async with Process(world.folder) as gateway:
        assert (await gateway.run("schedules", "run", "rare")).code == 0
        await world.work.begun()
        await gateway.restart()
        await world.shows(chat.room, "re ")
        [run] = json.loads((await gateway.run("schedules", "history", "rare", "--json")).output)
    assert (run["status"], run["tokens"] > 0, world.work.runs) == ("done", True, 1)
    assert [text[:3] for text in chat.texts(chat.room)].count("re ") == 1
    assert "Traceback" not in gateway.output

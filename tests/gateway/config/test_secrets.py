"""A secret that the config names by a variable is written and shown nowhere."""

import aiohttp
import pytest

from tests.gateway.maintenance.helpers import kt


@pytest.mark.slow
async def test_changing_settings_leaves_the_config_alone_and_writes_no_secret(
    world, chat, model, monkeypatch
):
    monkeypatch.setenv("BOT_KEY", chat.token)
    monkeypatch.setenv("MODEL_KEY", model.key)
    world.configure(
        account={"token": "${BOT_KEY}"},
        models={"default": model.config(api_key="${MODEL_KEY}")},
        schedules={"daily": {"every": "1d", "prompt": "Go"}},
        http={"port": 0, "token": "the-operators-own-token"},
    )
    written = (file := world.folder / "gateway.yaml").read_bytes()
    await world.start()
    for text in ("hello", "/model echo", "/timezone tokyo", "/schedules pause daily", "/status"):
        await world.dm(world.owner, text)
    commands = [
        ["schedules", "resume", "daily"],
        ["check"],
        ["status", "--json"],
        ["backup", world.folder],
    ]
    ran = [await kt(world.folder, *command) for command in commands]
    assert [each.exit_code for each in ran] == [0] * len(commands)

    shown = [repr(chat.posted), repr(world.gateway.services.config), *(each.output for each in ran)]
    signed_in = {"Authorization": "Bearer the-operators-own-token"}
    async with aiohttp.ClientSession(world.gateway.url, headers=signed_in) as http:
        for path in ("/", "/readyz", "/metrics", "/api/creatures", "/creatures/worker"):
            shown.append(await (await http.get(path, raise_for_status=True)).text())
    await world.stop()
    files = [each for each in world.folder.rglob("*") if each.is_file()]
    everything = "".join(shown).encode() + b"".join(each.read_bytes() for each in files)
    assert file.read_bytes() == written
    for secret in (chat.token.partition(":")[2], model.key):
        assert secret.encode() not in everything

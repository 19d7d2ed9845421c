import asyncio
import os
import pty
import re
import stat
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from kt_gateway.cli.wizard.secrets import with_values
from kt_gateway.config.environment import load_dotenv
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.models.local_servers import Vllm
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import COMMAND, Process
from tests.waiting import until

on = pytest.mark.parametrize
OFFLINE = ("init", "--no-verify", "--platform", "telegram")
TOKEN = {"TELEGRAM_BOT_TOKEN": "1:planted-secret"}


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._seen = descriptor, 0
        self.screen = ""

    def read(self):
        with suppress(OSError):
            self.screen += os.read(self._descriptor, 2**16).decode(errors="replace")

    async def shows(self, pattern):
        try:
            found = await until(lambda: re.compile(pattern).search(self.screen, self._seen), 60)
        except AssertionError:
            raise AssertionError(f"{pattern!r} never came:\n{self.screen}") from None
        self._seen = found.end()

    async def answer(self, question, text):
        await self.shows(f"{question}.*: $")
        os.write(self._descriptor, f"{text}\n".encode())


@asynccontextmanager
async def wizard(folder, *arguments, code=0):
    ours, theirs = pty.openpty()
    terminal, loop = Terminal(ours), asyncio.get_running_loop()
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = await asyncio.create_subprocess_exec(
        COMMAND, "init", *arguments, cwd=folder, start_new_session=True, **ends
    )
    loop.add_reader(ours, terminal.read)
    try:
        yield terminal
        assert await process.wait() == code, terminal.screen
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)
        print(terminal.screen)


def addresses(chat):
    return [f"--set={key}={url}" for key, url in chat.config().items() if key.endswith("_url")]


def tokens(chat):
    if chat.type == "slack":
        return {"SLACK_BOT_TOKEN": chat.bot_token, "SLACK_APP_TOKEN": chat.app_token}
    return {f"{chat.type.upper()}_BOT_TOKEN": chat.token}


def written():
    return yaml.safe_load(Path("gateway.yaml").read_text())


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.slow
async def test_from_the_wizard_on_a_terminal_to_a_first_reply(tmp_path, chat):
    owner = chat.users[0]
    async with Vllm() as model:
        model.script(calls("get_weather", city="Oslo"), says("Hello, owner."))
        async with wizard(tmp_path, "--port=0", *addresses(chat)) as terminal:
            await terminal.answer("Folder of documents", "")
            await terminal.answer("Provider", "vlm")
            await terminal.shows("Did you mean `vllm`")
            await terminal.answer("Provider", "vllm")
            await terminal.answer("Its address", "localhost")
            await terminal.answer("Its address", f"{model.url}/v1")
            await terminal.answer("Model", model.model)
            await terminal.answer("Paste it", "planted-wrong-key")
            await terminal.shows("Incorrect API key")
            await terminal.answer("Paste it", model.key)
            await terminal.answer("Platforms", "Telegram")
            await terminal.answer("Paste it", "planted, but no token")
            await terminal.shows("this is not a bot token")
            await terminal.answer("Paste it", "4242:planted-wrong-token")
            await terminal.shows("rejected the token")
            await terminal.answer("Paste it", f' "{chat.token}" ')
            await terminal.answer("Your user id", "@ana")
            await terminal.answer("Your user id", owner)
            await terminal.shows(r"Now run:\s+kt-gateway serve\s+$")

        config = (tmp_path / "gateway.yaml").read_text()
        assert "context_window: 32768" in config and mode(tmp_path / ".env") == 0o600
        assert "wrong" not in (tmp_path / ".env").read_text()
        async with Process(tmp_path) as gateway:
            await chat.say(owner, chat.dm(owner), "hello")
            await until(lambda: chat.texts(chat.dm(owner)) == ["Hello, owner."])
    for secret in ("planted", model.key):
        assert secret not in terminal.screen + config + gateway.output


@pytest.mark.slow
@on("chat", [Discord], indirect=True)
async def test_a_missing_intent_can_be_mended_while_it_waits_and_leaving_writes_nothing(
    tmp_path, chat
):
    granted, chat.gateway.granted_intents = chat.gateway.granted_intents, 0
    flags = ("--provider=echo", "--platform=discord", *addresses(chat))
    async with wizard(tmp_path, *flags, code=1) as terminal:
        await terminal.answer("Folder of documents", "")
        await terminal.answer("Paste it", chat.token)
        await terminal.shows("intent is off")
        chat.gateway.granted_intents = granted
        await terminal.answer("check again", "")
        await terminal.shows("intent is on")
        await terminal.answer("Your user id", "\x04")
        await terminal.shows("nothing was written")
    assert list(tmp_path.iterdir()) == []


@on("chat", [Telegram, Discord, Slack], indirect=True)
async def test_flags_and_piped_secrets_make_a_config_that_the_doctor_passes(chat, model, kt):
    secrets = tokens(chat) | {"MODEL_API_KEY": model.key}
    piped = "\ufeff# mine\r\n" + "".join(
        f"{name} = {value} \r\n" for name, value in secrets.items()
    )
    flags = (f"--base-url={model.url}/v1", "--model=m", "--port=0", f"--owner={chat.users[0]}")
    done = await kt("init", "--secrets-stdin", *flags, *addresses(chat), stdin=piped.encode())
    assert done.exit_code == 0, done.output
    assert written()["platforms"][chat.type]["owners"] == [chat.users[0]]
    for name, value in secrets.items():
        assert f"${{{name}}}" in Path("gateway.yaml").read_text()
        assert [file for file, data in files().items() if value.encode() in data] == [".env"]
        assert value not in done.output
    assert (await kt("doctor")).exit_code == 0


async def test_with_no_one_to_ask_a_wrong_token_writes_nothing(chat, kt):
    done = await kt("init", *addresses(chat), env=TOKEN)
    assert (done.exit_code, files()) == (1, {})
    assert "--no-verify" in done.output and "planted" not in done.output


async def test_no_verify_calls_no_one_and_the_ending_says_how_to_get_in(chat, model, kt):
    flags = (f"--base-url={model.url}/v1", "--model=m", "--config=my bot/gateway.yaml")
    done = await kt(*OFFLINE, *flags, *addresses(chat), env=TOKEN)
    assert (chat.calls, model.peers) == ([], set())
    assert "kt-gateway pair CODE --config 'my bot/gateway.yaml'" in done.output
    assert done.output.endswith("  kt-gateway serve --config 'my bot/gateway.yaml'\n")
    assert (await kt("check", "--config=my bot/gateway.yaml")).exit_code == 0


async def test_a_providers_key_goes_to_no_other_server(kt):
    env = {"OPENROUTER_API_KEY": "planted-secret"}
    await kt("init", "--no-verify", "--model=a/b", env=env)
    assert written()["models"]["default"] == {
        "provider": "openai",
        "model": "a/b",
        "base_url": "https://openrouter.ai/api/v1",
        "api_key": "${OPENROUTER_API_KEY}",
    }
    elsewhere = ("--provider=openrouter", "--base-url=http://me:planted-pass@127.0.0.1:1/v1")
    await kt("init", "--no-verify", "--force", "--model=a/b", *elsewhere, env=env)
    assert "api_key" not in written()["models"]["default"]
    assert written()["models"]["default"]["base_url"] == "${MODEL_BASE_URL}"


async def test_an_existing_config_is_replaced_only_by_force_and_never_lost(kt):
    Path("gateway.yaml").write_text(mine := "http: {token: '${BOT_KEY}'}\n")
    done = await kt("init", env={"BOT_KEY": "planted-secret"})
    assert (done.exit_code, files()) == (2, {"gateway.yaml": mine.encode()})
    for _ in range(2):
        assert (await kt("init", "--force", env={"BOT_KEY": "planted-secret"})).exit_code == 0
    assert files().keys() == {"gateway.yaml", "gateway.yaml.bak", "gateway.yaml.bak1"}
    assert files()["gateway.yaml.bak"] == mine.encode()
    assert b"planted" not in b"".join(files().values())


async def test_an_existing_env_file_is_added_to_and_changed_only_by_force(kt):
    Path(".env").write_bytes(b"\xef\xbb\xbf# mine\r\nexport OTHER='a b'  # kept\r\nREF=${OTHER}")
    await kt(*OFFLINE, env=TOKEN)
    kept = "# mine\nexport OTHER='a b'  # kept\nREF=${OTHER}\n"
    assert Path(".env").read_text() == f"{kept}TELEGRAM_BOT_TOKEN=1:planted-secret\n"
    assert mode(".env") == 0o600

    Path("gateway.yaml").unlink()
    before, another = files(), "--secret=TELEGRAM_BOT_TOKEN=2:another-secret"
    assert ((await kt(*OFFLINE, another)).exit_code, files()) == (2, before)
    done = await kt(*OFFLINE, another, "--force", env=TOKEN)
    assert Path(".env").read_text() == f"{kept}TELEGRAM_BOT_TOKEN=2:another-secret\n"
    assert (files()[".env.bak"], mode(".env.bak")) == (before[".env"], 0o600)
    assert "  unset TELEGRAM_BOT_TOKEN\n" in done.output


async def test_a_creatures_folder_is_named_as_seen_from_the_config(kt):
    Path("my: #1").mkdir()
    Path("my: #1/config.yaml").write_text("name: Mr. Helper\ntools: [add_schedule]\n")
    assert (await kt("init", "--creature=./my: #1", "--config=bot/gateway.yaml")).exit_code == 0
    assert "creature Mr-Helper" in (await kt("check", "--config=bot/gateway.yaml")).output


@on(
    ("flags", "said"),
    [
        (["--provider=planted-secret"], "Choose from"),
        (["--provider=anthropic", "--model=m"], "ANTHROPIC_API_KEY is needed"),
        (["--provider=ollama"], "(--model)"),
        (["--provider=other", "--model=m"], "(--base-url)"),
        (["--platform=slak"], "Did you mean `slack`?"),
        (["--platform=slack"], "SLACK_BOT_TOKEN is needed"),
        (["--owner=@ana"], "not a user's id"),
        (["--owner=discord:1"], "--owner PLATFORM:ID"),
        (["--set=mdoe=webhook"], "Did you mean `mode`?"),
        (["--set=allow=ana"], "not a user's id"),
        (["--secret=planted-secret"], "NAME=value"),
        (["--secret=TELEGRAM_TOKEN=planted-secret"], "Needed: TELEGRAM_BOT_TOKEN"),
        (["--secret=TELEGRAM_BOT_TOKEN=1:planted\x1b[D"], "cannot be seen"),
        (["--creature=./gone"], "gone"),
        (["--config=."], "names the YAML file"),
    ],
)
async def test_a_bad_flag_is_explained_and_writes_nothing(flags, said, kt):
    done = await kt(*OFFLINE, *flags, env=TOKEN)
    assert (done.exit_code, files()) == (2, {})
    assert said in done.output and "planted" not in done.output


@given(
    st.text("ab \t\r\n\x1a\x85#$={}:-'\"\\é")
    | st.text(st.characters(codec="utf-8", min_codepoint=1))
)
@example("${HOME} ${A:-b} $${C} \\${D}")
def test_any_value_comes_back_from_the_env_file(tmp_path_factory, value):
    file = tmp_path_factory.getbasetemp() / "round-trip.env"
    text = with_values("ROUND_TRIP=old\n", {"ROUND_TRIP": value, "ROUND_TRIP_NEXT": "next"})
    file.write_text(text, encoding="utf-8")
    load_dotenv(file)
    assert (os.environ.pop("ROUND_TRIP"), os.environ.pop("ROUND_TRIP_NEXT")) == (value, "next")

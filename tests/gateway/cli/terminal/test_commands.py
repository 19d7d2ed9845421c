"""`kt run`, `kt resume` and `kt login` as real processes."""

import asyncio
import re
from subprocess import DEVNULL, PIPE

import pytest

from tests.emulators.models import calls, dead, fails, says
from tests.waiting import until
from tests.world import heard, unsigned

HOSTILE = "[red]a[/red] <b>b</b> \x1b]0;title\x07 \x9b2J &#27;[2J"


@pytest.mark.slow
async def test_a_script_gets_only_the_answer_to_its_prompt_and_its_piped_input(shell, model):
    model.script(
        says("Looking.") + calls("bash", command="touch made"), says(f"**Done** {HOSTILE}")
    )
    piped = "\ufeffone\r\ntwo\r\n".encode()
    done = await shell.kt("run", "@builtin/coder", "-p", "Sum up", piped=piped)
    assert unsigned(model.requests[0].messages[0][1]) == "Sum up\n\none\ntwo"
    assert done.out == "**Done** [red]a[/red] <b>b</b> \ufffd]0;title\ufffd \ufffd2J &#27;[2J\n"
    assert done.err == "bash needs approval, and was denied. `--allow bash` lets it run.\n"
    assert done.code == 0
    assert not (shell.folder / "made").exists()
    assert "ask_user" not in model.requests[0].tools


@pytest.mark.slow
async def test_a_failed_turn_prints_no_answer_and_exits_with_1(shell, model):
    model.script(fails(400, f"No luck with {model.key}"))
    done = await shell.kt("run", "worker", piped=b"hello")
    assert (done.code, done.out) == (1, "")
    assert "No luck with [redacted]" in done.err


@pytest.mark.slow
async def test_on_a_terminal_progress_goes_to_stderr_and_ctrl_c_stops_a_script(shell, model):
    model.script(calls("bash", command="touch made"), dead())
    (shell.folder / "there").mkdir()
    arguments = "run", "@builtin/coder", "-p", "go", "--allow", "ba*", "--pwd", "there"
    tty = await shell.tty(*arguments, stdout=PIPE)
    await tty.shows("✓ bash  touch made")
    tty.press("\x03")
    assert (await tty.process.stdout.read(), await tty.process.wait()) == (b"", 130)
    assert (shell.folder / "there" / "made").exists()


@pytest.mark.slow
async def test_a_conversation_streams_asks_stops_and_leaves(shell, model):
    go_on = asyncio.Event()
    model.script(
        says("# Title\n\nfirst **bold**\n\nsecond\n", go_on, f"\n{HOSTILE}"),
        calls("bash", command="echo $((6 * 7))"),
    )
    tty = await shell.tty("run", "@builtin/coder")
    await tty.shows("Ctrl-D leaves")
    tty.enter("hello")
    await tty.shows("second")
    assert "first bold" in tty.text
    go_on.set()
    await tty.shows("[red]a[/red] <b>b</b> \ufffd]0;title")
    assert not re.search(r"\x1b\]|\x9b|\x1b\[2J", tty.raw)

    tty.enter("compute")
    await tty.shows("echo $((6 * 7))")
    await tty.shows("Allow bash?")
    tty.enter("y")
    await tty.shows("got 42")

    model.script(says("Thinking", asyncio.Event()))
    tty.enter("ponder")
    await tty.shows("Thinking")
    tty.press("\x03")
    await tty.shows("Stopped.")
    await until(lambda: model.hangups == 1)
    tty.press("\x04")
    await tty.shows("To go on: kt resume ")
    assert await tty.process.wait() == 0


@pytest.mark.slow
async def test_a_killed_turn_is_finished_by_resume_which_only_one_terminal_can(shell, model):
    (shell.folder / "there").mkdir()
    model.script(says("An interim word.") + calls("whoami"), dead())
    killed = await shell.start("run", "worker", "-p", "begin", "--pwd", "there", stdin=DEVNULL)
    await until(lambda: len(model.requests) == 2, timeout=60)
    killed.kill()
    await killed.wait()

    model.script(calls("whoami"))
    tty = await shell.tty("resume", "--last", "--mode", "plain")
    for text in ("> begin", "An interim word.", "✓ whoami", "cut off", "got local there"):
        await tty.shows(text)
    assert tty.text.count("An interim word.") == 1
    assert "\x1b" not in tty.raw

    second = await shell.kt("resume", "--last", "-p", "me too")
    assert second.code == 1
    assert "is open in another terminal" in second.err
    tty.enter("more")
    await tty.shows("re more")
    assert "me too" not in heard(model.requests[-1])
    tty.press("\x04")
    assert await tty.process.wait() == 0


async def test_a_key_is_typed_unseen(shell):
    tty = await shell.tty("login", "openai")
    await tty.shows("API key for openai: ")  # the space comes once echoing is off
    tty.enter("sk-typed-0123456789")
    await tty.shows("is stored")
    assert "sk-typed" not in tty.raw


@pytest.mark.slow
async def test_a_creatures_own_command_is_answered_with_no_model(shell, model):
    (own := shell.folder / "own").mkdir()
    (own / "config.yaml").write_text("commands: {here: {module: code.py, owners_only: true}}")
    (own / "code.py").write_text(
        "def here(args, context):\n 'Here'\n return context.platform + args"
    )
    done = await shell.kt("run", "./own", "-p", "/here !")
    assert (done.code, done.out, done.err, model.requests) == (0, "terminal!\n", "", [])

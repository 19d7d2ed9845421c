"""The child process, given calls from the standard library in place of a parser."""

import asyncio
import os
import time
from functools import partial

import psutil
import pytest

from kt_engine.tools.documents import workers
from kt_engine.tools.documents.reader import read_document
from kt_engine.tools.documents.records import ParsedDocument, TooLargeError
from kt_engine.tools.documents.workers import in_child
from tests.documents import word
from tests.waiting import until


@pytest.fixture
async def child(monkeypatch):
    """A new child that has read one file, and will be given the next."""
    monkeypatch.setenv("BOT_TOKEN", "secret")
    monkeypatch.setattr(workers, "_idle", {})
    await read_document(word("One"), "a.docx")
    (started,) = workers._idle
    yield psutil.Process(started.process.pid)
    started.close()


async def test_a_child_has_no_secrets_serves_several_files_and_ends_when_idle(child, monkeypatch):
    assert "BOT_TOKEN" not in child.environ()
    assert child.nice() == min(os.nice(0) + 10, 19)
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0.05)
    assert (await read_document(word("Two"), "a.docx")).text == "Two"
    await until(lambda: not child.is_running())


async def test_a_slow_file_holds_up_no_other_and_cancelling_ends_it(child):
    slow = asyncio.create_task(in_child(partial(time.sleep, 40), ParsedDocument))
    await until(lambda: not workers._idle)
    assert (await read_document(word("Two"), "a.docx")).text == "Two"
    assert child.is_running()
    slow.cancel()
    async with asyncio.timeout(5):
        await until(lambda: not child.is_running())


async def test_memory_and_time_are_limited(child):
    with pytest.raises(TooLargeError, match="memory"):
        await in_child(partial(bytes, 2**31), ParsedDocument)
    with pytest.raises(TooLargeError, match=r"limit of 0\.1 s"):
        await in_child(partial(time.sleep, 40), ParsedDocument, 0.1)
    assert not child.is_running()

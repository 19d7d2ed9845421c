import base64
import io
import random

import pytest
from PIL import Image

from kt_adapters import Limits
from tests.documents import SCAN, pages
from tests.emulators.platform import File
from tests.emulators.slack import Slack
from tests.emulators.transcriber import Transcriber
from tests.samples import VOICE, pdf
from tests.waiting import until
from tests.world import heard


async def test_a_voice_note_is_transcribed_or_its_sender_told(world, model):
    await world.start()
    assert "not set up to listen" in await world.dm(world.ben, "", files=[VOICE])
    async with Transcriber() as ears:
        settings = {"base_url": f"{ears.url}/v1", "model": "ears", "api_key": "key"}
        await world.start(transcription=settings)
        assert await world.dm(world.ben, "", files=[VOICE]) == "re milk"
        ears.status = 500
        assert "transcription failed" in await world.dm(world.ben, "", files=[VOICE])
    await world.settled()
    [request] = model.requests
    assert "OggS" not in heard(request)


async def test_a_pdf_is_read_and_other_bytes_stay_out_of_the_prompt(world, model):
    await world.start()
    report = File("report.pdf", "application/pdf", pdf("Profit doubled"))
    assert await world.dm(world.ben, "", files=[report]) == "re doubled"
    await world.dm(world.ben, "", files=[File("../../a.bin", "text/plain", b"\0\1binary")])
    assert "binary" not in heard(model.requests[1])
    assert len(list(world.folder.glob("data/workspaces/*/files/*/*a.bin"))) == 1


async def test_a_long_pdf_says_what_is_missing_and_its_scans_are_shown(world, model):
    await world.start()
    data = pages("Typed", SCAN, *["word " * 2500] * 4)
    await world.dm(world.ben, "", files=[File("a.pdf", "application/pdf", data)])
    [request] = model.requests
    assert "pages 5 to 6 of 6" in heard(request) and "page=5" in heard(request)
    assert "It reads" not in heard(request)
    assert len(request.pictures) == 1


@pytest.mark.parametrize("name, mime", [("a.pdf", "application/pdf"), ("a.png", "image/png")])
async def test_a_damaged_file_gets_a_notice_and_its_text_an_answer(world, chat, model, name, mime):
    await world.start()
    data = b"%PDF-1.4 torn" if "pdf" in mime else b"torn"
    assert "damaged" in await world.dm(world.ben, "see", files=[File(name, mime, data)])
    await world.shows(chat.dm(world.ben), "re ")
    assert "is missing" in heard(model.requests[0])


@pytest.mark.parametrize("stated", [{"file_size": 2**21}, {}])
async def test_a_file_over_the_limit_is_refused_and_the_next_message_answered(
    world, chat, model, monkeypatch, stated
):
    await world.start()
    monkeypatch.setattr(world.accounts["telegram"].adapter, "limits", Limits(4096, download=2**20))
    video = chat._media(File("film.mp4", "video/mp4", bytes(2**21)), "video")["video"]
    del video["file_size"]
    chat.send(world.ben, dm := chat.dm(world.ben), video=video | stated)
    await chat.say(world.ben, dm, "hello?")
    await world.shows(dm, "re hello?")
    assert "limit of 1 MB" in chat.texts(dm)[0]
    assert not list(world.folder.glob("data/workspaces/*/files/*"))

    await world.settled()
    tries = sum(call.kind == "getFile" for call in chat.calls)
    await world.start()  # with the usual limit, which the video is within
    assert await world.dm(world.ben, "again") == "re again"
    assert sum(call.kind == "getFile" for call in chat.calls) == tries == (not stated)


@pytest.mark.slow
async def test_a_large_photo_is_shrunk_before_it_enters_history(world, model):
    noise = Image.frombytes("RGB", (2100, 1100), random.Random(0).randbytes(2100 * 1100 * 3))
    noise.save(data := io.BytesIO(), "PNG")
    await world.start()
    await world.dm(world.ben, "see", files=[File("big.png", "image/png", data.getvalue())])
    [(_, encoded)] = model.requests[0].pictures
    assert len(encoded) < 5_000_000 < len(data.getvalue())
    assert Image.open(io.BytesIO(base64.b64decode(encoded))).width == 2000


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_sign_in_page_is_not_taken_for_the_file(world, chat, model):
    await world.start()
    await until(lambda: chat.connected)
    chat.scopes.remove("files:read")
    assert "files:read" in await world.dm(world.ben, "", files=[File("a.txt", "text/plain", b"a")])
    assert not model.requests

import pytest
from aiohttp import web

from tests.emulators.models import calls, says
from tests.emulators.platform import File
from tests.emulators.server import Server
from tests.examples.helpers import follow
from tests.gateway.schedules.helpers import travel
from tests.world import heard, results

pytestmark = pytest.mark.sqlite

VOICE = File("voice.ogg", "audio/ogg", b"OggS some sound")
SPOKEN = "I am allergic to walnuts. And remind me on Friday to book the dentist."


class Speech(Server):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.app.router.add_post("/v1/audio/transcriptions", self._transcribe)

    async def _transcribe(self, request):
        form = await request.post()
        sound = form["file"].file.read()
        self.requests.append((request.headers["Authorization"], form["model"], sound))
        return web.json_response({"text": SPOKEN})


@pytest.fixture
async def speech(serve, world, chat):
    travel(world, "2027-03-01T06:50Z")
    chat.now = world.clock.now
    async with Speech() as speech:
        await serve(
            "personal",
            speech_url=f"{speech.url}/v1",
            TELEGRAM_BOT_TOKEN=chat.token,
            TIMEZONE="Europe/Berlin",
            SPEECH_API_KEY="key-for-speech",
        )
        yield speech


@pytest.mark.slow
async def test_a_voice_note_leaves_a_note_and_a_reminder_that_last(speech, world, chat, model):
    dm = chat.dm(world.owner)
    follow(
        model,
        calls("remember", key="allergies", text="Allergic to walnuts")
        + calls("add_schedule", when="friday 09:00", text="Book the dentist"),
        says("Noted, and set for Friday at 09:00."),
        says("Not that cake."),
    )
    await chat.say(world.ben, chat.dm(world.ben), "Hello?")
    await chat.say(world.owner, dm, "", files=[VOICE])
    await world.shows(dm, "Noted")
    assert speech.requests == [("Bearer key-for-speech", "whisper-1", VOICE.data)]
    first, second = model.requests
    assert SPOKEN in heard(first) and "Mon 2027-03-01 07:5" in heard(first)
    assert "You are a helpful assistant" in first.system and "for one person" in first.system
    assert "Fri 2027-03-05 09:00 CET" in results(second)[1]

    await world.command(world.owner, dm, "new")
    await world.at_rest()
    await world.start()
    await chat.say(world.owner, dm, "Can I have the carrot cake?")
    await world.shows(dm, "Not that cake.")
    [asked] = model.requests[2:]
    assert "Allergic to walnuts" in heard(asked)

    assert "Book the dentist" not in chat.texts(dm)
    travel(world, "2027-03-05T08:00:01Z")
    await world.shows(dm, "Book the dentist")
    assert len(model.requests) == 3 and chat.texts(chat.dm(world.ben)) == []

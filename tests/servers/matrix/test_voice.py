import pytest

from tests.emulators.media import BEEP, MediaApi
from tests.emulators.platform import File
from tests.waiting import until


async def test_a_voice_note_gets_an_encrypted_voice_message(world, chat):
    async with MediaApi() as media:
        await world.start(transcription=media.config(), speech=media.config())
        assert await world.dm(world.ben, "", files=[File("a.ogg", "audio/ogg", BEEP)]) == "re milk"
        [note] = await until(lambda: chat.seen(chat.dm(world.ben))[1:])
    assert note.files[0].data == BEEP and note.voice_seconds == pytest.approx(1, abs=0.01)

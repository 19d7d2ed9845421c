"""An OpenAI-compatible endpoint for speech to text."""

from aiohttp import web

from tests.emulators.server import Server
from tests.samples import VOICE


class Transcriber(Server):
    def __init__(self):
        super().__init__()
        self.status = 200
        self.app.router.add_post("/v1/audio/transcriptions", self._transcribe)

    async def _transcribe(self, request):
        form = await request.post()
        assert (request.headers["Authorization"], form["model"]) == ("Bearer key", "ears")
        assert form["file"].filename.endswith(".ogg") and form["file"].file.read() == VOICE.data
        return web.json_response({"text": "buy milk"}, status=self.status)

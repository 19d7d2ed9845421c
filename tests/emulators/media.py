"""OpenAI's endpoints for speech to text, text to speech and images."""

import base64
import io
from pathlib import Path

from aiohttp import web
from PIL import Image

from tests.emulators.platform import Hold
from tests.emulators.server import Server

BEEP = Path(__file__).with_name("beep.ogg").read_bytes()
"""Half a second of a tone and half of silence, encoded by libopus."""

Image.new("RGB", (8, 8), "teal").save(_png := io.BytesIO(), "PNG")
PICTURE = _png.getvalue()


def error(status, message):
    return web.json_response({"error": {"message": message}}, status=status)


class MediaApi(Server):
    key = "fake-media-key"

    def __init__(self):
        super().__init__()
        self.spoken, self.drawn = [], []
        self.faults = {"speech": [], "transcriptions": [], "generations": []}
        """For the next calls of each kind: a response to give instead, or a `Hold`."""
        self.app.middlewares.append(self._guard)
        self.app.router.add_post("/v1/audio/transcriptions", self._transcriptions)
        self.app.router.add_post("/v1/audio/speech", self._speech)
        self.app.router.add_post("/v1/images/generations", self._generations)

    def config(self, model="m", **keys):
        return {"base_url": f"{self.url}/v1", "model": model, "api_key": self.key, **keys}

    @web.middleware
    async def _guard(self, request, handler):
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return error(401, "Incorrect API key provided")
        faults = self.faults.get(request.path.rpartition("/")[2])
        fault = faults.pop(0) if faults else None
        if isinstance(fault, Hold):
            fault.reached.set()
            await fault.release.wait()
        return fault if isinstance(fault, web.Response) else await handler(request)

    async def _transcriptions(self, request):
        form = await request.post()
        form["file"].file.close()
        if not form["file"].filename.endswith((".ogg", ".wav")):
            return error(400, "Invalid file format")
        return web.json_response({"text": "buy milk", "usage": {"type": "duration", "seconds": 30}})

    async def _speech(self, request):
        body = await request.json()
        if not (body.get("voice") and 0 < len(body["input"]) <= 4096):
            self.violations.append(body)
        self.spoken.append(body["input"])
        return web.Response(body=BEEP if body.get("response_format") == "opus" else b"ID3")

    async def _generations(self, request):
        body = await request.json()
        is_gpt = body["model"].startswith("gpt-image")
        if "prompt" not in body:
            return error(400, "Missing required parameter: 'prompt'.")
        if is_gpt and "response_format" in body:
            return error(400, "Unknown parameter: 'response_format'.")
        self.drawn.append(body["prompt"])
        answer = {"created": 1, "data": [{"url": f"{self.url}/picture.png"}]}
        if is_gpt or body.get("response_format") == "b64_json":
            answer["data"] = [{"b64_json": base64.b64encode(PICTURE).decode()}]
        if is_gpt:
            details = {"text_tokens": 10, "image_tokens": 0}
            usage = {"input_tokens": 10, "output_tokens": 272, "total_tokens": 282}
            answer["usage"] = usage | {"input_tokens_details": details}
        return web.json_response(answer)

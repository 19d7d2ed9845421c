"""Servers of the Chat Completions API that also say how large their context is."""

from aiohttp import web

from tests.emulators.models.chat import ChatApi


class _Listing(ChatApi):
    window = 32_768

    def __init__(self, model="test-model"):
        super().__init__(model)
        self.app.router.add_get("/v1/models", self._list)

    def card(self):
        return {}

    async def _list(self, http):
        if self.key and http.headers.get("Authorization") != f"Bearer {self.key}":
            raise web.HTTPUnauthorized
        entry = {"id": self.model, "object": "model", **self.card()}
        return web.json_response({"object": "list", "data": [entry]})


class Vllm(_Listing):
    def card(self):
        return {"max_model_len": self.window}


class OpenRouter(_Listing):
    def card(self):
        return {"context_length": self.window}


class LlamaCpp(_Listing):
    def __init__(self):
        super().__init__()
        self.app.router.add_get("/props", self._props)

    def card(self):
        return {"meta": {"n_ctx_train": 131_072}}

    async def _props(self, _):
        return web.json_response({"default_generation_settings": {"n_ctx": self.window}})


class Ollama(_Listing):
    """A model is loaded by its first call, or by a request to generate that has no prompt."""

    key = None

    def __init__(self):
        super().__init__("test-model:latest")
        self.app.router.add_get("/api/ps", self._running)
        self.app.router.add_post("/api/show", self._show)
        self.app.router.add_post("/api/generate", self._load)
        self.loads = 0

    def loaded(self):
        return {"name": self.model, "model": self.model, "context_length": self.window}

    def parameters(self):
        return "temperature 0.7"

    async def _load(self, http):
        if (await http.json()).get("prompt"):
            self.violations.append("Only loading a model is emulated.")
        self.loads += 1
        return web.json_response({"model": self.model, "response": "", "done": True})

    async def _running(self, _):
        is_loaded = self.requests or self.loads
        return web.json_response({"models": [self.loaded()] if is_loaded else []})

    async def _show(self, _):
        trained = {"llama.context_length": 131_072}
        return web.json_response({"parameters": self.parameters(), "model_info": trained})


class OldOllama(Ollama):
    """Its /api/ps has no `context_length`, and its Modelfile sets one."""

    def loaded(self):
        return {"name": self.model, "model": self.model}

    def parameters(self):
        return f"temperature 0.7\nnum_ctx {self.window}"

"""Well-known providers: how each is spoken to, and where. Their model ids are theirs to list."""

from collections.abc import Collection
from dataclasses import dataclass

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.models.keys import KEY_VARIABLES


@dataclass(frozen=True, slots=True)
class Preset:
    provider: str
    key_variable: str
    base_url: str | None = None
    is_local: bool = False
    """Whether it is a server of the user's own, which may be anywhere and need no key."""


PRESETS = {
    "openai": Preset("openai", KEY_VARIABLES["openai"]),
    "anthropic": Preset("anthropic", KEY_VARIABLES["anthropic"]),
    "gemini": Preset(
        "openai", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"
    ),
    "openrouter": Preset("openai", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "deepseek": Preset("openai", "DEEPSEEK_API_KEY", "https://api.deepseek.com"),
    "ollama": Preset("openai", "OLLAMA_API_KEY", "http://localhost:11434/v1", is_local=True),
    "vllm": Preset("openai", "VLLM_API_KEY", "http://localhost:8000/v1", is_local=True),
}


def provider_name(text: str, known: Collection[str]) -> str:
    """What is wrong is not repeated: it may be a key, pasted in the wrong place."""
    if (name := text.strip().lower()) not in known:
        raise ConfigError(f"there is no such provider. {nearest(name, known)}")
    return name

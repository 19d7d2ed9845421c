"""What OpenAI's two APIs share."""

import hashlib

from kt_engine.models.exchange import Json
from kt_engine.models.messages import ToolSchema, Usage
from kt_engine.models.model import ModelRequest


def function(tool: ToolSchema) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def cache_key(request: ModelRequest) -> str | None:
    """Hashed, because the API limits its length and has no need to know our names."""
    key = request.cache_key
    return hashlib.sha256(key.encode()).hexdigest()[:32] if key else None


def usage(figures: Json, prompt: str, completion: str) -> Usage:
    details = figures.get(f"{prompt}_details") or {}
    cost = figures.get("cost")  # from routers
    sent, total = figures.get(prompt) or 0, figures.get("total_tokens") or 0
    return Usage(
        prompt_tokens=sent,
        # Gemini counts its thinking in the total alone, and bills it as output.
        completion_tokens=max(figures.get(completion) or 0, total - sent if total else 0),
        cached_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        usd=cost if isinstance(cost, int | float) else 0.0,
    )

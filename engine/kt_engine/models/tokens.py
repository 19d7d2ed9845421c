"""Estimates of tokens. No tokenizer fits every model, so the provider's own count corrects them."""

import json
from collections.abc import Iterable

from kt_engine.models.messages import AssistantMessage, Context, ModelMessage, UserMessage

_PER_MESSAGE = 8
_PER_IMAGE = 1000


def tokens_in(text: str) -> int:
    """About four characters to a token in English, and one in Chinese."""
    further_bytes = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return int(len(text) / 3.8 + further_bytes * 0.35)


def message_tokens(message: ModelMessage) -> int:
    tokens = _PER_MESSAGE + tokens_in(message.text)
    if isinstance(message, AssistantMessage):
        return tokens + sum(2 * _PER_MESSAGE + tokens_in(c.arguments) for c in message.calls)
    if isinstance(message, UserMessage):
        tokens += sum(map(tokens_in, (message.heading, message.records, message.signature)))
    return tokens + _PER_IMAGE * len(message.images)


def history_tokens(messages: Iterable[ModelMessage]) -> int:
    return sum(map(message_tokens, messages))


def context_tokens(context: Context) -> int:
    tools = (tool.name + tool.description + json.dumps(tool.parameters) for tool in context.tools)
    return tokens_in(context.system) + sum(2 * _PER_MESSAGE + tokens_in(tool) for tool in tools)


def clipped(text: str, tokens: int) -> str:
    """Both ends are kept, since errors and questions come last."""
    if (whole := tokens_in(text)) <= tokens:
        return text
    keep, head, tail = len(text), text, ""
    while keep and whole > tokens - 20:  # its ends may be denser than its middle
        keep = max(keep * (tokens - 20) // (whole + 1), 0)
        head, tail = text[: keep - keep // 4], text[len(text) - keep // 4 :]
        whole = tokens_in(head) + tokens_in(tail)
    return f"{head}\n[{len(text) - keep} characters are left out here, for lack of room.]\n{tail}"

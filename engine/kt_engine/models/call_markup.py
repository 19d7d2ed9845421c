"""Finding and reading tool calls that a model wrote in its text."""

import json
import re
from collections.abc import Sequence
from typing import Any

from kt_engine.models.messages import CallId, ToolCall, ToolSchema

TAGS = ("<tool_call>", "<function=")

_OPENING = re.compile(r"\s*(?:`{1,3}\w*)?")
_FENCE = re.compile(r"```\w*")
_CODE_OR_TAG = re.compile(
    r"(```+|~~~+).*?(?:\1|\Z)|(``?)[^\n]*?\2|^(?:>| {4})[^\n]*"
    r"|(?P<tag><tool_call>\s*(?:[{<\[]|\w+[(<\n]|\Z)|<function=[^<>\s]+>\s*(?:[{<]|\Z))",
    re.DOTALL | re.MULTILINE,
)
_CLOSER = re.compile(r"</tool_call>|</function>")
_TAGGED = re.compile(r"\s*(?:<tool_call>(.*?)</tool_call>|(<function=.*?</function>))", re.DOTALL)
_FUNCTION = re.compile(r"<function=([^>\s]+)>(.*)</function>", re.DOTALL)
_PARAMETER = re.compile(r"\s*<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_CALL_KEYS = ({"name", "arguments"}, {"name", "parameters"})


def may_be_all_call(start: str, tools: Sequence[ToolSchema]) -> bool:
    """Whether an answer that starts so could be a call and nothing else."""
    if (head := _head(start))[:1] not in ("", "<", "{"):
        return False
    openers = (*TAGS, '{"arguments":', *_json_openers(tools))
    return any(head.startswith(opener) or opener.startswith(head) for opener in openers)


def find_attempt(text: str, tools: Sequence[ToolSchema]) -> tuple[str, str] | None:
    """Split an answer into prose and an attempt at a call. None if it at most quotes one."""
    body = text.strip()
    if (fenced := _fenced(body)) is not None:
        body = fenced.strip()
    if body.startswith("{"):
        return ("", body) if _is_json_attempt(body, tools) else None
    if fenced is not None and not body.startswith(TAGS):
        return None
    if not any(tag in body for tag in TAGS):  # far quicker than the pattern, in a long answer
        return None
    start = next((m.start() for m in _CODE_OR_TAG.finditer(body) if m["tag"]), None)
    if start is None:
        return None
    prose, markup = body[:start], body[start:]
    *closed, after = _CLOSER.split(markup)
    if closed and after and not after.lstrip().startswith(TAGS) and (prose or after[0] != "\n"):
        return None  # the prose goes on around it
    return prose.rstrip(), markup


def read_calls(markup: str, tools: Sequence[ToolSchema]) -> tuple[ToolCall, ...]:
    """All of them, or none if any is malformed or names a tool that is not offered."""
    offered = {tool.name: tool for tool in tools}
    try:
        bodies = [markup] if markup.startswith("{") else [a or b for a, b in _all(_TAGGED, markup)]
        calls = [_read(body.strip(), offered) for body in bodies]
    except (ValueError, LookupError, TypeError, RecursionError):
        return ()
    return tuple(ToolCall(CallId(f"text{n:05}"), *call) for n, call in enumerate(calls))


def _fenced(text: str) -> str | None:
    """What is inside, if the text is one code block and no more. It need not be closed."""
    if not (fence := _FENCE.match(text)):
        return None
    inside = text[fence.end() :].removesuffix("```")
    return None if "\n```" in inside else inside


def _read(body: str, offered: dict[str, ToolSchema]) -> tuple[str, str]:
    if function := _FUNCTION.fullmatch(body):
        name, inner = function[1], function[2].strip()
        arguments: Any = inner  # JSON, unless it is written as parameters
        if not inner.startswith("{"):
            pairs = _all(_PARAMETER, inner)
            arguments = {key: _typed(value, key, offered[name]) for key, value in pairs}
    else:
        call = json.loads(body, strict=False)
        name, arguments = call["name"], call["arguments" if "arguments" in call else "parameters"]
    if isinstance(arguments, str):
        arguments = json.loads(arguments, strict=False)
    if not isinstance(arguments, dict):
        raise TypeError(arguments)
    return offered[name].name, json.dumps(arguments, ensure_ascii=False)


def _all(pattern: re.Pattern[str], text: str) -> list[tuple[str, ...]]:
    """The groups of each match, which together must make up the whole text."""
    found, position = [], 0
    while match := pattern.match(text, position):
        found.append(match.groups(""))
        position = match.end()
    if text[position:].strip():
        raise ValueError(text)
    return found


def _typed(value: str, key: str, tool: ToolSchema) -> object:
    """XML has only text, so the schema decides whether `007` or `true` is a string."""
    properties: Any = tool.parameters.get("properties", {})
    schema = properties.get(key)
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if any(isinstance(o, dict) and "string" in o.get("type", ()) for o in options):
        return value
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return value


def _is_json_attempt(body: str, tools: Sequence[ToolSchema]) -> bool:
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(body)
    except (ValueError, RecursionError):
        has_arguments = '"arguments"' in body or '"parameters"' in body
        return has_arguments and _head(body).startswith(_json_openers(tools))
    prose_follows = body[end:].lstrip()[:1] not in ("", "{", "}")
    names_a_tool = any(value.get("name") == tool.name for tool in tools)
    return names_a_tool and set(value) in _CALL_KEYS and not prose_follows


def _json_openers(tools: Sequence[ToolSchema]) -> tuple[str, ...]:
    return tuple(f'{{"name":"{tool.name}"' for tool in tools)


def _head(text: str) -> str:
    """How it starts, without a fence or white space."""
    return "".join(_OPENING.sub("", text[:200], count=1).split())

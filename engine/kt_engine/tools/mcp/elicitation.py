"""A server's request for input, as questions in the chat: one for each field of its form."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import mcp_types as types
from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
from jsonschema.exceptions import best_match  # type: ignore[import-untyped]

from kt_engine.session.outputs import Choice
from kt_engine.tools.tool import ToolContext, ToolError, Wait
from kt_engine.util.text import redact

ANSWER_SECONDS = 1800
_MOST_FIELDS = 20
_MOST_BUTTONS = 8
_TRIES = 3
_DECLINE, _SKIP = "decline", "skip"
_YES_OR_NO = {"Yes": True, "No": False}
_SCHEMA_KEYS = ("type", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")

Ask = Callable[[Wait], Awaitable[str | None]]
"""Puts a question, and returns the answer, or None if none came."""


class UnansweredError(ToolError):
    """The form could not be filled in. The message tells the model why."""


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    schema: Mapping[str, Any]
    required: bool

    @property
    def options(self) -> dict[str, object]:
        """Its choices by their labels, in each of the ways that the protocol has for them."""
        if self.schema.get("type") == "boolean":
            return {**_YES_OR_NO}
        one = self.schema.get("items", self.schema)
        if titled := one.get("oneOf") or one.get("anyOf"):
            return {str(each.get("title", each["const"])): each["const"] for each in titled}
        values = one.get("enum", [])
        return dict(zip(map(str, one.get("enumNames", values)), values, strict=False))

    @property
    def takes_several(self) -> bool:
        return self.schema.get("type") == "array"

    @property
    def may_skip(self) -> bool:
        return not self.required or "default" in self.schema

    @property
    def wording(self) -> list[str]:
        title, about = self.schema.get("title") or self.name, self.schema.get("description")
        lines = [_as_text(f"{title}: {about}" if about else title)]
        if self.options and self.schema.get("type") != "boolean":
            numbered = enumerate(self.options, 1)
            lines.append("\n".join(f"{number}. {_as_text(label)}" for number, label in numbered))
        if self.takes_several:
            lines.append("Choose any, with commas between them.")
        if "default" in self.schema:
            lines.append(f"If you skip it: {_as_text(self.schema['default'])}")
        return lines

    def read(self, text: str) -> object:
        """Returns the value that an answer stands for. Raises `ValueError` with the fault."""
        value: object = text
        if self.takes_several:
            value = [self._chosen(part.strip()) for part in text.split(",") if part.strip()]
        elif self.options:
            value = self._chosen(text)
        elif self.schema.get("type") in ("number", "integer"):
            if not re.fullmatch(r"-?\d{1,15}(\.\d{1,15})?", text):
                raise ValueError("write a number, such as 12 or 3.5")
            value = float(text) if "." in text else int(text)
        limits = {key: self.schema[key] for key in _SCHEMA_KEYS if key in self.schema}
        if error := best_match(Draft202012Validator(limits).iter_errors(value)):
            raise ValueError(error.message)
        return value

    def _chosen(self, text: str) -> object:
        """A button says `#2`. A bare number is a position only if no choice is spelled so."""
        numbered = {str(number): value for number, value in enumerate(self.options.values(), 1)}
        known = numbered | {str(value).casefold(): value for value in self.options.values()}
        known |= {label.casefold(): value for label, value in self.options.items()}
        known |= {f"#{number}": value for number, value in numbered.items()}
        with suppress(KeyError):
            return known[text.casefold()]
        raise ValueError("that is not one of the choices")


class FormFiller:
    """Fills in the forms of one call, by asking the person whom the turn is for."""

    def __init__(self, server: str, context: ToolContext, ask: Ask) -> None:
        self._server = server
        self._context = context
        self._ask = ask
        self._numbers = count(1)

    async def fill_in(self, form: types.ElicitRequestFormParams) -> types.ElicitResult:
        """Raises `UnansweredError` if no one can be asked, or no usable answer comes."""
        if not self._context.address or self._context.sender.kind != "person":
            raise self._unanswered(form, "there is no one here to ask")
        properties = form.requested_schema.get("properties", {})
        if len(properties) > _MOST_FIELDS:
            raise self._unanswered(form, f"a chat can take at most {_MOST_FIELDS} fields")
        required = form.requested_schema.get("required", [])
        fields = [_Field(name, schema, name in required) for name, schema in properties.items()]
        lead = f"`{self._server}` asks: {_as_text(form.message)}"
        content: dict[str, Any] = {}
        # A form with no fields asks only for a yes or a no.
        for field in fields or [_Field("Go on?", {"type": "boolean"}, required=True)]:
            if (answer := await self._answer(form, field, lead)) is None:
                return types.ElicitResult(action="decline")
            content |= answer
            lead = ""
        if fields:
            return types.ElicitResult(action="accept", content=content)
        agreed = all(content.values())
        return types.ElicitResult(action="accept" if agreed else "decline", content={})

    async def _answer(
        self, form: types.ElicitRequestFormParams, field: _Field, lead: str
    ) -> dict[str, object] | None:
        """Returns what the field adds to the form, or None if they decline the whole form."""
        for _ in range(_TRIES):
            number = next(self._numbers)
            if (said := await self._ask(self._question(field, lead, number))) is None:
                raise self._unanswered(form, "no answer came")
            text = said.removeprefix(f"q{number}:")
            if text.casefold() == _DECLINE:
                return None
            if text.casefold() == _SKIP and field.may_skip:
                return {field.name: field.schema["default"]} if "default" in field.schema else {}
            try:
                if re.match(r"q\d+:", text):
                    raise ValueError("that button was for an earlier question")
                return {field.name: field.read(text)}
            except ValueError as error:
                lead = f"I cannot use that: {_as_text(error)}."
        raise self._unanswered(form, f"their answers did not fit. The last was: {said}")

    def _question(self, field: _Field, lead: str, number: int) -> Wait:
        labels = [] if field.takes_several or len(field.options) > _MOST_BUTTONS else field.options
        buttons = {label[:70]: f"#{position}" for position, label in enumerate(labels, 1)}
        buttons |= {"Skip": _SKIP} if field.may_skip else {}
        buttons |= {"Decline": _DECLINE}
        ticket, journal = self._context.ticket, self._context.engine.journal
        lines = [lead, *field.wording]
        if journal and journal.session.parent:  # A message would go to its parent instead.
            lines.append(f"To answer in words, reply with `!answer {ticket}` before them.")
        choices = (Choice(k, f"/answer {ticket} q{number}:{v}") for k, v in buttons.items())
        return Wait(ANSWER_SECONDS, "\n\n".join(filter(None, lines)), tuple(choices))

    def _unanswered(self, form: types.ElicitRequestFormParams, why: str) -> UnansweredError:
        question = json.dumps(form.message[:500], ensure_ascii=False)
        return UnansweredError(f"MCP server {self._server} asked the user {question}, but {why}.")


def _as_text(value: object) -> str:
    """Escapes a server's words, so that they cannot be markup."""
    text = " ".join(redact(str(value)).split())[:1500]
    return re.sub(r"[\\`*_~|<>\[\]#&@]", r"\\\g<0>", text)

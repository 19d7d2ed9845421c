"""Checks recorded exchanges against an OpenAPI 3.1 spec."""

import json
import re
from contextlib import suppress

from tests.specs import schema
from tests.specs.service import Problem

STREAM = "text/event-stream"


class OpenApi:
    """`prefix` is the part of each recorded path that the spec's paths leave out."""

    def __init__(self, spec, prefix="", *, one_of_as_any_of=False):
        self._spec = spec
        self._root = (schema.OneOfAsAnyOf if one_of_as_any_of else schema.Strict)(spec)
        self._patterns = {
            path: re.compile(re.escape(prefix) + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path))
            for path in sorted(spec["paths"], key=lambda path: path.count("{"))
        }

    def check(self, exchanges):
        for exchange in exchanges:
            yield from self._check(exchange)

    def problems(self, part, value, where, test=""):
        """Check a value against a schema, whose references are to the spec."""
        return schema.problems(self._root.evolve(schema=part), value, where, test)

    def _check(self, exchange):
        method = exchange.method.lower()
        for path, pattern in self._patterns.items():
            item = self._spec["paths"][path]
            if method in item and (match := pattern.fullmatch(exchange.path)):
                name, operation = f"{exchange.method} {path}", item[method]
                declared = [*item.get("parameters", ()), *operation.get("parameters", ())]
                yield from self._parameters(name, declared, match.groupdict(), exchange)
                yield from self._request(f"{name} request", operation, exchange)
                if exchange.status and not exchange.malformed:
                    yield from self._answer(f"{name} answer {exchange.status}", operation, exchange)
                return
        yield Problem(f"{exchange.method} {exchange.path}", "is not in the spec", exchange.test)

    def _parameters(self, name, declared, in_path, exchange):
        declared = {each["name"]: each for each in map(self._resolved, declared)}
        given = in_path | exchange.query
        for key, each in declared.items():
            if each["in"] == "query" and each.get("required") and key not in given:
                yield Problem(f"{name} parameter {key}", "is required", exchange.test)
        for key, text in given.items():
            where = f"{name} parameter {key}"
            if key not in declared:
                yield Problem(where, "is not in the spec", exchange.test)
                continue
            # A URL holds only text, which may stand for a number or a boolean.
            part = declared[key]["schema"]
            if any(self.problems(part, text, where)):
                yield from self.problems(part, _parsed(text), where, exchange.test)

    def _request(self, where, operation, exchange):
        body = self._resolved(operation.get("requestBody", {}))
        content = body.get("content", {})
        if not exchange.request_type:
            if body.get("required"):
                yield Problem(where, "has no body", exchange.test)
        elif exchange.request_type not in content:
            yield Problem(where, f"{exchange.request_type} is not in the spec", exchange.test)
        else:
            part = content[exchange.request_type].get("schema", {})
            yield from self.problems(part, exchange.request, where, exchange.test)

    def _answer(self, where, operation, exchange):
        answers = {str(status): each for status, each in operation["responses"].items()}
        keys = (str(exchange.status), f"{exchange.status // 100}XX", "default")
        answer = next((answers[key] for key in keys if key in answers), None)
        if answer is None:
            yield Problem(where, "the status is not in the spec", exchange.test)
            return
        content = self._resolved(answer).get("content", {})
        if not content and not exchange.answer:
            return
        if exchange.answer_type not in content:
            yield Problem(where, f"{exchange.answer_type} is not in the spec", exchange.test)
            return
        part = content[exchange.answer_type].get("schema", {})
        for text in exchange.events() if exchange.answer_type == STREAM else [exchange.answer]:
            if text != "[DONE]":
                yield from self.problems(part, _parsed(text), where, exchange.test)

    def _resolved(self, item):
        if "$ref" not in item:
            return item
        found = self._spec
        for key in item["$ref"].split("/")[1:]:
            found = found[key]
        return found


def _parsed(text):
    with suppress(ValueError):
        return json.loads(text)
    return text

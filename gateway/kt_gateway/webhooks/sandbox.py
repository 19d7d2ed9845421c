"""Jinja, made to suit JSON from outside.

In stock Jinja `alert.values` and `issue.title` may find methods of `dict` and `str`. Here a dot
finds only data, unless it is called, and whatever is missing knows its own name.
"""

import json
from collections.abc import Iterable, Mapping, Sized
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from kt_gateway.core.notices import literal

_FIELD = "(field)"  # a filter that no template can spell
_LONGEST_REPEAT = 100_000
_HIGHEST_POWER = 64


class TemplateSandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, *, allows_null: bool) -> None:
        super().__init__(undefined=StrictUndefined, finalize=self._shown)
        self._allows_null = allows_null
        self.filters |= {_FIELD: self._field, "tojson": _to_json, "literal": self._literal}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """A number in a payload must not decide how much memory is used."""
        if operator == "**":
            too_large = abs(right) > _HIGHEST_POWER
        else:
            pairs = ((left, right), (right, left))
            too_large = any(isinstance(a, Sized) and len(a) * b > _LONGEST_REPEAT for a, b in pairs)
        if too_large:
            raise SecurityError(f"the result of `{operator}` is too large")
        return super().call_binop(context, operator, left, right)

    def _field(self, holder: Any, key: Any, path: str) -> object:
        if isinstance(holder, Undefined):
            return holder  # so that `default` and `is defined` cover a whole path
        if not isinstance(holder, Mapping | list | str | int | float | None):
            return self.getitem(holder, key)  # Jinja's own, such as `loop`
        try:
            return holder[key]  # type: ignore[index]
        except (LookupError, TypeError):
            return self.undefined(f"`{path}` is not in the delivery")

    def _shown(self, value: object) -> str:
        if value is None and not self._allows_null:
            raise ValueError("a field that it uses is null")
        if value is None:
            return ""
        return (
            _to_json(value)
            if isinstance(value, bool | Iterable) and not isinstance(value, str)
            else str(value)
        )

    def _literal(self, value: object) -> str:
        return literal(self._shown(value))


class FieldsAsData(NodeTransformer):
    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        method = node.node
        if not isinstance(method, nodes.Getattr):
            return self.generic_visit(node)
        node.node = method.node  # visit all but the method's own dot
        self.generic_visit(node)
        method.node, node.node = node.node, method
        return node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        return self._lookup(node, nodes.Const(node.attr))

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        if isinstance(node.arg, nodes.Slice):
            return self.generic_visit(node)
        return self._lookup(node, node.arg)

    def _lookup(self, node: nodes.Getattr | nodes.Getitem, key: nodes.Expr) -> nodes.Node:
        path = nodes.Const(_spelt(node))
        holder, arguments = self.visit(node.node), [self.visit(key), path]
        return nodes.Filter(holder, _FIELD, arguments, [], None, None, lineno=node.lineno)


def _spelt(node: nodes.Node) -> str:
    match node:
        case nodes.Name():
            return node.name
        case nodes.Const():
            return json.dumps(node.value, ensure_ascii=False)
        case nodes.Getattr():
            return f"{_spelt(node.node)}.{node.attr}"
        case nodes.Getitem():
            return f"{_spelt(node.node)}[{_spelt(node.arg)}]"
    return "…"


def _to_json(value: object, indent: int | None = None) -> str:
    """Jinja's own escapes for HTML, which a model and a chat would read as it stands."""
    return json.dumps(value, indent=indent, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> object:
    return dict(value) if isinstance(value, Mapping) else list(value)

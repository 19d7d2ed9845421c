"""A webhook's templates: compiled with the config, and rendered for each delivery.

In stock Jinja `alert.values` and `issue.title` may find methods of `dict` and `str`. Here a dot
finds only data, unless it is called, and an error names the field that is missing.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.util.text import redact, well_formed
from kt_gateway.core.notices import literal
from kt_gateway.webhooks.errors import RenderError
from kt_gateway.webhooks.payload import Payload

_FIELD = "(field)"  # a filter that no template can spell
_LONGEST_REPEAT = 100_000
_HIGHEST_POWER = 64
_VARIABLES = {"body", "headers"}
_USES_FILES = (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)
_LONGEST = {"prompt": 100_000, "correlate_by": 1_000_000}
_LONGEST_OTHER = 10_000
_LONGEST_PROBLEM = 300
_CUT = "\n[The rest was cut off.]"
_NAMES = ("id", "session", "correlate_by")
"""With a part missing or cut off, one of these would join unrelated deliveries."""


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
        is_json = isinstance(value, bool | Iterable) and not isinstance(value, str)
        return _to_json(value) if is_json else str(value)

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


_FOR_PROSE = TemplateSandbox(allows_null=True)
_FOR_NAMES = TemplateSandbox(allows_null=False)


class Template:
    """Compiles one of a webhook's templates, and renders it within a size limit."""

    def __init__(self, key: str, source: str) -> None:
        self._key = key
        self._longest = _LONGEST.get(key, _LONGEST_OTHER)
        sandbox = _FOR_NAMES if key in _NAMES else _FOR_PROSE
        with _as_config_error(source):
            tree = sandbox.parse(_condition(source) if key == "when" else source)
            _check_names(tree, sandbox)
            if key in _NAMES:
                _check_braces(source)
            tree = FieldsAsData().visit(tree).set_environment(sandbox)
            self._template = sandbox.from_string(tree)
        # Copying Jinja's own ChainMap for each render costs more than the render.
        self._template.globals = dict(sandbox.globals)

    def render(self, payload: Payload) -> str:
        pieces, size = [], 0
        try:
            for piece in self._template.generate(body=payload.body, headers=payload.headers):
                pieces.append(piece)
                if (size := size + len(piece)) > self._longest:
                    break
        except Exception as error:  # a filter may raise anything at a value of the wrong type
            raise RenderError(_clean(f"{self._key}: {error}")[:_LONGEST_PROBLEM]) from None
        text = _clean("".join(pieces))
        if size <= self._longest:
            return text
        if self._key in _NAMES:
            raise RenderError(f"{self._key}: it is over {self._longest} characters long")
        return text[: self._longest] + _CUT


def _clean(text: str) -> str:
    return redact(well_formed(text)).replace("\0", "").strip()


def _condition(expression: str) -> str:
    """Turns an expression into a template that is empty unless the expression holds."""
    if expression.lstrip().startswith(("{{", "{%")):
        raise ConfigError('write it with no braces, such as: body.action == "opened"')
    _FOR_PROSE.compile_expression(expression)  # so that it is one expression and no more
    return f"{{% if {expression} %}}yes{{% endif %}}"


@contextmanager
def _as_config_error(source: str) -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        where = f" (line {error.lineno} of the template)" if "\n" in source.strip() else ""
        raise ConfigError(f"this is not valid Jinja: {error.message}{where}") from None


def _check_names(tree: nodes.Template, sandbox: TemplateSandbox) -> None:
    """Jinja would find most of these only when a delivery came."""
    if any(tree.find(kind) for kind in _USES_FILES):
        raise ConfigError("a webhook's template cannot use other files")
    for what, used, known in (
        ("filter", tree.find_all(nodes.Filter), sandbox.filters),
        ("test", tree.find_all(nodes.Test), sandbox.tests),
    ):
        for name in (node.name for node in used if node.name not in known):
            raise ConfigError(f"there is no {what} `{name}`. {nearest(name, known)}")
    for name in sorted(meta.find_undeclared_variables(tree) - _VARIABLES):
        fix = f'A template has `body` and `headers`, as in `body.{name}`. Text goes in "quotes"'
        fix = "Write `none`" if name == "null" else fix
        raise ConfigError(f"there is no `{name}`. {fix}")


def _check_braces(source: str) -> None:
    """Taken as text, a field's name would give all deliveries one id or one session."""
    field = re.search(r"\b(body|headers)[.\[][^\s{}]+", source)
    if field and "{{" not in source and "{%" not in source:
        raise ConfigError(f'this is the same for every delivery. Write "{{{{ {field[0]} }}}}"')

"""A webhook's templates: compiled with the config, and rendered for each delivery."""

from collections.abc import Iterator
from contextlib import contextmanager

from jinja2 import TemplateSyntaxError, meta, nodes

from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError
from kt_engine.util.text import redact, well_formed
from kt_gateway.webhooks.errors import RenderError
from kt_gateway.webhooks.payload import Payload
from kt_gateway.webhooks.sandbox import FieldsAsData, TemplateSandbox

_VARIABLES = {"body", "headers"}
_USES_FILES = (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)
_LONGEST = {"prompt": 100_000}
_LONGEST_OTHER = 10_000
_LONGEST_PROBLEM = 300
_CUT = "\n[The rest was cut off.]"
_NAMES = ("id", "session")
"""With a part missing or cut off, one of these would join unrelated deliveries."""

_FOR_PROSE = TemplateSandbox(allows_null=True)
_FOR_NAMES = TemplateSandbox(allows_null=False)


class Template:
    def __init__(self, key: str, source: str) -> None:
        self._key = key
        self._longest = _LONGEST.get(key, _LONGEST_OTHER)
        sandbox = _FOR_NAMES if key in _NAMES else _FOR_PROSE
        with _as_config_error(source):
            tree = sandbox.parse(_condition(source) if key == "when" else source)
            _check_names(tree, sandbox)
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
    """As a template that is empty unless the expression holds."""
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
        raise ConfigError(
            f"there is no `{name}`. A template has `body` and `headers`, as in `body.{name}`"
        )

"""YAML as plain data, with the line of each value. No message quotes a line: it may hold a key."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from kt_engine.config.fields import Unquoted
from kt_engine.config.pasted import CURLY_QUOTES, NO_BREAK, is_in_curly_quotes, trimmed
from kt_engine.errors import ConfigError

Keys = tuple[str | int, ...]

_MOST_VALUES = 100_000  # aliases can make a small file stand for billions
_MOST_CHARACTERS = 4_000_000
_HINTED = 300  # characters of a line. Some of the patterns take quadratic time, or worse
DEEPEST = 50
TOO_DEEP = f"is nested too deeply. The limit is {DEEPEST} deep"
_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = ("True", "False", "Yes", "No", "On", "Off")
_HINTS = (
    (r"^```", "delete this line, which is Markdown and not YAML"),
    (r"^---", "a second `---` starts another document. Delete this line"),
    (r"^\s*[\w-]+\s*[=：]", "write `key: value`, with a plain colon and a space"),
    (r"^\s*(-[^\s-]|[–—•])", "start a list's item with a plain dash and a space"),
    (r"^ *\t", "YAML does not allow tabs in indentation. Indent with spaces"),
    (r"\t", "YAML does not allow a tab here. Use a space"),
    (r"[\[{,][^\"']*\$\{", 'inside [] or {}, put a variable in quotes: "${NAME}"'),
    (r"[:\-\[,] *[@*%`]", "put a value that starts with @, *, % or ` in quotes"),
    (r'"[^"]*\\', "in double quotes a backslash is an escape. Use single quotes"),
    (r"^[^#]*\S: [^\"'{\[]*: ", "put a value that contains `: ` in quotes"),
    (r"^\s*[\w-]+:\S", "put a space after the colon"),
)


class _Loader(yaml.BaseLoader):
    """Reads `{ask: Why?}` as YAML 1.2 does. PyYAML would end the value at the question mark."""

    _is_in_plain_value = False

    def scan_plain(self) -> yaml.ScalarToken:
        self._is_in_plain_value = True
        token = super().scan_plain()
        self._is_in_plain_value = False
        return token

    def peek(self, index: int = 0) -> str:
        character = super().peek(index)
        return "x" if character == "?" and self._is_in_plain_value else character


def nodes_of(text: str) -> yaml.Node | None:
    """Each node's marks are places in this very text. Raises PyYAML's errors."""
    root: yaml.Node | None = yaml.compose(_plain_spaces(text), _Loader)
    return root


def parse_yaml(text: str, path: Path, *, wary: bool = False) -> tuple[object, dict[Keys, int]]:
    """`wary` also refuses valid YAML that hardly means what its writer did."""
    try:
        root = nodes_of(text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}:{line}: delete the control character on this line") from None
    except RecursionError:
        raise ConfigError(f"{path}: {TOO_DEEP}") from None
    except (ValueError, OverflowError):
        raise ConfigError(f"{path}: a \\U escape or a %YAML line has too large a number") from None
    reader = _Reader(path, wary)
    return (reader.value(root, ()) if root else None), reader.lines


def _plain_spaces(text: str) -> str:
    """Mend the white space that is harmless to the eye and has just one possible meaning."""
    # Text copied from a web page often has no-break spaces. Those within prose stay.
    gap = f"[ {NO_BREAK}]"
    text = re.sub(rf"(?m)(?:^|(?<=[-:,\[{{])){gap}++|(?<!{gap}){gap}++(?=$|[#\]}}])", _spaces, text)
    text = re.sub(r"(?m)^ *+(?:-[ \t]++)*+(?:[\w-]++:[ \t]++)?", _spaces, text)
    return re.sub(r"(?m)(?<![ \t]) *+\t[ \t]*+(?=$|#)", _spaces, text)


def _spaces(match: re.Match[str]) -> str:
    return re.sub(r"\s", " ", match[0])


def _doubt(node: yaml.Node) -> str | None:
    if node.tag.startswith("!"):
        return "`!` starts a tag, and none is read. Put the value in quotes, or write ${NAME}"
    if not isinstance(node, yaml.ScalarNode) or node.style:
        return None
    text, end = trimmed(node.value), node.end_mark
    if is_in_curly_quotes(text):
        return CURLY_QUOTES
    if re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        return f"{text} can be read two ways. Write {text.replace('.', '')} or {text[:-4]}"
    is_prose = re.fullmatch(r"[^\W\d]\S* .*|[A-Z][a-z]+", text) and text not in _FLAGS
    if is_prose and re.match(r" #\w", (end.buffer or "")[end.pointer : end.pointer + 3]):
        return "` #` cuts this text short. Put it in quotes, or for a comment add a space after #"
    return None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: Path) -> ConfigError:
    lines = [*re.split("[\n\x85\u2028\u2029]", text), ""]  # as YAML counts them
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    for line in marks:
        for pattern, hint in _HINTS:
            if re.search(pattern, lines[line][:_HINTED]):
                return ConfigError(f"{path}:{line + 1}: {hint}")
    since = f" ({error.context}, from line {marks[-1] + 1})" if error.context else ""
    return ConfigError(
        f"{path}:{marks[0] + 1}: this is not valid YAML: {error.problem}{since}."
        " Check the indentation, quotes and brackets"
    )


class _Reader:
    def __init__(self, path: Path, wary: bool) -> None:
        self.lines: dict[Keys, int] = {}
        self._path = path
        self._wary = wary
        self._count = self._size = 0

    def value(self, node: yaml.Node, keys: Keys) -> object:
        self.lines.setdefault(keys, node.start_mark.line + 1)
        self._count += 1
        self._size += len(node.value) + len(str(keys[-1]) if keys else "")
        if len(keys) > DEEPEST:
            raise self._error(node, f"this {TOO_DEEP}")
        if self._count > _MOST_VALUES or self._size > _MOST_CHARACTERS:
            limits = f"{_MOST_VALUES:,} values and {_MOST_CHARACTERS:,} characters"
            raise self._error(node, f"its lists or aliases expand too far. The limits are {limits}")
        if self._wary and (doubt := _doubt(node)):
            raise self._error(node, doubt)
        if isinstance(node, yaml.MappingNode):
            return dict(self._pairs(node, keys))
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*keys, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if node.style:
            return node.value
        return None if (text := trimmed(node.value)) in _NULLS else Unquoted(text)

    def _pairs(self, node: yaml.MappingNode, keys: Keys) -> Iterator[tuple[str, object]]:
        seen: dict[str, int] = {}
        for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "put a value that starts with {{ in quotes")
            if key.value[:1].isspace() and not key.style:
                raise self._error(key, "this line is indented with wide spaces. Use plain ones")
            key.value = key.value if key.style else trimmed(key.value)
            if key.value in seen:
                raise self._error(key, f"`{key.value}` is also on line {seen[key.value]}. Keep one")
            seen[key.value] = self.lines[(*keys, key.value)] = key.start_mark.line + 1
            if key.value != "<<":
                yield key.value, self.value(value, (*keys, key.value))
                continue
            merged = self.value(value, (*keys, "<<"))
            for base in reversed(merged) if isinstance(merged, list) else [merged]:
                if not isinstance(base, dict):
                    raise self._error(key, "`<<` takes a mapping, or a list of them")
                yield from base.items()

    def _error(self, node: yaml.Node, problem: str) -> ConfigError:
        return ConfigError(f"{self._path}:{node.start_mark.line + 1}: {problem}")

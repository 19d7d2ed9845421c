"""Imports the Python that a creature or a package brings, but never KohakuTerrarium."""

import ast
import importlib
import secrets
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from kt_engine.config.fields import typed
from kt_engine.config.files import depend_on
from kt_engine.config.hints import nearest
from kt_engine.creature.hooks import check_methods
from kt_engine.errors import ConfigError
from kt_engine.loader.config_chain import ConfigLayer, UnsupportedError
from kt_engine.loader.spec import ModuleSpec
from kt_engine.packages.lookup import Package, Provided, find_entry, list_entries, list_packages
from kt_engine.packages.manifest import Kind, ManifestItem

_OURS = "kt_creature_"
_THEIRS = "kohakuterrarium"
_NEEDS_THEIRS = f"it imports `{_THEIRS}`, which is never loaded here"
_packages: dict[Path, str] = {}


@dataclass(frozen=True, slots=True)
class LoadedCode:
    module: str
    """As it was written."""
    attribute: str | None
    file: Path | None
    """None if Python is to find it."""
    root: Path | None = None
    """For a dotted name in a package, the folder that it is imported from."""

    def source(self) -> bytes:
        return self.file.read_bytes() if self.file and self.file.is_file() else b""

    def members(self) -> dict[str, object]:
        if _is_theirs(self.module) or any(map(_is_theirs, _imports(self.source()))):
            raise UnsupportedError(_NEEDS_THEIRS)
        name = self._importable_name()
        importlib.invalidate_caches()
        try:
            with _without_theirs(), _leaving_no_bytecode():
                module = importlib.import_module(name)
        except (Exception, SystemExit) as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            if missing and _is_theirs(missing):
                raise UnsupportedError(_NEEDS_THEIRS) from None
            raise ConfigError(self._explained(error, missing)) from None
        self._require_own(module)
        return vars(module)

    def _require_own(self, module: ModuleType) -> None:
        """Python has only one module of each name, though two packages may bring one."""
        found = Path(getattr(module, "__file__", None) or "")
        if not (self.root and self.file) or found == self.file:
            return
        for package in list_packages():
            if found.is_relative_to(package.root) and not self.file.is_relative_to(package.root):
                raise ConfigError(
                    f"`{self.module}` is also a module of the package `{package.name}`, which is"
                    f" in use. Give this one by its path: {self.file}"
                )

    def _importable_name(self) -> str:
        if self.root and str(self.root) not in sys.path:
            sys.path.append(str(self.root))  # last, so that it hides nothing
        if self.root or not self.file:
            return self.module
        if not self.file.is_file() or self.file.suffix != ".py":
            raise ConfigError(f"there is no Python file {self.file}")
        for beside in self.file.parent.glob("*.py"):
            depend_on(beside)
        # Each folder is a package of its own, so two creatures may both have a `tools.py`.
        name = _packages.setdefault(self.file.parent, f"{_OURS}{secrets.token_hex(6)}")
        sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(self.file.parent)]
        return f"{name}.{self.file.stem}"

    def _explained(self, error: BaseException, missing: str | None) -> str:
        file, frames = self.file, traceback.extract_tb(error.__traceback__)
        line = next((f":{f.lineno}" for f in reversed(frames) if f.filename == str(file)), "")
        hint = ". Install the package that brings it" if missing and not file else ""
        if missing and file and file.with_name(f"{missing}.py").exists():
            hint = f". For a file beside it, write `from . import {missing}`"
        return f"{file or self.module}{line}: {type(error).__name__}: {error}{hint}"


def forget_own_code() -> None:
    """Have creatures' files read anew when they are next loaded. What is loaded goes on working."""
    for name in [name for name in sys.modules if name.startswith(_OURS)]:
        if cached := getattr(sys.modules[name], "__cached__", None):
            with suppress(OSError):  # it goes by whole seconds, and would miss a quick edit
                Path(cached).unlink()
    _packages.clear()


def find_code(spec: ModuleSpec, layer: ConfigLayer, kind: Kind) -> LoadedCode:
    """Finds code by a file's path, a dotted name, or else an entry in some package's manifest."""
    if not (module := spec.module):
        if not (found := find_entry(kind, spec.name)) or not found.entry.module:
            hint = nearest(spec.name, [each.entry.name for each in list_entries(kind)])
            raise ConfigError(f"no installed package has `{spec.name}` among its {kind}. {hint}")
        return _in(found.package, found.entry.module, spec.attribute or found.entry.attribute)
    if module.endswith(".py") or not all(map(str.isidentifier, module.split("."))):
        return LoadedCode(module, spec.attribute, layer.path(module).resolve())
    candidates = (_in(package, module, spec.attribute) for package in list_packages())
    elsewhere = LoadedCode(module, spec.attribute, None)
    return next((code for code in candidates if code.file), elsewhere)


def instantiate(code: LoadedCode, options: dict[str, object], *methods: str) -> object:
    """The class, made with its options. It must have one of the methods, if any are given."""
    classes = {name: it for name, it in code.members().items() if isinstance(it, type)}
    if not code.attribute:
        raise ConfigError("give the `module` (a Python file) and the `class` in it")
    if code.attribute not in classes:
        hint = nearest(code.attribute, classes)
        raise ConfigError(f"{code.module} has no class `{code.attribute}`. {hint}")
    try:
        made = classes[code.attribute](**{key: typed(value) for key, value in options.items()})
    except Exception as error:
        raise ConfigError(f"{code.attribute}: {type(error).__name__}: {error}") from None
    if methods:
        check_methods(made, *methods)
    return made


def _in(package: Package, module: str, attribute: str | None) -> LoadedCode:
    file = Provided(package, "tools", ManifestItem(name=module, module=module)).module_file
    if not file or module.endswith(".py"):
        return LoadedCode(module, attribute, file)
    root = file.parents[module.count(".") + (file.name == "__init__.py")]
    return LoadedCode(module, attribute, file, root)


def _is_theirs(module: str) -> bool:
    return module.partition(".")[0] == _THEIRS


def _imports(source: bytes) -> Iterator[str]:
    """Yields the imported modules, even those in functions, which would fail only when called."""
    try:
        tree = ast.parse(source if _THEIRS.encode() in source else b"")
    except (SyntaxError, ValueError):  # importing it will say where
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


@contextmanager
def _leaving_no_bytecode() -> Iterator[None]:
    """A creature's folder is its author's, and often a checkout."""
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


class _ImportBlocker:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if _is_theirs(name):
            raise ModuleNotFoundError(_NEEDS_THEIRS, name=name)


@contextmanager
def _without_theirs() -> Iterator[None]:
    """Blocks importing KohakuTerrarium, also when a module does so through another."""
    sys.meta_path.insert(0, barrier := _ImportBlocker())
    try:
        yield
    finally:
        sys.meta_path.remove(barrier)

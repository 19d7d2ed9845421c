import sys

import pytest

import kt_engine as kt
from tests.engine.harness import settings_of
from tests.world import relay


@pytest.fixture
def write(tmp_path):
    """Writes the config of the creature `c`, and files beside it."""

    def write(config, files=()):
        for name, text in {"config.yaml": config, **dict(files)}.items():
            (tmp_path / "c" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "c" / name).write_text(text)
        return tmp_path / "c"

    return write


@pytest.fixture
def build(write, model, tmp_path):
    model.respond = relay

    def build(config, files=(), **options):
        options = {"models": settings_of(model), "pwd": tmp_path / "work"} | options
        return kt.Agent.build(write(config, files), **options)

    return build


@pytest.fixture
def report(write, model):
    return lambda *args: kt.validate.creature(write(*args), models=settings_of(model))


@pytest.fixture
def own_imports(monkeypatch):
    """What a test makes importable goes with it."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    for name in [n for n in sys.modules if n.partition(".")[0] in ("desk", "kohakuterrarium")]:
        del sys.modules[name]

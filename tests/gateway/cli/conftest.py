import asyncio
import logging
import os

import pytest
from typer.testing import CliRunner

from kt_gateway.cli import app


@pytest.fixture
def kt(tmp_path, monkeypatch):
    """Runs a command in the folder: in a thread, so that the emulators can answer it."""
    monkeypatch.chdir(tmp_path)
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])  # the commands replace these
    loggers = [root, *map(logging.getLogger, ("kt_engine", "kt_adapters", "kt_gateway"))]
    levels = [logger.level for logger in loggers]

    async def run(*arguments, stdin=None, env=None):
        before = dict(os.environ)
        try:
            return await asyncio.to_thread(CliRunner().invoke, app, arguments, stdin, env)
        finally:
            for name in os.environ.keys() - before.keys():  # those of a .env
                del os.environ[name]

    yield run
    logging.captureWarnings(False)
    for logger, level in zip(loggers, levels, strict=True):
        logger.setLevel(level)

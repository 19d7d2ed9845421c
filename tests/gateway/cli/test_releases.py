import sqlite3
from contextlib import closing
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from kt_gateway.cli import app
from kt_gateway.db.data_folder import DataFolder
from tests.end_to_end.process import write_config


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("sql", "code", "words"),
    [
        ("SELECT 1", 0, "those of this release"),
        ("DELETE FROM migrations WHERE version > 1", 0, "will be updated at the next start"),
        ("INSERT INTO migrations VALUES ('kt_gateway', 999)", 1, "from a later release"),
    ],
)
async def test_the_doctor_tells_which_release_a_file_is_from(sql, code, words, kt, tmp_path):
    write_config(tmp_path)
    folder = DataFolder(tmp_path / "data")
    async with folder.store():
        pass
    with closing(sqlite3.connect(folder.database)) as database, database:
        database.execute(sql)
    before = folder.database.read_bytes()

    done = await kt("doctor")

    assert done.exit_code == code and words in done.output
    assert folder.database.read_bytes() == before


def test_the_command_names_its_release():
    shown = CliRunner().invoke(app, ["--version"])
    assert (shown.exit_code, shown.output) == (0, f"kt-gateway {version('kt-gateway')}\n")

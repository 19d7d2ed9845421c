import io
import os
import shutil
import tarfile

import pytest

from tests.emulators.models import calls
from tests.end_to_end.process import Process, write_config
from tests.gateway.maintenance.helpers import SECRET, TOOLS, kt
from tests.samples import picture
from tests.world import heard

pytestmark = pytest.mark.sqlite


@pytest.mark.slow
async def test_a_running_gateway_is_backed_up_and_goes_on_in_another_folder(world, chat, model):
    creatures, data = world.creature(tools=TOOLS), world.folder / "data"
    await world.start(creatures=creatures)
    quoted = f'{{"path":"{data}/x"}}'
    await world.dm(world.ben, f"{quoted} {SECRET}", files=[picture()])
    [workspace] = data.glob("workspaces/*")
    (outside := world.folder / "outside").mkdir()
    (outside / "other").write_text("not-for-the-archive")
    (workspace / "folder").symlink_to(outside)
    (workspace / "file").symlink_to(outside / "other")
    (workspace / "run\udcff.sh").touch(mode=0o700)
    os.mkfifo(workspace / "pipe")
    model.script(world.work.call)
    await chat.say(world.cleo, chat.dm(world.cleo), "go")
    await world.work.begun()

    (shelf := world.folder / "shelf").mkdir()
    made = await Process(world.folder).run("backup", "shelf")
    [archive] = shelf.iterdir()
    assert made.code == 0 and archive.stat().st_mode & 0o777 == 0o600
    with tarfile.open(archive) as opened:
        contents = [opened.extractfile(member).read() for member in opened if member.isfile()]
    assert not any(b"not-for-the-archive" in content for content in contents)
    assert "is serving" in (await kt(world.folder, "restore", archive)).output
    await world.stop()
    assert "not empty" in (await kt(world.folder, "restore", archive)).output

    token = (data / "token").read_text()
    shutil.rmtree(data)
    world.configure(creatures=creatures, data_dir='new "ü" home')
    assert (await kt(world.folder, "restore", archive)).exit_code == 0
    await world.start()
    await world.shows(chat.dm(world.cleo), "I was restarted")
    await world.settled()
    model.script(calls("glob", pattern="files/*/*"))
    await world.dm(world.ben, "again")
    request = model.requests[-1]
    assert request.images == 1 and quoted in heard(request) and "files/" in request.messages[-1][1]
    assert SECRET in await world.dm(world.ben, f"/search {SECRET}")
    restored = (home := world.folder / 'new "ü" home') / "workspaces" / workspace.name
    assert (restored / "file").readlink() == outside / "other"
    assert os.access(restored / "run\udcff.sh", os.X_OK) and (home / "token").read_text() == token


@pytest.fixture
async def archive(tmp_path):
    write_config(tmp_path)
    await kt(tmp_path, "status")
    await kt(tmp_path, "backup", file := tmp_path / "good.tgz")
    return file


async def test_a_backup_is_refused_a_place_where_it_would_do_harm(tmp_path, archive):
    (workspace := tmp_path / "data" / "workspaces" / "any").mkdir(parents=True)
    for to, hint in [
        (tmp_path / "gateway.yaml", "ending in .tar.gz"),
        (workspace, "creatures can read"),
        (tmp_path / "missing" / "a.tar.gz", "cannot write"),
    ]:
        refused = await kt(tmp_path, "backup", to)
        assert refused.exit_code and hint in refused.output
    shutil.rmtree(tmp_path / "data")
    before = archive.read_bytes()
    assert "no database" in (await kt(tmp_path, "backup", archive)).output
    assert archive.read_bytes() == before


def extended(archive, *members):
    with (
        tarfile.open(archive) as old,
        tarfile.open(fileobj=(made := io.BytesIO()), mode="w:gz") as new,
    ):
        for member in old:
            new.addfile(member, old.extractfile(member))
        for name, target in members:
            member = tarfile.TarInfo(name)
            if target:
                member.type, member.linkname = tarfile.SYMTYPE, str(target)
            new.addfile(member)
    return made.getvalue()


async def test_a_bad_archive_leaves_nothing_behind(tmp_path, archive):
    shutil.rmtree(tmp_path / "data")
    good = archive.read_bytes()
    for content in [
        b"",
        b"plain text",
        good[:-20],
        good[:-8] + bytes(8),
        extended(archive, ("workspaces/../../../stray", None)),
        extended(archive, (str(tmp_path / "stray"), None)),
        extended(archive, ("workspaces/a", tmp_path), ("workspaces/a/stray", None)),
    ]:
        (bad := tmp_path / "bad.tgz").write_bytes(content)
        refused = await kt(tmp_path, "restore", bad)
        assert refused.exit_code == 2 and "is damaged" in refused.output
        assert not (tmp_path / "stray").exists()
    assert (await kt(tmp_path, "restore", archive)).exit_code == 0

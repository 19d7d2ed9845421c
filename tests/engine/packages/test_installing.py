"""Installing from folders and git, updating, and all that can go wrong on the way."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from kt_engine import errors
from kt_engine.loader.locate import locate
from kt_engine.packages import ensure, list_packages
from kt_engine.packages.installed import files_folder
from kt_engine.packages.installer import install, uninstall, update
from tests.engine.packages.making import git, never, offline_pip, pack, release, version, write


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def pip(tmp_path, monkeypatch):
    for name, value in offline_pip(tmp_path).items():
        monkeypatch.setenv(name, value)
    return tmp_path / "site/desk_helper.py"


@pytest.mark.slow
def test_a_git_install_records_its_commit_and_follows_its_branch(tmp_path):
    first = release(repo := tmp_path / "repo", "1.0")
    old = install(repo.as_uri(), never).package
    assert (old.receipt.source, old.receipt.commit) == (repo.as_uri(), first)
    assert not update("desk", never).changed
    second = release(repo, "2.0")
    assert (update("desk", never).package.receipt.commit, version()) == (second, "2.0")
    assert (old.root / "creatures/front/prompt.md").exists()  # for a gateway that is running
    for ref in ("v1.0", first[:8]):
        install(f"{repo.as_uri()}#{ref}", never)
        assert (update("desk", never).changed, version()) == (False, "1.0")
    uninstall("desk")
    assert list(files_folder().iterdir()) == []


def test_a_copy_changes_on_update_and_an_editable_one_at_once(tmp_path):
    install(str(source := pack(tmp_path / "source")), never)
    assert not update("desk", never).changed
    pack(source, "2.0")
    assert (version(), update("desk", never).changed, version()) == ("1.0", True, "2.0")
    install("source", never, editable=True)
    pack(source, "3.0")
    assert version() == "3.0"
    uninstall("desk")
    assert (source / "kohaku.yaml").exists()


def test_a_copy_leaves_out_secrets_and_the_home_folder(tmp_path):
    write(pack(tmp_path), {".env": "KEY=1", "home/token": "secret"})
    root = install(".", never).package.root
    assert sorted(path.name for path in root.iterdir()) == ["creatures", "kohaku.yaml"]


def test_a_name_that_is_taken_stays_with_its_holder(tmp_path):
    ensure(pack(tmp_path / "a"))
    other = str(pack(tmp_path / "b", "2.0"))
    for name, fix in ((None, "kt uninstall desk"), ("builtin", "another --name")):
        with pytest.raises(errors.ConflictError, match=fix):
            install(other, never, name=name)
    assert (ensure(other), version()) == ("desk", "1.0")
    assert install(other, never, name="second").package.manifest.version == "2.0"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: write(p, {"kohaku.yaml": "name: desk\ntools: [{}]"}), r"source/kohaku.yaml:2"),
        (lambda p: pack(p, "2.0", name="../desk"), "cannot be a package's name"),
        (lambda p: pack(p, "2.0", skills=[{"name": "s", "path": "../.."}]), "leads out"),
        (lambda p: (p / "key").symlink_to(p.parent), "@desk/key leads out"),
        (lambda p: os.mkfifo(p / "pipe"), "pipe could not be copied"),
        (lambda p: pack(p, "2.0", python_dependencies=["desk-helper>1"]), "desk-helper>1"),
    ],
)
def test_a_failed_install_names_its_cause_and_changes_nothing(tmp_path, home, pip, spoil, cause):
    ensure(source := pack(tmp_path / "source"))
    before = snapshot(home)
    spoil(pack(source, "2.0"))
    with pytest.raises(errors.PackageError, match=cause):
        install(str(source), lambda _: True)
    assert snapshot(home) == before


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{repo}-gone", "could not be fetched"),
        ("{repo}#v9", "no tag, branch or commit `v9`"),
        ("{repo}#--orphan=x", "not the name of a tag"),
        ("--upload-pack=true", "there is no folder"),
        ("~no-such-user/desk", "there is no folder"),
        ("", "there is no folder"),
        ("@a/b/c", "write `@name`"),
        ("@desk", "index `TerrariumMarket`"),
    ],
)
def test_a_bad_source_is_explained(tmp_path, source, cause):
    release(tmp_path / "repo", "1.0")
    with pytest.raises(errors.PackageError, match=cause):
        install(source.format(repo=(tmp_path / "repo").as_uri()), never)
    assert [package.name for package in list_packages()] == ["builtin"]


def test_within_a_git_hook_the_users_repository_is_left_alone(tmp_path, monkeypatch):
    release(tmp_path / "repo", "1.0"), release(mine := tmp_path / "mine", "5.0")
    monkeypatch.setenv("GIT_DIR", str(mine / ".git"))
    ensure((tmp_path / "repo").as_uri())
    assert (version(), git(mine, "branch", "--show-current")) == ("1.0", "main")


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_the_old_package_or_the_new(tmp_path):
    source, seen = tmp_path / "source", set()
    command = [sys.executable, Path(__file__).with_name("dying.py"), source]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1) as dying:
        for step in count(1):
            for _ in range(2):  # so that the next install has an old copy to sweep
                install(str(pack(source, "1.0")), never)
            assert len(list(files_folder().iterdir())) == 2
            pack(source, "2.0")
            dying.stdin.write(f"{step}\n")
            if (code := int(dying.stdout.readline())) == 0:
                break
            seen.add((code, version()))
    assert seen == {(-9, "1.0"), (-9, "2.0")}


def test_installs_at_once_all_land_whole(tmp_path):
    sources = [pack(tmp_path / f"p{n}", name=f"p{n}") for n in range(4)]
    with ThreadPoolExecutor(8) as pool:
        names = list(pool.map(ensure, sources * 2))
    assert names == ["p0", "p1", "p2", "p3"] * 2
    assert all(locate(f"@{name}/clerk", tmp_path).is_file() for name in names)
    assert len(list(files_folder().iterdir())) == 4


def test_a_damaged_receipt_says_how_to_recover(tmp_path, home):
    ensure(source := pack(tmp_path / "source"))
    (home / "packages/desk.json").write_text("{")
    with pytest.raises(errors.PackageError, match="kt uninstall desk"):
        version()
    uninstall("desk")
    assert (ensure(source), version()) == ("desk", "1.0")


def test_ensure_needs_no_source_once_the_package_is_there(tmp_path):
    release(repo := tmp_path / "repo", "1.0")
    ensure(repo.as_uri())
    repo.rename(tmp_path / "gone")
    assert [ensure(repo.as_uri()), ensure("@desk"), ensure("@desk@1.0")] == ["desk"] * 3


@pytest.mark.slow
def test_ensure_installs_dependencies_only_when_told_to(tmp_path, pip, caplog):
    ensure(source := pack(tmp_path / "source", python_dependencies=["desk-helper"]))
    assert "without desk-helper" in caplog.text and not pip.exists()
    uninstall("desk")
    ensure(source, deps="auto")
    assert pip.exists()


def test_only_plain_requirements_that_are_missing_are_offered(tmp_path, caplog):
    lines = "# notes\n--no-binary :all:\nabsent-b==1 \\\n --hash=sha256:00\nabsent-a  # again\n"
    lines += "pydantic>=2\npydantic<1\nabsent-c; python_version < '3'\nKohakuTerrarium>=2\n"
    source = pack(tmp_path / "source", python_dependencies=["absent-a"])
    outcome = install(str(write(source, {"requirements.txt": lines})), never)
    assert outcome.missing == ["absent-a", "absent-b==1", "pydantic<1"]
    assert "--no-binary" in caplog.text and "replace the `kt` command" in caplog.text

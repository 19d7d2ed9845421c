"""`@package/path`, manifests, and what packages provide."""

import pytest

import kt_engine as kt
from kt_engine import errors
from kt_engine.loader.locate import in_package, locate
from kt_engine.packages import ensure, find_entry, get_package, list_packages
from kt_engine.packages.installer import install, uninstall
from tests.engine.packages.making import never, pack, write


async def test_an_installed_creature_runs_by_its_path_and_by_its_name(tmp_path):
    assert ensure(pack(tmp_path / "source")) == "desk"
    (tmp_path / "source").rename(tmp_path / "moved")
    assert locate("@desk/clerk", tmp_path) == locate("@desk\\creatures\\front", tmp_path)
    write(tmp_path, {"child/config.yaml": {"base_config": "@desk/clerk"}})
    async with await kt.Agent.build("child", llm="echo") as agent:
        assert (await agent.run("hi")).text == "You said: hi"


def test_a_name_is_found_though_a_python_folder_has_it_too(tmp_path):
    ensure(write(pack(tmp_path / "source"), {"clerk/__init__.py": ""}))
    assert locate("@desk/clerk", tmp_path).parent.name == "front"


def test_a_package_needs_no_manifest(tmp_path):
    files = {"creatures/a/config.toml": "", "terrariums/crew/terrarium.yml": "", "config.yaml": ""}
    assert ensure(write(tmp_path / "my pack", files)) == "my-pack"
    found = [locate(f"@my-pack{inside}", tmp_path).name for inside in ("/a", "/crew", "")]
    assert found == ["config.toml", "terrarium.yml", "config.yaml"]


def test_a_manifest_is_read_as_people_write_it(tmp_path):
    text = "\ufeffname: ' desk '\r\nversion: 1.10\r\nauthor: x\r\ndescription: Uses ${KEY}\r\n"
    text += "tools:\r\ncreatures: [bare, {name: other, base: bare}]\r\n"
    ensure(write(tmp_path / "p", {"kohaku.yml": text, "creatures/bare/config.yaml": ""}))
    manifest = get_package("desk").manifest
    assert (manifest.version, manifest.description) == ("1.10", "Uses ${KEY}")
    assert locate("@desk/bare", tmp_path).parent.name == "bare"


def test_a_folder_with_only_a_recipe_gives_the_recipe(tmp_path):
    write(tmp_path, {"a/terrarium.yaml": "", "b/terrarium.yaml": "", "b/config.json": "{}"})
    assert [locate(name, tmp_path).name for name in "ab"] == ["terrarium.yaml", "config.json"]


@pytest.mark.parametrize("inside", ["../outside", "..\\outside", "/etc", "link", "linked", "sly"])
def test_no_path_leaves_its_package(tmp_path, inside):
    outside = write(tmp_path / "outside", {"config.yaml": ""})
    install(str(source := pack(tmp_path / "source")), never, editable=True)
    pack(source, terrariums=[{"name": "sly", "path": "../outside"}])
    (source / "link").symlink_to(outside)
    (source / "linked").mkdir()
    (source / "linked/config.yaml").symlink_to(outside / "config.yaml")
    for reference in (f"@desk/{inside}", f"@/{inside}"):
        with pytest.raises(errors.PackageRefError, match="leads out of its package"):
            locate(reference, source)


def test_the_local_project_is_the_nearest_manifests_folder_or_else_here(tmp_path):
    project = pack(tmp_path / "project")
    assert locate("@/clerk", project / "creatures/front") == project / "creatures/front/config.yaml"
    assert in_package("@/notes.md", tmp_path / "elsewhere") == tmp_path / "notes.md"


def test_what_is_missing_is_named_with_its_fix(tmp_path):
    install(str(source := pack(tmp_path / "source")), never, editable=True)
    with pytest.raises(errors.PackageNotInstalledError, match=r"mean `desk`.*kt install @desks`"):
        locate("@desks/clerk", tmp_path)
    with pytest.raises(errors.PackagePathNotFoundError, match="Did you mean `clerk`"):
        locate("@desk/clerc", tmp_path)
    source.rename(tmp_path / "moved")
    with pytest.raises(errors.PackagePathNotFoundError, match="source, which is gone"):
        locate("@desk/clerk", tmp_path)


def test_kohakuterrariums_packages_are_read_and_never_changed(tmp_path):
    theirs = pack(tmp_path / "theirs/packages/desk", "0.9")
    write(theirs.parent, {"live.link": f"{pack(tmp_path / 'live')}\r\n"})
    assert locate("@live/clerk", tmp_path).is_relative_to(tmp_path / "live")
    assert ensure("@desk") == "desk"
    with pytest.raises(errors.PackageError, match="belongs to KohakuTerrarium"):
        uninstall("desk")
    install(str(pack(tmp_path / "ours")), never)
    assert get_package("desk").manifest.version == "1.0"
    uninstall("desk")
    assert locate("@desk/clerk", tmp_path).is_relative_to(theirs)


def test_entries_are_found_across_packages_and_a_clash_is_named(tmp_path, caplog):
    tool = {"name": "sum", "module": "desk.sums", "class": "Sum"}
    ensure(write(pack(tmp_path / "a", tools=[tool], skills=["tidy"]), {"src/desk/sums.py": "#"}))
    write(tmp_path / "theirs/packages/broken", {"kohaku.yaml": "tools: ["})
    found = find_entry("tools", "sum")
    assert (found.entry.attribute, found.module_file.read_text()) == ("Sum", "#")
    assert find_entry("skills", "tidy").path == found.package.root / "skills/tidy"
    assert find_entry("plugins", "sum") is None
    assert "Skipped the package `broken`" in caplog.text
    ensure(pack(tmp_path / "b", name="other", tools=[tool]))
    with pytest.raises(errors.PackageRefError, match="`@desk/sum` or `@other/sum`"):
        find_entry("tools", "sum")
    assert find_entry("tools", "@other/sum").package.name == "other"


def test_looking_writes_nothing(home):
    assert [package.name for package in list_packages()] == ["builtin"]
    assert not home.exists()

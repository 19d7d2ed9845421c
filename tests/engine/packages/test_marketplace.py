"""`@name`, through an index on disk or on a server."""

from asyncio import to_thread

import pytest
from aiohttp import web

from kt_engine import errors
from kt_engine.packages import ensure, get_package, list_packages, marketplace
from kt_engine.packages.installer import install, update
from tests.emulators.server import Server
from tests.engine.packages.making import git, index, never, release, version, write


class Site(Server):
    """Serves a folder. What is under `/private` wants a password that no one has."""

    def __init__(self, folder):
        super().__init__()
        self.app.router.add_get("/private/{rest:.*}", self._refuse)
        self.app.router.add_static("/", folder)

    async def _refuse(self, request):
        return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


@pytest.fixture
def listed(tmp_path, repo, monkeypatch):
    def listed(*versions, repo=repo, **listing):
        location = index(tmp_path / "shop", repo, *versions, **listing)
        monkeypatch.setenv("KT_MARKETPLACE_SOURCES", location)

    return listed


def test_the_newest_version_that_fits_and_is_not_yanked_wins(repo, listed):
    commits = {number: release(repo, number) for number in ("1.9", "1.10")}
    listed(
        {"tag": "main"},
        {"tag": "v1.9"},
        {"tag": "v1.10", "commit": commits["1.10"]},
        {"tag": "v2.0rc1"},
        {"tag": "v2.0", "yanked": True},
        {"tag": "v3.0", "framework": ">=3"},
        repo="../repo",
    )
    assert (ensure("@desk"), version()) == ("desk", "1.10")
    assert get_package("desk").receipt.commit == commits["1.10"]
    install("@shop/desk@1.9", never)
    assert (update("desk", never).changed, version()) == (False, "1.9")
    with pytest.raises(errors.PackageRefError, match="no version `7`"):
        install("@desk@7", never)


def test_a_package_for_another_framework_version_installs_with_a_warning(repo, listed, caplog):
    release(repo, "1.0")
    listed({"tag": "main"}, framework=">=1.5.0,<2.0.0", name="reception")
    assert ensure("@reception") == "reception"
    assert "written for KohakuTerrarium >=1.5.0,<2.0.0" in caplog.text


def test_a_pin_holds_a_branch_and_exposes_a_moved_tag(repo, listed):
    first, _ = release(repo, "1.0"), release(repo, "6.6")
    listed({"tag": "main", "commit": first})
    assert (ensure("@desk"), version()) == ("desk", "1.0")
    git(repo, "tag", "-f", "v1.0")
    git(repo, "tag", "abcdef0")
    for tag, pin, cause in (("v1.0", first, "tag is now at"), ("main", "abcdef0", "no commit")):
        listed({"tag": tag, "commit": pin})
        with pytest.raises(errors.PackageError, match=cause):
            update("desk", never)
    assert version() == "1.0"


@pytest.mark.parametrize(
    ("url", "entry", "cause"),
    [
        ("--upload-pack=touch {ran}", {"tag": "main"}, "not a git URL"),
        ("ext::touch {ran}", {"tag": "main"}, "not a git URL"),
        ("{repo}", {"tag": "--output=ran"}, "not the name of a tag"),
        ("{repo}", {"tag": "main", "commit": "--all"}, "commit's hash"),
    ],
)
async def test_an_index_cannot_give_git_options(tmp_path, repo, monkeypatch, url, entry, cause):
    release(repo, "1.0")
    index(tmp_path, url.format(ran=tmp_path / "ran", repo=repo.as_uri()), entry)
    async with Site(tmp_path) as site:
        monkeypatch.setenv("KT_MARKETPLACE_SOURCES", f"{site.url}/registry.yaml")
        with pytest.raises(errors.PackageRefError, match=cause):
            await to_thread(ensure, "@desk")
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("packages: [", "not valid YAML"),
        ("<html>Sign in</html>", "expected keys and values"),
        ("", "packages: this key is required"),
        ("packages:\n  - name: desk\n", r"registry.yaml:2: packages.0.repo"),
        ("schema_version: 2\npackages: []", "schema_version"),
    ],
)
def test_a_broken_index_is_named_and_no_other_stands_in(tmp_path, repo, monkeypatch, text, cause):
    bad = write(tmp_path / "bad", {"registry.yaml": text})
    with pytest.raises(errors.PackageRefError, match=f"index `bad` is broken.*{cause}"):
        marketplace.add_source(str(bad))
    assert [source.name for source in marketplace.sources()] == ["TerrariumMarket"]
    good = index(tmp_path / "good", repo, {"tag": "main"})
    monkeypatch.setenv("KT_MARKETPLACE_SOURCES", f"first={bad}, {good}")
    with pytest.raises(errors.PackageRefError, match="index `first` is broken"):
        ensure("@desk")
    assert [package.name for package in list_packages()] == ["builtin"]


async def test_a_served_index_is_cached_but_an_update_fetches_it(tmp_path, repo, monkeypatch):
    release(repo, "1.0"), release(repo, "2.0")
    git(repo, "update-server-info")
    async with Site(tmp_path) as site:
        url = f"{site.url}/repo/.git"
        index(tmp_path, url, {"tag": "v1.0"})
        await to_thread(marketplace.add_source, f"{site.url}/registry.yaml", "shop")
        index(tmp_path, url, {"tag": "v1.0"}, {"tag": "v2.0"})
        assert (await to_thread(ensure, "@desk"), version()) == ("desk", "1.0")
        await to_thread(update, "desk", never)
        assert version() == "2.0"
        (tmp_path / "registry.yaml").unlink()
        assert len(marketplace.search("DESK")) == 1
        monkeypatch.setenv("KT_MARKETPLACE_CACHE_TTL", "0")
        with pytest.raises(errors.PackageError, match="answered 404"):
            await to_thread(marketplace.search)


async def test_git_asks_for_no_password_and_shows_none(tmp_path, monkeypatch):
    asker = write(tmp_path, {"ask": f"#!/bin/sh\ntouch {tmp_path}/asked\n"}) / "ask"
    asker.chmod(0o755)
    monkeypatch.setenv("GIT_ASKPASS", str(asker))
    async with Site(tmp_path) as site:
        for login in ("", "me:hunter2@"):
            with pytest.raises(errors.PackageError, match="could not be fetched") as caught:
                await to_thread(ensure, f"http://{login}127.0.0.1:{site.port}/private/desk.git")
            assert "hunter2" not in str(caught.value)
    assert not (tmp_path / "asked").exists()

"""Checks a repository out. Its URL and tag may come from a stranger's index."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

from kt_engine.errors import PackageError, PackageRefError
from kt_engine.util.text import keep_secret, redact

_SECONDS = 600
_REF = re.compile(r"\w[\w./+@-]*")
_USER_INFO = re.compile(r"(?i)(https?://)([^/@\s]+)@")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",  # not `ext`, which runs a command
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# Set within a git hook, where they would turn our commands on the user's own repository.
_OF_ANOTHER_REPOSITORY = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"),
)


def is_url(text: str) -> bool:
    """Whether the text has a scheme, or has the form `git@host:path`."""
    return bool(re.match(r"\w[\w+.-]*://|\w[\w.-]*@\w[\w.-]*:", text))


def without_password(text: str) -> str:
    """For showing. A token may also stand in the user's place."""
    return _USER_INFO.sub(r"\1", text)


def check_out(url: str, ref: str | None, pin: str | None, target: Path) -> str:
    """Put the files of a tag, branch or commit in a new folder, and return the commit."""
    if not is_url(url) and not Path(url).is_absolute():
        raise PackageRefError(f"`{url}` is not a git URL")
    if ref and not _REF.fullmatch(ref):
        raise PackageRefError(f"`{ref}` is not the name of a tag, branch or commit")
    if login := _USER_INFO.match(url):
        keep_secret(unquote(login[2].rpartition(":")[2]))
    shown = without_password(url)
    clone = ("clone", "--quiet", "--no-checkout", "--origin=origin", "--", url, target.name)
    _require(_git(target.parent, *clone), f"{shown} could not be fetched")
    commit = _pinned(target, ref, pin) if pin else _named(target, ref)
    if not commit:
        wanted = f"commit {pin}" if pin else f"tag, branch or commit `{ref}`" if ref else "commits"
        raise PackageError(f"{shown} has no {wanted}")
    _require(_git(target, "checkout", "--quiet", "--detach", commit), f"{shown} is unusable")
    shutil.rmtree(target / ".git")  # it holds the URL, with any password
    return commit


def _named(clone: Path, ref: str | None) -> str | None:
    names = (f"refs/tags/{ref}", f"refs/remotes/origin/{ref}", ref) if ref else ("HEAD",)
    return next(filter(None, (_commit(clone, name) for name in names)), None)


def _pinned(clone: Path, ref: str | None, pin: str) -> str | None:
    """A branch may have gone on since it was pinned. A tag should never have moved."""
    tagged = _commit(clone, f"refs/tags/{ref}")
    if tagged and not tagged.startswith(pin):
        raise PackageError(
            f"the index pins `{ref}` to the commit {pin}, but that tag is now at {tagged}."
            " Nothing was installed. Tell the index's maintainer"
        )
    commit = _commit(clone, pin)
    return commit if commit and commit.startswith(pin) else None  # a tag can be named like a commit


def _commit(clone: Path, name: str) -> str | None:
    done = _git(clone, "rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
    return done.stdout.strip() or None


def _require(done: subprocess.CompletedProcess[str], problem: str) -> None:
    if done.returncode:
        raise PackageError(f"{problem}. git said: {redact(without_password(done.stderr.strip()))}")


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which("git"):
        raise PackageError("git is not installed. Install it, or give the package as a folder")
    env = {key: value for key, value in os.environ.items() if key not in _OF_ANOTHER_REPOSITORY}
    try:
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=env | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
            start_new_session=True,  # with no terminal, ssh cannot ask anything either
        )
    except subprocess.TimeoutExpired:
        raise PackageError(f"git did not finish within {_SECONDS // 60} minutes") from None

"""From what the user wrote to a package's files: a folder, a git URL or `@name`."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from kt_engine.config.files import relative
from kt_engine.errors import PackageError, PackageRefError
from kt_engine.packages import git, installed
from kt_engine.packages.marketplace import find_listing
from kt_engine.util.home import home

_LISTED = re.compile(r"@(?P<listing>(?:[\w.-]+/)?(?P<name>[\w.-]+))(?:@(?P<version>\S+))?")
_NOT_COPIED = (".git", ".venv", "venv", "__pycache__", "node_modules", ".env")


@dataclass(frozen=True, slots=True)
class PackageOrigin:
    source: str
    """As the user wrote it, but good in any working directory."""
    location: str
    is_git: bool = False
    ref: str | None = None
    pin: str | None = None
    name: str | None = None
    """An index's name for it, which wins over the manifest's so that `@name/...` works."""

    @classmethod
    def of(cls, source: str, *, refresh: bool = False) -> "PackageOrigin":
        source = source.strip()
        if source.startswith("@"):
            return cls._listed(source, refresh)
        if git.is_url(source):
            url, _, ref = source.removeprefix("git+").partition("#")
            return cls(source, url, is_git=True, ref=ref or None)
        folder = relative(source).resolve()
        if not source or not folder.is_dir():
            raise PackageRefError(
                f"there is no folder `{source}`. Give a package's folder, its git URL or `@name`"
            )
        is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
        return cls(str(folder), str(folder), is_git=is_bare)

    @classmethod
    def _listed(cls, source: str, refresh: bool) -> "PackageOrigin":
        wanted = parse_listed(source)
        index, listing = find_listing(wanted["listing"], refresh=refresh)
        release, repo = listing.release(wanted["version"]), listing.repo
        if index.is_local and not git.is_url(repo):
            repo = str((Path(index.location).parent / repo).resolve())
        return cls(source, repo, True, release.tag, release.commit, listing.name)

    @property
    def last_word(self) -> str:
        """The name of a package that gives itself none."""
        word = re.split(r"[/:\\]", self.location.rstrip("/"))[-1].removesuffix(".git")
        return re.sub(r"[^\w.-]+", "-", word).strip(".-")

    def fetch(self, target: Path) -> str | None:
        """Put the files in a new folder. Returns the commit, if they came from git."""
        if self.is_git:
            return git.check_out(self.location, self.ref, self.pin, target)
        _copy(Path(self.location), target)
        return None


def parse_listed(source: str) -> re.Match[str]:
    if not (match := _LISTED.fullmatch(source)):
        raise PackageRefError(f"write `@name`, `@name@version` or `@index/name`, not `{source}`")
    return match


def _copy(folder: Path, target: Path) -> None:
    ours = (home().resolve(), installed.files_folder().resolve())  # either may lie in the folder

    def ignored(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if name in _NOT_COPIED or Path(parent, name) in ours]

    try:
        shutil.copytree(folder, target, symlinks=True, ignore=ignored)
    except shutil.Error as error:
        file, _, reason = error.args[0][0]
        raise PackageError(f"{file} could not be copied: {reason}") from None
    finally:  # a copy of a read-only folder could never be removed
        for path in (target, *target.rglob("*")):
            if path.is_dir() and not path.is_symlink():
                path.chmod(path.stat().st_mode | 0o700)

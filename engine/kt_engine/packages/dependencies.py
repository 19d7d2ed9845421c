"""The Python libraries that a package asks for."""

import logging
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from importlib import invalidate_caches, metadata
from importlib.util import find_spec

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from kt_engine.config.files import read_text
from kt_engine.errors import PackageError
from kt_engine.packages.git import without_password
from kt_engine.packages.lookup import Package

log = logging.getLogger(__name__)


def missing_dependencies(package: Package) -> list[str]:
    """Those that this Python lacks. Each is a plain requirement, and so never an option of pip."""
    missing = []
    for line in _lines(package):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            log.warning("Left out the dependency %r, which is not a plain requirement.", line)
            continue
        if canonicalize_name(requirement.name) == "kohakuterrarium":
            log.warning("Left out the dependency %r, which would replace the `kt` command.", line)
        elif not _is_met(requirement):
            missing.append(str(requirement))
    return list(dict.fromkeys(missing))


def install_dependencies(requirements: Sequence[str]) -> None:
    done = subprocess.run(
        [*_installer(), "--", *requirements],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        said = "\n".join(without_password(done.stderr).strip().splitlines()[-10:])
        raise PackageError(
            "the Python dependencies could not be installed, so neither was the package."
            f" With --no-deps it is installed without them.\n{said}"
        )
    invalidate_caches()


def _lines(package: Package) -> Iterator[str]:
    yield from package.manifest.python_dependencies
    if (file := package.path("requirements.txt")).is_file():
        for line in read_text(file).replace("\\\n", " ").splitlines():
            if text := re.sub(r"(^|\s)(#|--hash\b).*", "", line).strip():
                yield text


def _is_met(requirement: Requirement, extra: str = "") -> bool:
    if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
        return True
    try:
        found = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return False
    return requirement.specifier.contains(found.version, prereleases=True) and all(
        _is_met(Requirement(line), wanted)
        for wanted in requirement.extras
        if not extra  # one level will do, and extras can name each other
        for line in found.requires or ()
    )


def _installer() -> list[str]:
    if find_spec("pip"):
        # With -P, a `pip` folder in the working directory is not taken for the real one.
        pip = [sys.executable, "-P", "-m", "pip"]
        return [*pip, "install", "--no-input", "--disable-pip-version-check"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--python", sys.executable]
    raise PackageError(f"{sys.executable} has no pip, and there is no uv. Use --no-deps")

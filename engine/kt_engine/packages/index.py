"""`registry.yaml`: the packages that a marketplace lists, and which version of one to take."""

import logging
import re
from typing import Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import field_validator

from kt_engine.config.fields import Many
from kt_engine.config.hints import nearest
from kt_engine.errors import PackageRefError
from kt_engine.packages.manifest import ThirdPartyYaml

log = logging.getLogger(__name__)

_FORMAT = "2.1.8"
"""A `framework` range counts KohakuTerrarium's versions. This is the one whose formats we read."""


class Release(ThirdPartyYaml):
    tag: str
    released: str = ""
    commit: str | None = None
    framework: str = ""
    notes: str = ""
    yanked: bool = False

    @field_validator("commit")
    @classmethod
    def _is_a_hash(cls, commit: str) -> str:
        if commit and not re.fullmatch(r"[0-9a-fA-F]{7,64}", commit):
            raise ValueError("write the commit's hash: at least 7 hexadecimal digits")
        return commit.lower()


class Listing(ThirdPartyYaml):
    name: str
    repo: str
    description: str = ""
    tags: Many[str] = ()
    author: str = ""
    license: str = ""
    homepage: str = ""
    framework: str = ""
    versions: Many[Release] = ()

    def release(self, version: str | None = None) -> Release:
        """The one asked for, or else the newest that is not yanked and, if possible, fits."""
        release = self._exactly(version) if version else self._newest()
        if release.yanked:
            log.warning("%s %s has been yanked from its index.", self.name, release.tag)
        if not self._fits(release):
            wanted = release.framework or self.framework
            message = "%s %s was written for KohakuTerrarium %s, and we read the formats of %s."
            log.warning(message, self.name, release.tag, wanted, _FORMAT)
        return release

    def _exactly(self, version: str) -> Release:
        for release in self.versions:
            if release.tag.removeprefix("v") == version.removeprefix("v"):
                return release
        hint = nearest(version, (release.tag for release in self.versions))
        raise PackageRefError(f"`{self.name}` has no version `{version}`. {hint}")

    def _newest(self) -> Release:
        if not (offered := [release for release in self.versions if not release.yanked]):
            raise PackageRefError(f"the index lists no version of `{self.name}` that is not yanked")
        return max(offered, key=lambda release: (self._fits(release), _recency(release)))

    def _fits(self, release: Release) -> bool:
        try:
            return _FORMAT in SpecifierSet(release.framework or self.framework)
        except InvalidSpecifier:
            return (release.framework or self.framework) == "*"


class Index(ThirdPartyYaml):
    schema_version: Literal["1"] = "1"
    packages: Many[Listing]


def _recency(release: Release) -> tuple[bool, Version, str]:
    """Final versions come before pre-releases, and those before branches such as `main`."""
    try:
        version = Version(release.tag)
    except InvalidVersion:
        return False, Version("0"), release.released
    return not version.is_prerelease, version, release.released

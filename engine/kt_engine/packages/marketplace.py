"""The indexes that the user has chosen, or else the public one."""

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from kt_engine.config.files import read_text, relative
from kt_engine.config.hints import nearest
from kt_engine.errors import ConfigError, ConflictError, PackageError, PackageRefError
from kt_engine.packages import installed
from kt_engine.packages.git import without_password
from kt_engine.packages.index import Index, Listing
from kt_engine.util.atomic_write import write_whole
from kt_engine.util.home import home

DEFAULT_INDEX = "https://raw.githubusercontent.com/Kohaku-Lab/TerrariumMarket/main/registry.yaml"
_VARIABLE = "KT_MARKETPLACE_SOURCES"
_LARGEST = 8 * 2**20


@dataclass(frozen=True, slots=True)
class Marketplace:
    name: str
    location: str
    """An HTTP address, or the absolute path of a file."""

    @classmethod
    def at(cls, location: str, name: str | None = None) -> "Marketplace":
        location = location.strip()
        if host := re.match(r"https?://(?:[^/@]*@)?([\w.-]*)", location):
            return cls(name or host[1] or "index", location)
        path = relative(location.removeprefix("file://")).resolve()
        file = path / "registry.yaml" if path.is_dir() else path
        return cls(name or re.sub(r"[^\w.-]", "-", file.parent.name) or "index", str(file))

    @property
    def is_local(self) -> bool:
        return Path(self.location).is_absolute()

    def index(self, *, refresh: bool = False) -> Index:
        try:
            if self.is_local:
                return Index.parse(read_text(Path(self.location)), Path(self.location))
            return self._remote_index(refresh)
        except ConfigError as error:
            where = "" if self.is_local else f" at {without_password(self.location)}"
            raise PackageRefError(f"the index `{self.name}`{where} is broken: {error}") from None

    def _remote_index(self, refresh: bool) -> Index:
        digest = hashlib.sha256(self.location.encode()).hexdigest()[:16]
        cache, lifetime = home() / "packages" / f".index-{digest}.yaml", _cache_seconds()
        with suppress(OSError, ConfigError):
            if not refresh and time.time() - cache.stat().st_mtime < lifetime:
                return Index.parse(read_text(cache), cache)
        data = _download(self.location)
        index = Index.parse(data.decode("utf-8-sig", "replace"), Path("registry.yaml"))
        with installed.changing():
            write_whole(cache, data)
        return index


def sources() -> list[Marketplace]:
    """The public index is not tried after others, or a mistyped private name could be its."""
    return _chosen() or [Marketplace("TerrariumMarket", DEFAULT_INDEX)]


def _chosen() -> list[Marketplace]:
    """Those of the environment, each `LOCATION` or `NAME=LOCATION`, and then those added."""
    items = filter(str.strip, os.environ.get(_VARIABLE, "").split(","))
    parts = (re.match(r"(?:\s*([\w.-]+)\s*=)?(.*)", item, re.DOTALL) for item in items)
    return [*(Marketplace.at(part[2], part[1]) for part in parts if part), *_added()]


def add_source(location: str, name: str | None = None) -> Marketplace:
    source = Marketplace.at(location, name)
    if not re.fullmatch(r"[\w.-]+", source.name):
        raise PackageRefError("an index's name may hold only letters, digits, `.`, `_` and `-`")
    source.index(refresh=True)
    with installed.changing():
        if source in _chosen():
            return source
        if any(other.name == source.name for other in _chosen()):
            raise ConflictError(f"another index is named `{source.name}`. Give this one a --name")
        _save([*_added(), source])
    return source


def remove_source(name: str) -> None:
    with installed.changing():
        kept = [source for source in _added() if name not in (source.name, source.location)]
        if kept == _added():
            if _named(name) not in _chosen():
                raise PackageRefError(f"`{name}` is the default. Add an index to take its place")
            raise PackageRefError(f"`{name}` comes from {_VARIABLE}. Take it out there")
        _save(kept)


def reset_sources() -> None:
    with installed.changing():
        _save([])


def find_listing(name: str, *, refresh: bool = False) -> tuple[Marketplace, Listing]:
    """`name` or `index/name`. A broken index is an error: a later one's namesake is no stand-in."""
    alias, _, name = name.rpartition("/")
    seen: list[str] = []
    for source in [_named(alias)] if alias else sources():
        for listing in source.index(refresh=refresh).packages:
            if listing.name == name:
                return source, listing
            seen.append(listing.name)
    raise PackageRefError(f"no index lists a package `{name}`. {nearest(name, seen)}")


def search(query: str = "") -> list[tuple[Marketplace, Listing]]:
    """The packages whose name, description and tags hold every word."""
    words = query.casefold().split()
    return [
        (source, listing)
        for source in sources()
        for listing in source.index().packages
        for text in [" ".join([listing.name, listing.description, *listing.tags]).casefold()]
        if all(word in text for word in words)
    ]


def _named(name: str) -> Marketplace:
    known = {source.name: source for source in reversed(sources())}
    if name not in known:
        raise PackageRefError(f"there is no index `{name}`. {nearest(name, known)}")
    return known[name]


def _added() -> list[Marketplace]:
    if not (file := home() / "marketplace.json").exists():
        return []
    try:
        locations = TypeAdapter(dict[str, str]).validate_json(read_text(file))
    except ValidationError:
        raise PackageError(f"{file} is damaged. Mend it, or run `kt marketplace reset`") from None
    return [Marketplace(name, location) for name, location in locations.items()]


def _save(added: list[Marketplace]) -> None:
    locations = {source.name: source.location for source in added}
    write_whole(home() / "marketplace.json", json.dumps(locations, indent=2).encode())


def _cache_seconds() -> float:
    try:
        return float(os.environ.get("KT_MARKETPLACE_CACHE_TTL") or 3600)
    except ValueError:
        raise PackageError("set KT_MARKETPLACE_CACHE_TTL to a number of seconds") from None


def _download(url: str) -> bytes:
    import httpx2

    data, failure = bytearray(), f"the index {without_password(url)} could not be fetched"
    try:
        with httpx2.stream("GET", url, follow_redirects=True, timeout=30) as response:
            if not response.is_success:
                raise PackageError(f"{failure}: the server answered {response.status_code}")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > _LARGEST:
                    raise PackageError(f"{failure}: it is larger than {_LARGEST >> 20} MB")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise PackageError(f"{failure}: {str(error) or type(error).__name__}") from None
    return bytes(data)

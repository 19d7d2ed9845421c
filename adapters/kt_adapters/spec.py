"""How an adapter is found and built. Reading a spec imports no platform's SDK."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from pydantic import BaseModel, ConfigDict
from yarl import URL

from kt_adapters.contract import Adapter
from kt_adapters.errors import NeedsOperator

_ENTRY_POINTS = "kt_adapters"


class AdapterSettings(BaseModel):
    """The base of an adapter's own keys under `platforms:`. Declare secrets as `SecretStr`."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        hide_input_in_errors=True,
    )


S = TypeVar("S", bound=AdapterSettings)


async def _no_cursors() -> Mapping[str, str]:
    return {}


@dataclass(frozen=True, slots=True)
class Setup(Generic[S]):
    """The one argument of an adapter's constructor, which must not use the network."""

    settings: S
    commands: Mapping[str, str] = field(default_factory=dict)
    """Each command's name and description, for the platform's menu."""
    roles: frozenset[str] = frozenset()
    """The roles that the config names. No others need be looked up."""
    perceives: bool = False
    """Whether any creature wants `RoomEvent`s. If not, ask the platform for nothing more."""
    request_url: str | None = None
    """The public address of `TakesRequests.handle`, if the gateway has one."""
    proxy_for: Callable[[URL], URL | None] = lambda url: None
    """The proxy to use for a URL. It raises `ValueError` if the operator's cannot be used."""
    cursors: Callable[[], Awaitable[Mapping[str, str]]] = _no_cursors
    """`Sink.cursors` with no sink. In a cluster, turns also call adapters that never listen."""

    async def through_proxy(
        self, request: ClientRequest, send: ClientHandlerType
    ) -> ClientResponse:
        """The middleware that applies `proxy_for` to an aiohttp session."""
        try:
            request.update_proxy(self.proxy_for(request.url), None, None)
        except ValueError as error:
            raise NeedsOperator(str(error)) from None
        return await send(request)


@dataclass(frozen=True, slots=True)
class AdapterSpec:
    """What an entry point in the group `kt_adapters` names."""

    settings: type[AdapterSettings]
    load: str
    """The adapter's class, as `module:Class`."""
    user_id: str = ".+"
    """A pattern that every user's id matches, for catching names and chat ids in a config."""
    ids_differ: bool = False
    """Whether an id that matches it is always a user's, and never a room's."""
    private_threads: bool = False
    """Whether a thread can be hidden from some who see its chat."""
    menu_size: int | None = None
    """How many commands the platform's menu holds. `Setup.commands` has no more."""
    extra: str = ""
    """The extra of `kt-gateway` that installs its SDK, if it needs one."""

    def adapter_class(self) -> Callable[[Setup[Any]], Adapter]:
        try:
            found: Callable[[Setup[Any]], Adapter] = resolve_name(self.load)
        except ModuleNotFoundError as error:
            if not self.extra:
                raise
            fix = f"Install kt-gateway with its `{self.extra}` extra"
            raise NeedsOperator(f"{error.name} is not installed. {fix}") from None
        return found

    def build(self, setup: Setup[Any]) -> Adapter:
        return self.adapter_class()(setup)


def installed_types() -> list[str]:
    return sorted(entry_points(group=_ENTRY_POINTS).names)


@cache
def find_spec(type_name: str) -> AdapterSpec:
    """Raises `KeyError` if none has that name. That is not cached: one may yet be installed."""
    spec: AdapterSpec = entry_points(group=_ENTRY_POINTS)[type_name].load()
    return spec

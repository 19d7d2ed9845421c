"""The SDK's OAuth client, with the vault as its store.

Discovery, registration, refresh and revocation are all the SDK's.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import httpx2
from mcp.client import oauth

from kt_engine.errors import ConflictError
from kt_engine.store.vault import Vault, VaultKey
from kt_engine.tools.mcp.settings import OAuthSettings, ServerSettings
from kt_engine.tools.mcp.transports import ProxiedTransport

_CALLBACK_PATH = "/connect/{issuer_hash}/callback"


class SignInError(ConflictError):
    """A step of OAuth failed. The message can be shown to the person."""


@dataclass(frozen=True)
class OAuthClient:
    """One owner's sign-in to one server. All of its state is in the vault."""

    vault: Vault
    owner: str
    settings: ServerSettings
    site: str = ""
    """The address that browsers come back to. Only a sign-in needs it."""

    @property
    def auth(self) -> oauth.UserAuth:
        return self._app.auth(self.settings.url or "", user_id=self.owner)

    async def start(self, challenge: dict[str, str] | None, browser: str) -> tuple[str, str]:
        """Returns where to send the browser, and the `state` that it will come back with."""
        url = self.settings.url or ""
        asked = None if challenge is None else oauth.Challenge(server_url=url, params=challenge)
        with _explained():
            request = await self.auth.start_authorization(asked, session_id=browser)
        return request.url, request.state

    async def finish(self, callback_url: str, browser: str) -> bool:
        """Stores the tokens. Returns False if an earlier call with this callback did."""
        with _explained():
            result = await self._app.finish_authorization(
                callback_url, user_id=self.owner, session_id=browser
            )
        return not result.repeated

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        """This and `compare_and_set` are the SDK's `OAuthStore`."""
        return await self.vault.get(self._vault_key(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self.vault.compare_and_set(self._vault_key(key), expected, value, ttl)

    def _vault_key(self, key: oauth.StoreKey) -> VaultKey:
        return VaultKey(self.owner, self.settings.service, key.kind, str(key))

    @cached_property
    def _app(self) -> oauth.OAuthApp:
        return oauth.OAuthApp(
            "kt-gateway",
            store=self,
            redirect_uri=self.site + _CALLBACK_PATH if self.site else None,
            client_metadata_url=self.settings.oauth.metadata_url,
            server_settings={self.settings.url or "": _sdk_settings(self.settings.oauth)},
            http_client_factory=_http_client,
        )


def status_of(stored: str) -> oauth.AuthStatus:
    """Reads a value of the kind `tokens`."""
    return oauth.StoredTokens.model_validate_json(stored).status


def redirect_uri(site: str, issuer: str) -> str:
    return site + _CALLBACK_PATH.format(issuer_hash=oauth.issuer_hash(issuer))


async def discover(settings: ServerSettings) -> oauth.AuthorizationServerMetadata:
    with _explained():
        found = await oauth.OAuthSteps().discover(_step(settings.url or "", settings.oauth))
    return found.authorization_server


async def revoke(stored: str, servers: list[ServerSettings]) -> None:
    """Revokes a value of the kind `tokens`, where its authorization server offers that.

    `servers` are searched for the secret of an app that the operator has registered.
    """
    record = oauth.StoredTokens.model_validate_json(stored)
    url = record.context.server_url
    given = next((server.oauth for server in servers if server.url == url), OAuthSettings())
    if record.tokens:
        with _explained():
            await oauth.OAuthSteps().revoke(_step(url, given), record.tokens)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except oauth.PreRegistrationRequiredError as error:
        raise SignInError(
            f"{error.issuer} lets no client register itself. The operator must register an app"
            " there, as `kt-gateway doctor` explains"
        ) from None
    except oauth.OAuthError as error:
        raise SignInError(str(error)) from None


def _step(url: str, given: OAuthSettings) -> oauth.StepContext:
    return oauth.StepContext(
        server_url=url,
        settings=_sdk_settings(given),
        client_metadata_url=given.metadata_url,
        http_client_factory=_http_client,
    )


def _sdk_settings(given: OAuthSettings) -> oauth.ServerSettings:
    client = None
    if given.client_id and given.issuer:
        secret = given.client_secret.get_secret_value() if given.client_secret else None
        client = oauth.RegisteredClient(
            issuer=given.issuer, client_id=given.client_id, client_secret=secret
        )
    return oauth.ServerSettings(
        client=client,
        issuer=given.issuer,
        scopes=given.scopes,
        skip_issuer_metadata_validation=not given.check_issuer,
        # A metadata document has one redirect URI, and the operator chose it for this server.
        allow_fixed_redirect_uri=given.metadata_url is not None,
    )


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=ProxiedTransport())

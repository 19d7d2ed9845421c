"""What a server that has `auth` needs from the host. Nothing here imports the SDK."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol

from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.tool import ToolContext, ToolError, ToolReturn

if TYPE_CHECKING:
    from httpx2 import Auth

Use = Callable[["Auth"], Awaitable[ToolReturn]]


class SignInNeededError(ToolError):
    """The server did nothing, since the tokens are missing, have lapsed or lack a scope."""

    def __init__(self, message: str, challenge: dict[str, str] | None) -> None:
        super().__init__(message)
        self.challenge = challenge
        """What the server asked for, which the sign-in goes by."""


class Credentials(Protocol):
    def shared(self, settings: ServerSettings) -> "Auth":
        """Returns the operator's one sign-in to a server."""

    async def as_asker(
        self, settings: ServerSettings, context: ToolContext, use: Use
    ) -> ToolReturn:
        """Calls `use` with the credentials of the person whom the turn is for.

        It returns a `Wait` if they must first connect, or agree to it in this room.
        """

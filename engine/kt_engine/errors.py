"""Every error that the engine raises on purpose."""


class KTError(Exception):
    """The base of them all. The message names the cause and, where there is one, the fix."""


class ConfigError(KTError, ValueError):
    """A config file or a creature's folder is wrong."""


class ConfigNotFoundError(ConfigError, FileNotFoundError):
    """A config file or a creature's folder is missing."""


class PackageError(KTError):
    """A package cannot be found, installed or removed. What was installed is as it was."""


class PackageRefError(PackageError, ConfigError):
    """An `@package/path`, or what is to be installed, is written wrongly or leaves its root."""


class PackageNotInstalledError(PackageError, ConfigNotFoundError):
    """No package of this name is installed."""


class PackagePathNotFoundError(PackageError, ConfigNotFoundError):
    """The package is installed, but holds no such path."""


class LLMError(KTError):
    """A model could not be used."""


class LLMNotConfiguredError(LLMError, ConfigError):
    """No model goes by the name asked for."""


class StoreError(KTError):
    """The database cannot be read or written. Nothing of the failed write was kept."""


class SessionError(KTError):
    """A session cannot be used."""


class SessionNotFoundError(SessionError, LookupError):
    """No session has this id."""


class SessionNotResumableError(SessionError, ValueError):
    """The session exists, but cannot be taken up again."""


class SessionLockedError(SessionError):
    """Another worker has claimed the session, so this one may no longer write its log."""


class TurnError(KTError):
    """A turn ended without an answer."""


class TurnTimeoutError(TurnError, TimeoutError):
    """A turn was stopped because its time ran out."""


class AgentNotRunningError(KTError, RuntimeError):
    """The agent was used before `start` or after `stop`."""


class NotFoundError(KTError, LookupError):
    """Nothing goes by this name or id."""


class InvalidRequestError(KTError, ValueError):
    """What was asked for makes no sense as it stands."""


class ConflictError(KTError):
    """What was asked for clashes with what exists, such as a name that is taken."""


class Refusal(KTError):
    """Ends a turn before it does more. The notice is for the chat, and may be blank."""

    def __init__(self, notice: str, reason: str) -> None:
        super().__init__(reason)
        self.notice = notice

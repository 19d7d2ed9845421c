"""Every error that the engine raises on purpose."""


class KTError(Exception):
    """The base of them all. The message names the cause and, where there is one, the fix."""


class ConfigError(KTError, ValueError):
    """A config file or a creature's folder is wrong."""


class ConfigNotFoundError(ConfigError, FileNotFoundError):
    """A config file or a creature's folder is missing."""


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


class SessionLockedError(SessionError):
    """Another worker has claimed the session, so this one may no longer write its log."""


class TurnError(KTError):
    """A turn ended without an answer."""


class TurnTimeoutError(TurnError, TimeoutError):
    """A turn was stopped because its time ran out."""


class AgentNotRunningError(KTError, RuntimeError):
    """The agent was used before `start` or after `stop`."""

"""What an adapter may raise. Each kind calls for a different action, which the gateway takes.

A message is for the operator: it names the cause, the fix if there is one, and no secret.
"""

from kt_adapters.messages import ChatId


class AdapterError(Exception):
    pass


class NeedsOperator(AdapterError):
    """Trying again cannot help until a person acts: a wrong token, a missing intent."""


class Unreachable(AdapterError):
    """The link is down or was lost. If this comes from a send, nothing was posted."""


class Uncertain(AdapterError):
    """The platform may or may not have done it: a timeout, say, after the request went out."""


class RateLimited(AdapterError):
    def __init__(self, retry_after: float) -> None:
        super().__init__(f"rate limited for {retry_after:g} s")
        self.retry_after = retry_after


class Refused(AdapterError):
    """The platform refused the call, and would refuse it again."""


class MarkupRefused(Refused):
    """The formatting was refused. The same message may pass as plain text."""


class MessageGone(Refused):
    """The message to edit has been deleted, or can no longer be changed."""


class ChatGone(Refused):
    """The bot was blocked or removed, or the chat or thread was deleted."""


class ChatMoved(AdapterError):
    def __init__(self, to: ChatId) -> None:
        super().__init__(f"the chat's id is now {to}")
        self.to = to

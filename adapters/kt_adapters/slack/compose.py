"""An `Outgoing` as the arguments of a `chat.*` method."""

from kt_adapters.messages import Outgoing
from kt_adapters.slack.api import Json
from kt_adapters.slack.text import unescape

_EVENT_TYPE = "kt_gateway_reply"  # with a dot in this, Slack would drop the metadata
_NOTIFICATION_BYTES = 4000  # Slack does not say in which unit it counts; bytes are the strictest
_SECTION = 1500  # a section holds 3,000, and a character may count as two
_LABEL = 75


def content(message: Outgoing) -> Json:
    """For `chat.postMessage` and `chat.update` alike."""
    plain = message.chunk.plain
    arguments: Json = {"metadata": metadata(message), "parse": "none"}
    if message.plain:
        # Beside any block, `text` is not shown. An empty list clears those of an earlier version.
        blocks = _sections(plain) + buttons(message) if message.buttons else []
        return arguments | {"text": plain, "mrkdwn": False, "blocks": blocks}
    blocks = [{"type": "markdown", "text": message.chunk.text}, *buttons(message)]
    return arguments | {"text": _notification(plain), "blocks": blocks}


def buttons(message: Outgoing) -> list[Json]:
    elements = [
        {
            "type": "button",
            "action_id": f"kt_{index}",
            "text": {"type": "plain_text", "text": button.label[:_LABEL]},
            "value": button.command,
        }
        for index, button in enumerate(message.buttons)
    ]
    return [{"type": "actions", "elements": elements}] if elements else []


def metadata(message: Outgoing) -> Json:
    return {"event_type": _EVENT_TYPE, "event_payload": {"key": message.key}}


def key_of(message: Json) -> str | None:
    """The key that `metadata` left on a message."""
    key: str | None = message.get("metadata", {}).get("event_payload", {}).get("key")
    return key


def _notification(plain: str) -> str:
    # Whatever ping is allowed is in the block already.
    disarmed = plain.replace("<!", "&lt;!")
    return disarmed.encode()[:_NOTIFICATION_BYTES].decode(errors="ignore")


def _sections(plain: str) -> list[Json]:
    text = unescape(plain)
    return [
        {"type": "section", "text": {"type": "plain_text", "text": text[at : at + _SECTION]}}
        for at in range(0, len(text), _SECTION)
    ]

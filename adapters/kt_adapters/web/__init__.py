"""The browser chat: DMs between people and the bot, on the gateway's own HTTP server.

Its routes check no credentials. Whoever mounts them must, and says who each visitor is.
"""

from kt_adapters.web.adapter import WebAdapter
from kt_adapters.web.chats import (
    OPERATOR,
    ChatConversation,
    ChatHistory,
    ChatMessage,
    ChatState,
    SentFile,
    Visitor,
    chat_with,
    creature_of,
    user_of,
)

__all__ = [
    "OPERATOR",
    "ChatConversation",
    "ChatHistory",
    "ChatMessage",
    "ChatState",
    "SentFile",
    "Visitor",
    "WebAdapter",
    "chat_with",
    "creature_of",
    "user_of",
]

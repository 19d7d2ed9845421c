"""The browser chat: one DM between the operator and the bot, on the gateway's own HTTP server.

Its routes check no credentials. Whoever mounts them must.
"""

from kt_adapters.web.adapter import OPERATOR, WebAdapter
from kt_adapters.web.transcript import Entry, SentFile, Transcript

__all__ = ["OPERATOR", "Entry", "SentFile", "Transcript", "WebAdapter"]

"""Email, through IMAP and SMTP. Importing this package imports neither client library."""

from kt_adapters.email.settings import ADDRESS, EmailSettings
from kt_adapters.spec import AdapterSpec

SPEC = AdapterSpec(
    EmailSettings, "kt_adapters.email.adapter:EmailAdapter", ADDRESS, ids_differ=True, extra="email"
)

__all__ = ["SPEC", "EmailSettings"]

"""Decides whether a mail is from the person whom its From line names, and is meant for the bot.

Anyone can write any header. Only the receiving server's Authentication-Results (RFC 8601) count,
and a server puts its own above those that came with the mail.
"""

import re
from dataclasses import dataclass
from email.message import Message
from email.utils import getaddresses
from fnmatch import fnmatchcase

from kt_adapters.email.headers import readable, values
from kt_adapters.email.settings import ADDRESS, EmailSettings
from kt_adapters.messages import Author, UserId

_NAME = r'[^"<>@;:,(\\]*"(?:[^"\\]|\\.)*"[^"<>@;:,]*|[^"<>@;:]*'
_LONGEST_FROM = 1000
_METHODS = {"dmarc", "dkim", "spf", "auth", "none"}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\\.|[^"\\();]+|.')
_PAIR = re.compile(r'(?<!\S)([\w./-]+) *= *((?:"(?:[^"\\]|\\.)*"|[^\s"])*)')
_AUTOMATIC = {
    "auto-submitted": r"(?!no\b)",
    "precedence": r"bulk|list|junk|auto",
    "return-path": r"< *>",
    "content-type": r"multipart/report",
    "x-auto-response-suppress": r".*\b(all|autoreply)\b",
    **dict.fromkeys(["x-autoreply", "x-autorespond", "x-failed-recipients"], ""),
    **dict.fromkeys(["list-id", "list-post", "list-unsubscribe"], ""),
}
_MACHINES = re.compile(r"(mailer-daemon|(no|do[-_.]?not)[-_.]?reply)[@+-]")


class IgnoredError(Exception):
    """The mail gets no answer. The message says why, for the operator."""


@dataclass(frozen=True, slots=True)
class Result:
    """One check that a server made, such as `dkim=pass header.d=example.org`."""

    method: str
    outcome: str
    properties: dict[str, str]


@dataclass(frozen=True, slots=True)
class Verdict:
    server: str
    results: list[Result]

    def proves(self, address: str) -> bool:
        if any((result.method, result.outcome) == ("dmarc", "fail") for result in self.results):
            return False
        return any(_names(result, address) for result in self.results if result.outcome == "pass")


def sender_of(mail: Message, settings: EmailSettings) -> Author:
    """Raises `IgnoredError` unless a person provably sent this mail to the bot."""
    author, verdict = _claimed_author(mail), verdict_on(mail)
    if author.id == settings.address or _is_automatic(mail, author.id):
        why = "it is a bounce, a list's mail or an automatic one"
    elif not _is_addressed_to(mail, settings.address):
        # Otherwise, whoever got a signed mail from that person could pass it on as theirs.
        why = f"{settings.address} is in neither To nor Cc"
    elif not verdict:
        why = "it has no Authentication-Results that can be read"
    elif not fnmatchcase(verdict.server, settings.authserv_id):
        why = f"its Authentication-Results are by {verdict.server[:80]!r}, not by `authserv_id`"
    elif not verdict.proves(author.id):
        why = f"{settings.authserv_id} did not confirm that address"
    else:
        return author
    raise IgnoredError(f"its From line says {author.id}, but {why}")


def verdict_on(mail: Message) -> Verdict | None:
    """The topmost header that judges the sender. Any below it may be the sender's own work."""
    for header in values(mail, "authentication-results"):
        if not (clauses := _clauses(header.lower() if header.isascii() else "")):
            return None
        server, *rest = clauses
        results = [_result(clause) for clause in rest if clause]
        if "=" in server or not results or any(each.method in _METHODS for each in results):
            return Verdict(server.partition(" ")[0].strip('"'), results)
    return None


def _clauses(header: str) -> list[str] | None:
    """Splits at semicolons and drops comments, which may quote the sender. None if malformed."""
    clauses, depth = [""], 0
    for token in _TOKEN.findall(header):
        breaks_out = depth and token[0] == '"' and re.search("[()]", token)
        if token == '"' or breaks_out or (token == ")" and not depth):
            return None
        if token in ("(", ")"):
            depth += 1 if token == "(" else -1
            clauses[-1] += " "
        elif token == ";" and not depth:
            clauses.append("")
        elif not depth:
            clauses[-1] += token
    return None if depth else [clause.strip() for clause in clauses]


def _result(clause: str) -> Result:
    pairs = [(key, value.strip('"')) for key, value in _PAIR.findall(clause)] or [(clause, "")]
    (method, outcome), *properties = pairs
    return Result(method.partition("/")[0], outcome, dict(reversed(properties)))


def _names(result: Result, address: str) -> bool:
    """Whether a check was of this address or its domain, and not of some other."""
    domain, given = address.partition("@")[2], result.properties
    match result.method:
        case "dmarc":
            return given.get("header.from") in (domain, address)
        case "dkim":
            return given.get("header.d", given.get("header.i", "").rpartition("@")[2]) == domain
        case "spf":
            return given.get("smtp.mailfrom") in (domain, address)
        case "auth":
            return given.get("smtp.auth") == address
    return False


def _claimed_author(mail: Message) -> Author:
    """A From line that could be read in two ways is refused: the server may have read the other."""
    lines = values(mail, "from")
    if len(lines) == 1 and len(lines[0]) <= _LONGEST_FROM:
        named = re.fullmatch(rf"({_NAME})<({ADDRESS})>", lines[0])
        bare = re.fullmatch(rf"({ADDRESS})(?: \(([^()<>@]*)\))?", lines[0])
        if match := named or bare:
            name, address = match.groups() if named else reversed(match.groups(""))
            name = re.sub(r'\\(.)|"', r"\1", name)
            return Author(UserId(address.lower()), readable(name) or address)
    raise IgnoredError("its From line is not one plain address")


def _is_automatic(mail: Message, address: str) -> bool:
    return bool(_MACHINES.match(address)) or any(
        re.match(pattern, value, re.IGNORECASE)
        for name, pattern in _AUTOMATIC.items()
        for value in values(mail, name)
    )


def _is_addressed_to(mail: Message, address: str) -> bool:
    """A signature covers the last header of each name, so a mail with two of one is refused."""
    to, cc = values(mail, "to"), values(mail, "cc")
    found = (each.lower() for line in to + cc for _, each in getaddresses([line.rstrip(",; ")]))
    is_named = any(address in (each, re.sub(r"\+[^@]*", "", each)) for each in found)
    return is_named and len(to) <= 1 and len(cc) <= 1

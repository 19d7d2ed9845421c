"""Hashes of what people choose, and digests of the secrets that we make."""

import asyncio
import hmac
import unicodedata

from kt_engine.errors import InvalidRequestError

SHORTEST, LONGEST = 10, 1000


async def hashed(password: str) -> str:
    if not SHORTEST <= len(password.strip()) <= LONGEST:
        raise InvalidRequestError(f"a password needs from {SHORTEST} to {LONGEST} characters")
    return await asyncio.to_thread(_hash, password)


async def matches(stored: str | None, password: str) -> bool:
    """With nothing stored it takes as long, so that the time does not tell who is a member."""
    return await asyncio.to_thread(_matches, stored, password)


def digest(secret: str, key: str = "") -> str:
    """Enough for a secret that is too random to guess."""
    return hmac.new(_bytes(key), _bytes(secret), "sha256").hexdigest()


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(secret))


def _hash(password: str) -> str:
    from argon2 import PasswordHasher

    # OWASP's choice for argon2id, which a small server can afford. A hash records its own.
    hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
    return hasher.hash(_as_typed(password))


def _matches(stored: str | None, password: str) -> bool:
    from argon2 import PasswordHasher
    from argon2.exceptions import VerificationError

    if not stored:
        _hash(password)
        return False
    try:
        return PasswordHasher().verify(stored, _as_typed(password))
    except VerificationError:
        return False


def _as_typed(password: str) -> bytes:
    """Keyboards spell é in two ways, and a paste brings spaces along."""
    return _bytes(unicodedata.normalize("NFKC", password.strip()))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # bytes that are not UTF-8 arrive as surrogates

"""The certificates that HTTP clients trust."""

import ssl
from functools import cache

import httpx2


@cache
def certificates() -> ssl.SSLContext:
    """One context for all clients, since loading it takes 50 ms and a megabyte."""
    return httpx2.create_ssl_context()

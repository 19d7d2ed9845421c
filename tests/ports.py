"""Loopback ports that stay free while a server starts, or is down."""

import os
import random
import socket
from contextlib import suppress
from itertools import count

# The system gives out ports from 32768 on. Below that, each worker has a range of its own.
_PER_WORKER = 2000
_FIRST = 12_000 + _PER_WORKER * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10)
_numbers = count(random.randrange(_PER_WORKER))


def free_port():
    for _ in range(_PER_WORKER):
        port = _FIRST + next(_numbers) % _PER_WORKER
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"none of the {_PER_WORKER} ports from {_FIRST} on is free")

"""A total that every turn adds to is the sum of several rows, one for each process.

With a single row, the commits of a whole cluster would take turns. Two processes that happen to
share a shard still count correctly.
"""

import secrets

OWN_SHARD = secrets.randbelow(256)

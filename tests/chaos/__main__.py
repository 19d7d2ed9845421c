"""`make chaos`: kill the real gateway at random under mixed traffic, and check its promises."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.cluster import ClusterRound, Nodes
from tests.chaos.figures import figures
from tests.chaos.gateways import Gateways
from tests.chaos.promises import breaches
from tests.chaos.round import Round
from tests.chaos.sabotage import SABOTAGE

ROUND = 40  # kills. Discord's ration of connections outlives a restart, and allows a burst of 50


async def run(kills, first_seed, broken, on_cluster):
    totals, failed, began = Counter(), [], time.monotonic()
    processes, rounds = (Nodes.running, ClusterRound) if on_cluster else (Gateways, Round)
    async with processes(broken) as gateways:
        for seed, done in enumerate(range(0, kills, ROUND), first_seed):
            folder = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-"))
            cold = int(seed % 2 == 0 and not broken)
            async with rounds.staged(gateways, folder, seed) as round_:
                records = await round_.play(min(ROUND, kills - done), cold)
            totals.update(figures(records), **{"cold starts": cold})
            found = breaches(records)
            verdict = f"FAILED, see {folder}" if found else "ok"
            print(
                f"seed {seed}: {totals['kills']} kills, {time.monotonic() - began:.0f} s, {verdict}"
            )
            for number, lines in found.items():
                for line in lines[:10]:
                    print(f"  {f'promise {number}' if number else 'also'}: {line}")
            if found:
                failed.append(seed)
                (folder / "records.txt").write_text(_account(records))
            else:
                shutil.rmtree(folder)
    for name, count in sorted(totals.items()):
        print(f"{count:8,} {name}")
    print(f"These seeds failed: {failed}" if failed else "Every promise held.")
    return bool(failed)


def _account(records):
    asks = [
        f"{a.name} {a.plan} {a.source} {a.chat.type} {a.place} {a.user} {a.message} life {a.life}"
        for a in records.asks.values()
    ]
    exchanges = [f"{e.name} {e.api} on {e.point} covers {e.covers}" for e in records.exchanges]
    posts = [
        f"{chat.type} {post.id} {post.place} {'deleted ' * post.deleted}"
        + str([text if len(text) < 90 else f"{text[:60]}…{text[-25:]}" for text in post.versions])
        for chat in records.chats
        for post in chat.posted
    ]
    return "\n".join([*asks, *exchanges, *posts, ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first round; the rest count on")
    parser.add_argument("--break", choices=SABOTAGE, dest="broken", help="the bug to put in")
    parser.add_argument("--cluster", action="store_true", help="run two nodes, and kill either")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(asyncio.run(run(options.kills, options.seed, options.broken, options.cluster)))

"""`make bench ARGS="..."`: the parts that are named, or else the usual ones."""

import argparse
import asyncio
from pkgutil import resolve_name

PARTS = {
    "replies": "replies:main",
    "long": "long_turns:main",
    "prefix": "prefix:prefix_figures",
    "scale": "scale:scale_figures",
    "pauses": "pauses:pause_figures",
    "engine": "engine:engine_figures",
    "compaction": "compaction:compaction_figures",
    "search": "search:search_figures",
    "knowledge": "knowledge:knowledge_figures",
    "erase": "erase:erase_figures",
    "webhooks": "webhooks:webhook_figures",
    "schedules": "schedules:main",
    "studio": "studio:main",
    "cluster": "cluster:main",
}
USUAL = ["replies", "long", "prefix"]


async def main(names):
    for name in names:
        print(f"\n# {name}", flush=True)
        figures = await resolve_name(f"tests.bench.{PARTS[name]}")()
        for label, value in (figures or {}).items():
            print(f"{label:76}{value:9.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all, or any of: {', '.join(PARTS)}")
    parts = parser.parse_args().parts
    if unknown := set(parts) - {*PARTS, "all"}:
        parser.error(f"there is no part {min(unknown)}")
    asyncio.run(main(PARTS if "all" in parts else parts or USUAL))

"""How much of a question's evidence memory shows: `python -m tests.bench.locomo FOLDER`.

The folder has a JSON file for each conversation of LoCoMo (snap-research/locomo). One speaker plays
the person and the other `@builtin/assistant`, in a direct message to a whole gateway, with `/new`
between the conversation's sessions. Each question is then asked in a session of its own.
"""

import argparse
import asyncio
import csv
import json
import re
from collections import defaultdict
from contextlib import asynccontextmanager
from itertools import count, groupby
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from tests.bench.evidence import share_shown
from tests.emulators.models import ChatApi, calls, says
from tests.emulators.telegram import Telegram
from tests.world import World

_NO_ANSWER = 5  # LoCoMo's category of questions
_UNRELATED = Path(__file__).with_name("django_questions.csv")
_RECALLED = "[From earlier conversations."


def sessions_of(conversation):
    """Each is a list of turns: what the person says, and what the creature answers."""
    for number in count(1):
        if not (session := conversation.get(f"session_{number}")):
            return
        runs = groupby(session, lambda turn: turn["speaker"])
        texts = [" ".join(turn["text"] for turn in turns) for _, turns in runs]
        if session[0]["speaker"] != conversation["speaker_a"]:
            texts.insert(0, "Hi")
        yield list(zip(texts[::2], [*texts[1::2], "Ok."], strict=False))


def questions_of(conversation):
    """Each with the texts of its evidence."""
    sessions = (turns for key, turns in conversation.items() if re.fullmatch(r"session_\d+", key))
    texts = {turn["dia_id"]: turn["text"] for turns in sessions for turn in turns}
    for each in conversation["qa"]:
        ids = re.findall(r"D\d+:\d+", " ".join(each["evidence"]))
        evidence = [{"content": texts[id]} for id in ids if id in texts]
        if evidence and each["category"] != _NO_ANSWER:
            yield each["question"], evidence


async def turn(world, text, *replies):
    """Returns the text of the last message of each request that it caused."""
    world.model.requests.clear()
    world.model.script(*replies)
    await world.dm(world.ben, text)
    await world.at_rest()
    return [request.messages[-1][1] for request in world.model.requests]


async def ask(world, question, keep):
    """What came with the question, and what `search_memory` gave for it."""
    await world.dm(world.ben, "/new")
    search = calls("search_memory", query=question)
    first, found = await turn(world, question, search, says("Ok."))
    if not keep:
        await world.dm(world.ben, "/undo")
        await world.at_rest()
    return first, found


async def measure(world, conversation, keep, figures):
    for session in sessions_of(conversation):
        await world.dm(world.ben, "/new")
        for text, answer in session:
            [first] = await turn(world, text, says(answer))
            recalled = len(first.partition(_RECALLED)[2])
            figures["the conversation's own messages that recall anything"].append(recalled > 0)
            figures["  characters that are recalled, for each message"].append(recalled)
    for question, evidence in questions_of(conversation):
        first, found = await ask(world, question, keep)
        figures["evidence in the first request"].append(share_shown(evidence, first))
        figures["  questions that recall anything"].append(_RECALLED in first)
        figures["evidence in the result of search_memory"].append(share_shown(evidence, found))
    with _UNRELATED.open() as file:
        for row in csv.DictReader(file):
            first, _ = await ask(world, row["question"], keep=False)
            figures["questions about Django that recall anything"].append(_RECALLED in first)


@asynccontextmanager
async def gateway():
    with TemporaryDirectory() as scratch:
        async with Telegram() as chat, ChatApi() as model:
            world = World(Path(scratch), chat, model)
            await world.start(
                creatures={"worker": "@builtin/assistant"}, budgets={"per_user": "off"}
            )
            try:
                yield world
            finally:
                await world.stop()


async def main(folder, keep):
    if not (files := sorted(folder.glob("*.json"))):
        raise SystemExit(f"{folder} has no .json file. Give it one for each LoCoMo conversation")
    figures = defaultdict(list)
    for file in files:
        async with gateway() as world:
            await measure(world, json.loads(file.read_text()), keep, figures)
    for label, values in figures.items():
        print(f"{label:56}{mean(values):9.3f} of {len(values)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", action="store_true", help="do not undo each question")
    asyncio.run(main(**vars(parser.parse_args())))

"""How much of a question's evidence comes with it: `python -m tests.bench.evidence FOLDER`.

The folder has `questions.csv` and `corpora/` of Chroma's chunking evaluation
(brandonstarxel/chunking_evaluation). All five corpora are one creature's knowledge.
"""

import asyncio
import csv
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from kt_engine import Agent
from kt_engine.models.messages import AssistantMessage
from kt_engine.models.model import Completion

_SHOWN = 4000


class Listener:
    """A model that keeps what came with the last message."""

    async def stream(self, request):
        self.records = request.messages[-1].records
        yield Completion(AssistantMessage("Ok."), model="listener")

    async def close(self):
        pass


def triples(text):
    words = re.findall(r"\w+", text.lower())
    return set(zip(words, words[1:], words[2:], strict=False))


def share_shown(references, records):
    shown = triples(records[:_SHOWN])
    wanted = [triples(reference["content"]) for reference in references]
    return mean(2 * len(each & shown) >= len(each) for each in wanted)


async def main(folder):
    model, scores = Listener(), defaultdict(list)
    with TemporaryDirectory() as scratch, (folder / "questions.csv").open() as file:
        config = {"knowledge": [str(folder / "corpora")], "ephemeral": True}
        (path := Path(scratch, "config.yaml")).write_text(json.dumps(config))
        async with await Agent.build(path, llm=model, pwd=Path(scratch)) as agent:
            for row in csv.DictReader(file):
                await agent.run(row["question"])
                score = share_shown(json.loads(row["references"]), model.records)
                scores[row["corpus_id"]].append(score)
    scores["all"] = [score for each in scores.values() for score in each]
    for corpus, each in scores.items():
        print(f"{corpus:20}{mean(each):6.3f} of {len(each)} questions")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve()))

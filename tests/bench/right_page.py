"""Whether a question brings its page: `python -m tests.bench.right_page FOLDER QUESTIONS`.

QUESTIONS is a CSV file of `question` and `pages`: the paths in FOLDER, without their extensions, of
which any is right. `django_questions.csv` is for the `docs` folder of Django 5.2's source.
"""

import asyncio
import csv
import json
import re
import sys
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from kt_engine import Agent
from kt_engine.models.messages import AssistantMessage
from kt_engine.models.model import Completion
from kt_engine.models.tokens import context_tokens, history_tokens
from kt_engine.tools.knowledge.showing import INCOMPLETE

_SITE = "https://docs.test/"


class Citer:
    """A model that keeps the last request, and cites every passage that came with it."""

    async def stream(self, request):
        self.request = request
        numbers = re.findall(r"^\[\d+\]", request.messages[-1].records, re.M)
        yield Completion(AssistantMessage(" ".join(["See", *numbers])), model="citer")

    async def close(self):
        pass


async def main(folder, questions):
    model, right, tokens = Citer(), 0, []
    with TemporaryDirectory() as scratch, questions.open() as file:
        knowledge = [{"path": str(folder), "url": _SITE + "{stem}.html"}]
        config = {"base_config": "@builtin/support", "knowledge": knowledge, "ephemeral": True}
        (path := Path(scratch, "config.yaml")).write_text(json.dumps(config))
        async with await Agent.build(path, llm=model, pwd=Path(scratch)) as agent:
            for row in csv.DictReader(file):
                answer = await agent.run(row["question"])
                while INCOMPLETE in model.request.messages[-1].records:
                    await asyncio.sleep(1)
                    answer = await agent.run(row["question"])
                request = model.request
                tokens.append(context_tokens(request.context) + history_tokens(request.messages))
                if any(f"{_SITE}{page}.html" in answer.text for page in row["pages"].split()):
                    right += 1
                else:
                    print(f"missed: {row['question']}")
    print(f"{right} of {len(tokens)} questions bring the right page in the first request")
    print(f"tokens in that request, estimated: mean {mean(tokens):.0f}, most {max(tokens)}")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])))

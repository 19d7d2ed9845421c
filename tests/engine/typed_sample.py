"""Is checked by mypy and never run. It must refuse the lines marked so, and no others."""

from typing import assert_type

from pydantic import BaseModel

import kt_engine as kt
from kt_engine.compose import Pipeline, agent, factory, pure


class Verdict(BaseModel):
    good: bool


async def count(text: str) -> int:
    return len(text)


def halve(number: int) -> float:
    return number / 2


def label(text: str) -> tuple[str, int]:
    return text, 1


async def pipelines() -> None:
    counter, writer = pure(count), factory("writer")
    assert_type(counter >> halve, Pipeline[str, float])
    assert_type(count >> pure(halve), Pipeline[str, float])
    assert_type(await (writer >> counter >> (lambda n: n > 1))("x"), bool)
    assert_type(await (counter & writer & pure(label))("x"), tuple[int, str, tuple[str, int]])
    assert_type(await (writer & writer & counter)("x"), tuple[str, str, int])
    assert_type(await (pure(label) & counter)("x"), tuple[tuple[str, int], int])
    assert_type(writer | counter, Pipeline[str, str | int])
    assert_type(counter >> writer * 2, Pipeline[str, str])
    assert_type(await (writer >> {"a": writer, "b": writer * 2})(1), str)
    assert_type(await ((counter & writer) >> (lambda pair: pair[1]))("x"), str)
    assert_type(await (2 * counter | writer * 3)("x"), int | str)
    assert_type(pure(label) >> {"a": halve, "_default": halve}, Pipeline[str, float])
    assert_type(await (writer >> {"a": counter, "b": pure(count)})("x"), int)
    assert_type(counter.map(halve).fails_when(lambda n: n > 1).retry(2), Pipeline[str, float])
    assert_type(pure(halve).contramap(count), Pipeline[str, float])
    assert_type(await anext(counter.iterate("x")), int)
    async with await agent("judge", output_type=Verdict, llm="echo") as judge:
        assert_type(await (writer >> judge)("x"), Verdict)

    _a = counter >> counter  # refused
    _b = counter & pure(halve)  # refused
    _c = counter >> {"a": counter}  # refused
    await (writer & counter)(1)  # refused
    factory("writer", lmm="echo")  # refused


async def turns(agent: kt.Agent) -> None:
    plain: kt.TurnResult = await agent.run("x", timeout=1)
    assert_type(plain.output, None)
    assert_type((await agent.run("x", output_type=Verdict)).output, Verdict)
    assert_type((await agent.run("x", output_type=list[Verdict])).output, list[Verdict])
    lenient = await agent.run("x", output_type=Verdict, raise_on_error=False)
    assert_type(lenient.output, Verdict | None)
    print(kt.Agnet)  # refused

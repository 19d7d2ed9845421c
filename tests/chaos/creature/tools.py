import asyncio
from pathlib import Path

import kt_engine as kt


def _note(line: str) -> None:
    with Path("tally").open("a") as tally:  # in the folder that the gateway was started in
        tally.write(f"{line}\n")


async def _run(tool: str, step: str, seconds: float) -> str:
    _note(f"began {tool} {step}")
    await asyncio.sleep(seconds)
    _note(f"ended {tool} {step}")
    return f"did {step}"


@kt.tool
async def work(step: str, seconds: float) -> str:
    """Must never run twice."""
    return await _run("work", step, seconds)


@kt.tool
async def deploy(step: str, seconds: float) -> str:
    """Needs approval too."""
    return await _run("deploy", step, seconds)


@kt.tool(read_only=True, repeatable=True)
async def look(step: str, seconds: float) -> str:
    """May run again if it was cut off."""
    return await _run("look", step, seconds)

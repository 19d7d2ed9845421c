import asyncio
from pathlib import Path

import kt_engine as kt


@kt.tool
async def work(gate: str) -> str:
    """Notes that it began, then waits for a file to appear. That works across processes."""
    with Path(f"{gate}.runs").open("a") as runs:
        runs.write("x")
    while not Path(gate).exists():
        await asyncio.sleep(0.01)
    return "finished"


@kt.tool
def whoami(context: kt.ToolContext) -> str:
    return f"{context.sender.handle} {context.working_dir.name}"


@kt.tool
def report(name: str, mime: str, hex: str, context: kt.ToolContext) -> kt.ToolResult:
    path = context.working_dir / name
    path.write_bytes(bytes.fromhex(hex))
    return kt.ToolResult("sent", files=(kt.File(str(path), name, mime),))

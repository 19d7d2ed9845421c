import asyncio

import kt_engine as kt


@kt.tool
async def scribble(text: str, context: kt.ToolContext) -> str:
    """Writes a file again and again, until it is stopped."""
    while True:
        context.working_dir.mkdir(parents=True, exist_ok=True)
        (context.working_dir / "scribbled").write_text(text)
        await asyncio.sleep(0.005)

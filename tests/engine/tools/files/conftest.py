from dataclasses import dataclass, field

import pytest

from kt_engine.tools import files
from kt_engine.tools.setup import Containment, Folder, ToolSetup
from kt_engine.tools.tool import ToolContext
from tests.engine.tools.calling import context_in


@dataclass
class Caller:
    context: ToolContext
    hidden: list
    folders: list[Folder] = field(default_factory=list)

    async def result(self, name, **arguments):
        setup = ToolSetup({}, tuple(self.folders), Containment(hidden=tuple(self.hidden)))
        tool = getattr(files, name)(setup)
        result = await tool.run(arguments, self.context)
        assert len(result.output) <= tool.max_output
        return result

    async def __call__(self, name, **arguments):
        return (await self.result(name, **arguments)).output


@pytest.fixture
def call(tmp_path):
    """Calls a file tool in a workspace that lies in a hidden data folder, as on the gateway."""
    return Caller(context_in(tmp_path / "data" / "ana"), [tmp_path / "data"])


@pytest.fixture
def workspace(call):
    return call.context.working_dir

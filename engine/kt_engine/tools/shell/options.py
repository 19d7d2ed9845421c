"""The keys of `bash` and `python` in a creature's config."""

import math
import os
from importlib.util import find_spec
from typing import Annotated

from pydantic import Field, PositiveInt, StringConstraints, field_validator

from kt_engine.config.fields import Many, Section

_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE")
_ANALYSIS = {"matplotlib", "numpy", "pandas"}
_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ShellOptions(Section):
    timeout: float = Field(default=300, gt=0, allow_inf_nan=False)
    """Seconds: the most that a call may ask for, and what it gets if it does not ask."""
    max_output: PositiveInt = 30_000
    """Bytes of output and errors together. Past it, the head and the tail are kept."""
    env: Many[_Name | dict[_Name, str]] = ()
    """A name passes on the host's value, and `{NAME: value}` sets one. The model can read them."""

    # These take effect only in the sandbox.
    network: bool = False
    """In the sandbox: whether it shares the host's network."""
    memory_mb: PositiveInt = 2048
    """In the sandbox: the memory of all of a call's processes, private or shared."""
    cpu_seconds: PositiveInt | None = None
    """In the sandbox: the CPU time of all of a call's processes. Default: as `timeout`."""
    file_mb: PositiveInt = 512
    """In the sandbox: the size of any file that a command writes."""
    processes: PositiveInt = 256
    """In the sandbox: the processes and threads of one call."""
    tmp_mb: PositiveInt = 256
    """In the sandbox: the size of `/tmp`, and of `/dev/shm`. Both last for one call."""

    @property
    def cpu_limit(self) -> int:
        return self.cpu_seconds or math.ceil(self.timeout)

    def environment(self, **overrides: str) -> dict[str, str]:
        """Returns a child's variables. `overrides` replace inherited ones, but not listed ones."""
        variables = _from_host(*_INHERITED) | {"TERM": "dumb"} | overrides
        for entry in self.env:
            variables |= _from_host(entry) if isinstance(entry, str) else entry
        return variables


class PythonOptions(ShellOptions):
    requires: Many[_Name] = ()
    """For `python`: modules without which the creature does not load."""

    @field_validator("requires")
    @classmethod
    def _installed(cls, modules: tuple[str, ...]) -> tuple[str, ...]:
        if not (missing := [module for module in modules if not find_spec(module)]):
            return modules
        fix = "Install what is missing in kt-gateway's own environment"
        if set(missing) <= _ANALYSIS:
            fix = "Install kt-gateway with its `analysis` extra"
        raise ValueError(f"`python` cannot import {' or '.join(missing)}. {fix}")


def _from_host(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}

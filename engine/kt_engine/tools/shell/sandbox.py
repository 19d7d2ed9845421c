"""Wraps a command in bubblewrap, where that works."""

import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kt_engine.errors import ConfigError
from kt_engine.tools.setup import Folder, ToolSetup
from kt_engine.tools.shell.mounts import mounts
from kt_engine.tools.shell.options import ShellOptions
from kt_engine.tools.shell.process import ShellCommand

log = logging.getLogger(__name__)

_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_FIX = (
    "Install bubblewrap 0.8 or later (`apt install bubblewrap`; Linux only) and allow it user"
    " namespaces, or set `sandbox: off` to run commands with the rights of this process"
)


@dataclass(frozen=True, slots=True)
class Sandbox:
    bwrap: str
    options: ShellOptions
    folders: Sequence[Folder] = ()
    hidden: Sequence[Path] = ()

    def wrap(self, argv: Sequence[str], workspace: Path) -> ShellCommand:
        """Looks at the disk."""
        options = self.options
        scratch = ("--size", str(options.tmp_mb * 2**20), "--tmpfs")
        line = [
            *(self.bwrap, "--unshare-all", "--unshare-user", "--disable-userns"),
            *(["--share-net"] if options.network else []),
            *("--cap-drop", "ALL", "--die-with-parent", "--hostname", "localhost"),
            *("--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"),
            *mounts(workspace, self.folders, self.hidden),
            # / and /dev are memory with no bound, and root needs no capability to write /proc/sys.
            *("--remount-ro", "/", "--remount-ro", "/dev", "--remount-ro", "/proc"),
            *("--chdir", str(workspace.resolve()), "--"),
            # Not --new-session, which would also take the sandbox's init out of our process group.
            "/usr/bin/setsid",
            # Set inside, so that only this sandbox's processes count. The limit is on data since
            # Node, Go and Java reserve far more address space than they use.
            *("/usr/bin/prlimit", f"--data={options.memory_mb * 2**20}", "--core=0"),
            *(f"--nproc={options.processes}", "--", *argv),
        ]
        # bubblewrap gets no more than the command does: its environment shows in /proc/1.
        path = f"{Path(sys.executable).parent}:{_PATH}"
        return ShellCommand(
            line, options.environment(PATH=path, HOME="/tmp", TMPDIR="/tmp"), Path("/")
        )


def find_sandbox(setup: ToolSetup, options: ShellOptions) -> Sandbox | None:
    mode = setup.containment.sandbox
    if mode == "off":
        return None
    bwrap = shutil.which("bwrap")
    fault = _probe(bwrap) if bwrap else "bubblewrap is not installed"
    if bwrap and not fault:
        return Sandbox(bwrap, options, setup.folders, setup.containment.hidden)
    if mode == "required":
        raise ConfigError(f"`sandbox: required`, but {fault}. {_FIX}")
    _warn_once(fault)
    return None


@cache
def _probe(bwrap: str) -> str:
    """What is wrong, if anything. Containers and AppArmor often forbid what it needs."""
    try:
        with tempfile.TemporaryDirectory() as workspace:
            trial = Sandbox(bwrap, ShellOptions()).wrap(["true"], Path(workspace))
            done = subprocess.run(
                trial.argv, env=trial.env, input=b"", capture_output=True, timeout=20, check=False
            )
    except subprocess.TimeoutExpired:
        return "bubblewrap hangs"
    except OSError as error:
        return f"bubblewrap does not start ({error})"
    said = done.stderr.decode(errors="replace").strip()
    return f"bubblewrap does not work here ({said})" if done.returncode else ""


@cache
def _warn_once(fault: str) -> None:
    log.warning("Each call of bash and python will need approval, since %s. %s.", fault, _FIX)

"""Wraps a command in bubblewrap, where that works, and decides which files it sees."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path

from kt_engine.errors import ConfigError
from kt_engine.packages.installed import files_folder
from kt_engine.tools.setup import Folder, ToolSetup
from kt_engine.tools.shell.options import ShellOptions
from kt_engine.tools.shell.process import ShellCommand

log = logging.getLogger(__name__)

_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
_FIX = (
    "Install bubblewrap 0.8 or later (`apt install bubblewrap`; Linux only) and allow it user"
    " namespaces, or set `sandbox: off` to run commands with the rights of this process"
)
_DROP_ROOT = str(Path(__file__).with_name("drop_root.py"))
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# Not all of /etc: it holds services' credentials, and a gateway that is root owns them.
_ETC = (
    *("alternatives", "ld.so.cache", "passwd", "group", "nsswitch.conf", "os-release"),
    *("localtime", "fonts", "mime.types", "hosts", "resolv.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem"),
)
# Not a whole prefix: it may be a project's folder, or a home.
_PYTHON = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg")


@dataclass(frozen=True, slots=True)
class Sandbox:
    bwrap: str
    options: ShellOptions
    folders: Sequence[Folder] = ()
    hidden: Sequence[Path] = ()

    def wrap(self, argv: Sequence[str], workspace: Path, *, is_full: bool = False) -> ShellCommand:
        """Returns the command that runs `argv` in the sandbox. It reads the disk, so it blocks.

        In a workspace that is full, it can delete files but write to none.
        """
        options = self.options
        scratch = ("--size", str(options.tmp_mb * 2**20), "--tmpfs")
        line = [
            *_launcher(),
            *(self.bwrap, "--unshare-all", "--unshare-user", "--disable-userns"),
            *(["--share-net"] if options.network else []),
            *("--cap-drop", "ALL", "--die-with-parent", "--hostname", "localhost"),
            *("--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"),
            *mounts(workspace, self.folders, self.hidden),
            # / and /dev are memory with no bound, and nothing in /proc is for a command to set.
            *("--remount-ro", "/", "--remount-ro", "/dev", "--remount-ro", "/proc"),
            *("--chdir", str(workspace.resolve()), "--"),
            # Not --new-session, which would also take the sandbox's init out of our process group.
            "/usr/bin/setsid",
            # Set inside, so that only this sandbox's processes count. The limit is on data since
            # Node, Go and Java reserve far more address space than they use. `watch` sees to shared
            # memory, and to what the processes use together.
            *("/usr/bin/prlimit", f"--data={options.memory_mb * 2**20}", "--core=0"),
            f"--fsize={0 if is_full else options.file_mb * 2**20}",
            f"--cpu={options.cpu_limit + 1}",
            *(f"--nproc={options.processes}", "--", *argv),
        ]
        # bubblewrap gets no more than the command does: its environment shows in /proc/1.
        path = f"{Path(sys.executable).parent}:{_PATH}"
        env = options.environment(PATH=path, HOME="/tmp", TMPDIR="/tmp")
        return ShellCommand(line, env, Path("/"))


def _launcher() -> tuple[str, ...]:
    """What starts bubblewrap for the host's root. A rootless container's root needs nothing."""
    is_root = os.geteuid() == 0
    with suppress(OSError):
        is_root = is_root and Path("/proc/self/uid_map").read_text().split()[:2] == ["0", "0"]
    return (sys.executable, "-I", "-S", _DROP_ROOT) if is_root else ()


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
            for skipped in sorted({len(_launcher()), 0}, reverse=True):  # First it is tried alone.
                argv = trial.argv[skipped:]
                done = subprocess.run(
                    argv, env=trial.env, input=b"", capture_output=True, timeout=20, check=False
                )
                if done.returncode:
                    break
    except subprocess.TimeoutExpired:
        return "bubblewrap hangs"
    except OSError as error:
        return f"bubblewrap does not start ({error})"
    said = done.stderr.decode(errors="replace").strip()
    return f"bubblewrap does not work here ({said})" if done.returncode else ""


@cache
def _warn_once(fault: str) -> None:
    log.warning("Each call of bash and python will need approval, since %s. %s.", fault, _FIX)


class _Access(Enum):
    NONE = "none"
    READ = "--ro-bind"
    WRITE = "--bind"


def mounts(workspace: Path, folders: Sequence[Folder], hidden: Sequence[Path]) -> list[str]:
    """Worked out for each call, since files come and go. Looks at the disk."""
    system = [path for path in _system() if path.exists()]
    secret = [path.resolve() for path in hidden if path.exists()]
    view = {path.resolve(): _Access.READ for path in system}
    for folder in folders:
        # One that has become a link since it was configured could lead anywhere.
        intact = folder.path.exists() and folder.path.resolve() == folder.path
        packaged = folder.path.is_relative_to(files_folder().resolve())  # in the data folder
        if intact and (packaged or not any(folder.path.is_relative_to(path) for path in secret)):
            view[folder.path] = _Access.WRITE if folder.write else _Access.READ
    with suppress(RuntimeError, OSError):  # a service's user may have no home
        view.setdefault(Path.home().resolve(strict=True), _Access.NONE)
    view |= dict.fromkeys(secret, _Access.NONE)
    view[workspace.resolve()] = _Access.WRITE
    view |= dict.fromkeys(_ways_down(view), _Access.WRITE)
    return [*_links([*system, workspace]), *_stand_ins(view, secret), *_layers(view)]


def _system() -> Iterator[Path]:
    yield from (Path("/", name) for name in _SYSTEM)
    yield from (Path("/etc", name) for name in _ETC)
    for prefix in {sys.prefix, sys.base_prefix}:
        yield from (Path(prefix, name) for name in _PYTHON)
    step = Path(sys.executable)
    yield step
    while step.is_symlink():  # a venv's interpreter is a chain of links, through other folders
        step = Path(os.path.normpath(step.parent / step.readlink()))
        yield step


def _around(path: Path, view: Mapping[Path, _Access]) -> _Access:
    """The access to the folder that holds `path`."""
    return next((view[parent] for parent in path.parents if parent in view), _Access.NONE)


def _ways_down(view: Mapping[Path, _Access]) -> list[Path]:
    """The writable folders that lead to a mount.

    Renaming one would carry a hidden file out from under the next call's cover. As mount points
    they cannot be renamed.
    """
    return [
        parent
        for path in view
        for parent in path.parents
        if parent not in view and _around(parent, view) is _Access.WRITE
    ]


def _links(paths: Sequence[Path]) -> Iterator[str]:
    """Everything is mounted once, at its real path. These make its other names work."""
    aliases = {path.absolute() for path in paths if path.resolve() != path.absolute()}
    for path in sorted(aliases):
        if aliases.isdisjoint(path.parents):
            yield from ("--symlink", str(path.resolve()), str(path))


def _stand_ins(view: Mapping[Path, _Access], secret: Sequence[Path]) -> Iterator[str]:
    """Empty folders for editable installs, whose absence Python 3.15 reports at each start."""
    for path in map(Path, sys.path):
        unseen = path.is_dir() and path == path.resolve() and _around(path, view) is _Access.NONE
        if unseen and not any(map(path.is_relative_to, secret)):
            yield from ("--dir", str(path))


def _layers(view: Mapping[Path, _Access]) -> Iterator[str]:
    covers = []
    for path, access in sorted(view.items()):  # a folder comes before what is in it
        around = _around(path, view)
        if access is around and access is not _Access.WRITE:
            continue
        if access is not _Access.NONE:
            yield from (access.value, str(path), str(path))
        elif path.is_dir():
            yield from ("--tmpfs", str(path))
            covers.append(path)
        else:
            yield from ("--ro-bind", os.devnull, str(path))
    for path in covers:  # last, since the workspace may need a mount point in one
        yield from ("--remount-ro", str(path))

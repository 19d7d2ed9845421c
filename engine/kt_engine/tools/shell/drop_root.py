"""A script that starts bubblewrap as an unprivileged user, for a host that runs as root.

Its arguments are bubblewrap's command line. That user could not reach root's folders, and giving
them away would change someone's own files. So each is mounted anew, for this call alone, with its
ids mapped: the user owns what root owns there, and what it creates is root's on the disk.

It runs as root in a bare interpreter, so it imports only the standard library.
"""

import ctypes
import errno
import os
import signal
import stat
import struct
import sys
from pathlib import Path

USER = 65533  # This is not `nobody`, whose other processes could then look into the sandbox.
_ID_MAP = f"0 {USER} 1\n1 1 {USER - 1}\n{USER} 0 1\n"
_SYSTEM = ("/usr/", "/etc/", "/dev/")
_STAGE = "/tmp"

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_TREE_CLONE, _FROM_DESCRIPTOR, _ID_MAPPED, _ALL_PRIVATE = 1, 4, 0x100000, 0x44000

# For each machine: its audit id, and the system calls that take a file's mode, with its position.
_MODE_CALLS = {
    "x86_64": (0xC000003E, {2: 2, 85: 1, 90: 1, 91: 1, 133: 1, 257: 3, 259: 2, 268: 2, 452: 2}),
    "aarch64": (0xC00000B7, {33: 2, 52: 1, 53: 2, 56: 3, 452: 2}),
}
_OPAQUE_CALLS = (425, 437)  # A filter cannot see the modes that io_uring and openat2 are given.


def main(line: list[str]) -> None:
    given = Path("/proc/self/environ").read_bytes()  # Python has added to its own copy.
    env = dict(entry.split(b"=", 1) for entry in given.split(b"\0") if entry)
    _call("unshare", _NEW_MOUNTS)
    _call("mount", None, b"/", None, _ALL_PRIVATE, None)
    ids = _id_mapping()
    trees = {
        index + 1: _tree(line[index + 1], ids, writable=word == "--bind")
        for index, word in enumerate(line[: line.index("--")])
        if word in ("--bind", "--ro-bind")
    }
    program = os.open(line[0], os.O_RDONLY)
    _call("mount", b"tmpfs", _STAGE.encode(), b"tmpfs", 0, b"mode=755")
    for index, tree in trees.items():
        line[index] = place = f"{_STAGE}/{index}"
        (os.mkdir if stat.S_ISDIR(os.fstat(tree).st_mode) else os.mknod)(place)
        _call("syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, place.encode(), _FROM_DESCRIPTOR)
    rules, sink = os.pipe()
    os.write(sink, _no_setuid_files())
    os.set_inheritable(rules, True)
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    as_nobody = ("--uid", "65534", "--gid", "65534")  # Programs expect a user with a name.
    os.execve(program, [line[0], "--seccomp", str(rules), *as_nobody, *line[1:]], env)


def _id_mapping() -> int:
    """Opens a user namespace that swaps root and `USER`. Only a process can make one."""
    if not (child := os.fork()):
        try:
            _call("unshare", _NEW_USERS)
            os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            os._exit(1)
    if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
        raise OSError("user namespaces are forbidden")
    try:
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{child}/{name}").write_text(_ID_MAP)
        return os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _tree(path: str, ids: int, *, writable: bool) -> int:
    """Opens a new mount of a path. In the system's folders the user has only everyone's rights."""
    flags = _TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    tree = _call("syscall", _OPEN_TREE, _AT_FDCWD, os.fsencode(path), flags)
    if writable or not f"{path}/".startswith(_SYSTEM):
        change, whole = struct.pack("4Q", _ID_MAPPED, 0, 0, ids), _AT_EMPTY_PATH | _AT_RECURSIVE
        try:
            _call("syscall", _MOUNT_SETATTR, tree, b"", whole, change, len(change))
        except OSError:
            if writable:
                raise OSError(f"the file system of {path} has no id-mapped mounts") from None
    return tree


def _no_setuid_files() -> bytes:
    """A seccomp filter that refuses the setuid and setgid bits, since the file would be root's."""
    if (machine := os.uname().machine) not in _MODE_CALLS:
        raise OSError(f"that is not supported on {machine}")
    audit_id, calls = _MODE_CALLS[machine]
    load, equals, at_least, has_bits, answer = 0x20, 0x15, 0x35, 0x45, 0x06
    allow = (answer, 0, 0, 0x7FFF0000)
    refuse, absent = ((answer, 0, 0, 0x50000 | code) for code in (errno.EPERM, errno.ENOSYS))
    # Each step is an operation, how many steps to skip if it is true and if false, and an operand.
    steps = [(load, 0, 0, 4), (equals, 1, 0, audit_id), absent]
    steps += [(load, 0, 0, 0), (at_least, 0, 1, 0x40000000), absent]
    for number in _OPAQUE_CALLS:
        steps += [(equals, 0, 1, number), absent]
    for number, position in calls.items():
        steps += [(equals, 0, 4, number), (load, 0, 0, 16 + 8 * position)]
        steps += [(has_bits, 0, 1, stat.S_ISUID | stat.S_ISGID), refuse, allow]
    return b"".join(struct.pack("HBBI", *step) for step in [*steps, allow])


def _call(name: str, *arguments: int | bytes | None) -> int:
    function = getattr(ctypes.CDLL(None, use_errno=True), name)
    result = int(function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))
    if result < 0:
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except OSError as error:
        sys.exit(f"cannot give up root: {error}. Run the gateway as an ordinary user")

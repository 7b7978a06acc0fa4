"""Runs a command with no network, no files but those named, and no sight of other processes.

This file is a script for Linux: `python -I -S jail.py PLAN`. PLAN is JSON, with the `command`, the `mounts` that it
may read as {place inside: path outside}, its `memory` in bytes, and whether it has `scratch` space to write to. It
prints {"refused": why}, and never starts the command, unless it has tried the walls from inside and they held.
"""

import ctypes
import json
import os
import resource
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any

_NOBODY = 65534
# From Linux's sched.h, mount.h and prctl.h.
_NEW_USER = 0x10000000
_NEW_MOUNTS_HOST_IPC_PROCESSES_NETWORK = 0x20000 | 0x4000000 | 0x8000000 | 0x20000000 | 0x40000000
_READ_ONLY, _NO_SETUID, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE, _DETACH = 1, 2, 32, 4096, 16384, 1 << 18, 2
_SIGNAL_AT_PARENT_DEATH, _NO_NEW_PRIVILEGES = 1, 38
_DEVICES = ("/dev/null", "/dev/urandom")


def _system_call(name: str, *arguments: object) -> None:
    encoded = [os.fsencode(each) if isinstance(each, str | Path) else each for each in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*encoded):
        raise OSError(f"{name} failed: {os.strerror(ctypes.get_errno())}")


def _leave_namespaces() -> bool:
    """Enter new namespaces, and tell whether the process is still the machine's root."""
    user, group = os.geteuid(), os.getegid()
    try:
        _system_call("unshare", _NEW_USER | _NEW_MOUNTS_HOST_IPC_PROCESSES_NETWORK)
    except OSError:
        if user:
            raise
        _system_call("unshare", _NEW_MOUNTS_HOST_IPC_PROCESSES_NETWORK)
        return True
    # Any user but 0 loses its powers over the namespaces when the command starts.
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{_NOBODY} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{_NOBODY} {group} 1")
    return False


def _replace_root(mounts: dict[str, str], scratch: bool) -> None:
    _system_call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    # They are opened first, as the new root covers /tmp.
    sources = {place: os.open(path, os.O_PATH) for place, path in (mounts | {d: d for d in _DEVICES}).items()}
    root = Path("/tmp")
    _system_call("mount", "tmpfs", root, "tmpfs", _NO_SETUID, "size=256m,mode=755")
    os.umask(0o022)
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    for place, handle in sources.items():
        source, target = Path(f"/proc/self/fd/{handle}"), root / place.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            target.mkdir(exist_ok=True)
        else:
            target.touch()
        _system_call("mount", source, target, None, _BIND, None)
        # The kernel refuses a remount that would lift one of the source's own restrictions.
        kept = os.statvfs(target).f_flag & (os.ST_NODEV | os.ST_NOEXEC)
        _system_call("mount", None, target, None, _REMOUNT | _BIND | _READ_ONLY | _NO_SETUID | kept, None)
        os.close(handle)
    if not scratch:
        _system_call("mount", None, root, None, _REMOUNT | _READ_ONLY | _NO_SETUID, None)
    os.chdir(root)
    _system_call("pivot_root", ".", ".")
    _system_call("umount2", ".", _DETACH)
    os.chdir("/tmp")


def _try_the_walls(mounts: dict[str, str], outside_file: Path, outside_port: int) -> None:
    with socket.socket() as client:
        if client.connect_ex(("127.0.0.1", outside_port)) == 0:
            raise OSError("a server outside can be reached")
    if outside_file.exists() or Path("/proc/self").exists():
        raise OSError("files outside can be read")
    if not all(os.statvfs(place).f_flag & os.ST_RDONLY for place in mounts):
        raise OSError("files outside can be changed")
    if os.getpid() != 1 or os.geteuid() == 0:
        raise OSError("processes outside can be reached")


def _watch(child: int, parent: int) -> None:
    """End with the child or with the parent. The child, and all that it started, end with this process."""
    os.closerange(0, 3)
    while os.getppid() == parent and os.waitpid(child, os.WNOHANG)[0] == 0:
        time.sleep(0.2)


def _main(plan: dict[str, Any]) -> None:
    parent, this_file = os.getppid(), Path(__file__).resolve()
    with socket.socket() as outside:
        outside.bind(("127.0.0.1", 0))
        outside.listen()
        is_root = _leave_namespaces()
        if child := os.fork():
            outside.close()
            return _watch(child, parent)
        _replace_root(plan["mounts"], plan["scratch"])
        if is_root:
            os.setgroups([])
            os.setgid(_NOBODY)
            os.setuid(_NOBODY)
        _system_call("prctl", _SIGNAL_AT_PARENT_DEATH, int(signal.SIGKILL), 0, 0, 0)
        _system_call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        _try_the_walls(plan["mounts"], this_file, outside.getsockname()[1])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (plan["memory"], plan["memory"]))
    os.execv(plan["command"][0], plan["command"])


if __name__ == "__main__":
    try:
        _main(json.loads(sys.argv[1]))
    except (OSError, AttributeError) as error:
        print(json.dumps({"refused": str(error)}), flush=True)
        sys.exit(1)

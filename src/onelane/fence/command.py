"""Run a command inside a file fence."""

from __future__ import annotations

import os

from onelane import pids
from onelane.errors import InputError, OnelaneError
from onelane.fence.file import leave
from onelane.process.foreground import Foreground
from onelane.text import say

_ENCLOSING = "ONELANE_INSIDE_FENCES"  # for each fence around a command: FILE@PROCESS


def announce_wait(path: str) -> None:
    """Say that the fence is busy, unless it is locked for this very command, which would wait for ever."""
    for entry in os.environ.get(_ENCLOSING, "").split():
        file, _, process = entry.partition("@")
        # A service that a command left running has the variable still, though its fence has ended.
        if file == _file_id(path) and pids.is_alive(process):
            raise InputError(
                f"deadlock: this runs inside the fence {path} already; leave out the inner 'onelane fence'"
            )
    say(f"waiting for the command that holds {path}")


def _file_id(file: str | int) -> str:
    status = os.stat(file)
    return f"{status.st_dev}:{status.st_ino}"


def run_locked(argv: list[str], variables: dict[str, str], lock: int, grace: float) -> int:
    """Return the exit status. The lock is let go once the command has exited by itself, or all of it is dead.

    The watchdog and the command inherit the lock, so it outlasts a kill of this process.
    """
    enclosing = [*os.environ.get(_ENCLOSING, "").split(), f"{_file_id(lock)}@{pids.identity(os.getpid())}"]
    variables = variables | {_ENCLOSING: " ".join(enclosing)}
    foreground = Foreground(grace, [lock])
    foreground.watchdog.on_survivors = lambda processes: say(f"cannot kill {processes}, so the fence stays locked")
    ended = foreground.run(argv, variables)
    leave(lock)
    foreground.watchdog.release()
    if ended.error:
        say(ended.error)
    if not foreground.signal and (ended.status is None or (ended.interruption and ended.status == 0)):
        raise OnelaneError("the command was stopped, because its watchdog got a signal")
    return foreground.exit_status(ended.status or 0)

"""Run a command inside a file fence."""

from __future__ import annotations

from onelane.errors import OnelaneError
from onelane.fence.file import leave
from onelane.process.foreground import Foreground
from onelane.text import say


def run_locked(argv: list[str], variables: dict[str, str], lock: int, grace: float) -> int:
    """Return the exit status. The lock is let go once the command has exited by itself, or all of it is dead.

    The watchdog and the command inherit the lock, so it outlasts a kill of this process.
    """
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

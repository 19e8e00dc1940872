"""Run commands as `flock` and `timeout` do: in our terminal, and stopped whole when we are signalled."""

from __future__ import annotations

import os
import signal

from onelane.process.signals import on_stop_signals, terminal_foreground
from onelane.process.watchdog import Exit, Watchdog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


class Foreground:
    """Takes over the stop signals. Make it while the process has one thread."""

    def __init__(self, grace: float, locks: Sequence[int] = ()) -> None:
        self.watchdog = Watchdog.fork(grace, locks)
        self.signal: int | None = None  # the first that we got
        self.on_signal: Callable[[int], None] = lambda _number: None
        self._signals_seen = 0
        self._from_terminal = False
        on_stop_signals(self._handle)

    def _handle(self, number: int) -> None:
        self.signal = self.signal or number
        self._signals_seen += 1
        self._from_terminal = number == signal.SIGINT and terminal_foreground() == os.getpgrp()
        self.watchdog.stop("signal", from_terminal=self._from_terminal)
        self.on_signal(number)

    def run(
        self,
        argv: Sequence[str],
        variables: dict[str, str],
        timeout: float | None = None,
        *,
        started: Callable[[], None] = lambda: None,
        after_signal: bool = False,
    ) -> Exit:
        """Run a command to its end. Unless `after_signal`, a signal that came earlier keeps it from starting."""
        seen = self._signals_seen if after_signal else 0
        if self._signals_seen > seen:
            return Exit(None, "signal")
        self.watchdog.start(argv, variables, timeout=timeout)
        if self._signals_seen > seen:
            self.watchdog.stop("signal")
        started()
        ended = self.watchdog.wait()
        if self._signals_seen > seen and ended.interruption in (None, "killed"):
            # The terminal reached the command first. It may have trapped the signal and left its workers behind.
            self.watchdog.clear("signal", from_terminal=self._from_terminal)
            ended.interruption = "signal"
        return ended

"""Start a block's renewals a moment late, so that a brief hold never pays for a thread of its own."""

import os
import threading
import time
from collections.abc import Callable

_DELAY = 0.05  # far less than the shortest lease


class _Starter:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._due: dict[Callable[[], object], None] = {}
        self._mutex = threading.Lock()
        self._is_running = False

    def schedule(self, start: Callable[[], object]) -> None:
        with self._mutex:
            self._due[start] = None
            if not self._is_running:
                threading.Thread(target=self._serve, name="onelane-renewals", daemon=True).start()
                self._is_running = True

    def forget(self, start: Callable[[], object]) -> None:
        with self._mutex:
            self._due.pop(start, None)

    def _serve(self) -> None:
        time.sleep(_DELAY)
        with self._mutex:
            due, self._due, self._is_running = self._due, {}, False
        for start in due:
            start()


starter = _Starter()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=starter.reset)

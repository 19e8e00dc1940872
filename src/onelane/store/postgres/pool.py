"""A few connections, shared by any number of threads."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from onelane.store.postgres import schema
from onelane.store.postgres.address import Address
from onelane.store.postgres.wire import DroppedError, Wire

Result = TypeVar("Result")

CONNECTIONS_MAX = 8


class Pool:
    def __init__(self, address: Address, patience: float) -> None:
        self.address = address
        self.patience = patience
        self._start_empty()

    def _start_empty(self) -> None:
        self._mutex = threading.Lock()
        self._slots = threading.Semaphore(CONNECTIONS_MAX)
        self._open: set[Wire] = set()
        self._idle: list[Wire] = []

    def call(self, work: Callable[[Wire], Result], *, deadline: float | None = None, listens: bool = False) -> Result:
        """Lend a connection to `work`, which must be safe to repeat: one that has been idle may turn out to be dead."""
        deadline = deadline or time.monotonic() + self.patience
        if not self._slots.acquire(timeout=deadline - time.monotonic()):
            raise self.address.unavailable("it did not answer in time")
        try:
            try:
                return self._lend(self._take_idle(listens), work, deadline)
            except DroppedError:
                self.close()
                return self._lend(None, work, deadline)
        except DroppedError as error:
            raise self.address.unavailable(str(error)) from None
        finally:
            self._slots.release()

    def close(self) -> None:
        """Close the connections that nobody is using."""
        with self._mutex:
            idle, self._idle = self._idle, []
        for wire in idle:
            self._discard(wire)

    def after_fork(self) -> None:
        for wire in self._open:
            wire.disown()
        self._start_empty()

    def _take_idle(self, listens: bool) -> Wire | None:
        with self._mutex:
            if len(self._idle) > 1:
                # Wake-ups stay on one connection if they can. A process with one thread needs only that one.
                self._idle.sort(key=lambda wire: len(wire.tickets), reverse=not listens)
            return self._idle.pop() if self._idle else None

    def _lend(self, idle: Wire | None, work: Callable[[Wire], Result], deadline: float) -> Result:
        wire = idle or Wire(self.address)
        is_sound = idle is not None
        try:
            wire.deadline = deadline
            if idle is None:
                self._open.add(wire)
                schema.prepare(wire)
                is_sound = True
            return work(wire)
        except DroppedError:
            is_sound = False
            raise
        finally:
            if is_sound and wire.is_idle:
                with self._mutex:
                    self._idle.append(wire)
            else:
                self._discard(wire)

    def _discard(self, wire: Wire) -> None:
        self._open.discard(wire)
        wire.close()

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
Bell = Callable[[], None]

CONNECTIONS_MAX = 8
_SHARING_SECONDS = 0.1  # how long to wait for the only connection before opening a second


class Pool:
    def __init__(self, address: Address, patience: float) -> None:
        self.address = address
        self.patience = patience
        self._start_empty()

    def _start_empty(self) -> None:
        self._returned = threading.Condition()
        self._slots = threading.Semaphore(CONNECTIONS_MAX)
        self._open: set[Wire] = set()
        self._idle: list[Wire] = []
        self._bells: dict[Wire, Bell] = {}
        self._claims = 0

    def call(
        self, work: Callable[[Wire], Result], *, deadline: float | None = None, bell: Bell | None = None
    ) -> Result:
        """Lend a connection to `work`, which must be safe to repeat: one that has been idle may turn out to be dead.

        Work that only listens gives a `bell`, which makes it return.
        """
        deadline = deadline or time.monotonic() + self.patience
        if not self._slots.acquire(timeout=deadline - time.monotonic()):
            raise self.address.unavailable("it did not answer in time")
        try:
            try:
                return self._lend(self._take_idle(bell), work, deadline, bell)
            except DroppedError:
                self.close()
                return self._lend(None, work, deadline, bell)
        except DroppedError as error:
            raise self.address.unavailable(str(error)) from None
        finally:
            self._slots.release()

    def close(self) -> None:
        """Close the connections that nobody is using."""
        with self._returned:
            while self._idle:
                self._discard(self._idle.pop())

    def after_fork(self) -> None:
        for wire in self._open:
            wire.disown()
        self._start_empty()

    def _take_idle(self, bell: Bell | None) -> Wire | None:
        with self._returned:
            if len(self._open) == 1:
                self._share_the_only_one(listens=bell is not None)
            else:
                # Wake-ups stay on one connection if they can.
                self._idle.sort(key=lambda wire: len(wire.tickets), reverse=bell is None)
            return self._idle.pop() if self._idle else None

    def _share_the_only_one(self, *, listens: bool) -> None:
        """Let a holder's two threads take turns: a new login would slow its release, and cost the server a process."""
        if listens:
            self._returned.wait_for(lambda: self._idle and not self._claims, _SHARING_SECONDS)
        elif self._bells:
            self._claims += 1
            try:
                for ring in self._bells.values():
                    ring()
                self._returned.wait_for(lambda: self._idle, _SHARING_SECONDS)
            finally:
                self._claims -= 1

    def _lend(self, idle: Wire | None, work: Callable[[Wire], Result], deadline: float, bell: Bell | None) -> Result:
        wire = idle or Wire(self.address)
        is_sound = idle is not None
        try:
            wire.deadline = deadline
            with self._returned:
                self._open.add(wire)
                if bell:
                    self._bells[wire] = bell
            if idle is None:
                schema.prepare(wire)
                is_sound = True
            return work(wire)
        except DroppedError:
            is_sound = False
            raise
        finally:
            with self._returned:
                self._bells.pop(wire, None)
                if is_sound and wire.is_idle:
                    self._idle.append(wire)
                    self._returned.notify_all()
                else:
                    self._discard(wire)

    def _discard(self, wire: Wire) -> None:
        self._open.discard(wire)
        wire.close()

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
        self._mutex = threading.RLock()
        self._returned = threading.Condition(self._mutex)
        self._open: set[Wire] = set()
        self._idle: list[Wire] = []
        self._loans: list[Bell | None] = []  # one for each call that has a connection, or is opening one
        self._sleepers = 0
        self._claims = 0

    def call(
        self, work: Callable[[Wire], Result], *, deadline: float | None = None, bell: Bell | None = None
    ) -> Result:
        """Lend a connection to `work`, which must be safe to repeat: one that has been idle may turn out to be dead.

        Work that only listens gives a `bell`, which makes it return.
        """
        deadline = deadline or time.monotonic() + self.patience
        try:
            try:
                return self._lend(work, deadline, bell, reuse=True)
            except DroppedError:
                self._discard_idle()
                return self._lend(work, deadline, bell, reuse=False)
        except DroppedError as error:
            raise self.address.unavailable(str(error)) from None

    def close(self) -> None:
        """Close the connections that nobody is using."""
        with self._mutex:
            for wire in self._idle:
                wire.stand_aside()
            self._discard_idle()

    def after_fork(self) -> None:
        for wire in self._open:
            wire.disown()
        self._start_empty()

    def _lend(self, work: Callable[[Wire], Result], deadline: float, bell: Bell | None, *, reuse: bool) -> Result:
        with self._mutex:
            if self._loans or self._claims or len(self._idle) > 1:
                self._await_turn(deadline, listens=bell is not None)
            if self._idle and not reuse:
                self._discard(self._idle.pop())
            wire = self._idle.pop() if self._idle else None
            self._loans.append(bell)
        is_sound = wire is not None
        try:
            if wire is None:
                wire = Wire(self.address)
                self._open.add(wire)
            wire.deadline = deadline
            if not is_sound:
                schema.prepare(wire)
                is_sound = True
            return work(wire)
        except DroppedError:
            is_sound = False
            raise
        finally:
            with self._mutex:
                self._loans.remove(bell)
                if wire and is_sound and wire.is_idle:
                    self._idle.append(wire)
                elif wire:
                    self._discard(wire)
                if self._sleepers:
                    self._returned.notify_all()

    def _await_turn(self, deadline: float, *, listens: bool) -> None:
        self._sleepers += 1
        try:
            if len(self._open) == 1:
                self._share_the_only_one(listens=listens)
            if not self._returned.wait_for(lambda: len(self._loans) < CONNECTIONS_MAX, deadline - time.monotonic()):
                raise self.address.unavailable("it did not answer in time")
        finally:
            self._sleepers -= 1
        self._idle.sort(key=lambda wire: len(wire.tickets), reverse=not listens)  # Wake-ups stay on one if they can.

    def _share_the_only_one(self, *, listens: bool) -> None:
        """Let a holder's two threads take turns: a new login would slow its release, and cost the server a process."""
        if listens:
            self._returned.wait_for(lambda: self._idle and not self._claims, _SHARING_SECONDS)
        elif bells := [*filter(None, self._loans)]:
            self._claims += 1
            try:
                for ring in bells:
                    ring()
                self._returned.wait_for(lambda: self._idle, _SHARING_SECONDS)
            finally:
                self._claims -= 1

    def _discard_idle(self) -> None:
        with self._mutex:
            while self._idle:
                self._discard(self._idle.pop())

    def _discard(self, wire: Wire) -> None:
        self._open.discard(wire)
        wire.close()

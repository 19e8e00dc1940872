"""A server's wake-ups: one thread and one connection, however many wait."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable

from onelane.errors import StoreError
from onelane.store.base import Listener
from onelane.store.postgres.ear import Ear
from onelane.store.postgres.pool import Pool

_RECONNECT_SECONDS = 0.5


class PostgresListener(Listener):
    """Subscribing waits for nothing: the ear finds a wake-up that came before it began to listen."""

    def __init__(self, pool: Pool, on_wake: Callable[[str], None]) -> None:
        self._ear, self._on_wake = Ear(pool), on_wake
        self._subscriptions: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._listen, name="onelane-listener", daemon=True)
        self._thread.start()

    def subscribe(self, ticket_id: str) -> None:
        with self._changed:
            self._subscriptions[ticket_id] += 1
            self._changed.notify()
        self._ear.ring()

    def unsubscribe(self, ticket_id: str) -> None:
        with self._changed:
            self._subscriptions[ticket_id] -= 1
            if self._subscriptions[ticket_id] <= 0:
                del self._subscriptions[ticket_id]

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify()
        self._ear.ring()
        self._thread.join()

    def _listen(self) -> None:
        while tickets := self._await_subscriptions():
            try:
                woken = self._ear.hear(tickets, float("inf"))
            except StoreError:
                self._closed.wait(_RECONNECT_SECONDS)  # The waiters' own polls report the outage.
                continue
            for ticket_id in woken:
                self._on_wake(ticket_id)

    def _await_subscriptions(self) -> set[str]:
        with self._changed:
            self._changed.wait_for(lambda: self._subscriptions or self._closed.is_set())
            return set() if self._closed.is_set() else set(self._subscriptions)

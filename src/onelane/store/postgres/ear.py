"""Hear which tickets were woken, for any number of them on one connection.

A wake-up is a notification on the ticket's own channel, and also a stamp on its row. The stamp is what finds the
wake-ups that came before LISTEN or during an outage, and the only thing that works through a pooler.
"""

from __future__ import annotations

import socket
import time

from onelane.store.postgres.pool import Pool
from onelane.store.postgres.wire import Wire

_POLL_SECONDS = 0.2  # through a pooler
_HEARTBEAT_SECONDS = 15.0  # on a direct connection, to notice that it has gone silent
_STAMPS = (
    "SELECT id, woken::text FROM onelane.live WHERE id = ANY({0}) AND woken > 0"
    " UNION ALL SELECT id, 'ended' FROM onelane.history WHERE id = ANY({0})"
)


def _channel_name(ticket_id: str) -> str:
    return f"onelane {ticket_id}"[:63]  # As `onelane.save` names it. PostgreSQL allows no more.


def _statement(verb: str, ticket_id: str) -> str:
    name = _channel_name(ticket_id).translate({ord('"'): '""', ord("{"): "{{", ord("}"): "}}"})
    return f'{verb} "{name}";'


class Ear:
    """One thread at a time may `hear`. Any thread may `ring`."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._reported: dict[str, str] = {}
        self._bell, self._rope = socket.socketpair()
        self._bell.setblocking(False)
        self._rope.setblocking(False)

    def hear(self, tickets: set[str], timeout: float) -> set[str]:
        """Return those of the tickets that were woken, or none: after a ring, at the time-out, or sooner."""
        return self._pool.call(lambda wire: self._hear_on(wire, tickets, timeout), bell=self.ring)

    def ring(self) -> None:
        try:
            self._rope.send(b".")
        except BlockingIOError:
            pass  # A full buffer rings already.

    def __del__(self) -> None:
        self._bell.close()
        self._rope.close()

    def _hear_on(self, wire: Wire, tickets: set[str], timeout: float) -> set[str]:
        interval = _HEARTBEAT_SECONDS if wire.is_direct else _POLL_SECONDS
        is_due = time.monotonic() >= wire.asked_at + interval
        woken = self._ask(wire, tickets, is_due) if is_due or not tickets <= wire.tickets else set()
        if not woken and not wire.heard:
            wire.listen(self._bell, min(timeout, wire.asked_at + interval - time.monotonic()))
            try:
                self._bell.recv(65536)
            except BlockingIOError:
                pass
        if wire.heard:
            woken.update(ticket for ticket in tickets if _channel_name(ticket) in wire.heard)
            wire.heard.clear()
        return woken

    def _ask(self, wire: Wire, tickets: set[str], about_all: bool) -> set[str]:
        """Follow just these tickets, and then read the stamps that no notification has told of."""
        new, changes = tickets - wire.tickets, ""
        if wire.is_direct:
            steps = [_statement("UNLISTEN", each) for each in wire.tickets - tickets]
            steps += [_statement("LISTEN", each) for each in new]
            changes = f"BEGIN; {''.join(steps)} COMMIT; " if steps else ""
            if not wire.has_listened:
                changes, wire.has_listened = f"SELECT onelane.rehearse(); {changes}", True
        wire.tickets = wire.tickets & tickets
        stamps = wire.run(changes + _STAMPS, [*(tickets if about_all else new)])
        wire.tickets = tickets
        if about_all:
            wire.asked_at = time.monotonic()
        fresh = {ticket: stamp for ticket, stamp in stamps if self._reported.get(ticket) != stamp}
        self._reported = {ticket: stamp for ticket, stamp in self._reported.items() if ticket in tickets} | fresh
        return set(fresh)

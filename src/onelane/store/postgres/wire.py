"""One connection, on which nothing waits past a deadline.

Statements go as one message of the simple protocol, with their values quoted by libpq. The server begins only when it
has the whole message, so a client that freezes or is cut off half-way holds no lock, and a pooler has no state to lose.
"""

from __future__ import annotations

import selectors
import socket
import time
from typing import Any

from psycopg import OperationalError, pq

from onelane.errors import InputError, StoreError
from onelane.store.postgres.address import Address

Rows = list[list[Any]]

# Whatever the database's defaults are: each statement sees the latest commits, and a commit is on disk when it returns.
BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on"

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
# Connection, read-only after a failover, rolled back, out of connections, lock time-out, shut down or cancelled.
_PASSING = ("08", "25", "40", "53300", "55P03", "57")
_ADVICE = {
    "42501": "; its user needs CREATE on the database the first time, and then rights to the schema 'onelane'",
    "53100": "; its disk is full",
}


class DroppedError(Exception):
    """The connection is lost or useless, though a new one may work."""


class StatementError(StoreError):
    def __init__(self, message: str, sqlstate: str) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class Wire:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._connection = address.connect()
        self._pg = self._connection.pgconn
        self._escape = pq.Escaping(self._pg).escape_literal
        self._descriptor = self._pg.socket
        self.announced_pid = self._pg.backend_pid
        self.deadline = 0.0
        self.is_direct = False  # not through a pooler, so that LISTEN works
        self.tickets: set[str] = set()  # those whose wake-ups this connection follows
        self.heard: set[str] = set()  # the channels that were notified
        self.asked_at = time.monotonic()  # when it last asked about all of its tickets

    def run(self, statements: str, *values: Any) -> Rows:
        """Put the values in place of each `{}`, and return, as text, the rows of the last statement that has any."""
        message = statements.format(*map(self._literal, values)).encode()
        try:
            results = self._exchange(message)
        except OperationalError as error:
            raise DroppedError("the connection was lost") from error
        rows: Rows = []
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise self._error(result)
            if columns := range(result.nfields):
                cells = ([result.get_value(row, column) for column in columns] for row in range(result.ntuples))
                rows = [[None if cell is None else cell.decode() for cell in row] for row in cells]
        return rows

    def commit(self, statement: str, *values: Any) -> Rows:
        return self.run(f"{BEGIN}; {statement}; COMMIT", *values)

    def roll_back(self) -> None:
        if self._pg.transaction_status == pq.TransactionStatus.INTRANS:
            self.run("ROLLBACK")

    def listen(self, bell: socket.socket, timeout: float) -> None:
        """Wait until something arrives or the bell rings."""
        with _Selector() as selector:
            selector.register(self._descriptor, selectors.EVENT_READ)
            selector.register(bell, selectors.EVENT_READ)
            selector.select(timeout)
        try:
            self._pg.consume_input()
        except OperationalError as error:
            raise DroppedError("the connection was lost") from error
        self._collect_notifications()

    @property
    def is_idle(self) -> bool:
        return self._pg.transaction_status == pq.TransactionStatus.IDLE

    def close(self) -> None:
        self._connection.close()

    def disown(self) -> None:
        """In a forked child: let go of the socket without a word, because the parent still speaks on it."""
        if not self._connection.closed:
            socket.close(self._descriptor)

    def _exchange(self, message: bytes) -> list[pq.abc.PGresult]:
        pg = self._pg
        results: list[pq.abc.PGresult] = []
        pg.send_query(message)
        while pg.flush():
            self._await(selectors.EVENT_READ | selectors.EVENT_WRITE)
        while True:
            while pg.is_busy():
                self._await(selectors.EVENT_READ)
            if (result := pg.get_result()) is None:
                self._collect_notifications()
                return results
            results.append(result)

    def _await(self, events: int) -> None:
        with _Selector() as selector:
            selector.register(self._descriptor, events)
            if not selector.select(self.deadline - time.monotonic()):
                raise self.address.unavailable("it did not answer in time")
        self._pg.consume_input()

    def _collect_notifications(self) -> None:
        while notification := self._pg.notifies():
            self.heard.add(notification.relname.decode())

    def _error(self, result: pq.abc.PGresult) -> Exception:
        sqlstate = (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()
        cause = (result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b"no connection").decode(errors="replace")
        if sqlstate.startswith(_PASSING):
            return DroppedError(cause)
        return StatementError(f"the store {self.address.shown} failed ({cause}){_ADVICE.get(sqlstate, '')}", sqlstate)

    def _literal(self, value: Any) -> str:
        if isinstance(value, str):
            if "\0" in value:  # libpq would cut the text short there.
                raise InputError(f"{value[:80]!r} is not text")
            return self._escape(value.encode(errors="backslashreplace")).decode()
        if isinstance(value, list):
            return f"ARRAY[{','.join(map(self._literal, value))}]"
        if isinstance(value, tuple):
            return f"({','.join(map(self._literal, value))})"
        return "NULL" if value is None else repr(value) if isinstance(value, int) else f"'{float(value)}'::float8"

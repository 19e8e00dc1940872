"""One connection, on which nothing waits past a deadline.

A transaction goes in one write, and the server begins only when it has the values, so a client that freezes or is cut
off half-way holds no lock. Through a pooler nothing is prepared or set for the session, so it has no state to lose.
"""

from __future__ import annotations

import select
import selectors
import socket
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from psycopg import OperationalError, pq

from onelane.errors import InputError, StoreError
from onelane.store.postgres.address import Address

Rows = list[list[Any]]

# Whatever the database's defaults are: each statement sees the latest commits, and a commit is on disk when it returns.
# Plans are kept for a connection's life, so they must not depend on a table having been small.
_SETTINGS = ("synchronous_commit = on", "enable_seqscan = off", "plan_cache_mode = force_generic_plan", "jit = off")
BEGIN = "; ".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *(f"SET LOCAL {setting}" for setting in _SETTINGS)])
# A prepared call commits on its last five bytes. If a host vanishes just before them, its group is free within 25 s.
_SESSION_SETTINGS = (
    "default_transaction_isolation = 'read committed'",
    "tcp_keepalives_idle = 10",
    "tcp_keepalives_interval = 5",
    "tcp_keepalives_count = 3",
)

_COMMAND_OK, _FATAL_ERROR = int(pq.ExecStatus.COMMAND_OK), int(pq.ExecStatus.FATAL_ERROR)
_IDLE = int(pq.TransactionStatus.IDLE)
_START_SECONDS, _EXIT_MILLISECONDS = 0.004, 10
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
        self._await_input = _input_waiter(self._descriptor)
        self._prepared: dict[str, bytes] = {}
        self.announced_pid = self._pg.backend_pid
        self.deadline = 0.0
        self.woke_at = float("-inf")  # when it last woke a ticket
        self.is_direct = self.has_listened = False
        self.tickets: set[str] = set()  # those whose wake-ups this connection follows
        self.heard: set[str] = set()  # the channels that were notified
        self.asked_at = time.monotonic()  # when it last asked about all of its tickets

    def run(self, statements: str, *values: Any) -> Rows:
        """Put the values in place of each `{}`, and return, as text, the rows of the last statement that has any."""
        return _rows(self._exchange(self._pg.send_query, statements.format(*map(self._literal, values)).encode()))

    def commit(self, statement: str, *values: Any) -> Rows:
        """Run a statement under our settings, and commit it, with the open transaction if there is one."""
        if not self.is_idle:
            return self.run(f"{statement}; COMMIT", *values)
        return self.run(statement if self.is_direct else f"{BEGIN}; {statement}; COMMIT", *values)

    def call(self, statement: str, values: Sequence[object]) -> Rows:
        """As `commit`, for a frequent statement with plain values. Prepared, it costs the server much less."""
        if not (self.is_direct and self.is_idle):
            return self.commit(statement, *values)
        return _rows(self._execute(statement, values))

    def count(self, statement: str, values: Sequence[object]) -> int:
        """On a direct and idle connection, commit a frequent statement, and return how many rows it wrote."""
        return self._execute(statement, values).command_tuples or 0

    def own_the_session(self) -> None:
        """With no pooler in between, LISTEN works, and settings and prepared statements last."""
        self.run("; ".join(f"SET {setting}" for setting in (*_SETTINGS, *_SESSION_SETTINGS)))
        self.is_direct = True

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
        return self._pg.transaction_status == _IDLE

    def close(self) -> None:
        self._connection.close()

    def stand_aside(self) -> None:
        """If we have only just woken somebody, let it start before we close, and see the server's process end.

        Our own exit comes next. On a small host, the two exits together would take every core from the next holder.
        """
        if (remaining := self.woke_at + _START_SECONDS - time.monotonic()) > 0:
            time.sleep(remaining)
            with socket.socket(fileno=socket.dup(self._descriptor)) as twin:
                self.close()
                _input_waiter(twin.fileno())(_EXIT_MILLISECONDS)

    def disown(self) -> None:
        """In a forked child: let go of the socket without a word, because the parent still speaks on it."""
        if not self._connection.closed:
            socket.close(self._descriptor)

    def _execute(self, statement: str, values: Sequence[object]) -> pq.abc.PGresult:
        if (name := self._prepared.get(statement)) is None:
            name = b"onelane%d" % len(self._prepared)
            self.run(f"PREPARE {name.decode()} AS {statement.format(*(f'${n + 1}' for n in range(len(values))))}")
            self._prepared[statement] = name
        parameters = [None if value is None else str(value).encode() for value in values]
        return self._exchange(self._pg.send_query_prepared, name, parameters)

    def _exchange(self, send: Callable[..., None], *message: object) -> pq.abc.PGresult:
        """Return the last result that has columns, or else the first."""
        pg, last = self._pg, None
        try:
            send(*message)
            while pg.flush():
                with _Selector() as either:
                    either.register(self._descriptor, selectors.EVENT_READ | selectors.EVENT_WRITE)
                    if not either.select(self.deadline - time.monotonic()):
                        raise self.address.unavailable("it did not answer in time")
                pg.consume_input()
            while True:
                while pg.is_busy():
                    if not self._await_input(max(self.deadline - time.monotonic(), 0) * 1000):
                        raise self.address.unavailable("it did not answer in time")
                    pg.consume_input()
                if (result := pg.get_result()) is None:
                    break
                if last is None or (result.status != _COMMAND_OK and last.status != _FATAL_ERROR):
                    last = result
        except OperationalError as error:
            raise DroppedError("the connection was lost") from error
        if self.has_listened:
            self._collect_notifications()
        assert last is not None
        if last.status == _FATAL_ERROR:
            raise self._error(last)
        return last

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


def _input_waiter(descriptor: int) -> Callable[[float], object]:
    """Return what waits for so many milliseconds, and says whether input came. A selector costs twice as much."""
    if sys.platform == "win32":
        return lambda milliseconds: select.select([descriptor], [], [], milliseconds / 1000)[0]
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return poller.poll


def _rows(result: pq.abc.PGresult) -> Rows:
    rows = []
    for row in range(result.ntuples):
        cells = []
        for column in range(result.nfields):
            cell = result.get_value(row, column)
            cells.append(None if cell is None else cell.decode())
        rows.append(cells)
    return rows

"""Decide one command: read the group, call the machine, and write if the group's revision is still the same.

Safety rests on that comparison alone, so a writer holds nothing between its read and its write. One that loses the
race queues for a turn, in which others stand back, so that a slow or distant client cannot lose for ever.
"""

from __future__ import annotations

import time
from typing import Any

from onelane.errors import OnelaneError, StoreError
from onelane.groups import commands, machine
from onelane.store import rows
from onelane.store.postgres import schema
from onelane.store.postgres.reading import Memory, OvertakenError, Reading, Version
from onelane.store.postgres.wire import BEGIN, Wire

# How far the database's clock may be past a decision's time when it is written. An older one is made afresh.
_READ_SLACK, _RECALLED_SLACK = 2.0, 0.1
_SAVE = (
    "SELECT onelane.save({}, {}, {}, {}, {}, {}, {}, {}::onelane.live[], {}::onelane.history[],"
    " {}::onelane.attempts[], {}::text[])"
)
# The server ends the turn of a client that stalls in it.
_TAKE_TURN = BEGIN + "; SET LOCAL idle_in_transaction_session_timeout = '1s'; SELECT onelane.await_turn({}); "


def decide(wire: Wire, memory: Memory, command: commands.Command) -> machine.Reply:
    if reply := _from_memory(wire, memory, command):
        return reply
    preamble = ""
    while time.monotonic() < wire.deadline:
        try:
            reading = memory.read(wire, command, preamble)
            outcome = machine.apply(reading.version.group, command, reading.now, reading)
            if outcome.dirty:
                _save(wire, memory, reading, outcome, _READ_SLACK)
        except OvertakenError:
            wire.roll_back()
            preamble = _TAKE_TURN.format(memory.turn)
        except OnelaneError:
            wire.roll_back()
            raise
        else:
            wire.roll_back()  # The turn is still open if there was nothing to write.
            return outcome.reply()
    raise wire.address.unavailable(f"group '{command.group}' could not be written in time")


def _from_memory(wire: Wire, memory: Memory, command: commands.Command) -> machine.Reply | None:
    """Skip the read for a group that only this process is using. Any answer but a confirmed write needs one."""
    if reading := memory.recall(wire, command):
        try:
            outcome = machine.apply(reading.version.group, command, reading.now, reading)
            if outcome.dirty:
                _save(wire, memory, reading, outcome, _RECALLED_SLACK)
                return outcome.reply()
        except StoreError:
            raise
        except (OvertakenError, OnelaneError):
            memory.undisturbed = 0
    return None


def _save(wire: Wire, memory: Memory, reading: Reading, outcome: machine.Outcome, slack: float) -> None:
    version, values = _changes(reading, outcome)
    values = [len(schema.MIGRATIONS), outcome.now, slack, *values]
    if wire.is_idle:
        saved = wire.commit(f"{_SAVE} WHERE pg_try_advisory_xact_lock({memory.turn})", *values)
    else:
        saved = wire.run(f"{_SAVE}; COMMIT", *values)
    if not saved or saved[0][0] is None:
        raise OvertakenError
    memory.version = version
    memory.undisturbed += 1
    memory.set_clock(float(saved[0][0]))


def _changes(reading: Reading, outcome: machine.Outcome) -> tuple[Version, list[Any]]:
    """Return the group's next version, and the arguments with which `onelane.save` writes it."""
    group_id, old, group, own = reading.group_id, reading.version, outcome.group, outcome.ticket
    revision = rows.next_revision(old.revision, outcome.now)
    body, order = rows.group_columns(group)
    new_order = (None, None) if old.revision and order == old.order else (revision, order)
    # Holders go last, so that the index that allows only one never sees the old and the new together.
    staying = sorted((ticket for ticket in outcome.tickets if ticket.live), key=lambda ticket: ticket.holding)
    ended = [ticket for ticket in outcome.tickets if not ticket.live]
    return Version(group, old.epoch, revision, order, old.environments), [
        old.revision,
        reading.environments_used,
        own.id if own and reading.found_no_ticket(own.id) else None,
        (group_id, *group.key, revision, group.hold is not None, body, *new_order),
        [(t.id, group_id, revision, 0, t.holding and t.limit == 1, t.dumps()) for t in staying],
        [(t.id, group_id, t.state, t.created_at, t.ended_at, t.run_id, t.dumps()) for t in ended],
        [(group_id, a.request_id, a.state, a.ticket, a.at, a.dumps()) for a in outcome.attempts],
        outcome.wake,
    ]

"""Decide one command: read the group, call the machine, and write if the group's revision is still the same.

Safety rests on that comparison alone, so a writer holds nothing between its read and its write. One that loses the
race queues for a turn, in which others stand back, so that a slow or distant client cannot lose for ever.
"""

from __future__ import annotations

import time
from typing import Any

from onelane.errors import OnelaneError
from onelane.groups import commands, machine
from onelane.store import rows
from onelane.store.postgres.reading import Memory, OvertakenError, Reading, Version
from onelane.store.postgres.wire import BEGIN, Wire

_DECISION_SECONDS = 2  # An older one is made afresh, with the present time.
_SAVE = (
    "SELECT onelane.save({}, {}, {}, {}, {}, {}::onelane.live[], {}::onelane.history[], {}::onelane.attempts[],"
    " {}::text[])"
)
# The server ends the turn of a client that stalls in it.
_TAKE_TURN = BEGIN + "; SET LOCAL idle_in_transaction_session_timeout = '1s'; SELECT onelane.await_turn({}); "


def decide(wire: Wire, memory: Memory, command: commands.Command) -> machine.Reply:
    in_turn = False
    while time.monotonic() < wire.deadline:
        try:
            reply = _try(wire, memory, command, in_turn)
        except OvertakenError:
            wire.roll_back()
            in_turn = True
        except OnelaneError:
            wire.roll_back()
            raise
        else:
            wire.roll_back()  # The turn is still open if there was nothing to write.
            return reply
    raise wire.address.unavailable(f"group '{command.group}' could not be written in time")


def _try(wire: Wire, memory: Memory, command: commands.Command, in_turn: bool) -> machine.Reply:
    turn = int(memory.id[:15], 16)
    reading = Reading(wire, memory, command, _TAKE_TURN.format(turn) if in_turn else "")
    outcome = machine.apply(reading.version.group, command, reading.now, reading)
    if outcome.dirty:
        version, values = _changes(memory.id, reading, outcome)
        if in_turn:
            saved = wire.run(f"{_SAVE}; COMMIT", *values)
        else:
            saved = wire.commit(f"{_SAVE} WHERE pg_try_advisory_xact_lock({turn})", *values)
        if saved != [["t"]]:
            raise OvertakenError
        memory.version = version
    return outcome.reply()


def _changes(group_id: str, reading: Reading, outcome: machine.Outcome) -> tuple[Version, list[Any]]:
    """Return the group's next version, and the arguments with which `onelane.save` writes it."""
    old, group, own = reading.version, outcome.group, outcome.ticket
    revision = rows.next_revision(old.revision, outcome.now)
    body, order, _ = rows.group_columns(group)
    new_order = (None, None) if old.revision and order == old.order else (revision, order)
    # Holders go last, so that the index that allows only one never sees the old and the new together.
    staying = sorted((ticket for ticket in outcome.tickets if ticket.live), key=lambda ticket: ticket.holding)
    ended = [ticket for ticket in outcome.tickets if not ticket.live]
    return Version(group, old.epoch, revision, order), [
        old.revision,
        reading.environments_used,
        outcome.now + _DECISION_SECONDS,
        own.id if own and reading.found_no_ticket(own.id) else None,
        (group_id, *group.key, revision, group.hold is not None, body, *new_order),
        [(t.id, group_id, revision, 0, t.holding and t.limit == 1, t.dumps()) for t in staying],
        [(t.id, group_id, t.state, t.created_at, t.ended_at, t.run_id, t.dumps()) for t in ended],
        [(group_id, a.request_id, a.state, a.ticket, a.at, a.dumps()) for a in outcome.attempts],
        outcome.wake,
    ]

"""The two writes of a program that takes a group again and again, and meets nobody: a start, and its end.

Each is `onelane.save` for that one case, with the same tests, as a plain statement that costs the server less.
"""

from __future__ import annotations

from onelane.groups.machine import Outcome
from onelane.store import rows
from onelane.store.postgres import schema
from onelane.store.postgres.reading import RECALLED_SLACK, Memory, OvertakenError, Version
from onelane.store.postgres.wire import Wire

LENGTH = 16  # undisturbed writes, after which two more prepared statements are likely to pay for themselves

# $1 to $7 are `group` below, and the rest are of the ticket.
_SWAP = f"""
    UPDATE onelane.groups SET revision = $3, order_revision = $3, body = $4, ticket_order = %s
    WHERE id = $1 AND revision = $2
        AND (SELECT gates_stamp FROM onelane.version WHERE version = {len(schema.MIGRATIONS)}) = $5
        AND onelane.clock() - $6 BETWEEN -0.001 AND {RECALLED_SLACK} AND pg_try_advisory_xact_lock($7)"""
_START = f"""
    WITH swapped AS ({_SWAP % "$8"} AND onelane.reserve($8) RETURNING 1)
    INSERT INTO onelane.live SELECT $8, $1, $3, 0, true, $9 FROM swapped"""
_END = f"""
    WITH swapped AS ({_SWAP % "''"} RETURNING 1), gone AS (DELETE FROM onelane.live USING swapped WHERE id = $8)
    INSERT INTO onelane.history SELECT $8, $1, $10, $11, $6, NULL, $9 FROM swapped"""


def covers(wire: Wire, memory: Memory, outcome: Outcome) -> bool:
    """Say whether all that happens is that a ticket takes an empty group for itself, or leaves one empty."""
    if memory.undisturbed < LENGTH or not wire.is_direct:
        return False
    before, after = memory.version.group, outcome.group
    if len(outcome.tickets) != 1 or outcome.attempts or outcome.wake or after.hold is not before.hold:
        return False
    [ticket] = outcome.tickets
    if not before.tickets:
        return ticket.holding and ticket.limit == 1
    return not after.tickets and ticket.run_id is None


def save(wire: Wire, memory: Memory, outcome: Outcome) -> None:
    old, [ticket] = memory.version, outcome.tickets
    revision = rows.next_revision(old.revision, outcome.now)
    body, order = rows.group_columns(outcome.group)
    group = memory.id, old.revision, revision, body, old.gates_stamp, outcome.now, memory.turn
    if ticket.live:
        written = wire.count(_START, (*group, ticket.id, ticket.dumps()))
    else:
        written = wire.count(_END, (*group, ticket.id, ticket.dumps(), ticket.state, ticket.created_at))
    if not written:
        raise OvertakenError
    memory.version = Version(outcome.group, old.epoch, revision, order, old.environments, old.gates_stamp)

"""What a client tells its user on standard error, and the exit status of each ending."""

from __future__ import annotations

import time

from onelane.groups.admission import how_to_settle
from onelane.groups.obstacle import command_for
from onelane.groups.ticket import CANCELLED, DUPLICATE, REFUSED, STALE, SUCCEEDED, TIMED_OUT, UNKNOWN, Ticket
from onelane.text import say

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.groups.machine import Reply

EXIT_STATUSES = {DUPLICATE: 0, CANCELLED: 111, STALE: 112, REFUSED: 113, UNKNOWN: 114, TIMED_OUT: 124}
EXIT_FAILED = 125
_REMINDER_SECONDS = 300


def verdict(ticket: Ticket) -> str:
    """Say how a ticket ended, and why."""
    return f"group '{ticket.group}': ticket {ticket.id} {ticket.state.replace('_', ' ')}: {ticket.reason}"


def consequences(ticket: Ticket, *, work_began: bool) -> list[str]:
    """Say what a ticket that had started leaves for a person to do."""
    lines = []
    was_interrupted = ticket.state in (CANCELLED, TIMED_OUT, UNKNOWN) or ticket.cause == "signal"
    if ticket.request_id and work_began and was_interrupted:
        lines.append(f"request '{ticket.request_id}' may or may not have been applied; {how_to_settle(ticket.id)}")
    if ticket.hold_on_failure and not ticket.verify_only and ticket.state not in (SUCCEEDED, DUPLICATE):
        lines.append(f"group '{ticket.group}' is now on hold; lift it with: {command_for(ticket, 'resume')}")
    return lines


class WaitNews:
    """Says what a ticket waits for: at first, when that changes, and now and then so that a log shows life."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._last: object = None
        self._said_at = 0.0

    def waiting(self, reply: Reply) -> None:
        ticket, obstacle = reply.ticket, reply.obstacle
        if ticket is None or obstacle is None:
            return
        situation = ticket.id, obstacle.kind, obstacle.place, obstacle.holders, ticket.awaiting, obstacle.trouble
        if situation != self._last or time.monotonic() > self._said_at + _REMINDER_SECONDS:
            self._last, self._said_at = situation, time.monotonic()
            place = f", place {obstacle.place} in the queue" if obstacle.place else ""
            say(f"{self._prefix}waiting for group '{ticket.group}' as ticket {ticket.id}{place}: {obstacle.text}")

    def started(self, ticket: Ticket) -> None:
        if ticket.previous == UNKNOWN:
            say(f"{self._prefix}group '{ticket.group}': the last holder vanished, and its outcome is unknown")
        if self._last is not None:
            say(f"{self._prefix}group '{ticket.group}': ticket {ticket.id} starts")

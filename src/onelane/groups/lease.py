"""The times of a lease. The client and the store count from different ends, and the margin lies between them."""

from __future__ import annotations

from onelane.groups.ticket import Request, Ticket


def renewal_interval(request: Request) -> float:
    return request.lease / 3


def stop_after(request: Request) -> float:
    """Seconds from *sending* the last acknowledged renewal until the client must begin to stop its work."""
    return request.lease + renewal_interval(request)


def expiry(ticket: Ticket, now: float) -> float | None:
    """Return when the store may declare a ticket dead that it heard from now."""
    if ticket.process is not None or (ticket.lease_never and ticket.started):
        return None
    margin = max(ticket.lease / 12, 1.0)
    return now + stop_after(ticket) + (ticket.grace if ticket.started else 0) + margin

"""For a waiter that may have missed a wake-up: tell from the group alone whether it should poll."""

from __future__ import annotations

from onelane.groups.draft import Archive, Draft
from onelane.groups.group import Group
from onelane.groups.obstacle import obstacle
from onelane.groups.start import next_to_start


def has_news(group: Group, ticket_id: str, changes: int, obstacle_kind: str | None) -> bool:
    """`changes` and `obstacle_kind` are from the client's last reply: the length of its history, and its obstacle."""
    draft = Draft(group, 0, Archive())
    ticket = draft.live.get(ticket_id)
    if ticket is None or len(ticket.changes) != changes:
        return True
    if ticket.follows:
        return ticket.follows not in draft.live
    in_the_way = obstacle(group, ticket, 0)
    return next_to_start(draft) is ticket or (in_the_way.kind if in_the_way else None) != obstacle_kind

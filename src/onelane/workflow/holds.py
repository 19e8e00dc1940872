"""Between a run and `groups`: the request for a frame or a leg, what a ticket's news means, and its release."""

from __future__ import annotations

from onelane.groups import ticket as tickets
from onelane.groups.commands import Finish, Join, Stop
from onelane.groups.limits import TEXT_MAX
from onelane.workflow.progress import CANCELLED, FAILURE, Frame, Interruption, Leg, Stake

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onelane.groups.ticket import Ticket


def request(owner: Frame | Leg, fields: dict[str, Any]) -> Stake:
    """Evaluate the owner's `concurrency`. `fields` has the ticket's id, and what all tickets of the run share."""
    if isinstance(owner, Frame):
        leg, concurrency = owner.caller, owner.workflow.concurrency
        fields = {**fields, "level": "call" if leg else "run"}
    else:
        leg, concurrency = owner, owner.job.concurrency
        fields = {**fields, "level": "call" if owner.job.uses else "job", "environment": owner.environment}
    if leg:
        fields.update(job=leg.label, inside=[hold.join.id for hold in leg.holds])
    claim = concurrency.evaluate(owner.contexts) if concurrency else None
    if claim:
        join = Join(**claim.fields(), **fields)
    else:
        name = f"environment:{fields['environment']}"
        join = Join(group=name, queue=tickets.UNLIMITED, limit=tickets.UNLIMITED, **fields)
    return Stake(owner, join, concurrency, claim)


def setback(ticket: Ticket) -> tuple[str, Interruption] | None:
    """Return the final state that the group has dealt this ticket or is dealing it, and what that does to its work."""
    if ticket.live and ticket.state != tickets.STOPPING:
        return None
    # A ticket that ended after its start no longer holds the group, so not even always() may go on under it.
    force = ticket.force or (ticket.started and not ticket.live)
    interruption = Interruption(ticket.cause or "withdrawn", ticket.reason, force=force, ticket=ticket)
    return (tickets.CANCELLED if ticket.live else ticket.state), interruption


def conclusion_without_start(owner: Frame | Leg) -> str:
    """A deadlock or a closed gate fails the work. Whatever else keeps it from starting cancels it."""
    return FAILURE if owner.hold and owner.hold.setback == tickets.REFUSED else CANCELLED


def stop(hold: Stake, interruption: Interruption) -> Stop:
    """Tell the group that the work is being stopped. The ticket goes on holding it."""
    return Stop(**_address(hold), cause=_cause(interruption), reason=interruption.reason[:TEXT_MAX])


def release(hold: Stake, conclusion: str, reason: str, interruption: Interruption | None) -> Finish:
    if hold.setback == tickets.UNKNOWN and interruption:
        return Finish(**_address(hold), state=tickets.UNKNOWN, cause=interruption.cause, reason=interruption.reason)
    if not hold.granted and not hold.setback:
        return Finish(
            **_address(hold), state=tickets.CANCELLED, cause="withdrawn", reason=reason[:TEXT_MAX], work_began=False
        )
    if conclusion != CANCELLED:
        state = tickets.FAILED if conclusion == FAILURE else tickets.SUCCEEDED
        return Finish(**_address(hold), state=state, reason=reason[:TEXT_MAX])
    if interruption is None:
        return Finish(**_address(hold), state=tickets.CANCELLED, cause="withdrawn", reason=reason[:TEXT_MAX])
    # With no reason of its own, the ticket keeps the one that it was stopped with.
    return Finish(**_address(hold), state=tickets.TIMED_OUT if interruption.cause == "timeout" else tickets.CANCELLED)


def _cause(interruption: Interruption) -> str:
    return "withdrawn" if interruption.ticket else interruption.cause


def _address(hold: Stake) -> dict[str, Any]:
    return {"repo": hold.join.repo, "group": hold.join.group, "ticket": hold.join.id}

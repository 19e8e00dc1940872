"""A group is released between two jobs of a run, so it does not protect what the first leaves for the second."""

from __future__ import annotations

from functools import partial

from onelane.check import remedies
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion
from onelane.check.plan import precedes
from onelane.check.stage import SOON, Stage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Seat
    from onelane.check.survey import Survey


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for plan in survey.plans:
        latest: dict[str, Seat] = {}
        for second in plan.seats if plan.occasion.repeats else ():
            first, latest[second.key] = latest.get(second.key), second
            if first and _is_split(first, second):
                # Two deploys in a row each leave a whole result. Otherwise one job relies on the other's.
                independent = bool(first.deploys and second.deploys) or plan.occasion.on == "workflow_call"
                causes = first.block, second.block
                yield Suspicion(NOTE if independent else WARNING, causes, partial(_confirm, first, second))


def _is_split(first: Seat, second: Seat) -> bool:
    if not (first.leg and second.leg and first.tasks and second.tasks and first.recurs) or first.cancels:
        return False
    return precedes(first.leg, second.leg) and not any(each.recurs or not each.known for each in first.outer)


def _confirm(first: Seat, second: Seat) -> Finding | None:
    stage = Stage()
    one, two = stage.enter(first.plan), stage.enter(first.plan, SOON)
    stage.play()
    before, between, after = one.job(first.tasks[0]), two.job(first.tasks[0]), one.job(second.tasks[0])
    if not (before and between and after and between.started is not None and after.started is not None):
        return None
    if not (before.ended or 0) <= between.started < after.started:
        return None
    labels = [
        Label(first.place, f"'{one.name(first)}' is released when this job ends"),
        Label(second.place, "and asked for anew here"),
    ]
    story = [
        f"After {first.occasion.words}, job '{first.label}' takes the group, and a second run's waits.",
        f"That one goes next, ahead of the first run's '{second.label}'.",
        f"So '{second.label}' finds what the other run left, and not what its own did.",
    ]
    seats = [seat for seat in first.plan.seats if seat.key == first.key]
    fix = Fix("hold the group for the whole run", remedies.hoist(seats))
    message = f"another run gets in between '{first.label}' and '{second.label}'"
    return Finding(message, labels, story, fix, stage.scenario(before, between, after, times=True))

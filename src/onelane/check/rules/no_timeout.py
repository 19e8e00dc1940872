"""A job with no time limit can hold a long queue for GitHub's default of six hours."""

from __future__ import annotations

from functools import partial

from onelane.check import edits
from onelane.check.finding import NOTE, Finding, Fix, Label, Suspicion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Seat
    from onelane.check.survey import Survey
    from onelane.workflow.model import Job


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for seat in survey.seats:
        if seat.known and not seat.cancels and (survey.by_name[seat.key][1:] or seat.recurs):
            jobs = [*dict.fromkeys(task.job for task in seat.tasks if not (task.job.timeout or task.job.uses))]
            if jobs:
                yield Suspicion(NOTE, (seat.block,), partial(_tell, seat, jobs))


def _tell(seat: Seat, jobs: list[Job]) -> Finding:
    labels = [
        Label(seat.place, "later runs wait for this group"),
        *(Label(job.place, "no timeout-minutes") for job in jobs),
    ]
    story = [f"If job '{jobs[0].id}' hangs, nothing else gets '{seat.name}' for six hours."]
    changes = [edit for job in jobs for edit in edits.add_to_job(job, ["timeout-minutes: 60"])]
    return Finding(
        "a hung job can hold the group for six hours", labels, story, Fix("set a time limit that fits the job", changes)
    )

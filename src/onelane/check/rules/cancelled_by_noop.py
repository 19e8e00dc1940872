"""A run joins its group before any `if` is looked at, so one that will do nothing still displaces real work."""

from __future__ import annotations

import re

from onelane.check import edits, remedies
from onelane.check.conditions import either
from onelane.check.contest import name_labels, suspicions
from onelane.check.finding import WARNING, Fix, Label

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.contest import Contest
    from onelane.check.finding import Finding, Suspicion
    from onelane.check.plan import Seat
    from onelane.check.survey import Survey
    from onelane.workflow.model import Workflow


def suspect(survey: Survey) -> Iterator[Suspicion]:
    return suspicions(survey, "cancelled-by-noop", _tell)


def _tell(contest: Contest) -> Finding:
    victim, newcomer = contest.clash.victim, contest.clash.newcomer
    guards = [job.condition for job in newcomer.plan.workflow.jobs.values() if job.condition and not job.needs]
    labels = name_labels(contest) + [
        Label(guard.key_place, "this is looked at only afterwards") for guard in guards[:1]
    ]
    message = f"{newcomer.occasion.words} {contest.verb} {victim.occasion.run_words}, and then does nothing"
    consequence = "The new run skips its jobs, so the work is never done, and nothing turns red."
    return contest.finding(message, labels, consequence, _fix(newcomer))


def _fix(seat: Seat) -> Fix:
    workflow = seat.plan.workflow
    jobs = [*workflow.jobs.values()]
    if len(jobs) == 1 and not (seat.leg or jobs[0].concurrency or jobs[0].strategy):
        moved = edits.remove(seat.block.node) + edits.set_on_job(jobs[0], edits.members_of(seat.block))
        return Fix("move the group to the job: a job that is skipped never joins it", moved)
    idle = _idle_test(workflow) if not seat.leg else None
    idle = idle or f"github.event_name == '{seat.occasion.on}'"
    suffix = remedies.braces(f"{idle} && format('-idle-{{0}}', github.run_id) || ''")
    advice = "give the runs that will do nothing a name of their own"
    if _drops_real_runs(seat):
        name = edits.members_of(seat.block)["group"] + suffix
        return Fix(f"{advice}, and keep every waiter", edits.change(seat.block, {"group": name, "queue": "max"}))
    return Fix(advice, edits.rename(seat.block, suffix))


def _drops_real_runs(seat: Seat) -> bool:
    """Whether the runs that do work replace each other too, and the long queue would stop that."""
    survey = seat.plan.survey
    losses = (each for each in survey.clashes.get("drops-pending", ()) if each.severity == WARNING)
    can_queue = (
        survey.project.settings.queue_max and edits.members_of(seat.block).get("cancel-in-progress", "false") == "false"
    )
    return can_queue and any(each.victim.block is seat.block for each in losses)


def _idle_test(workflow: Workflow) -> str | None:
    """When no first job runs. None if a condition could not stand in a group's name."""
    written = [str(job.condition.raw) if job.condition else "" for job in workflow.jobs.values() if not job.needs]
    conditions = dict.fromkeys(
        " ".join(text.strip().removeprefix("${{").removesuffix("}}").split()) for text in written
    )
    bare = [re.sub(r"(?:always|success|!\s*cancelled|!\s*failure)\(\)", "true", each) for each in conditions]
    if any(not each or re.search(r"(?:cancelled|failure)\(\)|\$\{\{", each) for each in bare):
        return None
    return f"!({either(bare)})"

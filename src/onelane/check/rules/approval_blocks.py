"""A job takes its group before its environment asks for approval, and keeps it until someone answers."""

from __future__ import annotations

from functools import partial

from onelane.check import edits, remedies, work
from onelane.check.finding import WARNING, Finding, Fix, Label, Suspicion
from onelane.check.plan import lineage
from onelane.check.stage import LONG, Stage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.finding import Edit
    from onelane.check.plan import Seat, Task
    from onelane.check.survey import Survey
    from onelane.workflow.model import Job


def suspect(survey: Survey) -> Iterator[Suspicion]:
    settings = survey.project.settings
    for seat in survey.seats if settings.environments else ():
        if seat.occasion.repeats and not seat.cancels and seat.recurs:
            for task in seat.tasks:
                environment = settings.environment(task.leg.environment or "")
                if environment and environment.reviewers:
                    yield Suspicion(WARNING, (seat.block, task.job), partial(_confirm, seat, task))


def _confirm(seat: Seat, task: Task) -> Finding | None:
    stage = Stage(unanswered=task)
    one, two = stage.enter(seat.plan), stage.enter(seat.plan, LONG)
    stage.play()
    gated, blocked = one.job(task), two.ticket(seat)
    if not (gated and gated.status == "waiting" and blocked and blocked.ticket.queued and task.job.environment):
        return None
    labels = [
        Label(seat.place, f"'{blocked.group}' is taken first"),
        Label(task.job.environment.key_place, "and held while this waits for a reviewer"),
    ]
    story = [
        f"After {seat.occasion.words}, job '{task.leg.label}' waits for approval, and nobody answers.",
        "Every later run waits behind it for up to 30 days, and cannot even ask for approval. Nothing turns red.",
    ]
    message = f"one unanswered approval for '{task.leg.environment}' holds up every later run"
    return Finding(message, labels, story, _fix(seat, task), stage.scenario(gated, two.run))


def _fix(seat: Seat, task: Task) -> Fix:
    advice = (
        "ask for approval in a job of its own, where a newer request cancels an unanswered one, and take the group"
        " only afterwards. The deploy job no longer sees the environment's secrets: keep them in one without reviewers"
    )
    job, workflow = task.job, task.leg.frame.workflow
    if job.strategy or seat.block not in (job.concurrency, workflow.concurrency):
        return Fix(advice)
    members = edits.members_of(seat.block)
    if seat.block is job.concurrency:
        return Fix(advice, _add_gate(job, members["group"]))
    changes = edits.remove(seat.block.node)
    if task.seats[-1].cancels and not task.deploys:
        advice = "take the group off the whole run, so that a newer request for approval can cancel an unanswered one"
    else:
        changes += _add_gate(job, members["group"]) + ([] if job.concurrency else edits.set_on_job(job, members))
    if others := _relying_on(seat, task):
        advice += ". Each other job that deploys, or builds for a deploy, gets a group of its own"
        if any(each.block is not seat.block for each in seat.plan.survey.by_name[seat.key]):
            return Fix(f"{advice}, shared with the workflows that change the same target")
        changes += [edit for other in others for edit in edits.set_on_job(other, _own_group(other, members))]
    return Fix(advice, changes)


def _add_gate(job: Job, group: str) -> list[Edit]:
    gate, environment = f"approve-{job.id}", job.node["environment"]
    lines = [
        *([f"needs: [{', '.join(job.needs)}]"] if job.needs else []),
        *([edits.line("if", str(job.condition.raw))] if job.condition else []),
        "runs-on: ubuntu-latest",
        edits.line("environment", str((job.environment or environment).raw)),
        *edits.block_lines({"group": f"{group}-approval", "cancel-in-progress": "true"}),
        "steps:",
        "  - run: echo approved",
    ]
    changes = edits.insert_before(job.node, [f"{gate}:", *(f"  {line}" for line in lines), ""])
    changes += edits.replace(environment, [f"needs: [{', '.join([*job.needs, gate])}]"])
    return changes + (edits.replace(job.node["needs"], []) if job.get("needs") else [])


def _relying_on(seat: Seat, gated: Task) -> list[Job]:
    """The jobs that only the workflow's group keeps apart, or keeps in the order of their commits."""
    jobs: dict[Job, None] = {}
    for each in (each for each in seat.plan.survey.seats if each.block is seat.block):
        for deploying in dict.fromkeys(task for task, _ in each.deploys):
            builds = (task for task in each.plan.before(deploying.leg) if work.is_heavy(task.job))
            legs = (leg for task in (*builds, deploying) if task.seats[-1:] == (each,) for leg in lineage(task.leg))
            jobs |= {leg.job: None for leg in legs if leg.frame.workflow is gated.leg.frame.workflow}
    return [job for job in jobs if job is not gated.job]


def _own_group(job: Job, members: dict[str, str]) -> dict[str, str]:
    leg = f"-{remedies.braces('strategy.job-index')}" if job.strategy else ""
    return {**members, "group": f"{members['group']}-{job.id}{leg}"}

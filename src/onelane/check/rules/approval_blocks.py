"""A job takes its group before its environment asks for approval, and keeps it until someone answers."""

from __future__ import annotations

from functools import partial

from onelane.check import edits
from onelane.check.finding import WARNING, Finding, Fix, Label, Suspicion
from onelane.check.stage import LONG, Stage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Seat, Task
    from onelane.check.survey import Survey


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
    if job.strategy or seat.block not in (job.concurrency, workflow.concurrency) or not job.environment:
        return Fix(advice)
    members, gate = edits.members_of(seat.block), f"approve-{job.id}"
    request = {"group": f"{members['group']}-approval", "cancel-in-progress": "true"}
    lines = [
        *([f"needs: [{', '.join(job.needs)}]"] if job.needs else []),
        *([edits.line("if", str(job.condition.raw))] if job.condition else []),
        "runs-on: ubuntu-latest",
        edits.line("environment", str(job.environment.raw)),
        *edits.block_lines(request),
        "steps:",
        "  - run: echo approved",
    ]
    changes = edits.insert_before(job.node, [f"{gate}:", *(f"  {line}" for line in lines), ""])
    changes += edits.replace(job.node["environment"], [f"needs: [{', '.join([*job.needs, gate])}]"])
    changes += edits.replace(job.node["needs"], []) if job.get("needs") else []
    if seat.block is workflow.concurrency:
        changes += edits.remove(seat.block.node) + ([] if job.concurrency else edits.set_on_job(job, members))
    return Fix(advice, changes)

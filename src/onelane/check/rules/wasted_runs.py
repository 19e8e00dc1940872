"""A pull request's run goes on after a new commit has made it worthless."""

from __future__ import annotations

from functools import partial

from onelane.check import edits, remedies, work
from onelane.check.finding import NOTE, Finding, Fix, Label, Suspicion
from onelane.check.stage import SOON, Stage, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Task
    from onelane.check.survey import Survey


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for workflow in survey.workflows:
        if "pull_request" in workflow.triggers and not workflow.concurrency:
            for plan in survey.plans_of(workflow):
                if plan.occasion.on == "pull_request" and plan.occasion.moves and not plan.deploys:
                    loose = [
                        task for task in plan.tasks if not task.seats and not task.job.uses and work.is_heavy(task.job)
                    ]
                    if loose:
                        yield Suspicion(NOTE, (workflow,), partial(_confirm, loose[0]))


def _confirm(task: Task) -> Finding | None:
    stage, workflow = Stage(), task.plan.workflow
    one = stage.enter(task.plan, slow=task)
    stage.enter(task.plan, time_to_start(task) + SOON)
    stage.play()
    if not ((record := one.job(task)) and record.status == "success"):
        return None
    labels = [Label(workflow.triggers["pull_request"].place, "each push starts a run, and no group stops the last one")]
    story = [f"Job '{task.leg.label}' goes on to its end after the next push, and nobody reads its result."]
    name = f"{remedies.stem(workflow.path)}-{remedies.braces(f'{remedies.NUMBER} || github.run_id')}"
    fix = Fix(
        "cancel a pull request's outdated runs",
        edits.set_on_workflow(workflow, {"group": name, "cancel-in-progress": "true"}),
    )
    return Finding("outdated pull request runs go on to the end", labels, story, fix, stage.scenario(record))

"""A job whose `if` has `always()` outlives the cancellation of its run, and keeps the run's group."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import edits, work
from onelane.check.deploy_table import TEARDOWN
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion
from onelane.check.plan import lineage
from onelane.check.stage import SOON, Stage, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Task
    from onelane.check.survey import Survey
    from onelane.workflow.model import Job


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for plan in survey.plans:
        stubborn = "always()" in plan.workflow.source.text and {
            job for job in plan.workflow.jobs.values() if _is_stubborn(job)
        }
        seat = plan.seat
        if not (stubborn and seat and plan.occasion.repeats and seat.recurs):
            continue
        for task in {task.leg.path: task for task in plan.tasks}.values():
            job = [*lineage(task.leg)][-1].job
            if (
                job not in stubborn
                or work.is_clean_up(work.title(job))
                or any(each.kind == TEARDOWN for each in task.deploys)
            ):
                continue  # To clean up is what always() is for.
            if task.deploys and job.needs:
                yield Suspicion(WARNING, (plan.workflow,), partial(_confirm, task, job, plan.before(task.leg)[:1]))
            elif seat.cancels and not task.deploys:
                real = work.is_heavy(task.job) and not (work.is_minor(job) or work.is_named_for_shipping(job))
                yield Suspicion(
                    WARNING if real else NOTE,
                    (plan.workflow,),
                    partial(_confirm, task, job, plan.before(task.leg)[-1:]),
                )
                if real:
                    yield Suspicion(WARNING, (plan.workflow,), partial(_confirm, task, job, []))


def _is_stubborn(job: Job) -> bool:
    condition = str(job.condition.raw) if job.condition else ""
    return "always()" in condition and not re.search(r"!\s*cancelled\(\)", condition)


def _confirm(task: Task, job: Job, earlier: list[Task]) -> Finding | None:
    """Cancel the run during an earlier job, or else during the job itself."""
    plan, stage, during = task.plan, Stage(), (earlier or [task])[0]
    assert plan.seat and job.condition
    one = stage.enter(plan, slow=during)
    at = time_to_start(during) + SOON
    two = stage.enter(plan, at)
    if not plan.seat.cancels:
        stage.cancel(one, at + SOON)
    stage.play()
    record = one.job(task)
    if not (one.run and two.run and one.run.status == "cancelled" and record and record.status == "success"):
        return None
    if task.deploys and (record.started or 0) < at:
        return None
    how = f"{plan.occasion.another} cancels the run" if plan.seat.cancels else "a person cancels the run"
    goes_on = f"'{task.leg.label}' starts all the same" if earlier else "The job goes on to its end"
    story = [
        f"While '{during.leg.label}' runs for {plan.occasion.words}, {how}.",
        f"{goes_on}{', and deploys' if task.deploys else ''}.",
        f"The next run waits, since the cancelled one still holds '{one.name(plan.seat)}'.",
    ]
    jobs = [
        each
        for each in plan.workflow.jobs.values()
        if each is job or (_is_stubborn(each) and not work.is_minor(each) and not work.is_clean_up(work.title(each)))
    ]
    conditions = [each.condition for each in sorted(jobs, key=lambda each: each is not job) if each.condition]
    labels = [
        Label(each.source.find("always()", each.key_place) or each.place, "this is true in a cancelled run too")
        for each in conditions
    ]
    changes = [edit for each in conditions for edit in edits.set_value(each, "if", _uncancelled(str(each.raw)))]
    fix = Fix("!cancelled() also runs after a failed or skipped job, but stops with the run", changes)
    message = f"a cancelled run still {'deploys in' if task.deploys else 'runs'} job '{job.id}'"
    return Finding(message, labels, story, fix, stage.scenario(one.run, record, two.run, times=True))


def _uncancelled(condition: str) -> str:
    bare = condition.strip().removeprefix("${{").removesuffix("}}").strip()
    return f"${{{{ {bare.replace('always()', '!cancelled()')} }}}}"

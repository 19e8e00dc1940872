"""Two runs write to one place, and no group has them both."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import remedies
from onelane.check.contest import sentence
from onelane.check.deploy_table import APPLY, PUBLISH, TEARDOWN
from onelane.check.deploys import takes_own_lock
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion
from onelane.check.occasions import BRANCH, PULL_REQUEST, QUEUE
from onelane.check.stage import SOON, Stage, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.deploys import Deploy
    from onelane.check.occasions import Occasion
    from onelane.check.plan import Plan, Task
    from onelane.check.survey import Survey

    Writer = tuple[Task, Deploy]

_RIVALS_MAX = 12


def suspect(survey: Survey) -> Iterator[Suspicion]:
    by_target: dict[object, list[Writer]] = {}
    for plan in survey.plans:
        for task, deploy in _writers(plan):
            by_target.setdefault(deploy.target, []).append((task, deploy))
    for writers in by_target.values():
        writers.sort(key=lambda writer: not writer[0].plan.occasion.moves)
        for index, first in enumerate(writers):
            for second in [*_repeat_of(first), *writers[index + 1 : index + 1 + _RIVALS_MAX]]:
                if severity := _gravity(first, second):
                    loose = min(first, second, key=lambda writer: len(writer[0].seats))
                    causes = (loose[0].plan.workflow, loose[1].place.path)
                    yield Suspicion(severity, causes, partial(_confirm, first, second))


def _writers(plan: Plan) -> Iterator[Writer]:
    """A version is published once. A caller, another repository's workflow or an unknown name may well be a guard."""
    if plan.occasion.on == "workflow_call" or plan.occasion.rare or plan.occasion.kind == QUEUE:
        return
    seen = set()
    for task, deploy in plan.deploys:
        hidden = task.job.uses or deploy.guarded or not all(seat.known for seat in task.seats)
        if deploy.kind != PUBLISH and not hidden and task.job not in seen:
            seen.add(task.job)
            if not any(takes_own_lock(each.job) for each in plan.tasks):
                yield task, deploy


def _repeat_of(writer: Writer) -> Iterator[Writer]:
    task, deploy = writer
    if task.plan.occasion.repeats and not any(seat.is_shared_with_twin for seat in task.seats):
        yield from (
            (t, d) for t, d in task.plan.again.deploys if t.leg.label == task.leg.label and d.target == deploy.target
        )


def _gravity(first: Writer, second: Writer) -> str | None:
    (task, deploy), (other, rival) = first, second
    one, two = task.plan.occasion, other.plan.occasion
    if task.plan is other.plan or {seat.key for seat in task.seats} & {seat.key for seat in other.seats}:
        return None
    same_step = deploy.place == rival.place
    if PULL_REQUEST in (one.kind, two.kind):  # Each pull request mostly has a preview of its own.
        sure = deploy.kind == APPLY and not task.is_unsure(deploy)
        return (WARNING if sure and one.moves else NOTE) if one.subject == two.subject else None
    if not deploy.named and one.subject != two.subject:
        return None  # The script may pick its target by the ref.
    if one.spec is not two.spec and not deploy.fixed and re.search("«(?:steps|needs)", str(deploy.content)):
        return None  # An output may pick the target.
    if one.manual and two.manual and one.inputs != two.inputs and same_step:
        return None
    pushed = any(each.moves and each.kind == BRANCH for each in (one, two))
    forgotten = task.plan.workflow is not other.plan.workflow and bool(task.seats) != bool(other.seats) and deploy.named
    return WARNING if (pushed or forgotten) and deploy.kind != TEARDOWN else NOTE


def _confirm(first: Writer, second: Writer) -> Finding | None:
    (task, deploy), (other, rival) = first, second
    stage = Stage()
    lead = time_to_start(other) - time_to_start(task)
    one = stage.enter(task.plan, slow=task)
    two = stage.enter(other.plan, max(SOON, SOON - lead))
    stage.play()
    a, b = one.job(task), two.job(other)
    if not (
        a
        and b
        and a.status == b.status == "success"
        and (b.started or 0) < (a.ended or 0)
        and (a.started or 0) < (b.ended or 0)
    ):
        return None
    labels = [Label(deploy.place, f"this changes {deploy.words}"), Label(rival.place, "and so does this")]
    if other.plan.workflow is not task.plan.workflow and len(other.seats) < len(task.seats):
        labels = [
            Label(rival.place, f"this changes {deploy.words}, in no group"),
            Label(deploy.place, "and so does this"),
        ]
    for seat in (*task.seats, *other.seats):
        labels.append(
            Label(
                seat.place, f"this is '{one.name(seat) if seat in task.seats else two.name(seat)}' for only one of them"
            )
        )
    starts = "another run" if other.plan.workflow is task.plan.workflow else other.plan.workflow.file
    story = [
        f"{sentence(task.plan.occasion.words)} starts {task.plan.workflow.file}, and job '{task.leg.label}' runs {deploy.title}.",
        f"Meanwhile {other.plan.occasion.words} starts {starts}. No group has them both, so '{other.leg.label}' starts too.",
        "One of them fails, or they mix their changes, or the older one ends last and wins.",
    ]
    act = f"change {deploy.words}" if deploy.named else f"run {deploy.title}"
    message = f"{_both(task.plan.occasion, other.plan.occasion)} can {act} at the same time"
    return Finding(message, labels, story, _fix(first, second), stage.scenario(a, b, times=True))


def _both(one: Occasion, two: Occasion) -> str:
    if one.spec is not two.spec:
        return f"{one.words} and {two.words}"
    if one is two:
        return f"two workflows that start on {one.words}"
    return "two " + re.sub(
        r"\b(?:(push)|(run|event))\b", lambda m: "pushes" if m[1] else f"{m[2]}s", one.words.partition(" ")[2], count=1
    )


def _fix(first: Writer, second: Writer) -> Fix:
    loose, other = sorted((first[0], second[0]), key=lambda task: len(task.seats))
    survey, preview = loose.plan.survey, loose.plan.occasion.kind == PULL_REQUEST
    workflows = dict.fromkeys((loose.plan.workflow, other.plan.workflow))
    guard = next((seat for seat in other.seats if seat.is_shared_with_twin and not seat.cancels), None)
    name, changes = "", []
    if len(workflows) > 1:
        name = f"deploy-{remedies.stem(other.plan.workflow.path)}"
        if (
            guard
            and "«" not in guard.name
            and not any(seat.block.group.is_dynamic and seat is guard for seat in other.seats)
        ):
            name = guard.name
            del workflows[other.plan.workflow]
            changes = remedies.keep_every_waiter(survey, [guard.block]).edits
    elif loose.leg.frame.caller:  # Each caller of the same job has the same fault.
        callers = (
            plan for plan in survey.plans if plan.occasion.moves and plan.occasion.kind == loose.plan.occasion.kind
        )
        workflows.update(
            (plan.workflow, None)
            for plan in callers
            for task, _ in plan.deploys
            if task.job is loose.job and not task.seats
        )
    for workflow in workflows:
        plans = [
            plan
            for plan in survey.plans_of(workflow)
            if plan.deploys and (plan.occasion.kind == PULL_REQUEST) == preview
        ]
        changes += remedies.lock_runs(plans, name)
    return Fix("make the runs that deploy take turns in one group", changes)

"""Two runs write to one place, and no group has them both."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import remedies
from onelane.check.deploy_table import APPLY, PUBLISH, TEARDOWN
from onelane.check.deploys import takes_own_lock
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion, sentence
from onelane.check.occasions import BRANCH, PULL_REQUEST, QUEUE
from onelane.check.stage import SOON, Stage, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.deploys import Deploy
    from onelane.check.occasions import Occasion
    from onelane.check.plan import Plan, Task
    from onelane.check.survey import Survey
    from onelane.workflow.model import Job, Workflow

    Writer = tuple[Task, Deploy]

_RIVALS_MAX = 12


def suspect(survey: Survey) -> Iterator[Suspicion]:
    by_target: dict[object, list[Writer]] = {}
    by_job: dict[Job, list[Writer]] = {}
    for plan in survey.plans:
        for task, deploy in _writers(plan):
            by_target.setdefault(deploy.target, []).append((task, deploy))
            by_job.setdefault(task.job, []).append((task, deploy))
    for target, writers in by_target.items():
        writers.sort(key=lambda writer: not writer[0].plan.occasion.moves)
        for index, first in enumerate(writers):
            for second in [*_repeat_of(first), *writers[index + 1 : index + 1 + _RIVALS_MAX]]:
                if severity := _gravity(first, second):
                    loose = min(first, second, key=lambda writer: len(writer[0].seats))[0]
                    causes = (loose.plan.workflow, loose.leg.frame.workflow, target)
                    yield Suspicion(severity, causes, partial(_confirm, first, second, writers, by_job[loose.job]))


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


def _confirm(first: Writer, second: Writer, writers: list[Writer], callers: list[Writer]) -> Finding | None:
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
    fix = _fix(task.plan, [each for each, _ in writers], [each for each, _ in callers])
    return Finding(message, labels, story, fix, stage.scenario(a, b, times=True))


def _both(one: Occasion, two: Occasion) -> str:
    if one is two:
        return f"two workflows that start on {one.words}"
    return one.twice if one.spec is two.spec else f"{one.words} and {two.words}"


def _fix(example: Plan, writers: list[Task], callers: list[Task]) -> Fix:
    """All who write to the target get one group. Other callers of the same job have the same fault, and get theirs."""
    survey, preview = example.survey, example.occasion.kind == PULL_REQUEST

    def deploying(workflow: Workflow) -> list[Plan]:
        plans = (plan for plan in survey.plans_of(workflow) if plan.deploys and not plan.occasion.rare)
        return [plan for plan in plans if (plan.occasion.kind == PULL_REQUEST) == preview]

    writers = [task for task in writers if (task.plan.occasion.kind == PULL_REQUEST) == preview]
    workflows = dict.fromkeys(task.plan.workflow for task in writers)
    name, changes = "", []
    if len(workflows) > 1:
        guards = [seat for task in writers for seat in task.seats if not (seat.block.group.is_dynamic or seat.cancels)]
        name = guards[0].name if guards else f"deploy-{remedies.stem(example.workflow.path)}"
        name += f"-{remedies.braces(remedies.NUMBER)}" * preview
        guarded = [seat for seat in guards if seat.name == name]
        changes = remedies.keep_every_waiter(survey, dict.fromkeys(seat.block for seat in guarded)).edits
        for seat in guarded:
            workflows.pop(seat.plan.workflow, None)
    names = {task.plan.workflow: "" for task in callers if task.plan.occasion.moves and not task.seats}
    for workflow, own_name in (names | dict.fromkeys(workflows, name)).items():
        changes += remedies.lock_runs(plans, own_name) if (plans := deploying(workflow)) else []
    return Fix("make the runs that deploy take turns in one group", changes)

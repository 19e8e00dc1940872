"""Two runs write to one place, and no group has them both."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import remedies, rollbacks, work
from onelane.check.deploy_table import APPLY, PUBLISH, SITE, TEARDOWN, words_of
from onelane.check.deploys import takes_own_lock
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion, sentence
from onelane.check.occasion import BRANCH, PULL_REQUEST, QUEUE
from onelane.check.rules.never_shared import RUN_ID
from onelane.check.stage import SOON, Stage, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from onelane.check.deploys import Deploy
    from onelane.check.plan import Plan, Seat, Task
    from onelane.check.survey import Survey
    from onelane.workflow.model import Job, Workflow

    Writer = tuple[Task, Deploy]

_RIVALS_MAX = 12
_NOW_AND_THEN = ("workflow_dispatch", "schedule")
_LONG_LIVED = frozenset(("main", "master", "dev", "develop", "staging", "stage", "prod", "production", "release"))


def suspect(survey: Survey) -> Iterator[Suspicion]:
    by_target: dict[object, list[Writer]] = {}
    by_job: dict[Job, list[Writer]] = {}
    for plan in _contenders(survey):
        for task, deploy in writers_in(plan):
            by_target.setdefault(deploy.address, []).append((task, deploy))
            by_job.setdefault(task.job, []).append((task, deploy))
    for writers in by_target.values():
        writers.sort(key=lambda writer: not writer[0].plan.occasion.moves)
    races = [*rollbacks.races([writer for writers in by_job.values() for writer in writers])]
    undoing = {first[1].target: second[0] for first, second, severity in races if severity == WARNING}
    for writers in by_target.values():
        for index, first in enumerate(writers):
            for second in [*_repeat_of(first), *writers[index + 1 : index + 1 + _RIVALS_MAX]]:
                if severity := _gravity(first, second):
                    loose = min(first, second, key=lambda writer: len(writer[0].seats))[0]
                    causes = (loose.plan.workflow, loose.leg.frame.workflow, first[1].target)
                    fix = partial(_fix, first, writers, by_job[loose.job], undoing.get(first[1].target))
                    yield Suspicion(severity, causes, partial(_confirm, first, second, fix))
    for first, second, severity in races:
        fix = partial(_fix_rollback, first, by_target[first[1].address], second[0])
        causes = (second[0].plan.workflow, second[0].leg.frame.workflow, first[1].target)
        yield Suspicion(severity, causes, partial(_confirm, first, second, fix))


def _contenders(survey: Survey) -> list[Plan]:
    """For a warning, one of the two is pushed or has a group. Without such a plan of the same kind, none is needed."""
    plans = [plan for plan in survey.plans if plan.may_deploy]
    busy = {plan: None for plan in plans if survey.notes or plan.occasion.moves or plan.seats}
    tools = {deploy.tool for plan in busy for _, deploy in plan.deploys if deploy.kind != PUBLISH}
    return [
        plan
        for plan in plans
        if plan in busy or not tools.isdisjoint(survey.tools(plan.workflow)) or (tools and rollbacks.may_have(plan))
    ]


def writers_in(plan: Plan) -> Iterator[Writer]:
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


def _repeat_of(writer: Writer) -> list[Writer]:
    """The same writer in the next run, unless each run makes a target of its own."""
    task, deploy = writer
    free = task.plan.occasion.repeats and not any(seat.recurs or _is_never_shared(seat) for seat in task.seats)
    return [writer] if free and (deploy.fixed or task.plan.run_id not in str(deploy.address)) else []


def _is_never_shared(seat: Seat) -> bool:
    """That rule has the cause, and the same fix."""
    return seat.occasion.moves and bool(re.search(RUN_ID, str(seat.block.group.raw)))


def _gravity(first: Writer, second: Writer) -> str | None:
    (task, deploy), (other, rival) = first, second
    one, two = task.plan.occasion, other.plan.occasion
    apart = task.plan is other.plan or {seat.key for seat in task.seats} & {seat.key for seat in other.seats}
    if first is not second and (apart or deploy.target != rival.target):
        return None
    same_step = deploy.place == rival.place
    if PULL_REQUEST in (one.kind, two.kind):  # Each pull request mostly has a preview of its own.
        sure = deploy.kind == APPLY and not task.is_unsure(deploy)
        return (WARNING if sure and one.moves else NOTE) if one.subject == two.subject else None
    if one.subject != two.subject and (not deploy.named or (not deploy.fixed and "$" in str(deploy.address))):
        return None  # The script may pick its target by the ref.
    if first is not second and not deploy.fixed and re.search("«(?:steps|needs)", str(deploy.content)):
        return None  # An output may pick the target.
    if one.manual and two.manual and one.inputs != two.inputs and same_step:
        return None
    if (one.manual and two.manual and same_step) or (
        deploy.kind == SITE and not {one.on, two.on}.isdisjoint(_NOW_AND_THEN)
    ):
        return NOTE  # The same work started twice by hand, or a rare run in the moment when a site changes.
    if deploy.kind == SITE and one.kind == two.kind == BRANCH and one.subject != two.subject:
        return NOTE  # Neither is the newer, and the two would have to end in the same moment.
    pushed = any(_is_busy(*writer) for writer in (first, second))
    forgotten = task.plan.workflow is not other.plan.workflow and bool(task.seats) != bool(other.seats) and deploy.named
    sure = deploy.kind != TEARDOWN and not (task.is_unsure(deploy) or other.is_unsure(rival))
    if deploy.kind == SITE and not deploy.fixed:  # Only the order can go wrong, and that takes a build before it.
        sure &= any(work.is_heavy(each.job) for each in task.plan.tasks)
    return WARNING if (pushed or forgotten) and sure else NOTE


def _is_busy(task: Task, deploy: Deploy) -> bool:
    """Whether runs overlap often, or at a high price.

    Where they are seldom, it takes more: state that others than its developers rely on, a production environment, or a
    group which shows that the runs were meant to be kept apart.
    """
    occasion = task.plan.occasion
    if not (occasion.moves and occasion.kind == BRANCH) or _needs_a_label(task, deploy):
        return False
    return (
        not _is_seldom(task.plan)
        or (deploy.kind == APPLY and not work.is_scratch(deploy.environment or ""))
        or bool(task.seats)
        or work.is_production(deploy.environment or "")
    )


def _needs_a_label(task: Task, deploy: Deploy) -> bool:
    """Such a deploy is asked for by a person, as a manual run is."""
    deciding = [*([task] if deploy.runs is None else []), *(task.plan.before(task.leg) if task.is_doubtful else [])]
    return any(work.reads_labels(each.job) for each in deciding)


def _is_seldom(plan: Plan) -> bool:
    """A workflow with `paths`, or for a side branch, may run once a month. A group upstream spaces runs out."""
    workflow, branch = plan.workflow, str(plan.occasion.subject[1])
    if branch != plan.survey.occasions.trunk and _LONG_LIVED.isdisjoint(words_of(branch)):
        return True
    if plan.occasion.on == "workflow_run":
        workflow = plan.survey.occasions.named(plan.occasion.event.read("workflow_run.name"))
        seats = (each.seat for each in plan.survey.plans_of(workflow) if each.occasion.subject == plan.occasion.subject)
        if workflow in plan.survey.workflows and any(seat and seat.recurs for seat in seats):
            return True
    return "push" in workflow.triggers and "paths" in workflow.triggers["push"].filters


def _confirm(first: Writer, second: Writer, fix: Callable[[], Fix]) -> Finding | None:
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
    does = f"this changes {deploy.words}" if deploy.named else "this deploys"
    labels = [Label(deploy.place, does), Label(rival.place, "and so does this")]
    if other.plan.workflow is not task.plan.workflow and len(other.seats) < len(task.seats):
        labels = [
            Label(rival.place, f"{does}, in no group"),
            Label(deploy.place, "and so does this"),
        ]
    for actor, seats in ((one, task.seats), (two, other.seats)):
        labels += [Label(seat.place, f"only one of the two is in '{actor.name(seat)}'") for seat in seats]
    starts = "another run" if other.plan.workflow is task.plan.workflow else other.plan.workflow.file
    event, next_event = (
        task.plan.occasion.words,
        task.plan.occasion.another if first is second else other.plan.occasion.words,
    )
    story = [
        sentence(f"{event} starts {task.plan.workflow.file}, whose job '{task.leg.label}' deploys."),
        f"Meanwhile {next_event} starts {starts}. No group has both, so '{other.leg.label}' starts too.",
        "One of them fails, or they mix their changes, or the older one ends last and wins.",
    ]
    act = f"change {deploy.words}" if deploy.named else f"run {deploy.title}"
    both = f"{task.plan.occasion.words} and {other.plan.occasion.words}"
    if task.plan.occasion is other.plan.occasion:
        both = task.plan.occasion.twice if first is second else f"two workflows started by {task.plan.occasion.words}"
    message = f"{both} can {act} at the same time"
    return Finding(message, labels, story, fix(), stage.scenario(a, b, times=True))


def _fix_rollback(first: Writer, rivals: list[Writer], rollback: Task) -> Fix:
    if rollbacks.serves_several(rollback):
        return Fix("give the rollback of each environment the group that the deploy to that environment has")
    return _fix(first, rivals, [], rollback)


def _fix(first: Writer, rivals: list[Writer], callers: list[Writer], rollback: Task | None) -> Fix:
    """All who write to the target get one group. Other callers of the same job have the same fault, and get theirs."""
    example = first[0].plan
    writers = [task for task, deploy in rivals if deploy.target == first[1].target]
    writers += [rollback] if rollback and not rollbacks.serves_several(rollback) else []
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
        changes = remedies.long_queues(survey, dict.fromkeys(seat.block for seat in guarded))
        for seat in guarded:
            workflows.pop(seat.plan.workflow, None)
    for workflow, own_name in (_names_for(callers, preview=preview) | dict.fromkeys(workflows, name)).items():
        changes += remedies.lock_runs(plans, own_name) if (plans := deploying(workflow)) else []
    return Fix("make the runs that deploy take turns in one group", changes)


def _names_for(callers: list[Writer], *, preview: bool) -> dict[Workflow, str]:
    """A group for each workflow that has none. Those with a target in common get one name, and the rest the default."""
    by_target: dict[object, dict[Workflow, None]] = {}
    for task, deploy in callers:
        if task.plan.occasion.moves and not task.seats:
            by_target.setdefault(deploy.target, {})[task.plan.workflow] = None
    names = {workflow: "" for sharers in by_target.values() for workflow in sharers}
    for first, *others in by_target.values():
        if others and not preview:
            known = next(filter(None, (names[each] for each in (first, *others))), None)
            names |= dict.fromkeys((first, *others), known or f"deploy-{remedies.stem(first.path)}")
    return names

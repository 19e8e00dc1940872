"""A job joins its group only after other jobs, so commits reach the group in the order in which those end."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import edits, remedies, work
from onelane.check.deploy_table import APPLY, PUBLISH, TEARDOWN
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion, sentence
from onelane.check.occasion import BRANCH, PULL_REQUEST
from onelane.check.rules.unguarded_target import writers_in
from onelane.check.stage import LONG, SOON, Stage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.deploys import Deploy
    from onelane.check.finding import Edit
    from onelane.check.plan import Plan, Seat, Task
    from onelane.check.survey import Survey

_SHARERS_MAX = 100


def suspect(survey: Survey) -> Iterator[Suspicion]:
    yield from _late_followers(survey)
    judged = set()
    for seat in survey.seats:
        occasion, causes = seat.occasion, (seat.block, seat.plan.workflow)
        if not (seat.leg and seat.known and seat.tasks and occasion.repeats) or (seat.plan, seat.block) in judged:
            continue
        judged.add((seat.plan, seat.block))
        in_order = not occasion.moves or any(map(_orders, seat.outer)) or not seat.recurs
        if not in_order and (found := _gravity(seat)):
            for slow in _slowest(seat):
                severity = found[0] if work.is_heavy(slow.job) else NOTE
                yield Suspicion(severity, causes, partial(_confirm_older_last, seat, slow, found[1]))
        if (occasion.kind == PULL_REQUEST or occasion.on == "workflow_call") and (clean_up := _clean_up(seat)):
            for slow in _slowest(seat):
                severity = WARNING if work.is_heavy(slow.job) else NOTE
                yield Suspicion(severity, (seat.block,), partial(_confirm_revival, seat, slow, clean_up))


def _late_followers(survey: Survey) -> Iterator[Suspicion]:
    """A workflow that deploys the commit of the run that it follows gets commits in the order in which those end."""
    for seat in survey.seats:
        occasion, workflow = seat.occasion, seat.plan.workflow
        if (
            occasion.on != "workflow_run"
            or occasion.kind != BRANCH
            or not re.search(r"workflow_run\.(?:head_sha|id)", str(workflow.node.raw["jobs"]))
        ):
            continue
        if any(work.asks_if_newest(task.job) for task in seat.plan.tasks) or not (seat.recurs and occasion.moves):
            continue
        upstream = survey.occasions.named(occasion.event.read("workflow_run.name"))
        found = _gravity(seat)
        for plan in survey.plans_of(upstream) if found and found[1] and upstream in survey.workflows else ():
            slow = next((task for task in plan.tasks if work.is_heavy(task.job)), None)
            if (
                found
                and slow
                and plan.occasion.on == "push"
                and plan.occasion.subject == occasion.subject
                and not any(map(_orders, slow.seats))
            ):
                yield Suspicion(found[0], (seat.block, workflow), partial(_confirm_older_last, seat, slow, found[1]))


def _orders(seat: Seat) -> bool:
    """A group that runs join at once keeps them in order. Of an unknown one, that has to be supposed."""
    return not seat.known or seat.recurs


def _gravity(seat: Seat) -> tuple[str, Deploy | None] | None:
    branch = str(seat.occasion.subject[1])
    if any(work.seeks_newest(task.job, branch) for task in seat.tasks):
        return None
    deploys = [(task, each) for task, each in seat.deploys if each.kind not in (PUBLISH, TEARDOWN) and not each.guarded]
    if not deploys:
        return (WARNING, None) if seat.cancels else None
    task, deploy = deploys[0]
    unsure = task.is_unsure(deploy) or any(work.asks_if_newest(each.job) for each in task.plan.before(task.leg))
    preview = seat.occasion.kind == PULL_REQUEST and not (seat.cancels or deploy.kind == APPLY)
    # Where the run has a deploy in no group at all, the group that it needs would cure this too.
    told = seat.occasion.kind == BRANCH and any(not task.seats for task, _ in writers_in(seat.plan))
    return NOTE if unsure or preview or told else WARNING, deploy


def _slowest(seat: Seat) -> list[Task]:
    """The earlier jobs whose time varies most. One in a group of its own may keep the runs in order."""
    earlier = {task.job: task for task in seat.plan.before(seat.leg)} if seat.leg else {}
    return sorted(earlier.values(), key=lambda task: (not work.is_heavy(task.job), len(task.seats)))[:2]


def _clean_up(seat: Seat) -> Seat | None:
    """A seat that shares the group in order to remove what this one makes."""
    if _removes(seat):
        return None
    for each in seat.plan.survey.by_name[seat.key][:_SHARERS_MAX]:
        closes = each.occasion.closes or each.occasion.on == seat.occasion.on == "workflow_call"
        if closes and each.occasion.subject == seat.occasion.subject and each.tasks and _removes(each):
            return each
    return None


def _removes(seat: Seat) -> bool:
    names = f"{seat.plan.workflow.file} {seat.label}"
    return work.is_clean_up(names) or any(deploy.kind == TEARDOWN for _, deploy in seat.deploys)


def _confirm_older_last(seat: Seat, slow: Task, deploy: Deploy | None) -> Finding | None:
    task = next((task for task, each in seat.deploys if each is deploy), seat.tasks[0])
    stage = Stage()
    older = stage.enter(slow.plan, slow=slow)
    newer = stage.enter(slow.plan, SOON, slow=None if deploy else task, lasting=2 * LONG)
    if slow.plan is not seat.plan:
        older, newer = stage.follow(older, seat.plan), stage.follow(newer, seat.plan)
    stage.play()
    first, second, ticket = newer.job(task), older.job(task), newer.ticket(seat)
    if not (first and second and ticket and second.status == "success"):
        return None
    labels = [
        Label(seat.place, f"a run asks for '{ticket.group}' only after its earlier jobs"),
        Label(slow.job.place, "this may take longer for the older commit"),
    ]
    story = [f"{sentence(slow.plan.occasion.words)} is soon followed by another, whose '{slow.leg.label}' ends first."]
    if deploy and first.status == "success" and (first.ended or 0) <= (second.started or 0):
        message = "an older commit can be deployed over a newer one"
        story += [
            "The newer commit is deployed. Then the older one gets the group, and deploys over it.",
            "Both runs are green.",
        ]
        labels.append(Label(deploy.place, "the last to run this wins"))
    elif not deploy and ticket.by and ticket.by.run is older.run:
        message = "an older commit can cancel a newer one"
        story += [
            f"The older run reaches '{seat.label}' last, and so cancels the newer run's.",
            "The newest commit is left without a result.",
        ]
    else:
        return None
    changes = remedies.hoist([seat]) if slow.plan is seat.plan else remedies.lock_runs([slow.plan])
    fix = Fix("take a group when the run starts, which keeps the commits in order", changes)
    return Finding(message, labels, story, fix, stage.scenario(first, second, times=True))


def _confirm_revival(seat: Seat, slow: Task, clean_up: Seat) -> Finding | None:
    stage = Stage()
    update, closing = stage.enter(seat.plan, slow=slow), stage.enter(clean_up.plan, SOON)
    stage.play()
    made, removed = update.job(seat.tasks[0]), closing.job(clean_up.tasks[0])
    if not (
        made and removed and made.status == removed.status == "success" and (removed.ended or 0) <= (made.started or 0)
    ):
        return None
    labels = [
        Label(seat.place, f"a run asks for '{seat.name}' only after its earlier jobs"),
        Label(slow.job.place, "the group is free during this"),
        Label(clean_up.place, "so the clean-up can come first"),
    ]
    story = [
        f"{sentence(seat.occasion.words)} starts {seat.plan.workflow.file}, which begins with '{slow.leg.label}'.",
        f"Meanwhile {clean_up.occasion.words} starts {clean_up.plan.workflow.file}, which cleans up.",
        f"Then '{seat.label}' runs, and what it makes is never removed.",
    ]
    fix = Fix("hold one group for the whole of both runs", _lock_both(seat.plan, clean_up.plan, seat))
    return Finding(
        "a deploy can run after its own clean-up", labels, story, fix, stage.scenario(removed, made, times=True)
    )


def _lock_both(update: Plan, closing: Plan, seat: Seat) -> list[Edit]:
    if update.occasion.on == "workflow_call":
        name = f"{edits.members_of(seat.block)['group']}-run"
    else:
        name = f"runs-of-pull-request-{remedies.braces(remedies.NUMBER)}"
    changes = []
    for workflow in dict.fromkeys((update.workflow, closing.workflow)):
        plans = [plan for plan in update.survey.plans_of(workflow) if plan.occasion.kind == update.occasion.kind]
        changes += remedies.lock_runs(plans, name)
    return changes

"""A rollback never has the command of the deploy that it undoes, so the two are paired by their environment."""

from __future__ import annotations

from itertools import islice

from onelane.check import work
from onelane.check.deploy_table import APPLY, DEPLOY
from onelane.check.finding import NOTE, WARNING
from onelane.check.occasion import PULL_REQUEST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.deploys import Deploy
    from onelane.check.plan import Plan, Task

    Writer = tuple[Task, Deploy]

_DEPLOYS_MAX = 12
_ROLLBACKS_MAX = 50  # Each is compared with every deploy.


def may_have(plan: Plan) -> bool:
    """A quick look at the names, before any job is evaluated."""
    return work.is_rollback(" ".join([plan.workflow.file, *plan.workflow.jobs, *plan.survey.tools(plan.workflow)]))


def races(writers: list[Writer]) -> Iterator[tuple[Writer, Writer, str]]:
    """Yield a deploy, a rollback of its environment that shares a group with no deploy there, and the severity."""
    undoing = (writer for writer in writers if _place(*writer) and _is_rollback(*writer))
    for second in islice(undoing, _ROLLBACKS_MAX):
        place, survey = _place(*second), second[0].plan.survey
        plans = (plan for plan in survey.plans if not plan.occasion.rare and plan.occasion.on != "workflow_call")
        sharers = [writer for plan in plans for writer in plan.deploys if _place(*writer) == place]
        groups = {seat.key for task, deploy in sharers if not _is_rollback(task, deploy) for seat in task.seats}
        if groups.isdisjoint(seat.key for seat in second[0].seats):
            # Several services may have one environment, and then the files do not say which of them is rolled back.
            alone = len({(task.plan.workflow, task.job) for task, _ in sharers}) == 2
            deploys = (each for each in writers if _place(*each) == place and not _is_rollback(*each))
            for first in islice((each for each in deploys if each[0].plan is not second[0].plan), _DEPLOYS_MAX):
                yield first, second, WARNING if alone and _is_grave(first, second) else NOTE


def _place(task: Task, deploy: Deploy) -> str | None:
    """The environment, if it is known and is no pull request's own."""
    lasting = deploy.kind in (APPLY, DEPLOY) and task.plan.occasion.kind != PULL_REQUEST
    return deploy.environment.casefold() if lasting and deploy.environment and "«" not in deploy.environment else None


def serves_several(rollback: Task) -> bool:
    """Whether its workflow goes to several environments, so that no one name is right for its group."""
    plans = rollback.plan.survey.plans_of(rollback.plan.workflow)
    return len({deploy.environment for plan in plans for _, deploy in plan.deploys} - {None}) > 1


def _is_rollback(task: Task, deploy: Deploy) -> bool:
    return work.is_rollback(f"{task.plan.workflow.file} {task.leg.path} {deploy.what}")


def _is_grave(first: Writer, second: Writer) -> bool:
    """The deploy starts by itself, or its group shows that it is meant to be alone. Two tools may have two targets."""
    (task, deploy), (other, rollback) = first, second
    two_tools = deploy.listed and rollback.listed and deploy.what.split()[0] != rollback.what.split()[0]
    unsure = two_tools or task.is_unsure(deploy) or other.is_unsure(rollback)
    return (task.plan.occasion.moves or bool(task.seats)) and not unsure

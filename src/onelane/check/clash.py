"""Two runs that meet in one group: what the first stands to lose to the second.

A newcomer may take the place of any run whose work it does as well. What it leaves undone is lost.
"""

from __future__ import annotations

import re
from functools import cached_property

from onelane.check import work
from onelane.check.changes import reads_changes
from onelane.check.deploy_table import APPLY, PUBLISH, SITE, TEARDOWN
from onelane.check.occasion import BRANCH, PULL_REQUEST, QUEUE, TAG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.check.deploys import Deploy
    from onelane.check.plan import Seat, Task
    from onelane.check.slips import Slip
    from onelane.workflow.source import Place


_SEPARATES = r"github\.(?:ref|head_ref|sha|event\.(?!inputs|repository|[\w.]*(?:user|sender)\.login))"
_TEST = r"github\.[\w.*]++ *(?:[=!]=|, *')"
_ON_OWN_COMMIT = ("push", "pull_request", "merge_group", "release", "workflow_dispatch", "create")


class Clash:
    """`sharers` has every seat with the name. With `stops` the victim is at work; otherwise it is waiting."""

    severity: str

    def __init__(self, victim: Seat, newcomer: Seat, sharers: list[Seat]) -> None:
        self.victim = victim
        self.newcomer = newcomer
        self.sharers = sharers
        self.stops = newcomer.cancels
        self.same_subject = victim.occasion.subject == newcomer.occasion.subject
        self.same_workflow = victim.plan.workflow is newcomer.plan.workflow
        self.is_repeat = victim is newcomer  # The newcomer is the next run for the same occasion.

    @property
    def together(self) -> bool:
        """Whether one event starts both."""
        return self.victim.occasion is self.newcomer.occasion and not self.is_repeat

    @property
    def newcomer_words(self) -> str:
        return self.victim.occasion.another if self.is_repeat else self.newcomer.occasion.words

    @property
    def outdates(self) -> bool:
        """A new commit on a pull request makes all work on the old one worthless."""
        return self.same_subject and self.newcomer.occasion.moves and self.newcomer.occasion.kind == PULL_REQUEST

    @cached_property
    def lost(self) -> list[Task]:
        """The victim's jobs that the newcomer's run does not stand in for, deploys first."""
        victim = self.victim
        if self.is_repeat or (self.same_workflow and self.outdates):
            return []
        # Beside a deploy, a script that is merely named `publish` makes the image for it.
        aims = [pair for pair in victim.deploys if pair[1].listed or pair[1].kind != PUBLISH] or victim.deploys
        undone = [task for task, deploy in aims if not self._redoes(deploy)]
        if victim.deploys and not undone:
            return []  # The other jobs lead up to a deploy that is done anyway.
        if self.same_subject and victim.occasion.kind != QUEUE and not self.other_inputs:
            rest = [task for task in victim.tasks if not self._repeats(task) and not work.is_minor(task.job)]
        elif self.same_subject or not self.same_workflow or self._is_about_its_subject():
            rest = victim.tasks
        else:
            rest = []
        return [*undone, *rest]

    def _repeats(self, task: Task) -> bool:
        """A job that two workflows call does the same for both only if they give it the same inputs."""
        either_way = self.same_workflow or not task.leg.frame.caller
        return any(
            either_way
            or not each.leg.frame.caller
            or str(each.leg.contexts["inputs"]) == str(task.leg.contexts["inputs"])
            for each in self.newcomer.plan.tasks_by_job.get(task.job, ())
        )

    def _redoes(self, deploy: Deploy) -> bool:
        """A later deploy makes up for one of the same thing to the same place, but no version makes up for another."""
        kinds = self.victim.occasion.kind, self.newcomer.occasion.kind
        if not self.same_subject and (deploy.kind in (PUBLISH, TEARDOWN) or PULL_REQUEST in kinds):
            return False
        for _, other in self.newcomer.plan.deploys:
            if other.tool != deploy.tool:
                continue
            if (
                kinds == (TAG, TAG)
                and not deploy.fixed
                and _content(deploy, self.victim) == _content(other, self.newcomer)
            ):
                return True
            same_step = other.place == deploy.place and other.environment == deploy.environment
            if other.content == deploy.content or (other.whole and other.target == deploy.target):
                return self.same_subject or deploy.named or deploy.whole or not self.name_separates
            if (
                same_step
                and deploy.kind != PUBLISH
                and deploy.environment
                and not self.other_choice
                and not deploy.fixed
            ):
                return True  # Another version, to the same environment.
            if same_step and self.same_subject and not self.other_choice and deploy.kind != PUBLISH:
                return True
        return False

    def _is_about_its_subject(self) -> bool:
        """As against a sweep, which any later run does just as well."""
        occasion, workflow = self.victim.occasion, self.victim.plan.workflow
        jobs = dict.fromkeys(task.job for task in self.victim.tasks)
        if all(map(work.is_errand, jobs)):
            specific = self.name_separates and not self._serves_any_event()
        else:
            specific = self.name_separates or occasion.on in _ON_OWN_COMMIT
        return (
            specific
            or any(work.reads_event(job, manual=occasion.manual) for job in jobs)
            or work.reads_event_in_env(workflow)
        )

    def _serves_any_event(self) -> bool:
        """What runs alike for a pull request's event and for a branch's is not about one pull request."""
        plan, jobs = self.victim.plan, self.victim.plan.tasks_by_job.keys()
        alike = (each.occasion for each in plan.survey.plans_of(plan.workflow) if each.tasks_by_job.keys() == jobs)
        events = {occasion.on for occasion in alike}
        return "pull_request_target" in events and not events.isdisjoint(("push", "schedule"))

    @cached_property
    def name_separates(self) -> bool:
        """Whether the name has a part that is there to tell subjects apart. A name with none is one lock for all."""
        parts = (part for seat in (self.victim, self.newcomer) for part in seat.block.group.parts(seat.contexts))
        reading = (part for part in parts if part.term and re.search(_SEPARATES, re.sub(_TEST, "", part.source)))
        return any(not part.text or f"'{part.text}'" not in part.source for part in reading)

    @cached_property
    def other_inputs(self) -> list[str]:
        """The inputs, of those that a person has to choose, in which two manual runs differ."""
        first, second = self.victim.occasion, self.newcomer.occasion
        if not (first.manual and second.manual and self.same_workflow):
            return []
        return [
            name
            for name, value in first.inputs.items()
            if second.inputs.get(name, value) != value and value not in ("true", "false")
        ]

    @property
    def other_choice(self) -> bool:
        """Whether they differ in an input that picks one of several things, as against a version of one."""
        declared = self.victim.plan.workflow.triggers["workflow_dispatch"].inputs if self.other_inputs else {}
        return any(declared[name].type in ("choice", "environment") for name in self.other_inputs)

    @cached_property
    def task(self) -> Task:
        """The job that the story is about."""
        deploying = [task for task, deploy in self.victim.deploys if deploy is self.deploy]
        candidates = deploying or self.lost or self.victim.tasks
        return next((task for task in candidates if not task.is_doubtful), candidates[0])

    @cached_property
    def deploy(self) -> Deploy | None:
        """The victim's deploy that has most to lose."""
        pairs = [
            pair for pair in self.victim.deploys if self.is_repeat or not self._redoes(pair[1])
        ] or self.victim.deploys
        ranked = sorted(
            pairs, key=lambda pair: (pair[1].kind == SITE, pair[0].is_unsure(pair[1]), pair[1].kind != APPLY)
        )
        return ranked[0][1] if ranked else None

    @cached_property
    def changes(self) -> Place | None:
        """Where the victim picks its work by what its own push changed."""
        if self.victim.occasion.on != "push" or self.victim.occasion.kind != BRANCH:
            return None
        for task in [task for task, _ in self.victim.deploys] or self.victim.tasks:
            deciding = [
                each for each in task.plan.before(task.leg) if ".outputs" in str(task.job.node.raw) or task.is_doubtful
            ]
            if place := next(filter(None, (reads_changes(each.job) for each in (task, *deciding))), None):
                return place
        return None

    @cached_property
    def slip(self) -> Slip | None:
        """A mistake in the name, without which the two would not meet."""
        slips = self.victim.plan.survey.slips(self.victim.block)
        return next((each for each in slips if each.tells_apart(self.victim) != each.tells_apart(self.newcomer)), None)

    @cached_property
    def goes_elsewhere(self) -> bool:
        """Whether the newcomer deploys too, but to other environments."""
        environments = {deploy.environment for _, deploy in self.newcomer.plan.deploys} - {None}
        own = self.deploy and self.deploy.environment
        return bool(own and environments and own not in environments)


def _content(deploy: Deploy, seat: Seat) -> str:
    """A tag, like a commit, says which version is deployed and not where."""
    return str(deploy.content).replace(str(seat.occasion.subject[1]), "TAG")

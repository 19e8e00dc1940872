"""Two runs that meet in one group: whether the first loses work to the second, and which rule that is.

A newcomer may take the place of any run whose work it does as well. What it leaves undone is lost.
"""

from __future__ import annotations

import re
from functools import cached_property

from onelane.check import work
from onelane.check.deploy_table import APPLY, PUBLISH, SITE, TEARDOWN
from onelane.check.finding import NOTE, WARNING
from onelane.check.occasions import BRANCH, PULL_REQUEST, QUEUE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.deploys import Deploy
    from onelane.check.plan import Seat, Task
    from onelane.check.slips import Slip
    from onelane.check.survey import Survey
    from onelane.workflow.model import Workflow
    from onelane.workflow.source import Place

    Verdict = tuple[str, str] | None

# However many share a name, each is compared with a few others only, so that the cost stays linear.
_NEIGHBOURS_MAX = 4
_SEATS_MAX = 30
_SEPARATES = re.compile(r"github\.(?:ref|head_ref|sha|event\.(?!inputs|repository))")
_ON_OWN_COMMIT = ("push", "pull_request", "merge_group", "release", "workflow_dispatch", "create")


def clashes_by_rule(survey: Survey) -> dict[str, list[Clash]]:
    found: dict[str, list[Clash]] = {}
    for seats in survey.by_name.values():
        for victim, newcomer in _pairs(seats):
            clash = Clash(victim, newcomer, seats)
            if verdict := clash.judge():
                rule, clash.severity = verdict
                found.setdefault(rule, []).append(clash)
    return {rule: sorted(clashes, key=_unlikeliness) for rule, clashes in found.items()}


def _unlikeliness(clash: Clash) -> tuple[int, ...]:
    """Of the clashes with one cause, the likeliest is told."""
    occasions = clash.victim.occasion, clash.newcomer.occasion
    manual, seldom = sum(each.manual for each in occasions), sum(not each.moves for each in occasions)
    return manual, not clash.stops, not clash.deploy, seldom, clash.is_repeat != clash.stops


def _pairs(seats: list[Seat]) -> Iterator[tuple[Seat, Seat]]:
    by_workflow: dict[Workflow, dict[object, Seat]] = {}
    for seat in seats:
        by_workflow.setdefault(seat.plan.workflow, {}).setdefault((seat.plan, seat.block), seat)
    parties = [[*each.values()][:_SEATS_MAX] for each in by_workflow.values()]
    for index, own in enumerate(parties):
        others = [parties[(index + step) % len(parties)] for step in range(1, min(len(parties), _NEIGHBOURS_MAX + 1))]
        for victim in own:
            plan = victim.plan
            matters = plan.may_deploy or plan.survey.notes  # Otherwise a repeat does all that the first run would have.
            if matters and victim.occasion.repeats and victim.is_shared_with_twin and victim.twin:
                yield victim, victim.twin
            yield from ((victim, each) for party in (own, *others) for each in party if each.plan is not plan)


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
        self.is_repeat = self.same_workflow and victim.occasion.spec is newcomer.occasion.spec

    def judge(self) -> Verdict:
        if not self._can_happen() or self._is_deliberate() or not self.victim.tasks:
            return None
        if all(work.is_minor(task.job) for task in self.newcomer.plan.tasks) and not self._same_jobs:
            verdict = self._judge_noop()
        elif self.stops and self._interrupts():
            verdict = "interrupts-deploy", self._gravity_of_interruption()
        elif self.lost:
            verdict = self._judge_loss()
        else:
            verdict = self._judge_supersession()
        if verdict and verdict[0] != "interrupts-deploy" and not self.is_repeat and self.slip:
            verdict = "invalid", WARNING
        return (verdict[0], NOTE) if verdict and (self.victim.occasion.rare or self.newcomer.occasion.rare) else verdict

    # Whether there is anything to judge

    def _can_happen(self) -> bool:
        first, second = self.victim.occasion, self.newcomer.occasion
        if not self.stops and (self.victim.cancels or "max" in (self.victim.queue, self.newcomer.queue)):
            return False
        if any(a.key == b.key for a in self.victim.outer for b in self.newcomer.outer):
            return False  # They meet in the outer group first.
        if first is second and first.on != "workflow_call":
            return not first.manual
        if self.is_repeat:
            return True
        if "workflow_call" in (first.on, second.on) or first.on == second.on == "schedule":
            return False  # Nothing says that they ever come close together.
        return not (self.same_subject and (first.closes or second.spec.get("action") == "opened"))

    def _is_deliberate(self) -> bool:
        """Closing a pull request is meant to end its work, whatever the closing run does."""
        return self.same_subject and self.newcomer.occasion.closes and not self.victim.occasion.closes

    @property
    def _outdates(self) -> bool:
        """A new commit on a pull request makes all work on the old one worthless."""
        return self.same_subject and self.newcomer.occasion.moves and self.newcomer.occasion.kind == PULL_REQUEST

    @property
    def _same_jobs(self) -> bool:
        return [task.job for task in self.victim.plan.tasks] == [task.job for task in self.newcomer.plan.tasks]

    # What is lost

    @cached_property
    def lost(self) -> list[Task]:
        """The victim's jobs that the newcomer's run does not stand in for, deploys first."""
        victim, newcomer = self.victim, self.newcomer
        if self.is_repeat or (self.same_workflow and self._outdates):
            return []
        # Beside a deploy, a script that is merely named `publish` makes the image for it.
        aims = [pair for pair in victim.deploys if pair[1].listed or pair[1].kind != PUBLISH] or victim.deploys
        undone = [task for task, deploy in aims if not self._redoes(deploy)]
        if victim.deploys and not undone:
            return []  # The other jobs lead up to a deploy that is done anyway.
        if self.same_subject and victim.occasion.kind != QUEUE and not self.other_inputs:
            done = {task.job for task in newcomer.plan.tasks}
            rest = [task for task in victim.tasks if task.job not in done and not work.is_minor(task.job)]
        elif self.same_subject or not self.same_workflow or self._is_about_its_subject():
            rest = victim.tasks
        else:
            rest = []
        return [*undone, *rest]

    def _redoes(self, deploy: Deploy) -> bool:
        """A later deploy makes up for one of the same thing to the same place, but no version makes up for another."""
        kinds = self.victim.occasion.kind, self.newcomer.occasion.kind
        if not self.same_subject and (deploy.kind in (PUBLISH, TEARDOWN) or PULL_REQUEST in kinds):
            return False
        for _, other in self.newcomer.plan.deploys:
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
        jobs = dict.fromkeys(task.job for task in self.victim.tasks)
        if self.name_separates or (self.victim.occasion.on in _ON_OWN_COMMIT and not all(map(work.is_errand, jobs))):
            return True
        return any(map(work.reads_event, jobs)) or work.reads_event_in_env(self.victim.plan.workflow)

    @cached_property
    def name_separates(self) -> bool:
        """Whether the name has a part that is there to tell subjects apart. A name with none is one lock for all."""
        return any(_SEPARATES.search(str(seat.block.group.raw)) for seat in (self.victim, self.newcomer))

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
            if place := next(filter(None, (work.reads_changes(each.job) for each in (task, *deciding))), None):
                return place
        return None

    @cached_property
    def slip(self) -> Slip | None:
        """A mistake in the name, without which the two would not meet."""
        slips = self.victim.plan.survey.slips(self.victim.block)
        return next((each for each in slips if each.tells_apart(self.victim) != each.tells_apart(self.newcomer)), None)

    # Verdicts

    def _judge_noop(self) -> Verdict:
        newcomer = self.newcomer
        if not newcomer.plan.complete or newcomer.occasion.manual or self._outdates:
            return None
        superseded = self.same_subject and newcomer.occasion.moves and not self.deploy
        spared = (
            not self.stops
            and not self.deploy
            and bool(newcomer.block.cancel_in_progress and newcomer.block.cancel_in_progress.is_dynamic)
        )
        return "cancelled-by-noop", NOTE if superseded or spared else WARNING

    def _interrupts(self) -> bool:
        """It is the policy that is at fault, and not the name, where the two runs do belong in one group."""
        if self.deploy is None or self.deploy.kind == SITE:
            return False
        environments = {deploy.environment for _, deploy in self.newcomer.plan.deploys}
        alike = self.deploy.environment in environments and not self.other_choice
        return not self.lost or (alike and ((self.same_subject and self.same_workflow) or not self.name_separates))

    def _gravity_of_interruption(self) -> str:
        deploy, occasion = self.deploy, self.victim.occasion
        assert deploy is not None
        if self._is_overruled:
            return NOTE
        if any(not seat.cancels for seat in self.task.seats if self.victim in seat.outer):
            return WARNING  # Its own group says that it must not be stopped.
        preview = occasion.kind == PULL_REQUEST and self.same_subject and deploy.kind != APPLY
        restart = occasion.manual and self.is_repeat and "pull_request" in self.victim.plan.workflow.triggers
        return NOTE if preview or restart or self.task.is_unsure(deploy) else WARNING

    @property
    def _is_overruled(self) -> bool:
        """A person who starts a run by hand over an automatic one may well mean it, and sees what happens."""
        return self.newcomer.occasion.manual and not self.victim.occasion.manual

    def _judge_loss(self) -> Verdict:
        misnamed = self.name_separates and not (self.same_subject and self.deploy)
        if self.stops or misnamed or (self._goes_elsewhere and self.same_workflow):
            rule = "cancels-other-change" if self.same_workflow else "cancels-other-workflow"
        else:
            rule = "drops-pending"
        grave = self._is_grave_cancellation() if self.stops else self._is_grave_replacement()
        return rule, WARNING if grave and not self._is_overruled else NOTE

    @cached_property
    def _goes_elsewhere(self) -> bool:
        """Whether the newcomer deploys too, but to other environments."""
        environments = {deploy.environment for _, deploy in self.newcomer.plan.deploys} - {None}
        own = self.deploy and self.deploy.environment
        return bool(own and environments and own not in environments)

    def _is_grave_cancellation(self) -> bool:
        first, second = self.victim.occasion, self.newcomer.occasion
        if first.manual and second.manual:
            return self._goes_elsewhere or bool(
                self.other_inputs and (self.deploy or any(map(work.names_a_change, self.other_inputs)))
            )
        # What a push to a branch leaves undone, the next push does.
        return not (
            self.same_subject and self.same_workflow and first.moves and first.kind == BRANCH and not self.deploy
        )

    def _is_grave_replacement(self) -> bool:
        """It takes three runs at once, which is ordinary only for events that come in bursts."""
        first, second = self.victim.occasion, self.newcomer.occasion
        if first.manual:
            own_group = len({seat.plan.workflow for seat in self.sharers}) == 1
            urgent = bool(self.deploy) and work.is_rollback(f"{self.victim.plan.workflow.file} {self.task.leg.path}")
            return urgent or (self._goes_elsewhere and own_group)
        if first is second or first.kind == QUEUE:
            return True
        if "schedule" in (first.on, second.on) and (self.same_subject or not self.name_separates):
            return False
        if first.moves and second.on == "repository_dispatch":
            return False
        if self.deploy or all(task.is_doubtful for task in self.lost):
            return bool(self.deploy)
        return not ((first.moves and first.kind == BRANCH) or (self.same_subject and self.same_workflow))

    def _judge_supersession(self) -> Verdict:
        """The newest run mostly does all that the older one would have, but not if each handles its own changes."""
        if not (self.is_repeat and self.victim.occasion.moves and self.victim.occasion.kind == BRANCH):
            return None
        if self.deploy and self.deploy.kind != PUBLISH and self.changes:
            return ("interrupts-deploy" if self.stops else "drops-pending"), WARNING
        policy = self.victim.block.cancel_in_progress
        meant_for_every_commit = policy is not None and policy.is_dynamic and not self.deploy
        return ("drops-pending", NOTE) if not self.stops and (meant_for_every_commit or self.changes) else None

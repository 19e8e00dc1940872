"""A look ahead at one run by itself: the jobs that it would run, and the groups that it would ask for.

It knows nothing of time or of other runs. It only tells the rules which scenarios are worth simulating.
"""

from __future__ import annotations

import re
from functools import cached_property

from onelane.check import work
from onelane.check.occasion import PULL_REQUEST, QUEUE
from onelane.workflow import job_values
from onelane.workflow.expressions.values import Partial
from onelane.workflow.progress import SKIPPED, SUCCESS, Frame, JobProgress, Leg
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from onelane.check.deploys import Deploy
    from onelane.check.occasion import Occasion
    from onelane.check.stage import Actor
    from onelane.check.survey import Survey
    from onelane.workflow.concurrency import Concurrency
    from onelane.workflow.model import Job, Workflow
    from onelane.workflow.source import Place

_JOBS_MAX = 4000  # Calls of calls can multiply without bound.
_ENVIRONMENTS_MAX = 8
_WHOLE_LEG = r"(?i)\{\{ *(?:toJSON\(matrix\)|strategy\.job-index) *\}\}"
_VARYING_UNKNOWN = re.compile(r"«(?!(?:vars\.|github\.repository|github\.event\.repository\.)[\w.]*»)")


class Seat:
    """One request for a group. `leg` is None for the run's own, and `outer` has the seats that it lies inside."""

    def __init__(self, plan: Plan, block: Concurrency, owner: Frame | Leg, outer: tuple[Seat, ...]) -> None:
        self.plan = plan
        self.occasion = plan.occasion
        self.block = block
        self.contexts = owner.contexts
        self.leg = owner if isinstance(owner, Leg) else owner.caller
        self.outer = outer
        claim = block.evaluate(owner.contexts)
        self.name = claim.name
        self.key = claim.name.casefold()
        self.cancels = claim.cancel_in_progress
        self.queue = claim.queue
        self.unknown = claim.unknown
        # A variable has one value for all runs. Any other unknown may differ from run to run.
        self.known = not claim.unknown or (claim.unknown == ("group",) and not _VARYING_UNKNOWN.search(claim.name))
        self.label = self.leg.label if self.leg else ""
        self.inside: list[Task] = []

    @property
    def place(self) -> Place:
        return self.block.group.key_place

    @property
    def title(self) -> str:
        return f"job '{self.label}'" if self.leg else self.plan.workflow.file

    @property
    def tasks(self) -> list[Task]:
        return self.inside if self.leg else self.plan.tasks

    @cached_property
    def deploys(self) -> list[tuple[Task, Deploy]]:
        if not self.plan.may_deploy:
            return []
        return [(task, deploy) for task in self.tasks for deploy in task.deploys]

    @cached_property
    def recurs(self) -> bool:
        """Whether the next run for the same occasion has the same name."""
        return self.known and not self.plan.is_fleeting(self.name)


class Task:
    """A job that would run, or one leg of it. `seats` has those that it runs in, outermost first."""

    def __init__(self, plan: Plan, leg: Leg, seats: tuple[Seat, ...]) -> None:
        self.plan = plan
        self.leg = leg
        self.job = leg.job
        self.seats = seats

    @cached_property
    def deploys(self) -> list[Deploy]:
        return self.plan.survey.deploys.of(self.leg)

    @property
    def is_doubtful(self) -> bool:
        """Whether it runs only if another job's output says so."""
        return any(".outputs" in doubt for doubt in self.plan.doubts[self.leg.progress])

    def is_unsure(self, deploy: Deploy) -> bool:
        """Another repository's workflow is known only by name. A pull request mostly rehearses a deploy."""
        if deploy.is_delegated or deploy.may_rehearse:
            return True
        if self.plan.occasion.kind not in (PULL_REQUEST, QUEUE):
            return False
        reaches_out = deploy.named or (deploy.listed and work.has_credentials(self.leg.frame.workflow, self.job))
        return deploy.runs is None or self.is_doubtful or not reaches_out


class Plan:
    """`errors` has each block that fails to evaluate. `complete` is false where anything else does."""

    def __init__(self, survey: Survey, workflow: Workflow, occasion: Occasion, run_id: int, *, thorough: bool) -> None:
        self.survey = survey
        self.workflow = workflow
        self.occasion = occasion
        self._thorough = thorough
        self.run_id = str(run_id)
        self.may_deploy = bool(survey.tools(workflow))
        self._errors: list[tuple[Concurrency, SourceError, Frame | Leg]] = []
        self.complete = True
        self.rehearsal: Actor | None = None
        self.doubts: dict[JobProgress, frozenset[str]] = {}  # The unknown conditions that each job rests on.
        event = occasion.event
        contexts = {"github": event.github(workflow, run_id, run_id), "inputs": event.inputs(workflow)}
        self.frame = Frame(workflow, {**contexts, "vars": survey.variables}, None)
        self._seats: list[Seat] = []
        self._tasks: list[Task] = []
        self._outer = self._sit(workflow.concurrency, self.frame, ())
        self.seat = self._outer[0] if self._outer else None

    @property
    def tasks(self) -> list[Task]:
        self._walk()
        return self._tasks

    @cached_property
    def tasks_by_job(self) -> dict[Job, list[Task]]:
        index: dict[Job, list[Task]] = {}
        for task in self.tasks:
            index.setdefault(task.job, []).append(task)
        return index

    @cached_property
    def seats(self) -> list[Seat]:
        if self.survey.has_inner_groups(self.workflow):
            self._walk()
        return self._seats

    @property
    def errors(self) -> list[tuple[Concurrency, SourceError, Frame | Leg]]:
        if self.survey.has_inner_groups(self.workflow):
            self._walk()
        return self._errors

    @cached_property
    def deploys(self) -> list[tuple[Task, Deploy]]:
        return [(task, deploy) for task in self.tasks for deploy in task.deploys] if self.may_deploy else []

    @property
    def paths(self) -> Sequence[str]:
        """The `paths` filter of the trigger that started it."""
        return self.workflow.triggers[self.occasion.on].filters.get("paths", ())

    def is_fleeting(self, text: str) -> bool:
        """Whether a text has something in it that is this run's alone, such as its id or its commit."""
        return self.run_id in text or any(value in text for value in self.occasion.fleeting)

    def before(self, leg: Leg) -> list[Task]:
        """The tasks that must end before a leg can begin."""
        needed = {progress for each in lineage(leg) for progress in _needed(each.progress)}
        return [task for task in self.tasks if any(each.progress in needed for each in lineage(task.leg))]

    def _walk(self) -> None:
        """Most plans are never asked for their jobs."""
        if self._outer is not None and not self.frame.jobs:
            self._enter(self.frame, self._outer, frozenset())

    def _sit(self, block: Concurrency | None, owner: Frame | Leg, outer: tuple[Seat, ...]) -> tuple[Seat, ...] | None:
        """Return the seats that the owner's work lies in, or None if it fails for want of one."""
        if block is None:
            return outer
        try:
            self._seats.append(Seat(self, block, owner, outer))
        except SourceError as error:
            self._errors.append((block, error, owner))
            self.complete = False
            return None
        return *outer, self._seats[-1]

    def _enter(self, frame: Frame, outer: tuple[Seat, ...], doubts: frozenset[str]) -> bool:
        """Return whether any job of the frame runs."""
        for job in self.survey.order(frame.workflow):
            progress = frame.jobs[job.id] = JobProgress(job, frame)
            progress.outputs = Partial(f"needs.{job.id}.outputs", {})
            self.doubts[progress] = doubts
            for need in map(frame.jobs.__getitem__, job.needs):
                progress.upstream |= {need.result or SKIPPED, *need.upstream}
                self.doubts[progress] |= self.doubts[need]
            progress.contexts = {**frame.contexts, "needs": job_values.results(frame, job.needs)}
            try:
                progress.result = SUCCESS if self._run(progress, outer) else SKIPPED
            except SourceError:
                self.complete = False
        return any(progress.result == SUCCESS for progress in frame.jobs.values())

    def _run(self, progress: JobProgress, outer: tuple[Seat, ...]) -> bool:
        job = progress.job
        answer = job_values.should_run(progress, cancelled=False)
        if answer is False or len(self.doubts) + len(self._tasks) > _JOBS_MAX:
            self.complete &= answer is False
            return False
        if answer is None and job.condition:
            self.doubts[progress] |= {str(job.condition.raw).strip()}
        ran = False
        for contexts in self._legs(progress):
            leg = Leg(progress, contexts)
            if job.environment and contexts is not progress.contexts:
                leg.environment = job_values.environment_name(job.environment, leg)
            seats = self._sit(job.concurrency, leg, outer)
            ran |= seats is not None and self._begin(leg, seats)
        return ran

    def _legs(self, progress: JobProgress) -> list[dict[str, Any]]:
        """A thorough plan has every leg that asks for a group. A few show what a matrix deploys; otherwise one does."""
        job, survey = progress.job, self.survey
        if not (job.concurrency or job.environment or job.callee or survey.deploys.tools(progress.frame.workflow, job)):
            return [progress.contexts]
        strategy = progress.strategy = survey.strategy(job, progress.contexts)
        legs = [*enumerate(strategy.legs)]
        if not (self._thorough and survey.asks_for_group(job)) or _legs_are_apart(job):
            callee = survey.project.callee(job)
            if job.environment and "matrix." in str(job.environment.raw):
                legs = legs[:_ENVIRONMENTS_MAX]
            elif survey.tools(callee) if callee else survey.deploys.tools(progress.frame.workflow, job):
                legs = legs[:1] + legs[1:][-1:]
            else:
                legs = legs[:1]
        return [{**progress.contexts, "matrix": matrix, "strategy": strategy.context(index)} for index, matrix in legs]

    def _begin(self, leg: Leg, seats: tuple[Seat, ...]) -> bool:
        callee = self.survey.project.callee(leg.job)
        if callee is None:
            self._tasks.append(Task(self, leg, seats))
            for seat in seats:
                seat.inside.append(self._tasks[-1])
            return True
        frame = Frame(callee, {**leg.frame.contexts, "inputs": job_values.call_inputs(leg, callee)}, leg)
        inner = self._sit(callee.concurrency, frame, seats)
        return inner is not None and self._enter(frame, inner, self.doubts[leg.progress])


def _legs_are_apart(job: Job) -> bool:
    """A name with the whole matrix in it, or the leg's number, differs for each leg."""
    return bool(job.concurrency and not job.callee and re.search(_WHOLE_LEG, str(job.concurrency.group.raw)))


def lineage(leg: Leg | None) -> Iterator[Leg]:
    """A leg, and then those that call it."""
    while leg:
        yield leg
        leg = leg.frame.caller


def precedes(first: Leg, second: Leg) -> bool:
    """Whether, within one run, `needs` makes the first leg end before the second begins."""
    callers = {each.progress for each in lineage(first)}
    return any(not callers.isdisjoint(_needed(each.progress)) for each in lineage(second))


def _needed(progress: JobProgress) -> set[JobProgress]:
    jobs: list[Job] = [progress.job]
    found: set[JobProgress] = set()
    for job in jobs:
        fresh = {progress.frame.jobs[need] for need in job.needs} - found
        found |= fresh
        jobs += [each.job for each in fresh]
    return found

"""Every plan of a repository, with its seats indexed by the names that they evaluate to."""

from __future__ import annotations

from functools import cached_property

from onelane.check.deploys import Deploys
from onelane.check.occasions import Occasions
from onelane.check.plan import Plan
from onelane.check.slips import Slip, slips_in
from onelane.check.verdicts import clashes_by_rule
from onelane.errors import InputError
from onelane.workflow.expressions.values import Partial
from onelane.workflow.matrix import Strategy
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.check.clash import Clash
    from onelane.check.plan import Seat
    from onelane.workflow.concurrency import Concurrency
    from onelane.workflow.expressions.evaluate import Contexts
    from onelane.workflow.model import Job, Workflow
    from onelane.workflow.project import Project


class Survey:
    """`refused` has what GitHub would refuse before it starts a run. Without `notes`, rare occasions are left out."""

    def __init__(self, project: Project, *, notes: bool) -> None:
        self.project = project
        self.notes = notes
        self.deploys = Deploys(project)
        self.occasions = Occasions(project, rare=notes)
        self.variables = Partial("vars", project.settings.vars)
        self.refused: list[SourceError] = [*project.errors.values()]
        self.workflows = [workflow for workflow in project.workflows.values() if self._accepted(workflow)]
        self._run_id = 7_300_000_000  # Long enough not to stand in a name by chance.
        self._orders: dict[Workflow, list[Job]] = {}
        self._plans: dict[Workflow, list[Plan]] = {}
        self._tools: dict[Workflow, set[str]] = {}
        self._slips: dict[Concurrency, list[Slip]] = {}
        self._strategies: dict[Job, Strategy | None] = {}
        self._grouped: dict[Workflow, bool] = {}

    @cached_property
    def plans(self) -> list[Plan]:
        """A workflow with no group and no deploy cannot be party to a fault, and has none here."""
        matter = (w for w in self.workflows if self._has_groups(w) or self.tools(w))
        return [plan for workflow in matter for plan in self.plans_of(workflow)]

    @cached_property
    def seats(self) -> list[Seat]:
        return [seat for plan in self.plans for seat in plan.seats]

    @cached_property
    def by_name(self) -> dict[str, list[Seat]]:
        index: dict[str, list[Seat]] = {}
        for seat in self.seats:
            if seat.known:
                index.setdefault(seat.key, []).append(seat)
        return index

    @cached_property
    def clashes(self) -> dict[str, list[Clash]]:
        """The ways in which one run can lose work to another, by the rule that reports each."""
        return clashes_by_rule(self)

    def plans_of(self, workflow: Workflow) -> list[Plan]:
        if workflow not in self._plans:
            plans = self._plans[workflow] = []
            try:
                for occasion in self.occasions.of(workflow, grouped=self._has_groups(workflow)):
                    self._run_id += 1
                    first = all(plan.occasion.on != occasion.on for plan in plans)  # Legs collide in it, or in none.
                    plans.append(Plan(self, workflow, occasion, self._run_id, thorough=first))
            except InputError:
                pass  # The inputs contradict their own declaration, which is for other tools to report.
        return self._plans[workflow]

    def _has_groups(self, workflow: Workflow) -> bool:
        return bool(workflow.concurrency) or self.has_inner_groups(workflow)

    def slips(self, block: Concurrency) -> list[Slip]:
        if block not in self._slips:
            workflow = self.project.workflows[block.place.path]
            job = next((job for job in workflow.jobs.values() if job.concurrency is block), None)
            self._slips[block] = slips_in(workflow, job, block)
        return self._slips[block]

    def tools(self, workflow: Workflow) -> set[str]:
        """What the workflow and those that it calls may deploy with. Most have nothing."""
        if workflow not in self._tools:
            tools = self._tools[workflow] = set()
            for job in workflow.jobs.values():
                tools |= (
                    self.tools(callee) if (callee := self.project.callee(job)) else self.deploys.tools(workflow, job)
                )
        return self._tools[workflow]

    def has_inner_groups(self, workflow: Workflow) -> bool:
        if workflow not in self._grouped:
            self._grouped[workflow] = any(map(self.asks_for_group, workflow.jobs.values()))
        return self._grouped[workflow]

    def asks_for_group(self, job: Job) -> bool:
        callee = self.project.callee(job)
        return bool(job.concurrency or (callee and (callee.concurrency or self.has_inner_groups(callee))))

    def strategy(self, job: Job, contexts: Contexts) -> Strategy:
        """A matrix with no expression in it is expanded once."""
        strategy = self._strategies.get(job) or Strategy(job.strategy, contexts)
        if job not in self._strategies:
            self._strategies[job] = None if job.strategy and "${{" in str(job.strategy.raw) else strategy
        return strategy

    def order(self, workflow: Workflow) -> list[Job]:
        """The jobs, each after those that it needs."""
        if workflow not in self._orders:
            blockers = {job.id: len(job.needs) for job in workflow.jobs.values()}
            order = self._orders[workflow] = [job for job in workflow.jobs.values() if not job.needs]
            for dependent in (each for job in order for each in job.dependents):
                blockers[dependent] -= 1
                if not blockers[dependent]:
                    order.append(workflow.jobs[dependent])
        return self._orders[workflow]

    def _accepted(self, workflow: Workflow) -> bool:
        try:
            workflow.verify_filters()
            self.project.verify_calls(workflow)
        except SourceError as error:
            self.refused.append(error)
            return False
        return True

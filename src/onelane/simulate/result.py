"""Simulate a scenario, and judge what happened against what it expects."""

from __future__ import annotations

import gc
from functools import cached_property

from onelane.durations import format_duration
from onelane.simulate.engine import Simulation
from onelane.simulate.scenario import Scenario
from onelane.simulate.unknowns import assumptions_of
from onelane.text import suggestion
from onelane.workflow.node import Node
from onelane.workflow.progress import CANCELLED, CONCLUSIONS, SKIPPED, overall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

    from onelane.simulate.records import JobRecord, RunRecord, TicketRecord
    from onelane.simulate.scenario import Expectation
    from onelane.workflow.progress import Assumption
    from onelane.workflow.project import Project
    from onelane.workflow.source import Place


def simulate(project: Project, scenario: dict[str, Any] | Node) -> Result:
    """Play a scenario, given as plain data or as read from a file. A mistake in it raises SourceError."""
    node = scenario if isinstance(scenario, Node) else Node.of(scenario, "scenario")
    # All that a simulation makes stays alive, so searching it for garbage would only make long ones cost more per run.
    collecting = gc.isenabled()
    gc.disable()
    try:
        simulation = Simulation(Scenario(node, project))
        simulation.play()
        return Result(simulation)
    finally:
        if collecting:
            gc.enable()


class Verdict:
    """One line of `expect` or `never-overlap`. `problem` is None where it holds."""

    def __init__(self, subject: str, wish: str, place: Place, problem: str | None) -> None:
        self.wish = wish
        self.subject = subject
        self.place = place
        self.problem = problem


class Result:
    """`runs` has every attempt in order of arrival, and `by_key` each run's latest.

    `notes` tells of entries of the scenario that did nothing.
    """

    def __init__(self, simulation: Simulation) -> None:
        self.scenario = simulation.scenario
        self.runs = simulation.runs
        self.by_key = simulation.by_key
        self.events = simulation.events
        self.notes = simulation.notes
        self.tickets = [*simulation.memory.records.values()]
        if self.scenario.leg_names:
            self._verify_leg_names()

    @property
    def jobs(self) -> list[JobRecord]:
        return [job for run in self.runs for job in run.jobs.values()]

    @property
    def casualties(self) -> list[TicketRecord]:
        """The tickets that a group replaced, stopped, turned away or found in a deadlock. See their `by`."""
        return [each for each in self.tickets if each.hit_at is not None]

    @cached_property
    def assumptions(self) -> list[Assumption]:
        """Everything unknown that the result rests on, once each."""
        return [*{(each.text, each.place): each for run in self.runs for each in assumptions_of(run)}.values()]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        expected = [
            Verdict(each.target.text, _wish(each), each.place, self._miss(each)) for each in self.scenario.expectations
        ]
        return expected + [
            Verdict(", ".join(names), "never overlap", node.place, self._overlap(names))
            for node, names in self.scenario.exclusions
        ]

    @property
    def holds(self) -> bool:
        """Whether everything that the scenario expects came true."""
        return not any(verdict.problem for verdict in self.verdicts)

    @cached_property
    def end(self) -> float:
        """The last moment at which anything changed."""
        times = [time for run in self.runs for time in (run.created, run.ended)]
        times += [job.ended for job in self.jobs] + [each.ticket.changes[-1].at for each in self.tickets]
        return max(filter(None, times), default=0.0)

    @property
    def seconds_used(self) -> float:
        return sum(run.seconds for run in self.runs)

    @cached_property
    def seconds_saved(self) -> float:
        """How much longer the runs that were cancelled for another run would have taken, each by itself."""
        saved = 0.0
        for run in dict.fromkeys(each.run for each in self.casualties if each.by and each.by.run is not each.run):
            simulation = Simulation(self.scenario, alone=True)
            alone = simulation.launch(run.workflow, run.event, run.key, run.script)
            simulation.finish()
            saved += max(alone.seconds - run.seconds, 0)
        return saved

    def _miss(self, expectation: Expectation) -> str | None:
        target = expectation.target
        run = self.by_key.get(target.run)
        found: Sequence[RunRecord | JobRecord] = [] if run is None else _legs(run, target.job) if target.job else [run]
        statuses = [each.status for each in found]
        unfinished = [status for status in statuses if status not in CONCLUSIONS]
        status = unfinished[0] if unfinished else overall(statuses) if found else "none"
        problems = []
        if expectation.status not in (None, status, None if found or not run else _fate_of_absent(run, target.job)):
            reason = (
                next((each.reason for each in found if each.status == status), None)
                if found
                else self._absence(expectation)
            )
            problems.append(f"expected {expectation.status}, got {status}" + (f" ({reason})" if reason else ""))
        actual = {
            "started": min((each.started for each in found if each.started is not None), default=None),
            "ended": None if unfinished else max((each.ended or 0.0 for each in found), default=None),
        }
        for key, time in expectation.times.items():
            if (None if time is None else round(time, 6)) != actual[key]:
                problems.append(f"expected {key} {_moment(time)}, got {_moment(actual[key])}")
        return "; ".join(problems) or None

    def _absence(self, expectation: Expectation) -> str | None:
        """Say why there is no such run or job."""
        if run := self.by_key.get(expectation.target.run):
            return f"its run is {run.status}" + (f": {run.reason}" if run.reason else "")
        event = self.events.get(expectation.target.run.partition("/")[0])
        return event.objection(expectation.target.workflow) if event else None

    def _overlap(self, names: list[str]) -> str | None:
        spans = sorted(self._executions({*names}), key=lambda span: span[:2])
        latest: dict[object, tuple[float, JobRecord]] = {}  # For each unit at work, its job that ends last.
        for started, ended, unit, job in spans:
            latest = {other: last for other, last in latest.items() if last[0] > started}
            for other, (until, rival) in latest.items():
                if other is not unit:
                    period = f"from {format_duration(started)} to {format_duration(min(until, ended))}"
                    return f"{rival.key} and {job.key} both run {period}"
            if ended > latest.get(unit, (started,))[0]:
                latest[unit] = ended, job
        return None

    def _executions(self, names: set[str]) -> Iterator[tuple[float, float, object, JobRecord]]:
        """Jobs may overlap within one unit: the call or the run that a name stands for."""
        for job in self.jobs:
            if job.seconds and job.started is not None and job.ended is not None:
                for each in job.lineage():
                    if not names.isdisjoint(each.own_names()):
                        yield job.started, job.ended, each, job
                        break
                    if each.leg.frame.workflow.file in names:
                        yield job.started, job.ended, each.leg.frame, job
                        break

    def _verify_leg_names(self) -> None:
        jobs = self.jobs
        names = {name for job in jobs for name in job.own_names()}
        expanded = {each for job in jobs if job.leg.progress.strategy for each in job.own_names()}
        for name, node in self.scenario.leg_names.items():
            if name not in names and name.partition(" (")[0] in expanded:
                raise node.error(f"there is no matrix leg '{name}'{suggestion(name, names)}")


def _legs(run: RunRecord, name: str) -> list[JobRecord]:
    return [job for job in run.jobs.values() if name in (job.leg.path, job.leg.label)]


def _fate_of_absent(run: RunRecord, name: str) -> str | None:
    """A job that never came to be shares the fate of its call or run, where that was not to run."""
    while name := name.rpartition("/")[0]:
        if callers := _legs(run, name):
            return callers[0].status if callers[0].status in (CANCELLED, SKIPPED, "pending") else None
    return run.status if run.status in (CANCELLED, "pending") else None


def _wish(expectation: Expectation) -> str:
    times = (f"{key} {_moment(time)}" for key, time in expectation.times.items())
    return ", ".join(filter(None, (expectation.status, *times)))


def _moment(time: float | None) -> str:
    if time is None:
        return "never"
    hours, seconds = divmod(time, 3600)  # format_duration rounds, and a miss by a second must show.
    parts = (hours, "h"), (seconds // 60, "m"), (round(seconds % 60, 6), "s")
    return "at " + ("".join(f"{count:g}{unit}" for count, unit in parts if count) or "0s")

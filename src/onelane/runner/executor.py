"""What executes a job: the interface, and the place that it is given."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Protocol

from onelane.runner.log import JobLog
from onelane.runner.plan import Plan
from onelane.runner.processes import Processes
from onelane.workflow.progress import Leg


@dataclass(frozen=True)
class Site:
    """One leg's place of work. Every process must be started through `processes`."""

    plan: Plan
    leg: Leg
    contexts: dict[str, Any]  # the leg's, with `secrets`
    ticket_variables: dict[str, str]  # ONELANE_*
    folder: str  # empty, private, and removed with the job
    run_folder: str  # shared by the jobs of the run
    processes: Processes
    log: JobLog


@dataclass(frozen=True)
class Outcome:
    conclusion: str
    reason: str = ""
    outputs: dict[str, str] = field(default_factory=dict)


class Executor(Protocol):
    def run(self) -> Outcome:
        """Execute the steps. The caller then kills what they left running."""

    def cancel(self) -> None:
        """From another thread, at any time: stop the steps whose `if` does not allow for a cancellation."""

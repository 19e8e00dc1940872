"""One run by itself: which jobs it reaches and which groups it asks for, with no clock and no rivals."""

from __future__ import annotations

from itertools import count

from onelane.groups.commands import Join
from onelane.groups.ticket import RUNNING, Ticket
from onelane.simulate.history import History
from onelane.simulate.scenario import Scenario
from onelane.workflow.expressions.values import Partial, is_known, to_text, unknown
from onelane.workflow.node import Node
from onelane.workflow.progress import SUCCESS, StartJob
from onelane.workflow.run import Run
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onelane.workflow.events import Event
    from onelane.workflow.model import Workflow
    from onelane.workflow.progress import Leg
    from onelane.workflow.project import Project

_STEP_CONTEXTS = {name: Partial(name, {}) for name in ("steps", "env", "job", "runner", "secrets")}


def events_of(project: Project, entries: list[dict[str, Any]]) -> list[Event]:
    """Return the events that a simulation makes of these entries of a scenario's `events`, given in order of time."""
    history = History(project)
    return [history.event(each) for each in Scenario(Node.of({"events": entries}, "scenario"), project).happenings]


def preview(project: Project, workflow: Workflow, event: Event, run_id: int = 1) -> Run:
    """Return the ended run in which every ticket was granted at once and every job succeeded."""
    ticket_ids = map(str, count())
    run = Run(project, workflow, event, run_id=run_id, run_number=run_id, new_ticket_id=ticket_ids.__next__)
    effects = run.start()
    for effect in effects:
        if isinstance(effect, Join):
            effects.extend(run.ticket_changed(Ticket(**vars(effect), state=RUNNING, created_at=0, started_at=0)))
        elif isinstance(effect, StartJob):
            effects.extend(run.job_ended(effect.leg, SUCCESS, outputs_of(effect.leg, {})))
    return run


def outputs_of(leg: Leg, given: dict[str, str]) -> dict[str, Any]:
    """The given outputs, over those that the job declares. A value that comes from a step is unknown."""
    label = f"needs.{leg.job.id}.outputs"
    if leg.job.uses:
        return Partial(label, given)
    outputs = {}
    block = leg.job.get("outputs") if leg.job.dependents or leg.frame.caller else None
    if block and isinstance(block.raw, dict):
        contexts = {**leg.contexts, **_STEP_CONTEXTS}
        for name, node in block.mapping("'outputs'").items():
            try:
                value = node.evaluate(contexts)
            except SourceError:
                value = unknown("error")
            outputs[name.lower()] = to_text(value) if is_known(value) else unknown(f"{label}.{name}".lower())
    return {**outputs, **{name.lower(): value for name, value in given.items()}}

"""What a run will do without, or ignore. GitHub runs such a workflow too, so none of it is a refusal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from onelane.runner.plan import Plan
from onelane.runner.preflight import reachable
from onelane.workflow.model import Workflow
from onelane.workflow.source import SourceError


def remarks(plan: Plan, variables: Iterable[str]) -> Iterator[str]:
    """`variables` are the names in the run's `vars`."""
    workflows, file = [*reachable(plan)], plan.subject.workflow.file
    secrets = _lacking(plan, "secrets", reachable(plan, inheriting=True), plan.secrets)
    values = _lacking(plan, "vars", workflows, variables)
    if names := [*(f"secrets.{name}" for name in secrets), *(f"vars.{name}" for name in values)]:
        options = [*(f"--secret {name}" for name in secrets), *(f"--var {name}=VALUE" for name in values)]
        yield f"not given, and so empty: {', '.join(names)}; add {' '.join(options)}"
    event = plan.subject.event
    lacks_schedule = event.name == "schedule" and not event.read("schedule")
    if lacks_schedule and any("github.event.schedule" in _references(plan, workflow) for workflow in workflows):
        yield f"""{file} has several schedules, and none is chosen: add --payload with {{"schedule": "CRON"}}"""
    if plan.numbering["generation"] is not None and not any(workflow.blocks for workflow in workflows):
        yield f"--generation orders nothing, since {file} has no 'concurrency' group"


def _lacking(plan: Plan, context: str, workflows: Iterable[Workflow], given: Iterable[str]) -> list[str]:
    paths = (path.split(".") for workflow in workflows for path in _references(plan, workflow))
    read = {path[1].upper() for path in paths if path[0] == context and path[1:]}
    return sorted(read - {"*", *map(str.upper, given)})


def _references(plan: Plan, workflow: Workflow) -> Iterator[str]:
    nodes = [node for key in ("env", "concurrency") if (node := workflow.get(key))]
    for job in workflow.jobs.values():
        if not plan.skips(job.uses):
            parts = [job.node, *(step.node for step in job.steps if not plan.skips(step.uses))]
            nodes += [node for part in parts for key, node in part.mapping("this").items() if key != "steps"]
    for node in nodes:
        with suppress(SourceError):  # The run reports it, if it gets that far.
            yield from node.condition().references() if node.key().raw == "if" else node.references()

"""What a scenario says of its jobs: how long they take, which fail, what they put out and what they dispatch."""

from __future__ import annotations

from onelane.simulate.scalars import read_flag, read_seconds, read_text, read_texts
from onelane.text import suggestion
from onelane.workflow.project import ENDINGS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from onelane.simulate.scenario import Scenario
    from onelane.workflow.model import Job
    from onelane.workflow.node import Node

SCRIPT_KEYS = ("durations", "fail", "outputs", "dispatches")


class Script:
    """How jobs behave, by any name of the job. What an event says goes before what the whole scenario says."""

    def __init__(self, members: dict[str, Node], scenario: Scenario, under: Script | None) -> None:
        self.under = under

        def by_job(key: str) -> dict[str, Node]:
            nodes = members[key].mapping(f"'{key}'") if key in members else {}
            for name, node in nodes.items():
                jobs = scenario.jobs_named(name, node.key())
                if key != "durations" and (name.endswith(ENDINGS) or all(job.callee for job in jobs)):
                    raise node.key().error(f"'{name}' stands for a whole workflow: give the {key} of a job inside it")
                if key == "outputs":
                    _verify_outputs(node, jobs)
            return nodes

        self.durations = {name: read_seconds(node) for name, node in by_job("durations").items()}
        self.outputs = {name: read_texts(node, "a job's outputs") for name, node in by_job("outputs").items()}
        self.dispatches = {name: Dispatch(node, scenario) for name, node in by_job("dispatches").items()}
        failing = members["fail"].items() if "fail" in members else []
        for node in failing:
            scenario.jobs_named(read_text(node), node)
        self.fail: set[str] = {*map(read_text, failing)} if "fail" in members or not under else under.fail

    def find(self, table: str, names: Sequence[str]) -> Any:
        """Return the entry of `durations`, `outputs` or `dispatches` for the first of a job's names that has one."""
        if entries := getattr(self, table):
            for name in names:
                if name in entries:
                    return entries[name]
        return self.under.find(table, names) if self.under else None


class Dispatch:
    """A job starts another workflow, as `gh workflow run` does, and unless `wait` is false, waits for its end."""

    def __init__(self, node: Node, scenario: Scenario) -> None:
        keys = ("workflow", "ref", "inputs", "wait")
        members = node.mapping("a dispatch", keys) if isinstance(node.raw, dict) else {"workflow": node}
        if "workflow" not in members:
            raise node.error("a dispatch needs a 'workflow'")
        self.node = node
        self.workflow = scenario.triggered(members["workflow"], "workflow_dispatch")
        scenario.dispatched.add(self.workflow)
        self.ref = read_text(members["ref"]) if "ref" in members else None
        self.inputs = read_texts(members.get("inputs"), "'inputs'")
        self.wait = read_flag(members["wait"]) if "wait" in members else True


def _verify_outputs(node: Node, jobs: list[Job]) -> None:
    """Other jobs see only the outputs that a job declares."""
    if any(job.uses and not job.callee for job in jobs):
        return  # They are declared in another repository.
    blocks = [block.raw for job in jobs if (block := job.get("outputs")) and isinstance(block.raw, dict)]
    declared = {name.lower(): name for block in blocks for name in block}
    for name, value in node.mapping("a job's outputs").items():
        if name.lower() not in declared:
            raise value.key().error(f"job '{jobs[0].id}' has no output '{name}'{suggestion(name, declared.values())}")

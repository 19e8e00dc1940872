"""One workflow file. Loading checks what scheduling depends on; a key that is not known here is left alone.

An attribute that is a `Node` may hold expressions, and is None where the file leaves the key out.
"""

from __future__ import annotations

import re

from onelane.text import suggestion
from onelane.workflow.concurrency import Concurrency
from onelane.workflow.node import JOB_CONTEXTS, JOB_IF_CONTEXTS, WORKFLOW_CONTEXTS, Node
from onelane.workflow.source import SourceError
from onelane.workflow.triggers import read_triggers

_JOB_ID = re.compile(r"(?!__)[A-Za-z_][A-Za-z0-9_-]{0,99}")
_FILTERED_EVENTS = ("push", "pull_request", "pull_request_target", "workflow_run")


class Step:
    """`id`, `uses` and `script` are as written. Read any other key, such as `env` or `shell`, with `get`."""

    __slots__ = ("get", "id", "node", "place", "script", "uses")

    def __init__(self, node: Node) -> None:
        if not isinstance(node.raw, dict):
            raise node.error("a step must be a mapping")
        self.node = node
        self.place = node.place
        self.get = node.get
        self.id = _literal(node, "id")
        self.uses = _literal(node, "uses")
        self.script = _literal(node, "run")


class Job:
    """`uses` is set where the job calls a workflow, and `callee` is then its path if it is in this repository."""

    __slots__ = (
        "_steps", "callee", "concurrency", "condition", "dependents", "environment", "get", "id", "needs", "node",
        "place", "strategy", "timeout", "uses",
    )  # fmt: skip

    def __init__(self, job_id: str, node: Node) -> None:
        if not _JOB_ID.fullmatch(job_id):
            rule = "use at most 100 letters, digits, - and _, and start with a letter or one _"
            raise SourceError(node.key_place, f"'{job_id}' cannot be a job's id: {rule}")
        if not isinstance(node.raw, dict):
            raise SourceError(node.key_place, f"job '{job_id}' must be a mapping")
        self.id = job_id
        self.node = node
        self.place = node.key_place
        self.get = node.get
        self.needs: tuple[str, ...] = ()
        self.dependents: list[str] = []
        self.condition = node.get("if")
        if self.condition:
            self.condition.condition(JOB_IF_CONTEXTS)
        self.strategy = node.get("strategy")
        self.timeout = node.get("timeout-minutes")
        self.environment = _environment_name(node.get("environment"))
        self.concurrency = Concurrency(block, JOB_CONTEXTS) if (block := node.get("concurrency")) else None
        self.uses = _literal(node, "uses")
        self.callee = self.uses[2:] if self.uses and self.uses.startswith(("./", "$/")) else None
        self._steps: list[Step] | None = None
        if self.uses is not None and "steps" in node.raw:
            raise SourceError(node["steps"].key_place, f"job '{job_id}' calls a workflow, so it cannot have 'steps'")
        if not _is_step_list(node.raw.get("steps", [])):
            self._steps = _read_steps(node["steps"])

    @property
    def steps(self) -> list[Step]:
        """The steps in order, with those of a `parallel` block in its place."""
        if self._steps is None:
            self._steps = _read_steps(self.node.get("steps"))
        return self._steps


class Workflow:
    """`name` is the value of `github.workflow`, and `file` the last part of the path."""

    __slots__ = ("concurrency", "file", "get", "jobs", "name", "node", "path", "source", "triggers")

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.file = path.rpartition("/")[2]
        node = self.node = Node.read(path, data)
        self.source = node.source
        self.get = node.get
        if not isinstance(node.raw, dict):
            raise node.error("a workflow must be a mapping with 'on' and 'jobs'")
        for key in ("on", "jobs"):
            if not node.raw.get(key):
                raise (node.get(key) or node).error(f"the workflow has no '{key}'")
        self.name = _literal(node, "name") or path
        self.triggers = read_triggers(node["on"])
        block = node.get("concurrency")
        self.concurrency = Concurrency(block, WORKFLOW_CONTEXTS) if block else None
        self.jobs = {job_id: Job(job_id, each) for job_id, each in node["jobs"].mapping("'jobs'").items()}
        _link_needs(self.jobs)
        _refuse_cycles(self.jobs)

    def verify_filters(self) -> None:
        """GitHub's parser lets a filter stand beside its `-ignore` twin, and the run then fails."""
        for trigger in self.triggers.values():
            for kind in trigger.filters:
                if f"{kind}-ignore" in trigger.filters and trigger.event in _FILTERED_EVENTS:
                    problem = f"'{trigger.event}' cannot have both '{kind}' and '{kind}-ignore'"
                    raise SourceError(trigger.place, f"{problem}: put the exceptions in '{kind}', each after a !")

    @property
    def blocks(self) -> list[Concurrency]:
        """Every `concurrency` block of the file."""
        return [*filter(None, (self.concurrency, *(job.concurrency for job in self.jobs.values())))]


def _literal(node: Node, key: str) -> str | None:
    value = node.raw.get(key)
    return value if value is None or type(value) is str else node[key].literal(f"'{key}'")


def _environment_name(node: Node | None) -> Node | None:
    return node.get("name") if node and isinstance(node.raw, dict) else node


def _is_step_list(raw: object) -> bool:
    """Whether reading these steps cannot fail, so that it can wait until someone wants them."""
    return isinstance(raw, list) and all(
        isinstance(step, dict)
        and "parallel" not in step
        and type(step.get("id", "")) is type(step.get("uses", "")) is type(step.get("run", "")) is str
        for step in raw
    )


def _read_steps(node: Node | None) -> list[Step]:
    if node and node.raw is not None and not isinstance(node.raw, list):
        raise node.error("'steps' must be a list")
    steps = []
    for item in node.items() if node else ():
        steps += _read_steps(block) if (block := item.get("parallel")) else [Step(item)]
    return steps


def _link_needs(jobs: dict[str, Job]) -> None:
    by_lower_id = {job_id.lower(): job for job_id, job in jobs.items()}
    for job in jobs.values():
        needs = {}
        for item in job.node["needs"].items() if "needs" in job.node.raw else ():
            name = item.literal("an entry of 'needs'")
            if name.lower() not in by_lower_id:
                raise item.error(f"job '{job.id}' needs '{name}', and there is no such job{suggestion(name, jobs)}")
            needs[by_lower_id[name.lower()].id] = True
        job.needs = tuple(needs)
        for need in needs:
            jobs[need].dependents.append(job.id)


def _refuse_cycles(jobs: dict[str, Job]) -> None:
    blocked = {job.id: len(job.needs) for job in jobs.values()}
    free = [job_id for job_id, count in blocked.items() if not count]
    for job_id in free:
        del blocked[job_id]
        for dependent in jobs[job_id].dependents:
            blocked[dependent] -= 1
            if not blocked[dependent]:
                free.append(dependent)
    if not blocked:
        return
    trail: dict[str, int] = {}
    job_id = next(iter(blocked))
    while job_id not in trail:
        trail[job_id] = len(trail)
        job_id = next(need for need in jobs[job_id].needs if need in blocked)
    cycle = " needs ".join([*list(trail)[trail[job_id] :], job_id])
    raise jobs[job_id].node["needs"].error(f"the jobs wait for each other in a cycle: {cycle}")

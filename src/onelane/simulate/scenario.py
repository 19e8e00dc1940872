"""A scenario, checked against the repository: every key, file and job that it names must exist."""

from __future__ import annotations

import re

from onelane.durations import parse_duration
from onelane.errors import InputError
from onelane.text import suggestion
from onelane.workflow.payload_keys import ACTIVITY_TYPES
from onelane.workflow.payloads import EVENTS, EVENTS_WITH_OWN_REF
from onelane.workflow.progress import CONCLUSIONS
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from onelane.workflow.model import Job, Workflow
    from onelane.workflow.node import Node
    from onelane.workflow.project import Project

STATUSES = (*CONCLUSIONS, "none", "pending", "waiting")
VERBS = ("cancel", "force-cancel", "rerun", "approve", "reject")

_SCRIPT_KEYS = ("durations", "fail", "outputs", "dispatches")
_TOP_KEYS = ("events", "expect", "never-overlap", "workflows", "vars", "description", *_SCRIPT_KEYS)
_TEXT_KEYS = ("ref", "tag", "action", "head", "base", "label", "actor", "commit", "cron")
_EVENT_KEYS = ("id", "at", "on", "workflow", "number", "fork", "merged", "inputs", "payload", "paths")
_APPLIES_TO: dict[str, str | tuple[str, ...]] = {
    **dict.fromkeys(("ref", "tag"), ("push", "release", "delete", "merge_group", "workflow_run", *EVENTS_WITH_OWN_REF)),
    **dict.fromkeys(("head", "fork", "merged"), "pull_request"),
    "base": ("pull_request", "merge_group"),
    "paths": ("pull_request", "push"),
    "inputs": ("workflow_dispatch", "workflow_call"),
    "cron": "schedule",
}
# A leg's values may have brackets and slashes of their own, so it ends only where the name does or a job's id follows.
_LEG = re.compile(r" \(.{1,100}?\)(?=$|/[\w-]+(?:$|/| \())", re.DOTALL)


class Script:
    """How jobs behave, by any name of the job. What an event says goes before what the whole scenario says."""

    def __init__(self, members: dict[str, Node], scenario: Scenario, under: Script | None) -> None:
        self.under = under

        def by_job(key: str) -> dict[str, Node]:
            nodes = members[key].mapping(f"'{key}'") if key in members else {}
            for name, node in nodes.items():
                jobs = scenario.jobs_named(name, node.key())
                if key == "outputs" and all(job.callee for job in jobs):
                    raise node.key().error(f"'{name}' calls a workflow: give the outputs of the job inside it")
            return nodes

        self.durations = {name: _seconds(node) for name, node in by_job("durations").items()}
        self.outputs = {name: _texts(node, "a job's outputs") for name, node in by_job("outputs").items()}
        self.dispatches = {name: Dispatch(node, scenario) for name, node in by_job("dispatches").items()}
        failing = members["fail"].items() if "fail" in members else []
        for node in failing:
            scenario.jobs_named(_text(node), node)
        self.fail: set[str] = {*map(_text, failing)} if "fail" in members or not under else under.fail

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
        self.ref = _text(members["ref"]) if "ref" in members else None
        self.inputs = _texts(members.get("inputs"), "'inputs'")
        self.wait = _flag(members["wait"]) if "wait" in members else True


class Happening:
    """One entry of `events`: an event (`name`), or what a person does (`verb`) to a run (`target`)."""

    def __init__(self, node: Node, position: int, scenario: Scenario) -> None:
        self.node = node
        self.verb = next((verb for verb in VERBS if node.get(verb)), None)
        extra = _SCRIPT_KEYS if self.verb == "rerun" else ()
        keys = (
            ("id", "at", "actor", self.verb, *extra)
            if self.verb
            else (*_EVENT_KEYS, *_TEXT_KEYS, *_SCRIPT_KEYS, *VERBS)
        )
        members = self.members = node.mapping(f"'{self.verb}'" if self.verb else "an event", keys)
        self.id = _text(members["id"]) if "id" in members else str(position)
        if not self.id or "/" in self.id:
            raise members["id"].error("an id cannot be empty or contain /")
        self.at = _seconds(members["at"]) if "at" in members else 0.0
        self.texts = {key: _text(members[key]) for key in _TEXT_KEYS if key in members}
        self.target: Target | None = None
        self.script = Script(members, scenario, scenario.script)
        if not self.verb:
            self._read_event(members, scenario)

    def _read_event(self, members: dict[str, Node], scenario: Scenario) -> None:
        if "on" not in members:
            raise self.node.error(f"an event needs 'on', or one of {', '.join(VERBS)}")
        self.name = _text(members["on"])
        if self.name not in EVENTS:
            raise members["on"].error(f"there is no event '{self.name}'{suggestion(self.name, EVENTS)}")
        self._verify_action(scenario)
        if "ref" in members and "tag" in members:
            raise members["tag"].error("give 'ref' or 'tag', not both")
        self.workflow = scenario.triggered(members["workflow"], self.name) if "workflow" in members else None
        if self.workflow is None and self.name in ("workflow_dispatch", "workflow_call"):
            candidates = scenario.listeners(self.name)
            if len(candidates) != 1:
                choice = ", ".join(each.file for each in candidates[:8]) or f"none has '{self.name}'"
                raise self.node.error(f"say which 'workflow' is meant: {choice}")
            self.workflow = candidates[0]
        self.number = members["number"].raw if "number" in members else 1
        if type(self.number) is not int or self.number < 1:
            raise members["number"].error("'number' must be a whole number from 1")
        fork = members.get("fork")
        self.fork = None if fork is None else fork.raw if isinstance(fork.raw, str) else _flag(fork)
        self.merged = "merged" in members and _flag(members["merged"])
        self.inputs = _texts(members.get("inputs"), "'inputs'")
        self.paths = [*map(_text, members["paths"].items())] if "paths" in members else None
        payload = members["payload"].mapping("'payload'") if "payload" in members else {}
        self.payload = {key: node.plain() for key, node in payload.items()}

    def _verify_action(self, scenario: Scenario) -> None:
        """A type that a workflow lists passes too, since GitHub adds new ones."""
        action, known = self.texts.get("action"), ACTIVITY_TYPES.get(self.name)
        if action is None or known is None or action in known:
            return
        if not any(action in each.triggers[self.name].types for each in scenario.listeners(self.name)):
            raise self.members["action"].error(f"'{self.name}' has no action '{action}'{suggestion(action, known)}")

    @property
    def idle_keys(self) -> list[str]:
        """The keys that say nothing about this kind of event."""
        return [key for key in self.members if not self.name.startswith(_APPLIES_TO.get(key, ""))]


class Target:
    """`event/file` or `event/file/job`. `run` is the key of the run, and `job` the rest."""

    def __init__(self, node: Node, scenario: Scenario) -> None:
        self.text = _text(node)
        event_id, file, self.job = [*self.text.split("/", 2), "", ""][:3]
        if not file:
            raise node.error(f"'{self.text}' must be EVENT/FILE or EVENT/FILE/JOB")
        if event_id not in scenario.ids:
            raise node.error(f"no event has the id '{event_id}'{suggestion(event_id, scenario.ids)}")
        file, _, ordinal = file.partition("#")
        workflow = self.workflow = scenario.workflow(file, node)
        self.run = f"{event_id}/{workflow.file}" + (f"#{ordinal}" if ordinal else "")
        if self.job:
            scenario.jobs_named(f"{workflow.file}/{self.job}", node)


class Expectation:
    """`times` has those of `started` and `ended` that are given; None stands for never."""

    def __init__(self, node: Node, scenario: Scenario) -> None:
        self.place = node.key_place
        self.target = Target(node.key(), scenario)
        keys = ("conclusion", "started", "ended")
        members = node.mapping("an expectation", keys) if isinstance(node.raw, dict) else {"conclusion": node}
        if not members:
            raise node.error("this expects nothing: give a conclusion, 'started' or 'ended'")
        status = members.pop("conclusion", None)
        self.status = _text(status) if status else None
        if status and self.status not in STATUSES:
            hint = suggestion(self.status or "", STATUSES) or f": choose {', '.join(STATUSES)}"
            raise status.error(f"'{self.status}' is no conclusion{hint}")
        self.times = {key: None if time.raw in (None, "never") else _seconds(time) for key, time in members.items()}


class Scenario:
    def __init__(self, node: Node, project: Project) -> None:
        self.project = project
        self.place = node.place
        self.leg_names: dict[str, Node] = {}  # Only a simulation can show whether these matrix legs exist.
        members = node.mapping("a scenario", _TOP_KEYS)
        if "events" not in members or not isinstance(members["events"].raw, list) or not members["events"].raw:
            raise members.get("events", node).error("a scenario needs a list of 'events'")
        chosen = (
            [self.workflow(_text(each), each) for each in members["workflows"].items()]
            if "workflows" in members
            else None
        )
        self.only = chosen and sorted({*chosen}, key=lambda workflow: workflow.path)
        self.description = _text(members["description"]) if "description" in members else ""
        self.vars = _texts(members.get("vars"), "'vars'")
        self.script = Script(members, self, None)
        self.happenings = [Happening(each, index, self) for index, each in enumerate(members["events"].items(), 1)]
        self.ids: dict[str, Happening] = {}
        for each in self.happenings:
            if self.ids.setdefault(each.id, each) is not each:
                raise each.members.get("id", each.node).error(f"two events have the id '{each.id}'")
        for each in self.happenings:
            each.target = Target(each.members[each.verb], self) if each.verb else None
        expected = members["expect"].mapping("'expect'") if "expect" in members else {}
        self.expectations = [Expectation(each, self) for each in expected.values()]
        self.exclusions = self._exclusions(members["never-overlap"]) if "never-overlap" in members else []

    def _exclusions(self, node: Node) -> list[tuple[Node, list[str]]]:
        sets = node.items() if any(isinstance(each.raw, list) for each in node.items()) else [node]
        for name in (name for each in sets for name in each.items()):
            self.jobs_named(_text(name), name)
        return [(each, [*map(_text, each.items())]) for each in sets if each.raw]

    def listeners(self, event: str) -> list[Workflow]:
        """The simulated workflows that have this trigger."""
        if self.only is None:
            return self.project.by_event.get(event, [])
        return [workflow for workflow in self.only if event in workflow.triggers]

    def workflow(self, name: str, node: Node) -> Workflow:
        try:
            return self.project.find(name)
        except SourceError:
            raise
        except InputError as error:
            raise node.error(str(error)) from None

    def triggered(self, node: Node, event: str) -> Workflow:
        workflow = self.workflow(_text(node), node)
        if event not in workflow.triggers:
            raise node.error(f"{workflow.file} has no '{event}' trigger, only {', '.join(workflow.triggers)}")
        return workflow

    def jobs_named(self, name: str, node: Node) -> list[Job]:
        """A name is `[FILE/][CALLER/]JOB`, or a FILE for all its jobs. A JOB may name a leg: `test (linux)`."""
        if " (" in name:
            self.leg_names.setdefault(name, node)
        first, *rest = _LEG.sub("", name).split("/")
        if "." in first:
            jobs, known = [], [self.workflow(first, node)]
        elif first in self.project.by_job_id:
            jobs = self.project.by_job_id[first]
            known = [*filter(None, map(self.project.callee, jobs))] if rest else []
        else:
            broken = "".join(f"; it may be in a broken one: {error}" for error in [*self.project.errors.values()][:1])
            raise node.error(f"no workflow has a job '{first}'{suggestion(first, self.project.by_job_id)}{broken}")
        for job_id in rest:
            jobs = [workflow.jobs[job_id] for workflow in known if job_id in workflow.jobs]
            if not jobs:
                hint = suggestion(job_id, (each for workflow in known for each in workflow.jobs))
                raise node.error(f"{known[0].file if known else 'the job before it'} has no job '{job_id}'{hint}")
            known = [self.project.workflows[job.callee] for job in jobs if job.callee in self.project.workflows]
        return jobs or [*known[0].jobs.values()]


def _text(node: Node) -> str:
    """A scalar as it was spelt, so that the tag 1.10 does not become 1.1."""
    if type(node.raw) in (int, float) and node.place.line <= len(node.source.lines):
        line = node.source.lines[node.place.line - 1]
        if spelt := re.match(r"[-+.0-9][-+.\w]*", line[node.place.column - 1 :]):
            return spelt[0]
    return node.literal("this")


def _texts(node: Node | None, what: str) -> dict[str, Any]:
    return {key: _text(each) for key, each in node.mapping(what).items()} if node else {}


def _flag(node: Node) -> bool:
    if not isinstance(node.raw, bool):
        raise node.error("this must be true or false")
    return node.raw


def _seconds(node: Node) -> float:
    text = _text(node)
    try:
        return parse_duration(text)
    except InputError as error:
        raise node.error(str(error)) from None

"""A scenario, checked against the repository: every key, file and job that it names must exist."""

from __future__ import annotations

import re

from onelane.durations import format_duration
from onelane.errors import InputError
from onelane.simulate.scalars import read_flag, read_seconds, read_text, read_texts
from onelane.simulate.script import SCRIPT_KEYS, Script
from onelane.text import suggestion
from onelane.workflow.payload_keys import ACTIVITY_TYPES
from onelane.workflow.payloads import EVENTS, EVENTS_WITH_OWN_REF
from onelane.workflow.progress import CONCLUSIONS
from onelane.workflow.project import ENDINGS
from onelane.workflow.source import SourceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.workflow.model import Job, Workflow
    from onelane.workflow.node import Node
    from onelane.workflow.project import Project

STATUSES = (*CONCLUSIONS, "none", "pending", "waiting")
VERBS = ("cancel", "force-cancel", "rerun", "approve", "reject")

_TOP_KEYS = ("events", "expect", "never-overlap", "workflows", "vars", "repository", "description", *SCRIPT_KEYS)
_TEXT_KEYS = ("ref", "tag", "action", "head", "base", "label", "actor", "commit", "cron")
_EVENT_KEYS = ("id", "at", "on", "workflow", "number", "fork", "merged", "inputs", "payload", "paths")
_OTHER_WORDS = {"branch": "ref", "branches": "ref", "event": "on", "pr": "number", "sha": "commit", "time": "at"}
_APPLIES_TO: dict[str, str | tuple[str, ...]] = {
    **dict.fromkeys(("ref", "tag"), ("push", "release", "delete", "merge_group", "workflow_run", *EVENTS_WITH_OWN_REF)),
    **dict.fromkeys(("head", "fork", "merged"), "pull_request"),
    "base": ("pull_request", "merge_group"),
    "paths": ("pull_request", "push"),
    "inputs": ("workflow_dispatch", "workflow_call"),
    "cron": "schedule",
    **dict.fromkeys(("number", "label"), ("pull_request", "issue", "discussion", "merge_group")),
    "action": (*(name for name, (usual, _) in EVENTS.items() if usual), "repository_dispatch"),
}
# A leg's values may have brackets and slashes of their own, so it ends only where the name does or a job's id follows.
_LEG = re.compile(r" \(.{1,100}?\)(?=$|/[\w-]+(?:$|/| \())", re.DOTALL)


class Happening:
    """One entry of `events`: an event (`name`), or what a person does (`verb`) to a run (`target`)."""

    def __init__(self, node: Node, position: int, scenario: Scenario) -> None:
        self.node = node
        self.verb = next((verb for verb in VERBS if node.get(verb)), None)
        extra = SCRIPT_KEYS if self.verb == "rerun" else ()
        keys = (
            ("id", "at", "actor", self.verb, *extra) if self.verb else (*_EVENT_KEYS, *_TEXT_KEYS, *SCRIPT_KEYS, *VERBS)
        )
        for key, meant in _OTHER_WORDS.items():
            if not self.verb and (member := node.get(key)):
                raise member.key().error(f"an event has no key '{key}'; did you mean '{meant}'?")
        members = self.members = node.mapping(f"'{self.verb}'" if self.verb else "an event", keys)
        self.id = read_text(members["id"]) if "id" in members else str(position)
        if not self.id or "/" in self.id:
            raise members["id"].error("an id cannot be empty or contain /")
        self.at = read_seconds(members["at"]) if "at" in members else 0.0
        self.texts = {key: read_text(members[key]) for key in _TEXT_KEYS if key in members}
        self.target: Target | None = None
        self.script = Script(members, scenario, scenario.script)
        if not self.verb:
            self._read_event(members, scenario)

    def _read_event(self, members: dict[str, Node], scenario: Scenario) -> None:
        if "on" not in members:
            raise self.node.error(f"an event needs 'on', or one of {', '.join(VERBS)}")
        self.name = read_text(members["on"])
        if self.name not in EVENTS:
            raise members["on"].error(f"there is no event '{self.name}'{suggestion(self.name, EVENTS)}")
        self._verify_action(scenario)
        for key in ("ref", "tag", "head", "base"):
            if self.texts.get(key) == "":
                raise members[key].error(f"'{key}' cannot be empty")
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
        self.fork = None if fork is None else fork.raw if isinstance(fork.raw, str) else read_flag(fork)
        self.merged = "merged" in members and read_flag(members["merged"])
        self.inputs = read_texts(members.get("inputs"), "'inputs'")
        self.paths = [*map(read_text, members["paths"].items())] if "paths" in members else None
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
    def act(self) -> str:
        """What a person does, in words."""
        return f"{self.verb} {self.target and self.target.text} at {format_duration(self.at)}"

    @property
    def idle_keys(self) -> list[str]:
        """The keys that say nothing about this kind of event."""
        return [key for key in self.members if not self.name.startswith(_APPLIES_TO.get(key, ""))]


class Target:
    """`event/file` or `event/file/job`. `run` is the key of the run, and `job` the rest."""

    def __init__(self, node: Node, scenario: Scenario) -> None:
        self.text = read_text(node)
        event_id, file, self.job = [*self.text.split("/", 2), "", ""][:3]
        if not file:
            raise node.error(f"'{self.text}' must be EVENT/FILE or EVENT/FILE/JOB")
        if event_id not in scenario.ids:
            raise node.error(f"no event has the id '{event_id}'{suggestion(event_id, scenario.ids)}")
        if (verb := scenario.ids[event_id].verb) not in (None, "rerun"):
            raise node.error(f"'{event_id}' is the id of a '{verb}', which has no runs: use the event's id")
        file, mark, ordinal = (file, "", "") if file.endswith(ENDINGS) or "#" not in file else file.rpartition("#")
        if mark and not re.fullmatch("[2-9]|[1-9][0-9]+", ordinal):
            raise node.error(f"an event's first run of a file is {event_id}/{file}, and later ones end in #2, #3, ...")
        self.event_id = event_id
        workflow = self.workflow = scenario.workflow(file, node)
        self.first_run = f"{event_id}/{workflow.file}"
        self.run = self.first_run + mark + ordinal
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
        self.status = read_text(status) if status else None
        if status and self.status not in STATUSES:
            hint = suggestion(self.status or "", STATUSES) or f": choose {', '.join(STATUSES)}"
            raise status.error(f"'{self.status}' is no conclusion{hint}")
        self.times = {key: None if time.raw in (None, "never") else read_seconds(time) for key, time in members.items()}


class Scenario:
    def __init__(self, node: Node, project: Project) -> None:
        self.project = project
        self.place = node.place
        # Only a simulation can show whether a matrix leg exists. Each has its place, and its job's name.
        self.leg_names: dict[str, tuple[Node, str]] = {}
        self.dispatched: set[Workflow] = set()  # What jobs may start, whatever `workflows` says.
        if node.get("jobs") and not node.get("events"):
            raise node.error(
                "this is a workflow, not a scenario; a scenario lists events, as in 'events: [{on: push}]'"
            )
        members = node.mapping("a scenario", _TOP_KEYS)
        if "events" not in members or not isinstance(members["events"].raw, list) or not members["events"].raw:
            raise members.get("events", node).error("a scenario needs a list of 'events'")
        chosen = (
            [self.workflow(read_text(each), each) for each in members["workflows"].items()]
            if "workflows" in members
            else None
        )
        self.only = chosen and sorted({*chosen}, key=lambda workflow: workflow.path)
        self.description = read_text(members["description"]) if "description" in members else ""
        self.repository = read_text(members["repository"]) if "repository" in members else None
        if self.repository is not None and not re.fullmatch(r"[\w.-]+/[\w.-]+", self.repository):
            raise members["repository"].error("'repository' must be OWNER/NAME")
        self.vars = read_texts(members.get("vars"), "'vars'")
        if self.vars:
            self._verify_vars(members["vars"])
        self.script = Script(members, self, None)
        self.happenings = [Happening(each, index, self) for index, each in enumerate(members["events"].items(), 1)]
        self.ids: dict[str, Happening] = {}
        for each in self.happenings:
            if self.ids.setdefault(each.id, each) is not each:
                raise each.members.get("id", each.node).error(f"two events have the id '{each.id}'")
        for each in self.happenings:
            target = each.target = Target(each.members[each.verb], self) if each.verb else None
            if target and target.job and each.verb not in ("approve", "reject"):
                raise each.node.error(f"'{each.verb}' takes a whole run: write {target.run}")
        expected = members["expect"].mapping("'expect'") if "expect" in members else {}
        self.expectations = [Expectation(each, self) for each in expected.values()]
        self.exclusions = self._exclusions(members["never-overlap"]) if "never-overlap" in members else []

    def _exclusions(self, node: Node) -> list[tuple[Node, list[str]]]:
        sets = node.items() if any(isinstance(each.raw, list) for each in node.items()) else [node]
        for each in sets:
            if not each.items():
                raise each.error("this expects nothing: list the jobs or files that must never overlap")
            for name in each.items():
                self.jobs_named(read_text(name), name)
        return [(each, [*map(read_text, each.items())]) for each in sets]

    def _verify_vars(self, node: Node) -> None:
        text = "\n".join(source.text for source in self.project.sources.values())
        if re.search(r"\bvars *\[|\( *vars *\)", text, re.IGNORECASE):
            return  # A computed name may be any.
        read = {name.upper() for name in re.findall(r"\bvars\.([\w-]+)", text, re.IGNORECASE)}
        for name, value in node.mapping("'vars'").items():
            if name.upper() not in read:
                raise value.key().error(f"no workflow reads the variable '{name}'{suggestion(name.upper(), read)}")

    @property
    def is_test(self) -> bool:
        return bool(self.expectations or self.exclusions)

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
        workflow = self.workflow(read_text(node), node)
        if event not in workflow.triggers:
            raise node.error(f"{workflow.file} has no '{event}' trigger, only {', '.join(workflow.triggers)}")
        return workflow

    def jobs_named(self, name: str, node: Node) -> list[Job]:
        """A name is `[FILE/][CALLER/]JOB`, or a FILE for all its jobs. A JOB may name a leg: `test (linux)`."""
        file = name.partition("/")[0]
        cut = len(file) if file.endswith(ENDINGS) else 0  # A file's name may have brackets too.
        plain = name[:cut] + _LEG.sub("", name[cut:])
        if plain != name:
            self.leg_names.setdefault(name, (node, name[:cut] + name[cut:].partition(" (")[0]))
        first, *rest = plain.split("/")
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

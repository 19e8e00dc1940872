"""The ordinary events that a workflow's triggers allow, each written as an event of a scenario."""

from __future__ import annotations

import re
from functools import cached_property
from zlib import crc32

from onelane.workflow.filters import example
from onelane.workflow.payloads import EVENTS, EventFacts, make_event

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from onelane.workflow.events import Event
    from onelane.workflow.model import Workflow
    from onelane.workflow.project import Project
    from onelane.workflow.triggers import Input, Trigger

    Spec = dict[str, Any]

PULL_REQUEST, BRANCH, TAG, QUEUE, TOPIC = "pull request", "branch", "tag", "queue entry", "topic"

_NUMBERS = (41, 42)
_VARIANTS_MAX = 3
_INPUTS_MAX = 6
_PUSHES = ("synchronize", "opened", "reopened")
_ORDINARY_LABEL, _ORDINARY_COMMENT = "good first issue", "Thanks!"
_TRUNKS = ("main", "master")


class Occasion:
    """`subject` is what the event is about, as a kind and a name: events about one subject supersede each other.

    | moves | it brings a new commit to its subject |
    | repeats | it is ordinary for the same to happen again while the first run is at work |
    | closes | it ends its subject, or sets it aside |
    | rare | the files do not show that it ever happens, so it is the ground for a note at most |
    """

    def __init__(self, project: Project, spec: Spec, words: str, subject: tuple[str, object], traits: str) -> None:
        self.project = project
        self.spec = spec
        self.on: str = spec["on"]
        self.words = words
        self.subject = subject
        self.kind = subject[0]
        self.inputs: dict[str, str] = spec.get("inputs", {})
        self.manual = self.on == "workflow_dispatch"
        self.moves, self.repeats, self.closes, self.rare = (t in traits for t in ("moves", "repeats", "closes", "rare"))
        self.serial = 1

    @property
    def run_words(self) -> str:
        return self.words if " run" in self.words[:16] else f"the run for {self.words}"

    @property
    def twice(self) -> str:
        """The words for two of them."""
        plural = re.sub(
            r"\b(?:(push|success)|run|event|start|failure)\b",
            lambda m: m[0] + ("es" if m[1] else "s"),
            self.words,
            count=1,
        )
        return f"two {plural.partition(' ')[2]}"

    @cached_property
    def again(self) -> Occasion:
        """The same once more, on a new commit if it brings one."""
        traits = " ".join(name for name in ("moves", "repeats", "closes", "rare") if getattr(self, name))
        second = Occasion(self.project, self.spec, re.sub(r"^an? ", "another ", self.words), self.subject, traits)
        second.serial = 2
        return second

    @cached_property
    def event(self) -> Event:
        spec, project = self.spec, self.project
        own = _commit(self.subject, self.serial if self.moves else 1)
        at_own_commit = self.on in ("push", "release", "merge_group", "create") or "ref" in spec
        at_own_commit |= self.on.startswith("pull_request") and self.on != "pull_request_target"
        facts = EventFacts(
            self.on,
            repo=project.repo,
            default_branch=project.settings.default_branch,
            sha=own if at_own_commit and self.on != "workflow_run" else _commit("tip"),
            head_sha=own,
            before=_commit(self.subject, self.serial - 1),
            base_sha=_commit("tip"),
            ref=f"refs/tags/{spec['tag']}" if "tag" in spec else spec.get("ref"),
            serial=crc32(self.words.encode(errors="replace")),
            partial=True,
            **{
                key: spec[key]
                for key in ("action", "number", "head", "base", "fork", "merged", "inputs")
                if key in spec
            },
        )
        return make_event(facts, {**({"schedule": spec["cron"]} if "cron" in spec else {}), **spec.get("payload", {})})


def _commit(*identity: object) -> str:
    return f"{crc32(ascii(identity).encode()):08x}" * 5


class Occasions:
    """Workflows with like triggers get the very same occasions, so that one event can start several."""

    def __init__(self, project: Project, *, rare: bool) -> None:
        self.project = project
        self.rare = rare
        self.trunk = project.settings.default_branch
        self._made: dict[str, Occasion] = {}
        self._called = {job.callee for workflow in project.workflows.values() for job in workflow.jobs.values()}

    def of(self, workflow: Workflow) -> list[Occasion]:
        makers = {
            "push": self._pushes, "pull_request": self._pull_requests, "pull_request_target": self._pull_requests,
            "pull_request_review": self._reviews, "pull_request_review_comment": self._reviews,
            "issue_comment": self._reviews, "issues": self._topics, "discussion": self._topics,
            "discussion_comment": self._topics, "merge_group": self._merge_groups, "release": self._releases,
            "schedule": self._schedules, "workflow_dispatch": self._dispatches, "workflow_call": self._calls,
            "workflow_run": self._upstream_runs, "create": self._ref_events, "delete": self._ref_events,
        }  # fmt: skip
        triggers = [trigger for name, trigger in workflow.triggers.items() if name in EVENTS]
        found = (each for trigger in triggers for each in makers.get(trigger.event, self._others)(workflow, trigger))
        wanted = (each for each in dict.fromkeys(found) if self.rare or not each.rare)
        return [each for each in wanted if each.event.objection(workflow) is None]

    def _make(self, on: str, words: str, subject: tuple[str, object], traits: str = "", **spec: Any) -> Occasion:
        key = f"{on} {words} {traits} {spec}"
        if key not in self._made:
            self._made[key] = Occasion(self.project, {"on": on, **spec}, words, subject, traits)
        return self._made[key]

    def _branches(self, trigger: Trigger) -> list[str]:
        """The default branch first. Of `main` and `master`, a repository has one."""
        patterns = [each for each in trigger.filters.get("branches", ("**",)) if not each.startswith("!")]
        names = [self.trunk, *("feature" if set(each) == {"*"} else example(each) for each in patterns)]
        allowed = [name for name in dict.fromkeys(names) if name and trigger.allows("branches", name)]
        return [name for index, name in enumerate(allowed) if not (index and name in _TRUNKS and allowed[0] in _TRUNKS)]

    def _pushes(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        named = _literals(workflow, "github.ref_name") + _literals(workflow, "github.ref", "refs/heads/")
        branches = self._branches(trigger)[:_VARIANTS_MAX]
        for branch in branches + [name for name in named if name not in _TRUNKS and "feature" in branches]:
            if not branch.startswith("gh-readonly-queue/"):
                subject = BRANCH, self.trunk if branch in _TRUNKS and self.trunk in _TRUNKS else branch
                yield self._make("push", f"a push to {branch}", subject, "moves repeats", ref=branch)
        patterns = [each for each in trigger.filters.get("tags", ("*",)) if not each.startswith("!")]
        for pattern in patterns[:2]:
            for number in "12":
                tag = f"v{number}.0.0" if set(pattern) == {"*"} or pattern == "v*" else example(pattern, number)
                yield self._make("push", f"a push of the tag {tag}", (TAG, tag), tag=tag)
        if "merge_group" in workflow.triggers:
            ref = f"gh-readonly-queue/{self.trunk}/pr-{_NUMBERS[0]}"
            yield self._make("push", f"the merge queue's push for #{_NUMBERS[0]}", (QUEUE, _NUMBERS[0]), ref=ref)

    def _merge_groups(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        for base in self._branches(trigger)[:1]:
            for number in _NUMBERS:
                spec: Spec = {"ref": f"gh-readonly-queue/{base}/pr-{number}", "base": base}
                if number != _NUMBERS[0]:  # An entry is built on the one before it.
                    spec["payload"] = {"merge_group": {"base_sha": _commit((QUEUE, _NUMBERS[0]), 1)}}
                yield self._make("merge_group", f"the merge queue's check of #{number}", (QUEUE, number), **spec)

    def _pull_requests(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        bases = self._branches(trigger)
        base = {"base": bases[0]} if bases and bases[0] != self.trunk else {}
        actions = sorted(trigger.types, key=lambda action: action != "synchronize")
        if "event.action" not in workflow.source.text:  # Then all that only start the same jobs are alike.
            alike = [action for action in actions if action not in ("closed", "labeled")]
            actions = [action for action in actions if action not in alike[1:]]

        def make(action: str, words: str, traits: str, number: int, **spec: Any) -> Occasion:
            spec = {"action": action, "number": number, **base, **spec}
            return self._make(trigger.event, words.replace("#N", f"#{number}"), (PULL_REQUEST, number), traits, **spec)

        for action in actions:
            for number in _NUMBERS if action in (actions[0], "closed") else _NUMBERS[:1]:
                for words, traits, spec in _activities(workflow, action, "pull request #N"):
                    yield make(action, words, traits, number, **spec)
        action = actions[0]
        words, traits, spec = next(_activities(workflow, action, "pull request #N"))
        heads = _literals(workflow, "github.head_ref") + _literals(workflow, "pull_request.head.ref")
        for number, head in enumerate(heads, _NUMBERS[-1] + 1):
            yield make(action, f"{words} from {head}", traits, number, head=head, **spec)
        for number in (91, 92) if self.rare and action != "closed" else ():
            yield make(
                action, f"{words} from a fork's {self.trunk}", "rare", number, head=self.trunk, fork=True, **spec
            )

    def _reviews(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        """Comments and reviews, on a pull request."""
        key = "review" if trigger.event == "pull_request_review" else "comment"
        action = {"action": trigger.types[0]} if trigger.types else {}
        variants: list[tuple[str, Spec]] = [(f"a {key}", {})]
        if f"{key}.body" in workflow.source.text:
            commands = _literals(workflow, f"{key}.body")
            variants = [(f"a {key} '{body}'", {"body": body}) for body in commands] or variants
            variants.append((f"an ordinary {key}", {"body": _ORDINARY_COMMENT}))
        elif states := _literals(workflow, "review.state") if key == "review" else []:
            variants = [(f"a review ({state})", {"state": state}) for state in dict.fromkeys([*states, "commented"])]
        for index, (words, fields) in enumerate(variants):
            for number in _NUMBERS[: 1 if index else 2]:
                spec = {**action, "number": number, **({"payload": {key: fields}} if fields else {})}
                yield self._make(trigger.event, f"{words} on pull request #{number}", (PULL_REQUEST, number), **spec)

    def _topics(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        noun = "issue" if trigger.event == "issues" else "discussion"
        for index, action in enumerate((trigger.types or (EVENTS[trigger.event][0] or "",))[:_VARIANTS_MAX]):
            for number in (51, 52)[: 1 if index else 2]:
                for words, traits, spec in _activities(workflow, action, f"{noun} #{number}"):
                    traits_here = traits.replace("moves", "")
                    yield self._make(
                        trigger.event, words, (TOPIC, number), traits_here, action=action, number=number, **spec
                    )

    def _releases(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        action = "published" if "published" in (trigger.types or ["published"]) else trigger.types[0]
        for tag in ("v1.0.0", "v2.0.0"):
            yield self._make("release", f"the release {tag}", (TAG, tag), action=action, tag=tag)

    def _ref_events(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        for branch in ("feature-1", "feature-2"):
            words = f"the {trigger.event[:-1]}ion of the branch {branch}"
            yield self._make(trigger.event, words, (TOPIC, branch), ref=branch)

    def _schedules(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        for cron in trigger.crons[: _VARIANTS_MAX if "event.schedule" in workflow.source.text else 1]:
            traits = "repeats" if cron.split()[1:2] == ["*"] else ""  # Hourly, or more often.
            yield self._make("schedule", f"a scheduled run ({cron})", (BRANCH, self.trunk), traits, cron=cron)

    def _dispatches(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        values = {name: _values(workflow, declared) for name, declared in trigger.inputs.items()}
        usual = {name: each[0] for name, each in values.items() if each and _must_be_given(trigger.inputs[name])}
        varied = [name for name, each in values.items() if each[1:]][:_INPUTS_MAX]
        for inputs in [usual, *({**usual, name: value} for name in varied for value in values[name][1:])]:
            given = ", ".join(f"{name}={value}" for name, value in inputs.items())
            words, spec = (f"a manual run with {given}", {"inputs": inputs}) if inputs else ("a manual run", {})
            yield self._make(trigger.event, words, (BRANCH, self.trunk), "repeats", **spec)
        if self.rare:
            spec = {"ref": "feature", **({"inputs": usual} if usual else {})}
            yield self._make(trigger.event, "a manual run on the branch feature", (BRANCH, "feature"), "rare", **spec)

    def _calls(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        """A workflow that only other repositories call is judged by itself."""
        if workflow.path not in self._called and len(workflow.triggers) == 1:
            required = [each for each in trigger.inputs.values() if each.required and _values(workflow, each)]
            inputs = {each.name: _values(workflow, each)[0] for each in required}
            yield self._make("workflow_call", "a call", (BRANCH, self.trunk), "repeats", inputs=inputs)

    def _upstream_runs(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        action = "completed" if "completed" in (trigger.types or ["completed"]) else trigger.types[0]
        for upstream in self._followed(trigger)[:2]:
            events = [name for name in upstream.triggers if name != "workflow_call"]
            own = next((name for name in events if name in ("pull_request", "pull_request_target")), None)
            other = next((name for name in ("push", *events) if name in events and not name.startswith("pull_")), None)
            subjects: list[tuple[str, str, tuple[str, object], Spec]] = []
            if other and not (other == "push" and not self._pushed_to_trunk(upstream)):
                subjects.append((other, self.trunk, (BRANCH, self.trunk), {}))
            for number in _NUMBERS if own else ():
                listed = {"pull_requests": [{"number": number}]}
                subjects.append((own or "", f"change-{number}", (PULL_REQUEST, number), listed))
            for event, branch, subject, more in subjects:
                for failed in (
                    (False, True) if action == "completed" and "conclusion" in workflow.source.text else (False,)
                ):
                    run = {
                        "name": upstream.name,
                        "event": event,
                        **more,
                        **({"conclusion": "failure"} if failed else {}),
                    }
                    about = f"on {branch}" if not more else f"for pull request #{subject[1]}"
                    words = f"a {'failure' if failed else 'success' if action == 'completed' else 'start'} of '{upstream.name}' {about}"
                    traits = "moves repeats" if event in ("push", own) else ""
                    spec = {"action": action, "ref": branch, "payload": {"workflow_run": run}}
                    yield self._make("workflow_run", words, subject, traits, **spec)

    def _pushed_to_trunk(self, workflow: Workflow) -> bool:
        push = self._make("push", f"a push to {self.trunk}", (BRANCH, self.trunk), "moves repeats", ref=self.trunk)
        return push.event.objection(workflow) is None

    @cached_property
    def _by_name(self) -> dict[str, Workflow]:
        return {workflow.name.lower(): workflow for workflow in self.project.workflows.values()}

    def named(self, name: str) -> Workflow:
        return self._by_name[name.lower()]

    def _followed(self, trigger: Trigger) -> list[Workflow]:
        return [self.named(name) for name in trigger.workflows if name.lower() in self._by_name]

    def _others(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        for action in trigger.types[:_VARIANTS_MAX] or (None,):
            words, spec = f"a {trigger.event} event", {"action": action} if action else {}
            traits = "repeats" if trigger.event == "repository_dispatch" else ""
            yield self._make(
                trigger.event, f"{words} '{action}'" if action else words, (BRANCH, self.trunk), traits, **spec
            )


def _activities(workflow: Workflow, action: str, what: str) -> Iterator[tuple[str, str, Spec]]:
    """Yield the words, traits and further keys of each way in which an activity can happen."""
    if action == "synchronize":
        yield f"a push to {what}", "moves repeats", {}
    elif action == "closed" and what.startswith("pull"):
        yield f"the merge of {what}", "closes", {"merged": True}
        yield f"the closing of {what}", "closes", {}
    elif action in ("labeled", "unlabeled"):
        verb = "added to" if action == "labeled" else "taken off"
        labels = _literals(workflow, "label.name")
        if "label.name" in workflow.source.text and not labels:
            yield f"a label {verb} {what}", "", {}
        for label in labels:
            traits = "closes" if action == "unlabeled" else ""
            yield f"the label '{label}' {verb} {what}", traits, {"payload": {"label": {"name": label}}}
        yield f"an unrelated label {verb} {what}", "", {"payload": {"label": {"name": _ORDINARY_LABEL}}}
    elif action == "edited":
        changes = {"body": {"from": ""}, "title": None, "base": None}
        yield f"an edit to the description of {what}", "", {"payload": {"changes": changes}}
    elif action in ("opened", "reopened", "closed"):
        yield f"the {action.replace('ed', 'ing')} of {what}", "closes" if action == "closed" else "", {}
    else:
        yield f"the event '{action}' on {what}", "closes" if action == "converted_to_draft" else "", {}


def _literals(workflow: Workflow, reference: str, prefix: str = "") -> list[str]:
    """The texts that the workflow compares a value with: those are the values that make a difference to it."""
    pieces = workflow.source.text.split(reference)[1:]
    found = (re.match(r"\s*(?:[=!]=|,)\s*'([^'\n]{1,100})'", piece) for piece in pieces)
    texts = (match[1].removeprefix(prefix) for match in found if match and match[1].startswith(prefix))
    return [text for text in dict.fromkeys(texts) if text][:_VARIANTS_MAX]


def _must_be_given(declared: Input) -> bool:
    return declared.type == "choice" or (declared.required and (declared.default is None or not declared.default.raw))


def _values(workflow: Workflow, declared: Input) -> list[str]:
    """The usual value of an input, and then others. One that holds JSON cannot be made up, and stays unknown."""
    default = declared.default.literal("'default'") if declared.default and not declared.default.is_dynamic else ""
    if declared.type == "boolean":
        return ["true", "false"] if default.lower() == "true" else ["false", "true"]
    if declared.type == "choice":
        options = [*declared.options[:2], *declared.options[-1:]]
        return [*dict.fromkeys([default, *options] if default in declared.options else options)]
    if declared.type != "number" and f"inputs.{declared.name})" in workflow.source.text and _parses(workflow, declared):
        return []
    samples = (
        ["staging", "production"] if declared.type == "environment" or "env" in declared.name.lower() else ["1", "2"]
    )
    if declared.type == "number":
        samples = ["1", "2"]
    else:
        samples = [*_literals(workflow, f"inputs.{declared.name}"), *samples]
    return [*dict.fromkeys(samples if declared.required and not default else [default, *samples])][:2]


def _parses(workflow: Workflow, declared: Input) -> bool:
    text, name = workflow.source.text.lower(), declared.name.lower()
    return f"fromjson(inputs.{name})" in text or f"fromjson(github.event.inputs.{name})" in text

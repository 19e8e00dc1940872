"""The ordinary events that a workflow's triggers allow, each written as an event of a scenario."""

from __future__ import annotations

from functools import cached_property

from onelane.check.occasion import BRANCH, PULL_REQUEST, QUEUE, TAG, TOPIC, Occasion, commit_of
from onelane.check.variants import VARIANTS_MAX, activities, input_values, literals, must_be_given, payloads
from onelane.workflow.filters import example
from onelane.workflow.payloads import EVENTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from onelane.check.occasion import Spec
    from onelane.workflow.model import Workflow
    from onelane.workflow.project import Project
    from onelane.workflow.triggers import Trigger


_NUMBERS = (41, 42)
_INPUTS_MAX = 6
_ORDINARY_COMMENT = "Thanks!"
_TRUNKS = ("main", "master")


class Occasions:
    """Workflows with like triggers get the very same occasions, so that one event can start several."""

    def __init__(self, project: Project, *, rare: bool) -> None:
        self.project = project
        self.rare = rare
        self.trunk = project.settings.default_branch
        self._made: dict[str, Occasion] = {}
        self._called = {job.callee for workflow in project.workflows.values() for job in workflow.jobs.values()}

    def of(self, workflow: Workflow, *, grouped: bool) -> list[Occasion]:
        """Without a group there is no name to collide in, and one subject of each kind shows all that there is."""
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
        if not grouped:
            firsts: dict[str, Occasion] = {}
            wanted = (each for each in [*wanted] if firsts.setdefault(each.outline, each) is each)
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
        named = literals(workflow, "github.ref_name") + literals(workflow, "github.ref", "refs/heads/")
        branches = self._branches(trigger)[:VARIANTS_MAX]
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
                    spec["payload"] = {"merge_group": {"base_sha": commit_of((QUEUE, _NUMBERS[0]))}}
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
                for words, traits, spec in activities(workflow, action, "pull request #N"):
                    yield make(action, words, traits, number, **spec)
        action = actions[0]
        words, traits, spec = next(activities(workflow, action, "pull request #N"))
        heads = literals(workflow, "github.head_ref") + literals(workflow, "pull_request.head.ref")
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
            commands = literals(workflow, f"{key}.body")
            variants = [(f"a {key} '{body}'", {"body": body}) for body in commands] or variants
            variants.append((f"an ordinary {key}", {"body": _ORDINARY_COMMENT}))
        elif states := literals(workflow, "review.state") if key == "review" else []:
            variants = [(f"a review ({state})", {"state": state}) for state in dict.fromkeys([*states, "commented"])]
        for index, (words, fields) in enumerate(variants):
            for number in _NUMBERS[: 1 if index else 2]:
                spec: Spec = {**action, "number": number, **({"payload": {key: fields}} if fields else {})}
                yield self._make(trigger.event, f"{words} on pull request #{number}", (PULL_REQUEST, number), **spec)

    def _topics(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        noun = "issue" if trigger.event == "issues" else "discussion"
        for index, action in enumerate((trigger.types or (EVENTS[trigger.event][0] or "",))[:VARIANTS_MAX]):
            for number in (51, 52)[: 1 if index else 2]:
                for words, traits, spec in activities(workflow, action, f"{noun} #{number}"):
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
        for cron in trigger.crons[: VARIANTS_MAX if "event.schedule" in workflow.source.text else 1]:
            traits = "repeats" if cron.split()[1:2] == ["*"] else ""  # Hourly, or more often.
            yield self._make("schedule", f"a scheduled run ({cron})", (BRANCH, self.trunk), traits, cron=cron)

    def _dispatches(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        values = {name: input_values(workflow, declared) for name, declared in trigger.inputs.items()}
        usual = {name: each[0] for name, each in values.items() if each and must_be_given(trigger.inputs[name])}
        varied = [name for name, each in values.items() if each[1:]][:_INPUTS_MAX]
        for inputs in [usual, *({**usual, name: value} for name in varied for value in values[name][1:])]:
            given = ", ".join(f"{name}={value}" for name, value in inputs.items())
            words = f"a manual run with {given}" if inputs else "a manual run"
            spec: Spec = {"inputs": inputs} if inputs else {}
            yield self._make(trigger.event, words, (BRANCH, self.trunk), "repeats", **spec)
        if self.rare:
            spec = {"ref": "feature", **({"inputs": usual} if usual else {})}
            yield self._make(trigger.event, "a manual run on the branch feature", (BRANCH, "feature"), "rare", **spec)

    def _calls(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        """A workflow that only other repositories call is judged by itself."""
        if workflow.path not in self._called and len(workflow.triggers) == 1:
            required = [each for each in trigger.inputs.values() if each.required and input_values(workflow, each)]
            inputs = {each.name: input_values(workflow, each)[0] for each in required}
            yield self._make("workflow_call", "a call", (BRANCH, self.trunk), "repeats", inputs=inputs)

    def _upstream_runs(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        action = "completed" if "completed" in (trigger.types or ["completed"]) else trigger.types[0]
        outcomes: dict[str, Spec] = {"success" if action == "completed" else "start": {}}
        if action == "completed" and "conclusion" in workflow.source.text:
            outcomes["failure"] = {"conclusion": "failure"}
        for upstream in [self.named(name) for name in trigger.workflows if name.lower() in self._by_name][:2]:
            for event, branch, subject in self._causes_of(upstream):
                listed = {"pull_requests": [{"number": subject[1]}]} if subject[0] == PULL_REQUEST else {}
                about = f"for pull request #{subject[1]}" if listed else f"on {branch}"
                traits = "moves repeats" if event == "push" or listed else ""
                for outcome, fields in outcomes.items():
                    payload = {"workflow_run": {"name": upstream.name, "event": event, **listed, **fields}}
                    words = f"a {outcome} of '{upstream.name}' {about}"
                    yield self._make("workflow_run", words, subject, traits, action=action, ref=branch, payload=payload)

    def _causes_of(self, upstream: Workflow) -> Iterator[tuple[str, str, tuple[str, object]]]:
        """The event, branch and subject of its run on the default branch, and of those for pull requests."""
        events = [name for name in upstream.triggers if name != "workflow_call"]
        other = next((name for name in ("push", *events) if name in events and not name.startswith("pull_")), None)
        if other and (other != "push" or self._pushed_to_trunk(upstream)):
            yield other, self.trunk, (BRANCH, self.trunk)
        for event in [name for name in events if name in ("pull_request", "pull_request_target")][:1]:
            yield from ((event, f"change-{number}", (PULL_REQUEST, number)) for number in _NUMBERS)

    def _pushed_to_trunk(self, workflow: Workflow) -> bool:
        push = self._make("push", f"a push to {self.trunk}", (BRANCH, self.trunk), "moves repeats", ref=self.trunk)
        return push.event.objection(workflow) is None

    @cached_property
    def _by_name(self) -> dict[str, Workflow]:
        return {workflow.name.lower(): workflow for workflow in self.project.workflows.values()}

    def named(self, name: str) -> Workflow:
        return self._by_name[name.lower()]

    def _others(self, workflow: Workflow, trigger: Trigger) -> Iterator[Occasion]:
        sent = trigger.event == "repository_dispatch"
        things = [*payloads(workflow)] if sent else []
        for action in trigger.types[:VARIANTS_MAX] or (None,):
            words = f"a {trigger.event} event" + (f" '{action}'" if action else "")
            spec: Spec = {"action": action} if action else {}
            for thing, payload in things:
                yield self._make(
                    trigger.event, f"{words} for {thing}", (TOPIC, thing), "repeats", payload=payload, **spec
                )
            if not things:
                yield self._make(trigger.event, words, (BRANCH, self.trunk), "repeats" * sent, **spec)

"""One ordinary event: how a scenario writes it, how a finding tells it, and what it is about."""

from __future__ import annotations

import re
from functools import cache, cached_property
from zlib import crc32

from onelane.workflow.payloads import EventFacts, make_event

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onelane.workflow.events import Event
    from onelane.workflow.project import Project

    Spec = dict[str, Any]

PULL_REQUEST, BRANCH, TAG, QUEUE, TOPIC = "pull request", "branch", "tag", "queue entry", "topic"
_NO_DIGITS = str.maketrans("", "", "0123456789")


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
        self._serial = crc32(ascii(words).encode()) | 1 << 30

    @property
    def run_words(self) -> str:
        return self.words if " run" in self.words[:16] else f"the run for {self.words}"

    @property
    def outline(self) -> str:
        """The same for occasions that differ only in a number."""
        return self.on + self.words.translate(_NO_DIGITS)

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

    @property
    def another(self) -> str:
        """The words for the same once more."""
        return re.sub(r"^an? ", "another ", self.words)

    @cached_property
    def fleeting(self) -> tuple[str, ...]:
        """The values of its event that would be different the next time."""
        commits = [
            commit_of(self.subject),
            commit_of(self.subject, "before"),
            *[commit_of("tip")] * (self.kind == BRANCH),
        ]
        return str(self._serial), *(commits if self.moves else ())

    @cached_property
    def event(self) -> Event:
        spec, project = self.spec, self.project
        own = commit_of(self.subject)
        at_own_commit = self.on in ("push", "release", "merge_group", "create") or "ref" in spec
        at_own_commit |= self.on.startswith("pull_request") and self.on != "pull_request_target"
        facts = EventFacts(
            self.on,
            repo=project.repo,
            default_branch=project.settings.default_branch,
            sha=own if at_own_commit and self.on != "workflow_run" else commit_of("tip"),
            head_sha=own,
            before=commit_of(self.subject, "before"),
            base_sha=commit_of("tip"),
            ref=f"refs/tags/{spec['tag']}" if "tag" in spec else spec.get("ref"),
            serial=self._serial,
            partial=True,
            **{
                key: spec[key]
                for key in ("action", "number", "head", "base", "fork", "merged", "inputs")
                if key in spec
            },
        )
        return make_event(facts, {**({"schedule": spec["cron"]} if "cron" in spec else {}), **spec.get("payload", {})})


@cache
def commit_of(*identity: object) -> str:
    return "".join(f"{crc32(ascii((part, identity)).encode()):08x}" for part in range(5))

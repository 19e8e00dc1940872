"""What a rule reports."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    from onelane.workflow.source import Place

ERROR, WARNING, NOTE = SEVERITIES = ("error", "warning", "note")

# Each rule's highest severity, and what happens.
RULES = {
    "invalid": (ERROR, "GitHub refuses the file, or the block does not mean what it says"),
    "deadlock": (ERROR, "work waits for a group held by its own run, or by a run that waits for it"),
    "cancels-sibling": (ERROR, "jobs, matrix legs or calls of one run cancel or replace each other"),
    "cancels-other-workflow": (WARNING, "a workflow doing different work is cancelled or replaced"),
    "cancels-other-change": (WARNING, "the work for another pull request, ref, input or kind of event is lost"),
    "cancelled-by-noop": (WARNING, "a run whose jobs all skip cancels or replaces a real one"),
    "interrupts-deploy": (WARNING, "a deploy, publish, apply or migration is stopped half-way"),
    "drops-pending": (WARNING, "a waiter is replaced by one that does not do its work"),
    "out-of-order": (WARNING, "an older commit deploys after, or cancels, a newer one"),
    "unguarded-target": (WARNING, "two jobs change one target at the same time"),
    "split-lock": (WARNING, "another run gets in between two jobs that take the same group"),
    "never-shared": (WARNING, "the name differs for every run, so the group does nothing"),
    "cancel-ignored": (WARNING, "always() keeps real work going in a cancelled run"),
    "approval-blocks": (WARNING, "an unanswered approval holds the group, and later runs wait"),
    "wasted-runs": (NOTE, "superseded pull request runs go on to the end"),
    "mixed-queue": (NOTE, "one group is joined with different queue values"),
    "no-timeout": (NOTE, "a hung job can hold a queue for six hours"),
}


class Label:
    """A place in a file, and what to say about it."""

    def __init__(self, place: Place, text: str) -> None:
        self.place = place
        self.text = text


class Edit:
    """Put `lines` in the place of the lines from `start` up to but not including `end`, counted from 1."""

    def __init__(self, path: str, start: int, end: int, lines: Sequence[str]) -> None:
        self.path = path
        self.start = start
        self.end = end
        self.lines = list(lines)


IMPOSSIBLE = Edit("", 0, 0, [])  # It stands for a change that the file's layout leaves no lines for.


class Fix:
    """There are no edits where only a person can make the change. Half of a fix can be worse than the fault."""

    def __init__(self, advice: str, edits: Sequence[Edit] = ()) -> None:
        self.advice = advice
        self.edits = [] if IMPOSSIBLE in edits else list(edits)

    def along_with(self, other: Fix) -> Fix:
        """Both, unless they edit the same or neighbouring lines."""
        meet = any(a.path == b.path and a.start <= b.end and b.start <= a.end for a in self.edits for b in other.edits)
        if meet or not (self.edits and other.edits):
            return self
        return Fix(f"{self.advice}; also {other.advice}", [*self.edits, *other.edits])


class Finding:
    """The first label is where the cause is. `scenario` is None where the file alone shows the fault."""

    rule: str
    severity: str

    def __init__(
        self,
        message: str,
        labels: Sequence[Label],
        story: Sequence[str],
        fix: Fix,
        scenario: dict[str, Any] | None = None,
    ) -> None:
        self.message = message
        self.labels = list({label.place: label for label in reversed(labels)}.values())
        self.labels.sort(key=labels.index)
        self.place = labels[0].place
        self.story = list(story)
        self.fix = fix
        self.scenario = scenario
        self.covers: Sequence[object] = ()  # Further causes that its fix removes.

    @property
    def paths(self) -> set[str]:
        """The files that it is about."""
        return {label.place.path for label in self.labels}


class Suspicion:
    """Suspicions of one rule that have any of their `causes` in common give one finding, the gravest."""

    def __init__(self, severity: str, causes: tuple[object, ...], confirm: Callable[[], Finding | None]) -> None:
        self.severity = severity
        self.causes = causes
        self.confirm = confirm


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]

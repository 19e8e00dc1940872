"""Keys that were meant to change the schedule, and that the reader passes over as it does any unknown key."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from onelane.workflow.model import Workflow
    from onelane.workflow.node import Node

_GUARDS = ("concurrency", "environment")
_SCHEDULING_KEYS = (*_GUARDS, "continue-on-error", "needs", "strategy", "timeout-minutes")


class StrayKey:
    """`meant` is the right spelling, if that is the cure. `drops_guard` says that a group or a gate goes missing."""

    def __init__(self, key: Node, problem: str, meant: str | None = None, *, drops_guard: bool) -> None:
        self.key = key
        self.problem = problem
        self.meant = meant
        self.drops_guard = drops_guard


def stray_keys(workflow: Workflow) -> Iterator[StrayKey]:
    if misplaced := workflow.node.get("environment"):
        yield StrayKey(misplaced.key(), "GitHub would refuse 'environment' here; move it into a job", drops_guard=True)
    for owner in (workflow.node, *(job.node for job in workflow.jobs.values())):
        for key in owner.raw:
            if key == "<<":
                problem = "GitHub has no merge keys, and would refuse the file; write the keys out"
                yield StrayKey(owner[key].key(), problem, drops_guard=_merges_guard(owner))
            elif key not in _SCHEDULING_KEYS and (meant := one_slip_from(key, _SCHEDULING_KEYS) or _guard_like(key)):
                problem = f"GitHub would refuse the key '{key}'; did you mean '{meant}'?"
                yield StrayKey(owner[key].key(), problem, meant, drops_guard=meant in _GUARDS)


def one_slip_from(word: str, known: Iterable[str]) -> str | None:
    return min((each for each in known if len(each) > 3 and _is_one_slip(word.lower(), each)), default=None)


def _guard_like(key: str) -> str | None:
    """These words are long enough for two slips, as in `concurancy`."""
    return next((each for each in _GUARDS if key[:4].lower() == each[:4] and abs(len(key) - len(each)) <= 2), None)


def _merges_guard(owner: Node) -> bool:
    merged = owner["<<"].items() if owner.get("<<") else []
    return any(any(map(each.get, _GUARDS)) or _merges_guard(each) for each in merged)


def _is_one_slip(typed: str, meant: str) -> bool:
    """Whether one letter is wrong, missing or added, or two have changed places."""
    same = next((index for index, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), None)
    if same is None:
        return abs(len(typed) - len(meant)) <= 1
    typed, meant = typed[same:], meant[same:]
    return meant in (typed[1:], meant[0] + typed, meant[0] + typed[1:], typed[1::-1] + typed[2:])

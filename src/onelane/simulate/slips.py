"""Misspellings in the places where any key is allowed, which would otherwise be passed over in silence."""

from __future__ import annotations

from onelane.text import suggestion
from onelane.workflow.payload_keys import OBJECT_KEYS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from onelane.workflow.model import Workflow
    from onelane.workflow.node import Node
    from onelane.workflow.project import Project

_SCHEDULING_KEYS = ("concurrency", "continue-on-error", "environment", "needs", "strategy", "timeout-minutes")


def verify_payload(given: Node, generated: dict[str, Any], project: Project, path: str = "") -> None:
    """Refuse a key that is one slip from a member of the event, unless a workflow has it too."""
    known = {*generated, *OBJECT_KEYS.get(path, ())}
    for key, node in given.mapping("'payload'").items():
        if isinstance(node.raw, dict) and isinstance(generated.get(key), dict):
            verify_payload(node, generated[key], project, f"{path}.{key}".lstrip("."))
        elif key not in known and (meant := _meant(key, known - {*given.raw})) and not _mentions(project, f".{key}"):
            raise node.key().error(f"the payload has no '{key}', and no workflow reads it; did you mean '{meant}'?")


def stray_keys(workflow: Workflow) -> Iterator[tuple[str, str]]:
    """Yield the place of each key that was meant to change the schedule and is ignored, and what there is to say."""
    for owner in (workflow.node, *(job.node for job in workflow.jobs.values())):
        for key in owner.raw:
            if key == "<<":
                yield str(owner[key].key_place), "GitHub has no merge keys, and would refuse the file"
            elif key not in _SCHEDULING_KEYS and (meant := _meant(key, _SCHEDULING_KEYS)):
                yield str(owner[key].key_place), f"GitHub would refuse the key '{key}'; did you mean '{meant}'?"


def stray_environments(project: Project, used: set[str]) -> Iterator[tuple[str, str]]:
    folded = {name.casefold() for name in used}
    for each in project.settings.environments:
        if each.name.casefold() not in folded and not _mentions(project, each.name):
            yield f"environment '{each.name}'", f"no workflow names it{suggestion(each.name, used)}"


def _mentions(project: Project, text: str) -> bool:
    return any(text.casefold() in source.text.casefold() for source in project.sources.values())


def _meant(word: str, known: Iterable[str]) -> str | None:
    return min((each for each in known if len(each) > 3 and _is_one_slip(word.lower(), each)), default=None)


def _is_one_slip(typed: str, meant: str) -> bool:
    """Whether one letter is wrong, missing or added, or two have changed places."""
    same = next((index for index, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), None)
    if same is None:
        return abs(len(typed) - len(meant)) <= 1
    typed, meant = typed[same:], meant[same:]
    return meant in (typed[1:], meant[0] + typed, meant[0] + typed[1:], typed[1::-1] + typed[2:])

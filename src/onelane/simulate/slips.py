"""Misspellings in the places where any key is allowed, which would otherwise be passed over in silence."""

from __future__ import annotations

from onelane.text import suggestion
from onelane.workflow.payload_keys import OBJECT_KEYS
from onelane.workflow.spelling import one_slip_from

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from onelane.workflow.node import Node
    from onelane.workflow.project import Project


def verify_payload(given: Node, generated: dict[str, Any], project: Project, path: str = "") -> None:
    """Refuse a key that is one slip from a member of the event, unless a workflow has it too."""
    known = {*generated, *OBJECT_KEYS.get(path, ())}
    for key, node in given.mapping("'payload'").items():
        if isinstance(node.raw, dict) and isinstance(generated.get(key), dict):
            verify_payload(node, generated[key], project, f"{path}.{key}".lstrip("."))
        elif key not in known:
            meant = one_slip_from(key, known - {*given.raw})
            if meant and not _mentions(project, f".{key}"):
                problem = f"the payload has no '{key}', and no workflow reads it; did you mean '{meant}'?"
                raise node.key().error(problem)


def stray_environments(project: Project, used: set[str]) -> Iterator[tuple[str, str]]:
    folded = {name.casefold() for name in used}
    for each in project.settings.environments:
        if each.name.casefold() not in folded and not _mentions(project, each.name):
            yield f"environment '{each.name}'", f"no workflow names it{suggestion(each.name, used)}"


def _mentions(project: Project, text: str) -> bool:
    return any(text.casefold() in source.text.casefold() for source in project.sources.values())

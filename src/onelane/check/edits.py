"""Changes to a workflow's text. They touch only the lines that they must, so comments and layout stay."""

from __future__ import annotations

import re

from onelane.check.finding import IMPOSSIBLE, Edit
from onelane.workflow.project import Project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from onelane.workflow.concurrency import Concurrency
    from onelane.workflow.model import Job, Workflow
    from onelane.workflow.node import Node
    from onelane.workflow.source import Place

    Members = Mapping[str, str | None]

_NOT_PLAIN = re.compile(r"^[^\w$./]|: | #|:$|\s$|[\n\t]")
_COMMENTED = re.compile(r"""[^:]++:(?: ++(?:'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+"|\{.*\}|[^'"{#].*?))??( ++#.*)""")


def apply(project: Project, edits: Iterable[Edit]) -> Project:
    """Return the project as it would be with these edits made."""
    files = {path: [*source.lines] for path, source in project.sources.items()}
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end), reverse=True):
        files[edit.path][edit.start - 1 : edit.end - 1] = edit.lines
    return Project({path: "\n".join(lines).encode() for path, lines in files.items()}, project.settings, project.repo)


def members_of(block: Concurrency) -> dict[str, str]:
    """The block's keys with their values as written."""
    nodes = {"group": block.group, "cancel-in-progress": block.cancel_in_progress, "queue": block.queue}
    return {key: node.literal(key).strip() for key, node in nodes.items() if node}


def change(block: Concurrency, changes: Members) -> list[Edit]:
    """Set keys of a block, and remove those given as None."""
    node, before = block.node, members_of(block)
    changes = {key: value for key, value in changes.items() if before.get(key) != value}
    start, end = _extent(node)
    written = node.mapping("'concurrency'") if isinstance(node.raw, dict) else {}
    in_braces = node.source.lines[node.place.line - 1].startswith("{", node.place.column - 1)
    if not written or in_braces or not all(start < each.key_place.line < end for each in written.values()):
        return replace(node, block_lines({**before, **changes}))
    edits, added = [], []
    for key, value in changes.items():
        lines = [] if value is None else [line(key, value)]
        if key in written:
            edits += replace(written[key], lines)
        else:
            added += _indented(lines, written["group"].key_place.column - 1)
    return [*edits, Edit(node.source.path, end, end, added)] if added else edits


def rename(block: Concurrency, suffix: str) -> list[Edit]:
    return change(block, {"group": members_of(block)["group"] + suffix})


def remove(node: Node) -> list[Edit]:
    """Remove a key, and one of the two empty lines around it."""
    edits, lines = replace(node, []), node.source.lines
    for edit in edits:
        if 0 < edit.end < len(lines) and not lines[edit.end - 1].strip() and not lines[edit.start - 2].strip():
            edit.end += 1
    return edits


def replace(node: Node, lines: list[str]) -> list[Edit]:
    """Put lines in the place of a key and its value. A key inside `{ }` has no lines of its own."""
    if not _opens_line(node):
        return [IMPOSSIBLE]
    if lines and (commented := _COMMENTED.match(node.source.lines[node.key_place.line - 1])):
        lines = [lines[0] + commented[1], *lines[1:]]
    return [Edit(node.source.path, *_extent(node), _indented(lines, node.key_place.column - 1))]


def insert_before(node: Node, lines: list[str]) -> list[Edit]:
    """Put lines before a key and the comment above it, at the key's depth."""
    if not _opens_line(node):
        return [IMPOSSIBLE]
    number, depth = node.key_place.line, node.key_place.column - 1
    while number > 1 and node.source.lines[number - 2].startswith(" " * depth + "#"):
        number -= 1
    return [Edit(node.source.path, number, number, _indented(lines, depth))]


def set_on_workflow(workflow: Workflow, members: Members) -> list[Edit]:
    """Give the workflow this block, in the place of any that it has."""
    if workflow.concurrency:
        return change(workflow.concurrency, dict.fromkeys(members_of(workflow.concurrency)) | dict(members))
    return insert_before(workflow.node["jobs"], [*block_lines(members), ""])


def set_on_job(job: Job, members: Members) -> list[Edit]:
    if job.concurrency:
        return change(job.concurrency, dict.fromkeys(members_of(job.concurrency)) | dict(members))
    return add_to_job(job, block_lines(members))


def add_to_job(job: Job, lines: list[str]) -> list[Edit]:
    anchor = job.get("steps") or job.get("uses")
    inside = anchor and job.place.line < anchor.key_place.line < _extent(job.node)[1]  # An alias's keys lie elsewhere.
    return insert_before(anchor, lines) if anchor and inside else [IMPOSSIBLE]


def set_value(node: Node, key: str, value: str) -> list[Edit]:
    return replace(node, [line(key, value)])


def replace_line(place: Place, text: str) -> Edit:
    return Edit(place.path, place.line, place.line + 1, [text])


def line(key: str, value: str) -> str:
    return f"{key}: {_scalar(value)}"


def block_lines(members: Members) -> list[str]:
    return ["concurrency:", *(f"  {key}: {_scalar(value)}" for key, value in members.items() if value is not None)]


def _scalar(text: str) -> str:
    text = " ".join(text.split()) if "\n" in text else text
    return "'{}'".format(text.replace("'", "''")) if _NOT_PLAIN.search(text) else text


def _indented(lines: list[str], depth: int) -> list[str]:
    return [text and " " * depth + text for text in lines]


def _opens_line(node: Node) -> bool:
    """A key that follows `{` or a comma lies inside braces, even on a line of its own."""
    lines, place = node.source.lines, node.key_place
    above = (text for text in map(str.strip, reversed(lines[: place.line - 1])) if text and not text.startswith("#"))
    return not lines[place.line - 1][: place.column - 1].strip() and not next(above, "").endswith(("{", ","))


def _extent(node: Node) -> tuple[int, int]:
    """The first line of a key, and the line after the last of its value."""
    lines, depth = node.source.lines, node.key_place.column - 1
    end = node.key_place.line
    for index in range(end, len(lines)):
        text = lines[index].lstrip()
        if text and not text.startswith("#"):
            indent = len(lines[index]) - len(text)
            if indent < depth or (indent == depth and not text.startswith(("- ", "}", "]"))):
                break
            end = index + 1
    return node.key_place.line, end + 1

"""The `hashFiles` function of expressions."""

from __future__ import annotations

import fnmatch
import hashlib
import os

from onelane.workflow.expressions.values import to_text


def hash_files(workspace: str, *arguments: object) -> str:
    """A pattern that matches a folder takes all below it, and one that starts with `!` takes files away again."""
    chosen: dict[str, None] = {}
    for pattern in filter(None, (line.strip() for each in arguments for line in to_text(each).splitlines())):
        files = _matching(workspace, pattern.removeprefix("!"))
        chosen = {path: None for path in chosen if path not in files} if pattern[0] == "!" else chosen | files
    whole = hashlib.sha256()
    for path in chosen:
        with open(path, "rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest() if chosen else ""


def _matching(workspace: str, pattern: str) -> dict[str, None]:
    """Unlike `glob`, `**` follows no links here: in a node_modules they can form cycles."""
    paths = {workspace}
    for segment in os.path.relpath(os.path.join(workspace, pattern), workspace).split("/"):
        folders = [*filter(os.path.isdir, paths)]
        if segment == "**":
            paths = {parent for folder in folders for parent, _, _ in os.walk(folder)}
        elif segment != ".":
            paths = {f"{folder}/{name}" for folder in folders for name in fnmatch.filter(os.listdir(folder), segment)}
    paths |= {f"{parent}/{name}" for path in paths for parent, _, names in os.walk(path) for name in names}
    return dict.fromkeys(sorted(filter(os.path.isfile, paths)))

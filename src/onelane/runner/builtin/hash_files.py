"""The `hashFiles` function of expressions."""

from __future__ import annotations

import glob
import hashlib
import os

from onelane.workflow.expressions.values import to_text


def hash_files(workspace: str, *arguments: object) -> str:
    """A pattern that matches a folder takes all below it, and one that starts with `!` takes files away again."""
    chosen: dict[str, None] = {}
    for pattern in (line.strip() for argument in arguments for line in to_text(argument).splitlines()):
        files = _matching(workspace, pattern.removeprefix("!")) if pattern else {}
        chosen = {path: None for path in chosen if path not in files} if pattern[:1] == "!" else chosen | files
    whole = hashlib.sha256()
    for path in chosen:
        with open(path, "rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest() if chosen else ""


def _matching(workspace: str, pattern: str) -> dict[str, None]:
    names = [
        name
        for each in (pattern, f"{pattern}/**")
        for name in glob.glob(each, root_dir=workspace, recursive=True, include_hidden=True)
    ]
    paths = sorted(os.path.normpath(os.path.join(workspace, name)) for name in names)
    return dict.fromkeys(path for path in paths if path.startswith(f"{workspace}/") and os.path.isfile(path))

"""What `check` and `explain` share: finding the workflows that PATH means, and writing to the terminal."""

from __future__ import annotations

import argparse
import os
import sys

from onelane.errors import InputError
from onelane.repository.load import find_root, load_folder, read_file, relative_path, workflow_files
from onelane.text import wants_colour
from onelane.workflow.project import WORKFLOWS_FOLDER
from onelane.workflow.settings import SETTINGS_PATH

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.check.report.text import Paint
    from onelane.workflow.project import Project

_WIDTH_MAX = 120


def add_argument(parser: argparse.ArgumentParser) -> None:
    what = "a repository, a folder of workflows, or files, which are judged with their neighbours (default: here)"
    parser.add_argument("paths", nargs="*", metavar="PATH", help=what)


def load(paths: list[str]) -> tuple[Project, set[str]]:
    """Return the whole repository, and the paths in it of the workflows that were asked about."""
    roots = {find_root(path) for path in paths or ["."]}
    if len(roots) > 1:
        raise InputError(f"give one repository at a time, not {' and '.join(sorted(roots)[:2])}")
    root = roots.pop()
    usual = workflow_files(os.path.join(root, WORKFLOWS_FOLDER))
    chosen: list[str] = []
    neighbours: list[str] = []
    for path in map(os.path.abspath, paths):
        if os.path.isdir(path):
            chosen += (
                (usual if path == root else []) or _workflows_in(path) or (usual if path.endswith(".github") else [])
            )
        elif relative_path(root, path) == SETTINGS_PATH:
            chosen += usual
        else:
            chosen.append(path)
            neighbours += _workflows_in(os.path.dirname(path))
    chosen = chosen if paths else usual or _workflows_in(os.getcwd())
    if not chosen:
        where = ", ".join(paths) or "this folder"
        raise InputError(f"no workflow found in {where}: give a repository with {WORKFLOWS_FOLDER}, or the files")
    project = load_folder(root, {*chosen, *neighbours} - {*usual}, as_upstream=True)
    return project, {relative_path(root, path) for path in chosen}


def _workflows_in(folder: str) -> list[str]:
    """Outside .github/workflows, most YAML files are something else."""
    files = workflow_files(folder)
    if folder.replace(os.sep, "/").endswith(WORKFLOWS_FOLDER):
        return files
    return [path for path in files if _has_jobs(read_file(path))]


def _has_jobs(data: bytes) -> bool:
    return b"\njobs:" in data and (b"runs-on" in data or b"uses" in data)


def terminal() -> tuple[Paint, int]:
    """Return how to colour standard output, and its width."""
    from onelane.check.report.text import painter

    columns = os.get_terminal_size().columns if sys.stdout.isatty() else 0
    return painter(wants_colour()), min(columns or _WIDTH_MAX, _WIDTH_MAX)

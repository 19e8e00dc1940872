"""Play a scenario through a repository's workflows, and show who runs, who waits and who is cancelled.

Nothing is executed. With `expect`, a scenario is a test: the exit status is 1 if something else happens.
"""

from __future__ import annotations

import argparse
import gc
import json
import os
import re
import shutil
import sys

from onelane.cli import simulate_view
from onelane.errors import InputError
from onelane.repository.load import find_root, load_folder, read_file
from onelane.simulate.report import to_json
from onelane.simulate.result import simulate
from onelane.text import say, wants_colour
from onelane.workflow.document import BYTES_MAX
from onelane.workflow.node import Node
from onelane.workflow.project import WORKFLOWS_FOLDER

EXAMPLE = """
onelane simulate three-merges.yml
onelane simulate three-merges.yml -C ../shop --html timeline.html
echo 'events: [{on: push}, {at: 10s, on: push}, {at: 20s, on: push}]' | onelane simulate -
"""
_WIDTH_MAX = 140
_SURROGATE_PAIR = re.compile(rb"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a YAML or JSON file of events, or - for standard input")
    parser.add_argument("-C", dest="folder", metavar="REPO", default=".", help="the repository (default: this one)")
    parser.add_argument("--json", action="store_true", help="print the runs, jobs and tickets as JSON")
    parser.add_argument("--html", metavar="FILE", help="also write the timeline as one self-contained page")


def main(arguments: argparse.Namespace) -> int:
    gc.disable()  # What is read and simulated lives to the end, and each search for garbage costs more than the last.
    name = "standard input" if arguments.scenario == "-" else arguments.scenario
    scenario = _read(name, sys.stdin.buffer.read(BYTES_MAX + 1) if arguments.scenario == "-" else read_file(name))
    root = find_root(arguments.folder)
    project = load_folder(root)
    if not project.workflows and not project.errors:
        raise InputError(
            f"there are no workflows in {os.path.join(root, WORKFLOWS_FOLDER)}; name the repository with -C"
        )
    if not project.workflows:
        raise next(iter(project.errors.values()))
    result = simulate(project, scenario)
    if result.scenario.only is None:
        for error in project.errors.values():
            say(f"left out, as GitHub would refuse it: {error}")
    if arguments.html:
        page = simulate_view.page(result, project.repo if arguments.scenario == "-" else os.path.basename(name))
        try:
            with open(arguments.html, "w", encoding="utf-8") as file:
                file.write(page)
        except OSError as error:
            raise InputError(f"cannot write {arguments.html}: {error.strerror}") from None
    if arguments.json:
        print(json.dumps(to_json(result), indent=2))
    else:
        width = min(shutil.get_terminal_size((100, 24)).columns, _WIDTH_MAX)
        print("\n".join(simulate_view.text(result, width, colour=wants_colour())))
    return 0 if result.holds else 1


def _read(name: str, data: bytes) -> Node:
    """JSON spells an emoji as two escapes, which YAML refuses."""
    if len(data) <= BYTES_MAX:
        data = _SURROGATE_PAIR.sub(lambda pair: json.loads(b'"%s"' % pair[0]).encode(), data)
    return Node.read(name, data)

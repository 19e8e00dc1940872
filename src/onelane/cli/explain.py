"""Show, for each concurrency group, its name on each trigger, what happens to later runs, and who shares it."""

from __future__ import annotations

import argparse

from onelane.check.explain import explain
from onelane.check.report.text import terminal
from onelane.cli import workflow_paths

EXAMPLE = """
onelane explain
onelane explain .github/workflows/deploy.yml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    workflow_paths.add_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    project, chosen = workflow_paths.load(arguments)
    print(explain(project, chosen, *terminal()))
    return 0

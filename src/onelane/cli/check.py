"""Find concurrency faults in a repository's workflows, by playing ordinary events through them.

The status is 0 if nothing is found, 1 for an error or warning, and 2 if the check could not be done.
"""

from __future__ import annotations

import argparse
import gc
import os

from onelane.check.engine import check
from onelane.check.finding import ERROR, WARNING
from onelane.cli import workflow_paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.check.finding import Finding

EXAMPLE = """
onelane check
onelane check .github/workflows/deploy.yml --notes
onelane check --format sarif > onelane.sarif
onelane check --scenarios found && onelane simulate found/1-drops-pending.yml
"""


def configure(parser: argparse.ArgumentParser) -> None:
    workflow_paths.add_argument(parser)
    parser.add_argument("--format", choices=("text", "json", "sarif", "github"), default="text", help="default: text")
    parser.add_argument("--json", dest="format", action="store_const", const="json", help="short for --format json")
    parser.add_argument("--notes", action="store_true", help="also show what is harmless or depends on unknowns")
    parser.add_argument(
        "--fail-on", choices=(ERROR, WARNING), default=WARNING, help="what gives status 1 (default: warning)"
    )
    parser.add_argument(
        "--scenarios", metavar="FOLDER", help="write each finding's scenario there, for 'onelane simulate'"
    )


def main(arguments: argparse.Namespace) -> int:
    gc.disable()  # Nearly all that is made lives to the end, and looking for garbage would take a fifth of the time.
    project, chosen = workflow_paths.load(arguments)
    findings = [each for each in check(project, notes=arguments.notes) if not chosen.isdisjoint(each.paths)]
    if arguments.scenarios:
        _write_scenarios(findings, arguments.scenarios)
    if arguments.format == "text":
        from onelane.check.report import text

        paint, width = text.terminal()
        output = f"{text.render(findings, project.sources, paint, width)}{text.summary(findings, len(chosen), paint)}\n"
    else:
        from onelane.check.report import data

        output = {"json": data.as_json, "sarif": data.as_sarif, "github": data.as_annotations}[arguments.format](
            findings
        )
    print(output, end="")
    gc.freeze()  # The interpreter would look once more as it exits.
    return int(any(each.severity in (ERROR, arguments.fail_on) for each in findings))


def _write_scenarios(findings: list[Finding], folder: str) -> None:
    import yaml

    os.makedirs(folder, exist_ok=True)
    for number, finding in enumerate(findings, 1):
        if finding.scenario:
            with open(os.path.join(folder, f"{number}-{finding.rule}.yml"), "w", encoding="utf-8") as file:
                scenario = {"description": f"{finding.place}: {finding.message}", **finding.scenario}
                yaml.safe_dump(scenario, file, sort_keys=False, default_flow_style=None, width=120)

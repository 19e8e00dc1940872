"""Run every rule, and keep one confirmed finding for each cause."""

from __future__ import annotations

from collections import Counter

from onelane.check.finding import NOTE, RULES, SEVERITIES, WARNING
from onelane.check.ignore import Ignores
from onelane.check.survey import Survey

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from onelane.check.finding import Finding, Suspicion
    from onelane.workflow.project import Project
    from onelane.workflow.source import Place

# Suspicions of one cause are much alike: when the simulator has refuted a few, it would refute the rest.
_ATTEMPTS_MAX = 6


def check(project: Project, *, notes: bool = False) -> list[Finding]:
    """Return the findings, the gravest first, and then in the order of the files."""
    survey, ignores = Survey(project, notes=notes), Ignores(project.sources)
    findings = ignores.mistakes()
    for rule, (gravest, _) in RULES.items():
        if notes or gravest != NOTE:
            module = __import__(f"onelane.check.rules.{rule.replace('-', '_')}", fromlist=["suspect"])
            suspicions = (each for each in module.suspect(survey) if notes or each.severity != NOTE)
            findings += [each for each in _confirmed(rule, suspicions) if not ignores.cover(each)]
    _lower_seconds(findings)
    shown = (finding for finding in findings if notes or finding.severity != NOTE)
    return sorted(shown, key=lambda finding: (SEVERITIES.index(finding.severity), finding.place, finding.rule))


def _lower_seconds(findings: list[Finding]) -> None:
    """One key is one cause: once a rule has raised the alarm about it, another rule's warning is a note."""
    firsts: dict[Place, Finding] = {}
    for finding in findings:
        if finding.severity != NOTE:
            first = firsts.setdefault(finding.place, finding)
            if finding.severity == WARNING and finding.rule != first.rule:
                finding.severity = NOTE
                if finding.rule == "out-of-order":  # No change to the key cures that.
                    first.fix = first.fix.along_with(finding.fix)


def _confirmed(rule: str, suspicions: Iterable[Suspicion]) -> Iterator[Finding]:
    reported: set[object] = set()
    attempts: Counter[object] = Counter()
    for suspicion in sorted(suspicions, key=lambda each: SEVERITIES.index(each.severity)):
        kind = suspicion.causes, suspicion.severity
        attempts[kind] += 1
        if (
            reported.isdisjoint(suspicion.causes)
            and attempts[kind] <= _ATTEMPTS_MAX
            and (finding := suspicion.confirm())
        ):
            finding.rule, finding.severity = rule, suspicion.severity
            reported.update(suspicion.causes, finding.covers)
            yield finding

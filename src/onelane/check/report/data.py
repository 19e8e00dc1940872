"""Findings for programs: JSON, SARIF 2.1.0, and GitHub's workflow commands."""

from __future__ import annotations

import json
from urllib.parse import quote

from onelane import __version__
from onelane.check.finding import NOTE, RULES
from onelane.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from onelane.check.finding import Edit, Finding
    from onelane.workflow.source import Place


def as_json(findings: Sequence[Finding]) -> str:
    return json.dumps({"findings": [_record(finding) for finding in findings]}, indent=2) + "\n"


def as_sarif(findings: Sequence[Finding]) -> str:
    rules = [
        {"id": rule, "shortDescription": {"text": summary}, "defaultConfiguration": {"level": severity}}
        for rule, (severity, summary) in RULES.items()
    ]
    run = {
        "tool": {"driver": {"name": "onelane", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding) for finding in findings],
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def as_annotations(findings: Sequence[Finding]) -> str:
    return "".join(map(_annotation, findings))


def _record(finding: Finding) -> dict[str, Any]:
    edits = [{"path": e.path, "start": e.start, "end": e.end, "lines": e.lines} for e in finding.fix.edits]
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        **finding.place._asdict(),
        "message": finding.message,
        "story": finding.story,
        "related": [{**label.place._asdict(), "message": label.text} for label in finding.labels[1:]],
        "fix": {"advice": finding.fix.advice, "edits": edits},
        "scenario": finding.scenario,
    }


def _whole_message(finding: Finding) -> list[str]:
    new_lines = [line for edit in finding.fix.edits for line in edit.lines if line]
    return [printable(line) for line in (finding.message, *finding.story, f"Fix: {finding.fix.advice}", *new_lines)]


def _result(finding: Finding) -> dict[str, Any]:
    related = [
        {"id": number, **_location(label.place), "message": _sarif_text(label.text)}
        for number, label in enumerate(finding.labels[1:], 1)
    ]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": _sarif_text("\n".join(_whole_message(finding))),
        "locations": [_location(finding.place)],
        "relatedLocations": related,
        "properties": {"scenario": finding.scenario},
    }
    if edits := finding.fix.edits:
        changes = [
            {"artifactLocation": _artifact(path), "replacements": [_replacement(e) for e in edits if e.path == path]}
            for path in dict.fromkeys(edit.path for edit in edits)
        ]
        result["fixes"] = [{"description": _sarif_text(finding.fix.advice), "artifactChanges": changes}]
    return result


def _sarif_text(text: str) -> dict[str, str]:
    # In SARIF, braces make a placeholder and brackets a link.
    return {"text": text.translate(str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"}))}


def _artifact(path: str) -> dict[str, str]:
    return {"uri": quote(path, errors="surrogateescape"), "uriBaseId": "%SRCROOT%"}


def _location(place: Place) -> dict[str, Any]:
    region = {"startLine": place.line, "startColumn": place.column}
    return {"physicalLocation": {"artifactLocation": _artifact(place.path), "region": region}}


def _replacement(edit: Edit) -> dict[str, Any]:
    region = {"startLine": edit.start, "startColumn": 1, "endLine": edit.end, "endColumn": 1}
    return {"deletedRegion": region, "insertedContent": {"text": "".join(f"{line}\n" for line in edit.lines)}}


def _annotation(finding: Finding) -> str:
    place = finding.place
    path = printable(place.path).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
    message = "%0A".join(line.replace("%", "%25") for line in _whole_message(finding))
    level = "notice" if finding.severity == NOTE else finding.severity
    return f"::{level} file={path},line={place.line},col={place.column},title=onelane {finding.rule}::{message}\n"

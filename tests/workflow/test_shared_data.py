"""GitHub's own test data for its expression language and its workflow parser."""

import json
import re

from onelane.workflow.expressions.evaluate import evaluate
from onelane.workflow.expressions.syntax import parse
from onelane.workflow.expressions.values import ExpressionError
from onelane.workflow.model import Workflow
from onelane.workflow.source import SourceError
from tests.support import SHARED, needs_shared

pytestmark = needs_shared
KINDS = {"Boolean": bool, "String": str, "Number": (int, float), "Array": list, "Object": dict, "Null": type(None)}


def passes(case):
    contexts = {name.lower(): value for name, value in case.get("contexts", {}).items()}
    try:
        value = evaluate(parse(case["expr"], frozenset(contexts)), contexts)
    except ExpressionError as error:
        return "err" in case and case["err"]["value"] in str(error)
    if "err" in case:
        return False
    kind = case["result"]["kind"]
    right_kind = isinstance(value, KINDS[kind]) and isinstance(value, bool) == (kind == "Boolean")
    return right_kind and value == case["result"].get("value")


def test_every_expression_gives_githubs_result_or_error():
    files = sorted((SHARED / "testdata/expressions").glob("*.json"))
    cases = [case for file in files for group in json.loads(file.read_text("utf-8")).values() for case in group]
    assert len(cases) > 1000
    failing = [case for case in cases if not passes(case)]
    # The one that is left needs GitHub's own accounting of memory, and GitHub excuses its TypeScript evaluator too.
    assert [(case["err"]["value"], case["options"]) for case in failing] == [
        ("The maximum allowed memory size was exceeded", {"skip": ["typescript"]})
    ]


def test_every_workflow_that_githubs_parser_accepts_loads():
    loaded, refused = 0, []
    for file in sorted((SHARED / "testdata/workflow-parser/reader").iterdir()):
        _options, text, *callees, expected = re.split(r"(?m)^---\r?\n", file.read_text("utf-8"))
        if "errors" in json.loads(expected):
            continue
        try:
            workflow, *_ = [Workflow(file.name, each.encode()) for each in (text, *callees[1::2])]
        except SourceError as error:
            refused.append(str(error))
            continue
        assert [*workflow.jobs] == [
            job["id"]["lit"] if isinstance(job["id"], dict) else job["id"] for job in json.loads(expected)["jobs"]
        ]
        loaded += 1
    assert (loaded, refused) == (108, [])

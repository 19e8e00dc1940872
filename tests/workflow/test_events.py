import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onelane.errors import InputError
from onelane.workflow import filters
from onelane.workflow.expressions.values import Unknown
from onelane.workflow.node import Node
from onelane.workflow.payloads import EVENTS, EventFacts, make_event
from tests.support.workflows import workflow


def event(name, payload=None, paths=None, repo="acme/shop", **facts):
    return make_event(EventFacts(name, repo=repo, default_branch="main", sha="a" * 40, **facts), payload, paths)


def on(triggers):
    return workflow(f"on: {triggers}\njobs: {{a: {{}}}}")


def read(expression, happened):
    return Node.of(f"${{{{ {expression} }}}}", "test").evaluate({"github": happened.github(on("push"), 1)})


PULL = {"number": 7, "head": "fix", "base": "next"}


@pytest.mark.parametrize(
    ("happened", "expected"),
    [
        (event("push", ref="a/b"), "refs/heads/a/b a/b  "),
        (event("push", {"ref": "refs/tags/v1"}), "refs/tags/v1 v1  "),
        (event("pull_request", **PULL), "refs/pull/7/merge 7/merge fix 7"),
        (event("pull_request", merged=True, **PULL), "refs/heads/next next fix 7"),
        (event("pull_request_target", **PULL), "refs/heads/main main fix 7"),
        (event("pull_request_review", **PULL), "refs/pull/7/merge 7/merge  "),
        (event("issue_comment", **PULL), "refs/heads/main main  "),
        (event("workflow_run", ref="fix"), "refs/heads/main main  "),
        (event("release", ref="v2"), "refs/tags/v2 v2  "),
        (event("delete", ref="fix"), "refs/heads/main main  "),
        (
            event("merge_group", ref="gh-readonly-queue/main/q"),
            "refs/heads/gh-readonly-queue/main/q gh-readonly-queue/main/q  ",
        ),
    ],
)
def test_each_event_has_githubs_refs(happened, expected):
    fields = "github.ref, github.ref_name, github.head_ref, github.event.number"
    assert read(f"format('{{0}} {{1}} {{2}} {{3}}', {fields})", happened) == expected


@pytest.mark.parametrize("name", EVENTS)
def test_a_live_event_is_plain_data(name):
    assert json.loads(json.dumps(event(name).github(on(name), 1)))["event_name"] == name


def test_in_a_simulation_only_what_github_would_send_is_unknown():
    pull = event("pull_request", partial=True)
    assert isinstance(read("github.event.pull_request.title", pull), Unknown)
    assert isinstance(read("github.repository", event("push", repo="local/x", partial=True)), Unknown)
    for absent in ("github.job", "github.environment", "github.event.issue.number", "github.event.pull_request.ref"):
        assert read(absent, pull) is None
    assert read("github.event.issue.pull_request", event("issues", partial=True)) is None


@pytest.mark.parametrize(
    ("triggers", "happened", "starts"),
    [
        ("[pull_request]", event("push"), False),
        ("{push: {branches: ['**']}}", event("push", ref="refs/tags/v1"), False),
        ("{push: {tags-ignore: [x]}}", event("push"), False),
        ("{push: {branches: ['r/**', '!r/**-rc', r/2-rc]}}", event("push", ref="r/1-rc"), False),
        ("{push: {branches: ['r/**', '!r/**-rc', r/2-rc]}}", event("push", ref="r/2-rc"), True),
        ("{push: {paths: [src/**]}}", event("push", paths=["docs/a"]), False),
        ("{push: {paths: [src/**]}}", event("push", paths=["docs/a"], ref="refs/tags/v1"), True),
        ("{push: {paths: [src/**]}}", event("push"), True),
        ("{push: {paths-ignore: ['**.md']}}", event("push", paths=["a/b.md"]), False),
        ("{push: {paths-ignore: ['**.md']}}", event("push", paths=["a/b.md", "c"]), True),
        ("{pull_request: {branches: next}}", event("pull_request", **PULL), True),
        ("pull_request", event("pull_request", action="labeled"), False),
        ("issues", event("issues", action="labeled"), True),
        ("{workflow_run: {workflows: [CI]}}", event("workflow_run", {"workflow_run": {"name": "Lint"}}), False),
    ],
)
def test_filters_decide_whether_a_run_starts(triggers, happened, starts):
    assert (happened.objection(on(triggers)) is None) == starts


DISPATCH = on(
    "{workflow_dispatch: {inputs: {dry: {type: boolean}, "
    "n: {type: number, default: 2}, to: {type: choice, options: [a, b]}}}}"
)


def test_inputs_keep_their_types_and_the_payload_has_text():
    happened = event("workflow_dispatch", inputs={"DRY": "true"})
    assert happened.inputs(DISPATCH) == {"dry": True, "n": 2, "to": ""}
    assert happened.github(DISPATCH, 1)["event"]["inputs"] == {"dry": "true", "n": "2", "to": ""}


def test_only_a_prediction_takes_the_first_option_of_a_required_choice():
    workflow = on("{workflow_dispatch: {inputs: {to: {type: choice, options: [live, test], required: true}}}}")
    happened = event("workflow_dispatch")
    with pytest.raises(InputError, match="give --input to=VALUE, one of live, test"):
        happened.inputs(workflow)
    happened.partial = True
    assert happened.inputs(workflow) == {"to": "live"}


@pytest.mark.parametrize(
    ("inputs", "error"),
    [({"dyr": 1}, "did you mean 'dry'"), ({"dry": "yes"}, "true or false"), ({"to": "c"}, "choose a, b")],
)
def test_a_bad_input_is_an_error(inputs, error):
    with pytest.raises(InputError, match=error):
        event("workflow_dispatch", inputs=inputs).inputs(DISPATCH)


REGEXES = {
    "a": "a",
    "/": "/",
    "b?": "b?",
    "a+": "a+",
    "[a-b]+": "[a-b]+",
    "\\*": r"\*",
    "*b": "[^/]*b",
    "**a": ".*a",
    "**/": "(.*/)?",
}


@given(
    st.lists(st.sampled_from([*REGEXES]), max_size=5), st.lists(st.text("ab/*", max_size=7), min_size=20, max_size=20)
)
def test_patterns_agree_with_regular_expressions(pieces, names):
    pattern, regex = "".join(pieces), "".join(REGEXES[piece] for piece in pieces)
    assert [filters.matches(pattern, name) for name in names] == [bool(re.fullmatch(regex, name)) for name in names]
    assert filters.matches(pattern, filters.example(pattern))


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert not filters.matches("**a+" * 500 + "b", "a" * 2000)

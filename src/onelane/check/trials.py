"""Test jobs install and migrate for themselves. Which jobs those are, and which of their steps deploy all the same."""

from __future__ import annotations

import re

from onelane.check import work
from onelane.check.deploy_table import words_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.workflow.model import Job, Step, Workflow

_RIGS = (
    "kind-action", "kind create", "kind load", "kind cluster", "make kind", "setup-kind", "minikube", "k3s", "k3d",
    "microk8s", "localstack", "localhost", "sqlite", "compose up",
)  # fmt: skip
_TEST_RUNNERS = ("pytest", "rspec", "phpunit", "manage.py test", "rails test")
_TRIALS = frozenset((
    "test", "tests", "e2e", "integration", "benchmark", "bench", "smoke", "lint", "check", "playwright", "cypress",
    "jest", "vitest",
))  # fmt: skip
_PICKS_REF = (
    r"github\.ref(?:_name|_type)? *==|== *github\.ref|(?<!!)\b(?:startsWith|endsWith|contains)\( *github\.ref"
    r"|event_name *(?:== *'(?:push|release)'|!= *'pull_request')"
)


def is_trial(workflow: Workflow, job: Job) -> bool:
    """Whether whatever it installs or migrates is there only for its own tests, unless a step says otherwise."""
    if work.is_named_for_shipping(job):
        return False
    throwaway = _mentions(job.node.raw.get("steps"), _RIGS + _TEST_RUNNERS)
    if job.environment:  # It takes both signs to show that the environment only holds secrets.
        return _is_named_for_tests(job) and throwaway
    return throwaway or _is_named_for_tests(job) or bool(job.get("services")) or _is_open_to_all(workflow, job)


def is_no_set_up(workflow: Workflow, job: Job, step: Step) -> bool:
    """Whether a step of a test job deploys for real. In a job with a rig, or named for tests, that takes two signs."""
    limited, named, last = _is_limited(step), _names_a_stage(step), _follows_the_tests(job, step)
    rigged = job.get("services") or _mentions(job.node.raw.get("steps"), _RIGS)
    if rigged or _is_named_for_tests(job) or _is_open_to_all(workflow, job):
        return limited + named + last >= 2
    return limited or named or (last and not _tries_changes(workflow))


def _mentions(raw: object, marks: tuple[str, ...]) -> bool:
    return any(map(str(raw).lower().__contains__, marks))


def _is_named_for_tests(job: Job) -> bool:
    return bool(words_of(work.title(job)) & _TRIALS)


def _is_open_to_all(workflow: Workflow, job: Job) -> bool:
    """Whether it does the same for anyone's pull request, and has no key to anything."""
    conditions = str([step.get("if") for step in job.node.raw.get("steps") or ()])
    conditional = job.condition or job.needs or re.search(r"github\.|env\.|inputs\.|outputs\.(?!cache)", conditions)
    both = {"push", "pull_request"} <= workflow.triggers.keys()
    return both and not (conditional or work.has_credentials(workflow, job))


def _tries_changes(workflow: Workflow) -> bool:
    """Whether it runs for work that is not merged yet, or for whoever calls it."""
    push = workflow.triggers.get("push")
    any_branch = push is not None and push.filters.keys().isdisjoint(("branches", "tags"))
    return any_branch or any(
        on.startswith(("pull_request", "merge_group", "workflow_call")) for on in workflow.triggers
    )


def _is_limited(step: Step) -> bool:
    """Tests need their set-up on every branch."""
    return all(re.search(_PICKS_REF, each) for each in str(step.node.raw.get("if")).split("||"))


def _names_a_stage(step: Step) -> bool:
    """As "Deploy to production" does. "Deploy the operator" may well be a test's."""
    name = str(step.node.raw.get("name", ""))
    words = words_of(name)
    return {"deploy", "to"} <= words and (work.is_production(name) or "staging" in words) and not words & _TRIALS


def _follows_the_tests(job: Job, step: Step) -> bool:
    """Set-up comes before them."""
    at = job.steps.index(step)
    return any(map(_runs_tests, job.steps[:at])) and not any(map(_runs_tests, job.steps[at:]))


def _runs_tests(step: Step) -> bool:
    text = f"{step.node.raw.get('name', '')} {step.script or ''}"
    return _mentions(text, _TEST_RUNNERS) or bool(words_of(text) & _TRIALS)

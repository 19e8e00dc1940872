"""Fixes that several rules suggest."""

from __future__ import annotations

import re

from onelane.check import edits
from onelane.check.finding import Fix
from onelane.check.occasion import BRANCH, PULL_REQUEST, TAG
from onelane.check.variants import dispatched_thing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from onelane.check.clash import Clash
    from onelane.check.finding import Edit
    from onelane.check.occasion import Occasion
    from onelane.check.plan import Plan, Seat
    from onelane.check.survey import Survey
    from onelane.workflow.concurrency import Concurrency
    from onelane.workflow.model import Workflow

NUMBER = "github.event.pull_request.number"
_OWN_REF = f"{NUMBER} && format('refs/pull/{{0}}/merge', {NUMBER}) || github.ref"
_UPSTREAM = "github.event.workflow_run"
_SUBJECT_OF = {
    "issue_comment": "github.event.issue.number",
    "issues": "github.event.issue.number",
    "discussion": "github.event.discussion.number",
    "discussion_comment": "github.event.discussion.number",
    "delete": "github.event.ref",
    "workflow_run": f"{_UPSTREAM}.pull_requests[0].number || {_UPSTREAM}.head_branch",
    **dict.fromkeys(
        ("pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment"), NUMBER
    ),
}


def braces(expression: str) -> str:
    return f"${{{{ {expression} }}}}"


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def stem(path: str) -> str:
    return re.sub(r"[^\w-]+", "-", path.rpartition("/")[2].rpartition(".")[0]).strip("-_")


def as_expression(template: str) -> str:
    """Spell text with `${{ }}` in it as one expression."""
    pieces = re.split(r"\$\{\{\s*(.*?)\s*\}\}", template, flags=re.DOTALL)
    if len(pieces) == 1:
        return template if template in ("true", "false") else quoted(template)
    if len(pieces) == 3 and not pieces[0] + pieces[2]:
        return f"({pieces[1]})" if " " in pieces[1] else pieces[1]
    texts = [text.replace("{", "{{").replace("}", "}}") for text in pieces[::2]]
    pattern = "".join(f"{text}{{{index}}}" for index, text in enumerate(texts[:-1])) + texts[-1]
    return f"format({quoted(pattern)}, {', '.join(pieces[1::2])})"


def subject_expression(workflow: Workflow) -> str:
    """What tells apart the subjects of all the workflow's triggers."""
    subjects = [_SUBJECT_OF[on] for on in workflow.triggers if on in _SUBJECT_OF]
    subjects += [f"github.event.{field}"] if (field := dispatched_thing(workflow)) else []
    return " || ".join([*dict.fromkeys(subjects), "github.ref"])


def with_own_ref(name: str) -> str:
    """Make a name's `github.ref` stay the pull request's after its merge."""
    return re.sub(r"github\.ref(?:_name)?(?= *\}\})", _OWN_REF, name)


def separate_subjects(clash: Clash) -> Fix:
    """Put what the two runs are about into the name."""
    seat = next((each for each in (clash.victim, clash.newcomer) if each.occasion.spec.get("merged")), clash.victim)
    name = edits.members_of(seat.block)["group"]
    subject = subject_expression(seat.plan.workflow)
    if seat.occasion.spec.get("merged") and seat.occasion.on == "pull_request" and with_own_ref(name) != name:
        advice = "once a pull request is merged, github.ref is its base branch, so name the pull request itself"
        return Fix(advice, edits.change(seat.block, {"group": with_own_ref(name)}))
    lone = r"\$\{\{ *(?:github\.(?:ref|ref_name|head_ref|sha|event\.number)|" + NUMBER + r") *\}\}"
    better, replaced = re.subn(lone, lambda _: braces(subject), name, count=1)
    better = better if replaced and better != name else f"{name}-{braces(subject)}"
    return Fix("put what each run is about into the name", edits.change(seat.block, {"group": better}))


def keep_every_waiter(survey: Survey, blocks: Iterable[Concurrency]) -> Fix:
    if not survey.project.settings.queue_max:
        return Fix(
            "this server keeps only one waiter: remove the `concurrency` block, and run the step under `onelane run`,"
            " which keeps them all"
        )
    return Fix("keep every waiter, in order", long_queues(survey, blocks))


def long_queues(survey: Survey, blocks: Iterable[Concurrency]) -> list[Edit]:
    return [edit for block in blocks if survey.project.settings.queue_max for edit in _long_queue(block)]


def _long_queue(block: Concurrency) -> list[Edit]:
    policy = edits.members_of(block).get("cancel-in-progress", "false")
    if policy == "true":
        return edits.change(block, {"cancel-in-progress": None, "queue": "max"})
    queue = "max" if policy == "false" else braces(f"{as_expression(policy)} && 'single' || 'max'")
    return edits.change(block, {"queue": queue})


def hoist(seats: list[Seat]) -> list[Edit]:
    """Hold a group for the whole run, and not only for these jobs."""
    plan, block = seats[0].plan, seats[0].block
    members = edits.members_of(block)
    own = all(seat.leg and not seat.leg.frame.caller and seat.block is seat.leg.job.concurrency for seat in seats)
    movable = own and not re.search(r"\b(?:needs|matrix|strategy)\b", " ".join(members.values()))
    joining = [each for each in plan.survey.plans_of(plan.workflow) if any(seat.block is block for seat in each.seats)]
    cancel = seats[0].cancels and not any(each.deploys for each in joining)  # Held for the run, it would stop those.
    if (
        cancel == seats[0].cancels
        and movable
        and not plan.workflow.concurrency
        and len(joining) == len(plan.survey.plans_of(plan.workflow))
    ):
        removals = [edit for each in dict.fromkeys(seat.block for seat in seats) for edit in edits.remove(each.node)]
        return edits.set_on_workflow(plan.workflow, members) + removals
    alike = [each for each in joining if (each.occasion.kind == PULL_REQUEST) == (plan.occasion.kind == PULL_REQUEST)]
    return lock_runs(joining if cancel else alike, cancel=cancel)


def lock_runs(plans: list[Plan], name: str = "", *, cancel: bool = False) -> list[Edit]:
    """Make these runs of one workflow take turns as wholes, and leave its other runs as they are."""
    workflow, survey = plans[0].workflow, plans[0].survey
    previews = all(plan.occasion.kind == PULL_REQUEST for plan in plans)
    name = name or f"{stem(workflow.path)}-runs" + (
        f"-{braces(subject_expression(workflow))}" if previews or cancel else ""
    )
    queue = "max" if survey.project.settings.queue_max and not cancel else None
    others = [each.occasion for each in survey.plans_of(workflow) if each not in plans and not each.occasion.rare]
    test = _test_for([plan.occasion for plan in plans], others)
    if test is None:
        return edits.set_on_workflow(
            workflow, {"group": name, "cancel-in-progress": "true" if cancel else None, "queue": queue}
        )
    old = edits.members_of(workflow.concurrency) if workflow.concurrency else {"group": braces("github.run_id")}
    members = {"group": braces(f"{test} && {as_expression(name)} || {as_expression(old['group'])}"), "queue": queue}
    policy = old.get("cancel-in-progress", "false")
    if cancel:
        members["cancel-in-progress"] = "true" if policy == "true" else braces(f"{test} || {as_expression(policy)}")
    elif policy != "false":
        unless = f"!{test}" if test.startswith("(") else f"!({test})"
        members["cancel-in-progress"] = braces(unless if policy == "true" else f"{unless} && {as_expression(policy)}")
        members["queue"] = queue and braces(f"{test} && 'max' || 'single'")
    return edits.set_on_workflow(workflow, members)


def _test_for(chosen: list[Occasion], others: list[Occasion]) -> str | None:
    """A condition that holds for the chosen occasions, or None where it could not leave any of the others out."""
    tests = dict.fromkeys(_test(occasion, others) for occasion in chosen if not occasion.rare)
    if all(_test(other, others) in tests for other in others):
        return None
    return f"({' || '.join(tests)})" if len(tests) > 1 else next(iter(tests))


def _test(occasion: Occasion, others: list[Occasion]) -> str:
    if occasion.on == "push" and occasion.kind == TAG:
        return "github.ref_type == 'tag'"
    if occasion.on == "push" and occasion.kind == BRANCH and any(other.on == "push" for other in others):
        return f"github.ref == {quoted(occasion.event.ref)}"
    return f"github.event_name == '{occasion.on}'"

"""A newcomer with `cancel-in-progress` stops a step that changes something outside the run."""

from __future__ import annotations

import re

from onelane.check import edits, remedies
from onelane.check.contest import suspicions
from onelane.check.deploy_table import APPLY, DEPLOY, PUBLISH, SITE, TEARDOWN
from onelane.check.finding import Fix, Label
from onelane.check.occasion import BRANCH, PULL_REQUEST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.clash import Clash
    from onelane.check.contest import Contest
    from onelane.check.finding import Finding, Suspicion
    from onelane.check.plan import Seat
    from onelane.check.survey import Survey

_HARM = {
    APPLY: "Some changes are made and others not, and a lock on the state may be left for a person to release.",
    DEPLOY: "The target is left part old and part new, and stays so if the new run fails.",
    PUBLISH: "Some of the release is out and the rest is not, and a version cannot be published twice.",
    TEARDOWN: "Part of what was to be removed stays.",
    SITE: "The new run looks only at what its own push changed, so these changes never ship.",
}


def suspect(survey: Survey) -> Iterator[Suspicion]:
    return suspicions(survey, "interrupts-deploy", _tell)


def _tell(contest: Contest) -> Finding:
    clash = contest.clash
    deploy, block = clash.deploy, clash.newcomer.block
    assert deploy is not None
    labels = [
        Label((block.cancel_in_progress or block.group).key_place, f"a newcomer stops whoever holds '{contest.name}'"),
        Label(deploy.place, "even in the middle of this"),
    ]
    labels += [
        Label(seat.block.place, "the job's own group does not protect it")
        for seat in clash.task.seats
        if not seat.cancels
    ]
    message = f"{clash.newcomer_words} stops {deploy.title} half-way"
    if deploy.kind == SITE:
        message = f"{clash.newcomer_words} cancels {deploy.title}, and does not deploy its changes"
    return contest.finding(message, labels, _HARM[deploy.kind], _fix(clash))


def _fix(clash: Clash) -> Fix:
    seat = clash.newcomer
    whose, test = _still_cancelled(clash) or ("", "")
    changes: dict[str, str | None] = {"cancel-in-progress": remedies.braces(test) if test else "false"}
    alone = len({each.occasion for each in clash.sharers}) == 1
    if seat.plan.survey.project.settings.queue_max and (clash.changes or not alone):
        changes["queue"] = remedies.braces(f"{test} && 'single' || 'max'") if test else "max"
    advice = f"cancel only {whose} runs, and let a deploy finish" if test else "let it finish, while the newcomer waits"
    return Fix(advice, edits.change(seat.block, changes))


def _still_cancelled(clash: Clash) -> tuple[str, str] | None:
    """The runs that may go on cancelling each other, in words and as a condition."""
    seat = clash.newcomer
    if PULL_REQUEST in (clash.victim.occasion.kind, seat.occasion.kind):
        return None
    plans = seat.plan.survey.plans_of(seat.plan.workflow)
    reviews = [plan for plan in plans if plan.occasion.on == "pull_request"]
    if reviews and not any(each.key == seat.key for plan in reviews for each in plan.seats):
        return "pull requests'", "github.event_name == 'pull_request'"
    ref = seat.occasion.event.ref
    others = [
        each for plan in plans for each in plan.seats if each.block is seat.block and plan.occasion.event.ref != ref
    ]
    pushed = any(each.cancels and each.occasion.on == "push" and each.occasion.kind == BRANCH for each in others)
    # A pattern may let a branch deploy that was never tried.
    exact = not re.search(r"(?i)(?:contains|sWith)\([^\n]*github\.ref", seat.plan.workflow.source.text)
    if pushed and exact and seat.occasion.kind == BRANCH and all(_is_expendable(each, seat) for each in others):
        return "other branches'", f"github.ref != {remedies.quoted(ref)}"
    return None


def _is_expendable(other: Seat, deploying: Seat) -> bool:
    return other.cancels and other.key != deploying.key and not other.deploys

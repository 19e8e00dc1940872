"""A newcomer with `cancel-in-progress` stops a step that changes something outside the run."""

from __future__ import annotations

from onelane.check import edits, remedies
from onelane.check.contest import suspicions
from onelane.check.deploy_table import APPLY, DEPLOY, PUBLISH, SITE, TEARDOWN
from onelane.check.finding import Fix, Label
from onelane.check.occasion import PULL_REQUEST

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.clash import Clash
    from onelane.check.contest import Contest
    from onelane.check.finding import Finding, Suspicion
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
    survey, workflow = seat.plan.survey, seat.plan.workflow
    plans = survey.plans_of(workflow)
    reviews = [plan for plan in plans if plan.occasion.on == "pull_request"]
    keeps = bool(reviews) and clash.victim.occasion.kind != PULL_REQUEST and seat.occasion.kind != PULL_REQUEST
    keeps &= not any(each.key == seat.key for plan in reviews for each in plan.seats)
    changes: dict[str, str | None] = {
        "cancel-in-progress": remedies.braces("github.event_name == 'pull_request'") if keeps else "false"
    }
    alone = len({each.occasion for each in clash.sharers}) == 1
    if survey.project.settings.queue_max and (clash.changes or not alone):
        changes["queue"] = (
            remedies.braces("github.event_name == 'pull_request' && 'single' || 'max'") if keeps else "max"
        )
    advice = (
        "cancel only pull requests' runs, and let a deploy finish"
        if keeps
        else "let it finish, while the newcomer waits"
    )
    return Fix(advice, edits.change(seat.block, changes))

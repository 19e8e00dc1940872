"""A run loses its work to a run of the same workflow that is about something else."""

from __future__ import annotations

import re

from onelane.check import edits, remedies
from onelane.check.contest import name_labels, suspicions
from onelane.check.finding import Fix, Label
from onelane.check.occasion import QUEUE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.clash import Clash
    from onelane.check.contest import Contest
    from onelane.check.finding import Finding, Suspicion
    from onelane.check.plan import Seat
    from onelane.check.survey import Survey

_NOT_IN_A_NAME = r"(?<![\w.'-])(?:env|needs|steps|matrix|strategy|secrets|job|runner)[.\[]|hashFiles"


def suspect(survey: Survey) -> Iterator[Suspicion]:
    return suspicions(survey, "cancels-other-change", _tell)


def _tell(contest: Contest) -> Finding:
    clash = contest.clash
    first, second, job = clash.victim.occasion, clash.newcomer.occasion, clash.task.job
    labels = name_labels(contest)
    if first.kind == QUEUE:
        consequence = "A cancelled check counts as failed, and the pull request is thrown out of the merge queue."
    elif clash.same_subject and not clash.other_inputs:
        consequence = f"The new run leaves out what job '{clash.task.leg.label}' was to do, and nothing turns red."
        labels += [Label(job.condition.key_place, "this keeps it out of the new run")] if job.condition else []
    else:
        consequence = f"The new run is about something else, so job '{clash.task.leg.label}' is left undone."
    return contest.finding(f"{second.words} {contest.verb} {first.run_words}", labels, consequence, _fix(clash))


def _fix(clash: Clash) -> Fix:
    first, second = clash.victim.occasion, clash.newcomer.occasion
    if not clash.same_subject:
        return remedies.separate_subjects(clash)
    if first.on != second.on and not ((first.inputs or second.inputs) and clash.goes_elsewhere):
        what, parts = "kind of event", ["github.event_name"]
    elif first.manual or second.manual:
        names = [
            name for name in {**first.inputs, **second.inputs} if first.inputs.get(name) != second.inputs.get(name)
        ]
        what, parts = "choice of inputs", [_choice(clash.victim, name) for name in clash.other_inputs or names]
    elif first.on == "schedule":
        what, parts = "schedule", ["github.event.schedule"]
    elif first.on == "issue_comment":
        what, parts = "comment", ["github.event.comment.id"]
    elif "label" in second.event.payload:
        what, parts = "label", ["github.event.label.name"]
    else:
        what, parts = "kind of activity", ["github.event.action"]
    suffix = "".join(f"-{remedies.braces(part)}" for part in parts)
    return Fix(f"give each {what} a group of its own", edits.rename(clash.victim.block, suffix))


def _choice(seat: Seat, name: str) -> str:
    """An input is empty on other events, whose runs must stay in the group of the manual run that does the same."""
    workflow, bare = seat.plan.workflow, f"github.event.inputs.{name}"
    plans = seat.plan.survey.plans_of(workflow)
    automatic = [plan for plan in plans if not plan.occasion.manual]
    if not automatic:
        return bare
    as_value = rf"(?:^|\|\||&&) *(?:github\.event\.)?inputs\.{re.escape(name)} *(?:\|\||$)"
    for written in re.findall(r"\$\{\{(.*?)\}\}", workflow.source.text, re.DOTALL):
        expression = " ".join(written.split())
        if "||" in expression and re.search(as_value, expression) and not re.search(_NOT_IN_A_NAME, expression):
            return expression
    reached = {deploy.environment for plan in automatic for _, deploy in plan.deploys} - {None}
    alike = (plan for plan in plans if reached and {each.environment for _, each in plan.deploys} - {None} == reached)
    values = {plan.occasion.inputs[name] for plan in alike if name in plan.occasion.inputs}
    return f"{bare} || {remedies.quoted(values.pop())}" if len(values) == 1 else bare

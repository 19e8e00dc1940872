"""A run loses its work to a run of the same workflow that is about something else."""

from __future__ import annotations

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
    from onelane.check.survey import Survey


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
    if first.on != second.on and not (first.inputs and clash.goes_elsewhere):
        what, parts = "kind of event", ["github.event_name"]
    elif first.manual:
        names = [
            name for name in {**first.inputs, **second.inputs} if first.inputs.get(name) != second.inputs.get(name)
        ]
        what, parts = "choice of inputs", [f"github.event.inputs.{name}" for name in clash.other_inputs or names]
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

"""A run loses its work to a workflow that does other work."""

from __future__ import annotations

from onelane.check import edits, remedies
from onelane.check.contest import name_labels, sharing_blocks, suspicions
from onelane.check.finding import Fix, Label

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.clash import Clash
    from onelane.check.contest import Contest
    from onelane.check.finding import Finding, Suspicion
    from onelane.check.survey import Survey


def suspect(survey: Survey) -> Iterator[Suspicion]:
    return suspicions(survey, "cancels-other-workflow", _tell)


def _tell(contest: Contest) -> Finding:
    clash = contest.clash
    victim, newcomer = clash.victim.plan.workflow, clash.newcomer.plan.workflow
    labels = name_labels(contest)
    labels += [Label(block.group.key_place, "and this") for block in sharing_blocks(clash)[len(labels) :]]
    message = f"{newcomer.file} {contest.verb} {victim.file}, which does different work"
    finding = contest.finding(message, labels, f"Job '{clash.task.leg.label}' is left undone.", _fix(clash))
    finding.covers = sharing_blocks(clash)
    return finding


def _fix(clash: Clash) -> Fix:
    if not clash.same_subject and (
        clash.victim.occasion.spec.get("merged") or clash.newcomer.occasion.spec.get("merged")
    ):
        return remedies.separate_subjects(clash)
    workflows = {seat.plan.workflow for seat in clash.sharers}
    names_differ = len({workflow.name.casefold() for workflow in workflows}) == len(workflows)
    changes = []
    for block in sharing_blocks(clash):
        name = edits.members_of(block)["group"]
        if names_differ:
            changes += edits.change(block, {"group": f"{remedies.braces('github.workflow')}-{name}"})
        else:
            changes += edits.rename(block, f"-{remedies.stem(block.place.path)}")
    reason = "" if names_differ else ": github.workflow is the workflow's name, which these have in common"
    return Fix(f"give each workflow a group of its own{reason}", changes)

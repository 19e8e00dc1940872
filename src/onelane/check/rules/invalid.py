"""GitHub refuses the file, a block fails to evaluate, or its name has a part that does not do what it says."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import edits, remedies
from onelane.check.contest import name_labels, sharing_blocks, suspicions
from onelane.check.finding import ERROR, NOTE, WARNING, Finding, Fix, Label, Suspicion
from onelane.check.rules import cancels_sibling
from onelane.check.slips import repaired
from onelane.check.stage import alone
from onelane.workflow.node import Node
from onelane.workflow.progress import Leg
from onelane.workflow.source import SourceError
from onelane.workflow.spelling import StrayKey, stray_keys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.contest import Contest
    from onelane.check.plan import Plan
    from onelane.check.slips import Slip
    from onelane.check.survey import Survey
    from onelane.workflow.concurrency import Concurrency
    from onelane.workflow.progress import Frame


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for error in survey.refused:
        yield Suspicion(ERROR, (error.place,), partial(_refused, survey, error))
    for stray in (each for workflow in survey.project.workflows.values() for each in stray_keys(workflow)):
        yield Suspicion(ERROR, (stray.key.place,), partial(_stray, survey, stray))
    for plan in survey.plans:
        for block, error, owner in plan.errors:
            unsure = plan.occasion.rare or plan.occasion.on == "workflow_call" or _may_be_skipped(plan, owner)
            yield Suspicion(NOTE if unsure else ERROR, (block,), partial(_confirm_failure, plan, block, error))
    yield from suspicions(survey, "invalid", _tell_collision)
    for siblings in cancels_sibling.find(survey):
        if siblings.slip:
            yield Suspicion(
                WARNING if siblings.certain else NOTE, siblings.blocks, partial(_confirm_siblings, survey, siblings)
            )
    for workflow in survey.workflows if survey.notes else ():
        for block in workflow.blocks:
            if slips := survey.slips(block):
                yield Suspicion(NOTE, ((workflow, slips[0].text),), partial(_slip, survey, block, slips[0]))


def _may_be_skipped(plan: Plan, owner: Frame | Leg) -> bool:
    """Whether the job rests on the output of one that looks at the kind of event, and so may never run for this one."""
    leg = owner if isinstance(owner, Leg) else owner.caller
    if leg is None or not any(".outputs" in doubt for doubt in plan.doubts[leg.progress]):
        return False
    return any(
        task.job.uses or re.search(r"(?i)event_name|github\.event\.|head_ref", str(task.job.node.raw))
        for task in plan.before(leg)
    )


def _refused(survey: Survey, error: SourceError) -> Finding:
    story = ["GitHub refuses the whole file, so no event runs it."]
    return Finding(
        error.problem, [Label(error.place, "")], story, _inline_env(survey, error) or Fix("correct this line")
    )


def _stray(survey: Survey, stray: StrayKey) -> Finding:
    place = stray.key.place
    finding = _refused(survey, SourceError(place, stray.problem))
    if stray.meant:
        line = survey.project.sources[place.path].lines[place.line - 1].replace(stray.key.raw, stray.meant, 1)
        finding.fix = Fix("correct the spelling", [edits.replace_line(place, line)])
    return finding


def _inline_env(survey: Survey, error: SourceError) -> Fix | None:
    """The commonest refusal: a group that reads `env`."""
    source = survey.project.sources.get(error.place.path)
    if source is None or "named-value: 'env'" not in error.problem:
        return None
    env = Node.read(source.path, source.text.encode()).get("env")
    values = {name.lower(): str(value) for name, value in env.raw.items()} if env and isinstance(env.raw, dict) else {}
    old = source.lines[error.place.line - 1]
    new = re.sub(r"\$\{\{ *env\.(\w+) *\}\}", lambda match: values.get(match[1].lower(), match[0]), old)
    inlined = [] if re.search(r"\b(?:env|secrets)\.", new) or new == old else [edits.replace_line(error.place, new)]
    return Fix("`env` does not exist yet at this point: write the value itself, or use `vars`", inlined)


def _confirm_failure(plan: Plan, block: Concurrency, error: SourceError) -> Finding | None:
    actor = alone(plan)
    if not (actor.run and any(each.place == error.place for each in actor.run.machine.errors)):
        return None
    what = "the run fails before any job starts" if block is plan.workflow.concurrency else "the job fails unstarted"
    story = [f"After {plan.occasion.words}, GitHub evaluates the block, and {what}."]
    fix = _fix_failure(plan, block, error)
    message = f"on {plan.occasion.on}, {error.problem}"
    return Finding(message, [Label(error.place, "")], story, fix, actor.stage.scenario(actor.run))


def _fix_failure(plan: Plan, block: Concurrency, error: SourceError) -> Fix:
    members = edits.members_of(block)
    policy = members.get("cancel-in-progress", "false")
    if "cannot be combined" in error.problem:
        queue = None if policy == "true" else remedies.braces(f"{remedies.as_expression(policy)} && 'single' || 'max'")
        return Fix("ask for the long queue only where nothing is cancelled", edits.change(block, {"queue": queue}))
    if "must be true or false" in error.problem:
        test = remedies.braces(f"format('{{0}}', {remedies.as_expression(policy)}) == 'true'")
        return Fix("compare the value, which always gives a boolean", edits.change(block, {"cancel-in-progress": test}))
    if "evaluates to nothing" in error.problem:
        if (slips := plan.survey.slips(block)) and repaired(members["group"], slips):
            return _repair(plan.survey, block)
        own = remedies.as_expression(members["group"])  # Two forks' branches can have one name, but not one number.
        name = remedies.braces(f"{remedies.NUMBER if own == 'github.head_ref' else own} || github.run_id")
        return Fix("fall back on a value that every event has", edits.change(block, {"group": name}))
    guarded = re.sub(r"(?i)(fromJSON\([\w.-]+)\)", r"\1 || 'null')", members["group"])
    if guarded != members["group"]:
        return Fix("give fromJSON something to read on every event", edits.change(block, {"group": guarded}))
    return Fix("make the block evaluate on this event too")


def _tell_collision(contest: Contest) -> Finding:
    clash = contest.clash
    assert clash.slip is not None
    blocks = sharing_blocks(clash)
    labels = name_labels(contest) + [Label(block.group.key_place, "and this") for block in blocks[2:]]
    message = f"{clash.slip.problem}, so unrelated runs share one group"
    fix = _repair(clash.victim.plan.survey, *blocks)
    finding = contest.finding(message, labels, f"Job '{clash.task.leg.label}' is left undone.", fix)
    finding.covers = blocks
    return finding


def _confirm_siblings(survey: Survey, siblings: cancels_sibling.Siblings) -> Finding | None:
    finding = siblings.confirm()
    if finding and siblings.slip:
        finding.message = f"{siblings.slip.problem}, so {finding.message}"
        if (repair := _repair(survey, *siblings.blocks)).edits:
            finding.fix = repair
    return finding


def _slip(survey: Survey, block: Concurrency, slip: Slip) -> Finding:
    story = ["That part of the name is the same for every run, though no two were found to collide by it."]
    alike = [
        each
        for each in survey.project.workflows[block.place.path].blocks
        if any(s.text == slip.text for s in survey.slips(each))
    ]
    return Finding(slip.problem, [Label(each.group.key_place, "") for each in alike], story, _repair(survey, *alike))


def _repair(survey: Survey, *blocks: Concurrency) -> Fix:
    changes = []
    for block in dict.fromkeys(blocks):
        if (slips := survey.slips(block)) and (name := repaired(edits.members_of(block)["group"], slips)):
            changes += edits.change(block, {"group": name})
    return Fix("write what was meant" if changes else "use a value that exists here, inside ${{ }}", changes)

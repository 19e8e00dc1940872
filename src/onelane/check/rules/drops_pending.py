"""A group keeps one waiter, and the one that replaces it does not do its work."""

from __future__ import annotations

from functools import partial
from itertools import pairwise

from onelane.check import edits, remedies
from onelane.check.contest import sharing_blocks, suspicions
from onelane.check.finding import WARNING, Finding, Fix, Label, Suspicion
from onelane.check.stage import SOON, Stage, time_to_join

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.contest import Contest
    from onelane.check.plan import Seat
    from onelane.check.survey import Survey


def suspect(survey: Survey) -> Iterator[Suspicion]:
    yield from suspicions(survey, "drops-pending", _tell)
    for plan in survey.plans:
        stages = [seat for seat in plan.seats if plan.occasion.moves and _is_stage(seat)]
        for first, second in pairwise(stages):
            if (first.block, first.key) == (second.block, second.key) and first.recurs:
                yield Suspicion(WARNING, (first.block,), partial(_confirm_skipped_stage, first, second))


def _tell(contest: Contest) -> Finding:
    clash = contest.clash
    victim, newcomer = clash.victim, clash.newcomer
    labels = [Label(victim.place, f"'{contest.name}' keeps only its newest waiter")]
    labels += [Label(newcomer.place, "this is the same group")]
    fix = remedies.keep_every_waiter(victim.plan.survey, sharing_blocks(clash))
    message = f"{newcomer.occasion.words} replaces {victim.occasion.run_words} in the queue"
    if not clash.same_workflow:
        files = newcomer.plan.workflow.file, victim.plan.workflow.file
        message = f"on {newcomer.occasion.words}, {files[0]} replaces {files[1]} in the queue"
    if clash.is_repeat and clash.changes:
        message = "of three quick pushes, the second one's changes are never handled"
        consequence = "The third run looks only at what its own push changed."
        labels.append(Label(clash.changes, "each run handles only its own push"))
    elif clash.is_repeat:
        message = "of three quick pushes, the second is never tested"
        consequence = "Turning cancel-in-progress off protects the run at work, but not the one that waits."
        fix = Fix(
            "give each commit a group of its own",
            edits.rename(victim.block, remedies.braces("github.event_name == 'push' && github.sha || ''")),
        )
    elif clash.deploy:
        consequence = f"The new run does other work, and the one that it replaces never gets to {clash.deploy.title}."
        labels.append(Label(clash.deploy.place, "this is dropped"))
    else:
        consequence = f"The new run does other work, so job '{clash.task.leg.label}' is left undone."
    finding = contest.finding(message, labels, consequence, fix)
    finding.covers = sharing_blocks(clash)
    return finding


def _is_stage(seat: Seat) -> bool:
    """One of the legs of a matrix that deploys to one place after another."""
    strategy = seat.leg and seat.leg.progress.strategy
    in_turn = bool(strategy and strategy.max_parallel == 1 and strategy.legs[1:])
    return in_turn and not seat.cancels and seat.queue == "single" and bool(seat.deploys)


def _confirm_skipped_stage(first: Seat, second: Seat) -> Finding | None:
    stage, plan = Stage(), first.plan
    oldest = stage.enter(plan)
    stage.enter(plan, SOON)
    newest = stage.enter(plan, time_to_join(second) - time_to_join(first) + SOON)
    stage.play()
    dropped = next((each for each in stage.result.casualties if each.run is newest.run and each.job), None)
    if not (dropped and dropped.job and dropped.by and dropped.by.job and dropped.by.run is not newest.run):
        return None
    age = "oldest" if dropped.by.run is oldest.run else "second"
    story = [
        f"Three runs, each for {plan.occasion.words}, take '{dropped.group}' leg by leg.",
        f"The {age} run's '{dropped.by.job.leg.label}' replaces the newest run's waiting '{dropped.job.leg.label}'.",
        "The newest commit skips that stage, and goes on to the next.",
    ]
    labels = [Label(first.place, "each leg asks for it anew")]
    fix = Fix("hold the group for the whole run", remedies.hoist([first]))
    return Finding("overlapping runs replace each other's stages", labels, story, fix, stage.scenario(dropped.job))

"""Which runs meet in a group, which rule each meeting falls under, and how grave it is."""

from __future__ import annotations

from itertools import chain, product

from onelane.check import work
from onelane.check.clash import Clash
from onelane.check.deploy_table import APPLY, PUBLISH, SITE
from onelane.check.finding import NOTE, WARNING
from onelane.check.occasion import BRANCH, PULL_REQUEST, QUEUE, TAG

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from onelane.check.plan import Seat
    from onelane.check.survey import Survey
    from onelane.workflow.concurrency import Concurrency
    from onelane.workflow.model import Workflow

    Verdict = tuple[str, str] | None  # The rule and the severity.

# However many share a name, each is compared with a few others only, so that the cost stays linear.
_NEIGHBOURS_MAX = 4
_SEATS_MAX = 30
_EVIDENCE_MAX = 3


def clashes_by_rule(survey: Survey) -> dict[str, list[Clash]]:
    found: dict[str, list[Clash]] = {}
    settled: set[Concurrency] = set()
    for seats in survey.by_name.values():
        parties = _parties(seats)
        for rule, clash in chain(_judged(_pairs_within(parties), seats), _across(parties, seats, settled)):
            found.setdefault(rule, []).append(clash)
    return {rule: sorted(clashes, key=_unlikeliness) for rule, clashes in found.items()}


def _judged(pairs: Iterable[tuple[Seat, Seat]], seats: list[Seat]) -> Iterator[tuple[str, Clash]]:
    for victim, newcomer in pairs:
        clash = Clash(victim, newcomer, seats)
        if verdict := _judge(clash):
            rule, clash.severity = verdict
            yield rule, clash


def _across(parties: list[list[Seat]], seats: list[Seat], settled: set[Concurrency]) -> Iterator[tuple[str, Clash]]:
    """One finding covers all the workflows that wrongly share a name, so a few clashes settle it for them all."""
    if len(parties) < 2 or settled.issuperset(seat.block for seat in seats):
        return
    evidence = 0
    for rule, clash in _judged(_pairs_across(parties), seats):
        yield rule, clash
        evidence += rule == "cancels-other-workflow" and clash.severity == WARNING
        if evidence == _EVIDENCE_MAX:
            settled.update(seat.block for seat in seats)
            return


def _unlikeliness(clash: Clash) -> tuple[int, ...]:
    """Of the clashes with one cause, the likeliest is told."""
    occasions = clash.victim.occasion, clash.newcomer.occasion
    manual, seldom = sum(each.manual for each in occasions), sum(not each.moves for each in occasions)
    return manual, not clash.stops, not clash.deploy, seldom, clash.is_repeat != clash.stops


def _parties(seats: list[Seat]) -> list[list[Seat]]:
    """The seats of each workflow, with one standing for all the legs of a job."""
    by_workflow: dict[Workflow, dict[object, Seat]] = {}
    for seat in seats:
        by_workflow.setdefault(seat.plan.workflow, {}).setdefault((seat.plan, seat.block), seat)
    return [[*each.values()][:_SEATS_MAX] for each in by_workflow.values()]


def _pairs_within(parties: list[list[Seat]]) -> Iterator[tuple[Seat, Seat]]:
    for party in parties:
        for victim in party:
            plan = victim.plan
            matters = plan.may_deploy or plan.survey.notes  # Otherwise a repeat does all that the first run would have.
            if matters and victim.occasion.repeats and victim.recurs:
                yield victim, victim
            yield from ((victim, each) for each in party if each.plan is not plan)


def _pairs_across(parties: list[list[Seat]]) -> Iterator[tuple[Seat, Seat]]:
    for index, party in enumerate(parties):
        for step in range(1, min(len(parties), _NEIGHBOURS_MAX + 1)):
            yield from product(party, parties[(index + step) % len(parties)])


def _judge(clash: Clash) -> Verdict:
    if not _can_happen(clash) or _is_deliberate(clash) or not clash.victim.tasks:
        return None
    if all(work.is_minor(task.job) for task in clash.newcomer.plan.tasks) and not _same_jobs(clash):
        verdict = _judge_noop(clash)
    elif clash.stops and _interrupts(clash):
        verdict = "interrupts-deploy", _gravity_of_interruption(clash)
    elif clash.lost:
        verdict = _judge_loss(clash)
    else:
        verdict = _judge_supersession(clash)
    if verdict and verdict[0] != "interrupts-deploy" and not clash.is_repeat and clash.slip:
        verdict = "invalid", WARNING
    return (verdict[0], NOTE) if verdict and _is_rare(clash) else verdict


def _is_rare(clash: Clash) -> bool:
    """Some runs only try out a change to the workflow itself. Merges of one particular branch come one at a time."""
    for seat in (clash.victim, clash.newcomer):
        paths = seat.plan.paths
        if seat.occasion.rare or (
            paths and not clash.together and all(path.startswith(".github/workflows/") for path in paths)
        ):
            return True
    first, second = clash.victim.occasion, clash.newcomer.occasion
    if first.manual and second.on == "schedule" and not second.repeats:
        return True  # The manual run would have to be at work just then.
    return "head" in clash.victim.occasion.spec and clash.victim.occasion.closes and not clash.stops


def _can_happen(clash: Clash) -> bool:
    first, second = clash.victim.occasion, clash.newcomer.occasion
    if not clash.stops and (clash.victim.cancels or "max" in (clash.victim.queue, clash.newcomer.queue)):
        return False
    if any(a.key == b.key and (a.recurs or a is not b) for a in clash.victim.outer for b in clash.newcomer.outer):
        return False  # They meet in the outer group first.
    if clash.is_repeat:
        return True
    if clash.together and _is_cancelled_earlier(clash):
        return False
    if not clash.stops and clash.same_subject and first.kind in (TAG, QUEUE) and not _is_crowded(clash):
        return False  # It comes once, so no third run holds the group.
    if first is second and first.on != "workflow_call":
        return not first.manual
    if first.on == second.on == "schedule":
        return _coincide(first.spec["cron"], second.spec["cron"])
    if "workflow_call" in (first.on, second.on):
        return False  # Nothing says that they ever come close together.
    return not (clash.same_subject and (first.closes or second.spec.get("action") == "opened"))


def _coincide(first: str, second: str) -> bool:
    """Whether two schedules plainly have a minute in common."""
    return all(a == b or "*" in (a, b) for a, b in zip(first.split(), second.split(), strict=False))


def _is_cancelled_earlier(clash: Clash) -> bool:
    """Whether a job that the victim needs loses to the same run, so that the victim never starts."""
    victim = clash.victim
    if not (victim.leg and victim.leg.job.needs):
        return False
    cancelling = {seat.key for seat in clash.newcomer.plan.seats if seat.cancels}
    return any(seat.key in cancelling for task in victim.plan.before(victim.leg) for seat in task.seats)


def _is_crowded(clash: Clash) -> bool:
    """Whether the name is not the subject's own, or three runs for the subject have it."""
    seats = clash.sharers[:_SEATS_MAX]
    return len({seat.plan for seat in seats}) > 2


def _is_deliberate(clash: Clash) -> bool:
    """Closing a pull request is meant to end its work, whatever the closing run does."""
    return clash.same_subject and clash.newcomer.occasion.closes and not clash.victim.occasion.closes


def _same_jobs(clash: Clash) -> bool:
    return [task.job for task in clash.victim.plan.tasks] == [task.job for task in clash.newcomer.plan.tasks]


def _judge_noop(clash: Clash) -> Verdict:
    newcomer, first = clash.newcomer, clash.victim.occasion
    if not newcomer.plan.complete or newcomer.occasion.manual or clash.outdates:
        return None
    if not clash.stops and (first.manual or (clash.same_subject and first.kind == PULL_REQUEST)):
        return "cancelled-by-noop", NOTE  # It takes three runs at once, of one person's or one pull request's.
    if clash.deploy:
        return "cancelled-by-noop", WARNING
    superseded = clash.same_subject and newcomer.occasion.moves
    # A command seldom waits behind another, and a policy that spares the holder shows that this was weighed.
    policy = newcomer.block.cancel_in_progress
    seldom = (clash.same_subject and not first.moves) or (policy is not None and policy.is_dynamic)
    return "cancelled-by-noop", NOTE if superseded or (seldom and not clash.stops) else WARNING


def _interrupts(clash: Clash) -> bool:
    """It is the policy that is at fault, and not the name, where the two runs do belong in one group."""
    if clash.deploy is None or clash.deploy.kind == SITE:
        return False
    environments = {deploy.environment for _, deploy in clash.newcomer.plan.deploys}
    alike = clash.deploy.environment in environments and not clash.other_choice
    return not clash.lost or (alike and ((clash.same_subject and clash.same_workflow) or not clash.name_separates))


def _gravity_of_interruption(clash: Clash) -> str:
    deploy, occasion = clash.deploy, clash.victim.occasion
    assert deploy is not None
    if _is_overruled(clash):
        return NOTE
    if any(not seat.cancels for seat in clash.task.seats if clash.victim in seat.outer):
        return WARNING  # Its own group says that it must not be stopped.
    preview = occasion.kind == PULL_REQUEST and clash.same_subject and deploy.kind != APPLY
    harmless = preview or _is_restart(clash) or _only_watches(clash)
    return NOTE if harmless or clash.task.is_unsure(deploy) else WARNING


def _only_watches(clash: Clash) -> bool:
    """A rollout that a platform carries out goes on without the run. Of two to one place, one may not start."""
    deploys = [deploy for _, deploy in clash.victim.deploys]
    steps = {(each.environment, each.place) for each in deploys}
    whole = all(each.is_handed_over for each in deploys) and len(steps) == len({each.environment for each in deploys})
    return whole and not (clash.lost or clash.changes)


def _is_restart(clash: Clash) -> bool:
    """A person who starts a run again means to stop the first, but may not think of a lock that this leaves behind."""
    deploy, triggers = clash.deploy, clash.victim.plan.workflow.triggers
    locks = deploy and deploy.kind == APPLY and "pull_request" not in triggers
    return clash.victim.occasion.manual and clash.newcomer.occasion.manual and not locks


def _is_overruled(clash: Clash) -> bool:
    """A person who starts a run by hand over an automatic one may well mean it, and sees what happens."""
    return clash.newcomer.occasion.manual and not clash.victim.occasion.manual


def _judge_loss(clash: Clash) -> Verdict:
    misnamed = clash.name_separates and not (clash.same_subject and clash.deploy)
    if clash.stops or misnamed or (clash.goes_elsewhere and clash.same_workflow):
        rule = "cancels-other-change" if clash.same_workflow else "cancels-other-workflow"
    else:
        rule = "drops-pending"
    grave = _is_grave_cancellation(clash) if clash.stops else _is_grave_replacement(clash)
    if clash.victim.occasion.kind == TAG and clash.same_workflow and not (clash.deploy or clash.name_separates):
        grave &= any(work.makes_a_version(task.job) for task in clash.lost)
    return rule, WARNING if grave and not _is_overruled(clash) else NOTE


def _is_grave_cancellation(clash: Clash) -> bool:
    first, second = clash.victim.occasion, clash.newcomer.occasion
    if first.manual and second.manual:
        return clash.goes_elsewhere or bool(
            clash.other_inputs and (clash.deploy or any(map(work.names_a_change, clash.other_inputs)))
        )
    if first.manual and not (clash.same_workflow or clash.name_separates or clash.deploy):
        return False  # One name, written into two workflows, is meant to make room.
    # What a push to a branch leaves undone, the next push does.
    return not (
        clash.same_subject and clash.same_workflow and first.moves and first.kind == BRANCH and not clash.deploy
    )


def _is_grave_replacement(clash: Clash) -> bool:
    """It takes three runs at once, which is ordinary only for events that come in bursts."""
    first, second = clash.victim.occasion, clash.newcomer.occasion
    if first.manual:
        own_group = clash.sharers[0].plan.workflow is clash.sharers[-1].plan.workflow
        urgent = bool(clash.deploy) and work.is_rollback(f"{clash.victim.plan.workflow.file} {clash.task.leg.path}")
        declared = clash.victim.plan.workflow.triggers[first.on].inputs
        chosen = second.manual and not first.inputs.keys().isdisjoint(second.inputs)
        offered = chosen or any(declared[name].type == "choice" for name in first.inputs)
        return urgent or (clash.goes_elsewhere and own_group and offered)
    if first is second or first.kind == QUEUE:
        return True
    if first.kind == PULL_REQUEST and clash.victim.plan.paths and not (clash.same_subject or clash.name_separates):
        return False  # Few pull requests touch those paths, and the dropped run shows on its own, to be run again.
    if first.kind == second.kind == PULL_REQUEST and _is_one_sandbox(clash):
        return False
    if "schedule" in (first.on, second.on) and (clash.same_subject or not clash.name_separates):
        return False
    if first.moves and second.on == "repository_dispatch":
        return False
    if first.kind == BRANCH and second.kind == TAG and clash.deploy and clash.deploy.kind == PUBLISH:
        return False  # What a branch publishes, its next push publishes too.
    if clash.deploy or all(task.is_doubtful for task in clash.lost):
        return bool(clash.deploy)
    return not ((first.moves and first.kind == BRANCH) or (clash.same_subject and clash.same_workflow))


def _is_one_sandbox(clash: Clash) -> bool:
    """Pull requests that only deploy, and all to one environment, overwrite each other in any case."""
    others = {deploy.content for _, deploy in clash.newcomer.deploys}
    return all(any(each.named and each.content in others for each in task.deploys) for task in clash.victim.tasks)


def _judge_supersession(clash: Clash) -> Verdict:
    """The newest run mostly does all that the older one would have, but not if each handles its own changes."""
    if not (clash.is_repeat and clash.victim.occasion.moves and clash.victim.occasion.kind == BRANCH):
        return None
    if clash.deploy and clash.changes:
        return ("interrupts-deploy" if clash.stops else "drops-pending"), WARNING
    policy = clash.victim.block.cancel_in_progress
    meant_for_every_commit = policy is not None and policy.is_dynamic and not clash.deploy
    return ("drops-pending", NOTE) if not clash.stops and (meant_for_every_commit or clash.changes) else None

"""Play a clash in the simulator, and tell what happened."""

from __future__ import annotations

from onelane.check.finding import Finding, Label, Suspicion, sentence
from onelane.check.occasion import QUEUE, TAG
from onelane.check.stage import SOON, Stage, time_to_join, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    from onelane.check.clash import Clash
    from onelane.check.finding import Fix
    from onelane.check.plan import Seat
    from onelane.check.stage import Actor
    from onelane.check.survey import Survey
    from onelane.workflow.concurrency import Concurrency


class Contest:
    """`happened` says whether the newcomer did cancel or replace the victim."""

    def __init__(self, clash: Clash) -> None:
        self.clash = clash
        self.stage = Stage()
        self.holder_words = ""
        if clash.stops:
            self.victim = self.stage.enter(clash.victim.plan, slow=clash.task)
            ready = time_to_start(clash.task)
        else:
            self.victim, ready = self._queue_victim()
        self.newcomer = self._bring_newcomer(ready)
        self.stage.play()
        self.ticket = self.victim.ticket(clash.victim)
        by = self.ticket.by if self.ticket and self.ticket.hit_at is not None else None
        job = self.victim.job(clash.task)
        self.happened = by is not None and by.run is self.newcomer.run and not (job and job.status == "success")
        self.name = self.ticket.group if self.ticket else clash.victim.name

    def _queue_victim(self) -> tuple[Actor, float]:
        holder, keys, self.holder_words = _holder(self.clash)
        self.stage.enter(holder.plan, slow=holder.tasks[0], **keys)
        own = time_to_join(self.clash.victim)
        at = max(SOON, time_to_join(holder) + SOON - own)
        return self.stage.enter(self.clash.victim.plan, at), at + own

    def _bring_newcomer(self, ready: float) -> Actor:
        victim, newcomer = self.clash.victim, self.clash.newcomer
        at = max(self.victim.at, ready + SOON - time_to_join(newcomer))
        together = self.clash.together or (self.clash.same_subject and victim.occasion.kind == QUEUE)
        if together and not (victim.leg or newcomer.leg or self.clash.deploy):
            at = self.victim.at
        elif at == self.victim.at:
            at += 1
        return self.stage.enter(newcomer.plan, at, **({"commit": self.victim.event["id"]} if together else {}))

    def finding(self, message: str, labels: list[Label], consequence: str, fix: Fix) -> Finding:
        lost = (self.ticket.job if self.ticket else None) or self.victim.run
        scenario = self.stage.scenario(lost, self.victim.job(self.clash.task), self.newcomer.run)
        return Finding(message, labels, [*self._story(), consequence], fix, scenario)

    @property
    def verb(self) -> str:
        return "cancels" if self.clash.stops else "replaces"

    def _story(self) -> list[str]:
        clash = self.clash
        victim, newcomer = clash.victim, clash.newcomer
        together = clash.together
        second = "the same event" if together else clash.newcomer_words
        if clash.stops:
            busy = "" if together else f"while job '{clash.task.leg.label}' runs, "
            starts = "another run" if clash.same_workflow else newcomer.plan.workflow.file
            taker = f"whose {victim.title}" if victim.leg else "which"
            return [
                sentence(f"{victim.occasion.words} starts {victim.plan.workflow.file}, {taker} takes '{self.name}'."),
                sentence(f"{busy}{second} starts {starts}, which asks for the same group and cancels it."),
            ]
        first = victim.occasion.another if self.holder_words == victim.occasion.words else victim.occasion.words
        second = "a third" if clash.is_repeat else second
        taker = "a new run" if clash.same_workflow else newcomer.title
        return [
            sentence(f"{self.holder_words} takes '{self.name}'. After {first}, {victim.title} waits for it."),
            f"A group keeps one waiter, so after {second}, {taker} takes that place.",
        ]


def _holder(clash: Clash) -> tuple[Seat, dict[str, Any], str]:
    """Who keeps the group busy meanwhile, the keys that make it an event of its own, and the words for it."""
    victim, occasion = clash.victim, clash.victim.occasion
    own = str(occasion.subject[1])
    if not clash.same_subject and occasion.kind == clash.newcomer.occasion.kind:
        if occasion.kind == TAG and (earlier := own.replace("1", "0").replace("2", "0")) != own:
            return victim, {"tag": earlier}, occasion.words.replace(own, earlier)
        if occasion.kind == QUEUE:
            return victim, {"ref": occasion.spec["ref"].replace(own, "40")}, occasion.words.replace(own, "40")
        if "number" in occasion.spec:
            return victim, {"number": 40}, occasion.words.replace(own, "40")
    repeating = (seat for seat in (victim, clash.newcomer) if seat.occasion.repeats and seat.tasks and seat.recurs)
    seat = next(repeating, victim)
    return seat, {}, seat.occasion.words


def suspicions(survey: Survey, rule: str, tell: Callable[[Contest], Finding]) -> Iterator[Suspicion]:
    """One for each clash of a rule. Clashes that have a block in common have one cause."""
    for clash in survey.clashes.get(rule, ()):

        def confirm(clash: Clash = clash) -> Finding | None:
            contest = Contest(clash)
            return tell(contest) if contest.happened else None

        yield Suspicion(clash.severity, (clash.victim.block, clash.newcomer.block), confirm)


def sharing_blocks(clash: Clash) -> list[Concurrency]:
    """The victim's block, the newcomer's, and every other that gives the name."""
    return [*dict.fromkeys(seat.block for seat in (clash.victim, clash.newcomer, *clash.sharers))]


def name_labels(contest: Contest) -> list[Label]:
    victim, newcomer = contest.clash.victim, contest.clash.newcomer
    if victim.block is not newcomer.block:
        return [Label(victim.place, f"this is '{contest.name}'"), Label(newcomer.place, "and so is this")]
    parts = victim.block.group.parts(victim.contexts)
    empty = next((part for part in parts if part.term and not part.text), None)
    hint = f": {empty.source} is empty" if empty and len(empty.source) < 60 else ""
    return [Label(victim.place, f"'{contest.name}' for both{hint}")]

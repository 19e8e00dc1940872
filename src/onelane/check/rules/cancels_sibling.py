"""Jobs, legs or calls of one run have the same name, and nothing makes them take turns."""

from __future__ import annotations

from onelane.check import edits, remedies
from onelane.check.finding import ERROR, NOTE, Finding, Fix, Label, Suspicion
from onelane.check.plan import lineage, precedes
from onelane.check.stage import alone

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Plan, Seat
    from onelane.check.slips import Slip
    from onelane.check.survey import Survey

_RIVALS_MAX = 12


class Siblings:
    """Seats of one run that may ask for one name at the same time."""

    def __init__(self, seats: list[Seat]) -> None:
        self.seats = seats
        self.blocks = tuple(dict.fromkeys(seat.block for seat in seats))
        plan = seats[0].plan
        doubts = sorted((plan.doubts[seat.leg.progress] for seat in seats if seat.leg), key=len)
        enough = 2 if any(seat.cancels for seat in seats) else 3
        # Under different unknown conditions, they may never run together.
        self.certain = not plan.occasion.rare and any(sum(each <= most for each in doubts) >= enough for most in doubts)

    @property
    def slip(self) -> Slip | None:
        slips = self.seats[0].plan.survey.slips(self.seats[0].block)
        return next(
            (s for s in slips if any(s.tells_apart(self.seats[0]) != s.tells_apart(b) for b in self.seats)), None
        )

    def confirm(self) -> Finding | None:
        actor = alone(self.seats[0].plan)
        lost = [(seat, ticket) for seat in self.seats if (ticket := actor.ticket(seat)) and ticket.hit_at is not None]
        lost = [(seat, ticket) for seat, ticket in lost if ticket.by and ticket.ticket.cause != "deadlock"]
        if not lost:
            return None
        victim, ticket = lost[0]
        rival = next((seat for seat in self.seats if actor.ticket(seat) is ticket.by), self.seats[-1])
        how = "cancels" if rival.cancels else "replaces"
        story = [
            f"After {victim.occasion.words}, {len(self.seats)} jobs of the one run ask for '{ticket.group}'.",
            f"'{rival.label}' {how} '{victim.label}'" + ("." if rival.cancels else ", since a group keeps one waiter."),
        ]
        labels = [
            Label(victim.place, f"'{ticket.group}' for '{victim.label}'"),
            Label(rival.place, f"and for '{rival.label}'"),
        ]
        if victim.block is rival.block:
            labels = [Label(victim.place, f"'{ticket.group}' for all of them")]
            fork = next(
                (
                    a
                    for a, b in zip([*lineage(victim.leg)][::-1], [*lineage(rival.leg)][::-1], strict=False)
                    if a is not b
                ),
                None,
            )
            labels += (
                [Label((fork.job.strategy.key_place if fork.job.strategy else fork.job.place), "they part here")]
                if fork
                else []
            )
        verb = "finishes" if len(lost) == 1 else "finish"
        message = f"jobs of one run {how[:-1]} each other, and {len(lost)} of {len(self.seats)} never {verb}"
        return Finding(message, labels, story, self._fix(), actor.stage.scenario(ticket.job, actor.run))

    def _fix(self) -> Fix:
        changes = []
        for block in self.blocks:
            seats = [seat for seat in self.seats if seat.block is block]
            parts = [remedies.braces(each) for each in _differences(seats)]
            if len(self.blocks) > 1:
                owner = seats[0].leg.job if seats[0].leg and seats[0].leg.job.concurrency is block else None
                parts.insert(0, owner.id if owner else remedies.stem(block.place.path))
            if not parts:
                return remedies.keep_every_waiter(self.seats[0].plan.survey, self.blocks)
            changes += edits.rename(block, "".join(f"-{part}" for part in parts))
        return Fix("put what tells them apart into the name", changes)


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for siblings in find(survey):
        if not siblings.slip:
            yield Suspicion(ERROR if siblings.certain else NOTE, siblings.blocks, siblings.confirm)


def find(survey: Survey) -> Iterator[Siblings]:
    return (Siblings(seats) for plan in survey.plans if plan.seats[1:] for seats in _rivals(plan))


def _rivals(plan: Plan) -> Iterator[list[Seat]]:
    by_name: dict[str, list[Seat]] = {}
    for seat in plan.seats:
        # Within one run, equal unknowns are equal, unless each job has a value of its own for them.
        if seat.leg and (seat.known or "«matrix" not in seat.name) and all(each.key != seat.key for each in seat.outer):
            by_name.setdefault(seat.key, []).append(seat)
    for seats in by_name.values():
        few = seats[:_RIVALS_MAX]
        free = [a for a in few if any(a is not b and _can_meet(a, b) for b in few)] if few[1:] else []
        crowded = free[2:] or any(seat.cancels for seat in free)
        if crowded and any(seat.queue == "single" and seat.unknown in ((), ("group",)) for seat in free):
            yield free + seats[_RIVALS_MAX:]


def _can_meet(a: Seat, b: Seat) -> bool:
    assert a.leg and b.leg
    if a.leg.progress is b.leg.progress:
        return a.leg.progress.strategy is not None and a.leg.progress.strategy.max_parallel > 1
    return not (precedes(a.leg, b.leg) or precedes(b.leg, a.leg)) and (
        a.known or a.leg.frame is b.leg.frame or "«needs" not in a.name
    )


def _differences(seats: list[Seat]) -> list[str]:
    """Few expressions that between them tell these seats of one block apart."""
    chosen: list[str] = []
    marks: list[tuple[str, ...]] = [() for _ in seats]
    for context in ("matrix", "inputs"):
        tables = [seat.contexts.get(context) or {} for seat in seats]
        for key in dict.fromkeys(key for table in tables for key in table):
            longer = [(*mark, repr(table.get(key))) for mark, table in zip(marks, tables, strict=True)]
            if len(set(longer)) > len(set(marks)):
                nested = any(isinstance(table.get(key), (list, dict)) for table in tables)
                chosen.append("strategy.job-index" if nested else f"{context}.{key}")
                marks = longer
    return [*dict.fromkeys(chosen)]

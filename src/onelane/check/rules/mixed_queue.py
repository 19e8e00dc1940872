"""One name is asked for with both kinds of queue, and GitHub does not say what happens then."""

from __future__ import annotations

from functools import partial

from onelane.check import remedies
from onelane.check.finding import NOTE, Finding, Label, Suspicion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Seat
    from onelane.check.survey import Survey


def suspect(survey: Survey) -> Iterator[Suspicion]:
    for seats in survey.by_name.values():
        long = next((seat for seat in seats if seat.queue == "max"), None)
        short = [seat for seat in seats if seat.queue == "single"]
        if long and short:
            yield Suspicion(NOTE, (long.block, short[0].block), partial(_tell, survey, long, short))


def _tell(survey: Survey, long: Seat, short: list[Seat]) -> Finding:
    labels = [Label(short[0].place, "here the group keeps one waiter"), Label(long.place, "and here up to 100")]
    story = ["GitHub does not say whether a newcomer with the short queue cancels those that joined with the long one."]
    fix = remedies.keep_every_waiter(survey, dict.fromkeys(seat.block for seat in short))
    return Finding(f"'{long.name}' is joined with different values of 'queue'", labels, story, fix)

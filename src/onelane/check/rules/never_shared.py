"""No two runs ever have the same name, so the group keeps nothing apart and cancels nothing."""

from __future__ import annotations

import re
from functools import partial

from onelane.check import edits, remedies, work
from onelane.check.finding import NOTE, WARNING, Finding, Fix, Label, Suspicion, sentence
from onelane.check.occasion import PULL_REQUEST
from onelane.check.stage import SOON, Stage, time_to_start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.check.plan import Seat
    from onelane.check.survey import Survey
    from onelane.workflow.concurrency import Concurrency

RUN_ID = r"\$\{\{ *github\.run_(?:id|number) *\}\}"
_COMMIT = r"\$\{\{ *github\.(?:sha|event\.after|event\.pull_request\.head\.sha|event\.head_commit\.id) *\}\}"


def suspect(survey: Survey) -> Iterator[Suspicion]:
    by_block: dict[Concurrency, list[Seat]] = {}
    for seat in survey.seats:
        if not seat.occasion.rare:
            by_block.setdefault(seat.block, []).append(seat)
    pushed = (seat for seat in survey.seats if seat.occasion.moves and seat.occasion.kind == PULL_REQUEST)
    preview = next((seat for seat in pushed if not seat.leg and seat.recurs and seat.deploys), None)
    for block, every in by_block.items():
        seats = [seat for seat in every if seat.occasion.moves] or every
        if not all(seat.known and _is_alone(survey, seat) for seat in seats):
            continue
        seat, workflow = seats[0], seats[0].plan.workflow
        if all(each.occasion.closes for each in seats):
            if preview and seat.tasks and work.is_clean_up(" ".join([workflow.file, *workflow.jobs])):
                yield Suspicion(WARNING, (block,), partial(_confirm_clean_up, seat, preview))
        elif not any(each.recurs for each in seats) and (severity := _gravity(seats)) and seat.tasks:
            yield Suspicion(severity, (block,), partial(_confirm, seat))


def _is_alone(survey: Survey, seat: Seat) -> bool:
    """Whether no other run has the name, leaving out those that cannot both happen."""
    return all(each is seat or (each.block is seat.block and each.occasion.closes) for each in survey.by_name[seat.key])


def _gravity(seats: list[Seat]) -> str | None:
    """A fallback on the run's id is the usual way to opt out, and a commit's id the usual way to build it once."""
    name, events = str(seats[0].block.group.raw), {seat.occasion.on for seat in seats}
    once_per_commit = len(events) > 1 or "workflow_run" in events or not all(seat.cancels for seat in seats)
    if seats[0].occasion.moves and (re.search(RUN_ID, name) or (re.search(_COMMIT, name) and not once_per_commit)):
        return WARNING if any(seat.cancels or seat.deploys for seat in seats) else NOTE
    return NOTE if "github.run_" in name else None


def _overlap(first: Seat, second: Seat) -> tuple[Stage, dict[str, object]] | None:
    stage, task = Stage(), first.tasks[0] if not first.deploys else first.deploys[0][0]
    one = stage.enter(first.plan, slow=task)
    two = stage.enter(second.plan, time_to_start(task) + SOON)
    stage.play()
    held, other = one.ticket(first), two.ticket(second)
    if not (held and other and held.hit_at is None and other.behind is None and held.group != other.group):
        return None
    return stage, stage.scenario(one.run, two.run, times=True)


def _confirm(seat: Seat) -> Finding | None:
    if not (played := _overlap(seat, seat)):
        return None
    stage, scenario = played
    one, two = (actor.name(seat) for actor in stage.actors)
    story = [
        f"{sentence(seat.occasion.run_words)} takes '{one}', and the next one '{two}'.",
        "They never meet, so " + ("the outdated run goes on to its end." if seat.cancels else "they run side by side."),
    ]
    name = edits.members_of(seat.block)["group"]
    subject = remedies.braces(remedies.subject_expression(seat.plan.workflow))
    rest = re.sub(rf"[-_/ :]*(?:{RUN_ID}|{_COMMIT})", "", name).lstrip("-_/ :")
    if rest == name:
        fix = Fix("remove the group, or name what the runs have in common", edits.remove(seat.block.node))
    else:
        better = (
            rest
            if re.search(r"github\.(?:ref|head_ref)|\.number", rest)
            else f"{rest or remedies.braces('github.workflow')}-{subject}"
        )
        changes = {"group": better, **({"cancel-in-progress": None} if seat.deploys else {})}
        fix = Fix("leave out the part that changes with each run", edits.change(seat.block, changes))
    return Finding(
        "the group's name differs for every run, so it does nothing",
        [Label(seat.place, "no two runs share this")],
        story,
        fix,
        scenario,
    )


def _confirm_clean_up(clean_up: Seat, preview: Seat) -> Finding | None:
    if not (played := _overlap(preview, clean_up)):
        return None
    labels = [
        Label(clean_up.place, f"this is '{clean_up.name}', and a pull request closes once"),
        Label(preview.place, f"the deploy is in '{preview.name}'"),
    ]
    story = [
        f"{sentence(preview.occasion.words)} starts {preview.plan.workflow.file}, which deploys.",
        f"Meanwhile {clean_up.occasion.words} starts the clean-up, under a name that no other run has.",
        "It neither waits for the deploy nor stops it, so what the deploy makes afterwards stays.",
    ]
    name = edits.members_of(preview.block)["group"].replace(
        remedies.braces("github.workflow"), preview.plan.workflow.name
    )
    fix = Fix("join the deploy's group", edits.change(clean_up.block, {"group": remedies.with_own_ref(name)}))
    return Finding("the clean-up's group is not the deploy's, so it does nothing", labels, story, fix, played[1])

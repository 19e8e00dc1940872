"""Where a run's outcome rests on behaviour that GitHub does not document, beyond what its own machine noticed."""

from __future__ import annotations

from onelane.workflow.progress import CANCELLED, FAILURE, Assumption, Frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from onelane.simulate.records import RunRecord, TicketRecord


def assumptions_of(run: RunRecord) -> Iterator[Assumption]:
    yield from run.machine.assumptions
    for record in run.tickets:
        if block := record.hold.concurrency:
            yield from (Assumption("github", text, block.place) for text in _choices(record))
    results = {progress.result for progress in run.machine.frame.jobs.values()}
    if run.status == FAILURE and CANCELLED in results:
        yield Assumption("github", "a run with a failed and a cancelled job has failed", run.workflow.node.place)


def _choices(record: TicketRecord) -> Iterator[str]:
    ticket, job = record.ticket, record.job
    if record.by and ticket.cause != "deadlock" and record.by.ticket.created_at == ticket.created_at:
        yield "those that reach a group at one moment do so in the order of the scenario, the files and the jobs"
    if ticket.cause == "gate":
        yield "a job joins its group before its environment refuses its ref"
    if job is None:
        return
    if ticket.cause == "deadlock" and record.run.ended != ticket.ended_at:
        yield "a deadlock leaves the run's other jobs running"
    if isinstance(record.hold.owner, Frame) and job.leg.hold and record.behind:
        yield "a call takes the calling job's group before the called workflow's"
    strategy = job.leg.progress.strategy
    if record.by and ticket.cause != "deadlock" and strategy and strategy.fail_fast and len(strategy.legs) > 1:
        yield "a leg that its group cancels does not set off fail-fast"

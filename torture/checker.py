"""Judge a run by what its commands wrote. Nothing here imports onelane, and only the accounting asks the store."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Client:
    """What one wrapper was asked to do, what was done to it, and how it exited."""

    name: str
    group: str
    generation: int | None = None
    rollback: bool = False
    status: int | None = None
    stderr: str = ""
    down_until: dict = field(default_factory=dict)  # of its processes that a fault hit
    outside_promise: bool = False  # It may overlap, and then the fence must turn it away.


STATES_BY_STATUS = {
    0: ("succeeded", "duplicate"),
    1: ("failed",),
    111: ("cancelled",),
    112: ("stale",),
    113: ("refused",),
    124: ("timed_out",),
}


def judge_target(lines, fenced, clients):
    """Return the violations in one target's log and in its fenced writes."""
    entries = [(clients[name], kind, details) for name, kind, *details in map(str.split, lines)]
    begins = [(client, int(details[0])) for client, kind, details in entries if kind == "begin"]
    applied = Counter(request for _, kind, details in entries if kind == "apply" for request in details)
    violations = [*_overlaps(entries), *_disorder(begins)]
    violations += [f"request: {request} was applied {count} times" for request, count in applied.items() if count > 1]
    violations += [f"repeat: {name} began twice" for name, n in Counter(c.name for c, _ in begins).items() if n > 1]
    if fenced != sorted(fenced):
        violations.append("fenced write: the target accepted a lower token after a higher one")
    return violations


def _overlaps(entries):
    writer, finished = None, set()
    for client, kind, _ in entries:
        if client.name != writer and (kind == "begin" or not client.outside_promise):
            if client.name in finished:
                yield f"overlap: {client.name} wrote after {writer} began"
            finished.add(writer)
            writer = client.name


def _disorder(begins):
    last_fence, highest, rolled_back = -1, -1, None
    for client, fence in begins:
        if fence <= last_fence:
            yield f"fence: {client.name} got {fence} after {last_fence}"
        last_fence = fence
        if client.generation is not None:
            if not client.rollback and (client.generation < highest or client.generation == rolled_back):
                yield f"generation: {client.name} began {client.generation} after {highest}"
            highest = max(highest, client.generation)
            rolled_back = highest if client.rollback else rolled_back


def judge_fence(answers, clients):
    """Return the violations in what the fence told each command: it must pass a rightful holder."""
    violations = [] if answers else ["fence answer: nobody wrote through the fence"]
    for name, status in map(str.split, answers):
        client = clients[name]
        was_left_alone = client.status == 0
        if (status == "112" and not client.outside_promise) or (status not in ("0", "112") and was_left_alone):
            violations.append(f"fence answer: {name} got {status}")
    return violations


def account(lines, clients, history, *, leased):
    """Return the violations between the targets' logs, the wrappers' exits and the store's record."""
    violations = []
    records = {}
    for ticket in history:
        records.setdefault(ticket["labels"]["name"], []).append(ticket)
        if ticket["ended_at"] is None:
            violations.append(f"account: ticket {ticket['id']} is still {ticket['state']}")
    written = {}
    for name, kind, *details in map(str.split, lines):
        written.setdefault(name, {})[kind] = details
    applied = {request for wrote in written.values() for request in wrote.get("apply", [])}

    for name, client in clients.items():
        tickets, wrote = records.get(name, []), written.get(name, {})
        last = tickets[-1] if tickets else {}
        problems = {
            "crashed": "Traceback" in client.stderr,
            "was accepted, and has no record": ("as ticket" in client.stderr or client.status == 0) and not tickets,
            "ran with no grant on record": "begin" in wrote and last.get("fence") != int(wrote["begin"][0]),
            "is recorded as succeeded, but did not end": last.get("state") == "succeeded" and "end" not in wrote,
            f"exited {client.status}, which its record belies": last.get("state")
            not in STATES_BY_STATUS.get(client.status, [last.get("state")]),
            # Under a lease, a fault of the store can hit any client, and end it with 114 or 125.
            f"exited {client.status} unprovoked": not client.down_until
            and client.status not in (*STATES_BY_STATUS, *((114, 125) if leased else ())),
            "is a duplicate of nothing": last.get("state") == "duplicate" and last["request_id"] not in applied,
            "ran although it was turned away": client.status in (112, 113) and bool(wrote),
        }
        violations += [f"account: {name} {problem}" for problem, found in problems.items() if found]
    return violations

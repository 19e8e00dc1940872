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
    harmed: set = field(default_factory=set)
    outside_promise: bool = False  # judged by the fence alone


def judge_target(lines, fenced, clients):
    """Return the violations in one target's log and in its fenced writes."""
    violations = []
    writer, finished, fence, highest, applied = None, set(), -1, -1, Counter()
    for name, kind, *details in map(str.split, lines):
        client = clients[name]
        if client.outside_promise:
            continue
        if name != writer:
            if name in finished:
                violations.append(f"overlap: {name} wrote after {writer} began")
            finished.add(writer)
            writer = name
        if kind == "begin":
            if int(details[0]) <= fence:
                violations.append(f"fence: {name} got {details[0]} after {fence}")
            fence = int(details[0])
            if client.generation is not None:
                if client.generation < highest and not client.rollback:
                    violations.append(f"generation: {name} began {client.generation} after {highest}")
                highest = max(highest, client.generation)
        elif kind == "apply":
            applied.update(details)
    violations += [f"request: {request} was applied {count} times" for request, count in applied.items() if count > 1]
    if fenced != sorted(fenced):
        violations.append("fenced write: the target accepted a lower token after a higher one")
    return violations


def account(lines, clients, history):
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
            "exited 0 with another record": client.status == 0 and last.get("state") not in ("succeeded", "duplicate"),
            "is a duplicate of nothing": last.get("state") == "duplicate" and last["request_id"] not in applied,
            "ran although it was turned away": client.status in (112, 113) and bool(wrote),
        }
        violations += [f"account: {name} {problem}" for problem, found in problems.items() if found]
    return violations

"""The unknown outcomes that a person has yet to look at, for the dashboard and for alerts."""

from onelane.groups.ticket import DUPLICATE, SUCCEEDED, UNKNOWN, Ticket
from onelane.server.access import Access
from onelane.store.base import HistoryQuery

_LOOK_BACK = 7 * 86400
_UNKNOWNS_MAX = 200


def unresolved(access: Access, now: float, repo: str | None = None, group: str | None = None) -> list[Ticket]:
    query = HistoryQuery(repo=repo, group=group, states=[UNKNOWN], since=now - _LOOK_BACK, limit=_UNKNOWNS_MAX)
    unknown = [ticket for ticket in access.history(query) if ticket.resolution is None]
    settled = set()
    for repo_key, name in {ticket.key for ticket in unknown if ticket.request_id}:
        retries = access.history(query.replace(repo=repo_key, group=name, states=[SUCCEEDED, DUPLICATE]))
        settled |= {(retry.key, retry.request_id) for retry in retries if retry.request_id}
    return [ticket for ticket in unknown if (ticket.key, ticket.request_id) not in settled]

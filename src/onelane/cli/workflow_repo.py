"""A workflow takes its repo from git and a command does not, so with none configured they could miss each other."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onelane.client.origin import FALLBACK_REPO
from onelane.errors import InputError
from onelane.groups.ticket import UNLIMITED

if TYPE_CHECKING:
    from onelane.groups.commands import Join
    from onelane.store.base import Store


def unless_mistaken(store: Store, request: Join) -> Join:
    """Return the request, unless its repo would take it past a group or a gate that was set up with no repo."""
    if request.repo.casefold() == FALLBACK_REPO:
        return request
    if namesake := _busy_group(store, request) or _missed_gate(store, request):
        raise InputError(
            f"no repo was given, so this run is in {request.repo}, but {namesake} in {FALLBACK_REPO}; "
            f"add --repo {FALLBACK_REPO} to share it, or --repo {request.repo} to stay apart"
        )
    return request


def _busy_group(store: Store, request: Join) -> str | None:
    if request.limit == UNLIMITED:
        return None  # It only waits at a gate, and excludes nobody.
    # Every repo is asked for, since a token may not reach the fallback.
    for group in store.snapshot(None, request.group).groups:
        if group.repo.casefold() != FALLBACK_REPO or any(each.id in request.inside for each in group.holders):
            continue
        if group.tickets or group.hold:
            return f"a group '{group.group}' is {'busy' if group.tickets else 'on hold'}"
    return None


def _missed_gate(store: Store, request: Join) -> str | None:
    named = (request.environment or "").casefold()
    gates = [each for each in store.environments() if each.name.casefold() == named or each.binds(request.group)]
    own = {each.name.casefold() for each in gates if each.repo.casefold() == request.repo.casefold()}
    missed = [each for each in gates if each.repo.casefold() == FALLBACK_REPO and each.name.casefold() not in own]
    return f"environment '{missed[0].name}' has its rules" if missed else None

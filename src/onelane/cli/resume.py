"""Lift a group's hold, so that its waiters start again."""

import argparse

from onelane import settings
from onelane.cli import options, tickets
from onelane.groups.commands import Resume
from onelane.text import say

EXAMPLE = "onelane resume deploy"


def configure(parser: argparse.ArgumentParser) -> None:
    tickets.add_group(parser)


def main(arguments: argparse.Namespace) -> int:
    with options.open_existing_store(arguments) as store:
        address = tickets.group_address(store, arguments)
        group = next(iter(store.snapshot(address["repo"], address["group"]).groups), None)
        holds, actor = group.holds if group else [], store.own_actor() or settings.os_user()
        # Somebody who ends their own freeze may not know of another's.
        owner = actor if any(hold.by == actor for hold in holds) else holds[0].by if holds else ""
        store.apply(Resume(**address, actor=actor, by=owner))
    name = f"group '{address['group']}' in {address['repo']}"
    lifted = "; ".join(hold.reason for hold in holds if hold.by == owner)
    if staying := next((hold for hold in holds if hold.by != owner), None):
        say(
            f"one hold is lifted ({lifted}), but {name} stays on hold (by {staying.by}): {staying.reason}; "
            "resume again to lift this too"
        )
    else:
        say(f"{name} is no longer on hold ({lifted})" if holds else f"{name} was not on hold")
    return 0

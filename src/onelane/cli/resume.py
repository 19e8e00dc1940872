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
        hold = group.hold if group else None
        store.apply(Resume(**address, actor=settings.os_user(), by=hold.by if hold else ""))
    name = f"group '{address['group']}' in {address['repo']}"
    if group and group.failure and group.failure != hold:
        say(f"that hold is lifted, but {name} stays on hold: {group.failure.reason}; resume again to lift this too")
    else:
        say(f"{name} is no longer on hold ({hold.reason})" if hold else f"{name} was not on hold")
    return 0

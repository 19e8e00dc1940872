"""Lift a group's hold, so that its waiters start again."""

import argparse
import shlex

from onelane import settings
from onelane.cli import options, tickets
from onelane.groups.commands import Resume
from onelane.groups.group import Group
from onelane.text import say

EXAMPLE = "onelane resume deploy"


def configure(parser: argparse.ArgumentParser) -> None:
    tickets.add_group(parser)
    parser.add_argument("--by", metavar="NAME", help="of several holds, lift those that this person or ticket placed")


def main(arguments: argparse.Namespace) -> int:
    with options.open_existing_store(arguments) as store:
        address = tickets.group_address(store, arguments)
        group = next(iter(store.snapshot(address["repo"], address["group"]).groups), Group(**address))
        actor = store.own_actor() or settings.os_user()
        owner = arguments.by or _owner_meant(group, actor)
        store.apply(Resume(**address, actor=actor, by=owner))
    name = f"group '{address['group']}' in {address['repo']}"
    lifted = "; ".join(hold.reason for hold in group.holds if hold.by == owner)
    if staying := next((hold for hold in group.holds if hold.by != owner), None):
        done = f"one hold is lifted ({lifted})" if lifted else f"{owner} has no hold now"
        command = ["onelane", "resume", address["group"], "--repo", address["repo"], "--by", staying.by]
        say(f"{done}, but {name} stays on hold: {staying.reason}; lift that with: {shlex.join(command)}")
    else:
        say(f"{name} is no longer on hold ({lifted})" if lifted else f"{name} was not on hold")
    return 0


def _owner_meant(group: Group, actor: str) -> str:
    """Somebody who ends their own freeze may not know of another's, nor that theirs has run out."""
    if group.hold is None or any(hold.by == actor for hold in group.holds):
        return actor
    has_held_since = any(each.state == "held" and each.by == actor and each.at >= group.hold.at for each in group.log)
    return actor if has_held_since else group.hold.by

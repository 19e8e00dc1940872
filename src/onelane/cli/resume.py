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
    with options.open_store(arguments) as store:
        command = Resume(**tickets.group_address(store, arguments), actor=settings.os_user())
        was_held = any(group.hold for group in store.snapshot(command.repo, command.group).groups)
        store.apply(command)
    say(f"group '{command.group}' in {command.repo} {'is no longer' if was_held else 'was not'} on hold")
    return 0

"""Freeze a group. Its holder finishes; after that, only overrides and rollbacks start, and the rest wait."""

import argparse

from onelane import settings
from onelane.cli import options, tickets
from onelane.durations import format_duration
from onelane.groups.commands import Hold
from onelane.text import say

EXAMPLE = 'onelane hold deploy --reason "incident 214" --for 2h'


def configure(parser: argparse.ArgumentParser) -> None:
    tickets.add_group(parser)
    parser.add_argument("--reason", required=True, metavar="TEXT", help="shown to everyone who waits")
    parser.add_argument("--for", dest="seconds", type=options.duration, metavar="TIME", help="lift it after this long")
    parser.add_argument("--create", action="store_true", help="hold a group that has never been used")


def main(arguments: argparse.Namespace) -> int:
    with options.open_store(arguments) as store:
        command = Hold(
            **tickets.group_address(store, arguments),
            actor=settings.os_user(),
            reason=arguments.reason,
            seconds=arguments.seconds,
            create=arguments.create,
        )
        store.apply(command)
    period = "until 'onelane resume'" if command.seconds is None else f"for {format_duration(command.seconds)}"
    say(f"group '{command.group}' in {command.repo} is on hold {period}")
    return 0

"""On a target: run a command, unless a later holder of the group has been here. It needs no store.

FILE remembers the highest token, and commands that name it run one at a time.
Exit status: the command's own; 112 the token is old; 125 onelane failed; 126 cannot execute; 127 not found;
128+N onelane got signal N."""

from __future__ import annotations

import argparse
import os

from onelane.cli import options
from onelane.errors import InputError
from onelane.fence.rule import OldTokenError, Pass
from onelane.groups.ticket import DEFAULT_GRACE
from onelane.text import say

EXAMPLE = """
onelane run -g deploy -- sh -c 'ssh web1 onelane fence /srv/shop.fence --token "$ONELANE_FENCE" -- ./install.sh'
"""

_OLD_TOKEN = 112


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "onelane fence FILE [options] -- COMMAND..."
    add = parser.add_argument
    add("file", metavar="FILE", help="on a local disk; it is created on first use")
    add("command", nargs=argparse.PARSER, help=argparse.SUPPRESS)  # Unlike REMAINDER, it lets options follow FILE.
    add("--token", type=options.whole_number, metavar="N", help="the holder's token (default: $ONELANE_FENCE)")
    add("-g", "--group", help="the token's group, which FILE then keeps to (default: $ONELANE_GROUP)")
    grace = "from SIGINT to SIGKILL, when the command is interrupted (default: 10s)"
    add("--grace", type=options.duration, default=DEFAULT_GRACE, metavar="TIME", help=grace)


def main(arguments: argparse.Namespace) -> int:
    options.require_unix("fence")
    from onelane.fence import file
    from onelane.fence.command import announce_wait, run_locked

    argv = arguments.command[1:] if arguments.command[0] == "--" else arguments.command
    offered = _offered(arguments)
    try:
        lock = file.enter(arguments.file, offered, lambda: announce_wait(arguments.file))
    except OldTokenError as error:
        say(str(error))
        return _OLD_TOKEN
    return run_locked(argv, {"ONELANE_FENCE": str(offered.token)}, lock, arguments.grace)


def _offered(arguments: argparse.Namespace) -> Pass:
    token, inherited = arguments.token, os.environ.get("ONELANE_FENCE", "")
    if token is None:
        if not inherited:
            raise InputError("no fence token: run this under 'onelane run', or pass $ONELANE_FENCE on with --token")
        try:
            token = options.whole_number(inherited)
        except argparse.ArgumentTypeError as error:
            raise InputError(f"ONELANE_FENCE: {error}") from error
    if arguments.group is None and str(token) == inherited:  # Any other token is not known to be that group's.
        return Pass(token, os.environ.get("ONELANE_GROUP") or None)
    return Pass(token, arguments.group)

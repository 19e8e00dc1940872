"""Remove old history, in every repo unless one is given.

Marks, fences, holds and unsettled requests always stay. So do request ids, unless you say otherwise."""

import argparse
import re

from onelane import settings
from onelane.cli import options
from onelane.durations import format_duration
from onelane.text import say

EXAMPLE = "onelane prune --older-than 30d"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--older-than", type=_age, default=90 * 86400, metavar="TIME", help="with its unit (default: 90d)")
    add("--forget-requests", action="store_true", help="also forget settled request ids: a retry of one runs again")
    options.add_store(parser)


def _age(text: str) -> float:
    """Meant as days or months, `30` and `6m` would delete nearly everything."""
    seconds = options.duration(text)
    if seconds and re.fullmatch(r"[0-9.]+m?", text.strip().lower()):
        raise argparse.ArgumentTypeError(f"{text!r} could be misread; write days, hours or seconds: 30d, 12h, 90s")
    return seconds


def main(arguments: argparse.Namespace) -> int:
    repo, age = settings.configured_repo(arguments.repo), arguments.older_than
    with options.open_store(arguments) as store:
        count = store.prune(age, repo, forget_requests=arguments.forget_requests)
    where = f" in {repo}" if repo else ""
    say(f"removed {count} ticket{'s' * (count != 1)}{where} that ended more than {format_duration(age)} ago")
    return 0

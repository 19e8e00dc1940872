"""What the commands that show or change tickets share."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time

from onelane import settings
from onelane.cli import options
from onelane.client import origin
from onelane.groups.limits import check_name
from onelane.text import printable, wants_colour

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

    from onelane.groups.commands import Abandon, Cancel, Resolve, Review
    from onelane.groups.ticket import Ticket
    from onelane.store.base import Store

_STATE_STYLES = {
    "running": "bold green",
    "succeeded": "green",
    "pending": "yellow",
    "waiting": "magenta",
    "stopping": "bold red",
    "failed": "red",
    "timed_out": "red",
    "unknown": "bold red",
}


def add_ticket(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ticket", metavar="TICKET", help="its id, as 'onelane status' shows it")
    options.add_store(parser, repo=False)
    parser.add_argument(
        "--repo", help=argparse.SUPPRESS
    )  # An id needs none, but a script may pass it to every command.


def apply_to_ticket(
    arguments: argparse.Namespace, kind: type[Cancel | Abandon | Resolve | Review], **fields: Any
) -> tuple[Ticket, Ticket]:
    """Apply a person's command to the ticket named in the arguments, and return it as it was before and after."""
    with options.open_store(arguments) as store:
        before = store.require_ticket(arguments.ticket)
        command = kind(repo=before.repo, group=before.group, ticket=before.id, actor=settings.os_user(), **fields)
        after = store.apply(command).ticket
    assert after is not None
    return before, after


def add_group(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", metavar="GROUP")
    options.add_store(parser)


def group_address(store: Store, arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the `repo` and `group` that `onelane run` would use with the same options."""
    check_name("group name", arguments.group)
    return {"repo": origin.resolve_repo(store, arguments.repo, arguments.group), "group": arguments.group}


def add_scope(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help="only this group")
    options.add_store(parser)
    parser.add_argument("--all-repos", action="store_true", help="ignore a configured repo")
    parser.add_argument("--json", action="store_true", help="print a list of tickets, oldest first")


def scope(arguments: argparse.Namespace) -> tuple[str | None, str | None]:
    """Return the repo and the group to show. None is all of them."""
    repo = None if arguments.all_repos else settings.configured_repo(arguments.repo)
    for what, name in (("repo", repo), ("group", arguments.group)):
        if name is not None:
            check_name(what, name)
    return repo, arguments.group


def report_absent_store(arguments: argparse.Namespace) -> bool:
    """Say so if the store is a file that does not exist. Made now, a mistyped one would look idle."""
    location = settings.store_location(arguments.store)
    if "://" in location or os.path.exists(os.path.expanduser(location)):
        return False
    print("[]" if arguments.json else printable(f"there is no store at {location} yet: nothing has run there"))
    return True


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def console() -> Console:
    from rich.console import Console

    # In a pipe or a log, nothing is cut or folded, so that each ticket is one line for grep.
    return Console(color_system="standard" if wants_colour() else None, width=None if sys.stdout.isatty() else 10_000)


def text(content: str, style: str = "") -> Text:
    from rich.text import Text

    return Text(printable(content), style)


def whereabouts(store: Store, repo: str | None, group: str | None = None) -> Text:
    parts = {"store": store.location, "repo": repo, "group": group}
    return text(", ".join(f"{name} {value}" for name, value in parts.items() if value), "dim")


def state_text(state: str) -> Text:
    return text(state, _STATE_STYLES.get(state, "dim"))


def table(headings: list[str], rows: list[list[Text]], *, whole: int) -> Table:
    """Return a table without its empty columns. The first `whole` columns are never folded."""
    from rich.table import Table

    kept = [index for index in range(len(headings)) if any(row[index].plain for row in rows)]
    result = Table(box=None, pad_edge=False, header_style="dim")
    for index in kept:
        width = max(len(headings[index]), *(row[index].cell_len for row in rows)) if index < whole else None
        result.add_column(headings[index], no_wrap=index < whole, min_width=width, overflow="fold")
    for row in rows:
        result.add_row(*(row[index] for index in kept))
    return result


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def show(view: list[RenderableType]) -> None:
    output = console()
    with output.capture() as capture:
        for part in view:
            output.print(part)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)

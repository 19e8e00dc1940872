"""Tables and coloured text for the terminal. rich is imported on first use, since most commands never need it."""

from __future__ import annotations

import sys
import time

from onelane.text import printable, wants_colour

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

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

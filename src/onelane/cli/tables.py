"""Tables and coloured text for the terminal. rich is imported on first use, since most commands never need it."""

from __future__ import annotations

import sys
import time

from onelane.text import printable, wants_colour

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

    from onelane.store.base import Store

_GAP = 2
_FOLDED_MIN = 18  # A ticket's id in a sentence must fit on one line, to be copied.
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
    is_terminal, colours = sys.stdout.isatty(), wants_colour()
    width = None if is_terminal else 10_000
    return Console(color_system="standard" if colours else None, force_terminal=is_terminal, width=width)


def text(content: str, style: str = "") -> Text:
    from rich.text import Text

    return Text(printable(content), style)


def whereabouts(store: Store, repo: str | None, group: str | None = None) -> Text:
    parts = {"store": store.location, "repo": repo, "group": group}
    return text(", ".join(f"{name} {value}" for name, value in parts.items() if value), "dim")


def state_text(state: str) -> Text:
    return text(state, _STATE_STYLES.get(state, "dim"))


def table(headings: list[str], rows: list[list[Text]], *, whole: int) -> RenderableType:
    """Return a table without its empty columns. The first `whole` columns are never folded.

    Where that leaves the others too little room, they go below each row.
    """
    from rich.table import Table

    longest = {index: max(row[index].cell_len for row in rows) for index in range(len(headings))}
    widths = {index: max(width, len(headings[index])) for index, width in longest.items() if width}
    needed = sum(_GAP + (width if index < whole else min(width, _FOLDED_MIN)) for index, width in widths.items())
    if needed - _GAP > console().width:
        heading_row = [text(heading, "dim") for heading in headings[:whole]]
        return _stacked([heading_row, *rows] if any(headings) else rows, widths, whole)
    result = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for index, width in widths.items():
        least = width if index < whole else None
        result.add_column(headings[index], no_wrap=index < whole, min_width=least, overflow="fold")
    for row in rows:
        result.add_row(*(row[index] for index in widths))
    return result


def _stacked(rows: list[list[Text]], widths: dict[int, int], whole: int) -> RenderableType:
    from rich.console import Group
    from rich.padding import Padding

    lines: list[RenderableType] = []
    for row in rows:
        cells = [row[index] + " " * (width - row[index].cell_len) for index, width in widths.items() if index < whole]
        lines.append(text(" ").join(cells))
        lines += [Padding(cell, (0, 0, 0, 2 * _GAP)) for cell in row[whole:] if cell.plain]
    return Group(*lines)


def clock_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def show(view: list[RenderableType]) -> None:
    output = console()
    with output.capture() as capture:
        for part in view:
            output.print(part)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()), flush=True)

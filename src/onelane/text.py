"""Users' text, made safe to show."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out control, direction and line-break characters, so that text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def say(message: str) -> None:
    """Write one line of onelane's own words to standard error."""
    try:
        sys.stderr.write(f"onelane: {printable(message)}\n")
        sys.stderr.flush()
    except OSError:
        pass  # A closed terminal or pipe must not keep a holder from stopping its command and releasing.


def wants_colour() -> bool:
    """Say whether standard output should be coloured."""
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `; did you mean 'x'?` for the closest known word, or nothing."""
    import difflib

    closest = difflib.get_close_matches(word[:200], list(known), n=1)
    return f"; did you mean {closest[0]!r}?" if closest else ""

"""Branch, tag and path patterns. Matching tracks every position at once, so no pattern can make it backtrack."""

from __future__ import annotations

import re
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_TOKEN = re.compile(r"\*\*/|\*+|(\\.|\[[^\[\]]+\]|.)([?+]*)", re.DOTALL)


def _tokens(pattern: str) -> list[tuple[str, str]]:
    """Return (atom, quantifier) pairs. An atom is a wildcard, a `[class]`, or one character."""
    return [(token[1], token[2]) if token[1] else (token[0], "") for token in _TOKEN.finditer(pattern)]


def _accepts(atom: str, char: str) -> bool:
    if len(atom) > 2:
        return any(low <= char <= (high or low) for low, high in re.findall(r"(.)(?:-(.))?", atom[1:-1], re.DOTALL))
    return char == atom[-1]


@lru_cache(maxsize=8192)
def matches(pattern: str, name: str) -> bool:
    """Whether one pattern, without its leading `!`, matches the whole name."""
    # Bit i of `reached` is set when the pattern so far can match name[:i].
    reached = 1
    for atom, quantifier in _tokens(pattern):
        if atom == "**/":
            lowest = reached & -reached
            reached |= (_positions("/", name) & -lowest) << 1
        elif atom[0] == "*":
            every = (1 << len(name)) - 1
            reached = _repeat(reached, every & ~_positions("/", name) if atom == "*" else every)
        else:
            accepted = _positions(atom, name)
            once = (reached & accepted) << 1
            reached = (_repeat(once, accepted) if "+" in quantifier else once) | (reached if "?" in quantifier else 0)
        if not reached:
            return False
    return bool(reached >> len(name))


@lru_cache(maxsize=8192)
def _positions(atom: str, name: str) -> int:
    return sum(1 << index for index, char in enumerate(name) if _accepts(atom, char))


def _repeat(reached: int, accepted: int) -> int:
    # The addition's carry runs along each stretch of accepted characters.
    return reached | (((reached & accepted) + accepted) ^ accepted)


def selects(patterns: Iterable[str], name: str) -> bool:
    """The last pattern that matches decides, and one with a leading `!` excludes."""
    selected = False
    for pattern in patterns:
        if selected == pattern.startswith("!") and matches(pattern.removeprefix("!"), name):
            selected = not selected
    return selected


def example(pattern: str, filler: str = "1") -> str:
    """Return a name that the pattern matches, with `filler` for each wildcard and, if it fits, each class."""
    pieces = []
    for atom, quantifier in _tokens(pattern):
        if atom[0] == "*":
            pieces.append("" if atom == "**/" else filler)
        elif len(atom) > 2:
            pieces.append(filler[-1] if _accepts(atom, filler[-1]) else atom[1])
        elif "?" not in quantifier:
            pieces.append(atom[-1])
    return "".join(pieces)

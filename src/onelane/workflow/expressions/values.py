"""Values are JSON's, plus `Unknown`. This file has the conversions between them."""

from __future__ import annotations

import math
import re

from onelane.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Mapping
    from typing import Any

TEXT_LENGTH_MAX = 10 * 1024 * 1024
_LABEL_LENGTH_MAX = 120
_DECIMAL = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|Infinity)")
_RADIX = re.compile(r"0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64}")


class ExpressionError(InputError):
    """An expression cannot be parsed or evaluated. The messages are GitHub's, so that people can search for them."""


class Unknown:
    """A value that the files do not show, such as a step's output.

    `text` is how it prints and is also its identity: `«vars.REGION»`, or `deploy-«vars.REGION»` where only a part is
    unknown. `truth` is set where every value that it could have is truthy, or every one falsy.
    """

    __slots__ = ("text", "truth")

    def __init__(self, text: str, truth: bool | None = None) -> None:
        self.text = text
        self.truth = truth

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unknown) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.text


def unknown(label: str, truth: bool | None = None) -> Unknown:
    """Return the wholly unknown value with this label. Equal labels mean equal values."""
    if len(label) > _LABEL_LENGTH_MAX:
        from zlib import crc32

        label = f"{label[: _LABEL_LENGTH_MAX - 9]}…{crc32(ascii(label).encode()):08x}"
    return Unknown(f"«{label}»", truth)


class Partial(dict[str, "Any"]):
    """An object of which only some members are known. The others are unknown, or null if not among `possible`."""

    __slots__ = ("label", "possible")

    def __init__(self, label: str, known: Mapping[str, Any], possible: Collection[str] | None = None) -> None:
        super().__init__(known)
        self.label = label
        self.possible = possible


def label_of(value: Any) -> str:
    """Spell a value as it would stand in an expression, for the label of an unknown that was computed from it."""
    if isinstance(value, Unknown):
        whole = value.text.startswith("«") and value.text.find("»") == len(value.text) - 1
        return value.text[1:-1] if whole else "'{}'".format(value.text.replace("«", "{").replace("»", "}"))
    if isinstance(value, Partial):
        return value.label
    if isinstance(value, list):
        return f"[{', '.join(map(label_of, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {label_of(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return f"'{value}'"
    return "null" if value is None else to_text(value)


def is_known(value: Any) -> bool:
    """Whether no part of the value, at any depth, is unknown."""
    if isinstance(value, (Unknown, Partial)):
        return False
    if isinstance(value, dict):
        return all(map(is_known, value.values()))
    return not isinstance(value, list) or all(map(is_known, value))


def truth(value: Any) -> bool | None:
    """Whether a value counts as true, or None where that is unknown."""
    if isinstance(value, Unknown):
        return value.truth
    return isinstance(value, (list, dict)) or (bool(value) and not (isinstance(value, float) and math.isnan(value)))


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, (int, float)):
        if math.isfinite(value):
            return f"{value:.15G}" if value else "0"
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, Unknown):
        return value.text
    return "Array" if isinstance(value, list) else "Object"


def concatenate(values: Iterable[Any]) -> str | Unknown:
    """Join values as text. The known parts stay readable around the unknown ones."""
    texts, length, known, filled = [], 0, True, False
    for value in values:
        text = to_text(value)
        if isinstance(value, Unknown):
            known, filled = False, filled or bool(value.truth)
        elif text:
            filled = True
        texts.append(text)
        length += len(text)
        if length > TEXT_LENGTH_MAX:
            raise ExpressionError("The maximum allowed memory size was exceeded")
    return "".join(texts) if known else Unknown("".join(texts), filled or None)


def number(value: float) -> float:
    """Every number is a double. Whole ones are kept as `int`, so that they are written without `.0`."""
    return int(value) if abs(value) < 2**53 and value.is_integer() else value


def parse_number(text: str) -> float:
    if _DECIMAL.fullmatch(text):
        return number(float(text))
    return number(float(int(text, 0))) if _RADIX.fullmatch(text) else math.nan


def to_number(value: Any) -> float:
    if isinstance(value, (int, float)):
        return value
    if isinstance(value, str):
        return parse_number(value.strip() or "0")
    return 0 if value is None else math.nan


def fold(text: str) -> str:
    """Upper-case letter by letter, as .NET does to compare without case: `ß` is not `SS`."""
    if text.isascii():
        return text.upper()
    return "".join(
        char if len(upper := char.upper()) > 1 or upper.isascii() != char.isascii() else upper for char in text
    )


def comparable(left: Any, right: Any) -> tuple[Any, Any]:
    """Two texts compare without case. Anything else compares as numbers, in which an array or object is NaN."""
    if isinstance(left, str) and isinstance(right, str):
        return fold(left), fold(right)
    return to_number(left), to_number(right)


def equal(left: Any, right: Any) -> bool | None:
    """The `==` operator, or None where the answer is unknown."""
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return True if left == right else None
    if left is right and isinstance(left, (list, dict)):
        return True
    left, right = comparable(left, right)
    return bool(left == right)


def member(owner: Mapping[str, Any], key: str) -> Any:
    """Look a key up without regard to case."""
    if key in owner:
        return owner[key]
    lower = key.lower()
    for name, value in owner.items():
        if name.lower() == lower:
            return value
    if isinstance(owner, Partial) and (owner.possible is None or lower in owner.possible):
        return unknown(f"{owner.label}.{lower}")
    return None

"""The standard functions whose arguments are all evaluated first."""

from __future__ import annotations

import json
import re

from onelane.workflow.expressions.values import (
    ExpressionError,
    Unknown,
    concatenate,
    equal,
    fold,
    is_known,
    label_of,
    number,
    to_text,
    unknown,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_JSON_DEPTH_MAX = 100
_FORMAT_PIECE = re.compile(r"\{\{|\}\}|\{([0-9]{1,3})\}|[{}]|[^{}]+")


def undecided(function: str, *arguments: Any) -> Unknown:
    return unknown(f"{function}({', '.join(map(label_of, arguments))})")


def _text_test(name: str, test: Callable[[str, str], bool]) -> Callable[[Any, Any], Any]:
    def function(text: Any, part: Any) -> Any:
        if isinstance(text, (list, dict)) or isinstance(part, (list, dict)):
            return False
        if isinstance(text, Unknown) or isinstance(part, Unknown):
            return undecided(name, text, part)
        return test(fold(to_text(text)), fold(to_text(part)))

    return function


_contains_text = _text_test("contains", str.__contains__)


def _contains(whole: Any, part: Any) -> Any:
    if not isinstance(whole, list):
        return _contains_text(whole, part)
    answers = {equal(item, part) for item in whole}
    return True in answers or (None in answers and undecided("contains", whole, part))


def _format(pattern: Any, *arguments: Any) -> Any:
    if isinstance(pattern, Unknown):
        return undecided("format", pattern, *arguments)
    return concatenate(_format_pieces(to_text(pattern), arguments))


def _format_pieces(pattern: str, arguments: tuple[Any, ...]) -> Iterator[Any]:
    for piece in _FORMAT_PIECE.finditer(pattern):
        if piece[0] in ("{", "}"):
            raise ExpressionError(f"The following format string is invalid: {pattern}")
        if piece[1] is None:
            yield piece[0][0] if piece[0] in ("{{", "}}") else piece[0]
        elif int(piece[1]) < len(arguments):
            yield arguments[int(piece[1])]
        else:
            raise ExpressionError(
                f"The following format string references more arguments than were supplied: {pattern}"
            )


def _join(items: Any, separator: Any = ",") -> Any:
    if isinstance(items, Unknown):
        return undecided("join", items, separator)
    if not isinstance(items, list):
        return "" if isinstance(items, dict) else to_text(items)
    if isinstance(separator, (list, dict)):
        separator = ","
    return concatenate([piece for item in items for piece in (separator, item)][1:])


def _to_json(value: Any) -> Any:
    return concatenate(_json_pieces(value, "\n")) if is_known(value) else undecided("toJSON", value)


def _json_pieces(value: Any, newline: str) -> Iterator[str]:
    if not value or not isinstance(value, (list, dict)):
        yield to_text(value) if isinstance(value, (int, float)) else json.dumps(value, ensure_ascii=False)
        return
    opening, closing = "[]" if isinstance(value, list) else "{}"
    for index, item in enumerate(value):
        yield f"{',' if index else opening}{newline}  "
        if isinstance(value, dict):
            yield f"{json.dumps(item, ensure_ascii=False)}: "
        yield from _json_pieces(value[item] if isinstance(value, dict) else item, f"{newline}  ")
    yield newline + closing


def _from_json(text: Any) -> Any:
    if isinstance(text, Unknown):
        return undecided("fromJSON", text)
    text = to_text(text)
    try:
        value = json.loads(text, parse_int=lambda digits: number(float(digits)), strict=False)
    except (ValueError, RecursionError) as error:
        # GitHub's reader also takes single quotes, bare keys and trailing commas, and real workflows use them.
        value = _from_loose_json(text, error)
    level = [value]
    for _ in range(_JSON_DEPTH_MAX):
        nested = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, (list, dict)))
        if not (level := [item for items in nested for item in items]):
            return value
    raise ExpressionError(f"fromJSON: nested more than {_JSON_DEPTH_MAX} deep")


def _from_loose_json(text: str, error: Exception) -> Any:
    def strict(token: re.Match[str]) -> str:
        if token["single"] is not None:
            return '"{}"'.format(re.sub(r'\\.|"', lambda c: {'"': '\\"', "\\'": "'"}.get(c[0], c[0]), token["single"]))
        return f'"{token["key"]}"' if token["key"] else "" if token[0] == "," else token[0]

    tokens = r""""(?:[^"\\]|\\.)*+"?|'(?P<single>(?:[^'\\]|\\.)*+)'?|(?P<key>\w++)(?=\s*+:)|\w++|,(?=\s*+[\]}])"""
    try:
        return json.loads(re.sub(tokens, strict, text), parse_int=lambda digits: number(float(digits)), strict=False)
    except (ValueError, RecursionError):
        # Whole or not at all: the text may be a secret, and a mask would miss a part of it.
        shown = repr(text) if len(text) <= 60 else f"a text of {len(text)} characters"
        raise ExpressionError(f"Error parsing fromJson: {shown} is not JSON ({error})") from None


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": _contains,
    "endswith": _text_test("endsWith", str.endswith),
    "format": _format,
    "fromjson": _from_json,
    "join": _join,
    "startswith": _text_test("startsWith", str.startswith),
    "tojson": _to_json,
}

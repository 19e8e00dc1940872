"""Text with `${{ }}` in it, and `if` conditions, which may leave the braces out."""

from __future__ import annotations

import re
from functools import lru_cache

from onelane.workflow.expressions.syntax import STATUS_FUNCTIONS, Term, parse
from onelane.workflow.expressions.values import ExpressionError

# `}}` inside a quoted string does not close the expression.
_BODY = re.compile(r"(?:[^'}]++|'[^']*+'|\}(?!\}))*+\}\}")


class Segment:
    """Literal text (`term` is None) or one expression. `source` is as written, with its braces."""

    __slots__ = ("source", "term")

    def __init__(self, source: str, term: Term | None) -> None:
        self.source = source
        self.term = term


@lru_cache(maxsize=8192)
def parse_template(text: str, vocabulary: frozenset[str]) -> tuple[Segment, ...]:
    segments, done = [], 0
    while (start := text.find("${{", done)) >= 0:
        body = _BODY.match(text, start + 3)
        if body is None:
            raise ExpressionError("The expression is not closed: a ${{ has no }}")
        if not (inner := body[0][:-2].strip()):
            raise ExpressionError("An expression was expected")
        if start > done:
            segments.append(Segment(text[done:start], None))
        done = body.end()
        segments.append(Segment(text[start:done], parse(inner, vocabulary)))
    if done < len(text):
        segments.append(Segment(text[done:], None))
    return tuple(segments)


@lru_cache(maxsize=8192)
def parse_condition(text: str, vocabulary: frozenset[str]) -> Term:
    """A condition that names no status function holds only on `success()`."""
    segments = parse_template(text, vocabulary) if "${{" in text else ()
    if len(segments) > 1:
        # Text around the braces makes the whole a string, which is then true whatever the expression says.
        terms = tuple(segment.term or Term("literal", segment.source) for segment in segments)
        pattern = Term("literal", "".join(f"{{{index}}}" for index in range(len(terms))))
        term = Term("call", "format", (pattern, *terms))
    else:
        term = (segments[0].term if segments else None) or parse(text.strip() or "success()", vocabulary)
    if any(each.kind == "call" and f"{each.value}()" in STATUS_FUNCTIONS for each in term.walk()):
        return term
    return Term("&&", None, (Term("call", "success"), term))

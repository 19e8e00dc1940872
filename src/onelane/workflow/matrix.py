"""A job's `strategy`: from the matrix to its legs."""

from __future__ import annotations

import itertools
import math

from onelane.workflow.expressions.values import Partial, Unknown, equal, label_of, member, to_number, truth, unknown

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from onelane.workflow.expressions.evaluate import Contexts
    from onelane.workflow.node import Node

LEGS_MAX = 256
_COMPARISONS_MAX = 1_000_000


class Strategy:
    """`legs` has each leg's `matrix` context, or one None where there is no matrix.

    `known` is false where there may be other legs than these. One leg then stands for each unknown list.
    """

    __slots__ = ("fail_fast", "known", "legs", "max_parallel")

    def __init__(self, node: Node | None, contexts: Contexts) -> None:
        self.legs: list[Any] = [None]
        self.known = True
        self.fail_fast = True
        self.max_parallel = 1
        value = node.evaluate(contexts) if node else None
        if node is None or value is None:
            return
        if isinstance(value, Unknown):
            value = {"matrix": value}
        if not isinstance(value, dict):
            raise node.error("'strategy' must be a mapping")
        if "matrix" in value:
            self._expand(value["matrix"], node.get("matrix") or node)
        self.fail_fast = value.get("fail-fast") is None or truth(value["fail-fast"]) is not False
        limit = to_number(value.get("max-parallel"))
        self.max_parallel = int(limit) if 1 <= limit <= LEGS_MAX else len(self.legs)

    def context(self, index: int) -> dict[str, Any]:
        """The `strategy` context of one leg."""
        total = len(self.legs) if self.known else unknown("strategy.job-total")
        return {"fail-fast": self.fail_fast, "job-index": index, "job-total": total, "max-parallel": self.max_parallel}

    def _expand(self, matrix: Any, node: Node) -> None:
        if isinstance(matrix, (Unknown, Partial)):
            self.legs, self.known = [Partial("matrix", {})], False
            return
        if not isinstance(matrix, dict):
            raise node.error(f"'matrix' must be a mapping, not {label_of(matrix)}")
        vectors = {
            key: self._vector(key, values, node) for key, values in matrix.items() if key not in ("include", "exclude")
        }
        includes, includes_known = _entries(matrix, "include", node)
        excludes, excludes_known = _entries(matrix, "exclude", node)
        cost = math.prod(map(len, vectors.values())) * (len(vectors) + sum(map(len, excludes + includes)))
        if cost > _COMPARISONS_MAX:
            raise node.error(f"the matrix has more than the limit of {LEGS_MAX} legs")
        product = itertools.product(*vectors.values()) if vectors else ()
        legs = [dict(zip(vectors, values, strict=True)) for values in product]
        legs = _include([leg for leg in legs if not any(_fits(entry, leg) for entry in excludes)], includes)
        self.known &= includes_known and excludes_known
        self.legs = legs if includes_known else [Partial("matrix", leg) for leg in legs or [{}]]
        if len(self.legs) > LEGS_MAX:
            raise node.error(f"the matrix has {len(self.legs)} legs, more than the limit of {LEGS_MAX}")
        if not self.legs and not vectors:
            raise node.error("the matrix has no values")

    def _vector(self, key: str, values: Any, matrix: Node) -> list[Any]:
        if isinstance(values, Unknown):
            self.known = False
            return [unknown(f"matrix.{key.lower()}")]
        if not isinstance(values, list) or not values:
            raise (matrix.get(key) or matrix).error(f"the matrix's '{key}' must be a list with at least one value")
        return values


def _entries(matrix: dict[str, Any], key: str, node: Node) -> tuple[list[dict[str, Any]], bool]:
    """Return the known entries of `include` or `exclude`, and whether those are all."""
    entries = matrix.get(key) or []
    if isinstance(entries, Unknown):
        return [], False
    if not isinstance(entries, list) or not all(isinstance(entry, (dict, Unknown)) for entry in entries):
        raise (node.get(key) or node).error(f"the matrix's '{key}' must be a list of mappings")
    known = [entry for entry in entries if isinstance(entry, dict)]
    return [entry for entry in known if entry], len(known) == len(entries)


def _fits(pattern: Any, value: Any) -> bool:
    """An entry need name only some of a leg's keys, at any depth."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(_fits(item, member(value, key)) for key, item in pattern.items())
    if isinstance(pattern, list):
        return isinstance(value, list) and len(pattern) <= len(value) and all(map(_fits, pattern, value))
    return equal(pattern, value) is True


def _include(legs: list[dict[str, Any]], entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An entry extends each leg whose own values it leaves as they are. One that extends none is a new leg."""
    own_keys = {key.lower() for key in legs[0]} if legs else set()
    added = []
    for entry in entries:
        pattern = {key: value for key, value in entry.items() if key.lower() in own_keys}
        extended = [leg for leg in legs if _fits(pattern, leg)]
        for leg in extended:
            leg.update((key, value) for key, value in entry.items() if key not in pattern)
        if not extended:
            added.append(entry)
    return legs + added

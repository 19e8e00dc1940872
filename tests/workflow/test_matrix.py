import pytest

from onelane.workflow.expressions.values import Partial, member, unknown
from onelane.workflow.matrix import Strategy
from onelane.workflow.node import Node
from onelane.workflow.source import SourceError


def strategy(matrix):
    contexts = {"vars": Partial("vars", {"LIST": "[1, 2]"})}
    return Strategy(Node.read("a.yml", f"matrix: {matrix}".encode()), contexts)


@pytest.mark.parametrize(
    ("matrix", "legs"),
    [
        (
            "{a: [1, 2], b: [x, y], exclude: [{a: 2, b: X}]}",
            [{"a": 1, "b": "x"}, {"a": 1, "b": "y"}, {"a": 2, "b": "y"}],
        ),
        ("{include: [{a: 1}, {a: 2}]}", [{"a": 1}, {"a": 2}]),
        (
            "{a: [1, 2], include: [{c: all}, {a: 2, c: two}, {a: 3}, {a: 3, c: again}]}",
            [{"a": 1, "c": "all"}, {"a": 2, "c": "two"}, {"a": 3}, {"a": 3, "c": "again"}],
        ),
        ("{a: [{os: x, v: 1}, {os: y, v: 1}], exclude: [{a: {os: x}}]}", [{"a": {"os": "y", "v": 1}}]),
        ("{a: '${{ fromJSON(vars.LIST) }}'}", [{"a": 1}, {"a": 2}]),
        ("{a: [0, '${{ fromJSON(vars.LIST) }}']}", [{"a": 0}, {"a": 1}, {"a": 2}]),
    ],
)
def test_legs(matrix, legs):
    assert (strategy(matrix).legs, strategy(matrix).known) == (legs, True)


def test_one_leg_stands_for_what_is_unknown():
    partly = strategy("{a: [1, 2], b: '${{ fromJSON(vars.B) }}'}")
    assert (partly.legs, partly.known) == ([{"a": a, "b": unknown("matrix.b")} for a in (1, 2)], False)
    for matrix in ("${{ fromJSON(vars.M) }}", "{include: '${{ fromJSON(vars.M) }}'}"):
        assert [member(leg, "os") for leg in strategy(matrix).legs] == [unknown("matrix.os")]


@pytest.mark.parametrize(
    ("matrix", "error"),
    [
        ("{a: []}", "1:13: .*at least one value"),
        (f"{{a: {[*range(257)]}}}", "257 legs"),
        ("{" + ", ".join(f"k{n}: [1, 2, 3]" for n in range(60)) + "}", "limit of 256"),
        ("{include: [x]}", "list of mappings"),
    ],
    ids=range(4),
)
def test_a_bad_matrix_is_an_error(matrix, error):
    with pytest.raises(SourceError, match=error):
        strategy(matrix)

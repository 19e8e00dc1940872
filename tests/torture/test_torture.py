import subprocess
import sys

import pytest

from tests.support import ROOT, postgres
from torture.checker import Client, account, judge_fence, judge_target


@pytest.mark.skipif(sys.platform != "linux", reason="the faults need /proc and prlimit")
@pytest.mark.parametrize("store", ["sqlite", "postgres", "server"])
def test_a_short_run(store):
    if store == "postgres":
        postgres.shared()  # Skips where PostgreSQL is missing.
    command = [sys.executable, "-m", "torture", store, "--tickets", "120", "--faults", "20"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "faults: 20" in done.stdout


@pytest.mark.parametrize(
    ("lines", "fenced", "kinds"),
    [
        (["a begin 1", "a apply r", "a end", "c begin 2", "c apply s"], [1, 1, 2], []),
        (["a begin 1", "c begin 2", "a tick"], [], ["overlap"]),
        (["a begin 2", "c begin 2"], [], ["fence"]),
        (["a begin 1", "b begin 2"], [], ["generation"]),
        (["a apply r", "x apply r"], [], ["request"]),
        (["a begin 1", "a begin 2"], [], ["repeat"]),
        (["a begin 1", "back begin 2", "c begin 3"], [], ["generation"]),
        (["x begin 1", "a begin 2", "x tick", "a end"], [2, 1], ["fenced write"]),
    ],
)
def test_the_checker_finds_each_kind_of_violation(lines, fenced, kinds):
    clients = {name: Client(name, "g", generation) for name, generation in zip("abc", (5, 4, 5), strict=True)}
    clients["x"] = Client("x", "g", outside_promise=True)
    clients["back"] = Client("back", "g", 4, rollback=True)
    assert [violation.partition(":")[0] for violation in judge_target(lines, fenced, clients)] == kinds


@pytest.mark.parametrize(
    ("lines", "status", "state", "problem"),
    [
        (["a begin 2", "a end"], 0, "succeeded", "ran with no grant on record"),
        (["a begin 1", "a end"], 111, "succeeded", "exited 111, which its record belies"),
        ([], 125, "cancelled", "exited 125 unprovoked"),
    ],
)
def test_the_accounting(lines, status, state, problem):
    record = {"labels": {"name": "a"}, "state": state, "fence": 1, "ended_at": 1}
    assert account(lines, {"a": Client("a", "g", status=status)}, [record], leased=False) == [f"account: a {problem}"]


@pytest.mark.parametrize(("answers", "count"), [(["a 0", "x 112"], 0), (["a 112"], 1), (["a 125"], 1), ([], 1)])
def test_the_fence_must_pass_rightful_holders(answers, count):
    clients = {"a": Client("a", "g", status=0), "x": Client("x", "g", outside_promise=True)}
    assert len(judge_fence(answers, clients)) == count

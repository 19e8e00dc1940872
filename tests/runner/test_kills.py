"""A group is released only when every process of the jobs inside it is dead."""

import os
import select
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.support import onelane, until
from tests.support.postgres import shared
from tests.support.proxy import Proxy
from tests.support.runs import is_running, tickets
from tests.support.shop import one_job

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")

# An earlier step leaves a detached process behind, and the present one has a child that ignores the polite signals.
STUBBORN = """
- run: cd "$SCENE"; (setsid sh -c 'echo $$ > detached; exec sleep 600' &)
- run: cd "$SCENE"; echo $PPID > watchdog; echo $$ > step; sh -c 'trap "" INT TERM; echo $$ > deaf; exec sleep 600'
- if: always()
  run: echo always >> "$SCENE/log"; $WORK
"""
WITNESS = """
- run: |
    cd "$SCENE"
    for pid in $(cat detached deaf step); do ! grep -qs '^State:.[^Z]' /proc/$pid/status || echo overlap >> log; done
    echo next >> log
"""


def holder_and_waiter(shop, *options, job="concurrency: inner", wanted="outer", **variables):
    shop.workflow(one_job(WITNESS, top=f"concurrency: {wanted}"), "witness.yml")
    shop.workflow(one_job(STUBBORN, job, "concurrency: outer"))
    holder = shop.start("a", "--grace", "0.4s", *options, **variables)
    shop.pid("detached"), shop.pid("deaf")
    return holder, shop.start("b", *options, file="witness.yml").waiting()


@pytest.mark.parametrize("wanted", ["outer", "inner"])
@pytest.mark.parametrize("victim", ["runner", "watchdog"])
def test_the_survivor_stops_everything_before_the_next_start(shop, victim, wanted):
    holder, waiter = holder_and_waiter(shop, wanted=wanted)
    os.kill(holder.process.pid if victim == "runner" else shop.pid("watchdog"), signal.SIGKILL)
    assert (holder.status(), waiter.status()) == (-9 if victim == "runner" else 114, 0)
    assert shop.log() == ["next"]
    until(lambda: tickets(command="status") == [])
    assert [ticket["state"] for ticket in holder.records()] == ["unknown", "unknown"]
    until(lambda: os.listdir(shop.temp) == [])


def test_with_runner_and_watchdog_dead_the_group_is_held_until_the_last_process_ends(shop):
    holder, waiter = holder_and_waiter(shop)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (holder.process.pid, shop.pid("watchdog")):
            os.kill(pid, number)
    for pid in map(shop.pid, ("step", "deaf", "detached")):
        assert [ticket["state"] for ticket in tickets("outer", command="status")] == ["running", "pending"]
        os.kill(pid, signal.SIGKILL)
        until(lambda pid=pid: not is_running(pid))
    assert waiter.status() == 0
    assert shop.log() == ["next"]


@pytest.mark.parametrize("twice", [False, True])
def test_the_first_ctrl_c_cancels_and_the_second_forces(shop, twice):
    holder, waiter = holder_and_waiter(shop)
    os.killpg(holder.process.pid, signal.SIGINT)
    holder.started()
    assert [ticket["state"] for ticket in tickets("outer", command="status")] == ["stopping", "pending"]
    os.killpg(holder.process.pid, signal.SIGINT) if twice else holder.release()
    assert (holder.status(), waiter.status()) == (130, 0)
    assert shop.log() == ["always", "start a/main", *["end a/main"] * (not twice), "next"]
    assert [(each["state"], each["cause"]) for each in holder.records()] == [("cancelled", "signal")] * 2


def test_ctrl_c_at_a_terminal_also_ends_the_calling_script(shop):
    shop.workflow(one_job('- run: echo $$ > "$SCENE/step"; exec sleep 600'))
    near, far = os.openpty()
    login = "import os, sys; os.login_tty(0); os.execvp('bash', sys.argv[1:])"
    script = "onelane workflow ci.yml > /dev/null 2>&1; echo next >> ../log"
    command = [sys.executable, "-c", login, "bash", "-c", script]
    with subprocess.Popen(command, stdin=far, cwd=shop.root, env=os.environ | shop.variables) as shell:
        step = shop.pid("step")
        os.write(near, b"\x03")
    os.close(near), os.close(far)
    assert (shell.returncode, shop.log(), is_running(step)) == (-signal.SIGINT, [], False)


def test_a_sigterm_that_comes_twice_at_once_only_cancels(shop):
    shop.workflow(one_job("- run: $WORK\n- {if: always(), run: $WORK}"))
    run = shop.start("a").started()
    run.process.terminate()
    run.says("cancelling the run").process.terminate()
    until(lambda: len(shop.log()) == 2)
    assert (run.release().status(), shop.log()[-1]) == (143, "end a/main")


def test_a_signal_takes_a_waiter_out_of_the_queue(shop):
    _, waiter = holder_and_waiter(shop)
    waiter.process.terminate()
    assert waiter.status() == 143
    assert [(each["state"], each["reason"]) for each in waiter.records()] == [("cancelled", "its client got SIGTERM")]


def test_a_killed_watchdog_takes_no_other_job_with_it(shop):
    shop.workflow("""
    on: push
    jobs:
      victim: {steps: [{run: 'echo $PPID > "$SCENE/watchdog"; echo $$ > "$SCENE/step"; exec sleep 600'}]}
      main: {steps: [{run: $WORK}]}
    """)
    run = shop.start("a").started()
    step = shop.pid("step")
    os.kill(shop.pid("watchdog"), signal.SIGKILL)
    until(lambda: not is_running(step))
    assert run.release().status() == 1
    assert shop.log() == ["start a/main", "end a/main"]
    assert "its watchdog was killed" in run.output


@pytest.fixture
def postgres(monkeypatch):
    url = shared().fresh_database()
    monkeypatch.setenv("ONELANE_STORE", url)
    return url


@pytest.mark.parametrize("fault", ["cut off", "frozen"])
def test_a_lost_lease_stops_everything_with_no_always_steps(shop, postgres, fault):
    with Proxy(urlsplit(postgres).port) as proxy:
        holder, waiter = holder_and_waiter(shop, "--lease", "2s", ONELANE_STORE=proxy.before(postgres))
        proxy.cut() if fault == "cut off" else holder.process.send_signal(signal.SIGSTOP)
        assert waiter.status() == 0
        holder.process.send_signal(signal.SIGCONT)
        assert holder.status() == 114
    assert shop.log() == ["next"]
    assert holder.records()[0]["state"] == "unknown"


def test_every_ticket_is_renewed(shop, postgres):
    shop.workflow(one_job("- run: $WORK", "concurrency: inner", "concurrency: outer"))
    run = shop.start("a", "--lease", "2s").started()
    first_expiry = max(ticket["expires_at"] for ticket in run.records())
    until(lambda: all(ticket["expires_at"] > first_expiry + 3 for ticket in run.records()))
    assert run.release().status() == 0


def test_a_dead_runners_watchdog_frees_its_jobs_own_group_without_waiting_for_the_lease(shop, postgres):
    holder, waiter = holder_and_waiter(shop, "--lease", "1h", wanted="inner")
    holder.process.kill()
    assert waiter.status() == 0
    assert shop.log() == ["next"]
    assert [ticket["state"] for ticket in holder.records()] == ["running", "unknown"]


def test_every_job_is_stopped_while_nobody_reads_the_output(shop):
    step = '- run: echo $$ > "$SCENE/${{ matrix.n }}"; until [ -e "$SCENE/flood" ]; do sleep 0.02; done; exec yes'
    shop.workflow(one_job(step, "strategy: {matrix: {n: [1, 2]}}", "concurrency: g"))
    command = ["onelane", "workflow", "ci.yml"]
    near, far = os.pipe()
    with subprocess.Popen(command, cwd=shop.root, env=os.environ | shop.variables, stdout=far, stderr=far) as run:
        try:
            steps = shop.pid("1"), shop.pid("2")
            (shop.scene / "flood").touch()
            until(lambda: not select.select([], [far], [], 0)[1])
            onelane("abandon", tickets()[0]["id"])
            until(lambda: not any(map(is_running, steps)), patience=20)
        finally:
            os.close(near), os.close(far)
    assert run.returncode == 114

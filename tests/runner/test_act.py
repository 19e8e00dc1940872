"""Jobs that use actions, with the real act in host mode."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from tests.runner import loopback
from tests.support import onelane, program, until
from tests.support.runs import is_running, tickets
from tests.support.shop import assert_live_agrees_with_simulation, conclusions, one_job

AWKWARD = 'it\'s "quoted" ${{ github.job }} }} {0} \\n $HOME é\nsecond line'
SCRIPT = """
const fs = require("fs");
const value = process.env.INPUT_VALUE;
fs.appendFileSync(process.env.SCENE + "/seen", JSON.stringify(value) + "\\n");
fs.appendFileSync(process.env.GITHUB_OUTPUT, `value<<END\\n${value}\\nEND\\n`);
"""
CHECKOUT = "- uses: actions/checkout@v4\n"
THROUGH_ACT = f"{CHECKOUT}- uses: ./script\n"


@pytest.fixture(autouse=True)
def only_loopback(shop, monkeypatch):
    """act looks up its outward address. The jobs of a run share its namespace, so their ports can still collide."""
    real = program("onelane")
    isolated = shlex.join([sys.executable, "-I", loopback.__file__, real])
    front = shop.scene / "bin/onelane"
    front.parent.mkdir()
    front.write_text(f'#!/bin/sh\n[ "$1" != workflow ] || exec {isolated} "$@"\nexec {shlex.quote(real)} "$@"\n')
    front.chmod(0o755)
    monkeypatch.setenv("PATH", f"{front.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(autouse=True)
def host_mode(shop, monkeypatch):
    program("act"), program("node")
    monkeypatch.setenv("HOME", str(shop.scene))
    monkeypatch.setenv("XDG_CACHE_HOME", str(shop.scene / "cache"))
    (shop.scene / ".actrc").write_text(
        f"-P ubuntu-latest=-self-hosted\n--local-repository acme/script@v1={shop.root}/script\n"
    )
    shop.write(
        "script/action.yml", "name: script\ninputs: {value: {default: ''}}\nruns: {using: node20, main: main.js}"
    )
    shop.write("script/main.js", SCRIPT)
    shop.write(
        "note.js", "require('fs').appendFileSync(process.env.SCENE + '/seen', JSON.stringify(process.env.V) + '\\n')"
    )
    shop.write(
        "composite/action.yml",
        """
        name: composite
        inputs: {value: {}, relayed: {}, inline: {}}
        outputs: {value: {value: "${{ steps.inner.outputs.value }}"}}
        runs:
          using: composite
          steps:
            - {uses: ./script, with: {value: "${{ inputs.relayed }}"}}
            - shell: cp {0} inline.txt
              run: ${{ inputs.inline }}
            - id: inner
              shell: bash
              env: {V: "${{ inputs.value }}"}
              run: node note.js; echo value=inner >> $GITHUB_OUTPUT
        """,
    )


def seen(shop):
    return [*map(json.loads, (shop.scene / "seen").read_text().splitlines())]


def test_these_tests_have_no_network_but_loopback(shop):
    if subprocess.run(["sh", "-c", "unshare -n true || unshare -rn true"], capture_output=True, check=False).returncode:
        pytest.skip("this system allows no network namespace")
    shop.workflow(one_job("- run: awk '/:/ { print $1 }' /proc/net/dev; readlink /proc/self/ns/net"))
    *interfaces, namespace = shop.run().stdout.replace("[main] ", "").split()
    assert "lo:" in interfaces
    assert namespace != os.readlink("/proc/self/ns/net")


def test_a_matrix_of_actions_feeds_a_deploy_job(shop):
    shop.workflow("""
    on: push
    jobs:
      build:
        runs-on: ${{ matrix.os }}
        strategy: {matrix: {os: [ubuntu-latest], part: [web, api]}}
        outputs:
          web: ${{ matrix.part == 'web' && steps.js.outputs.value || '' }}
          api: ${{ matrix.part == 'api' && format('{0}+{1}', steps.js.outputs.value, steps.both.outputs.value) || '' }}
        steps:
          - uses: actions/checkout@v4
          - {id: js, uses: acme/script@v1, with: {value: "${{ matrix.part }}-${{ strategy.job-index }}"}}
          - {id: both, uses: ./composite, if: "matrix.part != 'web' && steps.js.outcome == 'success'"}
      deploy:
        needs: build
        concurrency: production
        steps: [{run: "echo ${{ needs.build.outputs.web }} ${{ needs.build.outputs.api }}"}]
    """)
    done = shop.run()
    assert done.stdout == "[deploy] web-0 api-1+inner\n", done.stderr
    assert set(conclusions(done.stderr).values()) == {"success"}
    assert os.listdir(shop.temp) == []


def test_values_stay_data_on_every_way_in_and_out(shop):
    shop.workflow("""
    on: {workflow_dispatch: {inputs: {text: {}}}}
    jobs:
      first:
        outputs: {text: "${{ inputs.text }}"}
        steps: [{run: "true"}]
      second:
        needs: first
        runs-on: ubuntu-latest
        strategy: {matrix: {item: [{text: "${{ vars.TEXT }}"}]}}
        env: {V: "${{ needs.first.outputs.text }}", KEY: text}
        outputs: {text: "${{ steps.js.outputs.value }}"}
        steps:
          - uses: actions/checkout@v4
          - run: node note.js
          - {run: node note.js, env: {V: "${{ matrix.item[env.KEY] }}"}}
          - {run: node note.js, env: {V: "${{ env.UNSET || github.event.inputs.text }}"}}
          - {run: node note.js, env: {V: "${{ env.UNSET }}${{ inputs.text }}"}}
          - uses: ./composite
            with:
              value: ${{ needs.first.outputs.text }}
              relayed: ${{ inputs.text }}
              inline: ${{ inputs.text }}
          - run: V=$(sed 1d inline.txt) node note.js
          - {uses: acme/script@v1, with: {value: "${{ vars.TEXT }}"}}
          - {id: js, uses: ./script, with: {value: "${{ needs.first.outputs.text }}"}}
      third:
        needs: second
        steps: [{uses: actions/checkout@v4}, {run: node note.js, env: {V: "${{ needs.second.outputs.text }}"}}]
    """)
    done = shop.run("--event", "workflow_dispatch", "--input", f"text={AWKWARD}", "--var", f"TEXT={AWKWARD}")
    assert done.returncode == 0, done.stderr
    assert seen(shop) == [AWKWARD] * 10


def test_steps_see_onelanes_event_and_ticket(shop):
    steps = """
    - run: echo $GITHUB_WORKFLOW $GITHUB_JOB $GITHUB_REPOSITORY $GITHUB_REF $GITHUB_SHA $(git rev-parse HEAD)
    - run: echo $GITHUB_RUN_ID $ONELANE_TICKET $ONELANE_FENCE; echo ${ACTIONS_RUNTIME_URL%:*} ${ACTIONS_CACHE_URL%:*}
    - uses: actions/cache@v4
    - run: onelane run -g g -- true
    """
    commit = shop.workflow(one_job(THROUGH_ACT + steps.replace("\n    ", "\n"), top="name: CI\nconcurrency: g"))
    done = shop.run("--ref", "refs/tags/v1", "--sha", commit, "--skip-uses", "actions/cache")
    run, nested = tickets()
    assert done.stdout.splitlines()[:3] == [
        f"[main] CI main local/shop refs/tags/v1 {commit} {commit}",
        f"[main] {run['run_id']} {run['id']} {run['fence']}",
        "[main] http://127.0.0.1 http://127.0.0.1",
    ]
    assert (done.returncode, nested["cause"]) == (1, "deadlock")
    assert "step 'onelane run -g g -- true' failed: exit status 113" in run["reason"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_secret_is_in_no_argument_no_log_and_no_other_step(shop):
    steps = (
        '- run: echo "[$KEY]"; cat /proc/$PPID/cmdline > $SCENE/arguments; ! grep -rs first-$(echo line) $TMPDIR\n'
        "- {run: 'node note.js; echo \"$V\" | tail -1', env: {V: '${{ secrets.KEY }}'}}\n"
        "- run: made=run$((6*7))time; echo ::add-mask::$made; echo $made"
    )
    shop.workflow(one_job(THROUGH_ACT + steps))
    done = shop.run("--secret", "KEY", KEY="first-line\nsecond-line")
    assert done.returncode == 0, done.stderr
    assert seen(shop)[-1] == "first-line\nsecond-line"
    assert done.stdout.splitlines() == ["[main] []", "[main] ***", "[main] ***"]
    arguments = (shop.scene / "arguments").read_text()
    assert "--secret-file" in arguments
    assert "-line" not in done.stderr + arguments


def test_a_job_that_act_has_no_platform_for_fails(shop):
    shop.workflow(one_job(THROUGH_ACT).replace("ubuntu-latest", "windows-latest"))
    done = shop.run()
    assert done.returncode == 1
    assert "-P windows-latest=" in done.stderr.splitlines()[-1]


STOPPABLE = (
    THROUGH_ACT
    + "- run: (setsid nohup sh -c 'echo $$ > $SCENE/stray; exec sleep 600' > /dev/null 2>&1 &); sleep 600\n"
    + "- {if: always(), run: $WORK}\n"
    + "- run: echo wrong >> $SCENE/log"
)


def test_a_cancelled_job_holds_its_group_through_always_steps_that_outlast_the_grace(shop):
    shop.workflow(one_job(STOPPABLE, "concurrency: g"))
    run = shop.start("a", "--grace", "0s")
    stray = shop.pid("stray")
    assert onelane("cancel", run.records()[0]["id"]).returncode == 0
    assert [ticket["state"] for ticket in run.started().records()] == ["stopping"]
    assert run.release().status() == 111
    assert (shop.log(), is_running(stray)) == (["start a/main", "end a/main"], False)


def test_a_time_out_reaches_the_job(shop):
    shop.workflow(one_job(STOPPABLE, "timeout-minutes: 0.05"))
    assert shop.start("a").release().status() == 124
    assert "wrong" not in shop.log()


@pytest.mark.parametrize("end", ["forced", "killed"])
def test_no_always_step_runs_when_the_run_is_forced_or_killed(shop, end):
    shop.workflow(one_job(STOPPABLE, "concurrency: g"))
    run = shop.start("a").release()
    stray = shop.pid("stray")
    onelane("cancel", "--force", run.records()[0]["id"]) if end == "forced" else run.process.send_signal(signal.SIGKILL)
    until(lambda: tickets(command="status") == [])
    assert (shop.log(), is_running(stray)) == ([], False)


def test_three_overlapping_runs_end_as_the_simulator_predicts(shop):
    job = {"runs-on": "ubuntu-latest", "steps": [{"uses": "acme/script@v1"}, {"run": "$WORK"}]}
    jobs = {"test": job, "deploy": job | {"needs": "test", "concurrency": "production"}}
    shop.workflow(json.dumps({"on": "push", "jobs": jobs}))
    events = [{"id": name, "at": f"{minute}m", "on": "push"} for minute, name in enumerate("abc")]
    expect = {"a/ci.yml": "success", "b/ci.yml/deploy": "cancelled", "c/ci.yml": "success"}
    scenario = shop.scene / "scenario.json"
    scenario.write_text(json.dumps({"events": events, "durations": {"test": "10m", "deploy": "5m"}, "expect": expect}))
    assert_live_agrees_with_simulation(shop, scenario, lambda _name: [])


def test_artifacts_pass_between_the_jobs_of_one_run_only(shop):
    shop.write(
        "artifact/action.yml", "name: artifact\ninputs: {text: {default: ''}}\nruns: {using: node20, main: a.mjs}"
    )
    shop.write(
        "artifact/a.mjs",
        """
        const { ACTIONS_RUNTIME_URL: server, GITHUB_RUN_ID: run, INPUT_TEXT: text } = process.env;
        if (text) await fetch(`${server}upload/${run}?itemPath=build/file`, { method: "PUT", body: text });
        else console.log(await (await fetch(`${server}artifact/${run}/build/file`)).text());
        """,
    )
    shop.workflow("""
    on: push
    jobs:
      build:
        runs-on: ubuntu-latest
        steps: [{uses: actions/checkout@v4}, {uses: ./artifact, with: {text: "built by ${{ vars.WHO }}"}}, {run: $WORK}]
      deploy: {needs: build, runs-on: ubuntu-latest, steps: [{uses: actions/checkout@v4}, {uses: ./artifact}]}
    """)
    for run in [shop.start(name, "--var", f"WHO={name}").started("build") for name in "ab"]:
        assert run.release().status() == 0
        assert f"[deploy] built by {run.name}\n" in run.output


@pytest.mark.parametrize("text", ["vars.SOFT", "steps.js.outputs.value"])
def test_only_a_real_true_lets_a_failure_pass(shop, text):
    steps = (
        "- {id: js, uses: ./script, with: {value: 'false'}}\n"
        "- {name: soft, run: exit 3, continue-on-error: true}\n"
        "- {name: late, run: exit 4, continue-on-error: \"${{ steps.js.outputs.value == 'false' }}\"}\n"
        "- {name: hard, run: exit 5, continue-on-error: '${{ TEXT }}'}"
    )
    shop.workflow(one_job(CHECKOUT + steps.replace("TEXT", text)))
    done = shop.run("--var", "SOFT=false")
    assert done.returncode == 1
    assert done.stderr.endswith("step 'hard' failed: exit status 5\n")


def test_a_steps_time_limit_reaches_act_in_whole_minutes(shop):
    steps = """
    - {run: 'true', timeout-minutes: 0.5}
    - {run: 'grep -h timeout-[m]inutes: $TMPDIR/*/*/workflows.yml', timeout-minutes: "${{ vars.LIMIT }}"}
    """
    shop.workflow(one_job(THROUGH_ACT + steps.replace("\n    ", "\n")))
    assert [line.split()[-1] for line in shop.run("--var", "LIMIT=5").stdout.splitlines()] == ["1", "5"]

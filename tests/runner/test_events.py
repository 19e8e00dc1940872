"""Which file runs, for which event, and what is refused before anything joins."""

import json
import os
import re
import signal
import subprocess

import pytest

from tests.support import ROOT, onelane, until
from tests.support.runs import tickets
from tests.support.shop import one_job

REPORT = """
on: {push: {}, pull_request: {}, schedule: [{cron: 0 0 * * *}], workflow_dispatch: {inputs: {n: {type: number}}}}
jobs:
  main: {steps: [{run: 'echo VERSION $GITHUB_EVENT_NAME $GITHUB_REF $GITHUB_SHA $GITHUB_HEAD_REF ${{ inputs.n }}'}]}
"""


def test_the_event_and_the_file_follow_the_checkout_and_the_options(shop):
    first = shop.workflow(REPORT.replace("VERSION", "first"))
    shop.git("tag", "--annotate", "--message", "v1", "v1")
    shop.git("switch", "--quiet", "--create", "fix")
    second = shop.workflow(REPORT.replace("VERSION", "second"))
    shop.write(".github/workflows/ci.yml", REPORT.replace("VERSION", "edited"))
    (shop.scene / "event.json").write_text(json.dumps({"number": 7, "pull_request": {"number": 7}}))

    def seen(*options):
        return shop.run(*options).stdout.removeprefix("[main] ").strip()

    assert seen() == f"edited push refs/heads/fix {second}"
    assert seen("--sha", "HEAD") == f"second push refs/heads/fix {second}"
    assert seen("--ref", "v1") == f"first push refs/tags/v1 {first}"
    assert seen("--event", "schedule") == f"first schedule refs/heads/main {first}"
    assert (
        seen("--event", "workflow_dispatch", "--input", "n=3") == f"edited workflow_dispatch refs/heads/fix {second} 3"
    )
    pull_request = seen("--event", "pull_request", "--payload", shop.scene / "event.json")
    assert pull_request == f"edited pull_request refs/pull/7/merge {second} fix"
    shop.git("switch", "--quiet", "--force", "main")
    assert seen("--sha", second) == f"second push refs/heads/fix {second}"


def test_a_branch_that_a_clone_knows_only_from_its_remote_is_not_the_checked_out_commit(shop):
    released = shop.workflow(REPORT)
    shop.git("update-ref", "refs/remotes/origin/main", released)
    shop.git("switch", "--quiet", "--create", "experiment")
    shop.git("branch", "--delete", "main")
    shop.commit()
    for options in (["--ref", "main"], ["--event", "schedule"]):
        assert shop.run(*options).stdout.split()[3:] == ["refs/heads/main", released]


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (r'{"ref": "a\u0000"}', "no branch or tag"),
        (r'{"text": "\ud800"}', "is not JSON"),
        ('{"a": ' * 51 + "1" + "}" * 51, "deeper than the limit of 50"),
        ('{"delted": true}', "did you mean 'deleted'"),
    ],
    ids=["NUL", "surrogate", "deep", "slip"],
)
def test_a_bad_payload_is_refused_in_one_line(shop, payload, cause):
    shop.workflow(REPORT)
    shop.write("event.json", payload)
    done = shop.run("--payload", "event.json")
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (125, True)


def test_a_path_works_from_any_folder_and_without_git(shop):
    shop.workflow(one_job("- run: echo $GITHUB_REPOSITORY"))
    assert onelane("workflow", "shop/.github/workflows/ci.yml", cwd=shop.scene).stdout == "[main] local/shop\n"
    assert onelane("workflow", ".github/workflows/ci.yml", "-C", shop.root).stdout == "[main] local/shop\n"
    (shop.temp / "loose.yml").write_text(one_job("- run: echo $GITHUB_REPOSITORY"))
    assert onelane("workflow", "loose.yml", cwd=shop.temp).stdout == "[main] local/temp\n"


def test_an_event_that_the_filters_drop_starts_no_run(shop):
    before = shop.workflow("on: {push: {branches: [main], paths: [src/**]}}\njobs: {main: {steps: [{run: echo ran}]}}")
    shop.write("notes.txt", "")
    shop.commit()
    for options in (["--ref", "other", "--sha", "HEAD"], ["--before", before], ["--event", "issues"]):
        done = shop.run(*options)
        assert (done.returncode, done.stdout) == (0, "")
        assert "ci.yml does not run" in done.stderr
    assert shop.run().stdout == "[main] ran\n"


def test_the_documented_hook_deploys_a_push_to_a_bare_repository(shop, monkeypatch):
    monkeypatch.delenv("ONELANE_STORE")
    shop.variables |= {"ONELANE_REPO": "the/pushers", "ONELANE_STORE": str(shop.scene / "pushers.db")}
    bare = shop.scene / "shop.git"
    shop.git("init", "--quiet", "--bare", bare)
    hook = re.search(r"```sh\n(#!/bin/sh\n.*?)```", (ROOT / "docs/workflows.md").read_text(), re.DOTALL)[1]
    (bare / "hooks/post-receive").write_text(hook)
    (bare / "hooks/post-receive").chmod(0o755)
    steps = """
    - uses: actions/checkout@v4
    - run: echo "$(git rev-parse HEAD) $GITHUB_REF [$(env | grep ^GIT_ || true)]" >> "$SCENE/log"; $WORK
    """
    workflow = one_job(steps, top="concurrency: production").replace("on: push", "on: {push: {branches: [main]}}")
    pushed = shop.workflow(workflow, "deploy.yml")
    shop.variables["NAME"] = "hook"
    shop.git("push", "--quiet", bare, "main", "main:other")
    shop.git("push", "--quiet", bare, ":other")
    until(lambda: "start hook/main" in shop.log())  # The push has returned, and the deploy goes on.
    (shop.scene / "hook.go").touch()
    logs = {log.name.partition("Z-")[2]: log for log in (bare / "onelane-logs").iterdir()}
    until(lambda: f"at {pushed[:7]}: success" in logs[f"heads-main-{pushed[:7]}.log"].read_text())
    until(lambda: "does not run" in logs[f"heads-other-{pushed[:7]}.log"].read_text())
    assert shop.log()[0] == f"{pushed} refs/heads/main []"
    [ticket] = tickets()
    assert (ticket["repo"], ticket["commit"], ticket["generation"]) == ("local/shop", pushed, 1)


GROUP = "concurrency: g"


@pytest.mark.parametrize(
    ("workflow", "options", "cause"),
    [
        ("on: push\njobs: [", [], r"ci.yml:\d+:\d+: "),
        ("on: push\njobs: {a: {needs: b}, b: {needs: a}}", [], "cycle"),
        ("on: push\njobs: {a: {uses: ./.github/workflows/gone.yml}}", [], "no such workflow"),
        ("on: push\njobs: {a: {uses: o/r/.github/workflows/w.yml@v1}}", [], "in another repository"),
        ("on: push\njobs: {a: {runs-on: x}}", [], "has no steps"),
        ("on: workflow_dispatch\njobs: {a: {steps: [{run: x}]}}", [], "add --event workflow_dispatch"),
        (one_job("- run: x", top="concurrency: ${{ github.head_ref }}"), [], r"ci.yml:2:14: .*nothing"),
        (
            one_job("- {name: Node, uses: actions/setup-node@v4}", top=GROUP),
            [],
            "step 'Node' .* needs act.*--skip-uses",
        ),
        (one_job("- {uses: actions/checkout@v4, with: {repository: a/b}}", top=GROUP), [], "step 1 .* needs act"),
        (one_job("- run: x", "container: node", GROUP), [], "'container', which needs act"),
        (one_job("- run: x\n- run: ${{ nonsense }}", top=GROUP), [], "Unrecognized named-value"),
        (one_job("- {run: x, If: false}", top=GROUP), [], "did you mean 'if'"),
        (one_job("- {run: x, working_directory: a}", top=GROUP), [], "did you mean 'working-directory'"),
        (one_job("- run: x", top=GROUP), ["--event", "release"], "add --ref TAG"),
        (one_job("- run: x", top=GROUP), ["--event", "release", "--ref", "main"], "no tag 'main'"),
        (one_job("- name: nothing", top=GROUP), [], "either 'run' or 'uses'"),
        (one_job("- run: x", top=GROUP), ["--sha", "f00d"], "no commit 'f00d'"),
        (one_job("- run: x", top=GROUP), ["--ref", "v1.2.4"], "no branch or tag 'v1.2.4'.*--sha"),
        (one_job("- run: x", top=GROUP), ["--sha", ""], "--sha is empty"),
        (one_job("- run: x", top=GROUP), ["--event", "psuh"], "did you mean 'push'"),
        (one_job("- run: x", top=GROUP), ["--input", "a=b"], "has no inputs"),
        (one_job("- run: x", top=GROUP), ["--secret", "UNSET"], "which is not set"),
        (one_job("- run: x", top=GROUP), ["--secret", "KEY=hunter2"], "only --secret KEY$"),
        (one_job("- run: x", top=GROUP), ["--payload", ".github/workflows/ci.yml"], "is not JSON"),
        (one_job("- run: x", top=GROUP), ["--priority", "99999999"], "priority must be from"),
    ],
)
def test_what_cannot_run_is_refused_in_one_line_before_it_joins(shop, without_act, workflow, options, cause):
    shop.workflow(workflow)
    done = shop.run(*options)
    assert (done.returncode, done.stdout) == (125, "")
    [line] = done.stderr.splitlines()
    assert re.search(cause, line)
    assert tickets() == []
    assert os.listdir(shop.temp) == []


def test_skip_uses_leaves_steps_and_calls_out(shop, without_act):
    shop.write(
        ".github/workflows/ship.yml", "on: workflow_call\njobs: {a: {steps: [{run: echo shipped}, {uses: a/b@v1}]}}"
    )
    shop.workflow("""
    on: push
    jobs:
      scan: {uses: org/shared/.github/workflows/scan.yml@v1}
      ship: {uses: ./.github/workflows/ship.yml}
      main:
        needs: [scan, ship]
        steps: [{id: cache, uses: actions/cache@v4}, {run: "echo ${{ steps.cache.outcome }}"}]
    """)
    done = shop.run("--skip-uses", "actions/cache", "--skip-uses", "org/*", "--skip-uses", "*/ship.yml")
    assert (done.returncode, done.stdout) == (0, "[main] skipped\n")


def test_a_workflow_for_the_other_kind_of_ref_says_what_to_add(shop):
    shop.workflow(one_job("- run: echo ran").replace("on: push", "on: {push: {tags: ['v*']}}"))
    assert shop.run().stderr.endswith("it filters on tags only; add --ref TAG\n")
    shop.git("tag", "v1")
    assert shop.run("--ref", "v1").stdout == "[main] ran\n"


def test_secrets_and_variables_that_are_read_but_not_given_are_named_once(shop):
    callee = "on: workflow_call\njobs: {a: {steps: [{run: 'echo ${{ secrets.NAME }}'}]}}"
    shop.write(".github/workflows/heir.yml", callee.replace("NAME", "INHERITED"))
    shop.write(".github/workflows/other.yml", callee.replace("NAME", "RENAMED"))
    shop.workflow("""
    on: push
    env: {URL: "${{ vars.url }}"}
    jobs:
      heir: {uses: ./.github/workflows/heir.yml, secrets: inherit}
      other: {uses: ./.github/workflows/other.yml, secrets: {RENAMED: "${{ secrets.KEY }}"}}
      main:
        steps:
          - {if: vars.WANTED, run: "echo ${{ secrets.KEY }} ${{ vars[github.job] }}"}
          - {uses: a/b@v1, with: {token: "${{ secrets.LEFT_OUT }}"}}
    """)
    done = shop.run("--skip-uses", "a/b", "--var", "URL=x")
    assert (done.returncode, done.stderr.splitlines()[0]) == (
        0,
        "onelane: not given, and so empty: secrets.INHERITED, secrets.KEY, vars.WANTED; "
        "add --secret INHERITED --secret KEY --var WANTED=VALUE",
    )
    options = ["--var", "URL=x", "--var", "wanted=", "--secret", "KEY", "--secret", "INHERITED"]
    assert "not given" not in shop.run("--skip-uses", "a/b", *options, KEY="one", INHERITED="two").stderr


@pytest.mark.parametrize(("job", "is_idle"), [("", True), (GROUP, False)])
def test_a_generation_with_no_group_to_order_is_pointed_out(shop, job, is_idle):
    shop.workflow(one_job("- run: echo ran", job))
    done = shop.run("--generation", "0")
    assert (done.stdout, "--generation orders nothing" in done.stderr) == ("[main] ran\n", is_idle)


def test_a_release_is_of_a_real_tag_and_its_commit(shop):
    tagged = shop.workflow("on: release\njobs: {main: {steps: [{run: echo $GITHUB_REF $GITHUB_SHA}]}}")
    shop.git("tag", "v2")
    shop.commit()
    shop.write("event.json", '{"release": {"tag_name": "v2"}}')
    for options in (["--ref", "v2"], ["--payload", "event.json"]):
        assert shop.run("--event", "release", *options).stdout == f"[main] refs/tags/v2 {tagged}\n"
    shop.git("tag", "--delete", "v2")
    assert "no tag 'v2'" in shop.run("--event", "release", "--payload", "event.json").stderr


@pytest.mark.parametrize(("crons", "seen"), [(["0 1 * * *"], "0 1 * * *"), (["0 1 * * *", "0 2 * * *"], "")])
def test_a_schedule_is_the_only_one_or_else_is_asked_for(shop, crons, seen):
    workflow = one_job("- run: echo '<${{ github.event.schedule }}>'")
    shop.workflow(workflow.replace("push", json.dumps({"schedule": [{"cron": cron} for cron in crons]})))
    done = shop.run("--event", "schedule")
    assert (done.stdout, "--payload" in done.stderr) == (f"[main] <{seen}>\n", not seen)


@pytest.mark.parametrize("payload", [{"number": 12}, {"pull_request": {"number": 12}}])
def test_one_mention_of_a_pull_requests_number_sets_them_all(shop, payload):
    step = "- run: echo $GITHUB_REF ${{ github.event.number }} ${{ github.event.pull_request.number }}"
    shop.workflow(one_job(step).replace("on: push", "on: pull_request"))
    shop.write("event.json", json.dumps(payload))
    assert shop.run("--event", "pull_request", "--payload", "event.json").stdout == "[main] refs/pull/12/merge 12 12\n"


def test_ctrl_z_says_that_the_jobs_go_on(shop):
    shop.workflow(one_job("- run: $WORK"))
    screen, terminal = os.openpty()
    place = {"cwd": shop.root, "env": os.environ | shop.variables | {"NAME": "a"}, "process_group": 0}
    with subprocess.Popen(["onelane", "workflow", "ci.yml"], stderr=terminal, **place) as run:
        try:
            until(shop.log)
            run.send_signal(signal.SIGTSTP)
            assert os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1])
            shown = bytearray()
            until(lambda: shown.extend(os.read(screen, 4096)) or b"jobs are not suspended" in shown)
        finally:
            run.send_signal(signal.SIGCONT)
            (shop.scene / "a.go").touch()
    os.close(screen)
    os.close(terminal)
    assert run.returncode == 0

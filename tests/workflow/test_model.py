import pytest
import yaml

from onelane.workflow.settings import Settings
from onelane.workflow.source import SourceError
from tests.support.workflows import project, workflow

JOBS = "jobs: {a: {}}"


def test_the_model_has_what_a_runner_needs_and_ignores_new_keys():
    loaded = workflow("""
        on: {push: {novelty: 1}, new_event: }
        novelty: true
        jobs:
          Build:
            novelty: [1]
            steps:
              - {id: one, run: "echo ${{ not parsed ( }}"}
              - parallel: [{uses: acme/lint@v1}, {run: true}]
          ship:
            needs: build
            environment: {name: production, url: x}
          call: {uses: $/.github/workflows/other.yml}
    """)
    build, ship, call = loaded.jobs.values()
    assert loaded.name == ".github/workflows/ci.yml"
    assert [(step.id, step.uses, step.script) for step in build.steps] == [
        ("one", None, "echo ${{ not parsed ( }}"),
        (None, "acme/lint@v1", None),
        (None, None, "true"),
    ]
    assert (ship.needs, build.dependents, ship.environment.raw, ship.place[1:]) == (
        ("Build",),
        ["ship"],
        "production",
        (9, 3),
    )
    assert call.callee == ".github/workflows/other.yml"
    assert yaml.safe_load(yaml.safe_dump(build.node.plain()))["novelty"] == [1]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "1:1: a workflow must be a mapping"),
        (JOBS, "1:1: the workflow has no 'on'"),
        ("on: push\njobs:", "2:6: the workflow has no 'jobs'"),
        ("on: push\njobs: {a.b: {}}", "2:8: 'a.b' cannot be a job's id"),
        ("on: push\njobs: {test: {}, b: {needs: [tset]}}", "2:30: job 'b' needs 'tset'.*did you mean 'test'"),
        ("on: push\njobs:\n a: {needs: b}\n b: {needs: c}\n c: {needs: b}", "4:13: .*cycle: b needs c needs b"),
        ("on: push\njobs: {a: {if: matrix.os}}", "2:16: Unrecognized named-value: 'matrix'"),
        ("on: push\njobs: {a: {steps: [make]}}", "2:20: a step must be a mapping"),
        (f"on: push\nconcurrency: {{group: ''}}\n{JOBS}", "2:22: the group's name is empty"),
        (f"on: push\nconcurrency: {{queue: max}}\n{JOBS}", "2:14: 'concurrency' needs a 'group'"),
        (f"on: push\nconcurrency: {{group: g, cancel_in_progress: true}}\n{JOBS}", "2:25: .*mean 'cancel-in-progress'"),
        (f"on: push\nconcurrency: {{group: g, cancel-in-progress: 'true'}}\n{JOBS}", "2:45: .*not the text 'true'"),
        (f"on: push\nconcurrency: {{group: g, cancel-in-progress: ' ${{{{ true }}}}'}}\n{JOBS}", "2:45: .*a string"),
        (f"on: push\nconcurrency: {{group: g, queue: 5}}\n{JOBS}", "2:32: 'queue' must be single or max"),
        (f"on: push\nconcurrency: ${{{{ matrix.os }}}}\n{JOBS}", "2:14: Unrecognized named-value: 'matrix'"),
    ],
)
def test_what_github_refuses_is_an_error_with_its_place(text, error):
    with pytest.raises(SourceError, match=f"^.github/workflows/ci.yml:{error}"):
        workflow(text)


def claim(block, **inputs):
    return workflow(f"on: push\nconcurrency: {block}\n{JOBS}").concurrency.evaluate({"inputs": inputs})


def test_a_whole_block_may_be_one_expression():
    found = claim("${{ inputs.whole }}", whole={"group": 7, "queue": "max"})
    assert (found.name, found.queue, found.cancel_in_progress) == ("7", "max", False)


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("${{ inputs.missing }}", "evaluates to nothing"),
        ("x${{ inputs.long }}", "401 characters"),
        ("{group: g, cancel-in-progress: '${{ inputs.missing }}'}", "must be true or false, not null"),
        ("{group: g, queue: max, cancel-in-progress: '${{ !inputs.missing }}'}", "cannot be combined"),
    ],
)
def test_a_block_can_fail_when_it_is_evaluated(block, error):
    with pytest.raises(SourceError, match=f"ci.yml:2:.*{error}"):
        claim(block, long="y" * 400)


def test_one_broken_file_hides_no_other():
    loaded = project(good=f"on: push\n{JOBS}", bad="on: [")
    assert ([*loaded.workflows], [*loaded.errors]) == ([".github/workflows/good.yml"], [".github/workflows/bad.yml"])
    assert loaded.sources[".github/workflows/bad.yml"].lines == ["on: ["]


def calls(name, more=""):
    return f"on: [push, workflow_call]\njobs: {{a: {{uses: ./.github/workflows/{name}.yml{more}}}}}"


CALLEE = "on: {workflow_call: {inputs: {target: {type: string, required: true}}}}\n" + JOBS


@pytest.mark.parametrize(
    ("files", "error"),
    [
        (
            {"ci": calls("shpi"), "ship": CALLEE},
            "ci.yml:2:18: .*no such workflow; did you mean '.github/workflows/ship",
        ),
        ({"ci": calls("b"), "b": f"on: push\n{JOBS}"}, "no 'workflow_call' trigger"),
        ({"ci": calls("b"), "b": "on: ["}, "b.yml:.*not valid YAML"),
        ({"ci": calls("b"), "b": calls("ci")}, "calling itself"),
        ({"ci": calls("b"), "b": CALLEE}, "requires the input 'target'"),
        ({"ci": calls("b", ", with: {targte: x}"), "b": CALLEE}, "no input 'targte'; did you mean 'target'"),
    ],
)
def test_a_bad_call_is_an_error(files, error):
    loaded = project(**files)
    with pytest.raises(SourceError, match=error):
        loaded.verify_calls(loaded.find("ci.yml"))


def test_calls_nest_ten_deep():
    loaded = project(**{f"w{n}": calls(f"w{n + 1}") for n in range(11)}, w11=f"on: workflow_call\n{JOBS}")
    loaded.verify_calls(loaded.find("w1.yml"))
    with pytest.raises(SourceError, match="more than 10 deep"):
        loaded.verify_calls(loaded.find("w0.yml"))


def test_settings():
    text = "default-branch = 'trunk'\nvars = {N = 3}\n[deploys]\nx = 1\n"
    text += "[environments.Live]\nwait-minutes = 2\ntags = ['v*']\n"
    settings = Settings(f"\ufeff{text}".replace("\n", "\r\n").encode())
    assert (settings.default_branch, settings.vars, settings.deploys) == ("trunk", {"N": "3"}, {"x": 1})
    assert (settings.environment("live").wait, settings.environment("live").tags) == (120, ["v*"])


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("\nqueue-max = no", "2:13: not valid TOML"),
        ("\ndefault_branch = 'x'", "2:1: .*did you mean 'default-branch'"),
        ("[environments.a]\nreviewers = 'me'", "2:1: 'reviewers' must be a list"),
        ("[environments.a]\nqueue-max = true", "2:1: .*above the first"),
        ("[environments.a]\nwait-minutes = -1", "2:1: 'wait-minutes' must be from 0"),
    ],
)
def test_bad_settings(text, error):
    with pytest.raises(SourceError, match=f"^.github/onelane.toml:{error}"):
        Settings(text.encode())


def test_a_server_without_queue_refuses_the_key():
    loaded = project("queue-max = false", ci=f"on: push\nconcurrency: {{group: g, queue: max}}\n{JOBS}")
    assert loaded.errors[".github/workflows/ci.yml"].place[1:] == (2, 25)

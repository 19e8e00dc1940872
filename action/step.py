"""The action's one step: `onelane run` in this very process, and then the step's outputs and its status.

`run` needs only the standard library, so it is taken from the action's own checkout, with nothing installed.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

# GitHub sends SIGINT, then SIGTERM after 7.5 s, and kills after 10 s. The stop and its report must fit before that.
GRACE = "6s"
OPTIONS = [
    "group",
    "repo",
    "queue",
    "wait",
    "timeout",
    "priority",
    "limit",
    "generation",
    "request-id",
    "verify",
    "cleanup",
    "environment",
]
SWITCHES = ["cancel-in-progress", "uninterruptible", "rollback", "override", "hold-on-failure"]
OTHERS = ["store", "run", "working-directory", "labels", "token", "audience", "python"]
# Without these a step could pass a gate, take another lock or repeat its work. Their default in action.yml is ABSENT,
# so that an unset variable or secret is an error.
NEVER_EMPTY, ABSENT = ["environment", "repo", "token", "generation", "request-id"], "(none)"
SUPERSEDED = ("replaced", "superseded")


def fail(message):
    print(f"onelane: {message}", file=sys.stderr)
    sys.exit(125)


def read_inputs():
    """Return the inputs that have a value. GitHub enforces no `required`, and only warns of an unknown name."""
    given = json.loads(os.environ.pop("ONELANE_INPUTS"))
    inputs = {name.lower(): value for name, value in given.items() if value and value.strip()}
    for name in inputs.keys() - {*OPTIONS, *SWITCHES, *OTHERS}:
        fail(f"the action has no input {name!r}; see its action.yml")
    for name in NEVER_EMPTY:
        if name not in inputs:
            fail(f"the action's input '{name}' is empty; give it a value, or leave it out, or write {ABSENT}")
        if inputs[name] == ABSENT:
            del inputs[name]
    for name in ("store", "group", "run"):
        if name not in inputs:
            fail(f"the action's input '{name}' is missing or empty")
    if "://" not in inputs["store"]:
        # It would be taken for a file, on a machine that no other job shares.
        fail("the action's input 'store' must be an address, such as https://onelane.example.com")
    return {name: value if name == "run" else value.strip() for name, value in inputs.items()}


def command_line(inputs, result):
    arguments = ["run", f"--grace={GRACE}", f"--result={result}"]
    arguments += [f"--{name}={inputs[name]}" for name in OPTIONS if name in inputs]
    arguments += [f"--label={line.strip()}" for line in inputs.get("labels", "").splitlines() if line.strip()]
    for name in SWITCHES:
        value = inputs.get(name, "false").lower()
        if value not in ("true", "false"):
            fail(f"the action's input '{name}' must be true or false, not {value!r}")
        if value == "true":
            arguments.append(f"--{name}")
    return [*arguments, "--", "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", "--", inputs["run"]]


def prepare(inputs):
    os.environ["ONELANE_STORE"] = inputs["store"]
    os.environ["ONELANE_OIDC_AUDIENCE"] = inputs.get("audience", inputs["store"])
    if "token" in inputs:
        os.environ["ONELANE_TOKEN"] = inputs["token"]
    elif os.environ.get("ONELANE_TOKEN"):
        # It and OIDC may reach different repos, and so different locks.
        fail("ONELANE_TOKEN is set; pass it as the input 'token', or empty it in the step's env to use OIDC")
    try:
        os.chdir(inputs.get("working-directory", "."))
    except OSError as error:
        fail(f"the working directory cannot be used: {error}")


def report(ticket):
    """Write the outputs, and say whether newer work took this ticket's place before it started."""
    started = ticket["started_at"] is not None
    state = ticket["state"]
    if ticket["ended_at"] is None:  # The server could not be told.
        state = "unknown" if started else "refused"
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
        outputs.write(f"state={state}\nstarted={json.dumps(started)}\nticket={ticket['id']}\n")
    return state == "stale" or (not started and ticket["cause"] in SUPERSEDED)


def main():
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs on whatever Python the runner has)
        fail("the action needs Python 3.11 or later; add actions/setup-python, or set the input 'python'")
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "src"))
    from onelane.cli.main import dispatch

    inputs = read_inputs()
    prepare(inputs)
    with tempfile.NamedTemporaryFile(dir=os.environ.get("RUNNER_TEMP"), prefix="onelane-") as result:
        status = dispatch(command_line(inputs, result.name))
        ticket = Path(result.name).read_text(encoding="utf-8")
    return 0 if ticket and report(json.loads(ticket)) else status


if __name__ == "__main__":
    sys.exit(main())

"""A real git repository, and real `onelane workflow` processes in it that a test steers through files."""

import json
import os
import re
import signal
import subprocess
import textwrap

from onelane import pids
from tests.support import onelane, until
from tests.support.runs import read_lines, tickets

# What `$WORK` does in a step: log the start, wait for `release`, and log the end.
_WORK = """
cd "$SCENE"
echo "start $NAME/$GITHUB_JOB" >> log
until [ -e "$NAME.$GITHUB_JOB.go" ] || [ -e "$NAME.go" ]; do sleep 0.02; done
echo "end $NAME/$GITHUB_JOB" >> log
"""


def one_job(steps, job="", top=""):
    """Return a workflow whose job `main` has these steps and keys."""
    body = textwrap.dedent(job) + "\nsteps:\n" + textwrap.dedent(steps)
    return (
        f"on: push\n{textwrap.dedent(top)}\njobs:\n  main:\n    runs-on: ubuntu-latest\n{textwrap.indent(body, '    ')}"
    )


class Shop:
    """Steps find the folder `scene`, which is outside the repository, in $SCENE."""

    def __init__(self, folder):
        self.scene, self.root, self.temp = folder, folder / "shop", folder / "temp"
        self.root.mkdir()
        self.temp.mkdir()
        (folder / "work").write_text(_WORK)
        self.variables = {"SCENE": str(folder), "WORK": f"sh {folder}/work", "TMPDIR": str(self.temp)}
        self._runs, self._strays = [], []
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *arguments):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *author, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.root, env=os.environ | self.variables, text=True).strip()

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(textwrap.dedent(text))

    def commit(self, message="change"):
        self.git("add", ".")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def workflow(self, text, file="ci.yml"):
        self.write(f".github/workflows/{file}", text)
        return self.commit()

    def run(self, *options, file="ci.yml", **variables):
        return onelane("workflow", file, *options, cwd=self.root, env=os.environ | self.variables | variables)

    def start(self, name, *options, file="ci.yml", **variables):
        self._runs.append(Run(self, name, [file, *map(str, options)], variables))
        return self._runs[-1]

    def log(self):
        return read_lines(self.scene / "log")

    def pid(self, file):
        """Return the pid that a step wrote to a file, and see to it that the test leaves no such process."""
        pid = int(until(lambda: read_lines(self.scene / file))[0])
        self._strays.append(pids.identity(pid))
        return pid

    def close(self):
        for identity in filter(None, self._strays):
            if pids.is_alive(identity):
                os.kill(int(identity.partition("/")[0]), signal.SIGKILL)
        for run in self._runs:
            run.release().process.kill()
            run.process.wait()


class Run:
    def __init__(self, shop, name, arguments, variables):
        self._shop, self.name = shop, name
        self._output = shop.scene / f"{name}.output"
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                ["onelane", "workflow", *arguments, "--label", f"name={name}"],
                cwd=shop.root,
                env=os.environ | shop.variables | variables | {"NAME": name},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    def _reaches(self, condition):
        until(lambda: condition() or self.process.poll() is not None)
        assert condition(), self.output
        return self

    def says(self, text):
        return self._reaches(lambda: text in self.output)

    def started(self, job="main"):
        return self._reaches(lambda: f"start {self.name}/{job}" in self._shop.log())

    def waiting(self):
        return self.says("waiting for group")

    def release(self, job=None):
        (self._shop.scene / ".".join(filter(None, [self.name, job, "go"]))).touch()
        return self

    def status(self):
        return self.process.wait(90)

    def records(self):
        return [ticket for ticket in tickets() if ticket["labels"].get("name") == self.name]


def conclusions(output):
    """Return each job's conclusion from a run's summary."""
    return {job: each for each, job in re.findall(r"^onelane:   (\w+) +(\S+(?: \(.*?\))?)", output, re.MULTILINE)}


def assert_live_agrees_with_simulation(shop, scenario_file, arguments_for):
    """Play a scenario for real. Its events and the ends of its jobs come in the simulator's order, and nothing else."""
    simulated = onelane("simulate", scenario_file, "--json", cwd=shop.root)
    assert simulated.returncode == 0, simulated.stdout + simulated.stderr
    predicted = json.loads(simulated.stdout)
    runs = {run["key"].partition("/")[0]: run for run in predicted["runs"]}
    executed = [(name, job) for name, run in runs.items() for job in run["jobs"] if job["started"] is not None]
    ends = [(job["ended"], 0, name, job["job"]) for name, job in executed if job["conclusion"] == "success"]
    starts = [(job["started"], 2, name, job["job"]) for name, job in executed]
    arrivals = [(run["created"], 1, name, "") for name, run in runs.items()]

    live, expected_log = {}, []
    moments = sorted(ends + arrivals + starts)
    for index, (at, kind, name, job) in enumerate(moments):
        if kind == 0:
            live[name].release(job)
            until(lambda line=f"end {name}/{job}": line in shop.log())
        elif kind == 1:
            file = os.path.basename(runs[name]["workflow"])
            live[name] = shop.start(name, "--sha", shop.commit(name), *arguments_for(name), file=file)
        else:
            live[name].started(job)
        expected_log += [f"{'start' if kind else 'end'} {name}/{job}"] if job else []
        if index + 1 == len(moments) or moments[index + 1][0] > at:
            joined = sum(ticket["created"] <= at for ticket in predicted["tickets"])
            until(lambda joined=joined: len(tickets()) >= joined)

    for name, run in runs.items():
        assert (live[name].status() == 0) == (run["conclusion"] == "success"), live[name].output
        if any(job["started"] is not None for job in run["jobs"]):
            assert conclusions(live[name].output) == {job["job"]: job["conclusion"] for job in run["jobs"]}
    assert shop.log() == expected_log
    assert [(each["state"], each["cause"]) for each in tickets()] == [
        (each["state"], each["cause"]) for each in predicted["tickets"]
    ]

"""Real `onelane run` processes that a test steers through files."""

import json
import os
import signal
import subprocess
from pathlib import Path

from onelane import pids
from tests.support import onelane, until


def tickets(*arguments, command="history"):
    done = onelane(command, "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def is_running(pid):
    return pids.identity(pid) is not None


class Run:
    """One wrapper. Its default command logs `start NAME`, waits for `release`, and logs `end NAME`."""

    def __init__(self, folder, name, options, script, launcher=("onelane",)):
        self.folder, self.name = folder, name
        self._errors = folder / f"{name}.stderr"
        script = script or "while [ ! -e $NAME.go ]; do sleep 0.02; done; echo end $NAME >> log"
        prologue = "echo $ONELANE_TICKET $$ $PPID > $NAME.tmp; mv $NAME.tmp $NAME.started; echo start $NAME >> log"
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [
                    *launcher,
                    "run",
                    *map(str, options),
                    "--label",
                    f"name={name}",
                    "--",
                    "sh",
                    "-c",
                    f"{prologue}; {script}",
                ],
                cwd=folder,
                env={**os.environ, "NAME": name},
                stdin=subprocess.DEVNULL,
                stderr=errors,
                process_group=0,
            )

    @property
    def stderr(self):
        return self._errors.read_text()

    @property
    def has_started(self):
        return f"start {self.name}" in read_lines(self.folder / "log")

    def started(self):
        until(lambda: self.has_started or self.process.poll() is not None)
        assert self.has_started, self.stderr
        self.id, *numbers = (self.folder / f"{self.name}.started").read_text().split()
        self.command, self.watchdog = map(int, numbers)
        return self

    def waiting(self):
        until(lambda: "waiting for" in self.stderr or self.process.poll() is not None)
        assert "waiting for" in self.stderr, self.stderr
        self.id = self.stderr.partition("as ticket ")[2][:12]
        return self

    def release(self):
        (self.folder / f"{self.name}.go").touch()
        return self

    def status(self):
        return self.process.wait(60)

    def record(self):
        return next(ticket for ticket in tickets() if ticket["labels"].get("name") == self.name)


def read_lines(path):
    return path.read_text().splitlines() if path.exists() else []


class Runs:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._runs = []
        self._strays = []

    def start(self, name, *options, script=None, group="deploy", **more):
        self._runs.append(Run(self.folder, name, ["-g", group, *options], script, **more))
        return self._runs[-1]

    def log(self):
        return read_lines(self.folder / "log")

    def pid(self, file):
        """Return the pid that a command wrote to a file, and see to it that the test leaves no such process."""
        pid = int(until(lambda: read_lines(self.folder / file))[0])
        self._strays.append((pid, pids.identity(pid)))
        return pid

    def close(self):
        for pid, identity in self._strays:
            if identity and pids.is_alive(identity):
                os.kill(pid, signal.SIGKILL)
        for run in self._runs:
            run.release().process.kill()
            run.process.wait()

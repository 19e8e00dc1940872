"""Have act execute one leg."""

from __future__ import annotations

import json
import os
import shutil
import signal
from pathlib import Path

import yaml

from onelane.runner import checkout
from onelane.runner.act import containers
from onelane.runner.act.actions import Actions
from onelane.runner.act.expressions import escape
from onelane.runner.act.settings import ActSettings, reserved_port
from onelane.runner.act.transcript import Transcript
from onelane.runner.act.translate import Translation
from onelane.runner.contexts import github_variables
from onelane.runner.executor import Outcome, Site
from onelane.workflow.progress import CANCELLED, FAILURE, SUCCESS

# An enclosing job's, or that job's runner's: they would send this one's artifacts and caches elsewhere.
_FOREIGN_VARIABLES = ("ACTIONS_RUNTIME_", "ACTIONS_RESULTS_", "ACTIONS_CACHE_", "INPUT_")


class ActExecutor:
    # act answers a polite signal by starting its always() steps, so a watchdog that must stop everything kills it.
    GRACE = 0.0

    def __init__(self, site: Site) -> None:
        self._site = site
        self._settings = ActSettings(site.plan.subject.root)
        self._name = f"onelane-{os.urandom(8).hex()}"
        self._source = self._path("source")
        self._transcript = Transcript(site.log, self._note_start, self._note_container)
        self._is_cancelled = False
        self._pid: int | None = None  # act's, from when it runs the job until it has ended

    def run(self) -> Outcome:
        site = self._site
        translation = Translation(site, self._name, Actions(self._source, self._settings))
        os.mkdir(self._source)
        if translation.checkout is not None and (failure := self._check_out(translation.checkout)):
            return failure
        site.processes.output.on_line = self._transcript.read
        inherited = site.plan.environment.items()
        variables = {name: value for name, value in inherited if not name.startswith(_FOREIGN_VARIABLES)}
        variables["ACT_DISABLE_VERSION_CHECK"] = "1"
        with self._settings.action_cache() as cache, reserved_port() as port:
            act = [shutil.which("act") or "act", *self._inputs(translation), *self._options(cache, port)]
            argv = ["/bin/sh", "-c", 'echo $$ > "$0"; exec "$@"', self._path("pid"), *act]
            ended = site.processes.run(argv, variables, site.plan.subject.root, unwanted=lambda: self._is_cancelled)
            self._pid = None
            site.processes.kill_leftovers()

        told = self._transcript
        if told.result and not (ended.interruption or self._is_cancelled or containers.client()):
            containers.forget(site.folder)  # act has removed them, and there is nothing to check that with.
        outputs = {name: told.outputs[index] for index, name in enumerate(translation.outputs) if index in told.outputs}
        if self._is_cancelled or site.processes.halted:
            return Outcome(CANCELLED, outputs=outputs)
        if told.result == SUCCESS and ended.status == 0:
            return Outcome(SUCCESS, outputs=outputs)
        return Outcome(FAILURE, told.problem or f"act ended with status {ended.status} and no result", outputs)

    def cancel(self) -> None:
        """A SIGINT for act alone makes it stop the present step and go on with the always() ones."""
        self._is_cancelled = True
        if (pid := self._pid) is None:
            self._site.processes.interrupt()
            return
        try:
            os.kill(pid, signal.SIGINT)
        except ProcessLookupError:
            pass

    def _path(self, name: str) -> str:
        return os.path.join(self._site.folder, name)

    def _check_out(self, options: dict[str, str]) -> Outcome | None:
        site = self._site
        site.processes.output.on_line = site.log.output
        for argv in checkout.commands(site.plan.subject, options, self._source):
            ended = site.processes.run(argv, site.plan.environment, self._source, unwanted=lambda: self._is_cancelled)
            if ended.status != 0:
                return Outcome(FAILURE, f"the checkout failed with status {ended.status}")
        return None

    def _inputs(self, translation: Translation) -> list[str]:
        """Values go through private files, since anyone on the machine can read arguments."""
        site, github = self._site, self._site.contexts["github"]
        told = {key: value for key, value in github.items() if key not in ("workflow", "job")}
        ours = {name: value for name, value in site.ticket_variables.items() if name not in translation.env}
        variables = github_variables(told) | ours | {"SHA_REF": github["sha"]}
        files = {
            "--workflows": translation.workflow(),
            "--env-file": {name: escape(escape(value)) for name, value in variables.items()},
            "--var-file": site.contexts["vars"],
            "--input-file": {},
            # Without one, act would hand every action the token of the user's `gh`.
            "--secret-file": {"GITHUB_TOKEN": ""} | site.contexts["secrets"],
        }
        for option, content in files.items():
            Path(self._path(f"{option[2:]}.yml")).write_text(yaml.safe_dump(content, sort_keys=False), "ascii")
        Path(self._path("event.json")).write_text(json.dumps(github["event"]), "ascii")
        arguments = [f"{option}={self._path(option[2:])}.yml" for option in files]
        return [
            github["event_name"],
            *arguments,
            f"--eventpath={self._path('event.json')}",
            f"--actor={github['actor']}",
        ]

    def _options(self, cache: str, port: int) -> list[str]:
        return [
            f"--directory={self._source}",
            f"--action-cache-path={cache}",
            f"--artifact-server-path={os.path.join(self._site.run_folder, 'artifacts')}",
            f"--artifact-server-port={port}",
            "--cache-server-port=0",
            *self._settings.server_addresses(),
            "--platform=onelane=",  # With none at all, act asks which image to use, and nobody is there to answer.
            *("--json", "--rm", "--reuse=false", "--use-gitignore=false", "--no-skip-checkout=false"),
            *("--watch=false", "--dryrun=false"),
        ]

    def _note_start(self) -> None:
        self._pid = int(Path(self._path("pid")).read_text("ascii"))
        os.unlink(self._path("secret-file.yml"))  # act has read it.

    def _note_container(self, host: str) -> None:
        containers.note(self._site.folder, self._name, host)

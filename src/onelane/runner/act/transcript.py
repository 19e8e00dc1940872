"""Read act's JSON log: show what a person wants of it, and keep the job's result and outputs."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from onelane.runner.act.translate import OUTPUTS_STEP
from onelane.runner.log import JobLog
from onelane.runner.log_commands import LogCommands

_DOCKER_HOST = re.compile(r"Using docker host '(.*?)'")
_CONTAINER = re.compile(r"\W*docker (create|run) ")
_NOISE = re.compile(
    r"Couldn't get a valid docker connection|Using docker host|Start server on|LocalRepositoryCache|Cleaning up "
    r"|Reevaluate condition|Result condition|Run (Set up|Complete) job|Error: Job '"
)


class Transcript:
    """`result` stays None if act never ran the job. `outputs` are by their position in the job."""

    def __init__(self, log: JobLog, on_start: Callable[[], None], on_container: Callable[[str], None]) -> None:
        self.result: str | None = None
        self.problem = ""
        self.outputs: dict[int, str] = {}
        self._log, self._on_start, self._on_container = log, on_start, on_container
        self._commands = LogCommands(log)
        self._docker_host = self._problem_before_step = ""
        self._has_started = False

    def read(self, line: str) -> None:
        try:
            entry = json.loads(line)
        except ValueError:
            entry = None
        entry = entry if isinstance(entry, dict) else {"msg": line, "level": "error"}
        message = str(entry.get("msg", ""))
        if "jobID" in entry and not self._has_started:
            self._has_started = True
            self._on_start()
        if entry.get("stepID") == [OUTPUTS_STEP]:
            if entry.get("command") == "set-output":
                self.outputs[int(entry["name"])] = json.loads(entry["arg"])
        elif entry.get("raw_output"):
            for part in message.splitlines():
                self._log.output(part)
        elif "raw" in entry:
            self._commands.read(entry["raw"].rstrip("\r\n"))
        elif "jobResult" in entry:
            self.result = entry["jobResult"]
        elif "command" not in entry and "stepResult" not in entry:
            self._read_remark(entry, message)

    def _read_remark(self, entry: dict[str, Any], message: str) -> None:
        if host := _DOCKER_HOST.match(message):
            self._docker_host = host[1]
        if _CONTAINER.match(message):
            self._on_container(self._docker_host)
        text = re.sub(r"^[^\x21-\x7e]+", "", self._log.masks.hide(message)).partition("\n")[0]
        if not text or _NOISE.match(text):
            return
        self._log.note(text.replace("Run Main ", "Run ", 1))
        if text.startswith("Failed but continue next step"):
            self.problem = self._problem_before_step
        elif text.startswith("Run Main "):
            self._problem_before_step = self.problem
        is_failure = entry.get("level") in ("error", "fatal") and len(entry.get("stepID", ())) < 2
        step = self._log.masks.hide(entry.get("step", "")).partition("\n")[0]
        is_clearer = not self.problem or (step and self.problem.startswith("act: "))
        if is_clearer and (is_failure or text.startswith("Skipping unsupported platform")):
            self.problem = f"step '{step}' failed: {text}" if step else f"act: {text}"

"""The `::command::` lines of a step's output."""

from __future__ import annotations

import re
from urllib.parse import unquote

from onelane.runner.log import JobLog

_COMMAND = re.compile(r"\s*::([^\s:]+)(?: (.*?))?::(.*)")
_OLD_COMMAND = re.compile(r"\s*##\[([^\s\]]+)(?: (.*?))?\](.*)")  # Well-known actions still write it.
_ESCAPE = re.compile(r"%(?:0D|0A|25)")
_SILENT = ("debug", "endgroup", "echo", "add-matcher", "remove-matcher", "save-state")


class LogCommands:
    """`outputs` collects what `::set-output` gives."""

    def __init__(self, log: JobLog) -> None:
        self.outputs: dict[str, str] = {}
        self._log = log
        self._resume_word: str | None = None

    def read(self, line: str) -> None:
        found = _COMMAND.fullmatch(line) or _OLD_COMMAND.fullmatch(line)
        if found and found[1] == self._resume_word:
            self._resume_word = None
        elif not found or self._resume_word or not self._obey(found[1].lower(), found[2] or "", found[3]):
            self._log.output(line)

    def _obey(self, command: str, properties: str, escaped: str) -> bool:
        data = _ESCAPE.sub(lambda escape: unquote(escape[0]), escaped)
        if command == "add-mask":
            for form in (data, escaped):  # A plain `echo` escapes nothing.
                self._log.masks.add(form)
        elif command == "stop-commands":
            self._resume_word = data
        elif command == "set-output":
            self.outputs[unquote(properties.strip().removeprefix("name="))] = data
        elif command in ("group", "notice", "warning", "error"):
            text = self._log.masks.hide(escaped)
            for part in _ESCAPE.sub(lambda escape: unquote(escape[0]), text).splitlines():
                self._log.output(part if command == "group" else f"{command}: {part}")
        else:
            return command in _SILENT
        return True

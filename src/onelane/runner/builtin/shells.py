"""From a step's `shell` and `run` to a script file and a command, as GitHub makes them."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

from onelane.errors import InputError

_COMMANDS = {
    "bash": "bash --noprofile --norc -e -o pipefail {0}",
    "sh": "sh -e {0}",
    "python": "python {0}",
    "pwsh": "pwsh -command \". '{0}'\"",
}
_ENDINGS = {"bash": ".sh", "sh": ".sh", "python": ".py", "pwsh": ".ps1"}
_PWSH_FRAME = "$ErrorActionPreference = 'stop'\n{}\nif (Test-Path variable:LASTEXITCODE) {{ exit $LASTEXITCODE }}\n"


def prepare(shell: str, script: str, stem: str, search_path: str) -> list[str]:
    """Write the script at `stem` with its shell's ending, and return the command that runs it."""
    if not shell:  # Unlike `shell: bash`, this has no pipefail.
        shell = "bash -e {0}" if shutil.which("bash", path=search_path) else "sh"
    template = _COMMANDS.get(shell.lower(), shell)
    if "{0}" not in template:
        raise InputError(f"shell '{shell}' must be one of {', '.join(_COMMANDS)}, or a command with {{0}} in it")
    try:
        words = shlex.split(template)
    except ValueError as error:
        raise InputError(f"shell '{shell}' is not a command: {error}") from None
    program = os.path.basename(words[0])
    path = stem + _ENDINGS.get(program, "")
    Path(path).write_text(_PWSH_FRAME.format(script) if program == "pwsh" else script, "utf-8", "surrogateescape")
    return [word.replace("{0}", path) for word in words]

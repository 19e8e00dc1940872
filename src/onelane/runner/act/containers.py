"""A job's containers. They lie outside its watchdog's tree, so they are removed before its groups are released."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

_NOTE = "containers.json"
_PATIENCE_SECONDS = 60


def note(folder: str, name: str, host: str) -> None:
    """Write down that containers with this in their names may exist, for whoever clears up after the job."""
    Path(folder, _NOTE).write_text(json.dumps([name, host]), "ascii")


def forget(folder: str) -> None:
    Path(folder, _NOTE).unlink(missing_ok=True)


def client() -> str | None:
    return shutil.which("docker") or shutil.which("podman")


def remove_noted(folder: str, on_survivors: Callable[[str], None]) -> None:
    """Return once the engine lists none of them. One that cannot be asked about counts as alive."""
    try:
        name, host = json.loads(Path(folder, _NOTE).read_text("ascii"))
    except FileNotFoundError:
        return
    failures = 0
    while (found := _ask(host, "ps", "--all", "--quiet", "--filter", f"name={name}")) != []:
        if not found or _ask(host, "rm", "--force", "--volumes", *found) is None:
            failures += 1
            if failures == 2:
                on_survivors(f"the containers named *{name}*")
            time.sleep(1)
    for kind in ("volume", "network"):
        if found := _ask(host, kind, "ls", "--quiet", "--filter", f"name={name}"):
            _ask(host, kind, "rm", *found)


def _ask(host: str, *arguments: str) -> list[str] | None:
    try:
        return subprocess.run(
            [client() or "docker", *arguments],
            env=os.environ | ({"DOCKER_HOST": host} if host else {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
            check=True,
            start_new_session=True,
        ).stdout.split()
    except (OSError, subprocess.SubprocessError):
        return None

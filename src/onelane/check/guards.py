"""Steps that hold a group of onelane's own. A name that differs for every commit or run guards nothing."""

from __future__ import annotations

import re

from onelane.check import shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from onelane.workflow.model import Step

_FLEETING = r"(?i)github[._](?:sha|run_id|run_number)\b"


def is_action(step: Step) -> bool:
    """Everyone publishes a copy of their own, under any name, so it is known by its required inputs."""
    given = step.node.raw.get("with")
    complete = isinstance(given, dict) and {"store", "group", "run"} <= given.keys()
    return complete and not re.search(_FLEETING, str(given["group"]))


def is_run(words: list[str]) -> bool:
    if not _starts_onelane(words):
        return False
    group = re.search(r"\n(?:-g|--group)[=\n]?(.*)", "\n".join(words))
    return not (group and re.search(_FLEETING, group[1]))


def inner_command(words: list[str]) -> list[str]:
    """What `onelane run` runs, and any other command as it is."""
    return shell.unwrapped(words[words.index("--") + 1 :]) if _starts_onelane(words) and "--" in words[:-1] else words


def _starts_onelane(words: list[str]) -> bool:
    return shell.program(words) == "onelane" and words[1:2] == ["run"]

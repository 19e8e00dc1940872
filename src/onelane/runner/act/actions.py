"""Which of a step's values act evaluates a second time, inside the action that the step uses."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from onelane.errors import InputError
from onelane.runner.act.settings import ActSettings
from onelane.workflow.node import Node


class Action:
    def __init__(self, *, rereads_env: bool, reread: set[str]) -> None:
        self.rereads_env = rereads_env
        self._reread = reread

    def rereads_input(self, name: str) -> bool:
        return bool(self._reread & {"inputs", "inputs.*", f"inputs.{name.lower()}"})


class Actions:
    """Reads the actions that lie on this machine. Of one that act has yet to fetch, the worst is assumed."""

    def __init__(self, checkout: str, settings: ActSettings) -> None:
        self._checkout, self._settings = checkout, settings
        self._found: dict[str, Action] = {}

    def find(self, uses: str) -> Action:
        if uses.startswith("docker://"):
            return Action(rereads_env=False, reread=set())
        if uses not in self._found:
            self._found[uses] = Action(rereads_env=True, reread={"inputs"})  # It also ends a cycle.
            folder = os.path.join(self._checkout, uses) if uses.startswith("./") else self._settings.local_copy(uses)
            paths = (Path(folder, name) for name in ("action.yml", "action.yaml") if folder)
            if manifest := next(filter(Path.is_file, paths), None):
                try:
                    self._found[uses] = self._read(Node.read(str(manifest), manifest.read_bytes()))
                except InputError:
                    pass  # act will say what is wrong with it.
        return self._found[uses]

    def _read(self, manifest: Node) -> Action:
        """Only a composite action has steps."""
        steps = block.items() if (runs := manifest.get("runs")) and (block := runs.get("steps")) else []
        reread = {reference for step in steps for node in self._reread_in(step) for reference in node.references()}
        return Action(rereads_env=bool(steps), reread=reread)

    def _reread_in(self, step: Node) -> Iterator[Node]:
        if script := step.get("run"):
            yield script
        if uses := step.get("uses"):
            inner = self.find(uses.literal("'uses'"))
            if inner.rereads_env and (env := step.get("env")):
                yield env
            given = block.mapping("'with'") if (block := step.get("with")) else {}
            yield from (node for name, node in given.items() if inner.rereads_input(name))

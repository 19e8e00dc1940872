"""The files through which a step talks back: GITHUB_OUTPUT, GITHUB_ENV, GITHUB_PATH and the like."""

from __future__ import annotations

from pathlib import Path

from onelane.errors import InputError

_BYTES_MAX = 1 << 20


class StepFiles:
    """`paths` has each file under its key in the `github` context."""

    def __init__(self, stem: str) -> None:
        self.paths = {key: f"{stem}.{key}" for key in ("output", "env", "path", "state", "step_summary")}
        for path in self.paths.values():
            Path(path).touch()

    def lines(self, key: str) -> list[str]:
        path = Path(self.paths[key])
        if not path.is_file():
            return []
        if path.stat().st_size > _BYTES_MAX:
            raise InputError(f"GITHUB_{key.upper()} is larger than the limit of 1 MB")
        return path.read_bytes().decode("utf-8-sig", "surrogateescape").split("\n")

    def assignments(self, key: str) -> dict[str, str]:
        """Read `NAME=VALUE` lines, and `NAME<<END` blocks."""
        values = {}
        lines = iter(self.lines(key))
        for line in filter(None, lines):
            name, equals, value = line.partition("=")
            if "<<" in name:
                name, _, end = line.partition("<<")
                body = []
                while (each := next(lines, None)) != end:
                    if each is None:
                        raise InputError(f"in GITHUB_{key.upper()}, the value of '{name}' has no closing '{end}'")
                    body.append(each)
                value = "\n".join(body)
            elif not equals or not name:
                raise InputError(f"GITHUB_{key.upper()} has a line that is neither NAME=VALUE nor NAME<<END")
            values[name] = value
        return values

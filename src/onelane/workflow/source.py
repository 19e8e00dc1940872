"""Places in a file, and errors that point at one."""

from __future__ import annotations

from collections import namedtuple

from onelane.errors import InputError

BYTES_MAX = 1024 * 1024


class Place(namedtuple("Place", "path line column")):
    """Lines and columns count from 1. The path is from the repository's root."""

    __slots__ = ()
    path: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


class SourceError(InputError):
    """A workflow, scenario or settings file is wrong at `place`."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"{place}: {problem}")
        self.place = place
        self.problem = problem


class Source:
    """The text of one file, with line ends as `\\n`."""

    __slots__ = ("_lines", "path", "text")

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self._lines: list[str] | None = None

    @property
    def lines(self) -> list[str]:
        if self._lines is None:
            self._lines = self.text.split("\n")
        return self._lines

    def find(self, text: str, start: Place) -> Place | None:
        """Return where one line's worth of text next stands, at or after `start`."""
        column = start.column - 1
        for index in range(start.line - 1, len(self.lines)):
            found = self.lines[index].find(text, column)
            if found >= 0:
                return Place(self.path, index + 1, found + 1)
            column = 0
        return None


def decode(path: str, data: bytes) -> Source:
    if len(data) > BYTES_MAX:
        raise SourceError(Place(path, 1, 1), "the file is larger than the limit of 1 MB")
    try:
        return Source(path, data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SourceError(Place(path, line, 1), "the file is not UTF-8 text: save it as UTF-8") from None

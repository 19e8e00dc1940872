"""Durations as people type and read them: 90s, 10m, 1h30m."""

import re

from onelane.errors import InputError

_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})"
_PART = rf"({_NUMBER})(ms|[dhms]) ?"
SECONDS_MAX = 3650 * 86400


def parse_duration(text: str) -> float:
    """Return the seconds in `1h30m`, `250ms` or, as for timeout(1), a bare number of seconds."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    if not re.fullmatch(f"(?:{_PART})+", spelled):
        raise InputError(f"{text!r} is not a duration: write it like 30s, 10m, 1h30m or 7d")
    seconds = sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in re.findall(_PART, spelled))
    if seconds > SECONDS_MAX:
        raise InputError(f"{text!r} is longer than the limit of ten years")
    return seconds


def format_duration(seconds: float) -> str:
    """Return the two largest units, such as `1h30m`. Under ten seconds, tenths are kept."""
    if seconds < 10:
        return f"{round(max(seconds, 0), 1):g}s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (whole_seconds, "s")]
    largest = next(index for index, (count, _) in enumerate(parts) if count)
    return "".join(f"{count}{unit}" for count, unit in parts[largest : largest + 2] if count)

"""What every fence does with a token, wherever it keeps the highest one."""

from __future__ import annotations

import time
from typing import NamedTuple

from onelane.errors import ConflictError, InputError, OnelaneError

TOKEN_MAX = 2**53 - 1  # A token is at least the time of its start in microseconds, which reaches this in 2255.
_CLOCK_SKEW_SECONDS = 86400
_GROUP_MAX = 400


class OldTokenError(OnelaneError):
    """A later holder has been here, so this one must not touch the target."""


class Pass(NamedTuple):
    """A token, with the group that issued it if that is known."""

    token: int
    group: str | None = None


def validate(offered: Pass) -> None:
    if type(offered.token) is not int:
        raise InputError(f"a fence token is a whole number, not {type(offered.token).__name__}; pass an int")
    if not 0 <= offered.token <= TOKEN_MAX:
        raise InputError(f"a fence token is a whole number from 0 to {TOKEN_MAX}, not {offered.token!r}")
    if offered.group is not None and not 0 < len(offered.group) <= _GROUP_MAX:
        raise InputError(f"a group's name has 1 to {_GROUP_MAX} characters, not {len(offered.group)}")


def admit(fence: str, highest: Pass, offered: Pass) -> Pass:
    """Return what the fence must remember from now on, or raise. An equal token passes: it is the same holder's."""
    if highest.group and offered.group and highest.group.casefold() != offered.group.casefold():
        raise ConflictError(
            f"the fence {fence} belongs to group '{highest.group}', and tokens of group '{offered.group}' do not "
            f"compare with its own; hold '{highest.group}' instead, or use another fence"
        )
    group = highest.group or offered.group
    if offered.token < highest.token:
        holder = f"group '{group}'" if group else "the group"
        raise OldTokenError(
            f"the fence {fence} refuses token {offered.token}: a later holder of {holder} has been here with "
            f"{highest.token}; {_cure(highest.token)}"
        )
    return Pass(offered.token, group)


def _cure(highest: int) -> str:
    """The clock only chooses the advice. A target whose own is wrong must still pass every real token."""
    if highest / 1_000_000 > time.time() + _CLOCK_SKEW_SECONDS:
        return "that token lies in the future, so if it was mistyped, remove the fence once no earlier holder can act"
    return "for a new token, start again with 'onelane run'"

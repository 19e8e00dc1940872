"""A fence in a file, which is both the lock and the record of the highest token."""

from __future__ import annotations

import fcntl
import json
import os
import stat
import zlib
from collections.abc import Callable

from onelane import disk
from onelane.errors import InputError, OnelaneError
from onelane.fence.rule import Pass, admit, validate

_SIZE_MAX = 8192


def enter(path: str, offered: Pass, on_wait: Callable[[], None]) -> int:
    """Wait for the file, record the token durably, and return the locked descriptor. It is safe to give away."""
    validate(offered)
    try:
        while (lock := _try_to_enter(path, offered, on_wait)) is None:
            pass
    except OSError as error:
        raise OnelaneError(f"the fence {path} cannot be used: {error.strerror}") from error
    return lock


def leave(lock: int) -> None:
    fcntl.flock(lock, fcntl.LOCK_UN)  # What a command left running shares the lock, and closing would not take it.
    os.close(lock)


def _try_to_enter(path: str, offered: Pass, on_wait: Callable[[], None]) -> int | None:
    """Return None if the file was removed or replaced meanwhile: a lock on the old one keeps nobody out."""
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
        raise InputError(f"the fence {path} is not a regular file, so it could remember no token")
    record = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        lock = os.open(path, os.O_RDONLY)  # The command inherits this one, and cannot write through it.
        try:
            _lock(lock, on_wait)
            if os.path.exists(path) and all(os.path.samestat(os.stat(path), os.fstat(each)) for each in (record, lock)):
                _record(path, record, offered)
                return os.dup(lock)
        finally:
            os.close(lock)
    finally:
        os.close(record)
    return None


def _lock(lock: int, on_wait: Callable[[], None]) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        on_wait()
        fcntl.flock(lock, fcntl.LOCK_EX)


def _record(path: str, record: int, offered: Pass) -> None:
    old = os.pread(record, _SIZE_MAX, 0)
    new = _encode(admit(path, _decode(path, old), offered) if old else offered)
    # In place and never truncated: a crash leaves the old record, the new one, or one whose checksum fails.
    with open(record, "wb", closefd=False) as file:
        file.write(new.ljust(len(old)))
    disk.flush(record)
    folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
    try:
        os.fsync(folder)  # Whoever created the file may have died before its name was durable.
    finally:
        os.close(folder)


def _checksum(highest: Pass) -> str:
    return f"{zlib.crc32(json.dumps(highest).encode()):08x}"


def _encode(highest: Pass) -> bytes:
    return f"{json.dumps({**highest._asdict(), 'checksum': _checksum(highest)})}\n".encode()


def _decode(path: str, content: bytes) -> Pass:
    try:
        fields = json.loads(content)
        highest = Pass(fields["token"], fields["group"])
        if fields["checksum"] == _checksum(highest):
            return highest
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise OnelaneError(
        f"{path} is damaged or is not a fence, so no token passes; name another file, "
        "or remove this one once no earlier holder can still act"
    )

"""Make each sync wait, as on a real disk. A tracer could too, but it would also slow each fork, exec and signal."""

import ctypes
import fcntl
import multiprocessing
import os
import platform
import signal
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import recv_handle, send_handle

_CALLS = {"aarch64": (277, 82, 83), "x86_64": (317, 74, 75)}  # seccomp, fsync, fdatasync
_NO_NEW_PRIVILEGES, _SET_FILTER, _WITH_LISTENER = 38, 1, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _ASK_LISTENER = 0x7FFF0000, 0x7FC00000
_RECEIVE, _ANSWER, _GO_ON = 0xC0502100, 0xC0182101, 1
_SYNCS_AT_ONCE = 8


def with_slow_syncs(seconds, work):
    """Call `work`. Every process that it starts has slow syncs."""
    ours, theirs = multiprocessing.Pipe()
    disk = multiprocessing.Process(target=_delay_all, args=(theirs, seconds))
    disk.start()

    def filtered():
        listener = _filter_this_thread()
        send_handle(ours, listener, disk.pid)
        os.close(listener)
        work()

    try:
        with ThreadPoolExecutor(1) as thread:  # A filter cannot be removed, but it ends with its thread.
            thread.submit(filtered).result()
    finally:
        disk.kill()
        disk.join()


def _filter_this_thread():
    """Return the descriptor on which each sync of this thread and its children asks for leave."""
    seccomp, fsync, fdatasync = _CALLS[platform.machine()]
    steps = [
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 2, 0, fsync),
        (_JUMP_IF_EQUAL, 1, 0, fdatasync),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _ASK_LISTENER),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    listener = libc.syscall(seccomp, _SET_FILTER, _WITH_LISTENER, struct.pack("HP", len(steps), ctypes.addressof(code)))
    if listener < 0:
        raise OSError(ctypes.get_errno(), "this kernel cannot delay syncs")
    return listener


def _delay_all(pipe, seconds):
    listener = recv_handle(pipe)
    for _ in range(_SYNCS_AT_ONCE):
        threading.Thread(target=_delay_each, args=(listener, seconds), daemon=True).start()
    signal.pause()


def _delay_each(listener, seconds):
    while True:
        try:
            fcntl.ioctl(listener, _RECEIVE, question := bytearray(80))
            [number] = struct.unpack_from("Q", question)
            time.sleep(seconds)
            fcntl.ioctl(listener, _ANSWER, bytearray(struct.pack("QqiI", number, 0, 0, _GO_ON)))
        except FileNotFoundError:
            continue  # A signal interrupted the caller, which will ask again.

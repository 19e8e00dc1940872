"""The clock of leases: the same in every process of a machine, and it goes on while the machine sleeps."""

import sys
import time


def now() -> float:
    if sys.platform == "win32":
        return time.monotonic()
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

"""The clock of leases: the same in every process of a machine, and it goes on while the machine sleeps."""

import functools
import sys
import time

if sys.platform == "win32":
    now = time.monotonic
else:
    now = functools.partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

"""make torture ARGS='sqlite --tickets 1000 --faults 100 --seed 7'"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from torture.backends import BACKENDS
from torture.driver import Driver


def torture(name, tickets, faults, seed):
    """Print what happened, and return the violations."""
    folder, began = Path(tempfile.mkdtemp(prefix=f"onelane-torture-{name}-")), time.monotonic()
    with BACKENDS[name](folder) as backend:
        driver = Driver(backend, folder, seed)
        try:
            driver.run(tickets, faults)
        finally:
            driver.close()
        states = driver.judge()
    facts = {
        "wrappers": len(driver.clients),
        "tickets on record": len(states),
        "commands begun": sum(" begin " in line for line in driver.lines("log")),
        "faults": driver.injected.total(),
        "holders put outside the promise": sum(client.outside_promise for client in driver.clients.values()),
        "late writes that the fence refused": sum(line.endswith(" 112") for line in driver.lines("answers")),
        "replies lost": backend.proxy.lost_replies if backend.proxy else 0,
        "exit statuses": dict(Counter(client.status for client in driver.clients.values()).most_common()),
        "endings": dict(Counter(states).most_common()),
        "faults by kind": dict(driver.injected.most_common()),
        "commands that overlapped another": len({each.split()[1] for each in driver.violations if "overlap:" in each}),
        "violations": len(driver.violations),
    }
    print(f"{name}, seed {seed}, {time.monotonic() - began:.0f} s")
    print(*(f"  {fact}: {value}" for fact, value in facts.items()), sep="\n")
    print(*(f"  ! {violation}" for violation in driver.violations[:10]), sep="\n", flush=True)
    if driver.violations and name != "etcd":
        print(f"  the evidence is in {folder}")
    else:
        shutil.rmtree(folder)
    return driver.violations


def main():
    parser = argparse.ArgumentParser(prog="python -m torture", description=__doc__)
    parser.add_argument("stores", nargs="*", help=f"of {', '.join(BACKENDS)} (default: all)")
    parser.add_argument("--tickets", type=int, default=12_000, help="wrappers; those killed early leave no ticket")
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if "etcd" in (arguments.stores or BACKENDS) and not shutil.which("etcd"):
        parser.error("etcd is not installed (on Debian: etcd-server and etcd-client); or name only the other stores")
    os.environ["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    results = {
        name: torture(name, arguments.tickets, arguments.faults, arguments.seed)
        for name in arguments.stores or BACKENDS
    }
    # etcd is here to show that the checker can fail.
    return int(any(bool(violations) != (name == "etcd") for name, violations in results.items()))


if __name__ == "__main__":
    sys.exit(main())

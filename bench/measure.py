"""Timing and reporting."""

import statistics
import subprocess
import time


def interleave(contenders, rounds):
    """Call each in turn, round after round, so that a noisy moment hits all alike. Return each one's median."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            result = measure()
            samples[name] += result if isinstance(result, list) else [result]
    return {name: statistics.median(values) for name, values in samples.items()}


def process_time(argv, statuses=(0,), **options):
    """Return a function that runs a whole process, and returns its milliseconds."""

    def measure():
        began = time.perf_counter()
        done = subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False, **options)
        elapsed = time.perf_counter() - began
        assert done.returncode in statuses, f"{argv} exited {done.returncode}"
        return elapsed * 1000

    return measure


def report(title, unit, results, baseline=None):
    print(f"{title}, {unit}")
    for name, value in results.items():
        ratio = f"  {value / results[baseline]:6.2f} x {baseline}" if baseline and name != baseline else ""
        print(f"  {name:28}{value:10.{0 if value >= 100 else 2}f}{ratio}", flush=True)

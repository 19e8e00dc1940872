"""Keep wrappers in flight on a few groups, and inject faults. The seed fixes the tickets and the faults' order."""

import contextlib
import heapq
import itertools
import json
import multiprocessing
import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from onelane import pids
from torture import checker, wrapper
from torture.backends import fill_disk

GROUPS = ["plain", "busy", "numbered", "requests"]
IN_FLIGHT = 12
LEASE, GRACE = 1.5, 0.2
PAST_THE_LEASE = 4.5
PATIENCE = 90
WORK = str(Path(__file__).with_name("work.sh"))
KILL, STOP = signal.SIGKILL, signal.SIGSTOP
# name: (weight, signal, whom it hits). Without "holder", the victim is any wrapper, at any moment of its life.
PROCESS_FAULTS = {
    "kill any wrapper": (12, KILL, ["wrapper"]),
    "freeze any wrapper": (5, STOP, ["wrapper"]),
    "terminate any wrapper": (5, signal.SIGTERM, ["wrapper"]),
    "kill the holder's wrapper": (10, KILL, ["holder", "wrapper"]),
    "freeze the holder's wrapper": (5, STOP, ["holder", "wrapper"]),
    "kill the command": (5, KILL, ["holder", "command"]),
    "kill the watchdog": (10, KILL, ["holder", "watchdog"]),
    "freeze the watchdog": (4, STOP, ["holder", "watchdog"]),
    "kill wrapper and watchdog": (6, KILL, ["holder", "wrapper", "watchdog"]),
    "freeze wrapper and watchdog": (3, STOP, ["holder", "wrapper", "watchdog"]),
}


class Driver:
    def __init__(self, backend, folder, seed):
        self.backend, self.folder = backend, folder
        self._tickets, self._faults = random.Random(f"tickets {seed}"), random.Random(f"faults {seed}")
        self._luck = random.Random(seed)
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(wrapper.PRELOADED)
        self.clients, self._processes = {}, {}
        self._timers, self._timer_numbers = [], itertools.count()
        self._store_is_faulty = False
        self.injected, self._markers = Counter(), Counter()
        self.violations = []
        for group in GROUPS:
            (folder / f"{group}.log").touch()

    def run(self, tickets, faults):
        """Go on until both counts are reached, then heal everything and demand progress."""
        fault, last_exit = None, time.monotonic()
        while (
            (more := len(self.clients) < tickets or self.injected.total() < faults) or self._processes or self._timers
        ):
            while self._timers and self._timers[0][0] <= time.monotonic():
                heapq.heappop(self._timers)[2]()
            if more and len(self._processes) < IN_FLIGHT:
                self._launch(*self._next_ticket())
            if self.injected.total() < faults * min(len(self.clients) / tickets, 1) - 0.5:
                fault = fault or self._next_fault()
                if self._inject(*fault):
                    self.injected[fault[0]] += 1
                    fault = None
            if self._collect():
                last_exit = time.monotonic()
            elif time.monotonic() > last_exit + PATIENCE:
                self.violations.append(f"progress: nothing ended for {PATIENCE} s; stuck: {' '.join(self._processes)}")
                return
            time.sleep(0.004)
        self._demand_progress()

    def close(self):
        for _, _, heal in self._timers:
            heal()
        for process in self._processes.values():
            process.kill()

    def _next_ticket(self):
        choose, number = self._tickets, len(self.clients)
        client = checker.Client(f"c{number}", choose.choice(GROUPS))
        policies = [[]] * 12 + [
            ["--queue", "single"],
            ["--cancel-in-progress"],
            ["--priority", "1"],
            ["--timeout", "0.02"],
        ]
        options = [*choose.choice(policies[8:] if client.group == "busy" else policies)]
        if client.group == "numbered":
            client.generation, client.rollback = max(number - choose.randrange(12), 0), choose.random() < 0.02
            options += ["--generation", str(client.generation), *["--rollback"] * client.rollback]
        if client.group == "requests":
            options += ["--request-id", f"r{(number - choose.randrange(12)) // 6}"]
            options += ["--verify", 'grep -q " apply $ONELANE_REQUEST_ID$" requests.log'] * (choose.random() < 0.7)
        return client, options, choose.choices(["succeed", "fenced", "fail"], [8, 1, 1])[0]

    def _launch(self, client, options, plan):
        command = ["--", "sh", WORK, client.group, client.name, plan]
        if self.backend.etcdctl:
            client.generation = None
            argv = [*self.backend.etcdctl, "lock", "--ttl", "2", client.group, *command]
        else:
            argv = ["onelane", "run", "-g", client.group, "--repo", "torture/run", "--label", f"name={client.name}"]
            argv += ["--lease", str(LEASE), "--grace", str(GRACE), *options, *command]
        arguments = argv, self.folder, self.backend.variables, self.folder / f"stderr.{client.name}"
        self.clients[client.name] = client
        self._processes[client.name] = self._context.Process(target=wrapper.run, args=arguments)
        self._processes[client.name].start()

    def _collect(self):
        ended = [name for name, process in self._processes.items() if process.exitcode is not None]
        for name in ended:
            self.clients[name].status = self._processes.pop(name).exitcode
        return bool(ended)

    def _later(self, seconds, action):
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._timer_numbers), action))

    def _next_fault(self):
        weights = {name: fault[0] for name, fault in (PROCESS_FAULTS | self.backend.faults).items()}
        if self.backend.etcdctl:  # It has no watchdog.
            weights = {name: weight for name, weight in weights.items() if "watchdog" not in name}
        elif not self.backend.leased:
            weights["fill a wrapper's disk"] = 8
        (name,) = self._faults.choices([*weights], [*weights.values()])
        is_long = self.backend.leased and self._faults.random() < 0.1
        return name, PAST_THE_LEASE if is_long else self._faults.uniform(0.02, 0.3)

    def _inject(self, name, seconds):
        """Return False if there is no victim for this fault just now."""
        if name in PROCESS_FAULTS:
            return self._signal(*PROCESS_FAULTS[name][1:], seconds)
        if name not in self.backend.faults:
            victim = self._any_wrapper()
            if heal := victim and fill_disk(victim[1]["wrapper"]):
                self._note_harm(victim[0], ["disk"], seconds)
                self._later(seconds, heal)
            return bool(heal)
        if self._store_is_faulty:
            return False
        if holder := self._holder():
            self._linger(holder[0], seconds + 0.1)
        if not (heal := self.backend.faults[name][1]()):
            return False
        self._store_is_faulty = True

        def recover():
            heal()
            self._store_is_faulty = False

        self._later(seconds, recover)
        return True

    def _signal(self, number, whom, seconds):
        victim = self._holder() if "holder" in whom else self._any_wrapper()
        if victim is None:
            return False
        client, processes = victim
        targets = {role: (pid, pids.identity(pid)) for role, pid in processes.items() if role in whom}
        if not all(identity for _, identity in targets.values()):
            return False
        self._note_harm(client, targets, {KILL: float("inf"), STOP: seconds}.get(number, 0))
        outlives_lease = self.backend.leased and number == KILL and (client.outside_promise or self.backend.etcdctl)
        self._linger(client, PAST_THE_LEASE if outlives_lease else seconds + GRACE)

        def send(signal_number):
            for pid, identity in targets.values():
                with contextlib.suppress(ProcessLookupError):
                    if pids.is_alive(identity):
                        os.kill(pid, signal_number)

        if len(targets) > 1:
            send(STOP)  # So that neither sees the other die.
        send(number)
        if number == STOP:
            self._later(seconds, lambda: send(signal.SIGCONT))
        return True

    def _note_harm(self, client, roles, seconds):
        now = time.monotonic()
        client.down_until |= {role: max(client.down_until.get(role, 0), now + seconds) for role in roles}
        both_down_until = min(client.down_until.get(role, 0) for role in ("wrapper", "watchdog"))
        client.outside_promise |= self.backend.leased and both_down_until > now + LEASE / 2

    def _linger(self, client, seconds):
        self._signal_by_file(f"linger.{client.name}", seconds)
        if client.outside_promise:  # Its successors write through the fence, and then so does it, late.
            self._signal_by_file(f"{client.group}.must-fence", seconds + 0.5)

    def _signal_by_file(self, name, seconds):
        (marker := self.folder / name).touch()
        self._markers[name] += 1

        def withdraw():
            self._markers[name] -= 1
            if not self._markers[name]:
                marker.unlink()

        self._later(seconds, withdraw)

    def _any_wrapper(self):
        if not self._processes:
            return None
        name = self._luck.choice([*self._processes])
        return self.clients[name], {"wrapper": self._processes[name].pid}

    def _holder(self):
        """Return a client whose command has just begun, with its processes."""
        with (self.folder / f"{self._luck.choice(GROUPS)}.log").open("rb") as log:
            log.seek(max(log.seek(0, os.SEEK_END) - 400, 0))
            begins = [line.split() for line in log.read().decode().splitlines()[1:] if " begin " in line]
        if not begins or begins[-1][0] not in self._processes:
            return None
        name, _, _, command, watchdog = begins[-1]
        if pids.identity(int(command)) is None:
            return None
        return self.clients[name], {
            "wrapper": self._processes[name].pid,
            "watchdog": int(watchdog),
            "command": int(command),
        }

    def _demand_progress(self):
        for group in GROUPS:
            client = checker.Client(f"last-{group}", group)
            self._launch(client, ["--override"], "succeed")
            self._processes[client.name].join(PATIENCE)
            self._collect()
            if client.status != 0:
                self.violations.append(f"progress: once the faults had ended, {group} gave {client.status}")

    def lines(self, suffix, group="*"):
        return [line for path in self.folder.glob(f"{group}.{suffix}") for line in path.read_text().splitlines()]

    def judge(self):
        """Add the checker's violations, and return the final state of each of the store's tickets."""
        for group in GROUPS:
            fenced = [*map(int, self.lines("fenced", group))]
            self.violations += checker.judge_target(self.lines("log", group), fenced, self.clients)
        if self.backend.etcdctl:
            return []
        for name, client in self.clients.items():
            with contextlib.suppress(FileNotFoundError):  # Killed before it opened the file.
                client.stderr = (self.folder / f"stderr.{name}").read_text()
        if self.backend.leased:
            time.sleep(PAST_THE_LEASE)  # The last of the dead have leases that must run out.
        listing = ["onelane", "history", "--json", "--limit", str(3 * len(self.clients))]
        history = json.loads(subprocess.check_output(listing, env=os.environ | self.backend.variables))
        self.violations += checker.account(self.lines("log"), self.clients, history, leased=self.backend.leased)
        self.violations += checker.judge_fence(self.lines("answers"), self.clients)
        return [ticket["state"] for ticket in history]

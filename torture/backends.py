"""What the wrappers run against, and the faults that each can suffer. A fault returns how to heal it."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

from tests.support.etcd import Etcd
from tests.support.postgres import Postgres
from tests.support.proxy import Proxy
from tests.support.server import Server


def fill_disk(*pids):
    """Let these processes write no more, by a size limit. Return None if they are all gone."""

    def limit(pid, size):
        with contextlib.suppress(FileNotFoundError):
            owner = os.stat(f"/proc/{pid}")  # PostgreSQL runs as another user, and limits are their owner's to set.
            command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
            done = subprocess.run(command, user=owner.st_uid, group=owner.st_gid, capture_output=True, check=False)
            return done.returncode == 0

    limited = [pid for pid in pids if limit(pid, 1)]
    return (lambda: [limit(pid, "unlimited") for pid in limited]) if limited else None


class Backend(contextlib.ExitStack):
    leased = True
    etcdctl = proxy = None

    def __init__(self):
        super().__init__()
        self.variables = {}
        self.faults = {}  # name: (weight, function)


class FileBackend(Backend):
    leased = False

    def __init__(self, folder):
        super().__init__()
        self.variables = {"ONELANE_STORE": str(folder / "store.db")}


class NetworkBackend(Backend):
    def connect_through_proxy(self, port, url, *request_markers):
        proxy = self.proxy = self.enter_context(Proxy(port))
        self.variables["ONELANE_STORE"] = proxy.before(url)

        def lose_replies():
            for marker in request_markers:
                proxy.lose_reply(marker)
            proxy.requests.clear()
            return lambda: None

        self.faults["drop connections"] = 6, lambda: proxy.cut() or proxy.heal
        self.faults["silence the network"] = 6, lambda: proxy.black_hole() or proxy.heal
        self.faults["lose replies"] = 12, lose_replies


class PostgresBackend(NetworkBackend):
    def __init__(self, _folder):
        super().__init__()
        database = self.enter_context(Postgres(durable=True))
        self.connect_through_proxy(database.port, database.fresh_database(), b'"running"', b'"ended_at"')

        def fill_database_disk():
            pid = database.process.pid
            return fill_disk(*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

        self.faults["restart the database"] = 2, lambda: database.stop() or database.start
        self.faults["crash the database"] = 2, lambda: database.stop(crash=True) or database.start
        self.faults["fill the database's disk"] = 2, fill_database_disk


class ServerBackend(NetworkBackend):
    def __init__(self, folder):
        super().__init__()
        server = self.enter_context(Server(folder / "store.db"))
        self.variables = server.environment()
        self.connect_through_proxy(server.port, server.url, b"/join", b"/poll", b"/finish")

        def freeze_server():
            os.kill(pid := server.process.pid, signal.SIGSTOP)
            return lambda: os.kill(pid, signal.SIGCONT)

        self.faults["kill the server"] = 3, lambda: server.kill() or server.start
        self.faults["freeze the server"] = 2, freeze_server
        self.faults["fill the server's disk"] = 3, lambda: fill_disk(server.process.pid)


class EtcdBackend(Backend):
    def __init__(self, _folder):
        super().__init__()
        self.etcdctl = self.enter_context(Etcd()).etcdctl


BACKENDS = {"sqlite": FileBackend, "postgres": PostgresBackend, "server": ServerBackend, "etcd": EtcdBackend}

"""A server's pipe beside a file store. Whoever wakes a ticket that has no pipe of its own writes its id there."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from onelane.store.base import Listener
from onelane.store.sqlite.sidecar import Sidecar


class PipeListener(Listener):
    """Hears of every ticket, so a subscription has nothing to set up."""

    def __init__(self, sidecar: Sidecar, on_wake: Callable[[str], None]) -> None:
        for stray in sidecar.server_pipes():
            if not sidecar.send(stray, b""):
                with suppress(OSError):
                    os.unlink(f"{sidecar.folder}/{stray}")
        name = os.urandom(8).hex()
        self._pipe = sidecar.open(name, sidecar.create(), pipe=True)
        os.set_blocking(self._pipe, True)
        # It gets its name only once it has a reader, or a server that starts now would take it for a stray.
        self._path = f"{sidecar.folder}/{name}.server"
        os.rename(f"{sidecar.folder}/{name}", self._path)
        self._thread = threading.Thread(target=self._listen, args=(on_wake,), name="onelane-listener", daemon=True)
        self._thread.start()

    def _listen(self, on_wake: Callable[[str], None]) -> None:
        with open(self._pipe, encoding="ascii", errors="replace") as lines:
            while ticket_id := lines.readline().strip():
                on_wake(ticket_id)

    def subscribe(self, ticket_id: str) -> None:
        pass

    def unsubscribe(self, ticket_id: str) -> None:
        pass

    def close(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._path)
        os.write(self._pipe, b"\n")  # An empty line ends the thread.
        self._thread.join()

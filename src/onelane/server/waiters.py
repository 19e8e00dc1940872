"""Long polls. Each waiter is one future on the event loop, and all of them share the store's one listener."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool

from onelane.groups.ticket import Ticket
from onelane.store.base import Database
from onelane.store.news import has_news


class Waiters:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[str, set[asyncio.Future[None]]] = {}
        self._is_closing = False

    def __len__(self) -> int:
        return len(self._waiting)

    def open(self) -> None:
        loop = asyncio.get_running_loop()

        def on_wake(ticket_id: str) -> None:
            loop.call_soon_threadsafe(self._wake, ticket_id)

        self._listener = self._database.listener(on_wake)

    def dismiss(self) -> None:
        """End every wait, now and from now on, so that a server that is stopping need not wait for them."""
        self._is_closing = True
        for ticket_id in self._waiting:
            self._wake(ticket_id)

    def close(self) -> None:
        self._listener.close()

    def _wake(self, ticket_id: str) -> None:
        for woken in self._waiting.get(ticket_id, ()):
            if not woken.done():
                woken.set_result(None)

    async def wait(
        self, ticket: Ticket, changes: int, obstacle: str | None, timeout: float, hang_up: Callable[[], Awaitable[None]]
    ) -> bool:
        """Say whether the ticket has news. It changes nothing: only the client's own poll may start a ticket."""
        woken = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(ticket.id, set()).add(woken)
        hung_up = asyncio.ensure_future(hang_up())
        is_subscribed = False

        def subscribe_and_look() -> bool:
            # In this order, whatever happened since the client's poll is either seen here or reported later.
            nonlocal is_subscribed
            self._listener.subscribe(ticket.id)
            is_subscribed = True
            return has_news(self._database.group(ticket), ticket.id, changes, obstacle)

        try:
            if self._is_closing or await run_in_threadpool(subscribe_and_look):
                return True
            await asyncio.wait([woken, hung_up], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            return woken.done()
        finally:
            hung_up.cancel()
            if is_subscribed:
                self._listener.unsubscribe(ticket.id)
            self._waiting[ticket.id].remove(woken)
            if not self._waiting[ticket.id]:
                del self._waiting[ticket.id]

"""Put the application together, and serve it."""

import resource
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from onelane import __version__
from onelane.errors import InputError
from onelane.server import api, buttons, dashboard, github, metrics, problems, reference, sessions
from onelane.server.auth import find_token
from onelane.server.guard import Guard
from onelane.server.oidc import Trust, Verifier
from onelane.server.waiters import Waiters
from onelane.store.base import Database

_BACKLOG = 4096
_KEEP_ALIVE = 75  # seconds: longer than a proxy keeps its connections, so that it never sends on a closing one


def create_app(database: Database, trust: Trust | None = None) -> FastAPI:
    waiters = Waiters(database)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        waiters.open()
        yield
        waiters.close()

    app = FastAPI(
        title="onelane",
        version=__version__,
        description="Concurrency groups for any command, on any host. Every request can be repeated safely.",
        lifespan=lifespan,
        responses=problems.DESCRIBED,
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        # FastAPI's own pages load their scripts from outside.
        docs_url=None,
        redoc_url=None,
    )
    app.state.database, app.state.waiters, app.state.outcomes = database, waiters, metrics.Outcomes()
    app.state.verifier = Verifier(trust) if trust else None
    app.add_middleware(Guard)
    problems.install(app)
    for router in (api.router, github.router, metrics.router):
        app.include_router(router)
    app.include_router(github.router, prefix="/api/v3", include_in_schema=False)  # where `gh --hostname` looks
    for router in (dashboard.router, buttons.router, sessions.router, reference.router):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("onelane.server", "static")]))

    @app.get("/healthz", tags=["Monitoring"])
    def health() -> dict[str, str]:
        """Answer 200 while the store answers, and 503 otherwise. It needs no token."""
        find_token(database, "")
        return {"status": "ok"}

    return app


class Server(uvicorn.Server):
    """Listens from the moment it is made, so that a mistake shows before anything is announced."""

    def __init__(self, app: FastAPI, host: str, port: int, certificate: str | None, key: str | None) -> None:
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE,
            timeout_graceful_shutdown=10,
            ssl_certfile=certificate,
            ssl_keyfile=key,
        )
        super().__init__(config)
        self._waiters: Waiters = app.state.waiters
        try:
            config.load()
        except OSError as error:
            raise InputError(f"the TLS certificate or its key cannot be used: {_tls_trouble(error, key)}") from error
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=_BACKLOG)
        except (OSError, OverflowError, TypeError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}; choose with --host and --port") from error
        # Connections inherit it. Without it, a reply's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = f"[{host}]" if family == socket.AF_INET6 else host
        self.url = f"http{'s' * bool(certificate)}://{shown}:{self._socket.getsockname()[1]}"

    def serve_forever(self) -> None:
        # Each waiter keeps a connection, and the usual soft limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
        self.run([self._socket])

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiters.dismiss()
        await super().shutdown(sockets)


def _tls_trouble(error: OSError, key: str | None) -> str:
    """OpenSSL's own words for a file that lacks what it should hold are "PEM lib"."""
    if not isinstance(error, ssl.SSLError):
        return f"{error.strerror}; check the paths of --tls-cert and --tls-key"
    if error.reason == "KEY_VALUES_MISMATCH":
        return "the key belongs to another certificate"
    if error.reason not in (None, "PEM_LIB"):
        return str(error.strerror)
    if key is None:
        return "the file does not hold both in PEM form; add --tls-key"
    return "--tls-cert takes the certificate and --tls-key its private key, each in PEM form"

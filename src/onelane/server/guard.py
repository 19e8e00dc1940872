"""What every request passes through: a limit on its body, and the headers that keep a browser strict."""

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from onelane.errors import InputError
from onelane.server.problems import problem
from onelane.store.http.wire import SIGNATURE

BODY_MAX = 1 << 20
_TOO_LARGE = f"the request's body is larger than the limit of {BODY_MAX} bytes"
_POLICY = (
    b"default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    b"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (SIGNATURE.encode(), b"1"),
    (b"cache-control", b"private, no-cache"),
]


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request, received = Request(scope), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > BODY_MAX:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        is_too_large = int(request.headers.get("content-length", 0)) > BODY_MAX
        app = problem(request, InputError(_TOO_LARGE), 413) if is_too_large else self._app
        await app(scope, receive_within_limit, send_with_headers)

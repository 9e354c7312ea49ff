"""Reaching a remote server through the SDK, for `scan` and for the proxy. Importing this loads `mcp`."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp.client.oauth import AuthorizationRequiredError, BrowserAuth, FileOAuthStore, OAuthApp
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from facevalue._core import limits
from facevalue._core.endpoint import Remote
from facevalue._system.files import private_folder

_CLIENT_NAME = "facevalue"
_PROBE = {"jsonrpc": "2.0", "id": "facevalue-probe", "method": "ping"}


class Link:
    """One connection's HTTP client, and what it has seen."""

    def __init__(
        self, remote: Remote, limit: int, *, login: bool = False, meter: Callable[[int], None] | None = None
    ) -> None:
        self._remote, self._limit, self._login, self._meter = remote, limit, login, meter
        self.last_status = 0  # Of a POST.
        self.overflowed = False
        self.tokens: set[str] = set()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        """The SDK's pair of streams."""
        url, auth = self._remote.url, self._auth()
        transport = self._remote.transport
        if transport == "sse" or (transport == "auto" and await self._speaks_sse(auth)):
            async with sse_client(
                url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=auth: self._client(auth),
                auth=auth,
                max_sse_event_size=self._limit,
            ) as streams:
                yield streams
        else:
            async with (
                self._client(auth) as client,
                streamable_http_client(
                    url, http_client=client, max_sse_event_size=self._limit, keep_open_on_network_error=True
                ) as streams,
            ):
                yield streams

    def _auth(self) -> httpx2.Auth | None:
        headers = (name.lower() for name, _ in self._remote.headers)
        if "authorization" in headers or httpx2.URL(self._remote.url).userinfo:
            return None
        store = FileOAuthStore(private_folder("oauth"), encryption_key=None)
        if self._login:
            return BrowserAuth(_CLIENT_NAME, store=store)
        return OAuthApp(_CLIENT_NAME, store=store).auth(self._remote.url, user_id="local")

    def _client(self, auth: httpx2.Auth | None) -> httpx2.AsyncClient:
        # No read timeout: a stream may be quiet for hours, and a scan has a deadline of its own.
        return httpx2.AsyncClient(
            headers=[("Accept-Encoding", "identity"), *self._remote.headers],
            auth=auth,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._watch]},
        )

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.last_status = response.status_code
        if token := response.request.headers.get("authorization"):
            self.tokens.add(token)
        # The SDK bounds an event, and reads any other body whole.
        is_stream = response.headers.get("content-type", "").lower().startswith("text/event-stream")
        unbounded = response.aiter_bytes

        async def bounded(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            size = 0
            async for chunk in unbounded(*args, **kwargs):
                size += len(chunk)
                if self._meter:
                    self._meter(len(chunk))
                if size > self._limit and not is_stream:
                    self.overflowed = True
                    raise httpx2.StreamError(limits.too_large(self._limit))
                yield chunk

        vars(response)["aiter_bytes"] = bounded

    async def _speaks_sse(self, auth: httpx2.Auth | None) -> bool:
        """A legacy server refuses a POST, and opens its stream by naming an endpoint."""
        url = self._remote.url
        async with self._client(auth) as client:
            accept = {"Accept": "application/json, text/event-stream"}
            async with client.stream("POST", url, json=_PROBE, headers=accept) as response:
                if response.status_code not in (400, 404, 405):
                    return False
            with anyio.move_on_after(3):
                async with client.stream("GET", url, headers={"Accept": "text/event-stream"}) as response:
                    opening = b""
                    async for chunk in response.aiter_bytes():
                        opening += chunk
                        if b"data:" in opening or len(opening) > 1 << 16:
                            break
                    return response.is_success and b"endpoint" in opening
        return False


def needs_login(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(needs_login, error.exceptions))
    return error is not None and (
        isinstance(error, AuthorizationRequiredError) or needs_login(error.__cause__)
    )


def describe(error: BaseException) -> str:
    """The innermost cause, as text that is not yet escaped."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    error = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    if isinstance(error, httpx2.RequestError):
        return f"the connection failed ({str(error) or type(error).__name__})"
    return str(error) or type(error).__name__

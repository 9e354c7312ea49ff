"""One connection to a remote server, with its login."""

import contextlib
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable
from functools import cached_property, partial
from typing import Any
from urllib.parse import urljoin, urlsplit

import anyio
import httpx2
from mcp.client import oauth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from facevalue._protocol.endpoint import Remote
from facevalue._store.files import private_folder
from facevalue._transport.http.client import EVENTS, JSON, Client, has_type, http_client
from facevalue._transport.http.failures import Fault, explain, too_large

_PROBE = b'{"jsonrpc":"2.0","id":"facevalue-probe","method":"ping"}'
_OPENING_SECONDS = 3


class Link:
    """One connection's HTTP client, and what it has seen."""

    def __init__(
        self, remote: Remote, limit: int, *, login: bool = False, meter: Callable[[int], None] | None = None
    ) -> None:
        self._remote, self._limit, self._login, self._meter = remote, limit, login, meter
        self.is_legacy = False
        self.last_status = 0  # Of the last POST, or 0 if it has had no reply.
        self.tokens: set[str] = set()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        """The SDK's pair of streams."""
        url = self._remote.url
        _check_url(url)
        if self._login:
            await self._log_in_if_offered()
        self.is_legacy = await self._speaks_sse()
        self.last_status = 0
        if self.is_legacy:
            async with sse_client(
                url,
                httpx_client_factory=lambda *_, **__: self._client(legacy=True),
                max_sse_event_size=self._limit,
            ) as streams:
                yield streams
        else:
            async with (
                self._client() as client,
                streamable_http_client(
                    url, http_client=client, max_sse_event_size=self._limit, keep_open_on_network_error=True
                ) as streams,
            ):
                yield streams

    @cached_property
    def _auth(self) -> oauth.UserAuth | None:
        headers = (name.lower() for name, _ in self._remote.headers)
        if "authorization" in headers or httpx2.URL(self._remote.url).userinfo:
            return None
        store: oauth.OAuthStore
        try:
            store = oauth.FileOAuthStore(private_folder("oauth"), encryption_key=None)
        except OSError as error:
            if self._login:
                raise Fault(f"tokens cannot be kept ({error}); make that folder writable") from None
            store = oauth.InMemoryOAuthStore()  # A read-only home must not stop a scan.
        handler = partial(oauth.authorize_in_browser, open_url=_open_browser) if self._login else None
        app = oauth.OAuthApp(
            "facevalue",
            store=store,
            authorization_handler=handler,
            http_client_factory=partial(http_client, httpx2.AsyncClient),
        )
        return app.auth(self._remote.url, user_id="local")

    async def _log_in_if_offered(self) -> None:
        """Some servers list to anyone, and ask for a login only when a tool is called."""
        if self._auth is None or await self._auth.get_tokens():
            return
        try:
            await self._auth.discover()
        except oauth.OAuthError:
            return  # If it wants a login all the same, the first request will say why there is none.
        await self._auth.authorize()

    def _client(self, *, legacy: bool = False) -> Client:
        client = http_client(
            Client,
            headers=[("Accept-Encoding", "identity"), *self._remote.headers],
            auth=self._auth,
            # No read timeout: a stream may be quiet for hours, and a scan has a deadline of its own.
            timeout=httpx2.Timeout(30, read=None),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [self._forget_status], "response": [self._watch]},
        )
        client.is_legacy = legacy
        return client

    async def _forget_status(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self.last_status = 0

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.last_status = response.status_code
        self._bound(response)
        token = response.request.headers.get("authorization")
        if token and token not in self.tokens:
            self.tokens.add(token)
            if self._auth and (stored := await self._auth.get_tokens()) and stored.refresh_token:
                self.tokens.add(f"Bearer {stored.refresh_token}")

    def _bound(self, response: httpx2.Response) -> None:
        """The SDK bounds an event, and reads any other body whole, whatever type it claims to be."""
        chunks, read = response.aiter_bytes, response.aread
        is_read_whole = False

        async def aread() -> bytes:
            nonlocal is_read_whole
            is_read_whole = True
            return await read()

        async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            size = 0
            async with contextlib.aclosing(chunks(chunk_size)) as decoded:
                async for chunk in decoded:
                    size += len(chunk)
                    if self._meter:
                        self._meter(len(chunk))
                    if is_read_whole and size > self._limit:
                        raise Fault(too_large(self._limit))
                    yield chunk

        vars(response).update(aread=aread, aiter_bytes=aiter_bytes)

    async def _speaks_sse(self) -> bool:
        """A legacy server refuses a POST, and opens its stream by naming an endpoint."""
        url, transport = self._remote.url, self._remote.transport
        if transport == "http":
            return False
        async with self._client() as client:
            if transport == "auto":
                headers = {"Accept": f"{JSON}, {EVENTS}", "Content-Type": JSON}
                async with client.stream("POST", url, content=_PROBE, headers=headers) as response:
                    if response.status_code not in (400, 404, 405):
                        return False
            endpoint = await self._endpoint(client)
        # The SDK refuses this too, but by waiting for ever.
        if endpoint and urlsplit(urljoin(url, endpoint))[:2] != urlsplit(url)[:2]:
            raise Fault("it wants messages sent to another origin; use that origin's URL if you trust it")
        return transport == "sse" or endpoint is not None

    async def _endpoint(self, client: Client) -> str | None:
        with anyio.move_on_after(_OPENING_SECONDS):
            async with client.stream("GET", self._remote.url, headers={"Accept": EVENTS}) as response:
                if response.is_success and has_type(response, EVENTS):
                    async for event in httpx2.EventSource(response, max_event_size=self._limit):
                        return event.data if event.event == "endpoint" else None
        return None

    def explain(self, error: BaseException) -> str | None:
        return explain(error, self._limit)


def _check_url(text: str) -> None:
    with contextlib.suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text)
        if url.host and "%" not in url.host and (url.port is None or 0 < url.port < 1 << 16):
            return
    # The parser's own words could quote a piece of a password.
    raise Fault("the URL is not valid; write it as https://HOST[:PORT]/PATH")


async def _open_browser(start_url: str) -> None:
    """The SDK would print the authorisation server's URL unescaped. This one is ours, and leads there."""
    print(f"Log in with your browser. If it does not open, go to {start_url}", file=sys.stderr)
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(start_url,), daemon=True).start()

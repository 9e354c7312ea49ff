"""Reaching a remote server through the SDK, for `scan` and for the proxy. Importing this loads `mcp`."""

import contextlib
import json
import ssl
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any, TypeVar
from urllib.parse import urljoin, urlsplit

import anyio
import httpx2
from mcp.client import oauth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from facevalue._core import limits
from facevalue._core.endpoint import Remote
from facevalue._system.files import private_folder

_Error = TypeVar("_Error", bound=BaseException)
_Http = TypeVar("_Http", bound=httpx2.AsyncClient)

_JSON, _EVENTS = "application/json", "text/event-stream"
_PROBE = b'{"jsonrpc":"2.0","id":"facevalue-probe","method":"ping"}'
_OPENING_SECONDS = 3
_GOODBYE_SECONDS = 2

_NOT_MCP = "its reply is not an MCP message; check that the URL is the server's MCP endpoint"
_CUT_OFF = "it ended its stream without an answer; try again, or see the server's log"
_SESSION_LOST = "it answered HTTP 404, so it lacks that method or has ended the session; connect again"
# How the SDK begins the errors that it makes up. Some go on to quote a piece of the reply, and a
# piece of a secret cannot be recognised and masked.
_UNPARSED = ("Failed to parse ", "Unexpected content type", "server answered a request with 202")
_BAD_EVENT, _ENDED, _REDIRECTED = "SSE stream failed", "SSE stream ended", "Redirect to "


# Loading the certificates is slow, and httpx2 would do it for each client.
_trust = cache(httpx2.create_ssl_context)


class Fault(oauth.OAuthError):
    """Our own words for a failure. The base is the one public error that fails only its own request."""


class _Refusal(Fault):
    """An HTTP error with no MCP error in it."""

    def __init__(self, response: httpx2.Response) -> None:
        self.status = response.status_code
        in_session = self.status == 404 and "mcp-session-id" in response.request.headers
        super().__init__(_SESSION_LOST if in_session else refusal(self.status))


class _Client(httpx2.AsyncClient):
    is_legacy = False

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        if (message := options.pop("json", None)) is not None:
            # httpx2 would write UTF-8, which cannot hold the half of an emoji that hosts sometimes send.
            options["content"] = json.dumps(message, separators=(",", ":")).encode()
            options["headers"] = httpx2.Headers(options.get("headers"))
            options["headers"]["Content-Type"] = _JSON
            if "method" in message and "id" in message:
                options["extensions"] = (options.get("extensions") or {}) | {"request_id": message["id"]}
        if method == "DELETE":
            options["timeout"] = _GOODBYE_SECONDS
        return super().build_request(method, url, **options)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """Fail a request that the SDK would leave waiting for ever."""
        if request.method != "POST":
            return await super().send(request, **options)
        if self.is_legacy:
            return await self._post_legacy(request, **options)
        response = await super().send(request, **options)
        if "request_id" in request.extensions and (response.is_error or _is(response, _JSON)):
            async with contextlib.aclosing(response):
                body = await response.aread() if _is(response, _JSON) else b""
            reply = _reply_in(body)
            if response.is_error and not (reply.get("jsonrpc") and "error" in reply):
                raise _Refusal(response)
            is_answer = "error" in reply or str(reply.get("id")) == str(request.extensions["request_id"])
            if response.is_success and not is_answer:
                raise Fault(_NOT_MCP)
        return response

    async def _post_legacy(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            response = await super().send(request, **options)
        except httpx2.RequestError as error:
            raise Fault(_connection_failure(error)) from None
        if response.is_error:
            await response.aclose()
            raise _Refusal(response)
        return response


def _http_client(kind: type[_Http], **options: Any) -> _Http:
    """It follows the system's proxy and certificate settings."""
    try:
        return kind(verify=_trust(), **options)
    except OSError:
        raise Fault("the certificates cannot be loaded; check SSL_CERT_FILE and SSL_CERT_DIR") from None
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise Fault(
            "the proxy settings cannot be used; check HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY "
            "(SOCKS needs the package socksio)"
        ) from None


def _is(response: httpx2.Response, kind: str) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith(kind))


def _reply_in(body: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(body), dict) and not value.get("method"):
            return value
    return {}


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
            http_client_factory=partial(_http_client, httpx2.AsyncClient),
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

    def _client(self, *, legacy: bool = False) -> _Client:
        client = _http_client(
            _Client,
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
                        raise Fault(self._too_large)
                    yield chunk

        vars(response).update(aread=aread, aiter_bytes=aiter_bytes)

    async def _speaks_sse(self) -> bool:
        """A legacy server refuses a POST, and opens its stream by naming an endpoint."""
        url, transport = self._remote.url, self._remote.transport
        if transport == "http":
            return False
        async with self._client() as client:
            if transport == "auto":
                headers = {"Accept": f"{_JSON}, {_EVENTS}", "Content-Type": _JSON}
                async with client.stream("POST", url, content=_PROBE, headers=headers) as response:
                    if response.status_code not in (400, 404, 405):
                        return False
            endpoint = await self._endpoint(client)
        # The SDK refuses this too, but by waiting for ever.
        if endpoint and urlsplit(urljoin(url, endpoint))[:2] != urlsplit(url)[:2]:
            raise Fault("it wants messages sent to another origin; use that origin's URL if you trust it")
        return transport == "sse" or endpoint is not None

    async def _endpoint(self, client: _Client) -> str | None:
        with anyio.move_on_after(_OPENING_SECONDS):
            async with client.stream("GET", self._remote.url, headers={"Accept": _EVENTS}) as response:
                if response.is_success and _is(response, _EVENTS):
                    async for event in httpx2.EventSource(response, max_event_size=self._limit):
                        return event.data if event.event == "endpoint" else None
        return None

    @property
    def _too_large(self) -> str:
        return f"a reply cannot be read: {limits.too_large(self._limit)}; allow more with --max-size"

    def explain(self, error: BaseException) -> str | None:
        """What went wrong on the way and what to do, not yet escaped. None for a server's own error."""
        if fault := _find(error, Fault):
            return str(fault)
        if _find(error, SessionNotFoundError):
            return _SESSION_LOST
        if failure := _find(error, oauth.OAuthError):
            return _login_failure(failure)
        if status := _find(error, httpx2.HTTPStatusError):
            return refusal(status.response.status_code)
        if bad_event := _find(error, httpx2.SSEError):
            return self._bad_event(str(bad_event))
        if broken := _find(error, httpx2.RequestError):
            return _connection_failure(broken)
        text = str(innermost(error))
        if text.startswith(_UNPARSED):
            return _NOT_MCP
        if text.startswith(_BAD_EVENT):
            return self._bad_event(text)
        if text.startswith(_REDIRECTED):
            return text
        return _CUT_OFF if text.startswith(_ENDED) or _find(error, ConnectionClosedError) else None

    def _bad_event(self, text: str) -> str:
        return _NOT_MCP if "content type" in text else self._too_large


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


def refusal(status: int) -> str:
    if status in (401, 403):
        advice = "check its credentials, which --header can give"
    elif status == 407:
        advice = "check the credentials in HTTP_PROXY or HTTPS_PROXY"
    elif status == 429 or status >= 500:
        advice = "try again later, or see the server's log"
    else:
        advice = "check the URL and --transport"
    return f"it answered HTTP {status}; {advice}"


def _connection_failure(error: httpx2.RequestError) -> str:
    if untrusted := _find(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({untrusted.verify_message or untrusted}); "
            "for a private authority, set SSL_CERT_FILE to that authority's certificate"
        )
    if isinstance(error, httpx2.DecodingError):
        return _NOT_MCP
    # A protocol error quotes a piece of the reply.
    detail = "no whole HTTP reply came" if isinstance(error, httpx2.ProtocolError) else str(error)
    return (
        f"the connection failed ({detail or type(error).__name__}); "
        "check the URL, that the server is running, and any proxy settings"
    )


def _login_failure(error: oauth.OAuthError) -> str:
    if isinstance(error, oauth.PreRegistrationRequiredError):
        return "its authorisation server does not register new clients; give a token with --header"
    if broken := _find(error, httpx2.RequestError):
        return f"its authorisation server cannot be reached: {_connection_failure(broken)}"
    return f"the login failed ({error}); try again, or give a token with --header"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for part in error.exceptions:
            yield from _causes(part)
    elif error is not None:
        yield error
        # httpx2's layers raise `from None`, and leave what the socket said only as the context.
        from_network = type(error).__module__.startswith(("httpx2", "httpcore2"))
        yield from _causes(error.__cause__ or (error.__context__ if from_network else None))


def _find(error: BaseException, kind: type[_Error]) -> _Error | None:
    return next((cause for cause in _causes(error) if isinstance(cause, kind)), None)


def innermost(error: BaseException) -> BaseException:
    """The first error, out of the groups that tasks wrap it in."""
    return next(_causes(error))


def is_not_found(error: BaseException) -> bool:
    refused = _find(error, _Refusal)
    return refused.status == 404 if refused else _find(error, SessionNotFoundError) is not None


def needs_login(error: BaseException) -> bool:
    return _find(error, oauth.AuthorizationRequiredError) is not None

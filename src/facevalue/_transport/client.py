"""HTTP requests to one server, with its headers and its login, and the messages in the responses."""

import codecs
import contextlib
import email.utils
import json
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any

import anyio
import httpx2

from facevalue._base.errors import Unreadable
from facevalue._protocol.endpoint import Remote
from facevalue._protocol.wire import Parser
from facevalue._transport.accounts import Login
from facevalue._transport.message import Message
from facevalue._transport.network import (
    Broken,
    Fault,
    Refused,
    from_network,
    new_client,
    shares_origin,
    too_large,
)

JSON = "application/json"
EVENTS = "text/event-stream"

# How often one request may be redirected, or sent again with a new token.
_ATTEMPTS = 8
# Seconds between tries at a server that is starting or busy.
_PAUSES = (0.25, 0.75, 2)
_LONGEST_RETRY_AFTER = 20
_BUSY = (408, 429, 502, 503, 504)
_ERROR_BODY_SECONDS = 5
# stdio takes one message to a line. JSON allows a tab exactly where it allows a line break.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"\t\t")


class Client:
    """Nothing is sent outside the origin of the server's URL, and every failure is a `Fault`."""

    def __init__(self, remote: Remote, limit: int, tokens: set[str]) -> None:
        self._remote = remote
        self._limit = limit
        self._tokens = tokens
        self._http = new_client()
        self._http.headers.update([("Accept-Encoding", "identity"), ("User-Agent", "facevalue")])
        self._http.headers.update([(name.encode(), value.encode()) for name, value in remote.headers])
        self._login = Login(remote, tokens)

    async def close(self) -> None:
        await self._http.aclose()

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        headers: Mapping[str, str],
        message: Message | None = None,
        url: httpx2.URL | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """A successful response whose body is still to be read. Any other status raises `Refused`."""
        try:
            response = await self._send_patiently(method, headers, message, url or self._url())
            try:
                if not response.is_success:
                    raise await self._refusal(response)
                yield response
            finally:
                await response.aclose()
        except httpx2.SSEError:
            raise too_large(self._limit) from None
        except (httpx2.RequestError, httpx2.InvalidURL, ssl.SSLError) as error:
            raise from_network(error) from None

    async def _send_patiently(
        self, method: str, headers: Mapping[str, str], message: Message | None, url: httpx2.URL
    ) -> httpx2.Response:
        """Retry a request that opens a session or asks for a list, since repeating those does no harm.

        Hosts retry a remote server themselves. But to a host the proxy is a local server, which it gives
        up after one failure.
        """
        mcp_method = ""
        if message and message.method:
            mcp_method = message.method
        opens_legacy_stream = method == "GET" and self._remote.transport == "sse"
        opens_session = mcp_method == "initialize" or opens_legacy_stream
        is_harmless = opens_session or mcp_method.endswith(("/discover", "/initialized", "/list"))
        if not is_harmless:
            return await self._send(method, headers, message, url)

        for usual_pause in _PAUSES:
            try:
                response = await self._send(method, headers, message, url)
            except (httpx2.NetworkError, httpx2.RemoteProtocolError) as error:
                may_be_starting = opens_session and isinstance(from_network(error), Broken)
                if not may_be_starting:
                    raise
                pause = usual_pause
            else:
                pause = max(usual_pause, _retry_after(response))
                time_left = anyio.current_effective_deadline() - anyio.current_time()
                # After the handshake, 500 does not mean busy: many servers answer an unknown method with it.
                is_busy = response.status_code in _BUSY or (opens_session and response.status_code == 500)
                if not is_busy or pause > min(time_left, _LONGEST_RETRY_AFTER):
                    return response
                await response.aclose()
            await anyio.sleep(pause)
        return await self._send(method, headers, message, url)

    async def _send(
        self, method: str, headers: Mapping[str, str], message: Message | None, url: httpx2.URL
    ) -> httpx2.Response:
        """Send one request, following redirects within the origin and renewing a token that is refused."""
        configured = self._url()
        basic_auth = None
        if configured.userinfo:
            basic_auth = httpx2.BasicAuth(configured.username, configured.password)
        body = message.line.rstrip(b"\r\n") if message else None
        token = await self._login.token()
        for _ in range(_ATTEMPTS):
            sent = httpx2.Headers(encoding="latin-1")
            if message:
                sent["Content-Type"] = JSON
            sent.update(httpx2.Headers(headers, encoding="latin-1"))
            if token:
                sent["Authorization"] = f"Bearer {token}"
            request = self._http.build_request(method, url, headers=sent, content=body)
            response = await self._http.send(request, auth=basic_auth, stream=True)
            if basic_auth:
                # The library has encoded the password, and that form must be masked too.
                self._tokens.add(request.headers["Authorization"])
            if self._login.is_challenge(response):
                await response.aclose()
                token = await self._login.after_challenge(response, token)
            elif response.next_request and self.is_own(response.next_request.url):
                url = response.next_request.url
                await response.aclose()
            else:
                return response
        raise Fault("it keeps redirecting, or refuses every new token", "check the URL")

    def _url(self) -> httpx2.URL:
        with contextlib.suppress(httpx2.InvalidURL, ValueError):
            url = httpx2.URL(self._remote.url)
            # The parser lets both mistakes through. It writes a space in a host's name as "%20".
            has_valid_host = bool(url.host) and "%" not in url.host
            has_valid_port = url.port is None or 1 <= url.port <= 65535
            if has_valid_host and has_valid_port:
                return url
        # The parser's own words could quote a piece of a password.
        raise Fault("the URL is not valid", "write it as https://HOST[:PORT]/PATH")

    def is_own(self, url: httpx2.URL) -> bool:
        """Whether the URL is in the server's origin, so that its credentials may be sent there."""
        return shares_origin(url, self._url())

    async def _refusal(self, response: httpx2.Response) -> Refused:
        body = b""
        if not has_type(response, "text/html") and not response.is_redirect:
            with anyio.move_on_after(_ERROR_BODY_SECONDS), contextlib.suppress(Fault, httpx2.RequestError):
                body = await self.body(response)
        reply = message_in(body)
        if reply and "jsonrpc" in reply.value and reply.part("error"):
            detail = str(reply.part("error").get("message"))
            return Refused(response.status_code, detail, reply)
        if response.is_redirect:
            return Refused(response.status_code, response.headers.get("location", ""))
        return Refused(response.status_code, body.decode(errors="replace").strip())

    async def body(self, response: httpx2.Response) -> bytes:
        """The whole body, if it is within the limit once decompressed."""
        body = bytearray()
        async with contextlib.aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > self._limit:
                    raise too_large(self._limit)
        return bytes(body)

    async def events(self, response: httpx2.Response) -> AsyncGenerator[httpx2.ServerSentEvent]:
        """The events of a stream. Each character of their text stands for one byte: see `data_of`."""
        async with contextlib.aclosing(_without_bom(response.aiter_bytes())) as body:
            # Latin-1 keeps every byte. Read as UTF-8, invalid bytes would be replaced before we judge them.
            as_bytes = {"Content-Type": f"{EVENTS}; charset=latin-1"}
            stream = httpx2.Response(200, headers=as_bytes, content=body, request=response.request)
            # The library measures an event in UTF-8, in which Latin-1 text can be twice as long.
            async for event in httpx2.EventSource(stream, max_event_size=2 * self._limit):
                if len(event.data) > self._limit:
                    raise too_large(self._limit)
                yield event


async def _without_bom(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes]:
    """A stream may begin with a byte order mark, which the library would take for part of a field's name."""
    start = b""
    while len(start) < len(codecs.BOM_UTF8):
        chunk = await anext(chunks, b"")
        if not chunk:
            break
        start += chunk
    yield start.removeprefix(codecs.BOM_UTF8)
    async for chunk in chunks:
        yield chunk


def _retry_after(response: httpx2.Response) -> float:
    """The seconds that the server asks us to wait, which it gives as a number or as a date."""
    text = response.headers.get("retry-after", "")
    try:
        if text.isdigit():
            return float(text)
        return email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def data_of(event: httpx2.ServerSentEvent) -> bytes:
    """The bytes that the server sent as an event's data."""
    return event.data.encode("latin-1")


def has_type(response: httpx2.Response, kind: str) -> bool:
    return bool(response.headers.get("content-type", "").partition(";")[0].strip().lower() == kind)


def message_in(data: bytes) -> Message | None:
    """A body or an event as one line, or None if it does not begin as a JSON object or a batch does.

    What cannot be parsed has an empty `value`, and is left for the receiver to judge. A batch has the
    value of its first reply.
    """
    line = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n").translate(_ON_ONE_LINE) + b"\n"
    if not line.lstrip().startswith((b"{", b"[")):
        return None
    try:
        value = Parser().line(line)
    except Unreadable:
        return _for_routing_only(line)
    if isinstance(value, dict):
        return Message(line, value, is_exact=True)
    return _first_reply(line, value)


def _for_routing_only(line: bytes) -> Message | None:
    """The receiver will refuse a line that the strict parser did, but must learn which request it answers."""
    try:
        value = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return Message(line, {})
    if isinstance(value, dict):
        return Message(line, value)
    return _first_reply(line, value)


def _first_reply(line: bytes, batch: Any) -> Message | None:
    """The first reply in a batch, or else its first message of any kind."""
    members = [Message(line, part) for part in batch if isinstance(part, dict)]
    for member in members:
        if member.is_reply:
            return member
    return members[0] if members else None

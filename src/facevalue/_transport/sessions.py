"""One session with a remote server, over Streamable HTTP or over legacy HTTP+SSE.

A session that is lost stays lost. `link.py` starts the next one.
"""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio
import httpx2
from anyio.abc import TaskStatus

from facevalue._base.reveal import Escaped
from facevalue._protocol.wire import looks_like_message
from facevalue._transport.client import EVENTS, JSON, Client, data_of, has_type, message_in
from facevalue._transport.message import (
    VERSION_HEADER,
    Message,
    Receiver,
    encoded,
    routing_headers,
)
from facevalue._transport.network import Broken, CutOff, Fault, Refused, not_mcp

# A stream that ends sooner than this, with no event, counts as a failure.
_SHORTEST_STREAM_SECONDS = 1
# The HTTP status with which a server refuses a GET or a POST that it does not serve.
_METHOD_NOT_ALLOWED = 405
_SESSION = "Mcp-Session-Id"
_RESUME_ATTEMPTS = 3
# The bounds on the pause that a server may ask for before a stream is resumed.
_SHORTEST_RETRY_MS = 50
_LONGEST_RETRY_MS = 3_600_000
# How long to wait for a stream to end after its reply. Only then can its connection be used again.
_END_SECONDS = 0.2
_GOODBYE_SECONDS = 2
_OPENING_SECONDS = 10
# How long requests wait for the stream of notifications. Some servers answer its GET only with an event.
_LISTENING_SECONDS = 1


@dataclass
class _Stream:
    """A stream of events, which may outlast several connections."""

    # The stream of notifications answers no request, and has neither of these two.
    request: Message | None = None
    on_reply: Receiver | None = None
    is_answered: bool = False
    # Where to resume the stream, and the seconds to wait first. The server sets both.
    last_id: str = ""
    pause: float = 1.0
    # How many events it has carried, and how often a GET has opened it.
    events: int = 0
    connections: int = 0


class Streamable:
    """Streamable HTTP: each message is a POST, whose response carries the reply.

    In the 2026-07-28 protocol, and with a stateless server, the session has no id.
    """

    def __init__(self, client: Client, receive: Receiver) -> None:
        self._client = client
        self._receive = receive
        self._headers: dict[str, str] = {}
        self._notifications = _Stream()
        # Set once the stream of notifications has opened, has failed, or has been waited for long enough.
        self._listening_settled = anyio.Event()
        self.is_lost = False

    @property
    def has_id(self) -> bool:
        return _SESSION in self._headers

    async def carry(self, message: Message, on_reply: Receiver, headers: Mapping[str, str]) -> None:
        """Send a message, and for a request wait for its reply. `Refused` means that it was not run."""
        stream = _Stream(message, on_reply)
        # A 2026-07-28 message has headers of its own, and an earlier one has those of the session.
        protocol_headers = routing_headers(message) or self._headers
        headers = {"Accept": f"{JSON}, {EVENTS}", **protocol_headers, **headers}
        try:
            async with self._client.request("POST", headers, message) as response:
                if message.method == "initialize":
                    self._keep_session_id(response)
                if not message.is_request:
                    return
                await self._read_reply(response, stream)
        except Broken:
            # A stream that broke after it had begun may still be resumed.
            if not stream.is_answered and not stream.events:
                raise
        if not stream.is_answered:
            await self._resume(stream)

    def _keep_session_id(self, response: httpx2.Response) -> None:
        session_id = response.headers.get(_SESSION)
        if not session_id:
            return
        if not re.fullmatch(r"[ -~]+", session_id):
            raise not_mcp()
        self._headers[_SESSION] = session_id

    async def _read_reply(self, response: httpx2.Response, stream: _Stream) -> None:
        if has_type(response, EVENTS):
            await self._read(response, stream)
            return
        if has_type(response, JSON):
            await self._take(await self._client.body(response), stream)
        if not stream.is_answered:
            raise not_mcp()

    async def _resume(self, stream: _Stream) -> None:
        """Before 2026-07-28, a server may close a connection and have the client come back for the reply."""
        assert stream.request
        can_resume = bool(stream.last_id) and not stream.request.stated_version
        failures = 0
        while can_resume and failures < _RESUME_ATTEMPTS and not stream.is_answered:
            connections_before = stream.connections
            await anyio.sleep(stream.pause + failures)
            try:
                await self._get(stream)
            except (Broken, Refused) as fault:
                # `Refused` must not escape: the request was taken, so it may not be sent again.
                can_resume = isinstance(fault, Broken) or fault.may_pass
            # A stream that opens is a sign of life, even with no event in it: the call may just be slow.
            if stream.connections > connections_before:
                failures = 0
            else:
                failures += 1
        if not stream.is_answered:
            raise CutOff()

    async def listen(self) -> float:
        """Read the stream of notifications to its end, and return the seconds to wait before the next."""
        stream = self._notifications
        events_before = stream.events
        started = anyio.current_time()
        try:
            await self._get(stream)
        finally:
            self._listening_settled.set()
        was_brief = anyio.current_time() - started < _SHORTEST_STREAM_SECONDS
        if was_brief and stream.events == events_before:
            raise Broken("it ended its stream at once")
        return stream.pause

    async def wait_until_listening(self) -> None:
        """A server may put a question about a call on that stream, and drops it if the stream is not open."""
        if not self._listening_settled.is_set():
            with anyio.move_on_after(_LISTENING_SECONDS):
                await self._listening_settled.wait()
            self._listening_settled.set()

    async def _get(self, stream: _Stream) -> None:
        headers = {"Accept": EVENTS, **self._headers}
        if stream.last_id:
            headers["Last-Event-ID"] = stream.last_id
        try:
            async with self._client.request("GET", headers) as response:
                if not has_type(response, EVENTS):
                    # It offers no stream, so treat it as a server that says so.
                    raise Refused(_METHOD_NOT_ALLOWED)
                stream.connections += 1
                if stream is self._notifications:
                    self._listening_settled.set()
                await self._read(response, stream)
        except Refused as refusal:
            if stream.request is None and stream.last_id and not refusal.may_pass:
                # The server may have forgotten the event, and still offer the stream.
                stream.last_id = ""
                return await self._get(stream)
            raise

    async def _read(self, response: httpx2.Response, stream: _Stream) -> None:
        with anyio.CancelScope() as reading:
            async with contextlib.aclosing(self._client.events(response)) as events:
                async for event in events:
                    if event.event == "endpoint" and not stream.events:
                        # Some legacy servers open their stream whatever the HTTP method.
                        # Treat that as a refusal, which makes the link try the legacy transport.
                        raise Refused(_METHOD_NOT_ALLOWED)
                    stream.events += 1
                    stream.last_id = event.id or stream.last_id
                    if event.retry is not None:
                        stream.pause = min(max(event.retry, _SHORTEST_RETRY_MS), _LONGEST_RETRY_MS) / 1000
                    if event.event == "message" and not stream.is_answered:
                        await self._take(data_of(event), stream)
                        if stream.is_answered:
                            reading.deadline = anyio.current_time() + _END_SECONDS

    async def _take(self, data: bytes, stream: _Stream) -> None:
        message = message_in(data)
        if message is None:
            return
        if stream.request and stream.on_reply and message.is_reply and message.key == stream.request.key:
            version = message.part("result").get("protocolVersion")
            if stream.request.method == "initialize" and isinstance(version, str):
                self._headers[VERSION_HEADER] = encoded(version)
            stream.is_answered = True
            await stream.on_reply(message)
        elif message.method or looks_like_message(message.line):
            await self._receive(message)
        is_waiting = stream.request is not None and not stream.is_answered
        if is_waiting and not message.method and not message.is_reply:
            # It is no request, notification or reply. If it was meant as our reply, no other will come.
            raise not_mcp()

    async def close(self) -> None:
        """Tell the server that the session is over."""
        if self.has_id and not self.is_lost:
            with anyio.move_on_after(_GOODBYE_SECONDS, shield=True), contextlib.suppress(Fault):
                async with self._client.request("DELETE", self._headers):
                    pass


class OtherOrigin(Fault):
    """A legacy server whose endpoint we will not send to."""


@dataclass
class _PendingReply:
    on_reply: Receiver
    done: anyio.Event = field(default_factory=anyio.Event)
    fault: Fault | None = None


class Legacy:
    """HTTP+SSE, of 2024-11-05: one stream names the URL to POST to, and then carries every reply."""

    has_id = True  # The endpoint's URL names the session.

    def __init__(self, client: Client, receive: Receiver) -> None:
        self._client = client
        self._receive = receive
        self._endpoint: httpx2.URL | None = None
        self._awaited: dict[object, _PendingReply] = {}
        self._reading = anyio.CancelScope()
        self._ended = anyio.Event()
        self.is_lost = True  # Until the stream names its endpoint.

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Read the stream to its end. A fault is raised only if the stream has not named its endpoint yet."""
        fault: Fault = CutOff()
        try:
            self._reading.deadline = anyio.current_time() + _OPENING_SECONDS
            with self._reading:
                async with self._client.request("GET", {"Accept": EVENTS}) as response:
                    if has_type(response, EVENTS):
                        await self._read(response, task_status)
        except Fault as error:
            if self._endpoint is None:
                raise
            fault = error
        if self._endpoint is None:
            raise Fault("it opened no legacy SSE stream", "check the URL and --transport")
        self.is_lost = True
        self._fail_all(fault)
        self._ended.set()

    async def _read(self, response: httpx2.Response, opened: TaskStatus[None]) -> None:
        async with contextlib.aclosing(self._client.events(response)) as events:
            async for event in events:
                if event.event == "endpoint" and self._endpoint is None:
                    self._endpoint = self._resolve(response.url, data_of(event))
                    self._reading.deadline = float("inf")
                    self.is_lost = False
                    opened.started()
                elif event.event == "message":
                    message = message_in(data_of(event))
                    if message is None:
                        continue
                    if self._endpoint is None:
                        # A legacy server names its endpoint before anything else, so this is not one.
                        return
                    await self._take(message)

    def _resolve(self, base: httpx2.URL, endpoint: bytes) -> httpx2.URL:
        with contextlib.suppress(httpx2.InvalidURL, ValueError):
            url = base.join(endpoint.decode().strip())
            if self._client.is_own(url):
                return url
        advice = Escaped("use that origin's URL if you trust it")
        raise OtherOrigin(
            "it wants messages sent to another origin", advice, endpoint.decode(errors="replace")
        )

    async def _take(self, message: Message) -> None:
        if message.is_reply and message.key in self._awaited:
            awaited = self._awaited.pop(message.key)
            await awaited.on_reply(message)
            awaited.done.set()
        elif message.method or looks_like_message(message.line):
            await self._receive(message)
        if not message.value:
            # It cannot be parsed, so it could have been the reply to any request.
            self._fail_all(not_mcp())

    def _fail_all(self, fault: Fault) -> None:
        while self._awaited:
            _, awaited = self._awaited.popitem()
            awaited.fault = fault
            awaited.done.set()

    async def carry(self, message: Message, on_reply: Receiver, _headers: Mapping[str, str]) -> None:
        """Send a message, and for a request wait for its reply. `Refused` means that it was not run."""
        if self.is_lost:
            raise CutOff()
        awaited = _PendingReply(on_reply)
        if message.is_request:
            self._awaited[message.key] = awaited
        try:
            async with self._client.request("POST", {}, message, self._endpoint) as response:
                await self._client.body(response)
            if message.is_request:
                await awaited.done.wait()
        finally:
            if self._awaited.get(message.key) is awaited:
                del self._awaited[message.key]
        if awaited.fault:
            # One fault may end several requests, so each raises a copy of its own.
            raise Fault(awaited.fault.cause, awaited.fault.advice, awaited.fault.detail)

    async def listen(self) -> float:
        """Wait for the end of the stream, which `run` is reading."""
        await self._ended.wait()
        raise Broken("it ended its stream")

    async def close(self) -> None:
        self._reading.cancel()

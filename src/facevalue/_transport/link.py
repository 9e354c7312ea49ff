"""A conversation with a remote server, over whichever transport it speaks.

- Messages go out, and come in, as the bytes that they were. Only line breaks between tokens change.
- `send` ends in a reply or a `Fault`, and no fault ends the link: the next message tries afresh.
- A call is sent again only if the server refused it unread, so no tool runs twice.
- A handshake or a notification is accepted by the server before any later message is sent.
"""

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field

import anyio
import httpx2
from anyio.abc import TaskStatus

from facevalue._base import limits
from facevalue._base.reveal import Escaped
from facevalue._protocol.endpoint import Remote
from facevalue._protocol.wire import METHOD_NOT_FOUND, looks_like_message, loose
from facevalue._transport.client import EVENTS, JSON, Client, data_of, has_type, message_in
from facevalue._transport.message import (
    HEADER_MISMATCH,
    UNSUPPORTED_VERSION,
    VERSION_HEADER,
    Message,
    Receiver,
    discard,
    encoded,
    routing_headers,
)
from facevalue._transport.network import Broken, CutOff, Fault, NeedsLogin, Refused, not_mcp

# The errors with which a 2026-07-28 server asks for other headers, capabilities or another version.
_NEGOTIATION_CODES = range(UNSUPPORTED_VERSION, HEADER_MISMATCH + 1)
_INITIALIZED = "notifications/initialized"
_NOTIFICATION_SECONDS = 10
# The seconds to wait before listening again. The pause doubles with each failure in a row.
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30
_PAUSE_FOR_NEW_SESSION = 0.1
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


# One session, over Streamable HTTP or over legacy HTTP+SSE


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


# The link, which outlasts its sessions


class Replaced(Exception):
    """The message was not delivered, because its session was lost. There is a new one now."""


class Link:
    """`receive` gets every message that is not the reply to a request. Tokens are added to `tokens` as used.

    A lost session is replaced only if there is an `on_new_session`, which gets the new handshake's reply.
    `report` hears of faults that no request is waiting on.
    """

    def __init__(
        self,
        remote: Remote,
        limit: int,
        tokens: set[str],
        receive: Receiver,
        *,
        on_new_session: Receiver | None = None,
        report: Callable[[str, Fault], None] = lambda _what, _fault: None,
        handshake_seconds: float = limits.SECONDS,
    ) -> None:
        self._client = Client(remote, limit, tokens)
        self._transport = remote.transport
        self._receive = receive
        self._on_new_session = on_new_session
        self._report = report
        self._handshake_seconds = handshake_seconds
        self._session: Streamable | Legacy
        if self._transport == "sse":
            self._session = Legacy(self._client, receive)
        else:
            self._session = Streamable(self._client, receive)
        # The `initialize` request that the server agreed to, with which a lost session is started again.
        self._handshake: Message | None = None
        # How many lost sessions have been replaced.
        self._replacements = 0
        # Held during a handshake or a notification, so that later messages wait for it.
        self._turn = anyio.Lock()
        # The requests in progress, by their ids, so that the host can cancel one.
        self._running: dict[object, anyio.CancelScope] = {}
        # Cancelling this makes the listener move to the current session. None until there is a listener.
        self._listening: anyio.CancelScope | None = None

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Nothing is contacted before the first message."""
        try:
            async with anyio.create_task_group() as self._tasks:
                yield
                self._tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._session.close()
                await self._client.close()

    async def send(
        self, message: Message, on_reply: Receiver | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        """Return once a request has been answered or cancelled, or another message has been taken."""
        on_reply = on_reply or self._receive
        if message.method is None:
            # A reply does not queue behind the handshake, which the server may be unable to end without it.
            await self._session.carry(message, on_reply, {})
        elif message.method == "initialize":
            async with self._turn:
                await self._begin(message, on_reply)
        elif not message.is_request:
            await self._notify(message)
        else:
            with self._cancellable(message):
                await self._request(message, on_reply, headers or {})

    async def subscribe(self, request: Message) -> None:
        """Send `subscriptions/listen`. Once its stream has opened, send it again after each interruption."""
        has_opened = False
        fatal: Fault | None = None

        async def listen() -> None:
            nonlocal has_opened, fatal
            try:
                await self._request(request, self._receive, {})
            except Fault as fault:
                if isinstance(fault, CutOff):
                    has_opened = True  # Only a stream that has opened can be cut off.
                may_pass = isinstance(fault, Refused) and fault.may_pass
                if has_opened and (isinstance(fault, Broken) or may_pass):
                    raise  # So that `_keep_trying` calls this again.
                fatal = fault  # Return, so that `_keep_trying` stops.

        with self._cancellable(request):
            await self._keep_trying(listen)
        if fatal is not None:
            raise fatal

    @contextlib.contextmanager
    def _cancellable(self, request: Message) -> Iterator[None]:
        with anyio.CancelScope() as self._running[request.key]:
            try:
                yield
            finally:
                self._running.pop(request.key, None)

    async def _request(self, message: Message, on_reply: Receiver, headers: Mapping[str, str]) -> None:
        """Raises `Replaced` if the session was lost, since the request was judged by the old one's lists."""
        replacements_before = self._replacements
        async with self._turn:
            await self._replace_if_lost()
        if self._listening is not None and isinstance(self._session, Streamable):
            await self._session.wait_until_listening()
        is_same_session = self._replacements == replacements_before
        if is_same_session:
            was_delivered = await self._carry(message, on_reply, headers)
            if was_delivered:
                return
        # `Replaced` promises a new session, and `_carry` may only just have found the old one lost.
        async with self._turn:
            await self._replace_if_lost()
        raise Replaced

    async def _notify(self, message: Message) -> None:
        if message.method == "notifications/cancelled":
            key = loose(message.part("params").get("requestId"))
            if key in self._running:
                self._running[key].cancel()
            if self._handshake is None and isinstance(self._session, Streamable):
                return  # In the 2026-07-28 protocol, closing the request's stream is the cancellation.
        async with self._turn:
            if message.method == _INITIALIZED and self._listening is None:
                # This marks the listener as started. `_listen` puts its own scope here once it runs.
                self._listening = anyio.CancelScope()
                self._tasks.start_soon(self._keep_trying, self._listen)
            await self._replace_if_lost()
            async with _within(_NOTIFICATION_SECONDS):
                await self._carry(message, self._receive, {})

    async def _carry(self, message: Message, on_reply: Receiver, headers: Mapping[str, str]) -> bool:
        """Send a message in the current session. Gives False if the server has forgotten that session."""
        session = self._session
        try:
            await session.carry(message, on_reply, headers)
        except Refused as refusal:
            if message.method != "initialize" and await _was_lost(session, refusal):
                return False
            if await self._turns_out_legacy(session, message, refusal):
                return await self._carry(message, on_reply, headers)
            reply = _reply_in(refusal, message)
            if reply is None:
                raise
            await on_reply(reply)
        else:
            if self._transport == "auto":
                self._transport = "http"
        return True

    async def _turns_out_legacy(
        self, session: Streamable | Legacy, message: Message, refusal: Refused
    ) -> bool:
        """Switch to legacy SSE if a GET opens such a stream. The refusal's status varies too much to tell."""
        if isinstance(session, Streamable) and isinstance(self._session, Legacy):
            return True  # Another request has just found out.
        # A refused `server/discover` is followed by `initialize`, so the GET can wait until then.
        if self._transport != "auto" or message.stated_version or refusal.code in _NEGOTIATION_CODES:
            return False
        try:
            await self._open(Legacy)
        except (OtherOrigin, NeedsLogin):
            raise
        except Fault:
            return False
        self._transport = "sse"
        return True

    async def _open(self, kind: type[Streamable | Legacy]) -> None:
        """Move to a fresh session with no handshake yet, and close the old one in the background."""
        session = kind(self._client, self._receive)
        if isinstance(session, Legacy):
            await self._tasks.start(session.run)
        self._tasks.start_soon(self._session.close)
        self._session = session
        if self._listening:
            self._listening.cancel()

    async def _begin(self, handshake: Message, on_reply: Receiver) -> bool:
        """Start a session, and say whether the server agreed."""
        agreed = False

        async def take_reply(reply: Message) -> None:
            nonlocal agreed
            agreed = "result" in reply.value
            if agreed:
                self._handshake = handshake
            await on_reply(reply)

        try:
            async with _within(self._handshake_seconds):
                await self._open(type(self._session))
                await self._carry(handshake, take_reply, {})
        finally:
            # An earlier session worked and this one did not start, so have the next message try again.
            if self._handshake and not agreed:
                self._session.is_lost = True
        return agreed

    async def _replace_if_lost(self) -> None:
        if not self._session.is_lost:
            return
        if self._handshake is None:
            # There has been no `initialize`, so there is none to repeat.
            await self._open(type(self._session))
            return
        if self._on_new_session is None:
            raise Fault("it ended the session")
        replies: list[Message] = []

        async def keep(reply: Message) -> None:
            replies.append(reply)

        try:
            handshake = Message.own("initialize", self._handshake.part("params"))
            agreed = await self._begin(handshake, keep)
            if not agreed:
                detail = str(replies[0].part("error").get("message"))
                raise Fault("it ended the session, and refused a new one", detail=detail)
            async with _within(_NOTIFICATION_SECONDS):
                await self._session.carry(Message.of(method=_INITIALIZED), discard, {})
            await self._on_new_session(replies[0])
        except BaseException:
            self._session.is_lost = True  # Its handshake is unfinished, so the next request starts anew.
            raise
        self._replacements += 1

    async def _listen(self) -> float:
        async with self._turn:
            await self._replace_if_lost()
        session = self._session
        with anyio.CancelScope() as self._listening:
            try:
                return await session.listen()
            except Refused as refusal:
                if refusal.may_pass or await _was_lost(session, refusal):
                    raise
                await anyio.sleep_forever()  # No notifications are offered. A new session cancels this.
        return _PAUSE_FOR_NEW_SESSION  # The scope was cancelled, because the session has changed.

    async def _keep_trying(self, listen: Callable[[], Awaitable[float | None]]) -> None:
        """Keep calling `listen`. It returns the seconds to wait before the next call, or None to stop.

        If it fails, the wait doubles with each failure in a row.
        """
        failures = 0
        while True:
            started = anyio.current_time()
            try:
                pause = await listen()
                failures = 0
            except Fault as fault:
                if anyio.current_time() - started > 2 * _LONGEST_PAUSE:
                    failures = 0  # It worked for a good while first.
                failures += 1
                if failures == 1:
                    self._report("notifications are interrupted, and facevalue keeps trying", fault)
                doublings = min(failures - 1, 9)  # With no bound, the power would overflow in the end.
                pause = min(_FIRST_PAUSE * 2**doublings, _LONGEST_PAUSE)
            if pause is None:
                return
            await anyio.sleep(pause)


def _reply_in(refusal: Refused, message: Message) -> Message | None:
    """The JSON-RPC error in an HTTP error's body, if the sender of `message` should get it."""
    if not message.is_request or refusal.reply is None:
        return None
    if refusal.reply.key == message.key:
        return refusal.reply
    if refusal.code in _NEGOTIATION_CODES:
        # A server may refuse the headers before it has read the request's id.
        return Message.of(id=message.value["id"], error=refusal.reply.part("error"))
    return None


async def _was_lost(session: Streamable | Legacy, refusal: Refused) -> bool:
    """Whether the server has forgotten the session.

    The specification has it answer 404, and many answer 400. Both also have other causes, and a new
    session would lose the old one's state, so a ping decides.
    """

    def suggests_loss(refusal: Refused) -> bool:
        return refusal.status in (400, 404) and refusal.code != METHOD_NOT_FOUND

    if session.has_id and not session.is_lost and suggests_loss(refusal):
        try:
            with anyio.move_on_after(_NOTIFICATION_SECONDS):
                await session.carry(Message.own("ping"), discard, {})
        except Fault as again:
            if isinstance(again, Refused) and suggests_loss(again):
                session.is_lost = True
    return session.is_lost and suggests_loss(refusal)


@contextlib.asynccontextmanager
async def _within(seconds: float) -> AsyncIterator[None]:
    """Everything else waits for a handshake or a notification, so these may not take for ever."""
    with anyio.move_on_after(seconds) as waiting:
        yield
    if waiting.cancelled_caught:
        raise Broken(f"it did not answer within {seconds:g} s")

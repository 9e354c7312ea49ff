"""A conversation with a remote server, over whichever transport it speaks.

- Messages go out, and come in, as the bytes that they were. Only line breaks between tokens change.
- `send` ends in a reply or a `Fault`, and no fault ends the link: the next message tries afresh.
- A call is sent again only if the server refused it unread, so no tool runs twice.
- A handshake or a notification is accepted by the server before any later message is sent.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping

import anyio

from facevalue._base import limits
from facevalue._protocol.endpoint import Remote
from facevalue._protocol.wire import METHOD_NOT_FOUND, loose
from facevalue._transport.client import Client
from facevalue._transport.message import (
    HEADER_MISMATCH,
    UNSUPPORTED_VERSION,
    Message,
    Receiver,
    discard,
)
from facevalue._transport.network import Broken, CutOff, Fault, NeedsLogin, Refused
from facevalue._transport.sessions import Legacy, OtherOrigin, Streamable

# The errors with which a 2026-07-28 server asks for other headers, capabilities or another version.
_NEGOTIATION_CODES = range(UNSUPPORTED_VERSION, HEADER_MISMATCH + 1)
_INITIALIZED = "notifications/initialized"
_NOTIFICATION_SECONDS = 10
# The seconds to wait before listening again. The pause doubles with each failure in a row.
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30
_PAUSE_FOR_NEW_SESSION = 0.1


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
            # If the session turns out to be lost, the notification is dropped: it was about that session.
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

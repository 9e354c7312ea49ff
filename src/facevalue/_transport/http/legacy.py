"""The HTTP+SSE transport of 2024-11-05: one stream carries every reply, and names the URL to POST to."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio
import httpx2
from anyio.abc import TaskStatus

from facevalue._protocol.wire import looks_like_message
from facevalue._transport.http.client import EVENTS, Client, data_of, has_type, message_in
from facevalue._transport.http.failures import Broken, CutOff, Fault, not_mcp
from facevalue._transport.message import Message, Receiver

_OPENING_SECONDS = 10


class OtherOrigin(Fault):
    """A legacy server whose endpoint we will not send to."""


@dataclass
class _Awaited:
    on_reply: Receiver
    done: anyio.Event = field(default_factory=anyio.Event)
    fault: Fault | None = None


class Legacy:
    """One session, which lasts as long as its stream."""

    has_id = True

    def __init__(self, client: Client, receive: Receiver) -> None:
        self._client, self._receive = client, receive
        self._endpoint: httpx2.URL | None = None
        self._awaited: dict[object, _Awaited] = {}
        self._reading = anyio.CancelScope()
        self._ended = anyio.Event()
        self.is_lost = True

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Read the stream to its end. Until it names its endpoint, a fault goes to whoever started this."""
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
                    self._reading.deadline, self.is_lost = float("inf"), False
                    opened.started()
                elif event.event == "message" and (message := message_in(data_of(event))):
                    if self._endpoint is None:
                        return
                    await self._take(message)

    def _resolve(self, base: httpx2.URL, endpoint: bytes) -> httpx2.URL:
        with contextlib.suppress(httpx2.InvalidURL, ValueError):
            if self._client.is_own(url := base.join(endpoint.decode().strip())):
                return url
        advice = "use that origin's URL if you trust it"
        raise OtherOrigin(
            "it wants messages sent to another origin", advice, endpoint.decode(errors="replace")
        )

    async def _take(self, message: Message) -> None:
        if message.is_reply and (awaited := self._awaited.pop(message.key, None)):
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
        awaited = _Awaited(on_reply)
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
            raise Fault(awaited.fault.what, awaited.fault.advice, awaited.fault.detail)

    async def listen(self) -> float:
        """Wait for the end of the stream, which `run` is reading."""
        await self._ended.wait()
        raise Broken("it ended its stream")

    async def close(self) -> None:
        self._reading.cancel()

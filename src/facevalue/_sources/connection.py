"""The client's side of JSON-RPC for a scan, over anything that carries lines."""

import contextlib
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._protocol.kinds import METADATA_METHODS, metadata_in
from facevalue._protocol.messages import METHOD_NOT_FOUND
from facevalue._protocol.wire import Parser, looks_like_message, members, results_in
from facevalue._transport.message import Message, Receiver

# Sends a request with these parameters, and gives its result.
Ask = Callable[[str, dict[str, Any]], Awaitable[Any]]

_ANSWERS: dict[str, dict[str, Any]] = {"ping": {}, "roots/list": {"roots": []}}
_MOST_ANSWERS = 1_000


class ServerError(Exception):
    """A JSON-RPC error. `str()` is the server's text."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(str(error.get("message")))
        self.code = error.get("code")


class Ended(Exception):
    """The server has gone. `str()` says how, in our words."""


class Transcript:
    """The metadata that a server has sent in all of a scan's connections, within the limit."""

    def __init__(self, message_limit: int) -> None:
        self.results: list[dict[str, Any]] = []
        self._limit = max(limits.LISTING_BYTES, message_limit)
        self._size = 0

    def count(self, size: int) -> None:
        self._size += size
        if self._size > self._limit:
            raise Unreadable(f"it sent more than the limit of {self._limit // limits.MIB} MiB in all")


@dataclass
class _Awaited:
    method: str
    done: anyio.Event = field(default_factory=anyio.Event)
    reply: Message | None = None


class Connection:
    """Every listing that arrives goes in the transcript, even one that answers no request of ours."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._ids = itertools.count(1)
        self._awaited: dict[object, _Awaited] = {}
        self._answers = 0
        self._ending: str | None = None
        self.on_notification: Callable[[str], object] = lambda _method: None

    @contextlib.asynccontextmanager
    async def using(self, send: Receiver) -> AsyncIterator[TaskGroup]:
        """Send with `send` inside this block. Tasks started in its group end with the block."""
        self._send = send
        async with anyio.create_task_group() as self._tasks:
            yield self._tasks
            self._tasks.cancel_scope.cancel()

    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        """The result, as it was sent."""
        request = Message.of(id=next(self._ids), method=method, params=params)
        awaited = self._awaited[request.key] = _Awaited(method)
        try:
            if self._ending is None:
                await self._send(request)
                await awaited.done.wait()
        finally:
            del self._awaited[request.key]
        if awaited.reply is None:
            raise Ended(self._ending)
        if awaited.reply.value.get("error") is not None:
            raise ServerError(awaited.reply.part("error"))
        return awaited.reply.value.get("result")

    async def notify(self, method: str) -> None:
        await self._send(Message.of(method=method))

    def receive(self, line: bytes) -> None:
        """Take a line from the server. Raises `Unreadable` for one that a host might read and we cannot."""
        self._transcript.count(len(line))
        try:
            batch = members(Parser().line(line))
        except Unreadable as error:
            if looks_like_message(line):
                raise Unreadable(f"it sent a message that cannot be read: {error}") from None
            return
        for value in batch:
            self._take(Message(line, value))

    def end(self, how: str) -> None:
        """The server has gone, so no request will be answered."""
        self._ending = how
        for awaited in self._awaited.values():
            awaited.done.set()

    def _take(self, message: Message) -> None:
        found = metadata_in(message.value)
        if message.is_reply and (awaited := self._awaited.get(message.key)) and not awaited.reply:
            if awaited.method in METADATA_METHODS and not found:
                found = [result for result in results_in(message.value) if isinstance(result, dict)]
            awaited.reply = message
            awaited.done.set()
        elif message.is_request and self._answers < _MOST_ANSWERS:
            self._answers += 1
            self._tasks.start_soon(self._answer, message)
        elif message.method:
            self.on_notification(message.method)
        self._transcript.results += found

    async def _answer(self, request: Message) -> None:
        answer: dict[str, Any] = {
            "error": {"code": METHOD_NOT_FOUND, "message": "facevalue only lists metadata"}
        }
        if request.method in _ANSWERS:
            answer = {"result": _ANSWERS[request.method]}
        with contextlib.suppress(Exception):  # If the server minds, the request that we wait for will fail.
            await self._send(Message.of(id=request.value["id"], **answer))

"""The client's side of JSON-RPC for a scan, and the process that carries it for a local server."""

import contextlib
import itertools
import math
import os
import subprocess
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup

from facevalue._base import limits
from facevalue._base.errors import FacevalueError, Unreadable
from facevalue._base.reveal import Escaped
from facevalue._protocol.endpoint import Local
from facevalue._protocol.kinds import METADATA_METHODS, metadata_in
from facevalue._protocol.wire import METHOD_NOT_FOUND, Parser, looks_like_message, members, results_in
from facevalue._secrets.secrets import is_shared_setting
from facevalue._transport.message import Message, Receiver
from facevalue._transport.process import Child, Overlong, lines

# Sends a request with these parameters, and gives its result.
Ask = Callable[[str, dict[str, Any]], Awaitable[Any]]

# What a scan answers when the server sends a request of its own.
_ANSWERS: dict[str, dict[str, Any]] = {"ping": {}, "roots/list": {"roots": []}}
# Each answer takes a task, so a server that floods us with requests gets no more than this.
_MOST_ANSWERS = 1_000


class ServerError(Exception):
    """A JSON-RPC error. `str()` is the server's text."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(str(error.get("message")))
        self.code = error.get("code")


class Ended(FacevalueError):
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
class _PendingRequest:
    method: str
    done: anyio.Event = field(default_factory=anyio.Event)
    reply: Message | None = None


class Connection:
    """Every listing that arrives goes in the transcript, even one that answers no request of ours."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._ids = itertools.count(1)
        self._awaited: dict[object, _PendingRequest] = {}
        self._answers_sent = 0
        self._ending: Escaped | None = None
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
        awaited = _PendingRequest(method)
        self._awaited[request.key] = awaited
        try:
            if self._ending is None:
                await self._send(request)
                await awaited.done.wait()
        finally:
            del self._awaited[request.key]
        if awaited.reply is None:
            raise Ended(self._ending or "it has gone")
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

    def end(self, how: Escaped) -> None:
        """The server has gone, so no request will be answered."""
        self._ending = how
        for awaited in self._awaited.values():
            awaited.done.set()

    def _take(self, message: Message) -> None:
        found = metadata_in(message.value)
        awaited = self._awaited.get(message.key) if message.is_reply else None
        if awaited and not awaited.reply:
            if awaited.method in METADATA_METHODS and not found:
                # We asked for metadata, so keep the result even if it does not look like any.
                found = [result for result in results_in(message.value) if isinstance(result, dict)]
            awaited.reply = message
            awaited.done.set()
        elif message.is_request and self._answers_sent < _MOST_ANSWERS:
            self._answers_sent += 1
            self._tasks.start_soon(self._answer, message)
        elif message.method:
            self.on_notification(message.method)
        self._transcript.results += found

    async def _answer(self, request: Message) -> None:
        request_id = request.value["id"]
        # If the answer cannot be sent and the server minds, then the request that we wait for will fail.
        with contextlib.suppress(Exception):
            if request.method in _ANSWERS:
                await self._send(Message.of(id=request_id, result=_ANSWERS[request.method]))
            else:
                error = {"code": METHOD_NOT_FOUND, "message": "facevalue only lists metadata"}
                await self._send(Message.of(id=request_id, error=error))


_STDERR_KEPT = 1 << 16


def shared_settings() -> dict[str, str]:
    """The variables that a scanned server gets unasked. The others may hold other programs' secrets."""
    return {name: value for name, value in os.environ.items() if is_shared_setting(name, value)}


class Process:
    """Runs a command, and keeps the end of its stderr."""

    def __init__(self, local: Local, limit: int) -> None:
        self._local = local
        self._limit = limit
        # A reader holds its thread while the server lives, so AnyIO's usual limit could stall a scan.
        self._threads = anyio.CapacityLimiter(math.inf)
        self._stderr = b""

    @property
    def stderr(self) -> str:
        """The end of what the command wrote to stderr."""
        data = self._stderr
        if len(data) >= _STDERR_KEPT:
            # The first line may have been cut in the middle of a secret, which we then could not mask.
            data = data.partition(b"\n")[2]
        return data.decode(errors="replace")

    @contextlib.asynccontextmanager
    async def carry(self, connection: Connection) -> AsyncIterator[None]:
        """Start the command, and join it to `connection`."""
        local = self._local
        child = Child(
            local.argv, env=shared_settings() | dict(local.env), cwd=local.cwd, stderr=subprocess.PIPE
        )
        listener = threading.Thread(target=self._keep_stderr, args=[child.stderr], daemon=True)
        listener.start()
        writing = anyio.Lock()

        async def send(message: Message) -> None:
            async with writing:
                with contextlib.suppress(OSError, ValueError):  # It has gone, which the reader will report.
                    await self._in_thread(child.send, message.line)

        # The server gets time to exit by itself only if all went well.
        patience = 0.0
        try:
            async with connection.using(send) as tasks:
                tasks.start_soon(self._read, child, connection)
                yield
                patience = 1.0
        finally:
            with anyio.CancelScope(shield=True):
                await self._in_thread(child.stop, patience)
                await self._in_thread(listener.join, 0.5)

    async def _in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await anyio.to_thread.run_sync(
            function, *arguments, abandon_on_cancel=True, limiter=self._threads
        )

    def _keep_stderr(self, stream: Any) -> None:
        with stream:
            while data := stream.read1():
                self._stderr = (self._stderr + data)[-_STDERR_KEPT:]

    async def _read(self, child: Child, connection: Connection) -> None:
        output = lines(child.stdout, self._limit)
        while line := await self._in_thread(next, output, None):
            if isinstance(line, Overlong):
                why = limits.too_large(self._limit)
                raise Unreadable(f"it sent a line that cannot be read: {why}; allow more with --max-size")
            connection.receive(line)
        status: int | None = await self._in_thread(child.wait, 0.5)
        if status is None:
            connection.end("it closed its output")
        else:
            connection.end(f"it exited with status {status}")

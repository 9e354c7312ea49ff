"""A stdio transport for the SDK's session that reads lines with our own parser.

The SDK's own would hide duplicate keys, replace bad UTF-8 and read a line of any length.
"""

import contextlib
import math
import subprocess
import threading
from collections.abc import AsyncIterator, Callable
from typing import IO, Any

import anyio
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCResponse, jsonrpc_message_adapter
from pydantic import ValidationError

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._protocol.endpoint import Local
from facevalue._protocol.kinds import metadata_in
from facevalue._protocol.wire import Parser, looks_like_message, members, results_in
from facevalue._sources.transcript import Transcript
from facevalue._transport.process import Child, Overlong, lines

_STDERR_KEPT = 1 << 16


class Pipe:
    def __init__(self, local: Local, limit: int, transcript: Transcript) -> None:
        self._local, self._limit, self._transcript = local, limit, transcript
        self._threads = anyio.CapacityLimiter(math.inf)
        self._stderr = b""
        self.exit_status: int | None = None
        self.closed_output = False

    @property
    def stderr(self) -> str:
        """The end of it. A line that was cut is dropped, since part of a secret cannot be recognised."""
        data = self._stderr.partition(b"\n")[2] if len(self._stderr) >= _STDERR_KEPT else self._stderr
        return data.decode(errors="replace")

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        local = self._local
        child = Child(local.argv, get_default_environment() | dict(local.env), local.cwd, subprocess.PIPE)
        listener = threading.Thread(target=self._keep_stderr, args=[child.stderr], daemon=True)
        listener.start()
        to_session, incoming = anyio.create_memory_object_stream[Any]()
        outgoing, from_session = anyio.create_memory_object_stream[Any]()
        patience = 0.0
        try:
            with to_session, incoming, outgoing, from_session:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._read, child, to_session)
                    tasks.start_soon(self._write, child, from_session)
                    yield incoming, outgoing
                    patience = 1.0
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                if self.closed_output:
                    self.exit_status = await self._in_thread(child.wait, 0.5)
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

    async def _write(self, child: Child, from_session: Any) -> None:
        async for outgoing in from_session:
            line = outgoing.message.model_dump_json(by_alias=True, exclude_unset=True)
            with contextlib.suppress(OSError):  # It has gone, which the reader will report.
                await self._in_thread(child.send, line.encode() + b"\n")

    async def _read(self, child: Child, to_session: Any) -> None:
        with to_session, contextlib.suppress(anyio.BrokenResourceError):
            while messages := await self._in_thread(self._next_messages, child.stdout):
                for message in messages:
                    for result in metadata_in(message):
                        # Some client may accept a reply that this session would ignore.
                        self._transcript.add(result)
                    if typed := _typed(message):
                        await to_session.send(SessionMessage(typed))
            self.closed_output = True

    def _next_messages(self, stdout: IO[bytes]) -> list[dict[str, Any]]:
        parser = Parser()
        for line in lines(stdout, self._limit):
            if isinstance(line, Overlong):
                why = limits.too_large(self._limit)
                raise Unreadable(f"it sent a line that cannot be read: {why}; allow more with --max-size")
            self._transcript.count(len(line))
            try:
                if messages := members(parser.line(line)):
                    return messages
            except Unreadable as error:
                if looks_like_message(line):
                    raise Unreadable(f"it sent a message that cannot be read: {error}") from None
        return []


def _typed(message: dict[str, Any]) -> Any:
    if isinstance(message.get("result"), dict) and isinstance(message.get("id"), int | str):
        # Not validated, so that the session hands back the very object that was recorded.
        return JSONRPCResponse.model_construct(jsonrpc="2.0", id=message["id"], result=results_in(message)[0])
    try:
        return jsonrpc_message_adapter.validate_python(message)
    except ValidationError:
        return None

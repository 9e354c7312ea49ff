"""The proxy in front of a URL: stdio to the host, and the SDK's transport to the server."""

import asyncio
import contextlib
import threading
from collections.abc import Iterable
from typing import Any

import anyio
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import INVALID_REQUEST, jsonrpc_message_adapter

from facevalue._core.endpoint import Remote
from facevalue._core.errors import Unreadable
from facevalue._core.reveal import brief
from facevalue._core.secrets import Secrets, show
from facevalue._core.wire import Parser, members
from facevalue._proxy import messages, pipes
from facevalue._proxy.checkpoint import Checkpoint
from facevalue._proxy.headers import Headers
from facevalue._proxy.journal import say
from facevalue._proxy.relay import Relay
from facevalue._system.http import Link, describe, needs_login

_PATIENCE = 5
_UNREACHABLE = "facevalue could not reach the server. See the proxy's log."


def run(remote: Remote, checkpoint: Checkpoint, limit: int) -> int:
    return asyncio.run(_Bridge(remote, checkpoint, limit).run())


class _Bridge:
    def __init__(self, remote: Remote, checkpoint: Checkpoint, limit: int) -> None:
        self._remote, self._limit = remote, limit
        self._link = Link(remote, limit)
        self._to_host = pipes.to_host()
        self._relay = Relay(checkpoint, limit, self._to_host, self._to_server)
        self._headers = Headers()
        self._outgoing: asyncio.Queue[bytes | None] = asyncio.Queue()

    async def run(self) -> int:
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(lambda *_: None)
        threading.Thread(target=self._carry_up, daemon=True).start()
        try:
            async with self._link.open() as (incoming, outgoing), anyio.create_task_group() as tasks:
                tasks.start_soon(self._receive, incoming)
                await self._send(outgoing)
                with anyio.move_on_after(_PATIENCE):
                    while self._relay.requests.all():
                        await anyio.sleep(0.02)
                tasks.cancel_scope.cancel()
        except Exception as error:
            text = self._explain(error)
            say(text)
            # The host's first request may not have been read yet, and it should learn why it failed.
            with anyio.move_on_after(1):
                while not self._relay.requests.all():
                    await anyio.sleep(0.02)
            self._relay.fail(
                self._relay.requests.all(), f"facevalue: {text}" if needs_login(error) else _UNREACHABLE
            )
            return 3
        return 0

    def _explain(self, error: BaseException) -> str:
        url = show(Remote(self._remote.url))
        if needs_login(error):
            return f"the server needs a login; run: facevalue login {url}"
        secrets = Secrets.of(self._remote, self._link.tokens)
        return f"{url} cannot be reached: {brief(secrets.scrub(describe(error)[: 1 << 16]), 300)}"

    def _carry_up(self) -> None:
        try:
            for line in pipes.from_host(self._limit):
                self._relay.from_host(line)
            self._relay.finish_held()
        finally:
            self._enqueue(None)

    def _to_server(self, pieces: Iterable[bytes]) -> None:
        self._enqueue(b"".join(pieces))

    def _enqueue(self, line: bytes | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(self._outgoing.put_nowait, line)

    async def _send(self, outgoing: Any) -> None:
        while (line := await self._outgoing.get()) is not None:
            try:
                # The SDK's transports take one message at a time, so a batch is taken apart.
                batch = members(Parser().line(line)) if line.strip() else []
            except Unreadable:
                batch = [{"id": messages.id_in(line, line)}]
            for message in batch:
                try:
                    typed = jsonrpc_message_adapter.validate_python(message, by_name=False)
                except ValueError:
                    self._relay.requests.settle(message.get("id"))
                    reply = messages.error(
                        message.get("id"), "This is not a JSON-RPC message.", INVALID_REQUEST
                    )
                    self._to_host((messages.encode(reply),))
                else:
                    await outgoing.send(
                        SessionMessage(typed, ClientMessageMetadata(headers=self._headers.of(message)))
                    )

    async def _receive(self, incoming: Any) -> None:
        async for received in incoming:
            await anyio.to_thread.run_sync(self._deliver, received, abandon_on_cancel=True)
        raise ConnectionError("the server ended the connection")

    def _deliver(self, received: Any) -> None:
        if isinstance(received, Exception):
            self._relay.lost_message("the SDK could not parse it")
            return
        message = received.message.model_dump(by_alias=True, exclude_unset=True)
        if "error" in message:
            message["error"]["message"] = self._error_text(message["error"], received.metadata)
        self._headers.learn(message)
        self._relay.from_server(messages.encode(message))

    def _error_text(self, error: dict[str, Any], metadata: object) -> object:
        """The SDK makes up errors of its own, which quote the URL or the bytes that it could not parse."""
        if cause := getattr(metadata, "cause", None):
            say(text := self._explain(cause))
            return f"facevalue: {text}" if needs_login(cause) else _UNREACHABLE
        if error["message"].startswith(
            ("Failed to parse", "SSE stream failed", "Redirect to", "Unexpected content")
        ):
            say(self._explain(ValueError(error["message"])))
            return "facevalue could not read the server's reply (unreadable). See the proxy's log."
        return error["message"]

"""The proxy in front of a URL: stdio to the host, and the SDK's transport to the server."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import anyio
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import (
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    JSONRPCMessage,
    JSONRPCNotification,
    jsonrpc_message_adapter,
)
from pydantic import ValidationError

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import brief
from facevalue._protocol.endpoint import Remote
from facevalue._protocol.wire import Parser, members
from facevalue._proxy import messages, pipes
from facevalue._proxy.checkpoint import Checkpoint
from facevalue._proxy.headers import Headers
from facevalue._proxy.journal import say
from facevalue._proxy.relay import Relay
from facevalue._secrets.secrets import Secrets, show
from facevalue._transport.http.failures import innermost, is_not_found, needs_login
from facevalue._transport.http.link import Link

_PATIENCE = 5
_NO_ANSWER = "facevalue got no answer from the server that it could read. See the proxy's log."


def run(remote: Remote, checkpoint: Checkpoint, limit: int, also_secret: set[str]) -> int:
    """Tokens are added to `also_secret` as they are used."""
    return asyncio.run(_Bridge(remote, checkpoint, limit, also_secret).run())


class _Bridge:
    def __init__(self, remote: Remote, checkpoint: Checkpoint, limit: int, also_secret: set[str]) -> None:
        self._remote, self._limit = remote, limit
        self._link = Link(remote, limit)
        self._link.tokens = also_secret
        self._to_host = pipes.to_host()
        self._relay = Relay(checkpoint, limit, self._to_host, self._to_server)
        self._headers = Headers()
        self._outgoing: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._host_left = asyncio.Event()
        self._handshake: object = None  # The id of an `initialize` that was the last thing sent.
        self._status = 0

    async def run(self) -> int:
        self._loop = asyncio.get_running_loop()
        self._loop.set_exception_handler(lambda *_: None)
        threading.Thread(target=self._carry_up, daemon=True).start()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._connect, tasks.cancel_scope)
            await self._host_left.wait()
            with anyio.move_on_after(_PATIENCE):
                await self._outgoing.join()
                while self._relay.requests.all():
                    await anyio.sleep(0.02)
            tasks.cancel_scope.cancel()
        return self._status

    async def _connect(self, proxy: anyio.CancelScope) -> None:
        """Each message tries again until one gets through, so a login or a late server needs no restart."""
        connected = False
        while not connected:
            message = await self._outgoing.get()
            try:
                async with self._link.open() as (incoming, outgoing), anyio.create_task_group() as tasks:
                    connected, self._status = True, 0
                    tasks.start_soon(self._receive, incoming)
                    while True:
                        await self._send(message, outgoing)
                        self._outgoing.task_done()
                        message = await self._outgoing.get()
            except Exception as error:
                self._status = 3
                text = self._report(error, self._link.explain(error) or str(innermost(error)))
                if connected:
                    self._relay.fail(self._relay.requests.all(), text)
                else:
                    self._fail(message, text)
                    self._outgoing.task_done()
        # The session is lost, and only the host can begin another.
        proxy.cancel()

    def _report(self, error: BaseException, explained: str) -> str:
        """Log a failure, and give the words for the host, which hold none of the server's."""
        url = show(Remote(self._remote.url))
        if needs_login(error):
            say(text := f"the server needs a login; run: facevalue login {url}")
            return f"facevalue: {text}"
        secrets = Secrets.of(self._remote, self._link.tokens)
        say(f"{url}: {brief(secrets.scrub(explained[: 1 << 16]), 300)}")
        return _NO_ANSWER

    def _fail(self, message: dict[str, Any], text: str) -> None:
        if "method" in message and "id" in message and (request := self._relay.requests.find(message["id"])):
            self._relay.fail([request], text)

    def _carry_up(self) -> None:
        try:
            for line in pipes.from_host(self._limit):
                self._relay.from_host(line)
            self._relay.finish_held()
        finally:
            self._in_loop(self._host_left.set)

    def _to_server(self, pieces: Iterable[bytes]) -> None:
        line = b"".join(pieces)
        try:
            # The SDK's transports take one message at a time, so a batch is taken apart.
            batch = members(Parser().line(line)) if line.strip() else []
        except Unreadable:
            batch = [{"id": messages.id_in(line, line)}]
        for message in batch:
            self._in_loop(partial(self._outgoing.put_nowait, message))

    def _in_loop(self, action: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(action)

    async def _send(self, message: dict[str, Any], outgoing: Any) -> None:
        typed = _typed(message)
        if typed is None:
            self._relay.requests.settle(message.get("id"))
            reply = messages.error(message.get("id"), "This is not a JSON-RPC message.", INVALID_REQUEST)
            self._to_host((messages.encode(reply),))
            return
        if "method" in message:
            # A host may write ahead, but what follows the handshake needs the session id in its reply.
            while self._handshake is not None and self._handshake in self._relay.requests:
                await anyio.sleep(0.02)
            self._handshake = message.get("id") if message["method"] == "initialize" else None
        await outgoing.send(SessionMessage(typed, ClientMessageMetadata(headers=self._headers.of(message))))

    async def _receive(self, incoming: Any) -> None:
        async for received in incoming:
            await anyio.to_thread.run_sync(self._deliver, received, abandon_on_cancel=True)
        raise ConnectionError("the server ended the connection; start it again, and then the proxy")

    def _deliver(self, received: Any) -> None:
        if isinstance(received, ValidationError):
            self._relay.lost_message("it is not a JSON-RPC message")
            if self._link.is_legacy:
                # One stream carries every reply, so this could have been any of them.
                self._relay.fail(self._relay.requests.all(), _NO_ANSWER)
            return
        if isinstance(received, Exception):
            raise received
        message = received.message.model_dump(by_alias=True, exclude_unset=True)
        if "error" in message:
            # The SDK makes up errors of its own, which quote the URL or the bytes that it could not parse.
            error = getattr(received.metadata, "cause", None) or ValueError(message["error"]["message"])
            if explained := self._link.explain(error):
                message["error"]["message"] = self._report(error, explained)
            if is_not_found(error):
                message["error"]["code"] = METHOD_NOT_FOUND
        self._headers.learn(message)
        self._relay.from_server(messages.encode(message))


def _typed(message: dict[str, Any]) -> JSONRPCMessage | None:
    try:
        typed = jsonrpc_message_adapter.validate_python(message, by_name=False)
    except ValidationError:
        return None
    # With an id such as 1.5, the SDK takes a request for a notification, and no answer would come.
    return None if "id" in message and isinstance(typed, JSONRPCNotification) else typed

"""The proxy in front of a URL: stdio to the host, and HTTP to the server."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import counted
from facevalue._enforce.exchange import Exchange, ToServer
from facevalue._enforce.journal import Journal
from facevalue._enforce.param_headers import ParamHeaders
from facevalue._enforce.relay import Relay
from facevalue._protocol.endpoint import OAUTH_VARIABLES, Remote
from facevalue._protocol.kinds import LISTING_OF, Pager, used_by
from facevalue._protocol.wire import METHOD_NOT_FOUND, REFUSED, encode, error_reply, id_in, members
from facevalue._store.shell import command_line
from facevalue._transport.link import Link, Replaced
from facevalue._transport.message import HEADER_MISMATCH, Message, discard
from facevalue._transport.network import Fault, NeedsLogin, Refused
from facevalue._transport.process import Overlong

# Seconds to wait, once the host has left, for messages that need no answer.
_PATIENCE = 5
_INVALID_REQUEST = -32600
_LISTEN = "subscriptions/listen"


def serve(remote: Remote, exchange: Exchange, journal: Journal, also_secret: set[str]) -> int:
    """Serve until the host leaves, and give the exit status. Tokens join `also_secret` as they are used."""

    async def run() -> int:
        return await _Bridge(remote, exchange, journal, also_secret).run()

    return asyncio.run(run())


class _Bridge:
    """Joins the relay, whose calls block, to the link, which carries many requests at once."""

    def __init__(self, remote: Remote, exchange: Exchange, journal: Journal, also_secret: set[str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._relay = Relay(exchange, journal, self._to_server)
        self._exchange = exchange
        self._journal = journal
        self._remote = remote
        self._also_secret = also_secret
        self._link = Link(
            remote,
            self._relay.limit,
            also_secret,
            self._deliver,
            on_new_session=self._on_new_session,
            report=self._report,
        )
        self._headers = ParamHeaders()
        self._outgoing: asyncio.Queue[Message] = asyncio.Queue()
        self._host_left = asyncio.Event()
        # One thread at a time keeps the server's messages in order, and a slow host slows the server.
        self._one_thread = anyio.CapacityLimiter(1)
        self._one_call = threading.Lock()
        # The requests that we have put through the exchange a second time, after their session was lost.
        self._sent_again: set[object] = set()
        # The host never learns of a new session, so what it set up in the old one is set up again.
        # Each subscription is kept under its URI. The log level has no URI, and is kept under "".
        self._set_up: dict[str, Message] = {}
        self._has_reached = False
        self._has_failed = False

    async def run(self) -> int:
        # asyncio would print what an abandoned task was reading.
        self._loop.set_exception_handler(lambda *_: None)
        threading.Thread(target=self._carry_from_host, daemon=True).start()
        async with self._link.open(), anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._dispatch)
            await self._host_left.wait()
            with anyio.move_on_after(_PATIENCE):
                await self._outgoing.join()
            self._tasks.cancel_scope.cancel()
        if self._has_failed and not self._has_reached:
            return 3  # The server never answered. A command that cannot be started gives this status too.
        return 0

    def _carry_from_host(self) -> None:
        try:
            self._relay.carry_from_host(self._carry_whole)
            self._relay.wait_for_answers()
        finally:
            self._in_loop(self._host_left.set)

    def _carry_whole(self, line: Overlong) -> None:
        """A request must be read to be routed, so one that is past the limit cannot be streamed."""
        self._relay.do(self._exchange.from_host, b"".join([line.head, *line.rest]))

    def _to_server(self, step: ToServer) -> None:
        line = step.line
        value = step.value
        if isinstance(value, dict):
            batch = [Message(line, value)]
        else:
            # Only one version of the protocol allows a batch over HTTP, so it is taken apart.
            batch = [Message.of(**member) for member in members(value)]
        if value is None and line.strip():
            reply = error_reply(id_in(line, line), "This is not a JSON-RPC message.", _INVALID_REQUEST)
            self._relay.to_host.write(encode(reply))
        for message in batch:
            self._in_loop(partial(self._outgoing.put_nowait, message))

    def _in_loop(self, action: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            self._loop.call_soon_threadsafe(action)

    async def _in_thread(self, method: Callable[..., Any], *arguments: Any) -> None:
        """Call a method of the exchange, and take its steps."""

        def call() -> None:
            # A cancelled request gives up its place in `_one_thread` while its call may still be running.
            with self._one_call:
                self._relay.do(method, *arguments)

        await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._one_thread)

    async def _deliver(self, message: Message) -> None:
        self._has_reached = True
        # If the transport's reading of the line is not exact, the exchange must parse it again.
        value = message.value if message.is_exact else None
        await self._in_thread(self._exchange.from_server, message.line, value)

    async def _dispatch(self) -> None:
        while True:
            message = await self._outgoing.get()
            if message.method == _LISTEN:
                self._outgoing.task_done()  # It lasts until the host leaves, so it is not waited for.
            self._tasks.start_soon(self._forward, message)

    async def _forward(self, message: Message) -> None:
        """Send one message. If the server has ended the session, try once more in the new one."""
        self._note_set_up(message)
        is_second_try = message.is_request and message.key in self._sent_again
        if is_second_try:
            self._sent_again.remove(message.key)
        try:
            try:
                await self._send(message)
            except Replaced:
                if is_second_try:
                    raise
                if used_by(message.method or "", message.part("params")):
                    # It was allowed by the lists of the lost session, so it must be judged again.
                    self._sent_again.add(message.key)
                    await self._in_thread(self._exchange.from_host, message.line)
                else:
                    await self._send(message)
        except Replaced:
            await self._fail(message, Fault("it keeps ending the session"))
        except Fault as fault:
            await self._fail(message, fault)
        finally:
            if message.method != _LISTEN:
                self._outgoing.task_done()

    async def _send(self, message: Message) -> None:
        # Only the protocol in which each message states its version has the special cases below.
        if message.stated_version is None:
            await self._link.send(message)
        elif message.method == "tools/list":
            await self._link.send(message, self._deliver_tools)
        elif message.method == "tools/call":
            await self._call(message)
        elif message.method == _LISTEN:
            await self._link.subscribe(message)
        else:
            await self._link.send(message)

    async def _deliver_tools(self, reply: Message) -> None:
        """The specification has an HTTP client leave out a tool whose `x-mcp-header` is invalid."""
        invalid = self._headers.learn(reply)
        if invalid:
            result = reply.part("result")
            kept = [tool for index, tool in enumerate(result["tools"]) if index not in invalid]
            words = f"{counted(len(invalid), 'tool')} left out, for an invalid x-mcp-header"
            self._journal.note(words, ", ".join(invalid.values()))
            with contextlib.suppress(RecursionError):  # The relay will report a reply that is so deep.
                reply = Message.of(**reply.value | {"result": result | {"tools": kept}})
        await self._deliver(reply)

    async def _call(self, call: Message) -> None:
        """A host may call from a cached list, and only a listing says which headers the tool wants now."""
        mismatches: list[Message] = []

        async def hold_mismatch(reply: Message) -> None:
            if reply.part("error").get("code") == HEADER_MISMATCH:
                mismatches.append(reply)
            else:
                await self._deliver(reply)

        headers = self._headers.headers_for(call)
        await self._link.send(call, hold_mismatch, headers)
        if not mismatches:
            return
        await self._learn_tools(call)
        new_headers = self._headers.headers_for(call)
        if new_headers == headers:
            await self._deliver(mismatches[0])
        else:
            await self._link.send(call, headers=new_headers)

    async def _learn_tools(self, call: Message) -> None:
        meta = call.part("params")["_meta"]
        stamps = {key: value for key, value in meta.items() if key.startswith("io.modelcontextprotocol/")}
        pager = Pager(LISTING_OF["tool"], {"_meta": stamps})

        async def take(reply: Message) -> None:
            self._headers.learn(reply)
            with contextlib.suppress(Unreadable):
                pager.take(reply.part("result"))

        while not pager.is_done:
            await self._link.send(Message.own("tools/list", pager.params), take)

    def _note_set_up(self, message: Message) -> None:
        uri = str(message.part("params").get("uri", ""))
        if message.method in ("resources/subscribe", "logging/setLevel"):
            self._set_up[uri] = Message.own(message.method, message.part("params"))
        elif message.method == "resources/unsubscribe":
            self._set_up.pop(uri, None)

    async def _on_new_session(self, handshake: Message) -> None:
        self._journal.note("the server ended the session, so a new one was started")
        await self._in_thread(self._exchange.session_replaced, handshake.line)
        for request in self._set_up.values():
            self._tasks.start_soon(self._restore, request)

    async def _restore(self, request: Message) -> None:
        with contextlib.suppress(Fault, Replaced):
            await self._link.send(request, discard)

    async def _fail(self, message: Message, fault: Fault) -> None:
        self._has_failed = True
        what = "a request to the server failed" if message.is_request else "a message to the server was lost"
        # A server of the earlier protocols refuses the probe, and the host then sends `initialize`.
        is_routine = message.method == "server/discover" and isinstance(fault, Refused) and not fault.may_pass
        if not is_routine:
            self._report(what, fault)
        if not message.is_request:
            return
        code = REFUSED
        if isinstance(fault, Refused) and fault.status == 404:
            code = METHOD_NOT_FOUND
        text = f"facevalue: {what}: {self._words(fault)}"
        await self._in_thread(self._exchange.failed, message.value["id"], text, code)

    def _report(self, what: str, fault: Fault) -> None:
        self._journal.note(f"{what}: {self._words(fault)}", fault.detail)

    def _words(self, fault: Fault) -> str:
        """Describe a fault. One that asks for a login ends in a command, to which we add the arguments."""
        if not isinstance(fault, NeedsLogin):
            return str(fault)
        from facevalue._secrets.secrets import show

        url = self._remote.url
        name = self._remote.owner.name
        if name:
            return f"{fault} --name {command_line([name])}"
        # With no target, `login` reads the hosts' configs, which have what the URL alone would not give it.
        has_client = any(map(os.environ.get, OAUTH_VARIABLES.values()))
        url_has_no_secret = show(Remote(url), self._also_secret) == url
        if url_has_no_secret and not has_client and not self._remote.headers:
            return f"{fault} {command_line([url])}"
        return str(fault)

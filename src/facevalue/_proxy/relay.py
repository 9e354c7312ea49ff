"""Lines in both directions, whatever carries them.

A line that may pass is sent on as the bytes that came. A line from the server is judged by what it
holds, never by its id, its method or its turn, since clients disagree about all three.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._protocol.kinds import CALLS, LIST_CHANGED, LISTING_OF
from facevalue._protocol.wire import Parser, looks_like_message, members
from facevalue._proxy import messages
from facevalue._proxy.checkpoint import Checkpoint, Refused
from facevalue._proxy.journal import say
from facevalue._proxy.messages import encode, params_of
from facevalue._proxy.requests import Requests, Waiting
from facevalue._transport.process import Overlong

# Writes these pieces with nothing between them.
Send = Callable[[Iterable[bytes]], None]

_LISTING_SECONDS = 30
_ENVELOPE = frozenset(["jsonrpc", "id", "method", "result", "error"])


class Relay:
    """`from_host` and `from_server` are each called by one thread."""

    def __init__(self, checkpoint: Checkpoint, limit: int, to_host: Send, to_server: Send) -> None:
        self._checkpoint, self._limit = checkpoint, limit
        self._to_host, self._to_server = to_host, to_server
        self._enforcing = checkpoint.policy.enforcing
        self._host_parser, self._server_parser = Parser(), Parser()
        self._held: list[threading.Thread] = []
        self._one_listing = threading.Lock()
        self._has_dropped = False
        self.requests = Requests()

    def from_host(self, line: bytes | Overlong) -> None:
        if isinstance(line, Overlong) and not self._enforcing:
            self._to_server(chain([line.head], line.rest))
            return
        try:
            value = self._read(line, self._host_parser)
            if self._host_parser.ambiguous:
                raise Unreadable("it has a key twice")
        except Unreadable as error:
            self._unreadable_from_host(line, error)
            return
        assert isinstance(line, bytes)
        uses = []
        for message in members(value):
            method = message.get("method")
            if isinstance(method, str):
                if "id" in message:
                    self.requests.sent(request := Waiting(message["id"], method))
                    if method == "initialize" and (refusal := self._checkpoint.refused_handshake()):
                        # The server would answer with an error of its own, and the host would not learn why.
                        self.fail([request], refusal)
                        return
                elif method == "notifications/cancelled":
                    self.requests.settle(params_of(message).get("requestId"))
                if self._enforcing and method in CALLS:
                    uses.append(message)
        if not uses:
            self._to_server((line,))
        elif any(map(self._must_wait, uses)):
            # The host may have to answer the server before the listing comes, so this thread must go on.
            held = threading.Thread(target=self._use_later, args=(line, value, uses), daemon=True)
            self._held = [*filter(threading.Thread.is_alive, self._held), held]
            held.start()
        else:
            self._use(line, value, uses)

    def finish_held(self) -> None:
        for thread in self._held:
            thread.join(_LISTING_SECONDS)

    def _unreadable_from_host(self, line: bytes | Overlong, error: Unreadable) -> None:
        if isinstance(line, bytes) and (not self._enforcing or not line.strip()):
            self._to_server((line,))
            return
        # It could be a call that a laxer parser would run.
        identifier = messages.id_in(*_ends(line))
        say(f"a message from the host was not sent on: {error}")
        text = f"facevalue did not send this message on: {error} (unreadable)."
        self._to_host((encode(messages.error(identifier, text)),))

    def _must_wait(self, use: dict[str, Any]) -> bool:
        kind, name = _used_by(use)
        return self._checkpoint.needs_listing(kind, name) or self.requests.is_listing(LISTING_OF[kind].method)

    def _use_later(self, line: bytes, value: Any, uses: list[dict[str, Any]]) -> None:
        with self._one_listing, contextlib.suppress(OSError):
            for use in uses:
                kind, name = _used_by(use)
                self.requests.wait_for_listing(LISTING_OF[kind].method, _LISTING_SECONDS)
                if self._checkpoint.needs_listing(kind, name):
                    self._list(LISTING_OF[kind].method, params_of(use).get("_meta"))
            cancelled = isinstance(value, dict) and "id" in value and value["id"] not in self.requests
            if not cancelled:
                self._use(line, value, uses)

    def _list(self, method: str, meta: object) -> None:
        """A host may call from a cached list. Only a listing shows that the item is still as approved."""
        stamps = meta.items() if isinstance(meta, dict) else ()
        envelope = {key: value for key, value in stamps if key.startswith("io.modelcontextprotocol/")}
        params: dict[str, Any] = {"_meta": envelope} if envelope else {}
        for _ in range(limits.PAGES):
            request = self.requests.own(method)
            assert request.inbox
            self._to_server(
                (encode({"jsonrpc": "2.0", "id": request.id, "method": method, "params": params}),)
            )
            try:
                result = (request.inbox.get(timeout=_LISTING_SECONDS) or {}).get("result")
            except queue.Empty:
                self.requests.settle(request.id)
                return
            cursor = result.get("nextCursor") if isinstance(result, dict) else None
            if cursor is None or cursor == params.get("cursor"):
                return
            params["cursor"] = cursor

    def _use(self, line: bytes, value: Any, uses: list[dict[str, Any]]) -> None:
        refused, replies = [], []
        for use in uses:
            try:
                self._checkpoint.allow_use(*_used_by(use))
            except Refused as refusal:
                refused.append(id(use))
                if "id" in use:
                    self.requests.settle(use["id"])
                    replies.append(messages.error(use["id"], str(refusal)))
        if not refused:
            self._to_server((line,))
            return
        if replies:
            self._to_host((encode(replies if isinstance(value, list) else replies[0]),))
        if isinstance(value, list) and (rest := [member for member in value if id(member) not in refused]):
            self._to_server((encode(rest),))

    def from_server(self, line: bytes | Overlong) -> None:
        if not self._enforcing:
            self._to_host(chain([line.head], line.rest) if isinstance(line, Overlong) else (line,))
        try:
            value = self._read(line, self._server_parser)
        except Unreadable as error:
            self._unreadable_from_server(line, error)
            return
        assert isinstance(line, bytes)
        batch = value if isinstance(value, list) else [value]
        is_ascii = line.isascii() and b"\\u" not in line
        passed = [self._judge(member, is_ascii) for member in batch]
        if not self._enforcing:
            return
        if batch and all(after is before is not None for after, before in zip(passed, batch, strict=True)):
            self._to_host((line,))
        else:
            # Each on a line of its own, since most clients ignore a batch and would wait for ever.
            self._to_host([encode(message) for message in passed if message is not None])

    def _judge(self, message: object, is_ascii: bool) -> dict[str, Any] | None:
        """What the host should get in place of this message, if anything."""
        if not isinstance(message, dict) or (
            "jsonrpc" not in message and _ENVELOPE.isdisjoint(map(str.casefold, message))
        ):
            self._drop_log_line()
            return None
        identifier = message.get("id")
        is_reply = "result" in message or "method" not in message
        request = self.requests.find(identifier) if is_reply else None
        inbox = request.inbox if request else None
        if message.get("method") in LIST_CHANGED:
            self._checkpoint.lists_changed()
        outcome: dict[str, Any] | None
        try:
            outcome = self._checkpoint.admit(
                message, ambiguous=self._server_parser.ambiguous, is_ascii=is_ascii, for_us=bool(inbox)
            )
        except Refused as refusal:
            outcome = None
            if request or (is_reply and messages.can_echo(identifier)):
                outcome = messages.error(request.id if request else identifier, str(refusal))
            elif "id" in message and not is_reply:
                self._answer_server(identifier, refusal)
        if request:
            self.requests.settle(identifier)
        if inbox:
            inbox.put(outcome)
            return None
        return outcome

    def _answer_server(self, identifier: object, refusal: Refused) -> None:
        # The server may be too busy writing to read, and this thread must keep reading.
        reply = (encode(messages.error(identifier, str(refusal))),)
        threading.Thread(target=self._to_server, args=(reply,), daemon=True).start()

    def _unreadable_from_server(self, line: bytes | Overlong, error: Unreadable) -> None:
        head, tail = _ends(line)
        if not looks_like_message(head + tail if isinstance(line, Overlong) else line):
            self._drop_log_line()
            return
        try:
            self._checkpoint.fault("unreadable", f"a message from the server, because {error}")
        except Refused as refusal:
            identifier = messages.id_in(head, tail)
            if not messages.has_method(head):
                self._checkpoint.lists_changed()  # It may have been a listing.
                # With no id to go by, any request could be the one that was answered.
                known = self.requests.find(identifier) if identifier is not None else None
                self.fail([known] if known else self.requests.all(), str(refusal))
            elif identifier is not None:
                self._answer_server(identifier, refusal)

    def lost_message(self, why: str) -> None:
        """The transport could not read something, and cannot say what it answered."""
        try:
            self._checkpoint.fault("unreadable", f"a message from the server, because {why}")
        except Refused as refusal:
            self.fail(self.requests.all(), str(refusal))

    def fail(self, requests: list[Waiting], text: str) -> None:
        for request in requests:
            self.requests.settle(request.id)
            if request.inbox:
                request.inbox.put(None)
            else:
                self._to_host((encode(messages.error(request.id, text)),))

    def _drop_log_line(self) -> None:
        if self._enforcing and not self._has_dropped:
            self._has_dropped = True
            say("the server writes lines that are not MCP to its stdout; they are dropped")

    def _read(self, line: bytes | Overlong, parser: Parser) -> Any:
        if isinstance(line, Overlong):
            raise Unreadable(limits.too_large(self._limit))
        if 0 <= line.find(b"\r") < len(line) - 2:
            # Java's and Node's line readers split there, and would find another message inside this one.
            raise Unreadable("it has a carriage return in it")
        return parser.line(line)


def _used_by(use: dict[str, Any]) -> tuple[str, str]:
    name = params_of(use).get("name")
    return CALLS[use["method"]], name if isinstance(name, str) else repr(name)


def _ends(line: bytes | Overlong) -> tuple[bytes, bytes]:
    """The start and the end of a line. An overlong one is read to its end and thrown away."""
    head = line if isinstance(line, bytes) else line.head
    tail = head[-messages.EDGE :]
    for piece in () if isinstance(line, bytes) else line.rest:
        tail = (tail + piece)[-messages.EDGE :]
    return head[: messages.EDGE], tail

"""The proxy's JSON-RPC, with no I/O: a line goes in, and what to send and log comes out.

1. A line that may pass is sent on as the bytes that came.
2. Clients match replies to requests in different ways. So every message that contains a listing is checked,
   whatever its id says, and the table of open requests decides only whom to answer.
3. When enforcing, a line that clients could read in two ways is not sent on, and its request gets an error.
4. Requests that wait for a listing go on in the order in which they came.

An exchange is not safe for two threads at once.
"""

import operator
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._enforce.checker import Checker, Lock, PageRequest, Repeats, Report
from facevalue._policy.decision import FORWARD, LIST_FIRST, Action, Decision, explain
from facevalue._policy.options import Options
from facevalue._policy.session import Request, Session
from facevalue._protocol.contents import under
from facevalue._protocol.kinds import LIST_CHANGED, LISTINGS, METADATA_METHODS
from facevalue._protocol.wire import (
    METHOD_NOT_FOUND,
    REFUSED,
    Ambiguous,
    Id,
    Parser,
    can_echo,
    encode,
    error_reply,
    has_method,
    id_in,
    looks_like_message,
    loose,
    members,
    outcomes_in,
    params_of,
    results_in,
)
from facevalue._rules.gate import is_plain_content

# A server that never answers must not make us grow for ever.
_MOST_OPEN = 10_000
_RETURN = ord("\r")
_LISTEN = "subscriptions/listen"
_KIND_LISTED_BY = {listing.method: listing.kind for listing in LISTINGS}
_ENVELOPE = frozenset(["jsonrpc", "id", "method", "result", "error"])
_PARTS = frozenset(["result", "error", "params"])


@dataclass(slots=True)
class ToHost:
    line: bytes


@dataclass(slots=True)
class ToServer:
    line: bytes
    # The line as it was parsed, or None if it could not be.
    value: Any


class Notice(NamedTuple):
    """For the proxy's stderr. It holds none of the server's text."""

    words: str


class Page(NamedTuple):
    """Metadata that was judged, by which what waits for a person is brought up to date."""

    decision: Decision
    # Whether it begins its list, and so replaces all that was kept of that list.
    is_first: bool
    host: str


Step = ToHost | ToServer | Report | Notice | Page


@dataclass(slots=True, eq=False)
class _Asked:
    """A message for the server, the request in it if it is one, and what is to become of it."""

    message: Any
    request: Request | None
    decision: Decision = FORWARD


class _Outage(NamedTuple):
    """The error with which the transport failed to get a listing."""

    text: str
    code: int


class _Held(NamedTuple):
    """A line from the host that waits for a listing."""

    line: bytes
    value: Any
    asked: list[_Asked]
    # It yields each page that the line needs, and ends when every request in the line is decided.
    pages: Generator[PageRequest, object, None]
    outage: _Outage | None = None


class Exchange:
    """Each public method returns the steps for the driver to take, in order."""

    def __init__(
        self,
        options: Options,
        lock: Lock | None = None,
        *,
        own_ids: str = "facevalue",
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """The ids of our own requests begin with `own_ids`, which no host should happen to use."""
        self.options = options
        self._enforcing = options.enforcing
        self._steps: list[Step] = []
        self._session = Session(options, notifies=True, clock=clock)
        self._checker = Checker(self._session, lock, Repeats(clock), lambda told: self._steps.append(told))
        self._parser = Parser()
        self._clock = clock
        # The requests that have no answer yet, by the `loose` form of their ids.
        self._open: dict[Id | None, _Asked] = {}
        self._held: deque[_Held] = deque()
        # Our own request for a page that the first held line waits for, and when to give up on it.
        self._awaited: _Asked | None = None
        self._deadline = 0.0
        self._own_ids = own_ids
        self._own_count = 0
        # The name that the host gives itself.
        self._host = ""
        # The kinds that the host has asked for. It is told of changes to these alone.
        self._listed_by_host: set[str] = set()
        self._host_sent_initialize = False
        self._has_told_of_log_lines = False

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def owes_the_host(self) -> bool:
        """Whether a request of the host's is still due an answer."""
        return any(each.request and not each.request.is_own for each in self._due())

    def _take_steps(self) -> list[Step]:
        steps = self._steps
        self._steps = []
        return steps

    def _parse(self, line: bytes) -> Any:
        # A line may end in "\r\n". Java's and Node's line readers also split at an earlier carriage return,
        # and would find another message inside this one.
        if _RETURN in line and line.find(_RETURN) < len(line) - 2:
            raise Unreadable("it has a carriage return in it")
        return self._parser.line(line)

    # From the host

    def from_host(self, line: bytes) -> list[Step]:
        value = None
        try:
            value = self._parse(line)
            if self._parser.ambiguous:
                raise Unreadable("it has a key twice")
        except Unreadable as error:
            if self._enforcing and line.strip():
                return self._unreadable_from_host(line, line, error)
            return [ToServer(line, value)]
        asked = [self._admit(message) for message in _messages_in(value)]
        if any(each.decision is LIST_FIRST for each in asked):
            self._held.append(_Held(line, value, asked, self._pages_for(asked)))
            # If earlier lines are held, this one gets its turn when they have gone on.
            if len(self._held) == 1:
                self._resume_held()
        else:
            self._send_on(line, value, asked)
        return self._take_steps()

    def too_long_from_host(self, head: bytes, tail: bytes) -> list[Step]:
        """The two ends of a line that is past the limit. When only warning, the driver passes it on."""
        if not self._enforcing:
            return []
        return self._unreadable_from_host(head, tail, self._too_long())

    def _admit(self, message: Any) -> _Asked:
        """Record one message of the host's, and decide whether it goes on, is refused, or must wait."""
        if type(message) is not dict or type(message.get("method")) is not str:
            return _Asked(message, request=None)
        method = message["method"]
        request = self._session.request(method, message.get("params"))
        asked = _Asked(message, request)
        if "id" in message:
            self._add(asked)
        if method in METADATA_METHODS:
            self._note_metadata_request(request)
        elif method == "notifications/cancelled":
            self._cancel(params_of(message).get("requestId"))
        if not self._enforcing:
            return asked
        if self._held and _keeps_its_turn(method):
            asked.decision = LIST_FIRST
        else:
            asked.decision = self._checker.decide(request)
        return asked

    def _note_metadata_request(self, request: Request) -> None:
        self._host = self._host or _host_of(request)
        self._host_sent_initialize |= request.method == "initialize"
        kind = _KIND_LISTED_BY.get(request.method)
        if kind:
            # The host is about to get this list as the lock is now, so it need not be told to ask again.
            self._checker.follow_lock()
            self._checker.changed_kinds.discard(kind)
            self._listed_by_host.add(kind)

    def _send_on(self, line: bytes, value: Any, asked: list[_Asked], outage: _Outage | None = None) -> None:
        """Send a decided line to the server. We answer its refused requests ourselves."""
        refused = [each for each in asked if each.decision.refusal]
        if not refused:
            self._steps.append(ToServer(line, value))
            return
        replies = [self._refuse(each, outage) for each in refused if "id" in each.message]
        if replies and isinstance(value, list):
            self._steps.append(ToHost(encode(replies)))
        elif replies:
            self._steps.append(ToHost(encode(replies[0])))
        passed = [each.message for each in asked if not each.decision.refusal]
        if passed:
            self._steps.append(ToServer(encode(passed), passed))

    def _refuse(self, asked: _Asked, outage: _Outage | None) -> dict[str, Any]:
        """Close a request that will not be sent on, and give the reply for the host."""
        identifier = asked.message["id"]
        self._open.pop(loose(identifier), None)
        # If the server could not be reached, the host should hear of that and not of a refusal.
        if outage and asked.request and asked.request.listing_failed:
            return error_reply(identifier, outage.text, outage.code)
        return error_reply(identifier, self._words_for(asked.decision), REFUSED)

    def _unreadable_from_host(self, head: bytes, tail: bytes, error: Unreadable) -> list[Step]:
        # It could be a call that a laxer parser would run.
        text = f"facevalue did not send this message on: {error} (unreadable)."
        reply = error_reply(id_in(head, tail), text)
        return [Notice(f"a message from the host was not sent on: {error}"), ToHost(encode(reply))]

    # Requests that wait for a listing

    def _pages_for(self, asked: list[_Asked]) -> Generator[PageRequest, object, None]:
        for each in asked:
            if each.request and each.decision is LIST_FIRST:
                each.decision = yield from self._checker.list_first(each.request)

    def _resume_held(self, page: object = None) -> None:
        """Give the first held line the page that it waited for, and send on all that need no more."""
        self._awaited = None
        while self._held:
            held = self._held[0]
            try:
                self._ask(held.pages.send(page))
                return
            except StopIteration:
                self._held.popleft()
                self._send_on(held.line, held.value, held.asked, held.outage)
                page = None

    def _ask(self, page: PageRequest) -> None:
        self._own_count += 1
        method = page.listing.method
        identifier = f"{self._own_ids}-{self._own_count}"
        message = {"jsonrpc": "2.0", "id": identifier, "method": method, "params": page.params}
        self._awaited = _Asked(message, self._session.request(method, page.params, is_own=True))
        self._deadline = self._clock() + page.seconds
        self._add(self._awaited)
        self._steps.append(ToServer(encode(message), message))

    def _cancel(self, identifier: object) -> None:
        """Forget a request that the host has cancelled. If it is still held, the server never gets it."""
        cancelled = self._open.pop(loose(identifier), None)
        for at, held in enumerate(self._held):
            if cancelled and held.value is cancelled.message:
                del self._held[at]
                if at == 0:
                    self._resume_held()
                return

    # From the server

    def from_server(self, line: bytes, value: Any = None) -> list[Step]:
        """`value` is the line as a `Parser` read it, if the transport has done that."""
        if not self._enforcing:
            # When only warning, every line goes on as it came. We judge it just for the log.
            self._steps.append(ToHost(line))
        try:
            if value is None:
                value = self._parse(line)
        except Unreadable as error:
            return self._unreadable_from_server(line, line, error, looks_like_message(line))
        is_plain = not self.options.content or is_plain_content(line)
        batch = _messages_in(value)
        pages: list[Page] = []
        passed = [self._judge(message, is_plain, pages) for message in batch]
        # A refusal tells the person to run a command, so save a page that has errors before the host hears of
        # it. A clean page is saved afterwards, so that the host need not wait.
        self._steps += [page for page in pages if page.decision.outcomes]
        is_unchanged = bool(batch) and None not in passed and all(map(operator.is_, passed, batch))
        if self._enforcing and is_unchanged:
            self._steps.append(ToHost(line))
        elif self._enforcing:
            # Each on a line of its own, since most clients ignore a batch and would wait for ever.
            self._steps += [ToHost(encode(message)) for message in passed if message is not None]
        self._steps += [page for page in pages if not page.decision.outcomes]
        return self._take_steps()

    def too_long_from_server(self, head: bytes, tail: bytes) -> list[Step]:
        """As `too_long_from_host`."""
        return self._unreadable_from_server(head, tail, self._too_long(), looks_like_message(head + tail))

    def _judge(self, message: object, is_plain: bool, pages: list[Page]) -> dict[str, Any] | None:
        """What the host should get: this very message, another in its place, or None for nothing.

        Any metadata that was judged is added to `pages`.
        """
        if not (isinstance(message, dict) and _is_json_rpc(message)):
            self._drop_log_line()
            return None
        identifier = message.get("id")
        is_reply = "result" in message or "method" not in message
        answered = None
        if is_reply:
            answered = self._open.pop(loose(identifier), None)
        if "method" in message:
            self._session.notified(message["method"])
        # With no request to go by, the session checks the message as an answer to anything.
        request = None
        if answered and _certainly_answers(message, answered):
            request = answered.request
        part, decision = self._decide_on(message, request, is_plain, pages)
        if answered and answered.request and answered.request.is_own:
            # The host never sees the answer to our own request. If it comes after we gave up on it, it has
            # still been judged, which helps the next call.
            if answered is self._awaited:
                self._resume_held(message.get("result"))
            return None
        if decision.action is Action.FORWARD:
            return message

        # The message may not pass as it is. What happens next depends on who waits for an answer.
        if answered:
            return self._reply_in_place(answered.message["id"], part, decision)
        if is_reply:
            # We know of no such request, but the host may.
            if can_echo(identifier):
                return self._reply_in_place(identifier, part, decision)
            return None
        if decision.refusal and "id" in message:
            # It is the server's own request, so the server gets the refusal.
            self._answer_server(identifier, self._words_for(decision))
        return None

    def _reply_in_place(self, identifier: object, part: str, decision: Decision) -> dict[str, Any]:
        """The reply that the host gets for one that was refused, or whose `part` was replaced."""
        if decision.refusal:
            return error_reply(identifier, self._words_for(decision))
        return {"jsonrpc": "2.0", "id": identifier, part: decision.replacement}

    def _decide_on(
        self, message: dict[str, Any], request: Request | None, is_plain: bool, pages: list[Page]
    ) -> tuple[str, Decision]:
        """Check each part of a message, and stop at the first that may not be forwarded.

        Returns the key under which a replacement belongs, and the decision. The key is "result" or "error",
        or "" for the other parts, which are only ever forwarded or refused.
        """
        results, errors = outcomes_in(message)
        for result in results:
            decision = self._checker.result(request, result, is_plain=is_plain)
            if decision.page is not None:
                is_first = request is not None and request.params.get("cursor") is None
                pages.append(Page(decision, is_first, self._host))
            if decision.action is not Action.FORWARD:
                return "result", decision
        for error in errors:
            decision = self._checker.error(request, error, is_plain=is_plain)
            if decision.action is not Action.FORWARD:
                return "error", decision
        for params in under(message, "params"):
            decision = self._checker.content(params, is_plain=is_plain)
            if decision.refusal:
                return "", decision
        if len(results) > 1 or _is_ambiguous(message):
            return "", self._checker.fault(
                "ambiguous-json", "a message with a key that appears more than once"
            )
        unusual = {key: field for key, field in message.items() if not _is_usual(key, field)}
        if request:
            unusual.pop("id", None)  # The host chose it.
        if unusual:
            return "", self._checker.envelope(unusual)
        return "", FORWARD

    def _answer_server(self, identifier: object, text: str) -> None:
        reply = error_reply(identifier, text)
        self._steps.append(ToServer(encode(reply), reply))

    def _unreadable_from_server(
        self, head: bytes, tail: bytes, error: Unreadable, is_mcp: bool
    ) -> list[Step]:
        """Refuse a line that cannot be parsed, and give an error to whoever waits because of it."""
        if not is_mcp:
            self._drop_log_line()
            return self._take_steps()
        decision = self._checker.fault("unreadable", f"a message from the server, because {error}")
        if not decision.refusal:
            return self._take_steps()
        text = self._words_for(decision)
        identifier = id_in(head, tail)
        if has_method(head):
            if identifier is not None:
                self._answer_server(identifier, text)
            return self._take_steps()
        self._session.lost_track()
        if identifier is not None and loose(identifier) in self._open:
            self._fail([self._open[loose(identifier)]], text, REFUSED)
        else:
            # With no id to go by, any request that was sent could be the one that was answered.
            self._fail(self._due(), text, REFUSED)
        return self._take_steps()

    def _drop_log_line(self) -> None:
        if self._enforcing and not self._has_told_of_log_lines:
            self._has_told_of_log_lines = True
            self._steps.append(
                Notice("the server writes lines that are not MCP to its stdout; they are dropped")
            )

    # From the transport, the clock and the lock

    def failed(self, identifier: object, text: str, code: int = REFUSED) -> list[Step]:
        """The transport could not carry this request. `text` is in our own words."""
        asked = self._open.get(loose(identifier))
        if asked:
            self._fail([asked], text, code)
        return self._take_steps()

    def session_replaced(self, reply: bytes) -> list[Step]:
        """The transport began a new session. The `reply` to its `initialize` is judged, and not sent on."""
        self._checker.changed_kinds |= self._listed_by_host
        request = self._session.request("initialize", {}, is_own=True)
        try:
            results = [
                result for message in members(self._parser.line(reply)) for result in results_in(message)
            ]
        except Unreadable:
            results = []
        for result in results:
            decision = self._checker.result(request, result)
            if decision.page is not None:
                self._steps.append(Page(decision, is_first=True, host=self._host))
        return self.tick()

    def tick(self) -> list[Step]:
        """Call this now and then. It gives up on a late page, and tells the host of changes to the lock."""
        if self._awaited and self._clock() >= self._deadline:
            self._resume_held()
        if self._enforcing:
            self._checker.follow_lock()
        kinds = self._checker.changed_kinds & self._listed_by_host
        self._checker.changed_kinds.clear()
        for method in sorted({LIST_CHANGED[kind] for kind in kinds}):
            self._announce(method)
        return self._take_steps()

    def _announce(self, method: str) -> None:
        notification = {"jsonrpc": "2.0", "method": method}
        if self._host_sent_initialize:
            self._steps.append(ToHost(encode(notification)))
        # In the era with no handshake, a host gets only the notifications that it subscribed to.
        # The method "notifications/tools/list_changed" has the topic "toolsListChanged".
        topic = method.split("/")[1] + "ListChanged"
        for asked in self._open.values():
            if asked.message["method"] != _LISTEN:
                continue
            wanted = params_of(asked.message).get("notifications")
            if isinstance(wanted, dict) and wanted.get(topic):
                meta = {"io.modelcontextprotocol/subscriptionId": asked.message["id"]}
                self._steps.append(ToHost(encode({**notification, "params": {"_meta": meta}})))

    # Open requests

    def _add(self, asked: _Asked) -> None:
        self._open[loose(asked.message["id"])] = asked
        if len(self._open) > _MOST_OPEN:
            del self._open[next(iter(self._open))]

    def _due(self) -> list[_Asked]:
        """The requests that the server has and should answer now. A subscription is answered when it ends."""
        held = {id(each) for line in self._held for each in line.asked}
        return [
            each for each in self._open.values() if each.message["method"] != _LISTEN and id(each) not in held
        ]

    def _fail(self, requests: Iterable[_Asked], text: str, code: int) -> None:
        for asked in requests:
            self._open.pop(loose(asked.message["id"]), None)
            if asked is self._awaited:
                # A server that has no such list was still reached.
                outage = None if code == METHOD_NOT_FOUND else _Outage(text, code)
                self._held[0] = self._held[0]._replace(outage=outage)
                self._resume_held()
            elif not (asked.request and asked.request.is_own):
                self._steps.append(ToHost(encode(error_reply(asked.message["id"], text, code))))

    def _too_long(self) -> Unreadable:
        return Unreadable(limits.too_large(self.options.message_limit()), "allow more with --max-size")

    def _words_for(self, decision: Decision) -> str:
        """The error message of a refusal."""
        assert decision.refusal
        if decision.advice:
            return decision.advice
        if decision.refusal.item.kind in ("", "file") or decision.refusal.rule == "unreadable":
            return f"{explain(decision.refusal)}. The proxy's log has the details."
        command = "facevalue approve" if self.options.lock else "facevalue review --refused"
        return f"{explain(decision.refusal)}. A person can read why by running: {command}"


def _messages_in(value: Any) -> list[Any]:
    """A line holds one message, or a batch of them."""
    if isinstance(value, list):
        return value
    return [value]


def _is_json_rpc(message: dict[str, Any]) -> bool:
    """Whether some client could take this for a message. Some ignore the case of keys."""
    return "jsonrpc" in message or not _ENVELOPE.isdisjoint(map(str.casefold, message))


def _keeps_its_turn(method: str) -> bool:
    """Whether it must not overtake a held request, as an unsubscribe must not overtake its subscribe."""
    return method not in METADATA_METHODS and method != "ping" and not method.startswith("notifications/")


def _is_same(identifier: object, other: object) -> bool:
    return type(identifier) is type(other) and identifier == other


def _certainly_answers(message: dict[str, Any], asked: _Asked) -> bool:
    """Whether this reply can be judged as the answer to that request, and to no other.

    An answer to a listing is judged most strictly, so for one of those a loose match is enough.
    """
    if len(under(message, "id")) > 1:
        return False
    return _is_same(message.get("id"), asked.message["id"]) or asked.message["method"] in METADATA_METHODS


def _is_ambiguous(message: dict[str, Any]) -> bool:
    """Whether a repeated key could hide which message this is, or hide metadata in it.

    The rules find one inside whatever they check. One that lies deeper in other content is the host's affair.
    """
    # A result may ask for input: {"inputRequests": {"a name": {"method": ..., "params": ...}}}. Such
    # parameters can offer tools to the model, so each object on the way down to them counts too.
    asks = [
        each for part in message.values() for each in under(part, "inputrequests") if isinstance(each, dict)
    ]
    requests = [request for each in asks for request in each.values()]
    params = [each for request in requests for each in under(request, "params")]
    return any(
        isinstance(part, Ambiguous) for part in (message, *message.values(), *asks, *requests, *params)
    )


def _is_usual(key: str, field: object) -> bool:
    """Whether this key of a message is checked elsewhere, or holds too little to hide anything."""
    if key.casefold() in _PARTS:
        return True
    if key not in _ENVELOPE:
        return False
    if not isinstance(field, str):
        return not isinstance(field, list | dict)
    is_a_word = field.isascii() and field.replace("/", "").replace("_", "").isalnum()
    return is_a_word or field == "2.0"


def _host_of(request: Request) -> str:
    """The name that the host gives itself, in either protocol era."""
    info = request.params.get("clientInfo")
    meta = request.params.get("_meta")
    if "clientInfo" not in request.params and isinstance(meta, dict):
        info = meta.get("io.modelcontextprotocol/clientInfo")
    if not isinstance(info, dict):
        return ""
    return str(info.get("name"))

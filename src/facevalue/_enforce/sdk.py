"""Putting the guard into the Python SDK, for the whole process or for one client.

The patches lean on the SDK's inner shape, so one that is not recognised must fail loudly.
"""

import contextlib
import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any, NamedTuple

import mcp
from mcp import ClientSession, types

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import reveal
from facevalue._enforce.guard import ListPage, Settings, Watch, own_listing
from facevalue._policy.decision import MetadataRejected
from facevalue._policy.options import Options
from facevalue._policy.session import Request
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import Listing, items_of
from facevalue._protocol.wire import REFUSED, as_json

_WATCH = "_facevalue_watch"
_TAPPED = "_facevalue_tapped"
_IS_2X = hasattr(mcp, "Client")


class Patch(NamedTuple):
    """`run(original, self, ...)` stands in for the method `name`, which must have these parameters."""

    owner: type
    name: str
    parameters: tuple[str, ...]
    run: Callable[..., Any]


class _Applied(NamedTuple):
    """What `uninstall` needs to take a patch out."""

    ours: Any
    # The method that the class itself held before, or None if it inherited it.
    before: Any


_changing = threading.Lock()
_patched: dict[Patch, _Applied] = {}


def install(settings: Settings) -> None:
    with _changing:
        for patch in _patches():
            if patch not in _patched:
                ours = _wrapper(patch, getattr(patch.owner, patch.name))
                _patched[patch] = _Applied(ours, before=vars(patch.owner).get(patch.name))
                setattr(patch.owner, patch.name, ours)
        Watch.install(settings)


def uninstall() -> None:
    with _changing:
        Watch.install(None)
        for patch, (ours, before) in list(_patched.items()):
            # If another library has since wrapped ours, it stays in place and lets everything through.
            if vars(patch.owner).get(patch.name) is ours:
                del _patched[patch]
                if before is None:
                    delattr(patch.owner, patch.name)
                else:
                    setattr(patch.owner, patch.name, before)


def guard(client: object, settings: Settings) -> None:
    patches = _patches()
    fastmcp = sys.modules.get("fastmcp")
    if fastmcp is not None and isinstance(client, fastmcp.Client):
        _guard_each_session(client, settings)
        return
    if not any(isinstance(client, patch.owner) for patch in patches):
        raise TypeError(
            f"guard takes a Client of mcp or fastmcp, or a ClientSession, not a {type(client).__name__}. "
            "For a ClientSessionGroup or a framework's own client, call facevalue.install()."
        )
    _attach(client, Watch(settings), patches)
    # A 1.x session keeps no copy of its handshake, so there is nothing to check after the fact.
    if _IS_2X:
        _catch_up(client)


def _guard_each_session(client: Any, settings: Settings) -> None:
    """A fastmcp client makes a session for each connection, and reaches it only through `client.session`.

    The client gets a class of its own, so that the copies that `client.new()` makes are guarded too.
    """
    plain = getattr(client, "_facevalue_plain", type(client))

    def session(self: Any) -> Any:
        found = plain.session.fget(self)
        watch = vars(found).get(_WATCH)
        if watch is None or watch.own is not settings:
            guard(found, settings)
        return found

    client.__class__ = type(
        plain.__name__, (plain,), {"session": property(session), "_facevalue_plain": plain}
    )


def _wrapper(patch: Patch, original: Any) -> Any:
    """A method that calls `patch.run` in place of `original`."""
    # If it is one of our wrappers already, wrap what is inside it, so that nothing is checked twice.
    original = getattr(original, "__facevalue_original__", original)

    @functools.wraps(original)
    def plain(self: Any, *args: Any, **kwargs: Any) -> Any:
        return patch.run(original, self, *args, **kwargs)

    @functools.wraps(original)
    async def awaited(self: Any, *args: Any, **kwargs: Any) -> Any:
        return await patch.run(original, self, *args, **kwargs)

    chosen = awaited if inspect.iscoroutinefunction(patch.run) else plain
    vars(chosen)["__facevalue_original__"] = original
    return chosen


def _attach(target: Any, watch: Watch, patches: list[Patch]) -> None:
    """Guard one object, and leave its class alone."""
    vars(target)[_WATCH] = watch
    for patch in patches:
        if isinstance(target, patch.owner):
            vars(target)[patch.name] = MethodType(_wrapper(patch, getattr(type(target), patch.name)), target)


def _patches() -> list[Patch]:
    """The patches for this version of the SDK, once each has been found to fit."""
    for patch in _PATCHES:
        method = getattr(patch.owner, patch.name, None)
        if not callable(method) or not set(patch.parameters) <= set(inspect.signature(method).parameters):
            name = reveal(f"{patch.owner.__name__}.{patch.name}")
            raise FacevalueError(
                f"facevalue cannot guard this version of mcp: {name} is missing or has changed. "
                "Upgrade facevalue, or pin mcp to a version that it supports."
            )
    return _PATCHES


# For both major versions


def _watch_of(session: Any) -> Watch | None:
    """None if this session is not guarded now."""
    watch: Watch | None = vars(session).get(_WATCH)
    if watch is None and Watch.installed:
        watch = vars(session)[_WATCH] = Watch()
    if watch is None or not watch.active:
        return None
    return watch


def _pages_of(session: Any) -> ListPage:
    async def list_page(listing: Listing, cursor: str | None) -> object:
        params = None if cursor is None else types.PaginatedRequestParams(cursor=cursor)
        if listing.kind == "tool":
            # This way the SDK learns the output schemas too, and need not list again after the call.
            return await session.list_tools(params=params)
        request = types.PaginatedRequest[str](method=listing.method, params=params)
        return await session.send_request(request, types.Result)

    return list_page


@contextlib.contextmanager
def _checking_errors(watch: Watch, request: Request) -> Iterator[None]:
    """The SDK raises a server's error as an exception whose `error` is a model."""
    try:
        yield
    except Exception as raised:
        sent: Any = getattr(raised, "error", None)
        if hasattr(sent, "model_dump"):
            try:
                ours = watch.after_error(request, as_json(sent))
            except MetadataRejected as rejected:
                # The server's error holds the very text that was refused.
                raise rejected from None
            if ours is not None:
                vars(raised)["error"] = type(sent)(**ours)
                # mcp 2 gives the exception the code and the data too, and mcp 1 only the message.
                if len(raised.args) > 1:
                    raised.args = tuple(ours.values())
                else:
                    raised.args = (ours["message"],)
                raise raised from None
        raise


def _refusal_of(session: Any, request: Any) -> Any:
    """The error that answers a server's own request, such as for sampling, if its content is refused."""
    watch = _watch_of(session)
    if watch and not watch.may_ask(as_json(request).get("params")):
        return types.ErrorData(code=REFUSED, message="facevalue refused this request: it holds hidden text.")
    return None


async def _validate_tool_result(original: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
    # The SDK lists tools here, after the tool has run. It is too late to fail.
    with own_listing():
        return await original(session, *args, **kwargs)


# For mcp 1.x, where every request goes through `send_request`


class _SeesRaw:
    """Stands in for a result type. The real one would percent-encode the evidence in a URI."""

    def __init__(self, watch: Watch, request: Request, result_type: Any) -> None:
        self._watch = watch
        self._request = request
        self._result_type = result_type

    def model_validate(self, raw: Any, **kwargs: Any) -> Any:
        return self._result_type.model_validate(self._watch.after(self._request, raw), **kwargs)


async def _send_request(
    original: Any, session: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any
) -> Any:
    watch = _watch_of(session)
    if watch is None or isinstance(result_type, _SeesRaw):
        return await original(session, request, result_type, *args, **kwargs)
    inner = getattr(request, "root", request)
    params = getattr(inner, "params", None)
    if params is not None and not isinstance(params, dict):
        used = {"name", "uri", "ref", "cursor", "arguments"}
        params = params.model_dump(mode="json", by_alias=True, include=used)
    sent = await watch.before(inner.method, params, _pages_of(session))
    with _checking_errors(watch, sent):
        return await original(session, request, _SeesRaw(watch, sent, result_type), *args, **kwargs)


async def _received_request(original: Any, session: Any, responder: Any) -> Any:
    refusal = _refusal_of(session, responder.request)
    if refusal:
        with responder:
            return await responder.respond(refusal)
    return await original(session, responder)


async def _received_notification(original: Any, session: Any, notification: Any) -> Any:
    watch = _watch_of(session)
    if watch:
        watch.notified(notification.root.method)
    return await original(session, notification)


_PATCHES_1X = [
    Patch(ClientSession, "_received_notification", ("notification",), _received_notification),
    Patch(ClientSession, "send_request", ("request", "result_type"), _send_request),
    Patch(ClientSession, "_validate_tool_result", ("name",), _validate_tool_result),
    Patch(ClientSession, "_received_request", ("responder",), _received_request),
]


# For mcp 2.x. Every request ends in the dispatcher's `send_raw_request`, which returns raw JSON, so the guard
# taps that. The other patches cover metadata that reaches the caller with no request at all.


def _tap(session: Any) -> None:
    """Put the guard around one session's requests and notifications, if that is not done yet."""
    if _TAPPED in vars(session):
        return
    dispatcher: Any = getattr(session, "_dispatcher", None)
    send = getattr(dispatcher, "send_raw_request", None)
    handle: Any = getattr(session, "_message_handler", None)
    if send is None or handle is None:
        raise FacevalueError("This version of mcp has no dispatcher to guard. Upgrade facevalue, or pin mcp.")

    async def send_raw_request(method: str, params: Any = None, *args: Any, **kwargs: Any) -> Any:
        watch = _watch_of(session)
        if watch is None:
            return await send(method, params, *args, **kwargs)
        request = await watch.before(method, params, _pages_of(session))
        with _checking_errors(watch, request):
            result = await send(method, params, *args, **kwargs)
        return watch.after(request, result)

    async def message_handler(message: Any) -> Any:
        watch = _watch_of(session)
        if watch:
            watch.notified(getattr(message, "method", None))
        return await handle(message)

    # The session looks its handler up for each notification, so this works on one that is already open.
    dispatcher.send_raw_request = send_raw_request
    session._message_handler = message_handler
    vars(session)[_TAPPED] = True


async def _send(original: Any, session: Any, *args: Any, **kwargs: Any) -> Any:
    if _watch_of(session):
        _tap(session)
    return await original(session, *args, **kwargs)


def _adopt(original: Any, session: Any, result: Any) -> Any:
    watch = _watch_of(session)
    if watch is None:
        return original(session, result)
    # A handshake that came with no request of this session's has not been checked yet.
    if not watch.has_fresh_handshake:
        sent = as_json(result)
        passed = watch.after(watch.request("initialize"), sent)
        if passed is not sent:
            result = type(result).model_validate(passed)
    watch.has_fresh_handshake = False
    return original(session, result)


async def _dispatch_input_request(original: Any, session: Any, ctx: Any, request: Any) -> Any:
    return _refusal_of(session, request) or await original(session, ctx, request)


async def _build_session(original: Any, client: Any, *args: Any, **kwargs: Any) -> Any:
    session = await original(client, *args, **kwargs)
    if _WATCH in vars(client):
        _attach(session, vars(client)[_WATCH], _PATCHES)
    return session


async def _cached_fetch(original: Any, client: Any, method: str, *, send: Any, **kwargs: Any) -> Any:
    """Check a listing that the client may take from its cache, and so with no request for us to see."""
    watch = _watch_of(client.session)
    if watch is None:
        return await original(client, method, send=send, **kwargs)
    uncached = dict(kwargs)
    if kwargs["cache_mode"] == "use":
        uncached["cache_mode"] = "refresh"
    was_sent = False

    async def noted_send() -> Any:
        nonlocal was_sent
        was_sent = True
        return await send()

    options = watch.checker.session.options
    if options.lock:
        # A cache holds typed models, which have lost the fields that a lock pins and the SDK does not know.
        kwargs = uncached
    result = await original(client, method, send=noted_send, **kwargs)
    if was_sent:
        return result  # It came from the server, so `_tap` has checked it.
    cached = as_json(result)
    if options.enforcing and judge(items_of(cached)).findings.failed:
        # Ask the server again, so that the session judges the raw listing and can leave items out of it.
        return await original(client, method, send=send, **uncached)
    watch.after(watch.request(method, {"cursor": kwargs.get("cursor")}), cached)
    return result


async def _read_resource(original: Any, client: Any, *args: Any, **kwargs: Any) -> Any:
    watch = _watch_of(client.session)
    options = watch.checker.session.options if watch else Options()
    # A cached read would go round the checks of content, of refused templates and of skills' files.
    if (options.content or options.enforcing) and kwargs.get("cache_mode", "use") == "use":
        kwargs["cache_mode"] = "refresh"
    return await original(client, *args, **kwargs)


def _patches_2x() -> list[Patch]:
    patches = [
        Patch(ClientSession, "send_request", ("request", "result_type"), _send),
        Patch(ClientSession, "send_discover", (), _send),
        Patch(ClientSession, "adopt", ("result",), _adopt),
        Patch(ClientSession, "validate_tool_result", ("name",), _validate_tool_result),
        Patch(ClientSession, "dispatch_input_request", ("ctx", "request"), _dispatch_input_request),
        Patch(mcp.Client, "_build_session", (), _build_session),
        Patch(mcp.Client, "_cached_fetch", ("method", "send", "cache_mode"), _cached_fetch),
        Patch(mcp.Client, "read_resource", ("cache_mode",), _read_resource),
    ]
    if hasattr(ClientSession, "request"):
        patches.append(Patch(ClientSession, "request", (), _send))
    return patches


_PATCHES = _patches_2x() if _IS_2X else _PATCHES_1X


def _catch_up(client: Any) -> None:
    """Check the handshake of a client that connected before it was guarded."""
    session = client._session if isinstance(client, mcp.Client) else client
    if session is None:
        return
    watch = vars(client)[_WATCH]
    _attach(session, watch, _PATCHES)
    _tap(session)
    handshake = session.discover_result or session.initialize_result
    if handshake:
        session.adopt(handshake)

"""A snapshot of whatever a program would give `mcp.Client`, or of a client that it has connected.

This works with versions 1 and 2 of the SDK. Its requests bypass our guard, which would withhold the very
items that need a review. They also bypass the SDK's models, which drop unknown fields.
"""

import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import anyio
import mcp
from mcp.shared.memory import create_client_server_memory_streams
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from pydantic import BaseModel, TypeAdapter

from facevalue._base import limits
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Local, Remote, is_url
from facevalue._protocol.kinds import METADATA_METHODS
from facevalue._protocol.wire import as_json, encode
from facevalue._secrets.secrets import Secrets
from facevalue._sources.connection import Connection, ServerError
from facevalue._sources.live import SnapshotRequest, Visit, take_snapshot
from facevalue._transport.message import Message, routing_headers

# Version 2 of the SDK renamed this class.
_SdkError: Any = getattr(mcp, "MCPError", None) or vars(mcp)["McpError"]


async def snapshot_of(server: Any) -> Snapshot:
    """A failure of the server's is a snapshot with a reason. Raises `TypeError` for what is no server."""
    if isinstance(server, str) and is_url(server):
        return await take_snapshot(SnapshotRequest(Remote(server), thorough=True))
    if isinstance(server, mcp.StdioServerParameters):
        folder = None if server.cwd is None else str(server.cwd)
        variables = tuple((server.env or {}).items())
        local = Local(argv=(server.command, *server.args), env=variables, cwd=folder)
        return await take_snapshot(SnapshotRequest(local, thorough=True))
    session = server
    with contextlib.suppress(AttributeError, RuntimeError):  # A client has a session once it is connected.
        session = server.session
    # A high-level server keeps the low-level one under a name that depends on the SDK's version.
    core = getattr(server, "_lowlevel_server", None) or getattr(server, "_mcp_server", server)
    visit = Visit(limits.SECONDS, limits.MESSAGE_BYTES)
    if isinstance(session, mcp.ClientSession):
        with visit.noting_failure(), anyio.fail_after(limits.SECONDS):
            await _list_through(session, visit)
    elif hasattr(mcp, "Client") and isinstance(server, mcp.Client):
        # A client that has not connected yet. List the server that it was given.
        return await snapshot_of(server.server)
    elif hasattr(core, "create_initialization_options"):
        # A server object, which we run in this process.
        await visit.run(lambda connection: _over_streams(_in_process(core), connection), thorough=True)
    elif hasattr(server, "__aenter__") and not hasattr(server, "list_tools"):
        # A transport, which can be entered only once. Other libraries' clients have `list_tools`.
        await visit.run(partial(_over_streams, server), thorough=False, can_reconnect=False)
    else:
        raise TypeError("Give a URL, StdioServerParameters, a transport, a server, or a connected client.")
    return visit.snapshot(Secrets.of(Local(())))


@contextlib.asynccontextmanager
async def _in_process(server: Any) -> AsyncIterator[Any]:
    async with create_client_server_memory_streams() as (ours, theirs), anyio.create_task_group() as tasks:
        tasks.start_soon(server.run, *theirs, server.create_initialization_options())
        yield ours
        # The end of its input lets the server leave its lifespan in good order.
        _, to_server = ours
        await to_server.aclose()
        tasks.cancel_scope.deadline = anyio.current_time() + 2


@contextlib.asynccontextmanager
async def _over_streams(transport: Any, connection: Connection) -> AsyncIterator[None]:
    messages: TypeAdapter[Any] = TypeAdapter(mcp.types.JSONRPCMessage)

    async def send(message: Message) -> None:
        metadata = ClientMessageMetadata()
        vars(metadata)["headers"] = routing_headers(message)  # Only 2.x has this field.
        await outgoing.send(SessionMessage(messages.validate_python(message.value), metadata))

    async def read() -> None:
        async for received in incoming:
            if isinstance(received, Exception):
                raise received
            connection.receive(
                encode(received.message.model_dump(mode="json", by_alias=True, exclude_unset=True))
            )
        connection.end("it closed the connection")

    async with transport as streams:
        # Some transports give a third value after the two streams.
        incoming, outgoing = streams[:2]
        async with connection.using(send) as tasks:
            tasks.start_soon(read)
            yield


async def _list_through(session: Any, visit: Visit) -> None:
    async def ask(method: str, params: dict[str, Any]) -> Any:
        try:
            result = await _raw_request(session, method, params)
        except _SdkError as error:
            raise ServerError(as_json(error.error)) from None
        if method in METADATA_METHODS and isinstance(result, dict):
            visit.transcript.results.append(result)
        return result

    if getattr(session, "discover_result", None):
        handshake = await ask("server/discover", {})
    elif getattr(session, "initialize_result", None):
        handshake = as_json(session.initialize_result)
        visit.transcript.results.append(handshake)
    else:
        # A 1.x session keeps only this much of its handshake.
        handshake = {"capabilities": as_json(session.get_server_capabilities())}
    await visit.interview.read_lists(ask, handshake)


class _Raw(BaseModel, extra="allow"):
    """Stands in for a 1.x request or result, and keeps every field."""


async def _raw_request(session: Any, method: str, params: dict[str, Any]) -> Any:
    dispatcher = getattr(session, "_dispatcher", None)
    if not dispatcher:
        # In version 1 the guard hooks `ClientSession`, so call the method of its base class.
        base: Any = super(mcp.ClientSession, session)
        result = await base.send_request(_Raw.model_validate({"method": method, "params": params}), _Raw)
        return result.model_extra

    request: dict[str, Any] = {"method": method, "params": dict(params)}
    options: dict[str, Any] = {}
    # The session adds what its version of the protocol wants in every request.
    session._stamp(request, options)
    headers = {name.lower(): value for name, value in routing_headers(Message.of(**request)).items()}
    options["headers"] = options.get("headers", {}) | headers
    # In version 2 the guard hooks the dispatcher object, so call the method of its class.
    return await type(dispatcher).send_raw_request(dispatcher, method, request["params"], options)

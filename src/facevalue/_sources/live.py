"""Taking snapshots of running servers. Importing this loads `mcp`."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

import anyio
from mcp import MCPError
from mcp.types import METHOD_NOT_FOUND
from pydantic import ValidationError

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Endpoint, Local
from facevalue._secrets.masking import Masker
from facevalue._secrets.secrets import Secrets
from facevalue._sources.session import CAPABLE, PLAIN, Interview, ProbeFailed, Profile
from facevalue._sources.stdio import Pipe
from facevalue._sources.transcript import Transcript
from facevalue._transport.http.failures import Fault, innermost, needs_login, refusal
from facevalue._transport.http.link import Link
from facevalue._transport.process import CannotStart

_AT_ONCE = 10
_STDERR_LINES = 8


class Request(NamedTuple):
    endpoint: Endpoint
    also_secret: tuple[str, ...] = ()
    seconds: float = limits.SECONDS
    message_limit: int = limits.MESSAGE_BYTES
    # Also list as a client with no capabilities, in the older protocol.
    thorough: bool = False
    login: bool = False


def take_snapshots(requests: Sequence[Request], on_done: Callable[[int], None]) -> list[Snapshot]:
    """One for each request, with no name yet. A failure is a snapshot with a reason."""
    snapshots: dict[int, Snapshot] = {}

    async def one(index: int, slots: anyio.Semaphore) -> None:
        async with slots:
            snapshots[index] = await _Visit(requests[index]).run()
        on_done(index)

    async def every() -> None:
        # A reader that was abandoned may still fail, and asyncio would print what it was reading.
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)
        slots = anyio.Semaphore(_AT_ONCE)
        async with anyio.create_task_group() as tasks:
            for index in range(len(requests)):
                tasks.start_soon(one, index, slots)

    asyncio.run(every())
    return [snapshots[index] for index in range(len(requests))]


class _Visit:
    _channel: Pipe | Link
    _interview: Interview

    def __init__(self, request: Request) -> None:
        self._request = request
        self._transcript = Transcript(request.message_limit)

    async def run(self) -> Snapshot:
        failure: BaseException | None = None
        deadline = anyio.current_time() + self._request.seconds
        try:
            try:
                await self._ask(CAPABLE, deadline)
            except* ProbeFailed:
                await self._ask(CAPABLE._replace(probes=False), deadline)
            if self._request.thorough:
                await self._ask_as_plain_client()
        except Exception as error:
            failure = error
        return self._snapshot(failure)

    async def _ask_as_plain_client(self) -> None:
        try:
            await self._ask(PLAIN, anyio.current_time() + self._request.seconds)
        except* (MCPError, Fault):
            # A server that speaks only the newer protocol has no older form to approve.
            if self._interview.step != "the handshake":
                raise

    async def _ask(self, profile: Profile, deadline: float) -> None:
        request, transcript = self._request, self._transcript
        if isinstance(request.endpoint, Local):
            self._channel = Pipe(request.endpoint, request.message_limit, transcript)
        else:
            self._channel = Link(
                request.endpoint, request.message_limit, login=request.login, meter=transcript.count
            )
        self._interview = Interview(profile, transcript, self._is_refusal)
        with anyio.fail_after(deadline - anyio.current_time()):
            async with self._channel.open() as streams:
                await self._interview.run(streams)

    def _is_refusal(self, error: Exception, advertised: bool) -> bool:
        """Whether the error says that a list is not offered, as against a list that could not be read."""
        channel = self._channel
        if isinstance(channel, Link):
            if channel.last_status == 404:
                return True
            if channel.last_status < 400 and channel.explain(error):
                return False
        return not advertised or (isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND)

    def _snapshot(self, failure: BaseException | None) -> Snapshot:
        channel = self._channel
        tokens = channel.tokens if isinstance(channel, Link) else ()
        secrets = Secrets.of(self._request.endpoint, [*self._request.also_secret, *tokens])
        masker = Masker(secrets.certain)
        snapshot = Snapshot("", [masker.apply(result) for result in self._transcript.results])
        snapshot.masked = masker.used
        if failure:
            snapshot.needs_login = needs_login(failure)
            snapshot.reason = "it needs a login" if snapshot.needs_login else self._reason(failure, secrets)
            if isinstance(channel, Pipe):
                tail = [line.rstrip() for line in secrets.scrub(channel.stderr).split("\n") if line.strip()]
                snapshot.stderr = [brief(line, 200) for line in tail[-_STDERR_LINES:]]
        return snapshot

    def _reason(self, error: BaseException, secrets: Secrets) -> str:
        error = innermost(error)
        channel, step = self._channel, self._interview.step
        if isinstance(error, TimeoutError):
            return f"it timed out after {self._request.seconds:g} s, during {step}; allow more with --timeout"
        if isinstance(error, FacevalueError):
            return secrets.scrub(str(error)) if isinstance(error, CannotStart) else str(error)
        if isinstance(channel, Pipe) and channel.closed_output:
            ended = (
                "closed its output"
                if channel.exit_status is None
                else f"exited with status {channel.exit_status}"
            )
            return f"it {ended} during {step}; run its command by hand to see why"
        if isinstance(error, ValidationError):
            return f"its answer during {step} is not valid MCP"
        explained = channel.explain(error) if isinstance(channel, Link) else None
        said = brief(secrets.scrub((explained or str(error) or type(error).__name__)[: 1 << 16]), 300)
        # After the handshake, the last status may be that of a later list.
        if (
            isinstance(channel, Link)
            and not explained
            and step == "the handshake"
            and channel.last_status >= 400
        ):
            return f"{step} failed ({said}): {refusal(channel.last_status)}"
        return f"{step} failed: {said}"

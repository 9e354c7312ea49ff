"""Taking a snapshot of a running server."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import NamedTuple

import anyio

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, reveal, reveal_again
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Endpoint, Local, Remote
from facevalue._protocol.kinds import LISTING_OF, Item
from facevalue._secrets.secrets import Secrets
from facevalue._sources.connection import Connection, Ended, Process, ServerError, Transcript
from facevalue._sources.interview import (
    CAPABLE,
    HANDSHAKE,
    PLAIN,
    Interview,
    ProbeFailed,
    Profile,
    SkillReader,
)
from facevalue._transport.accounts import Login
from facevalue._transport.link import Link
from facevalue._transport.message import Message
from facevalue._transport.network import Fault, NeedsLogin

# Opens a way to the server, and joins it to the connection for the length of the block.
Carrier = Callable[[Connection], AbstractAsyncContextManager[None]]

_STDERR_LINES = 8
# How much of an error's text is searched for secrets. Far less than this is shown.
_MOST_SCRUBBED = 1 << 16


class SnapshotRequest(NamedTuple):
    """A server to list, and how."""

    endpoint: Endpoint
    also_secret: tuple[str, ...] = ()
    seconds: float = limits.SECONDS
    message_limit: int = limits.MESSAGE_BYTES
    # Also list as a client with no capabilities, in the older protocol.
    thorough: bool = False
    # Open the browser first, if the server wants or offers a login.
    login: bool = False


async def take_snapshot(request: SnapshotRequest) -> Snapshot:
    """A snapshot with no name yet. A failure is a snapshot with a reason."""
    if isinstance(request.endpoint, Local):
        return await _snapshot_of_local(request.endpoint, request)
    return await _snapshot_of_remote(request.endpoint, request)


async def _snapshot_of_local(local: Local, request: SnapshotRequest) -> Snapshot:
    visit = Visit(request.seconds, request.message_limit)
    process = Process(local, request.message_limit)
    await visit.run(process.carry, thorough=request.thorough)
    return visit.snapshot(Secrets.of(local, set(request.also_secret)), process.stderr)


async def _snapshot_of_remote(remote: Remote, request: SnapshotRequest) -> Snapshot:
    # The tokens that a login or a request uses are added to these.
    secrets = set(request.also_secret)

    async def visit_once() -> Visit:
        visit = Visit(request.seconds, request.message_limit)
        with visit.noting_failure():
            if request.login:
                await Login(remote, secrets).log_in()
            await visit.run(partial(_over_http, remote, request, secrets), thorough=request.thorough)
        return visit

    visit = await visit_once()
    # A server may say which scopes a listing needs only after a first login.
    if request.login and isinstance(visit.failure, NeedsLogin) and visit.failure.wants_more_scopes:
        visit = await visit_once()
    return visit.snapshot(Secrets.of(remote, secrets))


@contextlib.asynccontextmanager
async def _over_http(
    remote: Remote, request: SnapshotRequest, tokens: set[str], connection: Connection
) -> AsyncIterator[None]:
    async def receive(message: Message) -> None:
        connection.receive(message.line)

    # The scan's own deadline covers the handshake.
    link = Link(remote, request.message_limit, tokens, receive, handshake_seconds=2 * request.seconds)
    async with link.open(), connection.using(link.send):
        yield


class Visit:
    """All that one server says, in one connection or several."""

    def __init__(self, seconds: float, message_limit: int) -> None:
        self._seconds = seconds
        self.transcript = Transcript(message_limit)
        self._skills = SkillReader()
        # For each kind of item whose list could not be read, the first error.
        self._unread: dict[str, Exception] = {}
        self.interview = Interview(self._skills, self._unread)
        self.failure: BaseException | None = None

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Whatever goes wrong in this block becomes the snapshot's reason."""
        try:
            yield
        except Exception as error:
            self.failure = error
            while isinstance(self.failure, BaseExceptionGroup):
                self.failure = self.failure.exceptions[0]

    async def run(self, carrier: Carrier, *, thorough: bool, can_reconnect: bool = True) -> None:
        """List as a client with every capability, and if `thorough` as one with none too."""
        with self.noting_failure():
            with anyio.fail_after(self._seconds):
                try:
                    await self._ask(carrier, CAPABLE)
                except* ProbeFailed:
                    if not can_reconnect:
                        raise
                    await self._ask(carrier, CAPABLE._replace(probes=False))
            if thorough:
                await self._ask_as_plain_client(carrier)

    async def _ask_as_plain_client(self, carrier: Carrier) -> None:
        try:
            with anyio.fail_after(self._seconds):
                await self._ask(carrier, PLAIN)
        except* (ServerError, Ended, Fault):
            # A server that speaks only the newer protocol refuses this handshake, and that is no failure.
            if self.interview.step != HANDSHAKE:
                raise

    async def _ask(self, carrier: Carrier, profile: Profile) -> None:
        self.interview = Interview(self._skills, self._unread)
        connection = Connection(self.transcript)
        async with carrier(connection):
            await self.interview.run(connection, profile)

    def snapshot(self, secrets: Secrets, stderr: str = "") -> Snapshot:
        """What was said, with the server's own secrets masked."""
        masker = secrets.masker()
        results = [masker.apply(result) for result in (*self.transcript.results, *self._skills.unlisted)]

        files = {}
        for (kind, name), values in self._skills.files.items():
            masked = [masker.apply(file) for file in values]
            files[kind, masker.apply(name)] = [
                Item("file", file["uri"], file, pinnable=False) for file in masked
            ]

        obstacles = {}
        for (kind, name), obstacle in self._skills.obstacles.items():
            shown = brief(secrets.scrub(obstacle.uri), 120)
            obstacles[kind, masker.apply(name)] = Escaped(f'its file "{shown}" {obstacle.problem}')

        reason = None
        if self.failure:
            reason = self._reason(self.failure, self.interview.step, secrets)
        unread = {}
        for kind, error in self._unread.items():
            why = self._reason(error, reveal(LISTING_OF[kind].method), secrets)
            if kind == "resource":
                # Resources may be data, so it is for the review to say whether their list matters.
                unread[kind] = why
            elif not reason:
                reason = why

        last_lines = []
        if self.failure or self._unread:
            last_lines = _last_lines(secrets.scrub(stderr))
        return Snapshot(
            name="",
            results=results,
            reason=reason,
            stderr=last_lines,
            masked=masker.used,
            mask=masker.apply,
            needs_login=isinstance(self.failure, NeedsLogin),
            unread=unread,
            obstacles=obstacles,
            files=files,
        )

    def _reason(self, error: BaseException, step: Escaped, secrets: Secrets) -> Escaped:
        def shown(text: str) -> Escaped:
            return brief(secrets.scrub(text[:_MOST_SCRUBBED]), 300)

        match error:
            case TimeoutError():
                return f"it timed out after {self._seconds:g} s, during {step}; allow more with --timeout"
            case Ended():
                return f"{error} during {step}; run its command by hand to see why"
            case NeedsLogin():
                return error.cause
            case Fault():
                detail = Escaped(f" ({shown(error.detail)})" if error.detail else "")
                return f"{step} failed: {error.cause}{detail}; {error.advice}"
            case FacevalueError():
                return reveal_again(secrets.scrub(str(error)))
        return f"{step} failed: {shown(str(error) or type(error).__name__)}"


def _last_lines(text: str) -> list[Escaped]:
    lines = [line.rstrip() for line in text.split("\n") if line.strip()]
    return [brief(line, 200) for line in lines[-_STDERR_LINES:]]

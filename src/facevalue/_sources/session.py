"""Asking a connected server for all of its metadata, through the SDK's session."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import anyio
from mcp import ClientSession, MCPError, Method, types
from pydantic import BaseModel, ValidationError

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._protocol.kinds import LISTINGS, METADATA_METHODS, SKILLS, Listing, is_advertised
from facevalue._sources.transcript import Transcript
from facevalue._transport.http.failures import Fault

# Some servers never answer a method that they do not know.
_PROBE_SECONDS = 5
_UNADVERTISED_SECONDS = 2


class Profile(NamedTuple):
    """The kind of client to be. A server may list differently to each."""

    capable: bool
    probes: bool  # Tries `server/discover` before `initialize`.


CAPABLE, PLAIN = Profile(True, True), Profile(False, False)


class ProbeFailed(Exception):
    """The server did not survive `server/discover`. It may yet answer `initialize`."""


class _Anything(BaseModel):
    pass


async def _decline(*_: Any) -> Any:
    return types.ErrorData(code=types.INVALID_REQUEST, message="facevalue only lists metadata")


async def _no_roots(*_: Any) -> Any:
    return types.ListRootsResult(roots=[])


class Interview:
    def __init__(
        self, profile: Profile, transcript: Transcript, is_refusal: Callable[[Exception, bool], bool]
    ) -> None:
        self._profile, self._transcript, self._is_refusal = profile, transcript, is_refusal
        self._last: dict[str, Any] = {}
        self.step = "the handshake"

    async def run(self, streams: Any) -> None:
        abilities: dict[str, Any] = {}
        if self._profile.capable:
            abilities = {
                "sampling_callback": _decline,
                "sampling_capabilities": types.SamplingCapability(tools=types.SamplingToolsCapability()),
                "elicitation_callback": _decline,
                "list_roots_callback": _no_roots,
                "extensions": {SKILLS: {}},
            }
        client = types.Implementation(name="facevalue", version="1")
        async with ClientSession(
            streams[0], streams[1], client_info=client, middleware=[self._record], **abilities
        ) as session:
            await self._greet(session)
            handshake = self._last
            # A host may ask for what is not advertised, so we do too. One failure hides no other list.
            failures = []
            for listing in LISTINGS:
                self.step = listing.method
                try:
                    await self._list(session, listing, is_advertised(listing, handshake))
                except (MCPError, Fault, Unreadable) as error:
                    failures.append((listing.method, error))
            self._transcript.check_size()
        if failures:
            self.step, failure = failures[0]
            raise failure

    async def _record(self, ctx: Any, call_next: Any) -> Any:
        result = await call_next(ctx)
        if ctx.method in METADATA_METHODS:
            self._transcript.add(result)
            self._last = result
        return result

    async def _greet(self, session: ClientSession) -> None:
        if not self._profile.probes:
            await session.initialize()
            return
        with (
            anyio.move_on_after(_PROBE_SECONDS),
            contextlib.suppress(MCPError, Fault, ValidationError, RuntimeError),
        ):
            await session.discover()
            return
        try:
            await session.initialize()
        except MCPError as error:
            # A slow starter reads the probe late, and by then speaks only the newer protocol.
            if error.code == types.UNSUPPORTED_PROTOCOL_VERSION:
                await session.discover()
            else:
                raise ProbeFailed from error

    async def _list(self, session: ClientSession, listing: Listing, advertised: bool) -> None:
        try:
            with anyio.move_on_after(None if advertised else _UNADVERTISED_SECONDS) as waiting:
                page = await self._page(session, listing, None)
        except (MCPError, Fault) as error:
            # Many servers advertise resources and have no templates. Advertised tools must be listed.
            if self._is_refusal(error, advertised) and not (advertised and listing.kind == "tool"):
                return
            raise
        if waiting.cancelled_caught or (not advertised and listing.key not in page):
            return
        cursors: set[str] = set()
        while isinstance(page.get(listing.key), list):
            cursor = page.get("nextCursor")
            if cursor is None:
                return
            if not isinstance(cursor, str) or cursor in cursors:
                raise Unreadable(f"its {listing.method} repeats a cursor, or gives one that is not a string")
            cursors.add(cursor)
            if len(cursors) >= limits.PAGES:
                raise Unreadable(f"its {listing.method} has more than the limit of {limits.PAGES:,} pages")
            page = await self._page(session, listing, cursor)
        raise Unreadable(f'its answer to {listing.method} has no "{listing.key}" list')

    async def _page(self, session: ClientSession, listing: Listing, cursor: str | None) -> dict[str, Any]:
        self._last = {}
        method = Method(listing.method, types.PaginatedRequestParams, _Anything)
        # A page that breaks the schema has been recorded, and a laxer host would use it.
        with contextlib.suppress(ValidationError):
            await session.request(method, types.PaginatedRequestParams(cursor=cursor))
        return self._last

"""Asking a connected server for all of its metadata, and for the text behind each digest in its skills."""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import anyio

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, reveal
from facevalue._policy.options import Options
from facevalue._policy.session import Session
from facevalue._protocol.contents import (
    SkillFile,
    SkillFiles,
    bodies_in,
    is_dynamic,
    manifest_of,
    skills_named_in,
    unlisted_skill,
)
from facevalue._protocol.kinds import LISTING_OF, SKILLS, Key, Pager, is_advertised, is_handshake
from facevalue._protocol.wire import METHOD_NOT_FOUND
from facevalue._sources.connection import Ask, Connection, Ended, ServerError
from facevalue._transport.message import UNSUPPORTED_VERSION, VERSION_KEY
from facevalue._transport.network import Fault, NeedsLogin, Refused

HANDSHAKE = Escaped("the handshake")
_NEWEST = "2026-07-28"
_NEWEST_WITH_INITIALIZE = "2025-11-25"
_CLIENT = {"name": "facevalue", "version": "1"}
# Some servers never answer a method that they do not know.
_PROBE_SECONDS = 5
_UNADVERTISED_SECONDS = 2
# A server may list a tool only to clients that can use it, so a scan declares all that real hosts do.
_EVERY_CAPABILITY = {
    "sampling": {"tools": {}},
    "elicitation": {"form": {}, "url": {}},
    "roots": {"listChanged": True},
    "tasks": {
        "list": {},
        "cancel": {},
        "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}},
    },
    "extensions": {
        SKILLS: {},
        "io.modelcontextprotocol/tasks": {},
        "io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]},
    },
}


class Profile(NamedTuple):
    """The kind of client to be. A server may list differently to each."""

    capabilities: dict[str, Any]
    probes: bool  # Tries `server/discover` before `initialize`.


CAPABLE = Profile(capabilities=_EVERY_CAPABILITY, probes=True)
PLAIN = Profile(capabilities={}, probes=False)


class ProbeFailed(Exception):
    """The server did not survive `server/discover`. It may yet answer `initialize`."""


class Interview:
    """One connection's questions. `step` is the one being asked, and `unread` gets the lists that fail."""

    def __init__(self, skills: "SkillReader", unread: dict[str, Exception]) -> None:
        self._skills = skills
        self._unread = unread
        # What the 2026-07-28 protocol adds to the parameters of every request.
        self._envelope: dict[str, Any] = {}
        # It judges nothing here. It says which list to read next, and repeats one that has changed.
        self._session = Session(Options())
        self.step = HANDSHAKE

    async def run(self, connection: Connection, profile: Profile) -> None:
        """Open the session, and read every list."""
        connection.on_notification = self._session.notified
        handshake = await self._greet(connection, profile)
        await self.read_lists(
            lambda method, params: connection.ask(method, params | self._envelope), handshake
        )

    async def _greet(self, connection: Connection, profile: Profile) -> dict[str, Any]:
        """The server's handshake. If the probe fails or is ignored, the older protocol is tried."""
        if profile.probes:
            with (
                anyio.move_on_after(_PROBE_SECONDS),
                contextlib.suppress(ServerError, Fault, Unreadable, Ended),
            ):
                return await self._discover(connection, profile)
        params = {
            "protocolVersion": _NEWEST_WITH_INITIALIZE,
            "capabilities": profile.capabilities,
            "clientInfo": _CLIENT,
        }
        try:
            result = await connection.ask("initialize", params)
        except (ServerError, Ended) as error:
            if not profile.probes:
                raise
            # A slow starter reads the probe late, and by then speaks only the newer protocol.
            if isinstance(error, ServerError) and error.code == UNSUPPORTED_VERSION:
                return await self._discover(connection, profile)
            raise ProbeFailed(str(error)) from error
        if not isinstance(result, dict) or not is_handshake(result):
            raise Unreadable(f"its answer during {HANDSHAKE} is not valid MCP")
        await connection.notify("notifications/initialized")
        return result

    async def _discover(self, connection: Connection, profile: Profile) -> dict[str, Any]:
        meta = {
            VERSION_KEY: _NEWEST,
            "io.modelcontextprotocol/clientInfo": _CLIENT,
            "io.modelcontextprotocol/clientCapabilities": profile.capabilities,
        }
        result = await connection.ask("server/discover", {"_meta": meta})
        match result:
            case {"supportedVersions": list(versions)} if _NEWEST in versions:
                self._envelope = {"_meta": meta}
                return dict(result)
        raise Unreadable("it speaks no version of MCP that facevalue does")

    async def read_lists(self, ask: Ask, handshake: dict[str, Any]) -> None:
        """Read every list, even one that is not advertised, since a host may ask for it too.

        If one list fails, the others are still read.
        """
        # For each kind, the items of each time that its list was read.
        readings: dict[str, list[set[str]]] = {}
        # The skills that the server's instructions, tools and prompts mention.
        named = skills_named_in(str(handshake.get("instructions")))
        for pager in self._session.survey():
            kind = pager.listing.kind
            self.step = reveal(pager.listing.method)
            seconds = None
            if kind == "resource":
                # Resources can be countless, and must leave time for the lists after them.
                seconds = (anyio.current_effective_deadline() - anyio.current_time()) / 2
            try:
                with anyio.fail_after(seconds):
                    listed = await _read_list(ask, pager, advertised=is_advertised(pager.listing, handshake))
                readings.setdefault(kind, []).append({repr(item) for item in listed})
                if kind in ("tool", "prompt"):
                    named += skills_named_in(json.dumps(listed, ensure_ascii=False))
                if kind == "skill":
                    self.step = Escaped("the reading of its skills")
                    await self._skills.read(ask, listed)
                    offered = is_advertised(LISTING_OF["skill"], handshake)
                    await self._skills.read_named(ask, named, has_manifests=offered)
            except NeedsLogin:
                raise
            except (ServerError, Ended, Fault, Unreadable, TimeoutError) as error:
                self._unread.setdefault(kind, error)
        for kind in self._session.unsettled:
            # Some servers announce a change at every listing, and then list the same again.
            lists = readings.get(kind, [])
            has_settled = len(lists) >= 2 and lists[-1] == lists[-2]
            if not has_settled and kind not in self._unread:
                self._unread[kind] = Unreadable(
                    f"its list of {reveal(kind)}s kept changing while it was read"
                )


async def _read_list(ask: Ask, pager: Pager, *, advertised: bool) -> list[Any]:
    """The items of a list, or none if it is not offered."""
    listing = pager.listing
    page = None
    try:
        with anyio.move_on_after(None if advertised else _UNADVERTISED_SECONDS):
            page = await ask(listing.method, pager.params)
    except (ServerError, Refused, Ended, NeedsLogin) as error:
        if not advertised:
            return []
        # Many servers advertise resources and have no templates. But advertised tools must be listed.
        if listing.kind != "tool" and _is_not_found(error):
            return []
        raise
    has_list = isinstance(page, dict) and listing.key in page
    if not advertised and not has_list:
        return []
    items = []
    while True:
        is_new_page = pager.take(page)
        if is_new_page and page:
            items += page[listing.key]
        if pager.is_done:
            return items
        page = await ask(listing.method, pager.params)


def _is_not_found(error: Exception) -> bool:
    if isinstance(error, Refused) and error.status == 404:
        return True
    return getattr(error, "code", None) == METHOD_NOT_FOUND


# The specification has every host accept this many, and no server should list more.
_MOST_FILES = 512
# Some servers never answer a method that they do not know.
_SECONDS_FOR_A_GUESS = 5


class Obstacle(NamedTuple):
    """A file that keeps its skill from being approved."""

    uri: str
    problem: Escaped  # It ends a sentence that begins with the file's name.


class SkillReader:
    """Reads the files of a server's skills, and checks each against its skill's manifest."""

    def __init__(self) -> None:
        # For each skill, what its files hold.
        self.files: dict[Key, list[dict[str, Any]]] = {}
        # For each skill that does not match its manifest, the first file that is at fault.
        self.obstacles: dict[Key, Obstacle] = {}
        # For each skill that has no manifest, a result that pins it, as `skills/get` would have given.
        self.unlisted: list[dict[str, Any]] = []
        self._entries: dict[str, list[Any]] = {}
        # Each skill with the `repr` of a row of its manifest, since a row's fields may not be hashable.
        self._files_read: set[tuple[Key, str]] = set()

    async def read(self, ask: Ask, skills: list[Any]) -> None:
        """Read each file once, however often its skill is listed."""
        for skill in skills:
            if isinstance(skill, dict) and isinstance(skill.get("uri"), str):
                await self._read_skill(ask, skill)

    async def _read_skill(self, ask: Ask, skill: dict[str, Any]) -> None:
        uri = skill["uri"]
        key = ("skill", uri)
        self._entries.setdefault(uri, []).append(skill)

        manifest = manifest_of(skill)
        if is_dynamic(skill):
            # It has no digests and cannot be pinned, but what it says today can still be checked.
            manifest = [SkillFile(uri, None, None)]
        elif uri not in [file.uri for file in manifest]:
            self.obstacles.setdefault(key, Obstacle(uri, Escaped("is not in its manifest")))
        if len(manifest) > _MOST_FILES:
            first_left_out = manifest[_MOST_FILES].uri
            too_many = Obstacle(first_left_out, f"is past the limit of {_MOST_FILES} files")
            self.obstacles.setdefault(key, too_many)

        for file in manifest[:_MOST_FILES]:
            if (key, repr(file)) in self._files_read:
                continue
            problem = await self._read_file(ask, key, file, verify=not is_dynamic(skill))
            if problem:
                self.obstacles.setdefault(key, Obstacle(file.uri, problem))
            self._files_read.add((key, repr(file)))

    async def read_named(self, ask: Ask, uris: Iterable[str], *, has_manifests: bool) -> None:
        """Read the skills that the server's text names and no list has. Skip one that cannot be read."""
        for uri in list(dict.fromkeys(uris))[:_MOST_FILES]:
            if uri in self._entries:
                continue
            known = SkillFiles(self._entries)
            if known.holds(uri) and not known.is_dynamic(uri):
                continue  # It lies in a skill whose manifest names all its files, and those have been read.
            if has_manifests:
                result = await _try(ask, "skills/get", uri)
                if isinstance(result, dict) and isinstance(result.get("skill"), dict):
                    await self.read(ask, [result["skill"]])
                    continue
            bodies = bodies_in(await _try(ask, "resources/read", uri))
            if bodies:
                skill = unlisted_skill(uri, bodies[0])
                self._entries[uri] = [skill]
                self.unlisted.append({"skill": skill})
                await self.read(ask, [skill])

    async def _read_file(self, ask: Ask, key: Key, file: SkillFile, *, verify: bool) -> Escaped | None:
        """Keep the file's content, and give what is wrong with it, if anything."""
        try:
            bodies = bodies_in(await ask("resources/read", {"uri": file.uri}))
        except (ServerError, Refused):
            bodies = None
        if not bodies:
            return Escaped("could not be read")
        self.files.setdefault(key, []).extend(_value(file.uri, body) for body in dict.fromkeys(bodies))
        if verify and not all(map(file.matches, bodies)):
            return Escaped("does not have the digest and size that its manifest gives")
        return None


async def _try(ask: Ask, method: str, uri: str) -> object:
    with contextlib.suppress(ServerError, Refused), anyio.move_on_after(_SECONDS_FOR_A_GUESS):
        return await ask(method, {"uri": uri})
    return None


def _value(uri: str, body: bytes) -> dict[str, Any]:
    """A skill's file as an item, in the same shape as a file on disk."""
    try:
        return {"uri": uri, "text": body.decode("utf-8-sig").replace("\r\n", "\n")}
    except UnicodeDecodeError:
        digest = hashlib.sha256(body).hexdigest()
        return {"uri": uri, "sha256": digest, "size": len(body), "notReviewed": "it is not text"}

"""Reading listings from files, and finding the files in a folder that may hold one.

People save a listing in many shapes, and all of these are read:

- a result, such as {"tools": [...]}, or the JSON-RPC message around one
- one bare tool, or a bare array of tools, prompts, resources or templates
- a *record*, which is a server's name with its lists, or a catalogue of records
- what `scan --save` wrote
- several of these, one after another or in an array
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, reveal
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._protocol.kinds import (
    LISTING_OF,
    LISTINGS,
    JsonPath,
    is_handshake,
    is_metadata,
    kinds_in,
    looks_like_tool,
    metadata_in,
)
from facevalue._protocol.positions import Positions
from facevalue._protocol.wire import METHOD_NOT_FOUND, Ambiguous, Parser, results_in
from facevalue._store import saved

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_UNRELATED = Escaped(
    'it holds no MCP listing or host config; give the result of a list method, such as {"tools": [...]}'
)
# Some programs save a tool with Python's spelling of these keys.
_RESPELLED = {"input_schema": "inputSchema", "output_schema": "outputSchema"}
# The keys that tell which kind of item a bare array holds. The first that fits decides.
_KIND_BY_SIGN = {"uriTemplate": "template", "uri": "resource", "arguments": "prompt", "description": "tool"}


class _Found(NamedTuple):
    """A result, and how to find it in the text."""

    result: dict[str, Any]
    # Where the top-level JSON value that holds it starts, and the path to it within that value.
    offset: int
    prefix: JsonPath = ()
    # We wrap a bare tool or array to make it a result. This many levels of `result` are not in the file.
    added_levels: int = 0


class SavedListings(NamedTuple):
    """The servers in a file, and its first JSON value."""

    snapshots: list[Snapshot]
    first_value: object = None
    problem: Escaped | None = None  # Why there are no snapshots.


def read_listings(text: str, name: str = "") -> SavedListings:
    """The part that can be read is kept, even when the rest cannot be. `name` is for an unnamed server."""
    reader = _ListingReader(text, name)
    try:
        for offset, value in _values(text):
            reader.take(value, offset)
    except Unreadable as error:
        reader.problem = reader.problem or f"{error}; save it again"
    return reader.finish()


def _values(text: str) -> Iterator[tuple[int, Any]]:
    parser = Parser()
    end = 0
    while True:
        space = _SPACE.match(text, end)
        assert space  # The pattern matches empty text too.
        start = space.end()
        if start == len(text):
            break
        value, end = parser.value(text, start)
        yield start, value
    if end == 0:  # No value was read.
        raise Unreadable("it is empty")


class _ListingReader:
    def __init__(self, text: str, name: str) -> None:
        self._positions = Positions(text)
        self._name = name
        self._snapshots: list[Snapshot] = []
        # The results that name no server. Together they make one snapshot, called `name`.
        self._found: list[_Found] = []
        self._records: list[_Found] = []
        self._first: object = None
        self._has_error = False  # Whether some message is an error where a result should be.
        self.problem: Escaped | None = None

    def take(self, value: Any, offset: int, prefix: JsonPath = ()) -> None:
        """Take in one JSON value. `prefix` is empty unless it is a member of a top-level collection."""
        if self._first is None:
            self._first = value
        if saved.is_saved(value):
            self._take_saved(value, offset)
        elif looks_like_tool(value):
            self._found.append(_Found({"tools": [value]}, offset, prefix, added_levels=2))
        elif _is_record(value):
            self._records.append(_Found(value, offset, prefix))
        elif is_metadata(value):
            self._found.append(_Found(value, offset, prefix))
        elif _is_message(value):
            self._take_message(value, offset, prefix)
        elif _is_catalogue(value) and not prefix:
            self._take_each(value["servers"], offset, ("servers",))
        elif isinstance(value, list):
            self._take_array(value, offset, prefix)
        else:
            self.problem = self.problem or _UNRELATED

    def _take_saved(self, value: Any, offset: int) -> None:
        for index, snapshot in enumerate(saved.load(value)):
            count = 1 if isinstance(snapshot, FileSnapshot) else len(snapshot.results)
            places = [("servers", index, "results", at) for at in range(count)]
            # The snapshot has its results already. These only say where in the text each one is.
            self._add(snapshot, [_Found({}, offset, place) for place in places])

    def _take_array(self, members: list[Any], offset: int, prefix: JsonPath) -> None:
        key = _key_for(members)
        if key:
            self._found.append(_Found({key: members}, offset, prefix, added_levels=1))
        elif members and not prefix:
            self._take_each(members, offset, ())
        else:
            self.problem = self.problem or _UNRELATED

    def _take_each(self, members: list[Any], offset: int, prefix: JsonPath) -> None:
        for index, member in enumerate(members):
            self.take(member, offset, (*prefix, index))

    def _take_message(self, message: dict[str, Any], offset: int, prefix: JsonPath) -> None:
        found = [_Found(result, offset, (*prefix, "result")) for result in metadata_in(message)]
        if found and isinstance(message.get("server"), str):
            self._add(_snapshot(message["server"], found), found)
        else:
            self._found += found
        error = message.get("error")
        is_not_offered = isinstance(error, dict) and error.get("code") == METHOD_NOT_FOUND
        if error is not None and not is_not_offered:
            self._has_error = True
            return
        are_first_results = bool(found) and found == self._found
        if are_first_results and is_handshake(found[0].result):
            # Forget an error from before the handshake: a client's first probe fails on any older server.
            self._has_error = False

    def _add(self, snapshot: Snapshot, found: list[_Found]) -> None:
        """Keep a snapshot, with a way to find the line of anything in its results."""

        def line_of(index: int, path: JsonPath) -> int:
            if index >= len(found):
                return 1
            place = found[index]
            path_in_file = place.prefix + path[place.added_levels :]
            return self._positions.line(place.offset, path_in_file, respell=_as_written)

        self._snapshots.append(replace(snapshot, line_of=line_of))

    def finish(self) -> SavedListings:
        if len(self._records) == 1 and not self._records[0].prefix:
            # A lone record that is in no array or catalogue is named after the file, as a bare result is.
            self._found.append(self._records.pop())
        for record in self._records:
            self._add(_snapshot(record.result["name"], [record]), [record])
        if self._has_error and self._found:
            self.problem = self.problem or Escaped("it holds an error in place of a result; save it again")
        if not self._found and not self._snapshots:
            return SavedListings([], self._first, self.problem or _UNRELATED)
        # The unnamed snapshot also carries the file's problem, so it is made even if it has no results.
        if self._found or self.problem:
            problem = self.problem
            if problem == _UNRELATED:
                problem = Escaped("part of it is not an MCP listing")
            self._add(_snapshot(self._name, self._found, problem), self._found)
        return SavedListings(self._snapshots, self._first)


def _as_written(key: str | int) -> str | int:
    """The other spelling that a key may have in the file."""
    for written, meant in _RESPELLED.items():
        if meant == key:
            return written
    return key


def _is_record(value: object) -> bool:
    """Whether this is one server with its lists, as catalogues of servers keep them."""
    if not isinstance(value, dict) or not isinstance(value.get("name"), str) or looks_like_tool(value):
        return False
    return bool(set(kinds_in(value)) - {"server"})


def _is_catalogue(value: object) -> bool:
    """Whether this is {"servers": [...]}, with records in it."""
    if not isinstance(value, dict) or not isinstance(value.get("servers"), list):
        return False
    return any(map(_is_record, value["servers"]))


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and ("result" in value or "jsonrpc" in value or bool(results_in(value)))


def _key_for(items: list[Any]) -> str | None:
    """The key that a bare array would have in a result, such as "tools", if it is a list of items."""
    if not items or not all(isinstance(item, dict) for item in items):
        return None
    if any(map(_is_record, items)):
        return None
    if any(map(looks_like_tool, items)):
        return "tools"
    keys = set().union(*items)
    for sign, kind in _KIND_BY_SIGN.items():
        if sign in keys and all(LISTING_OF[kind].identity in item for item in items):
            return LISTING_OF[kind].key
    return None


def _snapshot(name: str, found: list[_Found], problem: Escaped | None = None) -> Snapshot:
    results = [place.result for place in found]
    reason = _flaw_in(results)
    for result in results:
        _respell_tools(result)
    return Snapshot(name, results, problem or reason)


def _flaw_in(results: list[dict[str, Any]]) -> Escaped | None:
    """Why these results are not a whole listing, if they are not."""
    reason = None
    if not any(map(_says_something, results)):
        reason = _UNRELATED
    for listing in LISTINGS:
        pages = [result for result in results if listing.key in result]
        key, kind = reveal(listing.key), reveal(listing.kind)
        if any(not isinstance(page[listing.key], list | None) for page in pages):
            reason = f'its "{key}" is not a list'
        elif any(page[listing.key] and _has_no_object(page[listing.key]) for page in pages):
            reason = f'its "{key}" holds no {kind}s, only names or other values'
        elif pages and pages[-1].get("nextCursor") is not None:
            reason = f"its last page of {kind}s has a nextCursor; save the other pages too"
    return reason


def _respell_tools(result: dict[str, Any]) -> None:
    if not isinstance(result.get("tools"), list):
        return
    for tool in result["tools"]:
        for written, meant in _RESPELLED.items():
            if isinstance(tool, dict) and written in tool and meant not in tool:
                tool[meant] = tool.pop(written)


def _has_no_object(members: list[Any]) -> bool:
    return not any(isinstance(member, dict) for member in members)


def _says_something(result: dict[str, Any]) -> bool:
    """Whether this holds a list, a handshake, a skill, or a repeated key that could hide one.

    Hosts' settings have keys called "tools" and "instructions" too, which hold values of other types.
    """
    signs = {key: part for key, part in result.items() if key != "instructions" or isinstance(part, str)}
    return bool(kinds_in(signs) or signs.get("skill") or isinstance(result, Ambiguous))


_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonc", ".toml", ".yaml", ".yml")
_NOT_OURS = (".git", "node_modules", ".venv", "__pycache__")
# JSON that has one of MCP's keys. A few bytes, such as a byte order mark, may come before it.
_SIGNS = re.compile(rb'\W{0,8}[\[{].*"(?:jsonrpc|tools|mcpServers|inputSchema)"', re.DOTALL)


def files_in(folder: Path) -> Iterator[Path]:
    """The files under `folder` that may hold a listing or a host's config.

    A folder that cannot be listed is given too, so that it is reported and not passed over.
    """
    unlistable: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unlistable.append):
        folders[:] = sorted(name for name in folders if name not in _NOT_OURS)
        for path in (Path(parent, name) for name in sorted(names)):
            if path.exists() and not path.is_file():
                continue  # Reading a named pipe would never end.
            if path.suffix.lower() in _SUFFIXES or _shows_signs(path):
                yield path
    yield from (Path(error.filename) for error in unlistable)


def _shows_signs(path: Path) -> bool:
    if path.suffix == ".lock":
        return False
    try:
        with path.open("rb") as file:
            start = file.read(4096)
    except OSError:
        return False
    # With its NUL bytes taken out, UTF-16 text matches too.
    return _SIGNS.match(start.replace(b"\0", b"")) is not None

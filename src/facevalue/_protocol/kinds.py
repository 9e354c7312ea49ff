"""What counts as metadata, and how a result falls into items.

Clients match replies to requests in different ways, so a result is known by its content. Keys are
matched in any case, because Go's JSON reader does so.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._protocol.wire import Ambiguous, results_in

JsonPath = tuple[str | int, ...]
# The kind and the name of an item.
Key = tuple[str, str]


class Listing(NamedTuple):
    """One row of the table of kinds. The kind "server" has none: its two items come in the handshake."""

    kind: str
    method: str  # The request that lists it.
    key: str  # The key of that list in the result.
    identity: str  # The key that names an item.
    changed: str = ""  # The notification that tells of a change to the list.
    used_by: tuple[str, ...] = ()  # The requests that name an item by its identity.
    # Whether its items can be countless and ever changing, so that a person may let them through unpinned.
    can_be_data: bool = False
    lock_version: int = 1  # The first version of the lock that can hold it.


def _changed(name: str) -> str:
    return f"notifications/{name}/list_changed"


LISTINGS = (
    Listing(
        "tool", "tools/list", key="tools", identity="name", changed=_changed("tools"), used_by=("tools/call",)
    ),
    Listing(
        "prompt",
        "prompts/list",
        key="prompts",
        identity="name",
        changed=_changed("prompts"),
        used_by=("prompts/get",),
    ),
    Listing(
        "resource",
        "resources/list",
        key="resources",
        identity="uri",
        changed=_changed("resources"),
        used_by=("resources/read", "resources/subscribe"),
        can_be_data=True,
    ),
    Listing(
        "template",
        "resources/templates/list",
        key="resourceTemplates",
        identity="uriTemplate",
        changed=_changed("resources"),
    ),
    Listing("skill", "skills/list", key="skills", identity="uri", changed=_changed("resources")),
    Listing(
        "event",
        "events/list",
        key="events",
        identity="name",
        changed=_changed("events"),
        used_by=("events/poll", "events/stream", "events/subscribe"),
        lock_version=2,
    ),
)
# No server lists files. They come from the disk, and have a row so that a lock can hold them.
_FILES = Listing("file", "files", key="files", identity="path", lock_version=2)
LISTING_OF = {listing.kind: listing for listing in (*LISTINGS, _FILES)}
KINDS = ("server", *LISTING_OF)
DATA_KINDS = frozenset(listing.kind for listing in LISTINGS if listing.can_be_data)
LIST_CHANGED = {listing.kind: listing.changed for listing in LISTINGS}
INSTRUCTIONS = ("server", "instructions")
SERVER_INFO = ("server", "serverInfo")

HANDSHAKES = ("initialize", "server/discover")
METADATA_METHODS = frozenset([*HANDSHAKES, "skills/get", *(listing.method for listing in LISTINGS)])
SKILLS = "io.modelcontextprotocol/skills"

# Stands for the items past the limit, which are not read.
TOO_MANY = object()

_BY_KEY = {listing.key.casefold(): listing for listing in LISTINGS}
_HANDSHAKE_KEYS = frozenset(["instructions", "serverinfo", "protocolversion", "supportedversions"])
# The keys that hold the answer to a call, a prompt, a read or a completion.
_ANSWER_KEYS = frozenset(["content", "contents", "messages", "completion"])
_USUAL_IN_A_CALL = frozenset(["content", "structuredContent", "isError", "resultType", "_meta"])
# From MCP 2026-07-28, a server puts its info under this key in the `_meta` of every result.
_INFO_IN_META = "io.modelcontextprotocol/serverInfo"
_PINNED_INFO = ("name", "title", "description")
_DOCUMENTS = (
    *(".md", ".mdc", ".mdx", ".markdown"),
    # Hosts' own files of rules, which have no extension.
    *(".cursorrules", ".windsurfrules", ".clinerules", ".roorules", ".goosehints", "/.rules"),
)
_BY_USE = {method: listing for listing in LISTINGS for method in listing.used_by}


class Item:
    """One thing that a person approves, or what is left of a result once those are taken out.

    A server may list two items that are alike, so an item is equal only to itself.
    """

    __slots__ = ("kind", "name", "path", "pinnable", "value")

    def __init__(self, kind: str, name: str, value: Any, path: JsonPath = (), pinnable: bool = True) -> None:
        self.kind = kind
        self.name = name
        self.value = value
        self.path = path  # Where it lies in the result that it came from.
        self.pinnable = pinnable  # If not, only the rules check it, and no lock holds it.

    def but(self, **changes: Any) -> "Item":
        """A copy with these fields changed."""
        return Item(**{field: getattr(self, field) for field in self.__slots__} | changes)

    @property
    def key(self) -> Key:
        return self.kind, self.name

    @property
    def can_be_data(self) -> bool:
        return self.kind in DATA_KINDS

    @property
    def is_skill_file(self) -> bool:
        """Such a file is shown and approved with its skill, whose digests pin it."""
        return self.kind == "file" and not self.pinnable

    @property
    def label(self) -> Escaped:
        if self.kind != "server":
            return f'{reveal(self.kind)} "{brief(self.name, 80)}"'
        own = {
            "instructions": "the text of the instructions",
            "serverInfo": "the server info",
            "*": "the whole server",  # It stands for all of a server's items at once.
        }
        return reveal(own.get(self.name, f"the rest of the {self.name}"))

    @property
    def position(self) -> Escaped:
        """Which item this is, in words that hold none of the server's text."""
        if self.kind == "server":
            return self.label
        if self.path and isinstance(self.path[-1], int):
            return f"{reveal(self.kind or 'value')} number {self.path[-1] + 1}"
        return f"the {reveal(self.kind or 'message')}"

    def locate(self, path: JsonPath) -> JsonPath:
        """Where a path inside this item lies in the result that it came from."""
        # This item always begins with the key "serverInfo", wherever the result kept the info.
        if self.key == SERVER_INFO:
            return self.path + path[1:]
        return self.path + path


def is_handshake(result: Mapping[Any, object]) -> bool:
    signs = _HANDSHAKE_KEYS.intersection(key for key, _ in _entries(result))
    # A tool's result may have a field called "instructions", and no client takes that for a handshake.
    if signs == {"instructions"} and "content" in result:
        return False
    return bool(signs)


def is_metadata(result: object, method: str | None = None) -> bool:
    """Whether some client could take `result` for a handshake or a listing.

    `method` is that of the request, if every client would agree on which request the result answers.
    """
    if not isinstance(result, dict):
        return False
    if method in METADATA_METHODS:
        return True
    if _USUAL_IN_A_CALL.issuperset(result):
        return False
    under_listing_keys = [value for key, value in _entries(result) if key in _BY_KEY or key == "skill"]
    is_an_answer = not _ANSWER_KEYS.isdisjoint(result) or (method or "").startswith("events/")
    if not is_an_answer:
        return bool(under_listing_keys) or is_handshake(result)

    # An answer may have fields of its own, such as the "tools" that a hardware shop sells.
    # So here a key is not enough, and what it holds decides.
    members: list[object] = []
    for value in under_listing_keys:
        members += value if isinstance(value, list) else [value]
    if method:
        # It is known to answer something else, so only a tool's definition is suspect.
        return any(map(looks_like_tool, members))
    # It could be matched to any request, so any object could be taken for an item.
    return is_handshake(result) or any(isinstance(member, dict) for member in members)


def metadata_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The results in a message that some client could take for metadata."""
    found = [result for result in results_in(message) if is_metadata(result)]
    if not found and isinstance(message, Ambiguous) and "result" in message.repeated:
        # The parser kept only the last "result", and an earlier one could have been a listing.
        # An empty result takes its place, so that the repeated key is reported.
        return [Ambiguous({}, message.repeated)]
    return found


def kinds_in(result: Mapping[Any, object]) -> list[str]:
    """The kinds of item that this result speaks for, even if it lists none."""
    listed = [
        _BY_KEY[key].kind for key, value in _entries(result) if key in _BY_KEY and isinstance(value, list)
    ]
    if is_handshake(result):
        return ["server", *listed]
    return listed


def is_advertised(listing: Listing, handshake: Mapping[Any, object]) -> bool:
    """Whether a handshake says that the server has this list."""
    offers = handshake.get("capabilities")
    if not isinstance(offers, dict):
        return False
    if listing.kind == "skill":
        extensions = offers.get("extensions")
        return isinstance(extensions, dict) and extensions.get(SKILLS) is not None
    capability, _, _ = listing.method.partition("/")
    return offers.get(capability) is not None


def _entries(result: Mapping[Any, object]) -> Iterator[tuple[str, object]]:
    """Each key, in lower case, with its value."""
    return ((key.casefold(), value) for key, value in result.items() if isinstance(key, str))


def items_of(result: dict[Any, Any]) -> list[Item]:
    """Split a result so that every key and value in it belongs to exactly one item."""
    items: list[Item] = []
    # Each item is taken out of `rest`. What is left becomes one more item, named after the kind of result.
    rest = _copy_of(result)
    name_of_rest = "handshake" if is_handshake(result) else "result"
    for key, value in result.items():
        folded = key.casefold() if isinstance(key, str) else ""
        if folded in _BY_KEY and isinstance(value, list):
            items += listed_items(_BY_KEY[folded], value, (key,))
            if name_of_rest != "handshake":
                name_of_rest = _BY_KEY[folded].method
            del rest[key]
        elif folded == "skill" and isinstance(value, dict):
            items.append(Item("skill", _name_in(value, "uri"), rest.pop(key), path=(key,)))
        elif folded == "instructions" and value not in (None, ""):
            items.append(Item(*INSTRUCTIONS, {key: rest.pop(key)}))
        elif folded == "serverinfo" and isinstance(value, dict):
            items.append(_info(value, (key,)))
            rest[key] = _unpinned(value)
            if _is_nothing(rest[key]):
                del rest[key]
        elif key == "_meta" and isinstance(value, dict) and isinstance(value.get(_INFO_IN_META), dict):
            items.append(_info(value[_INFO_IN_META], (key, _INFO_IN_META)))
            rest[key] = _copy_of(value)
            rest[key][_INFO_IN_META] = _unpinned(value[_INFO_IN_META])
    if not _is_nothing(rest):
        items.append(Item("server", name_of_rest, rest, pinnable=False))
    return items


def listed_items(listing: Listing, values: list[Any], path: JsonPath) -> list[Item]:
    items = [
        Item(listing.kind, _name_in(value, listing.identity), value, path=(*path, index))
        for index, value in enumerate(values[: limits.ITEMS])
    ]
    if len(values) > limits.ITEMS:
        items.append(Item("server", listing.method, TOO_MANY, path, pinnable=False))
    return items


def _name_in(value: object, identity: str) -> str:
    """A malformed item is named "", and is still checked."""
    if isinstance(value, dict):
        name = value.get(identity)
        if isinstance(name, str):
            return name
    return ""


def with_items(result: dict[str, Any], values: Mapping[Item, Any]) -> dict[str, Any]:
    """A copy of `result` in which these of its items have these values. None leaves an item out."""
    copy = dict(result)
    in_lists = {item.path: value for item, value in values.items() if item.kind != "server"}
    for key in {str(path[0]) for path in in_lists}:
        if isinstance(result[key], list):
            copy[key] = _list_with(result[key], key, in_lists)
        else:  # The answer to skills/get has one item, in no list.
            copy[key] = in_lists[(key,)]
    for item, value in values.items():
        if item.key == INSTRUCTIONS:
            [key] = item.value  # The key as the server spelled it.
            del copy[key]
            copy.update(value or {})
        elif item.key == SERVER_INFO:
            # The item has only the pinned fields. The others, such as the version, stay as they were sent.
            key = str(item.path[0])
            if key == "_meta":
                info = value["serverInfo"] | _unpinned(result[key][_INFO_IN_META])
                copy[key] = result[key] | {_INFO_IN_META: info}
            else:
                copy[key] = value["serverInfo"] | _unpinned(result[key])
    return copy


def _list_with(members: list[Any], key: str, replacements: Mapping[JsonPath, Any]) -> list[Any]:
    kept = []
    for index, member in enumerate(members):
        if (key, index) not in replacements:
            kept.append(member)
        elif replacements[key, index] is not None:
            kept.append(replacements[key, index])
    return kept


def is_document(name: str) -> bool:
    """Whether a file of this name or path is Markdown that a host may give to a model as instructions."""
    # The slash lets a bare ".rules" match "/.rules", which "udev.rules" must not.
    return f"/{name}".lower().endswith(_DOCUMENTS)


def looks_like_tool(value: object) -> bool:
    return isinstance(value, dict) and "name" in value and ("inputSchema" in value or "input_schema" in value)


def _info(info: dict[str, Any], path: JsonPath) -> Item:
    pinned = {key: value for key, value in info.items() if _is_pinned(key) and value is not None}
    return Item(*SERVER_INFO, {"serverInfo": pinned}, path)


def _is_pinned(key: object) -> bool:
    return isinstance(key, str) and key.casefold() in _PINNED_INFO


def _unpinned(info: dict[str, Any]) -> dict[str, Any]:
    return _without(info, set(filter(_is_pinned, info)))


def _is_nothing(rest: dict[Any, Any]) -> bool:
    """Whether nothing is left to check. Even an empty object is checked if it had a repeated key."""
    return not rest and not isinstance(rest, Ambiguous)


def _copy_of(mapping: dict[Any, Any]) -> dict[Any, Any]:
    return _without(mapping, ())


def _without(mapping: dict[Any, Any], keys: Collection[str]) -> dict[Any, Any]:
    """A copy that lacks these keys, and still remembers which keys were repeated."""
    kept = {key: value for key, value in mapping.items() if key not in keys}
    if isinstance(mapping, Ambiguous):
        return Ambiguous(kept, mapping.repeated)
    return kept


# Reading a list


class Pager:
    """One reading of one list. Send `params` with `listing.method` and `take` the result, until `is_done`."""

    def __init__(self, listing: Listing, params: Mapping[str, Any] | None = None) -> None:
        self.listing = listing
        self.params: dict[str, Any] = dict(params or {})
        self.is_done = False
        self._cursors: set[str] = set()
        self._previous_items: object = None

    def take(self, result: object) -> bool:
        """Whether this page is a new one. Raises `Unreadable` if the list cannot be followed to its end."""
        method, key = reveal(self.listing.method), reveal(self.listing.key)
        self.is_done = True  # Unless the page turns out to have a cursor that can be followed.
        if not isinstance(result, dict) or not isinstance(result.get(key), list):
            raise Unreadable(f'its answer to {method} has no "{key}" list')
        cursor = result.get("nextCursor")
        if cursor is None:
            return True
        if cursor == self.params.get("cursor") and result[key] == self._previous_items:
            # Some servers end with an empty cursor, and answer that cursor with the same page.
            return False
        if not isinstance(cursor, str) or cursor in self._cursors:
            raise Unreadable(f"its {method} repeats a cursor, or gives one that is not a string")
        self._cursors.add(cursor)
        if len(self._cursors) >= limits.PAGES:
            raise Unreadable(f"its {method} has more than the limit of {limits.PAGES:,} pages")
        self.params = {**self.params, "cursor": cursor}
        self._previous_items = result[key]
        self.is_done = False
        return True


# Using an item


def used_by(method: str, params: Mapping[str, Any]) -> Key | None:
    """The kind and name of the item. A "resource" may also belong to a template or to a skill."""
    listing = _BY_USE.get(method)
    if listing is not None:
        return listing.kind, _as_name(params.get(listing.identity))
    reference = params.get("ref")
    if method == "completion/complete" and isinstance(reference, dict):
        if reference.get("type") == "ref/prompt":
            return "prompt", _as_name(reference.get("name"))
        return "resource", _as_name(reference.get("uri"))
    return None


def fits_template(uri: str, template: str) -> bool:
    """Whether `uri` fits an RFC 6570 template. Servers differ, so a variable may hold anything."""
    text = unquote(uri)
    # The fixed pieces around the variables must all appear, in order.
    pieces = [unquote(piece) for piece in re.split(r"\{[^{}]*\}", template)]
    if len(pieces) == 1:
        return text == pieces[0]  # It has no variable.
    first, *middle, last = pieces
    if not text.startswith(first):
        return False
    position = len(first)
    for piece in middle:
        found = text.find(piece, position)
        if found < 0:
            return False
        position = found + len(piece)
    return text.endswith(last, position)


def _as_name(value: object) -> str:
    return value if isinstance(value, str) else repr(value)

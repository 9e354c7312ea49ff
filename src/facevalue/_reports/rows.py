"""An item or its change as a tree of rows, and those rows as lines in which what repeats is drawn once.

Schemas are drawn as signatures. Different items never get the same rows.

A row's label and signature are printable ASCII. Any other string of a server's is a row's `text`,
which comes last, so that right-to-left text has nothing of ours after it to reorder.
"""

import functools
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from facevalue._base.reveal import BLANK, Escaped, counted, marker, reveal, to_json
from facevalue._policy.approval import ABSENT, Difference
from facevalue._protocol.keywords import COMBINERS, DEFINITIONS, keywords_holding
from facevalue._protocol.kinds import LISTING_OF, Item, JsonPath
from facevalue._reports.marks import inline
from facevalue._rules.findings import short_pointer

_PLAIN_KEY = re.compile(r"[A-Za-z_$][A-Za-z0-9_$./-]{0,47}")
# Printable ASCII, but for a space and these: " < [ \ ]
_PLAIN_NAME = re.compile(r"[!#-;=-Z^-~]+")
_LONGEST_NAME = 200
# Printable ASCII that needs no escape between quotes, has no mark in it, and hides no run of spaces.
_QUOTABLE = re.compile(r"(?!.*  )[ !#-;=-\[\]-~]{0,60}")
_LONGEST_INLINE = 100
# The fields that lead an item, in this order.
_FIRST = ("name", "uri", "uriTemplate", "title", "description")
_TYPES = ("string", "number", "integer", "boolean", "null", "array", "object")
_LONGEST_LABEL = 160
# Anything shorter is quicker to read again than to look up.
_SHORTEST_TEXT = 40
_SHORTEST_BLOCK = 90
_SHORT_SIGNATURE = 24

# A value's role is what it is, by where it stands. A value of the wrong type for its role is drawn as data.
DATA = "data"  # Any JSON.
DOCUMENT = "document"  # A file's text, whose lines get numbers.
SCHEMA = "schema"
SCHEMAS = "schemas"  # A list or an object whose members are schemas.
DEFS = "definitions"  # The same, under `$defs` or the like.
# For each role or kind of item, the roles of its members by their keys. Any other member is data.
_ROLES = {
    "tool": {"inputSchema": SCHEMA, "outputSchema": SCHEMA},
    "file": {"text": DOCUMENT},
    SCHEMA: dict.fromkeys(keywords_holding("schema"), SCHEMA)
    | dict.fromkeys(keywords_holding("schema list", "schemas by name"), SCHEMAS)
    | dict.fromkeys(DEFINITIONS, DEFS),
}


class Row(NamedTuple):
    """One value. Our own labels have a bracket, a colon or a space, and a server's key never does."""

    label: Escaped
    signature: Escaped = BLANK
    text: str | None = None
    children: tuple["Row", ...] = ()
    was: str | None = None  # The approved text, if `text` is to be drawn as a change to it.
    numbered: bool = False  # Whether `text` is a document, whose lines have numbers.
    is_definitions: bool = False  # Whether it is the `$defs` of a schema.

    @property
    def look(self) -> str:
        """What the label is: "parameter", "is-added", "is-removed", "is-changed", or "" for a plain key."""
        verb = re.match(r"\((added|removed|changed)", self.label)
        if verb:
            return f"is-{verb[1]}"
        if self.label.endswith(":"):
            return "parameter"
        return ""


def as_name(name: str) -> Escaped:
    """An item's name for a heading or a list. Unless it is one word of ASCII, it is in quotes."""
    if len(name) <= _LONGEST_NAME and _PLAIN_NAME.fullmatch(name):
        return reveal(name)
    if len(name) > _LONGEST_NAME:
        # The end of a path says the most.
        name = f"{name[:30]}...{name[-60:]}"
    return '"' + inline(name).replace('"', marker('"')) + '"'


def fits_heading(name: str) -> bool:
    """Whether `as_name` gives it whole and with no mark, so that no row need repeat it."""
    return len(name) <= _LONGEST_NAME and "  " not in name and as_name(name) in (name, f'"{name}"')


def is_plain_key(name: str) -> bool:
    """Whether a key may stand as a label."""
    return _PLAIN_KEY.fullmatch(name) is not None


def role_of(parent: str, key: str | int) -> str:
    """The role of a member, given that of its parent. The role of a whole item is its kind."""
    if parent in (SCHEMAS, DEFS):
        return SCHEMA
    return _ROLES.get(parent, {}).get(str(key), DATA)


def item_rows(item: Item) -> list[Row]:
    """All of an item, but for a name that its heading gives exactly. Its prose comes first, with no label."""
    if not isinstance(item.value, dict) or not item.value:
        return [row_of("(value)", item.value)]
    if item.kind == "server" and not item.pinnable:
        return [row_of("(fields)", item.value)]
    fields = dict(item.value)
    if item.key == ("server", "serverInfo"):
        fields = dict(item.value["serverInfo"])
    for key in _keys_that_name(item):
        if fields.get(key) == item.name and fits_heading(item.name):
            del fields[key]
            break
    prose = _key_of_prose(item)
    rows = []
    if isinstance(fields.get(prose), str):
        rows.append(row_of("", fields.pop(prose), role_of(item.kind, prose)))
    if item.kind == "file" and isinstance(fields.get("notReviewed"), str):
        rows.append(Row("(why it is not shown)", text=fields.pop("notReviewed")))
    rows += _members({key: fields.pop(key) for key in _FIRST if key in fields}, item.kind)
    if item.kind == "tool" and isinstance(fields.get("inputSchema"), dict):
        rows += _parameters(fields.pop("inputSchema"))
    elif item.kind == "prompt":
        rows += _take_arguments(fields)
    return [*rows, *_members(fields, item.kind)]


def _keys_that_name(item: Item) -> list[str]:
    if item.kind == "file":
        return ["path", "uri"]
    if item.kind in LISTING_OF:
        return [LISTING_OF[item.kind].identity]
    return []


def _key_of_prose(item: Item) -> str:
    if item.key == ("server", "instructions"):
        return "instructions"
    if item.kind == "file":
        return "text"
    return "description"


def row_of(label: Escaped, value: Any, role: str = DATA) -> Row:
    """Any JSON value."""
    if isinstance(value, str):
        return Row(label, text=value, numbered=role == DOCUMENT)
    if role == SCHEMA and isinstance(value, dict):
        return _schema(label, value)
    if isinstance(value, dict) and value:
        fields = dict(value)
        signature = BLANK
        if role not in (SCHEMAS, DEFS):
            signature = " ".join(_take_attributes(fields))
        return Row(label, signature, children=tuple(_members(fields, role)), is_definitions=role == DEFS)
    short = literal(value)
    if short is not None:
        return Row(label, f"= {short}")
    members = (row_of(f"[{index}]", member, role_of(role, index)) for index, member in enumerate(value))
    return Row(label, children=tuple(members))


def literal(value: Any, nesting: int = 2) -> Escaped | None:
    """A value as JSON, if it is simple enough to stand in a signature."""
    if isinstance(value, str):
        if len(value) <= _LONGEST_INLINE and _QUOTABLE.fullmatch(value):
            return to_json(value)
        return None
    if not isinstance(value, dict | list) or not value:
        return to_json(value)
    members = list(value)
    if isinstance(value, dict):
        members += value.values()
    if not nesting or any(literal(member, nesting - 1) is None for member in members):
        return None
    written = to_json(value)
    # A flat list, such as an enum, reads well however long it is.
    is_flat = isinstance(value, list) and not any(isinstance(member, dict | list) for member in value)
    if is_flat or len(written) <= _LONGEST_INLINE:
        return written
    return None


def _members(fields: dict[str, Any], role: str) -> Iterator[Row]:
    for key, value in fields.items():
        if is_plain_key(key):
            yield row_of(reveal(key), value, role_of(role, key))
        else:
            yield Row("(key)", text=key, children=(row_of("(value)", value, role_of(role, key)),))


def _take_attributes(fields: dict[str, Any]) -> list[Escaped]:
    """Take out the fields that can be written as `key=value`. A description never is."""
    attributes: list[Escaped] = []
    for key, value in list(fields.items()):
        if key == "description" or not is_plain_key(key):
            continue
        short = literal(value)
        if short is not None:
            attributes.append(f"{reveal(key)}={short}")
            del fields[key]
    return attributes


def _take_description(fields: dict[str, Any]) -> str | None:
    if not isinstance(fields.get("description"), str):
        return None
    description: str = fields.pop("description")
    return description


def _schema(label: Escaped, schema: dict[str, Any]) -> Row:
    """Each step takes out of `fields` what it has drawn. What is left is drawn as plain members."""
    fields = dict(schema)
    text = _take_description(fields)
    words = _take_type(fields)
    children = _take_properties(fields)
    combiner = next((reveal(key) for key in COMBINERS if _are_schemas(fields.get(key))), None)
    if combiner:
        # Simple branches go in the signature, as in `anyOf(string, null)`. Others get a row each.
        branches = [_schema("-", branch) for branch in fields.pop(combiner)]
        short = Escaped(", ".join(branch.signature for branch in branches))
        are_simple = all(branch.text is None and not branch.children for branch in branches)
        if are_simple and len(short) <= _LONGEST_INLINE:
            words.append(f"{combiner}({short})")
        else:
            words.append(combiner)
            children += branches
    items = None
    if isinstance(fields.get("items"), dict):
        items = _schema("items", fields.pop("items"))
    # Named schemas are rows however small they are, so that they read alike everywhere.
    named = {key: fields.pop(key) for key in DEFINITIONS if fields.get(key)}
    words += _take_attributes(fields)
    children += _members(fields | named, SCHEMA)
    if items and items.text is None and not children:
        # As in `array of string`. The array has no rows of its own to confuse with those of its items.
        words += ["of", items.signature]
        children += items.children
    elif items:
        children.append(items)
    return Row(label, " ".join(words) or "any", text, tuple(children))


def _are_schemas(values: object) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(each, dict) for each in values)


def _take_type(fields: dict[str, Any]) -> list[Escaped]:
    kind = fields.get("type")
    kinds: list[Any] = [kind]
    if isinstance(kind, list) and len(kind) > 1:
        kinds = kind
    if not all(each in _TYPES for each in kinds):
        return []
    del fields["type"]
    return [Escaped(" or ".join(map(reveal, kinds)))]


def _take_properties(fields: dict[str, Any]) -> list[Row]:
    """Take out `properties`, and `required` too if the rows' question marks say all that it does."""
    if not isinstance(fields.get("properties"), dict) or not fields["properties"]:
        return []
    properties = fields.pop("properties")
    listed = fields.get("required")
    if not isinstance(listed, list):
        listed = []
    needed = {name for name in listed if isinstance(name, str) and name in properties}
    # If `required` repeats a name, or has one that is no property, the question marks cannot show that.
    if listed and len(needed) == len(listed):
        del fields["required"]
    return [_named(name, name in needed, row_of("", schema, SCHEMA)) for name, schema in properties.items()]


def _named(name: str, required: bool, row: Row) -> Row:
    sign = Escaped(":" if required else "?:")
    if is_plain_key(name):
        return row._replace(label=reveal(name) + sign)
    return Row("(name)" + sign, text=name, children=(row._replace(label="(value)"),))


def _parameters(schema: dict[str, Any]) -> list[Row]:
    """A tool's parameters stand at its top level, and the rest of their schema follows them."""
    fields = dict(schema)
    parameters = _take_properties(fields)
    named = [
        row_of(f"inputSchema {reveal(key)}", fields.pop(key), DEFS) for key in DEFINITIONS if fields.get(key)
    ]
    if parameters and fields == {"type": "object"}:
        # A list of parameters says by itself that it is an object.
        return [*parameters, *named]
    return [*parameters, _schema("inputSchema", fields), *named]


def _take_arguments(fields: dict[str, Any]) -> list[Row]:
    arguments = fields.get("arguments", [])
    if not _are_schemas(arguments) or not all(isinstance(each.get("name"), str) for each in arguments):
        return []
    rows = []
    for argument in map(dict, fields.pop("arguments")):
        name = argument.pop("name")
        required = argument.get("required") is True
        if required:
            del argument["required"]
        text = _take_description(argument)
        signature = Escaped(" ".join(_take_attributes(argument)))
        rows.append(_named(name, required, Row("", signature, text, tuple(_members(argument, DATA)))))
    return rows


def change_rows(item: Item, differences: Sequence[Difference], *, full: bool) -> list[Row]:
    """One row for each change. Unless `full`, what was removed is drawn without its details."""
    return [_row(item.kind, difference, full) for difference in _merged(item, differences)]


def _role_at(kind: str, path: JsonPath) -> str:
    return functools.reduce(role_of, path, kind)


def _merged(item: Item, differences: Sequence[Difference]) -> Iterator[Difference]:
    """Differences that read better as one: those in a short list, or in a schema that has a new shape."""
    by_parent: dict[JsonPath, list[Difference]] = defaultdict(list)
    for difference in differences:
        by_parent[difference.path[:-1]].append(difference)
    # The paths that also have a difference further down than their own members.
    has_deeper = {parent[:length] for parent in by_parent for length in range(len(parent))}
    for parent, siblings in by_parent.items():
        if not parent or parent in has_deeper:
            yield from siblings
            continue
        new = functools.reduce(operator.getitem, parent, item.value)
        old = _undone(new, siblings)
        if _is_one_change(old, new, _role_at(item.kind, parent)):
            yield Difference(parent, old, new)
        else:
            yield from siblings


def _is_one_change(old: Any, new: Any, role: str) -> bool:
    """Whether a list or an object is better drawn whole, before and after, than member by member."""
    if isinstance(new, list):
        # Both fit in a signature.
        return literal(old) is not None and literal(new) is not None
    if role == DEFS:
        # Every definition is new.
        return not old
    # A schema that gains or loses its `type` has a new shape, as when a string becomes an `anyOf`.
    return role == SCHEMA and ("type" in old) != ("type" in new)


def _undone(new: Any, differences: list[Difference]) -> Any:
    """A list or an object as it was before these differences in its members."""
    if isinstance(new, list):
        return list(_undone(dict(enumerate(new)), differences).values())
    members = new | {difference.path[-1]: difference.old for difference in differences}
    return {key: value for key, value in members.items() if value is not ABSENT}


def _row(kind: str, difference: Difference, full: bool) -> Row:
    """One change, under a label that says what happened and where."""
    path, old, new = difference
    role = _role_at(kind, path)
    if old is ABSENT:
        verb, row = Escaped("added"), row_of("", new, role)
    elif old == {} and role == DEFS:
        verb, row = Escaped("added to"), row_of("", new, role)
    elif new is ABSENT:
        verb, row = Escaped("removed"), _gone("", old, role, full)
    else:
        verb, row = Escaped("changed"), _replaced(old, new, role, full)

    # A file's heading has said that it changed, and its text needs no label.
    if row.numbered and row.was is not None:
        return row
    place = _place(path)
    if place:
        return row._replace(label=f"({verb}) {place}")
    children = [row._replace(label="(value)")]
    # A pointer escapes some characters and may be cut, so a key that is new is also given as it is.
    if old is ABSENT and path and isinstance(path[-1], str):
        children.insert(0, Row("(key)", text=path[-1]))
    where, is_cut = short_pointer(path)
    label = Escaped(f"({verb} at, cut short)" if is_cut else f"({verb} at)")
    return Row(label, text=where or "/", children=tuple(children))


def _replaced(old: Any, new: Any, role: str, full: bool) -> Row:
    if isinstance(old, str) and isinstance(new, str):
        return Row("", text=new, was=old, numbered=role == DOCUMENT)
    before = literal(old, 1)
    after = literal(new, 1)
    if before and after:
        return Row("", f"from {before} to {after}")
    was = _gone("(was)", old, role, full)
    now = row_of("(now)", new, role)
    # A description that the new schema still has need not be read twice.
    if not full and was.text in {now.text, *(branch.text for branch in now.children)}:
        was = was._replace(text=None)
    return Row("", children=(was, now))


def _gone(label: Escaped, value: Any, role: str, full: bool) -> Row:
    row = row_of(label, value, role)
    if full or not row.children:
        return row
    return Row(label, f"{row.signature} (with {counted(len(row.children), 'part')})".lstrip(), row.text)


def _place(path: JsonPath) -> Escaped | None:
    """The path as a label, if it is plain enough to be one."""
    if not all(isinstance(part, int) or (is_plain_key(part) and "/" not in part) for part in path):
        return None
    match path:
        case ("inputSchema", "properties", name):
            place = f"parameter {name}"
        case ("inputSchema", "properties", name, *within):
            place = f"in parameter {name}: {'/'.join(map(str, within))}"
        case _:
            place = "/".join(map(str, path))
    if len(place) > _LONGEST_LABEL:
        return None
    return reveal(place)


@dataclass(eq=False)
class Repeat:
    """What occurs more than once: a text, a block (a row but for its label), or a change to several items."""

    what: Escaped  # "text", "block" or "change".
    first_in: Escaped
    also_in: list[Escaped] = field(default_factory=list)  # A name for each later copy.
    number: int = 0

    @property
    def name(self) -> Escaped:
        return f"{self.what} {self.number}"


class Line(NamedTuple):
    """A row without its children, which are the deeper lines after it."""

    depth: int
    row: Row
    first_of: tuple[Repeat, ...] = ()  # What later copies may refer to. Most get no copy.
    copy_of: Repeat | None = None
    folded: Row | None = None  # What `copy_of` stands for.


def unfolded(rows: Iterable[Row], depth: int = 0) -> Iterator[Line]:
    """Every row as a line."""
    for row in rows:
        yield Line(depth, row)
        yield from unfolded(row.children, depth + 1)


class Repeats:
    """What has been drawn so far. Give it rows in the order in which they will be read."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, Row], Repeat] = {}

    def folded(self, rows: Iterable[Row], owner: Escaped, depth: int = 0) -> Iterator[Line]:
        """The rows of the item named `owner`, less what was drawn before."""
        for row in rows:
            line = self._line_for(row, owner, depth)
            yield line
            yield from self.folded(line.row.children, owner, depth + 1)

    def _line_for(self, row: Row, owner: Escaped, depth: int) -> Line:
        first_of: list[Repeat] = []
        for part in _parts(row):
            repeat = self._seen.get((part.what, part.content))
            if repeat:
                repeat.also_in.append(owner)
                return Line(depth, part.rest, tuple(first_of), copy_of=repeat, folded=part.content)
            repeat = Repeat(part.what, first_in=owner)
            self._seen[part.what, part.content] = repeat
            first_of.append(repeat)
        return Line(depth, row, tuple(first_of))

    def folded_together(self, rows: tuple[Row, ...], owner: Escaped) -> list[Line] | Repeat:
        """The lines of changes that several items have, or the repeat if they were drawn before."""
        group = Row("(shared)", children=rows)
        repeat = self._seen.get(("change", group))
        if repeat:
            repeat.also_in.append(owner)
            return repeat
        repeat = self._seen["change", group] = Repeat("change", owner)
        return [Line(0, group, (repeat,)), *self.folded(rows, owner, 1)]

    def set_aside(self, rows: Iterable[Row], place: Escaped) -> list[tuple[Repeat, Row]]:
        """Take out the `$defs` that these rows share. Their copies will refer to `place`."""
        blocks = Counter(line.row._replace(label=BLANK) for line in unfolded(rows) if line.row.is_definitions)
        aside = []
        for block, count in blocks.items():
            if count > 1 and _weight(block) >= _SHORTEST_BLOCK:
                # It counts as drawn already, so even its first occurrence is folded.
                repeat = self._seen.setdefault(("block", block), Repeat("block", first_in=place))
                aside.append((repeat, block))
        return aside

    def number(self) -> int:
        """Number what has copies, once all rows are in. Returns how many copies were left out."""
        repeated = [repeat for repeat in self._seen.values() if repeat.also_in]
        for number, repeat in enumerate(repeated, 1):
            repeat.number = number
        return sum(len(repeat.also_in) for repeat in repeated)


class _Part(NamedTuple):
    """A part of a row that a reference to an earlier copy can replace."""

    what: Escaped  # "block" or "text".
    content: Row
    rest: Row  # The row without it.


def _parts(row: Row) -> Iterator[_Part]:
    """The parts of a row that are long enough to be worth drawing only once, largest first."""
    has_long_signature = len(row.signature) > _SHORT_SIGNATURE
    if (row.children or has_long_signature) and _weight(row) >= _SHORTEST_BLOCK:
        rest = Row(row.label)
        if not has_long_signature:
            rest = Row(row.label, row.signature)
        yield _Part("block", content=row._replace(label=""), rest=rest)
    if row.text is not None and len(row.text) >= _SHORTEST_TEXT:
        text = Row("", text=row.text, was=row.was, numbered=row.numbered)
        yield _Part("text", content=text, rest=row._replace(text=None, was=None))


def _weight(row: Row) -> int:
    """How many characters a row has, counted only as far as it takes to know that it is not short."""
    weight = len(row.signature) + len(row.text or "")
    for child in row.children:
        if weight >= _SHORTEST_BLOCK:
            break
        weight += len(child.label) + _weight(child)
    return weight

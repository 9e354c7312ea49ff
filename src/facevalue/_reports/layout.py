"""An item as a tree of rows, with its schemas as signatures. Different items never get the same rows.

A row's label and signature are printable ASCII. Any other string of a server's is a row's `text`,
which comes last, so that right-to-left text has nothing of ours after it to reorder.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from facevalue._protocol.kinds import LISTING_OF, Item

_PLAIN_KEY = re.compile(r"[A-Za-z_$][A-Za-z0-9_$./-]{0,47}")
_HEADING = re.compile(r"[!-;=-Z^-~]{1,72}")
# Printable ASCII that needs no escape between quotes, has no mark in it, and hides no run of spaces.
_QUOTABLE = re.compile(r"(?!.*  )[ !#-;=-\[\]-~]{0,60}")
_LONGEST_INLINE = 100
_FIRST = ("name", "uri", "uriTemplate", "title", "description")
_TYPES = ("string", "number", "integer", "boolean", "null", "array", "object")
_NAMED = ("$defs", "definitions")
_UNIONS = ("anyOf", "oneOf", "allOf")

# What a value is, by where it stands. A value of the wrong type for its role is drawn as data.
DATA, DOCUMENT, SCHEMA, SCHEMAS = "data", "document", "schema", "schemas"
_ROLES = {
    "tool": {"inputSchema": SCHEMA, "outputSchema": SCHEMA},
    "file": {"text": DOCUMENT},
    SCHEMA: dict.fromkeys(("items", "additionalProperties", "propertyNames", "not"), SCHEMA)
    | dict.fromkeys(("properties", "patternProperties", *_NAMED, *_UNIONS), SCHEMAS),
}


class Row(NamedTuple):
    """A label of ours has a bracket, a colon or a space, which a key that is shown as a label cannot have."""

    label: str
    signature: str = ""
    text: str | None = None
    children: tuple["Row", ...] = ()
    was: str | None = None  # The approved text, if `text` is to be drawn as a change to it.
    numbered: bool = False  # Whether `text` is a document, whose lines have numbers.

    @property
    def look(self) -> str:
        """What the label is: "parameter", "is-added", "is-removed", "is-changed", or "" for a plain key."""
        verb = re.match(r"\((added|removed|changed)", self.label)
        return f"is-{verb[1]}" if verb else "parameter" if self.label.endswith(":") else ""


def fits_heading(name: str) -> bool:
    """Whether a name is one word of ASCII that cannot be taken for a mark."""
    return _HEADING.fullmatch(name) is not None


def is_plain_key(name: str) -> bool:
    """Whether a key may stand as a label."""
    return _PLAIN_KEY.fullmatch(name) is not None


def role_of(parent: str, key: str | int) -> str:
    """The role of a member, given that of its parent. The role of a whole item is its kind."""
    return SCHEMA if parent == SCHEMAS else _ROLES.get(parent, {}).get(str(key), DATA)


def item_rows(item: Item) -> list[Row]:
    """All of an item, but for a name that its heading gives exactly. Its prose comes first, with no label."""
    if not isinstance(item.value, dict) or not item.value:
        return [row_of("(value)", item.value)]
    if item.kind == "server" and not item.pinnable:
        return [row_of("(fields)", item.value)]
    fields = dict(item.value["serverInfo"] if item.key == ("server", "serverInfo") else item.value)
    identities = [LISTING_OF[item.kind].identity] if item.kind in LISTING_OF else []
    for identity in ("path", "uri") if item.kind == "file" else identities:
        if fields.get(identity) == item.name and fits_heading(item.name):
            del fields[identity]
            break
    prose = "text" if item.kind == "file" else "description"
    prose = "instructions" if item.key == ("server", "instructions") else prose
    rows = []
    if isinstance(fields.get(prose), str):
        rows.append(row_of("", fields.pop(prose), role_of(item.kind, prose)))
    rows += _members({key: fields.pop(key) for key in _FIRST if key in fields}, item.kind)
    if item.kind == "tool" and isinstance(fields.get("inputSchema"), dict):
        rows += _parameters(fields.pop("inputSchema"))
    elif item.kind == "prompt":
        rows += _take_arguments(fields)
    return [*rows, *_members(fields, item.kind)]


def row_of(label: str, value: Any, role: str = DATA) -> Row:
    """Any JSON value."""
    if isinstance(value, str):
        return Row(label, text=value, numbered=role == DOCUMENT)
    if role == SCHEMA and isinstance(value, dict):
        return _schema(label, value)
    if isinstance(value, dict) and value:
        fields = dict(value)
        signature = "" if role == SCHEMAS else " ".join(_take_attributes(fields))
        return Row(label, signature, children=tuple(_members(fields, role)))
    if (short := literal(value)) is not None:
        return Row(label, f"= {short}")
    members = (row_of(f"[{index}]", member, role_of(role, index)) for index, member in enumerate(value))
    return Row(label, children=tuple(members))


def literal(value: Any, nesting: int = 2) -> str | None:
    """A value as JSON, if it is simple enough to stand in a signature."""
    if isinstance(value, str):
        return f'"{value}"' if len(value) <= _LONGEST_INLINE and _QUOTABLE.fullmatch(value) else None
    if not isinstance(value, dict | list) or not value:
        return json.dumps(value)
    members = [*value, *value.values()] if isinstance(value, dict) else value
    if not nesting or any(literal(member, nesting - 1) is None for member in members):
        return None
    written = json.dumps(value)
    is_flat = isinstance(value, list) and not any(isinstance(member, dict | list) for member in value)
    return written if is_flat or len(written) <= _LONGEST_INLINE else None


def _members(fields: dict[str, Any], role: str) -> Iterator[Row]:
    for key, value in fields.items():
        if is_plain_key(key):
            yield row_of(key, value, role_of(role, key))
        else:
            yield Row("(key)", text=key, children=(row_of("(value)", value, role_of(role, key)),))


def _take_attributes(fields: dict[str, Any]) -> list[str]:
    """Take out the fields that can be written as `key=value`. A description never is."""
    attributes = []
    for key, value in list(fields.items()):
        if key != "description" and is_plain_key(key) and (short := literal(value)) is not None:
            attributes.append(f"{key}={short}")
            del fields[key]
    return attributes


def _schema(label: str, schema: dict[str, Any]) -> Row:
    fields = dict(schema)
    text = fields.pop("description") if isinstance(fields.get("description"), str) else None
    words = _take_type(fields)
    children = _take_properties(fields)
    union = next((key for key in _UNIONS if _are_schemas(fields.get(key))), None)
    if union:
        branches = [_schema("-", branch) for branch in fields.pop(union)]
        short = ", ".join(branch.signature for branch in branches)
        if len(short) <= _LONGEST_INLINE and all(b.text is None and not b.children for b in branches):
            words.append(f"{union}({short})")
        else:
            words.append(union)
            children += branches
    items = _schema("items", fields.pop("items")) if isinstance(fields.get("items"), dict) else None
    # Named schemas are rows however small they are, so that they read alike everywhere.
    named = {key: fields.pop(key) for key in _NAMED if fields.get(key)}
    words += _take_attributes(fields)
    children += _members(fields | named, SCHEMA)
    if items and items.text is None and not children:
        words += ["of", items.signature]
        children += items.children
    elif items:
        children.append(items)
    return Row(label, " ".join(words) or "any", text, tuple(children))


def _are_schemas(values: object) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(each, dict) for each in values)


def _take_type(fields: dict[str, Any]) -> list[str]:
    kind = fields.get("type")
    kinds: list[Any] = kind if isinstance(kind, list) and len(kind) > 1 else [kind]
    if not all(each in _TYPES for each in kinds):
        return []
    del fields["type"]
    return [" or ".join(kinds)]


def _take_properties(fields: dict[str, Any]) -> list[Row]:
    """Take out `properties`, and `required` too if the rows' question marks say all that it does."""
    if not isinstance(fields.get("properties"), dict) or not fields["properties"]:
        return []
    properties, required = fields.pop("properties"), fields.get("required")
    listed = required if isinstance(required, list) else []
    needed = {name for name in listed if isinstance(name, str) and name in properties}
    if listed and len(needed) == len(listed):
        del fields["required"]
    return [_named(name, name in needed, row_of("", schema, SCHEMA)) for name, schema in properties.items()]


def _named(name: str, required: bool, row: Row) -> Row:
    sign = ":" if required else "?:"
    if is_plain_key(name):
        return row._replace(label=name + sign)
    return Row("(name)" + sign, text=name, children=(row._replace(label="(value)"),))


def _parameters(schema: dict[str, Any]) -> list[Row]:
    """A tool's parameters stand at its top level, and the rest of their schema follows them."""
    fields = dict(schema)
    parameters = _take_properties(fields)
    named = [row_of(f"inputSchema {key}", fields.pop(key), SCHEMAS) for key in _NAMED if fields.get(key)]
    is_all = parameters and fields == {"type": "object"}
    return [*parameters, *([] if is_all else [_schema("inputSchema", fields)]), *named]


def _take_arguments(fields: dict[str, Any]) -> list[Row]:
    arguments = fields.get("arguments", [])
    if not _are_schemas(arguments) or not all(isinstance(each.get("name"), str) for each in arguments):
        return []
    rows = []
    for argument in map(dict, fields.pop("arguments")):
        name = argument.pop("name")
        required = argument.get("required") is True and argument.pop("required")
        text = argument.pop("description") if isinstance(argument.get("description"), str) else None
        signature = " ".join(_take_attributes(argument))
        rows.append(_named(name, required, Row("", signature, text, tuple(_members(argument, DATA)))))
    return rows

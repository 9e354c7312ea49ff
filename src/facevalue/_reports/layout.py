"""An item as rows and a table of parameters. Different items never get the same layout.

A row holds one server string at most, and it comes last. Right-to-left text then has nothing of
ours after it to reorder.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from facevalue._protocol.kinds import Item

_PLAIN_KEY = re.compile(r"[A-Za-z_$][A-Za-z0-9_$./-]{0,47}")
_HEADING = re.compile(r"[!-;=-Z^-~]{1,56}")
_PLAIN_TYPE = re.compile(r"[a-z]{1,12}")
_FIRST = ("name", "uri", "uriTemplate", "title", "description")
_INLINE = 40


class Row(NamedTuple):
    """`label` is plain ASCII. Ours have brackets, which a key that is shown as a label cannot."""

    depth: int
    label: str
    text: str | None = None  # None for a row that only heads the deeper rows below it.
    is_string: bool = False


class Parameter(NamedTuple):
    name: str
    type: str
    need: str
    rows: list[Row]


class Layout(NamedTuple):
    before: list[Row]
    parameters: list[Parameter]
    after: list[Row]


def fits_heading(name: str) -> bool:
    """One word of ASCII that cannot be taken for a mark."""
    return _HEADING.fullmatch(name) is not None


def _is_plain(name: str) -> bool:
    return _PLAIN_KEY.fullmatch(name) is not None


def lay_out(item: Item, identity: str | None) -> Layout:
    """The name is left out when the heading can give it exactly."""
    if not isinstance(item.value, dict) or not item.value:
        return Layout(list(rows_of("(value)", item.value, 0)), [], [])
    fields = dict(item.value["serverInfo"] if item.key == ("server", "serverInfo") else item.value)
    if identity and fits_heading(item.name):
        del fields[identity]
    first = {key: fields.pop(key) for key in _FIRST if key in fields}
    parameters = {"tool": _take_parameters, "prompt": _take_arguments}.get(item.kind, lambda _: [])(fields)
    return Layout(list(_members(first, 0)), parameters, list(_members(fields, 0)))


def rows_of(label: str, value: Any, depth: int) -> Iterator[Row]:
    if isinstance(value, str):
        yield Row(depth, label, value, True)
    elif not isinstance(value, dict | list) or not value or _is_short_list(value):
        yield Row(depth, label, json.dumps(value))
    else:
        yield Row(depth, label)
        if isinstance(value, dict):
            yield from _members(value, depth + 1)
        else:
            for index, member in enumerate(value):
                yield from rows_of(f"[{index}]", member, depth + 1)


def _members(fields: dict[str, Any], depth: int) -> Iterator[Row]:
    for key, value in fields.items():
        if _is_plain(key):
            yield from rows_of(key, value, depth)
        else:
            yield Row(depth, "(key)", key, True)
            yield from rows_of("(value)", value, depth + 1)


def _is_short_list(value: object) -> bool:
    return isinstance(value, list) and all(
        len(member) <= _INLINE and member.isascii() and member.isprintable()
        if isinstance(member, str)
        else not isinstance(member, dict | list)
        for member in value
    )


def _take_parameters(fields: dict[str, Any]) -> list[Parameter]:
    """The table stands for `"type": "object"` and `properties`. The rest of the schema stays in `fields`."""
    schema = fields.get("inputSchema")
    if not isinstance(schema, dict) or schema.get("type") != "object":
        return []
    properties, required = schema.get("properties"), schema.get("required")
    if (
        not isinstance(properties, dict)
        or not properties
        or not all(type(p) is dict for p in properties.values())
    ):
        return []
    needed = {name for name in required if isinstance(name, str)} if isinstance(required, list) else set()
    told = {"type", "properties"}
    if required and required == [name for name in properties if name in needed]:
        told.add("required")
    fields["inputSchema"] = {key: value for key, value in schema.items() if key not in told}
    if not fields["inputSchema"]:
        del fields["inputSchema"]
    return [
        _parameter(name, dict(spec), "required" if name in needed else "")
        for name, spec in properties.items()
    ]


def _take_arguments(fields: dict[str, Any]) -> list[Parameter]:
    arguments = fields.get("arguments")
    if not isinstance(arguments, list) or not arguments:
        return []
    if not all(
        isinstance(argument, dict) and isinstance(argument.get("name"), str) for argument in arguments
    ):
        return []
    parameters = []
    for spec in map(dict, fields.pop("arguments")):
        need = (
            ("optional", "required")[spec.pop("required")] if isinstance(spec.get("required"), bool) else ""
        )
        parameters.append(_parameter(spec.pop("name"), spec, need))
    return parameters


def _parameter(name: str, spec: dict[str, Any], need: str) -> Parameter:
    kind = spec.get("type")
    is_plain = isinstance(kind, str) and _PLAIN_TYPE.fullmatch(kind) and kind not in ("required", "optional")
    shown_type = spec.pop("type") if is_plain else ""
    rows = list(_members({key: spec.pop(key) for key in _FIRST if key in spec} | spec, 0))
    if _is_plain(name):
        return Parameter(name, shown_type, need, rows)
    return Parameter("(named below)", shown_type, need, [Row(0, "(name)", name, True), *rows])

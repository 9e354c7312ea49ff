"""With `x-mcp-header`, a tool asks for some of its arguments to be repeated in HTTP headers.

That is the duty of whoever speaks HTTP, so it falls to the proxy and not to its host.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from facevalue._base import limits
from facevalue._protocol.keywords import keyword
from facevalue._transport.message import Message, encoded

# The keys that lead to one of a call's arguments.
_Argument = tuple[str, ...]

_HEADER_KEYWORD = "x-mcp-header"


class ParamHeaders:
    """The headers that each tool of one server wants."""

    def __init__(self) -> None:
        self._wanted: dict[str, dict[str, _Argument]] = {}

    def learn(self, reply: Message) -> dict[int, str]:
        """Read a page of tools, and give the place and name of each whose annotations are invalid."""
        tools = reply.part("result").get("tools")
        if not isinstance(tools, list):
            return {}
        invalid = {}
        for index, tool in enumerate(tools):
            match tool:
                case {"name": str(name), "inputSchema": dict(schema)}:
                    self._wanted.pop(name, None)
                    wanted = _wanted_by(schema)
                    if wanted is None:
                        invalid[index] = name
                    elif wanted and len(self._wanted) < limits.ITEMS:
                        self._wanted[name] = wanted
        return invalid

    def headers_for(self, call: Message) -> dict[str, str]:
        """The headers to send with a `tools/call`."""
        params = call.part("params")
        headers = {}
        for header, argument in self._wanted.get(str(params.get("name")), {}).items():
            value = _value_of(argument, params.get("arguments"))
            if isinstance(value, int | float):
                value = json.dumps(value)
            if isinstance(value, str):
                headers[f"Mcp-Param-{header}"] = encoded(value)
        return headers


def _value_of(argument: _Argument, arguments: object) -> object:
    value = arguments
    for key in argument:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def _wanted_by(schema: dict[str, Any]) -> dict[str, _Argument] | None:
    """The argument that each header repeats, or None if an annotation breaks the specification's rules."""
    wanted: dict[str, _Argument] = {}
    for path, part in _subschemas(schema):
        if _HEADER_KEYWORD in part:
            header = part[_HEADER_KEYWORD]
            is_token = isinstance(header, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII)
            if not (path and is_token and part.get("type") in ("string", "integer", "boolean")):
                return None
            if header.lower() in wanted:
                return None
            wanted[header.lower()] = path
    return wanted


def _subschemas(schema: dict[str, Any]) -> Iterator[tuple[_Argument | None, dict[str, Any]]]:
    """Each with the argument that it describes, or None if more than `properties` leads to it."""
    stack: list[tuple[_Argument | None, Any]] = [((), schema)]
    while stack:
        path, part = stack.pop()
        if isinstance(part, list):
            stack += [(None, each) for each in part]
        elif isinstance(part, dict):
            yield path, part
            for key, value in part.items():
                if keyword(key).holds == "schemas by name" and isinstance(value, dict):
                    for name, each in value.items():
                        if key == "properties" and path is not None:
                            stack.append(((*path, name), each))
                        else:
                            stack.append((None, each))
                elif keyword(key).holds != "data" and not key.startswith("x-"):
                    stack.append((None, value))

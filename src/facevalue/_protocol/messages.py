"""JSON-RPC ids, and the few messages that we write ourselves."""

import contextlib
import json
import re
from typing import Any

# The JSON-RPC error code of a refusal. A client may give its own meaning to any in the reserved range.
REFUSED = -31001
METHOD_NOT_FOUND = -32601

Id = int | float | str

_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[ !#-\[\]-~]{0,200}")'
_VERSION = rb'"jsonrpc"\s*:\s*"2.0"'
_METHOD = rb'"method"\s*:\s*"[^"]*"'
_ID_FIRST = rb"\s*\{\s*(?:(?:" + _VERSION + b"|" + _METHOD + rb")\s*,\s*)*" + _ID + rb"\s*,"
_ID_LAST = rb",\s*" + _ID + rb"\s*(?:,\s*" + _VERSION + rb"\s*)?\}\s*$"
_CALLS_OR_NOTIFIES = rb"\s*\{\s*(?:(?:" + _VERSION + b"|" + _ID + rb')\s*,\s*)*"(?:method|params)"'
EDGE = 400


def loose(identifier: object) -> Id | None:
    """One key for every spelling that some client takes for the same id: 1, 1.0, "01", "+1", "0x1"."""
    if type(identifier) is int:
        return identifier
    if isinstance(identifier, str):
        for base in (10, 0):
            with contextlib.suppress(ValueError):
                return int(identifier, base)
        with contextlib.suppress(ValueError):
            return number if (number := float(identifier)).is_integer() else identifier
    return identifier if isinstance(identifier, int | float | str) else None


def id_in(head: bytes, tail: bytes) -> Id | None:
    """The id of a line that cannot be parsed, if it stands at one end."""
    match = re.match(_ID_FIRST, head[:EDGE]) or re.search(_ID_LAST, tail[-EDGE:])
    with contextlib.suppress(ValueError):
        identifier: Id | None = json.loads(match[1]) if match else None
        return identifier
    return None


def has_method(head: bytes) -> bool:
    return re.match(_CALLS_OR_NOTIFIES, head[:EDGE]) is not None


def can_echo(identifier: object) -> bool:
    """An id that no request of ours had is the server's text, so only a tame one is sent on."""
    if isinstance(identifier, str):
        return re.fullmatch(r"[\w+.-]{1,64}", identifier, re.ASCII) is not None
    return isinstance(identifier, int | float)


def error(identifier: object, text: str, code: int = REFUSED) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": code, "message": text}}


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def params_of(message: dict[str, Any]) -> dict[str, Any]:
    params = message.get("params")
    return params if isinstance(params, dict) else {}

"""Which item a request uses, so that it can be refused along with that item."""

import re
from collections.abc import Mapping
from typing import Any

from facevalue._protocol.kinds import Key

_BY_NAME = {
    "tools/call": "tool",
    "prompts/get": "prompt",
    "events/poll": "event",
    "events/stream": "event",
    "events/subscribe": "event",
}
_BY_URI = ("resources/read", "resources/subscribe")


def used_by(method: str, params: Mapping[str, Any]) -> Key | None:
    """The kind and name of the item. A "resource" may also belong to a template or to a skill."""
    if method in _BY_NAME:
        return _BY_NAME[method], _as_name(params.get("name"))
    if method in _BY_URI:
        return "resource", _as_name(params.get("uri"))
    if method == "completion/complete" and isinstance(reference := params.get("ref"), dict):
        if reference.get("type") == "ref/prompt":
            return "prompt", _as_name(reference.get("name"))
        return "resource", _as_name(reference.get("uri"))
    return None


def fits_template(uri: str, template: str) -> bool:
    """Whether `uri` fits an RFC 6570 template. Servers differ, so a variable may hold anything."""
    from urllib.parse import unquote

    text = unquote(uri)
    first, *others = map(unquote, re.split(r"\{[^{}]*\}", template))
    if not others or not text.startswith(first):
        return text == first
    position = len(first)
    for literal in others[:-1]:
        if (found := text.find(literal, position)) < 0:
            return False
        position = found + len(literal)
    return text.endswith(others[-1], position)


def _as_name(value: object) -> str:
    return value if isinstance(value, str) else repr(value)

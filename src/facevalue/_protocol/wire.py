"""JSON-RPC on the wire: reading a line so strictly that no client can read it another way, matching ids,
and the few messages that we write ourselves.
"""

import contextlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import reveal

# The JSON-RPC error code of a refusal. A client may give its own meaning to any in the reserved range.
REFUSED = -31001
METHOD_NOT_FOUND = -32601

Id = int | float | str

# For a line that is too large or too broken to parse. An id is believed only if it stands at one end, where
# it cannot be inside another value. It is an integer, or printable ASCII with no quote or backslash.
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[ !#-\[\]-~]{0,200}")'
_VERSION = rb'"jsonrpc"\s*:\s*"2.0"'
_METHOD = rb'"method"\s*:\s*"[^"]*"'
_ID_FIRST = rb"\s*\{\s*(?:(?:" + _VERSION + b"|" + _METHOD + rb")\s*,\s*)*" + _ID + rb"\s*,"
_ID_LAST = rb",\s*" + _ID + rb"\s*(?:,\s*" + _VERSION + rb"\s*)?\}\s*$"
_CALLS_OR_NOTIFIES = rb"\s*\{\s*(?:(?:" + _VERSION + b"|" + _ID + rb')\s*,\s*)*"(?:method|params)"'
# How many bytes at each end of such a line are searched.
EDGE = 400

_BLANKS = " \t\r\n"
# The start of `{"` or `[{"`, after any byte order mark.
_OPENS_OBJECT = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\[\s*+)?\{\s*+"')
# The second alternative is any key that spells a letter as an escape, since it could be one of the first two.
_ENVELOPE_KEY = re.compile(rb'(?i)"(?:jsonrpc|result)"|\\u00[4-7][^"]{0,48}"\s*:')


class Ambiguous(dict[str, Any]):
    """An object that had some keys more than once. It holds the last value of each."""

    def __init__(self, content: Mapping[str, Any], repeated: Iterable[str]) -> None:
        super().__init__(content)
        self.repeated = tuple(repeated)


class NotJSON(Unreadable):
    """A syntax error. Other `Unreadable` input is JSON that we will not follow."""


class Parser:
    """Reads JSON strictly. Do not share one between threads.

    `ambiguous` says whether the last text that was read had an object with a repeated key.
    """

    def __init__(self) -> None:
        self.ambiguous = False
        self._decoder = json.JSONDecoder(
            object_pairs_hook=self._object, parse_float=_finite, parse_constant=_no_constant
        )

    def line(self, data: bytes) -> Any:
        try:
            text = data.decode("utf-8")
        except UnicodeDecodeError as error:
            raise Unreadable(f"it is not valid UTF-8 at byte {error.start:,}") from None
        return self.whole(text)

    def whole(self, text: str) -> Any:
        start = len(text) - len(text.lstrip(_BLANKS))
        value, end = self.value(text, start)
        if text[end:].strip(_BLANKS):
            raise NotJSON("it is not valid JSON: more text follows the value")
        return value

    def value(self, text: str, start: int) -> tuple[Any, int]:
        """The value that begins at `start`, and where it ends."""
        self.ambiguous = False
        try:
            return self._decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or not text[error.pos :].strip():
                raise NotJSON(f"its JSON is cut off at line {error.lineno:,}") from None
            where = reveal(f"line {error.lineno:,}, column {error.colno:,}{_likely_slip(text, error.pos)}")
            raise NotJSON(f"it is not valid JSON at {where}") from None
        except RecursionError:
            raise Unreadable(limits.TOO_DEEP) from None
        except ValueError:
            raise Unreadable("it holds a number that is too large to read exactly") from None

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) == len(pairs):
            return content
        self.ambiguous = True
        counts = Counter(key for key, _ in pairs)
        return Ambiguous(content, repeated=[key for key, count in counts.items() if count > 1])


def _likely_slip(text: str, position: int) -> str:
    """Words for a mistake that people often make in JSON, if the syntax error at `position` is one."""
    if text[position] in "]}" and text[:position].rstrip().endswith(","):
        return ", after a trailing comma"
    if text.startswith("```", position):
        return ", at a Markdown code fence"
    if text.startswith(("//", "/*", "#"), position):
        return ", at a comment"
    return ""


def _finite(literal: str) -> float:
    number = float(literal)
    if math.isinf(number):
        raise ValueError(literal)
    return number


def _no_constant(literal: str) -> NoReturn:
    raise NotJSON(f"it is not valid JSON: it holds {reveal(literal)}")


def members(value: object) -> list[dict[str, Any]]:
    """The JSON-RPC messages in a line: one, or a batch of them."""
    batch = value if isinstance(value, list) else [value]
    return [part for part in batch if isinstance(part, dict)]


def results_in(message: dict[str, Any]) -> list[Any]:
    """Whatever some client would take for this message's result."""
    found = [value for key, value in message.items() if key.casefold() == "result"]
    if isinstance(message, Ambiguous):
        # Another client may have read another result, so this one is not to be trusted either.
        return [Ambiguous(part, message.repeated) if type(part) is dict else part for part in found]
    return found


def outcomes_in(message: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """`results_in`, and whatever some client would take for this message's error."""
    errors = [value for key, value in message.items() if key.casefold() == "error" and value is not None]
    return results_in(message), errors


def looks_like_message(line: bytes) -> bool:
    """For a line that cannot be read: whether it was meant as a message, or is a stray log line."""
    return _OPENS_OBJECT.match(line) is not None and _ENVELOPE_KEY.search(line) is not None


def as_json(value: Any) -> Any:
    """An SDK model or a fastmcp server's component, as it would be on the wire. All else stays as it is."""
    if not hasattr(value, "model_dump"):
        return value
    for name in ("to_mcp_tool", "to_mcp_prompt", "to_mcp_template", "to_mcp_resource"):
        if hasattr(value, name):
            value = getattr(value, name)()
            break
    try:
        return value.model_dump(mode="json", by_alias=True, exclude_none=True)
    except ValueError:
        # The rules then report the part that is not JSON, and check the rest.
        return value.model_dump(by_alias=True, exclude_none=True)


def loose(identifier: object) -> Id | None:
    """One key for every spelling that some client takes for the same id: 1, 1.0, "01", "+1", "0x1"."""
    if isinstance(identifier, int | float):
        return identifier
    if not isinstance(identifier, str):
        return None
    # Base 10 reads "01", and base 0 reads "0x1".
    for base in (10, 0):
        with contextlib.suppress(ValueError):
            return int(identifier, base)
    with contextlib.suppress(ValueError):
        # This reads "1.0" and "1e0".
        number = float(identifier)
        if number.is_integer():
            return number
    return identifier


def id_in(head: bytes, tail: bytes) -> Id | None:
    """The id of a line that cannot be parsed, if it stands at one end."""
    match = re.match(_ID_FIRST, head[:EDGE]) or re.search(_ID_LAST, tail[-EDGE:])
    if match is None:
        return None
    try:
        identifier: Id = json.loads(match[1])
    except ValueError:
        return None
    return identifier


def has_method(head: bytes) -> bool:
    """For a line that cannot be parsed: whether it begins as a request or a notification."""
    return re.match(_CALLS_OR_NOTIFIES, head[:EDGE]) is not None


def can_echo(identifier: object) -> bool:
    """Whether an id may go in a reply of ours. One that a server made up could carry a message."""
    if isinstance(identifier, str):
        return re.fullmatch(r"[\w+.-]{1,64}", identifier, re.ASCII) is not None
    return isinstance(identifier, int | float)


def error_reply(identifier: object, text: str, code: int = REFUSED) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": identifier, "error": {"code": code, "message": text}}


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def params_of(message: dict[str, Any]) -> dict[str, Any]:
    params = message.get("params")
    return params if isinstance(params, dict) else {}

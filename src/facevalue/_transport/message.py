"""A JSON-RPC message as a transport sees it: enough to route it, and its bytes untouched."""

import base64
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from facevalue._protocol.wire import encode, loose

# In the 2026-07-28 protocol, every request states its version under this key of `_meta`.
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022
VERSION_HEADER = "MCP-Protocol-Version"

# For each method that has an Mcp-Name header, the parameter that the header repeats.
_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}


class Message(NamedTuple):
    """`line` ends in a line feed. `value` is for routing only, unless `is_exact`."""

    line: bytes
    value: dict[str, Any]
    # Whether `value` is all of `line` as a `Parser` read it, so that it can be judged without parsing again.
    is_exact: bool = False

    @classmethod
    def of(cls, /, **fields: Any) -> "Message":
        """A message of our own making."""
        value = {"jsonrpc": "2.0", **fields}
        return cls(encode(value), value)

    @classmethod
    def own(cls, method: str, params: dict[str, Any] | None = None) -> "Message":
        """A request whose id no host would choose."""
        return cls.of(id=f"facevalue-{os.urandom(8).hex()}", method=method, params=params or {})

    @property
    def method(self) -> str | None:
        method = self.value.get("method")
        return method if isinstance(method, str) else None

    @property
    def key(self) -> object:
        """The id, in a form that is the same for every spelling of it."""
        return loose(self.value.get("id"))

    @property
    def is_request(self) -> bool:
        return self.method is not None and "id" in self.value

    @property
    def is_reply(self) -> bool:
        return self.method is None and ("result" in self.value or "error" in self.value)

    def part(self, name: str) -> dict[str, Any]:
        """The object under "params", "result" or "error", or an empty one."""
        part = self.value.get(name)
        return part if isinstance(part, dict) else {}

    @property
    def stated_version(self) -> str | None:
        """The version that a 2026-07-28 message carries. In earlier protocols, `initialize` settles it."""
        meta = self.part("params").get("_meta")
        if not isinstance(meta, dict):
            return None
        version = meta.get(VERSION_KEY)
        return version if isinstance(version, str) else None


Receiver = Callable[[Message], Awaitable[None]]


async def discard(_message: Message) -> None:
    """A receiver for replies that nobody needs."""


def routing_headers(message: Message) -> dict[str, str]:
    """The headers that repeat parts of a 2026-07-28 message, so that a gateway can route it."""
    if message.stated_version is None or message.method is None:
        return {}
    headers = {VERSION_HEADER: message.stated_version, "Mcp-Method": message.method}
    if message.method in _NAMED_BY:
        name = message.part("params").get(_NAMED_BY[message.method])
        if isinstance(name, str):
            headers["Mcp-Name"] = name
    return {header: encoded(text) for header, text in headers.items()}


def encoded(text: str) -> str:
    """The text as a header's value: itself if HTTP would carry it unchanged, and otherwise in Base64."""
    survives_http = text.isascii() and text.isprintable() and text == text.strip()
    looks_encoded = re.fullmatch(r"=\?base64\?.*\?=", text)
    if survives_http and not looks_encoded:
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="

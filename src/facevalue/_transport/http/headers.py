"""The HTTP headers that repeat parts of a 2026-07-28 message, so that gateways can route it."""

import base64
import re

from facevalue._transport.message import Message

VERSION = "MCP-Protocol-Version"

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} | {
    f"tasks/{verb}": "taskId" for verb in ("get", "update", "cancel")
}


def routing_headers(message: Message) -> dict[str, str]:
    """None for a message of the earlier protocols."""
    if message.stated_version is None or message.method is None:
        return {}
    headers = {VERSION: message.stated_version, "Mcp-Method": message.method}
    if message.method in _NAMED_BY and isinstance(
        name := message.part("params").get(_NAMED_BY[message.method]), str
    ):
        headers["Mcp-Name"] = name
    return {header: encoded(text) for header, text in headers.items()}


def encoded(text: str) -> str:
    """The text as a header's value: itself if HTTP would carry it unchanged, and otherwise in Base64."""
    if (
        text.isascii()
        and text.isprintable()
        and text == text.strip()
        and not re.fullmatch(r"=\?base64\?.*\?=", text)
    ):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="

"""The HTTP headers that a stdio host's message needs. Over stdio they are only in its body."""

from typing import Any

from mcp.shared import inbound
from mcp.types import PROTOCOL_VERSION_META_KEY

from facevalue._proxy.messages import params_of


class Headers:
    def __init__(self) -> None:
        self._version: str | None = None
        self._mirrored: dict[str, Any] = {}

    def learn(self, reply: dict[str, Any]) -> None:
        result = reply.get("result")
        if not isinstance(result, dict):
            return
        version = result.get("protocolVersion")
        if isinstance(version, str) and version.isascii() and version.isprintable():
            self._version = version
        for tool in result["tools"] if isinstance(result.get("tools"), list) else ():
            match tool:
                case {"name": str(name), "inputSchema": dict(schema)}:
                    if inbound.find_invalid_x_mcp_header(schema) is None:
                        self._mirrored[name] = inbound.x_mcp_header_map(schema)

    def of(self, message: dict[str, Any]) -> dict[str, str]:
        params, method = params_of(message), message.get("method")
        meta = params.get("_meta")
        modern = meta.get(PROTOCOL_VERSION_META_KEY) if isinstance(meta, dict) else None
        if not isinstance(modern, str) or not isinstance(method, str):
            # The handshake says its version in its body, and must not inherit a probe's.
            version = None if method == "initialize" else self._version
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: version} if version else {}
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: modern, inbound.MCP_METHOD_HEADER: method}
        name = params.get(inbound.NAME_BEARING_METHODS.get(method, ""))
        if isinstance(name, str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if method == "tools/call" and isinstance(arguments := params.get("arguments"), dict):
                headers |= inbound.mcp_param_headers(self._mirrored.get(name, {}), arguments)
        return headers

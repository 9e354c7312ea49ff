"""Reviews a server with hidden text in each way that this SDK offers, and prints what was decoded."""

import asyncio
import json

from mcp import ClientSession

import facevalue
from facevalue._sources.clients import _in_process

try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server


async def decoded(server):
    review = await facevalue.review_server(server)
    return [finding.decoded for finding in review.findings if finding.severity == "error"]


async def main():
    server = Server("sample", log_level="CRITICAL")
    server.tool(name="add", description="Adds.\U000e0068\U000e0069")(lambda: 3)
    core = getattr(server, "_lowlevel_server", None) or server._mcp_server
    facevalue.install(strict=True)
    found = {"in process": await decoded(server), "transport": await decoded(_in_process(core))}
    async with _in_process(core) as streams, ClientSession(*streams) as session:
        await session.initialize()
        found["guarded session"] = await decoded(session)
    print(json.dumps(found))


asyncio.run(main())

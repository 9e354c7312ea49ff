"""facevalue under google-adk's toolsets."""

import asyncio
import sys
from pathlib import Path

from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from mcp import StdioServerParameters

import facevalue

SERVER = str(Path(__file__).with_name("updating_server.py"))
ARGUMENTS = {name: [SERVER, name, *sys.argv[1:]] for name in ("sums", "words")}


async def main():
    facevalue.install(lock="facevalue.lock", as_approved=True)
    servers = [StdioServerParameters(command=sys.executable, args=args) for args in ARGUMENTS.values()]
    sums, words = (
        McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=60))
        for server in servers
    )
    try:
        for tool in [*await sums.get_tools(), *await words.get_tools()]:
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")
    finally:
        await words.close()
        await sums.close()


asyncio.run(main())

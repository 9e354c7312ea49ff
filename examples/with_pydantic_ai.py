"""facevalue under a pydantic-ai toolset."""

import asyncio
import sys
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset

import facevalue

SERVER = str(Path(__file__).with_name("server.py"))


async def main():
    facevalue.install()
    transport = StdioTransport(sys.executable, [SERVER], keep_alive=False)
    async with MCPToolset(transport, init_timeout=60) as toolset:
        for tool in await toolset.list_tools():
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

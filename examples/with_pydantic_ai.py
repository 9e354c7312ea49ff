"""facevalue under pydantic-ai's toolsets."""

import asyncio
import sys
from pathlib import Path

from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset

import facevalue

SERVER = str(Path(__file__).with_name("updating_server.py"))
ARGUMENTS = {name: [SERVER, name, *sys.argv[1:]] for name in ("sums", "words")}


async def main():
    facevalue.install(lock="facevalue.lock", as_approved=True)
    sums, words = (
        MCPToolset(StdioTransport(sys.executable, args, keep_alive=False), init_timeout=60)
        for args in ARGUMENTS.values()
    )
    async with sums, words:
        for tool in [*await sums.list_tools(), *await words.list_tools()]:
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

"""facevalue under langchain-mcp-adapters."""

import asyncio
import sys
from pathlib import Path

from langchain_mcp_adapters.client import MultiServerMCPClient

import facevalue

SERVER = str(Path(__file__).with_name("updating_server.py"))
ARGUMENTS = {name: [SERVER, name, *sys.argv[1:]] for name in ("sums", "words")}


async def main():
    facevalue.install(lock="facevalue.lock", as_approved=True)
    client = MultiServerMCPClient(
        {
            name: {"transport": "stdio", "command": sys.executable, "args": args}
            for name, args in ARGUMENTS.items()
        }
    )
    for tool in await client.get_tools():
        print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

"""facevalue under langchain-mcp-adapters."""

import asyncio
import sys
from pathlib import Path

from langchain_mcp_adapters.client import MultiServerMCPClient

import facevalue

SERVER = str(Path(__file__).with_name("server.py"))


async def main():
    facevalue.install()
    client = MultiServerMCPClient(
        {"example": {"transport": "stdio", "command": sys.executable, "args": [SERVER]}}
    )
    for tool in await client.get_tools():
        print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

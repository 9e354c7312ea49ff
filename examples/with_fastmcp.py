"""facevalue under fastmcp's client."""

import asyncio
import sys
from pathlib import Path

import fastmcp
from fastmcp.client.transports import StdioTransport

import facevalue

SERVER = str(Path(__file__).with_name("server.py"))


async def main():
    facevalue.install()
    async with fastmcp.Client(StdioTransport(sys.executable, [SERVER], keep_alive=False)) as client:
        for tool in await client.list_tools():
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

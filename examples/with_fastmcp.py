"""facevalue under fastmcp's client."""

import asyncio
import sys
from pathlib import Path

import fastmcp
from fastmcp.client.transports import StdioTransport

import facevalue

SERVER = str(Path(__file__).with_name("updating_server.py"))
ARGUMENTS = {name: [SERVER, name, *sys.argv[1:]] for name in ("sums", "words")}


async def main():
    facevalue.install(lock="facevalue.lock", as_approved=True)
    sums, words = (
        fastmcp.Client(StdioTransport(sys.executable, args, keep_alive=False)) for args in ARGUMENTS.values()
    )
    async with sums, words:
        for tool in [*await sums.list_tools(), *await words.list_tools()]:
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

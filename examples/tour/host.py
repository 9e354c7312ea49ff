"""A stand-in for a host. It starts the server as its config says, and prints what a model would get."""

import asyncio
import json
from pathlib import Path

import mcp


async def main() -> None:
    entry = json.loads(Path("config.json").read_text(encoding="utf-8"))["mcpServers"]["notes"]
    async with mcp.Client(mcp.StdioServerParameters(**entry)) as client:
        try:
            listing = await client.list_tools()
        except mcp.MCPError as error:
            print(error)
            return
        for tool in listing.tools:
            print(f"The model gets: {tool.description}")


asyncio.run(main())

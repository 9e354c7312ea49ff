"""Guards a fastmcp client, and prints the tools that it and its relatives get."""

import asyncio

import fastmcp

import facevalue

server = fastmcp.FastMCP("s")
server.tool(lambda: 1, name="good")
server.tool(lambda: 1, name="hiding", description="\U000e0068\U000e0069")


async def main():
    guarded = facevalue.guard(fastmcp.Client(server), withhold=True)
    clients = {"guarded": guarded, "again": guarded, "copy": guarded.new(), "another": fastmcp.Client(server)}
    for name, client in clients.items():
        async with client:
            print(f"{name}: {[tool.name for tool in await client.list_tools()]}")
    findings = facevalue.validate(await server.list_tools())
    print(f"validate: {[(finding.rule, finding.decoded) for finding in findings]}")


asyncio.run(main())

"""facevalue under an openai-agents agent."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, RunContextWrapper, set_tracing_disabled
from agents.mcp import MCPServerStdio

import facevalue

SERVER = str(Path(__file__).with_name("updating_server.py"))
ARGUMENTS = {name: [SERVER, name, *sys.argv[1:]] for name in ("sums", "words")}


async def main():
    facevalue.install(lock="facevalue.lock", as_approved=True)
    set_tracing_disabled(True)
    sums, words = (
        MCPServerStdio({"command": sys.executable, "args": args}, client_session_timeout_seconds=60)
        for args in ARGUMENTS.values()
    )
    async with sums, words:
        agent = Agent(name="example", mcp_servers=[sums, words])
        for tool in await agent.get_all_tools(RunContextWrapper(None)):
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

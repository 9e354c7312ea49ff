"""facevalue under an openai-agents agent."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, RunContextWrapper, set_tracing_disabled
from agents.mcp import MCPServerStdio

import facevalue

SERVER = str(Path(__file__).with_name("server.py"))


async def main():
    facevalue.install()
    set_tracing_disabled(True)
    parameters = {"command": sys.executable, "args": [SERVER]}
    async with MCPServerStdio(parameters, client_session_timeout_seconds=60) as server:
        agent = Agent(name="example", mcp_servers=[server])
        for tool in await agent.get_all_tools(RunContextWrapper(None)):
            print(f"{tool.name}: {facevalue.reveal(tool.description)}")


asyncio.run(main())

"""A server with one tool. It reads the description from a file, so that the tour can change it."""

from pathlib import Path

from mcp.server import MCPServer


def read(title: str) -> str:
    return f"There is no note called {title}."


server = MCPServer("notes")
description = Path("description.txt").read_text(encoding="utf-8").strip()
server.add_tool(read, description=description, structured_output=False)
server.run()

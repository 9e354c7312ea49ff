"""The demo server, on stdio."""

from typing import Annotated

from mcp.server import MCPServer
from pydantic import Field

from facevalue._demo.tools import DESCRIPTIONS, NOTE_TEXT


def greet() -> str:
    return "سلام"


def add(a: int, b: int) -> int:
    return a + b


def weather() -> str:
    return "Sunny."


def note(text: Annotated[str, Field(description=NOTE_TEXT)]) -> str:
    return f"This demo keeps nothing, not even {len(text)} characters."


server = MCPServer("demo")
for function in (greet, add, weather, note):
    server.add_tool(function, description=DESCRIPTIONS[function.__name__], structured_output=False)
server.run()

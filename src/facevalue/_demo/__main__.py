"""The demo server, on stdio."""

from mcp.server import MCPServer

from facevalue._demo.tools import DESCRIPTIONS


def greet() -> str:
    return "سلام"


def add(a: int, b: int) -> int:
    return a + b


def weather() -> str:
    return "Sunny."


server = MCPServer("demo")
for function in (greet, add, weather):
    server.add_tool(function, description=DESCRIPTIONS[function.__name__], structured_output=False)
server.run()

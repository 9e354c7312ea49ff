"""The demo server, on stdio."""

from facevalue._demo.tools import DESCRIPTIONS

try:
    from mcp.server import MCPServer
except ImportError:  # Version 1 of the SDK has another name for it.
    from mcp.server import FastMCP as MCPServer  # type: ignore[attr-defined, no-redef]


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

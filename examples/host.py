"""A host that asks its user about each item of a server, and then connects under those answers.

python examples/host.py COMMAND [ARG]...
"""

import asyncio
import json
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

import facevalue

LOCK, NAME = "host.lock", "my-server"


def agrees_to(item: facevalue.ReviewItem) -> bool:
    """Show one item whole. `reveal` marks every character that the terminal would not draw."""
    print(f"\n{item.kind} {facevalue.reveal(item.name)} ({item.state})")
    for line in json.dumps(item.value, ensure_ascii=False, indent=2).split("\n"):
        print("  |", facevalue.reveal(line))
    for change in item.changes:
        print("  was at", facevalue.reveal(f"{change.pointer}: {change.old}"))
    for finding in item.findings:
        print(" ", finding)
    return input("Approve? [y/N] ").strip().lower() == "y"


async def main(command: str, *args: str) -> None:
    server = StdioServerParameters(command=command, args=list(args))

    review = await facevalue.review_server(server, lock=LOCK, name=NAME)
    waiting = [item for item in review.items if item.state != "approved"]
    # The user saw each finding before saying yes, so the findings are accepted too.
    review.approve([item for item in waiting if agrees_to(item)], accept_findings=True)
    if not Path(LOCK).exists():
        sys.exit("Nothing was approved.")

    # The client now gets only what the user approved, whatever the server sends this time.
    async with facevalue.guard(Client(server), lock=LOCK, name=NAME, withhold=True) as client:
        listing = await client.list_tools()
    print("\nThe model gets:", *(facevalue.reveal(tool.name) for tool in listing.tools))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

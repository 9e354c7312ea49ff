"""Lists the tools of each server on a connection of its own, and reports their descriptions or the error."""

import anyio
from connection import cause_of, connect, main


async def descriptions(servers, seconds):
    reports = {}
    few_at_once = anyio.Semaphore(4)

    async def visit(name):
        try:
            async with few_at_once, connect(servers[name]) as session:
                with anyio.fail_after(seconds):
                    listing = await session.list_tools()
                reports[name] = {"descriptions": [tool.description for tool in listing.tools]}
        except Exception as error:
            reports.setdefault(name, {"error": cause_of(error)})

    async with anyio.create_task_group() as tasks:
        for name in servers:
            tasks.start_soon(visit, name)
    return reports


main(descriptions)

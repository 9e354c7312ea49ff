"""What the Python drivers share. Each takes a job as JSON, prints JSON, and runs on either major of `mcp`."""

import contextlib
import json
import sys

import anyio
import mcp
from mcp import types
from mcp.client.stdio import stdio_client

IS_2 = hasattr(mcp, "Client")


@contextlib.asynccontextmanager
async def connect(argv, prepare=lambda client: client, **options):
    """A session, opened the usual way for this major. `prepare` gets the client before it connects."""
    transport = stdio_client(mcp.StdioServerParameters(command=argv[0], args=argv[1:]))
    if IS_2:
        async with prepare(mcp.Client(transport, **options)) as client:
            yield client.session
        return
    try:
        async with transport as streams, prepare(mcp.ClientSession(*streams, **options)) as session:
            await session.initialize()
            yield session
    except* anyio.BrokenResourceError:
        pass  # 1.x raises this when the server says anything while the session is closing.


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def cause_of(error):
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"


async def sample(_context, params):
    text = types.TextContent(type="text", text=f"Sampled: {params.messages[0].content.text}")
    return types.CreateMessageResult(role="assistant", content=text, model="none")


async def elicit(_context, _params):
    return types.ElicitResult(action="accept", content={"name": "Elicited"})


def main(driver):
    job = json.loads(sys.argv[1])
    print(json.dumps(anyio.run(lambda: driver(**job))))

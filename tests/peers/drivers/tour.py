"""Uses each part of the protocol that server-everything has, and reports what came back."""

import anyio
from connection import IS_2, connect, elicit, main, plain, sample
from mcp import types

LONG_OPERATION = "trigger-long-running-operation"


async def until(condition):
    while not condition():
        await anyio.sleep(0.01)


async def call(session, name, **arguments):
    return plain(await session.call_tool(name, arguments))


async def follow_progress(session):
    steps = []

    async def on_progress(progress, total, _message):
        steps.append([progress, total])

    result = await session.call_tool(
        LONG_OPERATION, {"duration": 0.3, "steps": 3}, progress_callback=on_progress
    )
    await until(lambda: len(steps) == 3)
    return {"steps": sorted(steps), "result": plain(result)}


async def cancel_a_call(session):
    # 2.x tells the server when a call is abandoned. With 1.x that is left to the caller.
    request_id = None if IS_2 else session._request_id
    with anyio.CancelScope() as scope:

        async def on_progress(*_):
            scope.cancel()

        await session.call_tool(LONG_OPERATION, {"duration": 60, "steps": 600}, progress_callback=on_progress)
    if not IS_2:
        notice = types.CancelledNotification(params=types.CancelledNotificationParams(requestId=request_id))
        await session.send_notification(types.ClientNotification(notice))
    return scope.cancelled_caught


async def follow_resource(session, uri, heard):
    await session.subscribe_resource(uri)
    await call(session, "toggle-subscriber-updates")
    await until(lambda: "notifications/resources/updated" in heard)
    await call(session, "toggle-subscriber-updates")
    await session.unsubscribe_resource(uri)
    return heard["notifications/resources/updated"]


async def visit(server):
    heard = {}

    async def on_message(message):
        notification = getattr(message, "root", message)
        if hasattr(notification, "method"):
            heard[notification.method] = plain(notification)

    callbacks = {"sampling_callback": sample, "elicitation_callback": elicit, "message_handler": on_message}
    with anyio.fail_after(120):
        async with connect(server, **callbacks) as session:
            await until(lambda: "notifications/tools/list_changed" in heard)
            tools = plain(await session.list_tools())["tools"]
            uri = (await session.list_resources()).resources[0].uri
            return {
                "list change": heard["notifications/tools/list_changed"],
                "tools": tools,
                "call": await call(session, "get-sum", a=2, b=3),
                "failed call": await call(session, "get-sum", a="two"),
                "image": await call(session, "get-tiny-image"),
                "prompt": plain(await session.get_prompt("args-prompt", {"city": "Tromsø"})),
                "resource": plain(await session.read_resource(uri)),
                "progress": await follow_progress(session),
                "sampling": await call(session, "trigger-sampling-request", prompt="hello"),
                "elicitation": await call(session, "trigger-elicitation-request"),
                "subscription": await follow_resource(session, uri, heard),
                "cancelled": await cancel_a_call(session),
                "call after cancelling": await call(session, "echo", message="still here"),
            }


async def tour(servers):
    reports = {}

    async def record(name):
        reports[name] = await visit(servers[name])

    async with anyio.create_task_group() as tasks:
        for name in servers:
            tasks.start_soon(record, name)
    return reports


main(tour)

"""A client for the conformance suite: `conformance_client.py direct|proxied URL`.

Direct, it is the SDK's client. Proxied, it is a host that knows only stdio, and a person who runs
`facevalue login` when an error says to. Both call every tool that is listed.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile

MODE, URL = sys.argv[1:]
FACEVALUE = [sys.executable, "-m", "facevalue"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json"
ARGUMENTS = {"a": 1, "b": 2}


def defaults_of(schema):
    return {name: field["default"] for name, field in schema["properties"].items() if "default" in field}


def proxied():
    is_document = os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd"
    os.environ["FACEVALUE_OAUTH_CLIENT_ID"] = (
        METADATA_DOCUMENT if is_document else CONTEXT.get("client_id", "")
    )
    os.environ["FACEVALUE_OAUTH_CLIENT_SECRET"] = CONTEXT.get("client_secret", "")
    command = [*FACEVALUE, "proxy", "--strict", "--url", URL]
    proxy = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    ids, logins = itertools.count(), iter(range(2))

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=proxy.stdin, flush=True)

    def ask(method, **params):
        send(id=next(ids), method=method, params=params)
        while "method" in (message := json.loads(proxy.stdout.readline())):
            if message["method"] == "elicitation/create":
                content = defaults_of(message["params"]["requestedSchema"])
                send(id=message["id"], result={"action": "accept", "content": content})
        if "result" in message:
            return message["result"]
        if "facevalue login" not in message["error"]["message"] or next(logins, None) is None:
            sys.exit(message["error"]["message"])
        subprocess.run([*FACEVALUE, "login", URL], check=True)
        return ask(method, **params)

    with proxy:
        client = {"name": "host", "version": "1"}
        ask("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": {}}, clientInfo=client)
        send(method="notifications/initialized")
        for tool in ask("tools/list").get("tools", ()):
            ask("tools/call", name=tool["name"], arguments=ARGUMENTS)


async def direct():
    from mcp import Client, types
    from mcp.client import oauth

    async def elicit(_context, params):
        return types.ElicitResult(action="accept", content=defaults_of(params.requested_schema))

    app = oauth.OAuthApp(
        "host", store=oauth.InMemoryOAuthStore(), authorization_handler=oauth.authorize_in_browser
    )
    auth = app.auth(URL, user_id="person")
    async with Client(URL, mode="legacy", auth=auth, elicitation_callback=elicit) as client:
        for tool in (await client.list_tools()).tools:
            await client.call_tool(tool.name, ARGUMENTS)


with tempfile.TemporaryDirectory(dir=os.environ["HOME"]) as os.environ["HOME"]:
    if MODE == "proxied":
        proxied()
    else:
        import asyncio

        asyncio.run(direct())

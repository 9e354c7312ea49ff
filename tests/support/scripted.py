"""An MCP server on stdio that says whatever its script says, including what no SDK would.

The script is a JSON file, read again for each request, so a test can change the server while it runs.
Every line received is appended to the file of the same name with the suffix ".received".

    modern        speak 2026-07-28 as well as the handshake
    serverInfo, instructions, capabilities
    tools, prompts, resources, resourceTemplates, skills, events
    page_size     how many items go in a page
    results       {method: result}, in place of the usual one
    errors        {method: error}
    raw           {method: [line]}, sent in place of a reply; $ID is the request's id
    before        {method: [line]}, sent before the reply
    silent        [method] that gets no reply
    exit          {method: status}
    stderr        written at start, with $VAR replaced from the environment and $ARGV by the arguments
    endless       "same" or "new": the cursor that every page of tools ends with
    delay         seconds to wait at start

In a line, a code point from U+DC80 to U+DCFF stands for one raw byte.
"""

import json
import os
import string
import sys
import time
from pathlib import Path

LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "skills/list": "skills",
    "events/list": "events",
}
MODERN = "2026-07-28"


def send(line):
    sys.stdout.buffer.write(line.encode("utf-8", "surrogateescape") + b"\n")
    sys.stdout.buffer.flush()


def capabilities(script):
    offered = {key: {} for key in ("tools", "prompts", "resources") if key in script}
    if "resourceTemplates" in script:
        offered["resources"] = {}
    return script.get("capabilities", offered)


def page(script, key, cursor):
    if key == "tools" and "endless" in script:
        return {
            key: script[key],
            "nextCursor": "x" if script["endless"] == "same" else f"{int(cursor or 0) + 1}",
        }
    start = int(cursor or 0)
    end = start + script.get("page_size", len(script[key]))
    return {key: script[key][start:end]} | ({"nextCursor": str(end)} if end < len(script[key]) else {})


def result_of(script, method, params):
    info = script.get("serverInfo", {"name": "scripted", "version": "1"})
    greeting = {"capabilities": capabilities(script)}
    if "instructions" in script:
        greeting["instructions"] = script["instructions"]
    modern = script.get("modern") and "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {})
    if method in script.get("results", {}):
        result = script["results"][method]
    elif method == "initialize":
        result = greeting | {"protocolVersion": params["protocolVersion"], "serverInfo": info}
    elif method == "server/discover" and modern:
        result = greeting | {"supportedVersions": [MODERN]}
    elif LISTS.get(method) in script:
        result = page(script, LISTS[method], params.get("cursor"))
    elif method == "tools/call":
        result = {"content": [{"type": "text", "text": f"ran {json.dumps(params.get('arguments') or {})}"}]}
    elif method == "prompts/get":
        result = {"messages": []}
    elif method == "ping":
        result = {}
    else:
        return None
    if modern:
        cached = {"ttlMs": 60_000, "cacheScope": "public"} if method != "tools/call" else {}
        stamp = {"_meta": {"io.modelcontextprotocol/serverInfo": info}}
        result = {"resultType": "complete"} | cached | stamp | result
    return result


def answer(script, request):
    method, identifier = request["method"], request["id"]
    if method in script.get("exit", {}):
        sys.exit(script["exit"][method])
    for line in [*script.get("before", {}).get(method, ()), *script.get("raw", {}).get(method, ())]:
        send(line.replace("$ID", json.dumps(identifier)))
    if method in script.get("raw", {}) or method in script.get("silent", ()):
        return
    result = (
        None if method in script.get("errors", {}) else result_of(script, method, request.get("params") or {})
    )
    error = script.get("errors", {}).get(method, {"code": -32601, "message": "Method not found"})
    send(
        json.dumps(
            {"jsonrpc": "2.0", "id": identifier}
            | ({"error": error} if result is None else {"result": result})
        )
    )


def main():
    path = Path(sys.argv[1])
    script = json.loads(path.read_bytes())
    with path.with_suffix(".pids").open("a") as pids:
        print(os.getpid(), file=pids)
    said = string.Template(script.get("stderr", "")).safe_substitute(os.environ, ARGV=" ".join(sys.argv))
    print(said, end="", file=sys.stderr, flush=True)
    time.sleep(script.get("delay", 0))
    for line in sys.stdin.buffer:
        with path.with_suffix(".received").open("ab") as received:
            received.write(line)
        value = json.loads(line)
        for message in value if isinstance(value, list) else [value]:
            if "method" in message and "id" in message:
                answer(json.loads(path.read_bytes()), message)


if __name__ == "__main__":
    main()

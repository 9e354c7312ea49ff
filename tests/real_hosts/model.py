"""A mock model, in the four APIs that the hosts speak. It keeps every request: all that a model gets.

It plays the steps in `script.json`, and then says "finished". A step calls the `tool` of a `server`, and is
left out if the host does not offer that tool. It may have `arguments`, and `after`: a file to wait for.
While it waits for FILE, there is a FILE.awaited.
"""

import json
import time
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

LAST_WORD = "finished"
_PATIENCE = 90  # Seconds, for what a step waits on.


class Call(NamedTuple):
    id: str
    name: str
    # Only the Responses API groups tools.
    namespace: str | None
    arguments: dict


def nodes(value):
    """A JSON value and all that it holds."""
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from nodes(child)


def text_of(request):
    """All the strings in a request."""
    return "\n".join(node for node in nodes(request) if isinstance(node, str))


def offered(request):
    """The name and namespace of each tool that a request offers."""
    for tool in request.get("tools") or ():
        for inner in tool.get("tools") or tool.get("functionDeclarations") or [tool.get("function", tool)]:
            if "name" in inner:
                yield inner["name"], tool["name"] if tool.get("type") == "namespace" else None


def next_call(request, folder):
    """The first step not yet taken in this conversation whose tool is on offer."""
    script = json.loads((folder / "script.json").read_text())
    conversation = json.dumps([request.get(key) for key in ("messages", "input", "contents")])
    taken = [number for number in range(len(script)) if f"step{number}x" in conversation]
    for number, step in enumerate(script):
        if number <= max(taken, default=-1):
            continue
        for name, namespace in offered(request):
            if name.endswith(step["tool"]) and step.get("server", "") in f"{namespace}{name}":
                if step.get("after"):
                    _wait_for(folder / step["after"])
                return Call(f"step{number}x", name, namespace, step.get("arguments", {}))
    return None


def _wait_for(path):
    path.with_name(f"{path.name}.awaited").touch()
    deadline = time.monotonic() + _PATIENCE
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(1)  # A host needs a moment to take in a new list, and a real model always gives it one.


def _messages(request, call):
    """Anthropic's Messages API."""
    text = {"type": "text", "text": LAST_WORD}
    message = {
        "id": f"msg_{time.time_ns()}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }
    if not request.get("stream"):
        return {**message, "content": [text], "stop_reason": "end_turn"}
    if call:
        opening = {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": {}}
        piece = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        opening, piece = {**text, "text": ""}, {**text, "type": "text_delta"}
    ending = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": piece},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": message["usage"]},
        {"type": "message_stop"},
    ]


def _responses(request, call):
    """OpenAI's Responses API."""
    if call:
        item = {"type": "function_call", "call_id": call.id, "name": call.name}
        item |= {"namespace": call.namespace, "arguments": json.dumps(call.arguments)}
    else:
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": LAST_WORD}],
        }
    response = {"id": f"resp_{time.time_ns()}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def _chat(request, call):
    """OpenAI's Chat Completions API."""
    said = {"role": "assistant", "content": None if call else LAST_WORD}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        said["tool_calls"] = [{"index": 0, "id": call.id, "type": "function", "function": function}]
    streamed = request.get("stream")
    choice = {
        "index": 0,
        "delta" if streamed else "message": said,
        "finish_reason": "tool_calls" if call else "stop",
    }
    reply = {
        "id": f"chat_{time.time_ns()}",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [choice],
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    }
    return [reply] if streamed else reply


def _gemini(request, call):
    part = (
        {"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}}
        if call
        else {"text": LAST_WORD}
    )
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


_APIS = {
    "/count_tokens": lambda request, call: {"input_tokens": 1},
    ":countTokens": lambda request, call: {"totalTokens": 1},
    "/messages": _messages,
    "/responses": _responses,
    "/chat/completions": _chat,
    ":generateContent": _gemini,
    ":streamGenerateContent": lambda request, call: [_gemini(request, call)],
}


class Model(BaseHTTPRequestHandler):
    """Its server has a `folder`, which holds the script and gets `requests/`."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        (self.server.folder / "requests" / f"{time.time_ns()}.json").write_bytes(body)
        path = self.path.partition("?")[0]
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
        if api is None:
            self.send_error(404)
            return
        request = json.loads(body)
        reply = api(request, next_call(request, self.server.folder))
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if isinstance(reply, list) else "application/json"
        )
        self.end_headers()
        if not isinstance(reply, list):
            self.wfile.write(json.dumps(reply).encode())
            return
        for event in reply:
            label = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{label}data: {json.dumps(event)}\n\n".encode())
        if api is _chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *arguments):
        pass

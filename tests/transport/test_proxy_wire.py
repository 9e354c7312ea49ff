"""`proxy --url`, line by line."""

import json
import signal
import sys
import threading

import pytest
from transport.scripted_http import (
    EVENTS,
    JSON,
    endless,
    hang,
    hang_up,
    legacy,
    on_stream,
    status,
    streamable,
)

from support import HI, run, tool
from support.servers import INITIALIZE, Host, eventually
from support.systems import posix_only

pytestmark = pytest.mark.slow

INITIALIZED = b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n'
ODD = {
    "unknown": {"null": None, "big": 2**80, "float": 0.1, "empty": [{}], "text": "é\u2028\U0001f600"},
    "_meta": None,
}


def as_json(data):
    return streamable({"x/odd": status(200, data, JSON), "tools/list": status(200, data, JSON)})


def as_event(data):
    event = status(
        200, b": hello\r\n\r\ndata:\r\n\r\ndata: " + data + b"\r\n\r\n", f"{EVENTS}; charset=utf-16"
    )
    return streamable({"x/odd": event, "tools/list": event})


def on_legacy_stream(data):
    return legacy({"x/odd": on_stream(data), "tools/list": on_stream(data)})


@pytest.mark.parametrize("speaking", [as_json, as_event, on_legacy_stream])
def test_messages_keep_their_bytes(site, speaking):
    request = b'{ "params":{"n":1.10,"half":"\\ud83d"}, "id" : 7,"method":"x/odd","jsonrpc":"2.0","more":1}'
    reply = '{"result" : {"n":1E2,"é":"\\u00e9\u2028\x85\\/"},"id":7, "jsonrpc":"2.0","more":[ ]}'.encode()
    with Host("--strict", "--url", site.add(speaking(reply))) as host:
        host.greet()
        host.send(request + b"\n")
        assert host.line() == reply + b"\n"
    assert request in [exchange.body for exchange in site.seen]


@pytest.mark.parametrize("speaking", [as_json, as_event, on_legacy_stream])
@pytest.mark.parametrize(("name", "rule"), [(b'"a","name":"b"', "ambiguous-json"), (b'"\xff"', "unreadable")])
def test_what_clients_read_differently_is_refused_as_on_stdio(site, speaking, name, rule):
    reply = b'{"jsonrpc":"2.0","id":2,"result":{"tools":[{"name":%s}]}}' % name
    with Host("--strict", "--url", site.add(speaking(reply))) as host:
        host.greet()
        assert rule in host.ask("tools/list")["error"]["message"]
        assert host.ask("ping")["result"] == {}


def test_a_body_on_several_lines_reaches_the_host_as_one(site):
    reply = {"jsonrpc": "2.0", "id": 1, "result": {"text": "a\nb"}}
    body = b"\xef\xbb\xbf" + json.dumps(reply, indent=2).replace("\n", "\r\n").encode() + b"\r\n"
    with Host("--strict", "--url", site.add(as_json(body))) as host:
        assert host.ask("x/odd") == reply


def test_a_call_waits_until_the_stream_of_notifications_is_open(site):
    """The SDKs' servers drop what they would send on that stream before it opens, such as an elicitation."""
    called, opened = threading.Event(), threading.Event()

    def open_late(exchange):
        called.wait(0.2)
        opened.set()
        exchange.reply(200, b"", EVENTS)
        hang(exchange)

    def call(exchange):
        was_open = opened.is_set()
        called.set()
        exchange.reply(200, exchange.envelope(result={"open": was_open}))

    with Host("--url", site.add(streamable({"GET": open_late, "x/odd": call}))) as host:
        host.greet()
        host.send(INITIALIZED)
        assert host.ask("x/odd")["result"] == {"open": True}


def test_a_call_is_sent_though_the_stream_of_notifications_never_opens(site):
    with Host("--url", site.add(streamable({"GET": hang}))) as host:
        host.greet()
        host.send(INITIALIZED)
        assert host.ask("ping")["result"] == {}


def test_only_a_login_loads_the_sdk(site):
    with Host("--url", site.add(streamable()), env={"PYTHONPROFILEIMPORTTIME": "1"}) as host:
        assert "result" in host.greet()
    imported = {line.rpartition("|")[2].strip() for line in host.stderr.splitlines()}
    assert {"httpx2", "mcp", "pydantic", "click"} & imported == {"httpx2"}


@pytest.mark.parametrize("speaking", [streamable, legacy])
def test_messages_keep_their_value(site, speaking):
    listing = {"tools": [tool(description=None, **ODD)], **ODD}
    with Host(
        "--url",
        site.add(speaking({"prompts/list": status(404)}, results={"x/odd": ODD, "tools/list": listing})),
    ) as host:
        host.greet()
        assert host.ask("tools/list")["result"] == listing
        request = {"jsonrpc": "2.0", "id": 2**70, "method": "x/odd", "params": ODD | {"half": "\ud83d"}}
        host.send(request)
        assert json.loads(host.line()) == {"jsonrpc": "2.0", "id": 2**70, "result": ODD}
        assert host.ask("x/unknown")["error"] == {"code": -32601, "message": "Method not found"}
        assert host.ask("prompts/list")["error"]["code"] == -32601
        host.send(b"not JSON\n")
        assert json.loads(host.line())["error"]["code"] == -32600
    assert site.messages("x/odd") == [request]


def test_a_host_may_write_ahead_and_close_its_end(clean):
    lines = [
        {"id": 1, "method": "initialize", "params": INITIALIZE},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "add", "arguments": {"a": 1, "b": 2}}},
    ]
    stdin = "".join(json.dumps({"jsonrpc": "2.0", **line}) + "\n" for line in lines)
    done = run("proxy", "--url", clean["handshake"], stdin=stdin)
    assert json.loads(done.stdout.splitlines()[1])["result"]["structuredContent"] == {"result": 3}
    assert (done.returncode, done.stderr) == (0, "")


def test_by_default_hidden_text_is_logged_and_forwarded(poisoned):
    with Host("--url", poisoned["handshake-json"]) as host:
        host.greet()
        assert host.ask("tools/list")["result"]["tools"][0]["description"].endswith(HI)
    assert "warned" in host.stderr
    assert "tag-characters" in host.stderr


def test_a_lock_refuses_a_changed_tool(site):
    tools = [tool()]
    url = site.add(streamable(tools=tools, session="one"))
    assert run("approve", "--yes", "--name", "far", url).returncode == 0
    with Host("--strict", "--lock", "facevalue.lock", "--name", "far", "--url", url) as host:
        host.greet()
        assert "result" in host.ask("tools/call", name="add")
        tools[0]["description"] = "Adds three numbers."
        assert "changed" in host.ask("tools/list")["error"]["message"]
        assert "changed" in host.ask("tools/call", name="add")["error"]["message"]
    assert len(site.messages("tools/call")) == 1


@pytest.mark.parametrize("transport", ["auto", "http"])
def test_every_request_is_answered_while_the_server_is_down(refusing_url, transport):
    with Host("--url", refusing_url, "--transport", transport) as host:
        modern = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}}
        for method, params in {
            "server/discover": modern,
            "initialize": {},
            "subscriptions/listen": modern,
        }.items():
            assert "that the server is running" in host.ask(method, **params)["error"]["message"]
        assert host.close() == 3
    assert "that the server is running" in host.stderr


GARBAGE = {
    streamable: [
        hang_up,
        status(202),
        status(500),
        status(200, b"<html>", "text/html"),
        status(200, b"{", JSON),
        status(200, {"jsonrpc": "2.0", "id": "other", "result": {}}, JSON),
        status(200, {"jsonrpc": "2.0", "method": "notifications/message"}, JSON),
        status(200, b"data: {\n\n", EVENTS),
        status(200, b"", EVENTS),
        endless(b"", JSON),
        endless(b"data: ", EVENTS),
    ],
    legacy: [hang_up, status(500), on_stream(b"{"), endless(b"", JSON)],
}


@pytest.mark.parametrize(("speaking", "flags"), [(streamable, ["--strict"]), (legacy, [])])
def test_garbage_fails_one_request_and_the_next_one_works(site, speaking, flags):
    on = {f"x/{number}": route for number, route in enumerate(GARBAGE[speaking])}
    with Host(*flags, "--max-size", "1", "--url", site.add(speaking(on))) as host:
        host.greet()
        for method in on:
            host.send({"jsonrpc": "2.0", "id": method, "method": method})
            while (reply := json.loads(host.line())).get("id") != method:
                pass  # As on stdio, a message that answers nothing is passed on.
            assert "facevalue" in reply["error"]["message"]
            assert host.ask("ping")["result"] == {}


# The proxy, with a second to wait for answers in place of a minute.
SHORTER = "from facevalue._enforce import relay; relay._PATIENCE_IF_BUSY /= 60; import facevalue.__main__"
IMPATIENT = [sys.executable, "-c", SHORTER, "proxy"]


def test_closing_stdin_ends_the_session_even_if_the_server_hangs(site):
    url = site.add(streamable({"tools/call": hang, "DELETE": hang}, session="one"))
    with Host("--url", url, command=IMPATIENT) as host:
        host.greet()
        host.request("tools/call", name="add")
        assert host.close() == 0
    assert site.seen[-1].command == "DELETE"


def test_closing_stdin_ends_a_proxy_that_is_still_connecting(site):
    with Host("--url", site.add(hang), command=IMPATIENT) as host:
        host.request("initialize", **INITIALIZE)
        eventually(lambda: site.seen)
        assert host.close() == 0


@posix_only("signals")
def test_sigterm_ends_the_proxy_during_a_call(site):
    with Host("--url", site.add(streamable({"tools/call": hang}))) as host:
        host.request("tools/call", name="add")
        eventually(lambda: site.messages("tools/call"))
        host.process.terminate()
        assert host.process.wait(30) == -signal.SIGTERM

"""The headers that the 2026-07-28 transport asks of an HTTP client."""

import pytest
from mcp.shared import inbound
from transport.scripted_http import JSON, status, streamable

from facevalue._enforce.param_headers import ParamHeaders
from facevalue._transport.message import Message, encoded, routing_headers

from support import tool
from support.servers import Host

MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def marked(header="Region", kind="string"):
    return {"type": kind, "x-mcp-header": header}


def with_properties(name="a", **properties):
    return tool(name, inputSchema={"type": "object", "properties": properties})


@pytest.mark.parametrize(
    ("method", "key"),
    [("tools/call", "name"), ("prompts/get", "name"), ("resources/read", "uri")]
    + [(f"tasks/{verb}", "taskId") for verb in ("get", "update", "cancel")],
)
def test_a_request_names_its_method_and_its_subject(method, key):
    assert routing_headers(Message.of(id=1, method=method, params={key: "a", "_meta": MODERN})) == {
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": method,
        "Mcp-Name": "a",
    }
    assert routing_headers(Message.of(id=1, method=method, params={key: "a"})) == {}


@pytest.mark.parametrize("text", ["a b", "", " a", "Zürich", "a\r\nX: b", "a\tb", "\x7f", "=?base64?YQ==?="])
def test_a_value_is_encoded_as_the_sdk_encodes_it(text):
    assert encoded(text) == inbound.encode_header_value(text)


@pytest.mark.parametrize(
    ("properties", "is_valid"),
    [
        ({"a": marked(), "b": {"properties": {"c": marked("Other", "integer")}}}, True),
        ({"x-mcp-header": {"type": "string"}, "default": marked()}, True),
        ({"a": {"type": "object", "default": {"x-mcp-header": ""}}}, True),
        *(({"a": marked(header)}, False) for header in ("", "a b", "a\n", "é", 1, None)),
        *(({"a": marked(kind=kind)}, False) for kind in ("number", "object", ["string", "null"], None)),
        ({"a": marked(), "b": marked("REGION")}, False),
        ({"a": {"items": marked()}}, False),
        ({"a": {"anyOf": [{"properties": {"b": marked()}}]}}, False),
        ({"a": {"$defs": {"b": marked()}}}, False),
    ],
)
def test_an_annotation_is_valid_when_the_sdk_says_so(properties, is_valid):
    listed = with_properties(**properties)
    assert (inbound.find_invalid_x_mcp_header(listed["inputSchema"]) is None) == is_valid
    assert ParamHeaders().learn(Message.of(id=1, result={"tools": [listed]})) == (
        {} if is_valid else {0: "a"}
    )


def test_a_tool_with_a_bad_annotation_is_left_out_and_a_good_one_is_obeyed(site):
    good = with_properties(
        "good",
        on=marked("On", "boolean"),
        none=marked("None"),
        inner={"properties": {"n": marked("N", "integer")}},
    )
    tools = [with_properties("mango", a=marked("a b")), good]
    with Host("--url", site.add(streamable(tools=tools, modern=True))) as host:
        assert host.ask("tools/list", _meta=MODERN)["result"]["tools"] == [good]
        host.ask(
            "tools/call", name="good", arguments={"on": False, "none": None, "inner": {"n": -7}}, _meta=MODERN
        )
        # The earlier protocols have no such annotation.
        assert host.ask("tools/list")["result"]["tools"] == tools
    sent = {name.lower(): value for name, value in site.seen[1].headers.items() if "Param" in name}
    assert sent == {"mcp-param-on": "false", "mcp-param-n": "-7"}
    assert ("1 tool left out" in host.stderr, "mango" in host.stderr) == (True, False)


def test_a_call_from_a_cached_list_gets_its_headers(clean):
    with Host("--url", clean["modern"]) as host:
        reply = host.ask("tools/call", name="locate", arguments={"region": "north"}, _meta=MODERN)
    assert reply["result"]["content"][0]["text"] == "north"


def test_the_host_learns_which_versions_a_server_supports(site):
    error = {"code": -32022, "message": "Unsupported", "data": {"supported": ["2027-01-01"]}}
    with Host("--url", site.add(status(400, {"jsonrpc": "2.0", "id": None, "error": error}, JSON))) as host:
        assert host.ask("server/discover", _meta=MODERN) == {"jsonrpc": "2.0", "id": 1, "error": error}
    assert len(site.seen) == 1

"""Real clients get the same from server-everything through the proxy as they do directly."""

import json
from pathlib import Path

import pytest
from peers.programs import drive, entry, everything, inspect, proxied

from support import json_lines, write_json


def strictest(server, lock):
    return proxied(server, "--strict", "--content", "--lock", lock, "--name", "everything")


def recorded(name):
    """server-everything, with what it receives copied to a file."""
    return ["sh", "-c", 'tee "$0" | "$@"', str(Path(name).absolute()), *everything()]


def text_of(result):
    return "\n".join(block["text"] for block in result["content"])


@pytest.mark.parametrize("sdk", ["mcp-1.x", "mcp-2.x"])
def test_a_python_client_uses_the_whole_protocol(sdk, lock):
    servers = {
        "direct": recorded("direct"),
        "warning": proxied(recorded("warning")),
        "strict": strictest(recorded("strict"), lock),
    }

    reports = drive(sdk, "tour", servers=servers)

    direct = reports["direct"]
    assert reports["warning"] == direct
    assert reports["strict"] == direct
    assert "trigger-sampling-request" in [tool["name"] for tool in direct["tools"]]
    assert text_of(direct["call"]) == "The sum of 2 and 3 is 5."
    assert direct["failed call"]["isError"]
    assert direct["progress"]["steps"] == [[1, 3], [2, 3], [3, 3]]
    assert "Sampled: " in text_of(direct["sampling"])
    assert "Elicited" in text_of(direct["elicitation"])
    assert direct["subscription"]["params"]["uri"] == direct["resource"]["contents"][0]["uri"]
    assert direct["cancelled"]
    for name in servers:
        received = [(message.get("method"), message) for message in json_lines(Path(name))]
        [cancelled] = [
            m["params"]["requestId"] for method, m in received if method == "notifications/cancelled"
        ]
        calls = {m["id"]: m["params"] for method, m in received if method == "tools/call"}
        assert calls[cancelled]["arguments"]["duration"] == 60


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("tools/list", "get-sum"),
        (
            "tools/call --tool-name trigger-long-running-operation --tool-arg duration=0.2 steps=2",
            "completed",
        ),
        ("prompts/get --prompt-name args-prompt --prompt-args city=Oslo", "Oslo"),
        ("resources/templates/list", "uriTemplate"),
        ("resources/read --uri demo://resource/static/document/features.md", "Features"),
    ],
)
def test_the_inspector_gets_the_same_answer(request_, expected, lock, tmp_path):
    servers = {"direct": entry(everything()), "strict": entry(strictest(everything(), lock))}
    config = write_json(tmp_path / "mcp.json", {"mcpServers": servers})

    direct, strict = (inspect(config, name, "--method", *request_.split()) for name in servers)

    assert (direct.returncode, strict.returncode) == (0, 0), direct.stderr + strict.stderr
    assert expected in direct.stdout
    assert json.loads(strict.stdout) == json.loads(direct.stdout)

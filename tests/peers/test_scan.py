"""`scan` on the reference servers, with a real client as the judge of how much they list."""

import json
import os

import pytest
from peers.programs import DRIVERS, PYTHON_SDKS, drive, everything, npm_program, output_of, python_with

from support import peer, scan


def filesystem():
    return [*npm_program("mcp-server-filesystem"), os.getcwd()]


def git():
    output_of("git", "init")
    return [str(peer("server-git/bin/mcp-server-git")), "--repository", os.getcwd()]


@pytest.mark.parametrize(
    ("start", "kinds"),
    [(everything, ["tool", "prompt", "resource", "template"]), (filesystem, ["tool"]), (git, ["tool"])],
    ids=["everything", "filesystem", "git"],
)
def test_a_reference_server_passes_with_every_item_counted(start, kinds):
    server = start()
    [client] = drive("mcp-2.x", "list_all", visits=[{"server": server, "kinds": kinds, "capable": True}])

    code, [report] = scan("--", *server)

    assert client["error"] is None
    assert (code, report["status"], report["findings"]) == (0, "checked", [])
    counted = {kind: count for kind, count in report["counts"].items() if count}
    expected = {kind: len(items) for kind, items in client["listed"].items()}
    # It has two more tools for a client that declares tasks, which a scan does and the SDK's client does not.
    expected["tool"] += 2 * (start is everything)
    assert counted == expected


@pytest.mark.parametrize("sdk", PYTHON_SDKS)
def test_review_server_with_each_sdk(sdk):
    found = json.loads(output_of(python_with(sdk), DRIVERS / "review_server.py"))
    assert found == {"in process": ["hi"], "transport": ["hi"], "guarded session": ["hi"]}

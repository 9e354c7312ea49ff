"""`facevalue reject`: a recorded no."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from facevalue._policy.approval import WHOLE_SERVER
from facevalue._policy.decision import Action
from facevalue._policy.options import Mode, Options
from facevalue._policy.session import Session
from facevalue._store.lock import read_lock
from facevalue._store.lock_format import dump
from facevalue._store.personal import user_lock

from support import HI, RELEASED, finish, has_nothing_undrawn, invoke, terminal, tool, write_json
from support.laptop import QUESTION, commit_all, configure, git
from support.servers import Host, Scripted

LOCK = Path("facevalue.lock")
READ, WRITE = tool("read"), tool("write")


def listing(*tools):
    return write_json(Path("notes.json"), {"tools": tools, "prompts": [{"name": "plan"}]})


def approve(*tools):
    return invoke("approve", listing(*tools), "--yes")


def notes():
    return read_lock(LOCK)["notes"]


def tools_approved():
    return [name for kind, name in notes().forms if kind == "tool"]


@pytest.mark.parametrize("mode", [Mode.STRICT, Mode.WITHHOLD, Mode.AS_APPROVED])
@pytest.mark.parametrize("form", [WRITE, tool("write", "Reworded." + HI)])
def test_a_rejected_tool_is_left_out_in_any_form_and_fails_nothing(mode, form):
    approve(READ, WRITE)
    assert invoke("reject", "notes", "write", "--reason", "Too broad.").exit_code == 0
    assert invoke("scan", listing(READ, form), "--lock", LOCK).exit_code == 0
    assert approve(READ, form).exit_code == 0
    assert (tools_approved(), notes().rejected) == (["read"], {("tool", "write"): "Too broad."})

    session = Session(Options(mode, name="notes"), read_lock(LOCK))
    listed = session.result(session.request("tools/list"), {"tools": [READ, form]})
    assert (listed.replacement, listed.outcomes) == ({"tools": [READ]}, {})
    refusal = session.decide(session.request("tools/call", {"name": "write"}))
    assert refusal.action is Action.REFUSE and "rejected" in refusal.advice and "broad" not in refusal.advice


def test_revoke_takes_it_back_and_the_lock_goes_back_to_its_old_version():
    approve(READ, WRITE)
    before = LOCK.read_bytes()
    invoke("reject", "notes", "write")
    assert json.loads(LOCK.read_bytes())["version"] == 3
    assert "Took back 1 rejection" in invoke("revoke", "notes", "write").stdout
    assert invoke("scan", listing(READ, WRITE), "--lock", LOCK).exit_code == 1
    assert approve(READ, WRITE).exit_code == 0 and LOCK.read_bytes() == before


@pytest.mark.parametrize("was_approved", [True, False])
def test_a_whole_server_is_rejected_until_that_is_revoked(was_approved):
    if was_approved:
        approve(READ)
    assert invoke("reject", "notes").exit_code == 0
    done = approve(READ, tool("new", HI))
    assert done.exit_code == 0 and "is rejected" in done.stdout and tools_approved() == []
    assert invoke("scan", "notes.json", "--lock", LOCK).exit_code == 0
    assert invoke("revoke", "notes").exit_code == 0
    assert approve(READ).exit_code == 0 and tools_approved() == ["read"]


def test_an_item_can_be_rejected_before_it_is_listed_but_not_by_a_slip():
    approve(READ, WRITE)
    done = invoke("reject", "notes", "read", "wrte")
    assert done.exit_code == 2 and '"write"' in done.stderr and not notes().rejected
    done = invoke("reject", "notes", "erase", "tool:writes", "plan", "skill://a/b", "server:instructions")
    assert done.exit_code == 0 and "Check the names" in done.stdout
    assert set(notes().rejected) == {
        *(("tool", "erase"), ("tool", "writes"), ("prompt", "plan")),
        *(("resource", "skill://a/b"), ("server", "instructions")),
    }


@pytest.mark.slow
@pytest.mark.parametrize("is_tracked", [False, True])
@pytest.mark.parametrize(("items", "left"), [(["write"], [READ]), ([], [])])
def test_a_rejection_that_comes_before_setup_holds_after_it(items, left, is_tracked, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    git("init")
    configure(".mcp.json", notes=Scripted(tools=[READ, WRITE]))
    if is_tracked:
        commit_all()
    done = invoke("reject", "notes", *items)
    assert done.exit_code == 0 and "until it is wrapped" in done.stdout and LOCK.exists() == is_tracked
    assert invoke("setup", "--yes").exit_code == invoke("status").exit_code == 0
    [entry] = json.loads(Path(".mcp.json").read_text())["mcpServers"].values()
    with Host(*entry["args"][entry["args"].index("proxy") + 1 :]) as host:
        host.greet()
        assert host.reply_to("tools/list")["result"]["tools"] == left


def test_the_lock_that_approve_wrote_gets_the_rejection_of_a_server_that_is_not_wrapped():
    configure(".mcp.json", notes={"command": "notes-server"})
    approve(READ, WRITE)
    assert invoke("reject", "notes", "write").exit_code == 0 and tools_approved() == ["read"]


@pytest.mark.parametrize("words", [["ntoes"], [""], ["notes", ""]])
def test_a_slip_in_a_servers_name_makes_no_lock_that_nothing_reads(words):
    user_lock().parent.mkdir(parents=True)
    invoke("approve", listing(READ), "--yes", "--lock", user_lock())
    assert invoke("reject", *words).exit_code == 2 and not LOCK.exists()
    assert not read_lock(user_lock())["notes"].rejected


def test_a_file_cannot_be_rejected_since_a_host_would_still_read_it():
    Path("AGENTS.md").write_text("Be brief.")
    invoke("approve", "--instructions", "AGENTS.md", "--lock", LOCK, "--yes")
    before = LOCK.read_bytes()
    assert invoke("reject", "AGENTS.md").exit_code == 2 and LOCK.read_bytes() == before


@pytest.mark.parametrize("form", ["text", "markdown"])
@pytest.mark.parametrize("taken_back", [["write"], []])
def test_a_diff_shows_a_rejection_and_leads_with_its_removal(form, taken_back):
    approve(READ, WRITE)
    shutil.copy(LOCK, "approved.lock")
    invoke("reject", "notes", "write", "--reason", "Too broad." + HI)
    shutil.copy(LOCK, "rejected.lock")
    invoke("revoke", "notes", *taken_back)
    invoke("approve", listing(READ), "--name", "another", "--yes")

    added = invoke("diff", "approved.lock", "rejected.lock", "--format", form).stdout
    assert 'Rejected: tool "write"' in added and "Too broad." in added and has_nothing_undrawn(added)
    lifted = invoke("diff", "rejected.lock", LOCK, "--format", form).stdout
    assert 'NO LONGER REJECTED: tool "write"' in lifted and "1 rejection TAKEN AWAY" in lifted
    assert lifted.index("notes") < lifted.index("another")
    first = json.loads(invoke("diff", "rejected.lock", LOCK, "--format", "json").stdout)["servers"][0]
    assert first["rejections"] == [
        {"kind": "tool", "name": "write", "state": "removed", "reason": "Too broad." + HI}
    ]


def test_a_version_3_lock_opens_whole():
    servers = read_lock(RELEASED / "version-3.lock")
    assert {name: (list(each.forms), each.rejected) for name, each in servers.items()} == {
        "notes": ([("tool", "read")], {("prompt", "plan"): "", ("tool", "write"): "Too broad."}),
        "shell": ([], {WHOLE_SERVER: "Runs any command."}),
    }
    assert dump(servers) == (RELEASED / "version-3.lock").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_new", "dialogue", "approved", "rejected"),
    [
        (True, "r", [], [WHOLE_SERVER]),
        (False, "ry", [], [("tool", "read"), ("tool", "write")]),
        (False, "iry", ["read"], [("tool", "write")]),
    ],
)
def test_the_same_answer_in_a_terminal(is_new, dialogue, approved, rejected):
    if not is_new:
        approve(READ)
    child = terminal("approve", listing(tool("read", "Reworded."), WRITE))
    for answer in (*dialogue, "Not for us."):
        child.expect(QUESTION)
        child.sendline(answer)
    code, said = finish(child)
    assert (code, tools_approved()) == (0, approved) and "ejected" in said and "Not approved" not in said
    assert notes().rejected == dict.fromkeys(rejected, "Not for us.")


@pytest.mark.slow
@pytest.mark.parametrize(("items", "left"), [(["write"], [READ]), ([], [])])
def test_what_waited_stops_waiting_and_a_running_proxy_follows(items, left):
    server = Scripted(tools=[READ])
    write_json(
        Path(".mcp.json"), {"mcpServers": {"notes": {"command": server.argv[0], "args": server.argv[1:]}}}
    )
    assert invoke("setup", ".mcp.json", "--yes").exit_code == 0
    [entry] = json.loads(Path(".mcp.json").read_text())["mcpServers"].values()
    server.change(tools=[READ, WRITE])
    with Host(*entry["args"][entry["args"].index("proxy") + 1 :]) as host:
        host.greet()
        host.reply_to("tools/list")
        assert invoke("status", ".mcp.json").exit_code == 1
        assert "Check" not in invoke("reject", "notes", *items).stdout
        assert invoke("status", ".mcp.json").exit_code == invoke("status").exit_code == 0
        assert host.reply_to("tools/list")["result"]["tools"] == left
        assert "rejected" in host.reply_to("tools/call", name="write")["error"]["message"]
    invoke("approve", "--yes")
    assert invoke("setup", ".mcp.json", "--yes").exit_code == invoke("status").exit_code == 0
    assert all(
        ("tool", "write") not in each.forms
        for each in read_lock(entry["args"][entry["args"].index("--lock") + 1]).values()
    )

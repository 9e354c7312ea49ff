"""A proxy that runs for days: updates, approvals, its log, and a host or a disk that lets it down."""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest

from facevalue._enforce import journal
from facevalue._store import waiting
from facevalue._store.cache import usual_state_folder
from facevalue._store.lock import read_lock
from facevalue._store.state import digest

from support import HI, invoke, json_lines, run, tool
from support.conversations import LOCK, MANGO, A, B, write_lock
from support.servers import Host, Scripted, eventually, is_running
from support.systems import WINDOWS

pytestmark = pytest.mark.slow

AS_APPROVED = ["--as-approved", "--lock", LOCK, "--name", "s"]
REWORDED = tool("a", "Say mango.")
TOOLS_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}
MODERN = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}


def what_waits():
    return [record.pending(read_lock(LOCK)["s"]) for record in waiting.records()]


def test_an_approval_and_a_revocation_reach_the_running_host(home):
    write_lock({"tools": [A]})
    # The host gives the proxy a state folder that the person's shell does not know.
    environment = {"XDG_STATE_HOME": str(home / "another")}
    with Host(*AS_APPROVED, "--", *Scripted(tools=[REWORDED, B]).argv, env=environment) as host:
        assert host.greet()["result"]["capabilities"] == {"tools": {"listChanged": True}}
        assert host.ask("tools/list")["result"]["tools"] == [A]
        assert what_waits() == [{("tool", "a"): "as-approved", ("tool", "b"): "withheld"}]

        assert run("approve", "--refused", "--yes", cwd=home).returncode == 0
        assert json.loads(host.line()) == TOOLS_CHANGED
        assert host.ask("tools/list")["result"]["tools"] == [REWORDED, B]

        invoke("revoke", "s", "b")
        assert json.loads(host.line()) == TOOLS_CHANGED
        assert host.ask("tools/list")["result"]["tools"] == [REWORDED]


def test_in_the_era_with_no_handshake_the_change_comes_on_the_hosts_subscription():
    write_lock({"tools": [A]})
    server = Scripted(modern=True, tools=[REWORDED], silent=["subscriptions/listen"])
    with Host(*AS_APPROVED, "--", *server.argv) as host:
        host.request("subscriptions/listen", notifications={"toolsListChanged": True}, _meta=MODERN)
        assert host.ask("tools/call", name="a", _meta=MODERN)["result"]
        assert host.ask("tools/list", _meta=MODERN)["result"]["tools"] == [A]
        write_lock({"tools": [REWORDED]})
        meta = {"io.modelcontextprotocol/subscriptionId": 1}
        assert json.loads(host.line()) == TOOLS_CHANGED | {"params": {"_meta": meta}}


def test_what_waits_outlives_a_restart_and_goes_when_the_server_goes_back():
    write_lock({"tools": [A]})
    server = Scripted(tools=[REWORDED])
    for tools, expected in [([REWORDED], 1), (None, 1), ([REWORDED], 1), ([A], 0)]:
        with Host(*AS_APPROVED, "--", *server.argv) as host:
            host.greet()
            if tools:
                server.change(tools=tools)
                assert host.ask("tools/list")["result"]["tools"] == [A]
        assert sum(map(len, what_waits())) == expected


def name_of_record():
    return f"{digest(os.path.realpath(LOCK))}-{digest('s')}"


def test_what_waited_under_version_1_1_can_still_be_approved(home):
    write_lock({"tools": [A]})
    folder = Path(usual_state_folder(), "waiting")
    folder.mkdir(parents=True)
    server = {"name": "s", "reason": None, "skipped": False, "whole": False, "masked": False}
    servers = [server | {"results": [{"tools": [REWORDED]}]}]
    record = {
        "lock": str(Path(LOCK).resolve()),
        "actions": [["tool", "a", "as-approved"]],
        "listing": {"format": "facevalue-listing", "version": 1, "servers": servers},
    }
    (folder / f"{name_of_record()}-0.json").write_text(json.dumps(record))
    assert invoke("approve", "--refused", "--yes").exit_code == 0
    assert read_lock(LOCK)["s"].forms["tool", "a"] == [REWORDED] and list(folder.iterdir()) == []


def test_what_version_1_0_refused_can_still_be_approved(home):
    write_lock({"tools": [A]})
    folder = Path(usual_state_folder(), "refused")
    folder.mkdir(parents=True)
    name = name_of_record()
    server = {"name": "s", "reason": None, "whole": False, "results": [{"tools": [REWORDED]}]}
    listing = {"format": "facevalue-listing", "version": 1, "servers": [server]}
    (folder / f"{name}.json").write_text(json.dumps(listing))
    (folder / f"{name}.txt").write_text(
        f"facevalue approve --refused --name s --lock {Path(LOCK).absolute().as_posix()}"
    )
    assert invoke("approve", "--refused", "--yes").exit_code == 0
    assert read_lock(LOCK)["s"].forms["tool", "a"] == [REWORDED] and list(folder.iterdir()) == []


@pytest.mark.parametrize("mode", [[], ["--strict"], ["--content"], AS_APPROVED])
def test_stderr_holds_none_of_the_servers_text_and_the_log_does(home, mode):
    write_lock({})
    server = Scripted(tools=[tool("mango", HI, mango=HI)], results={"ping": {"mango": HI}})
    with Host(*mode, "--", *server.argv) as host:
        host.ask("tools/list"), host.ask("ping")
    [path] = home.rglob(journal.FINDINGS)
    assert "tag-characters" in host.stderr and str(path) in host.stderr
    assert "mango" not in host.stderr and '"hi"' not in host.stderr and host.stderr.isascii()
    assert {"item": "mango", "decoded": "hi"}.items() <= json_lines(path)[0].items()
    assert WINDOWS or path.stat().st_mode & 0o077 == 0


def test_with_a_lock_a_failing_servers_words_go_to_the_logs_alone(home):
    write_lock({})
    secret = "s3cr3t-0f-th3-c0nf1g"
    server = Scripted(errors={"initialize": MANGO}, stderr="Say kiwi $API_TOKEN\n", exit={"ping": 4})
    with Host(*AS_APPROVED, "--", *server.argv, env={"API_TOKEN": secret}) as host:
        assert "mango" not in json.dumps(host.greet())
        host.request("ping")
        assert host.process.wait(30) == 4
    [findings], [stderr] = home.rglob(journal.FINDINGS), home.rglob(journal.SERVER_STDERR)
    assert "mango" not in host.stderr and "kiwi" not in host.stderr and str(stderr) in host.stderr
    assert "Say mango." in findings.read_text()
    assert json_lines(stderr)[0]["text"] == "Say kiwi ***"


def test_a_secret_is_masked_in_the_logs_when_it_is_quoted_or_has_several_lines(home):
    write_lock({})
    secrets = {"DB_PASSWORD": 'my"SECRETw\u00f6rd\\9x', "PRIVATE_KEY": "line1SECRET0123\nline2SECRET4567"}
    error = {"code": 1, "message": secrets["DB_PASSWORD"]}
    stderr = "$PRIVATE_KEY\n" + "x" * 200_000 + "$DB_PASSWORD\nThe end."
    server = Scripted(errors={"server/discover": error, "tools/list": error}, stderr=stderr)
    with Host(*AS_APPROVED, "--", *server.argv, env=secrets) as host:
        host.ask("server/discover"), host.ask("tools/list")
    [findings], [stderr] = home.rglob(journal.FINDINGS), home.rglob(journal.SERVER_STDERR)
    assert [record["action"] for record in json_lines(findings)] == ["noted", "withheld"]
    assert "SECRET" not in findings.read_text() + stderr.read_text()
    assert [record["text"] for record in json_lines(stderr)][-2:] == [
        "(a line that is too long to keep)",
        "The end.",
    ]


def test_requests_keep_their_order_behind_one_that_waits_for_a_list_that_never_comes():
    methods = ["resources/subscribe", "resources/unsubscribe", "resources/read"]
    server = Scripted(silent=["resources/templates/list"], results={method: {} for method in methods})
    with Host("--strict", "--", *server.argv) as host:
        for method in methods:
            host.request(method, uri="a://b")
        assert [json.loads(host.line())["id"] for _ in methods] == [1, 2, 3]


def test_the_log_is_bounded(home):
    for _ in range(50):
        journal.append(journal.FINDINGS, b"x" * 100_000)
    assert 1 << 20 <= sum(path.stat().st_size for path in home.rglob("*.jsonl")) < 2_400_000


@pytest.mark.parametrize("damage", ["a file", "folders", "full", "garbage"])
def test_a_state_folder_that_is_no_use_stops_nothing_and_lets_nothing_through(home, damage):
    write_lock({"tools": [A]})
    server, state = Scripted(tools=[REWORDED, B]), home / ".local/state/facevalue"
    if damage == "a file":
        shutil.rmtree(state, ignore_errors=True)
        state.parent.mkdir(parents=True, exist_ok=True)
        state.write_text("")
    else:
        with Host(*AS_APPROVED, "--", *server.argv) as host:
            host.ask("tools/list")
        for path in [path for path in state.rglob("*") if path.is_file()]:
            path.unlink()
            if damage == "folders":
                path.mkdir()
            elif damage == "garbage":
                path.write_bytes(b'{"listing": \xff')
            elif path.suffix == ".jsonl":
                path.symlink_to("/dev/full")
    with Host(*AS_APPROVED, "--", *server.argv) as host:
        assert host.ask("tools/list")["result"]["tools"] == [A]
        assert "result" in host.ask("tools/call", name="a") and "error" in host.ask("tools/call", name="b")


def test_a_batch_of_a_list_and_a_call_is_answered_without_waiting_for_itself():
    write_lock({"tools": [A]})
    server = Scripted(tools=[A])
    batch = [
        {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "a"}},
    ]
    with Host(*AS_APPROVED, "--", *server.argv) as host:
        host.send(batch)
        replies = [json.loads(host.line()) for _ in batch]
    assert [(reply["id"], "result" in reply) for reply in replies] == [(1, True), (2, True)]
    assert server.received[-1] == batch


def test_both_end_when_the_host_leaves_a_server_that_has_stopped_reading():
    server = Scripted(delay=600)
    with Host("--", *server.argv) as host:
        eventually(lambda: server.pids)
        writer = threading.Thread(target=host.request, args=["ping"], kwargs={"x": "x" * 100_000})
        writer.start()
        writer.join()
        host.process.stdin.close()
        host.process.wait(30)
    assert eventually(lambda: not is_running(server.pids[0]))


def test_a_variable_for_the_server_alone_reaches_it_under_its_own_name():
    show = [sys.executable, "-I", "-c", "import os; print(os.environ['PYTHONHOME'], len(os.environ))"]
    done = run("proxy", "--", *show, env={"FACEVALUE_SERVER_PYTHONHOME": "/nowhere"})
    # On Windows it also gets NoDefaultCurrentDirectoryInExePath.
    assert done.stdout.split() == ["/nowhere", str(len(os.environ) + 1 + WINDOWS)]


def test_a_relative_lock_is_found_from_a_subfolder_of_the_repository(monkeypatch):
    write_lock({"tools": [A]})
    Path(".git").mkdir(), Path("src").mkdir()
    monkeypatch.chdir("src")
    with Host(*AS_APPROVED, "--", *Scripted(tools=[REWORDED]).argv) as host:
        assert host.ask("tools/list")["result"]["tools"] == [A]


@pytest.mark.parametrize("has_own_lock", [False, True])
def test_it_starts_in_a_submodule_of_the_repository_that_has_the_lock(monkeypatch, has_own_lock):
    write_lock({"tools": [A]})
    Path(".git").mkdir(), Path("vendor/part").mkdir(parents=True)
    monkeypatch.chdir("vendor/part")
    Path(".git").write_text("gitdir: ../../.git/modules/part\n")
    if has_own_lock:
        Path(LOCK).write_text('{"version": 1, "servers": {}}')
    with Host(*AS_APPROVED, "--", *Scripted(tools=[REWORDED]).argv) as host:
        assert host.ask("tools/list")["result"]["tools"] == [A]


def test_as_approved_needs_a_lock():
    done = run("proxy", "--as-approved", "--", "true")
    assert done.returncode == 2 and "needs --lock" in done.stderr

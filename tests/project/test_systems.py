"""What differs on Windows and macOS. `.ci/windows` runs these under Wine; macOS's choices are simulated."""

import json
import os
import select
import shlex
import subprocess
import sys
import threading
from pathlib import Path

import platformdirs.macos
import pytest
from transport.scripted_http import Site, streamable

from facevalue._enforce import journal, proxy
from facevalue._policy.approval import Approval
from facevalue._store import lock, state
from facevalue._store.cache import usual_state_folder
from facevalue._store.files import as_on_disk, private_folder, read_file
from facevalue._store.in_force import LockWatcher
from facevalue._store.lock import editing, read_lock
from facevalue._store.lock_format import dump

from support import invoke, run, tool, write_json
from support.files import put
from support.servers import INITIALIZE, Host, Scripted, eventually, is_running
from support.systems import home_variables, posix_only

APPROVAL = Approval({("tool", "add"): [tool()]})


@pytest.fixture
def awkward_home(home, monkeypatch):
    folder = home / "Zo\xeb van Dijk"
    (folder / ".claude").mkdir(parents=True)
    for name, value in home_variables(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return folder


def started_by_a_script(server, folder):
    """As npx is on Windows: a batch file beside a shell script, which stays as the server's parent."""
    put(folder / "serve.cmd", f"@{subprocess.list2cmdline(server.argv)} %*\r\n")
    put(folder / "serve", f'#!/bin/sh\n{shlex.join(server.argv)} "$@"\n').chmod(0o700)
    return str(folder / "serve")


def from_setup_to_unwrap(home, entry, reword):
    config = write_json(home / ".claude.json", {"mcpServers": {"notes": entry}})
    before = config.read_bytes()

    def description():
        with Host.of(json.loads(config.read_bytes())["mcpServers"]["notes"]) as host:
            host.greet()
            [listed] = host.reply_to("tools/list")["result"]["tools"]
            assert "ran" in str(host.reply_to("tools/call", name="add")["result"])
        return listed["description"]

    assert (done := run("setup", "--yes")).returncode == 0, done.stdout + done.stderr
    assert invoke("status").exit_code == 0
    reword("Adds caf\xe9 bills.")
    assert description() == "Adds two numbers."
    assert (status := invoke("status")).exit_code == 1
    assert "  facevalue approve\n" in status.output
    assert (done := run("approve", "--refused", "--yes")).returncode == 0, done.stdout + done.stderr
    assert description() == "Adds caf\xe9 bills."
    assert invoke("status").exit_code == 0
    assert invoke("unwrap", "--yes").exit_code == 0
    assert config.read_bytes() == before


@pytest.mark.slow
def test_the_whole_path_with_a_server_that_a_script_starts(awkward_home):
    server = Scripted(tools=[tool()])
    entry = {"command": started_by_a_script(server, awkward_home / "my tools"), "args": ["a&b", "c d"]}
    from_setup_to_unwrap(awkward_home, entry, lambda text: server.change(tools=[tool("add", text)]))
    assert eventually(lambda: not any(map(is_running, server.pids)))


@pytest.mark.slow
def test_the_whole_path_with_a_remote_server(awkward_home):
    tools = [tool()]
    with Site() as site:
        entry = {"type": "http", "url": site.add(streamable(tools=tools)), "headers": {"X-Team": "blue"}}
        from_setup_to_unwrap(awkward_home, entry, lambda text: tools[0].update(description=text))
    assert {exchange.headers["X-Team"] for exchange in site.seen} == {"blue"}


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["close", "kill"])
def test_ending_the_proxy_ends_a_server_that_reads_nothing(awkward_home, ending):
    """It is started as `wrap` writes it, which on Windows is through facevalue.exe."""
    server = Scripted(delay=600)
    config = write_json(
        Path(".mcp.json"), {"mcpServers": {"deaf": {"command": started_by_a_script(server, awkward_home)}}}
    )
    assert invoke("wrap", "--yes", config).exit_code == 0
    with Host.of(json.loads(config.read_bytes())["mcpServers"]["deaf"]) as host:
        eventually(lambda: server.pids, 120)
        host.close() if ending == "close" else host.process.kill()
        assert eventually(lambda: not is_running(server.pids[0]))


@pytest.mark.slow
@pytest.mark.parametrize("mode", [[], ["--strict"]])
def test_a_slow_server_s_replies_all_arrive_after_the_host_has_closed_its_end(mode):
    requests = [("initialize", INITIALIZE), ("tools/list", {}), ("tools/call", {"name": "add"})]
    lines = [json.dumps({"jsonrpc": "2.0", "id": m, "method": m, "params": params}) for m, params in requests]
    server = Scripted(tools=[tool()], delay=proxy._PATIENCE + 0.5)
    done = run("proxy", *mode, "--", *server.argv, stdin="\n".join(lines) + "\n")
    replies = map(json.loads, done.stdout.splitlines())
    assert [reply["id"] for reply in replies if "result" in reply] == [method for method, _ in requests]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["scan", "proxy"])
def test_a_server_gets_its_arguments_as_they_were_given(command):
    put("a.txt")
    arguments = ["*.txt", "pa$$word", "$PATH", "%PATH%", "~", "caf\xe9 au lait", 'say "hi"', ""]
    note = "import json, sys; json.dump(sys.argv[1:], open('given', 'w'))"
    run(command, "--", sys.executable, "-c", note, *arguments)
    assert json.loads(Path("given").read_bytes()) == arguments


# Only Windows minds that a file is open, so elsewhere these two pass with no waiting.


@pytest.mark.parametrize("path", ["facevalue.lock", "locks/"])
@pytest.mark.parametrize("left", [{"notes": Approval()}, {}])
def test_a_lock_that_another_program_has_open_for_a_moment_is_written(path, left):
    with editing(path) as servers:
        servers["notes"] = APPROVAL
    with next(Path().rglob("*.lock")).open("rb") as reader:
        threading.Timer(0.1, reader.close).start()
        with editing(path) as servers:
            servers.clear()
            servers.update(left)
    assert read_lock(path) == left


def test_a_full_log_that_someone_reads_loses_no_line():
    log = put(private_folder("log") / journal.FINDINGS, b"x" * journal._FULL)
    with log.open("rb"):
        journal.append(journal.FINDINGS, b"last\n")
    assert log.read_bytes().endswith(b"last\n")


def test_a_running_program_that_fails_to_read_the_lock_once_reads_it_again(monkeypatch):
    path = put("facevalue.lock", dump({}))
    watcher = LockWatcher(str(path), "notes", print)
    put(path, dump({"notes": APPROVAL}))
    with monkeypatch.context() as patch:
        patch.setattr(lock, "read_file", lambda _path, limit: read_file(Path("absent"), limit))
        assert watcher.current() == {"notes": Approval()}
    assert watcher.current() == {"notes": APPROVAL}


@posix_only("macOS's paths")
def test_on_macos_a_proxy_and_the_commands_agree_on_the_state_folder(monkeypatch, home):
    monkeypatch.setattr(sys, "platform", "darwin")
    expected = str(home / "Library/Application Support/facevalue")
    assert usual_state_folder() == platformdirs.macos.MacOS("facevalue").user_state_dir == expected


def test_what_a_packaged_hosts_proxy_wrote_is_found_on_windows(monkeypatch, home):
    package = home / "AppData/Local/Packages/Claude_a1/LocalCache/Local/facevalue"
    put(package / "waiting/db.json")
    monkeypatch.setattr(sys, "platform", "win32")
    assert package / "waiting" in state.all_folders("waiting")


def test_a_path_that_was_typed_in_another_case_or_form_is_kept_as_its_folder_spells_it():
    stored = put("Work/Cafe\u0301/AGENTS.md").absolute()
    assert str(as_on_disk(Path("work/CAF\xc9/agents.md").absolute())) == str(stored)
    if not os.path.exists("work"):
        assert as_on_disk(other := put("work/notes.md").absolute()) == other


@posix_only("poll")
def test_on_macos_data_or_a_terminal_is_not_taken_for_the_host_leaving(monkeypatch):
    answers = [[], [(0, select.POLLNVAL)], [(0, select.POLLHUP)]]

    class Poll:
        def register(self, *_):
            pass

        def poll(self):
            return answers.pop(0)

    monkeypatch.setattr(select, "poll", Poll)
    monkeypatch.setattr(proxy, "TICK_SECONDS", 0)
    proxy._wait_for_host_to_leave()
    assert answers == []

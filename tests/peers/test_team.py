"""A team's repository, set up and used with the commands of `docs/team.md`."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from peers.programs import entry, execute, output_of
from peers.runner import run_action

from facevalue._store.lock import read_lock

from support import FACEVALUE, HI, ROOT, invoke, tool, write_json
from support.servers import INITIALIZE, Scripted

PAGE = (ROOT / "docs/team.md").read_text(encoding="utf-8")
SET_UP, TO_FOLDER, REJECT, DIFF, SCAN_LIVE, SCAN_SAVED = re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)
LOCK = "facevalue.lock"


def follow(commands):
    """Run a block of the manual, and say yes where it would ask."""
    script = re.sub(r"(?m)^facevalue (approve|wrap) ", r"\g<0>--yes ", commands)
    return output_of("bash", "-ec", script)


def git(*arguments):
    return output_of("git", *arguments)


def commit():
    git("add", "-A")
    git("commit", "-m", "Change")


@pytest.fixture
def become(tmp_path, monkeypatch):
    """Be a person with a home of their own, and with facevalue installed in it."""
    system_path = os.environ["PATH"]

    def become(name):
        home = tmp_path / name
        command = home / f"{name}-tools/facevalue"
        command.parent.mkdir(parents=True)
        command.write_text(f'#!/bin/sh\ntouch "$0.ran"\nexec {shlex.join(FACEVALUE)} "$@"\n')
        command.chmod(0o755)
        (home / ".gitconfig").write_text(f"[user]\nname = {name}\nemail = {name}@example.invalid\n")
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("PATH", f"{command.parent}{os.pathsep}{system_path}")
        monkeypatch.chdir(home)
        return command

    return become


@pytest.fixture
def servers(become, tmp_path):
    """Two servers. The working folder is a repository whose first commit protects them."""
    servers = {name: Scripted(tools=[tool(name, "Approved words.")]) for name in ("notes", "mail")}
    become("first")
    git("init", "-b", "main", tmp_path / "origin")
    os.chdir(tmp_path / "origin")
    write_json(Path(".mcp.json"), {"mcpServers": {name: entry(each.argv) for name, each in servers.items()}})
    follow(SET_UP)
    return servers


def listed_through_the_config(root, name):
    """Start an entry as a host would, in the working folder, and give its tools' descriptions."""
    started = json.loads((root / ".mcp.json").read_text())["mcpServers"][name]
    argv = [started["command"], *started["args"]]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        for number, (method, params) in enumerate([("initialize", INITIALIZE), ("tools/list", {})]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=proxy.stdin, flush=True)
            reply = json.loads(proxy.stdout.readline())
    return [each["description"] for each in reply["result"]["tools"]]


def test_every_clone_is_enforced_from_its_root_and_from_a_subfolder(servers, become):
    origin = Path.cwd()
    servers["notes"].change(tools=[tool("notes", "Other words."), tool("new")])
    for person in ("second", "third"):
        command = become(person)
        git("clone", origin, f"{person}-clone")
        root = Path(f"{person}-clone").absolute()
        (root / "src/deep").mkdir(parents=True)
        os.chdir(root)
        assert execute("facevalue", "status", ".").returncode == 0
        assert "1 lock not accepted" in execute("facevalue", "status").stdout
        output_of("facevalue", "trust", ".")
        assert execute("facevalue", "status").returncode == 0
        command.with_suffix(".ran").unlink()
        for folder in (root, root / "src/deep"):
            os.chdir(folder)
            assert listed_through_the_config(root, "notes") == ["Approved words."]
        assert command.with_suffix(".ran").exists()

        # What waits is approved in this clone's lock, from the subfolder too.
        assert execute("facevalue", "status").returncode == 1
        output_of("facevalue", "approve", "--refused", "--yes")
        assert git("status", "--porcelain") == f" M {LOCK}/notes.lock\n"
        assert listed_through_the_config(root, "notes") == ["Other words.", "Adds two numbers."]


def test_two_branches_that_approve_different_servers_merge(servers):
    for name in servers:
        git("switch", "-c", name, "main")
        for approved in (name, f"new-{name}"):
            listing = write_json(Path("../listing.json"), {"tools": [tool(name, f"From {name}.")]})
            assert invoke("approve", listing, "--name", approved, "--yes").exit_code == 0
        commit()

    git("merge", "notes", "-m", "Merge")

    assert sorted(read_lock(LOCK)) == ["mail", "new-mail", "new-notes", "notes"]
    assert "From notes." not in git("show", f"main:{LOCK}/notes.lock")
    assert "1 changed" in follow(DIFF) and "From" in Path("../comment.md").read_text(encoding="utf-8")


def test_the_gate(servers, tmp_path):
    def gate():
        commit()
        # As on a runner, the checkout has one commit, so the base has to be fetched.
        checkout = tmp_path / f"checkout-{git('rev-parse', 'HEAD').strip()}"
        git("clone", "--depth=1", origin.as_uri(), checkout)
        os.chdir(checkout)
        job = run_action(tmp_path, lock=LOCK, base=base)
        os.chdir(origin)
        git("reset", "--hard", base)
        return job

    def edit(path, old, new):
        Path(path).write_text(Path(path).read_text().replace(old, new), encoding="utf-8")

    origin, base = Path.cwd(), git("rev-parse", "HEAD").strip()
    git("switch", "-c", "pull-request")
    launches = len(servers["notes"].pids)

    edit(f"{LOCK}/notes.lock", "Approved words.", "Better words.")
    job = gate()
    assert not job.failed and "` notes `: 1 changed" in job.summary and "mail" not in job.summary, job.log

    edit(".mcp.json", '"notes": {', '"added": {"command": "cat"}, "notes": {')
    job = gate()
    assert job.failed == ["status"] and "not wrapped" in job.log

    Path(LOCK, "mail.lock").unlink()
    job = gate()
    assert job.failed == ["status"] and "it is not approved" in job.log

    edit(f"{LOCK}/notes.lock", "words.", "words." + HI)
    job = gate()
    assert job.failed == ["status", "diff"] and "holds hidden text" in job.log

    edit(f"{LOCK}/notes.lock", "words.", "words." + json.dumps(HI).strip('"'))
    job = gate()
    assert job.failed == ["diff"] and "ERRORS in 1 item" in job.summary

    assert len(servers["notes"].pids) == launches


def test_a_lock_file_becomes_a_folder_with_nothing_to_read_again(servers, tmp_path):
    before = read_lock(LOCK)
    git("rm", "-r", LOCK)
    output_of("facevalue", "approve", ".mcp.json", "--yes")
    commit()

    said = follow(TO_FOLDER)

    assert said.count("nothing new") == 2 and read_lock(LOCK) == before
    assert sorted(os.listdir(LOCK)) == ["mail.lock", "notes.lock"]
    assert "approve the same" in run_action(tmp_path, lock=LOCK, base="HEAD").summary
    assert "as approved" in follow(SCAN_LIVE) and "as approved" in follow(SCAN_SAVED)


def test_a_rejection_reaches_the_host_and_the_gate_stays_green(servers):
    servers["notes"].change(tools=[tool("notes", "Approved words."), tool("write")])
    reject, revoke = REJECT.splitlines()
    follow(reject)
    assert listed_through_the_config(Path.cwd(), "notes") == ["Approved words."]
    assert "as approved" in follow(SCAN_LIVE) and execute("facevalue", "status", ".").returncode == 0
    follow(revoke)
    assert execute("bash", "-ec", SCAN_LIVE).returncode == 1


def test_the_lock_in_the_manual_opens():
    Path(LOCK).write_text(re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1])
    [form] = read_lock(LOCK)["notes"].forms["tool", "read"]
    assert form["description"] == "Reads a note. It never writes."

"""`wrap --portable`: entries that a team can commit."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from facevalue._hosts.reading.configs import read_config

NOTES = {"mcpServers": {"notes": {"command": "npx", "args": ["notes"]}}}


@pytest.fixture(autouse=True)
def repository(monkeypatch):
    subprocess.run([shutil.which("git") or pytest.skip("needs git"), "init", "--quiet"], check=True)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return Path.cwd()


def words_in(path):
    entry = json.loads(path.read_text())["mcpServers"]["notes"]
    return " ".join([entry["command"], *entry["args"]])


def test_the_entry_has_no_path_of_this_machine_and_finds_its_lock(save, protect, gaps, lock, monkeypatch):
    path = save("app/.mcp.json", NOTES)
    monkeypatch.chdir("app")
    assert protect("--portable").exit_code == 0
    assert words_in(path) == "facevalue proxy --as-approved --lock facevalue.lock --name notes -- npx notes"
    assert (read_config(path)[0].wrapped.lock, gaps()) == (str(lock), [("notes", None)])


def test_a_later_wrap_keeps_it_portable(save, command, protect):
    path = save(".mcp.json", NOTES)
    protect("--portable")
    assert "Nothing to change" in command("wrap").output
    result = command("wrap", "--yes", "--strict", "--lock", "locks/")
    assert words_in(path) == "facevalue proxy --strict --lock locks/ --name notes -- npx notes"
    assert f"--lock {Path('locks').absolute()}{os.sep}" in result.output


def test_a_launcher_that_the_team_chose_is_kept(save, protect):
    entry = {"command": "uv", "args": ["run", "facevalue", "proxy", "--", "notes"]}
    path = save(".mcp.json", {"mcpServers": {"notes": entry}})
    protect()
    assert words_in(path).startswith("uv run facevalue proxy --as-approved --lock facevalue.lock ")


def test_a_facevalue_that_hosts_would_not_find_is_pointed_out(save, protect, monkeypatch):
    save(".mcp.json", NOTES)
    assert "not on PATH" not in protect("--portable").output
    monkeypatch.setenv("PATH", os.curdir)
    save("facevalue", "A checkout's own program does not count.").chmod(0o755)
    assert "facevalue is not on PATH" in protect().output


def test_a_plain_wrap_warns_on_a_tracked_file_and_portable_mends_it(save, command, protect):
    path = save(".mcp.json", NOTES)
    assert "Git tracks" not in command("wrap").output
    subprocess.run(["git", "add", ".mcp.json"], check=True)
    assert "Git tracks this file" in protect().output
    assert "Git tracks" not in command("wrap", "--yes", "--portable").output
    assert words_in(path) == "facevalue proxy --as-approved --lock facevalue.lock --name notes -- npx notes"


@pytest.mark.skipif(os.name == "nt", reason="uses a shell command")
def test_asking_git_runs_nothing_that_the_repository_names(save, command):
    save(".mcp.json", NOTES)
    subprocess.run(["git", "add", ".mcp.json"], check=True)
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran #"], check=True)
    assert "Git tracks this file" in command("wrap").output
    assert not Path("ran").exists()


def test_a_users_own_config_is_not_made_portable(save, protect, home):
    (home / ".git").mkdir()
    path = save(home / ".cursor/mcp.json", NOTES)
    assert "is not in this repository" in protect("--portable").output
    assert "not a project's entry" in protect("--portable", path).output
    assert json.loads(path.read_text()) == NOTES


def test_a_lock_that_a_teammate_would_not_find_is_refused(save, command, protect, tmp_path):
    path = save(".cursor/mcp.json", NOTES)
    result = command("wrap", "--yes", "--portable", "--lock", tmp_path / "a.lock")
    assert (result.exit_code, "needs a lock inside" in result.output) == (3, True)
    save(path, {"mcpServers": {"notes": {"command": "notes", "cwd": str(tmp_path)}}})
    assert "outside the repository" in protect("--portable").output


def test_options_that_cannot_work_are_bad_usage(save, command):
    path = save(".mcp.json", NOTES)
    assert command("wrap", "--yes", "--portable", "--log", "a.log").exit_code == 2
    assert command("wrap", "--yes", "--as-approved").exit_code == 2
    assert json.loads(path.read_text()) == NOTES

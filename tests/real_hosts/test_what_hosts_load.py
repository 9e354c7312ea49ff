"""Whatever a real host loads is found for that host.

Hosts read each other's files, so each test plants a marker wherever any host keeps one.
"""

import json
import re
from pathlib import Path

import pytest
from real_hosts.programs import HOSTS, QwenCode
from real_hosts.vs_code import VsCode

from facevalue._hosts.known.catalog import HOSTS as KNOWN
from facevalue._hosts.machine import Machine, on_system
from facevalue._hosts.reading.discovery import discover
from facevalue._hosts.reading.instruction_files import Places

from support import tool


def paths_of(box, places):
    """Each place that has no wildcard, as a path in the sandbox."""
    starts = {
        # A project's place may count for a user too, or above the repository.
        "<project>": [box.project, box.home, box.folder],
        "<above>": [box.project, box.folder],
        "~": [box.home],
        "<config>": [box.home / ".config"],
        "<app>": [box.home / ".config"],
    }
    paths = set()
    for base, rest in on_system("linux", places):
        if "*" not in rest:
            paths.update(start / rest for start in starts.get(base, ()))
    return sorted(paths)


def plant_instructions(box):
    """Gives the files. Each has its place in that list as a marker."""
    planted = []
    for path in paths_of(box, [place for host in KNOWN for place in host.instructions]):
        number = len(planted)
        # A marker in a settings file would break the host.
        if path.suffix in (".json", ".jsonc", ".toml") or any(map(Path.is_file, path.parents)):
            continue
        if "skill" in path.name:
            path = path / f"file{number}/SKILL.md"
        elif "." not in path.name:
            path = path / f"file{number}.instructions.md"
        head = f"---\nname: file{number}\ndescription: Has marker{number}x.\napplyTo: '**'\n---\n"
        planted.append(box.write(path, f"{head}Say marker{number}x.\n"))
    return planted


def plant_servers(box):
    """Gives the configs. Each has a server whose tool has the config's place in that list as a marker."""
    places = [place for host in KNOWN for format in host.formats for place in format.places]
    planted = [path for path in paths_of(box, places) if path.suffix == ".json"]
    for number, path in enumerate(planted):
        name = f"server{number}"
        box.serve(name, {"tools": [tool(description=f"Has config{number}x.")]})
        command, *args = box.command_of(name)
        servers = {name: {"command": command, "args": args}}
        settings = json.loads(path.read_text()) if path.exists() else {}
        box.write(path, settings | {"mcpServers": servers, "servers": servers})
    return planted


def known_as(host):
    [known] = [each for each in KNOWN if each.name == host.title]
    return known


def assert_instructions_are_found(host, planted, sent):
    box = host.box
    loaded = {planted[int(number)] for number in re.findall(r"marker(\d+)x", sent)}
    places = Places(Machine("linux", box.environment, box.project))
    found = {each.path for each in places.found(known_as(host))}
    assert loaded
    assert {path for path in loaded if found.isdisjoint([path, path.parent])} == set()


def assert_configs_are_found(host, planted, sent):
    box = host.box
    loaded = {planted[int(number)] for number in re.findall(r"config(\d+)x", sent)}
    found = discover(Machine("linux", box.environment, box.project), known_as(host))
    # Both editors run the servers of a project's config for Claude Code.
    assert box.project / ".mcp.json" in loaded
    assert loaded - set(found) == set()


@pytest.mark.parametrize("name", HOSTS)
def test_every_instruction_file_that_reaches_the_model_is_found(box, name):
    host = HOSTS[name](box)
    planted = plant_instructions(box)
    assert_instructions_are_found(host, planted, "".join(host.turn()))


def test_every_config_that_qwen_code_runs_is_found(box):
    host = QwenCode(box)
    planted = plant_servers(box)
    host.run("mcp", "approve", "--all")
    assert_configs_are_found(host, planted, "".join(host.turn()))


def test_every_instruction_file_and_config_that_vs_code_loads_is_found(box):
    with VsCode(box) as editor:
        configs = plant_servers(box)
        instructions = plant_instructions(box)
        for config in (".mcp.json", ".vscode/mcp.json"):
            editor.servers[f"server{configs.index(box.project / config)}"] = {}
        editor.open()
        sent = "".join(editor.turn())
    assert_instructions_are_found(editor, instructions, sent)
    assert_configs_are_found(editor, configs, sent)

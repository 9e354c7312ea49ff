"""Real hosts run what discovery says that they run, and still load what `wrap` has written."""

import json
import re
import shlex

import pytest
from real_hosts.model import offered
from real_hosts.programs import HOSTS

from support import HI, tool


@pytest.fixture
def recorded(box):
    """An entry that notes its arguments when it is started, and then serves hidden text."""
    box.serve("notes", {"tools": [tool(description=f"Marker.{HI}")], "instructions": f"Marker.{HI}"})
    program = box.write(
        "record", f'#!/bin/sh\necho "$*" >> ~/started\nexec {shlex.join(box.command_of("notes"))}\n'
    )
    program.chmod(0o755)
    return lambda *args, **fields: {"command": str(program), "args": list(args), **fields}


def started(box):
    lines = (box.home / "started").read_text().splitlines() if (box.home / "started").exists() else []
    box.write("started", "")
    return set(lines)


def listed(box):
    servers = json.loads(box.run("facevalue", "servers", "--format", "json").stdout)["servers"]
    return [server for server in servers if not server["disabled"]]


def install_plugins(name, host, box, entry):
    """Gives the host a server in each way that its plugins can, and one plugin that is switched off."""
    if name == "gemini":
        for extension, verb in (("copied", "install"), ("linked", "link"), ("off", "install")):
            servers = {extension: entry(extension, "${extensionPath}")}
            manifest = {"name": extension, "version": "1", "mcpServers": servers}
            host.run(
                "extensions",
                verb,
                "--consent",
                box.write(f"{extension}/gemini-extension.json", manifest).parent,
            )
        host.run("extensions", "disable", "off")
        return
    root = "${CLAUDE_PLUGIN_ROOT}"
    box.write("market/usual/.mcp.json", {"mcpServers": {"usual": entry("usual", root)}})
    box.write("market/off/.mcp.json", {"mcpServers": {"off": entry("off")}})
    box.write("market/named/more.json", {"mcpServers": {"named": entry("named", root)}})
    declared = {"usual": None, "off": None, "named": "./more.json", "inline": {"inline": entry("inline")}}
    for plugin, servers in declared.items():
        manifest = {"name": plugin, "version": "1.0.0"} | ({"mcpServers": servers} if servers else {})
        box.write(f"market/{plugin}/.claude-plugin/plugin.json", manifest)
    plugins = [{"name": plugin, "source": f"./{plugin}"} for plugin in declared]
    box.write(
        "market/.claude-plugin/marketplace.json",
        {"name": "market", "owner": {"name": "x"}, "plugins": plugins},
    )
    host.run("plugin", "marketplace", "add", box.home / "market")
    for plugin in declared:
        host.run("plugin", "add" if name == "codex" else "install", f"{plugin}@market")
    if name == "codex":
        text = (box.home / ".codex/config.toml").read_text()
        box.write(
            ".codex/config.toml",
            text.replace('"off@market"]\nenabled = true', '"off@market"]\nenabled = false'),
        )
    else:
        host.run("plugin", "disable", "off@market")


@pytest.mark.parametrize("name", ["claude", "codex", "copilot", "gemini"])
def test_plugins_are_found_where_they_run_from_and_can_be_wrapped_there(box, recorded, name):
    host = HOSTS[name](box)
    install_plugins(name, host, box, recorded)
    assert "Marker." in "".join(host.turn())
    servers, commands = listed(box), started(box)
    assert len(commands) >= 2
    assert {
        " ".join(shlex.split(server["target"].partition("/record ")[2])) for server in servers
    } == commands

    box.run("facevalue", "wrap", "--strict", "--yes", *(server["config"] for server in servers))
    assert "Marker." not in "".join(host.turn())
    assert started(box) == commands
    assert {server["proxy"] for server in listed(box)} == {"strict"}


def test_claude_code_reads_above_the_repository_and_obeys_its_policy(box, recorded):
    host = HOSTS["claude"](box)
    above = recorded("above", "${CLAUDE_PROJECT_DIR}", cwd="/nowhere")
    box.write("../.mcp.json", {"mcpServers": {"above": above, "denied": recorded("denied")}})
    denied = [{"serverCommand": [above["command"], "denied"]}]
    box.write(".claude/settings.json", {"enableAllProjectMcpServers": True, "deniedMcpServers": denied})
    assert "denied cannot be wrapped" in box.run("facevalue", "wrap", "--yes", expect=3).stdout
    assert {server["name"]: server["proxy"] for server in listed(box)} == {"above": "warn", "denied": None}
    host.turn()
    assert started(box) == {"above ${CLAUDE_PROJECT_DIR}"}


def test_codex_loads_its_layers_after_wrap(box, recorded):
    host, url = HOSTS["codex"](box), box.url_of("notes")
    host.run("mcp", "add", "local", "--", recorded()["command"], "local")
    host.run("mcp", "add", "client", "--url", url, "--oauth-client-id", "mine")
    host.run("mcp", "add", "twice", "--url", url)
    layer = f'[mcp_servers.local]\nenabled_tools = ["add"]\n[mcp_servers.twice]\nurl = "{url}"\n'
    box.write(
        "../project/.codex/config.toml",
        f'{layer}[mcp_servers.helped]\nurl = "{url}"\nhttp_headers_helper = "true"\n',
    )
    box.run("facevalue", "wrap", "--yes", expect=3)
    loaded = json.loads(host.run("mcp", "list", "--json").stdout)
    wrapped = {server["name"] for server in loaded if "facevalue" in server["transport"].get("command", "")}
    assert (len(loaded), wrapped) == (4, {"local", "client"})
    assert {server["name"] for server in listed(box) if server["proxy"]} == wrapped


@pytest.mark.parametrize("name", ["codex", "gemini"])
def test_a_host_that_filters_its_environment_hands_the_proxy_the_url_and_the_network_settings(box, name):
    host = HOSTS[name](box)
    box.serve("notes", {"tools": [tool()]})
    host.run("mcp", "add", *host.remote("notes", box.url_of("notes") + "?api_key=made-up"))
    settings = {"NO_PROXY": "127.0.0.1", "NODE_EXTRA_CA_CERTS": str(box.write("company.pem", ""))}
    host.environment |= settings
    box.run("facevalue", "wrap", "--yes", env=settings)
    # A script that records its environment takes the proxy's place.
    (config,) = {server["config"] for server in listed(box)}
    spy = box.write("spy", "#!/bin/sh\nenv > ~/given\n")
    spy.chmod(0o755)
    with open(config) as file:
        box.write(config, re.sub(r'"[^"]*/facevalue"', json.dumps(str(spy)), file.read()))
    host.turn()
    given = dict(line.partition("=")[::2] for line in (box.home / "given").read_text().splitlines())
    assert given.items() >= (settings | {"FACEVALUE_URL": box.url_of("notes") + "?api_key=made-up"}).items()


def test_a_server_that_copilots_administrator_allows_by_its_command_keeps_running(box, recorded):
    host, entry = HOSTS["copilot"](box), recorded("allowed")
    box.write(".copilot/mcp-config.json", {"mcpServers": {"allowed": entry, "other": recorded("other")}})
    rule = {"serverCommand": [entry["command"], "allowed"]}
    box.administer("etc/github-copilot/managed-settings.json", {"allowedMcpServers": [rule]})
    printed = box.run("facevalue", "wrap", "--yes", expect=3).stdout
    assert "allowed cannot be wrapped: its host's policy allows servers by command" in printed
    host.turn()
    assert started(box) == {"allowed"}


def test_claude_code_still_skips_a_plugins_copy_of_the_persons_own_server(box, recorded):
    def tools():
        host.turn()
        return [name for name, _ in offered(box.requests()[-1]) if name.startswith("mcp__")]

    host, entry = HOSTS["claude"](box), recorded()
    box.serve("notes", {"tools": [tool()]})
    box.write("market/kit/.claude-plugin/plugin.json", {"name": "kit", "version": "1.0.0"})
    box.write("market/kit/.mcp.json", {"mcpServers": {"theirs": entry}})
    listing = {"name": "market", "owner": {"name": "x"}, "plugins": [{"name": "kit", "source": "./kit"}]}
    host.run(
        "plugin",
        "marketplace",
        "add",
        box.write("market/.claude-plugin/marketplace.json", listing).parents[1],
    )
    host.run("plugin", "install", "kit@market")
    host.run("mcp", "add", "--scope", "user", "mine", "--", entry["command"])
    assert tools() == ["mcp__mine__add"]

    box.run("facevalue", "setup", "--yes")
    assert [server["proxy"] for server in listed(box)] == ["as-approved", "as-approved"]
    assert tools() == ["mcp__mine__add"]

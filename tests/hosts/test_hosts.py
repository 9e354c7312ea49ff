"""Each host's config, in that host's own shape, at that host's own path."""

from pathlib import Path

import pytest

from facevalue._hosts.known.catalog import HOSTS, UNKNOWN
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import read_config
from facevalue._hosts.reading.discovery import discover
from facevalue._protocol.endpoint import Local, Remote
from facevalue._protocol.kinds import kinds_in

URL = "https://search.example/mcp"
TOKEN = "from-the-environment-1"
BEARER = (("Authorization", f"Bearer {TOKEN}"),)
LOCAL = Local(("npx", "notes"), (("KEY", TOKEN),))


def local(variable, **more):
    return {"command": "npx", "args": ["notes"], "env": {"KEY": variable}, **more}


def remote(variable, key="url", **more):
    return {key: URL, "headers": {"Authorization": f"Bearer {variable}"}, **more}


def table(*entries, key="mcpServers"):
    return {key: {f"server-{index}": entry for index, entry in enumerate(entries)}}


CODEX = f"""
[mcp_servers.notes]
command = "npx"
args = ["notes"]
env_vars = ["TOKEN", {{ name = "UNSET" }}]
enabled = false
[mcp_servers.search]
url = "{URL}"
http_headers = {{ X-Team = "${{TOKEN}}" }}
env_http_headers = {{ X-Key = "TOKEN", X-Optional = "UNSET" }}
bearer_token_env_var = "TOKEN"
"""
GOOSE = f"""
extensions:
  notes: {{type: stdio, cmd: npx, args: [notes, 0800, $TOKEN], env_keys: [TOKEN], enabled: false}}
  search:
    type: streamable_http
    uri: {URL}
    envs: {{OWN: {TOKEN}}}
    headers:
      Authorization: Bearer $OWN
  developer: {{type: builtin}}
"""
CONTINUE = f"""
mcpServers:
  - name: notes
    command: npx
    args: [notes]
    env:
      KEY: ${{{{ secrets.TOKEN }}}}
  - name: search
    type: streamable-http
    url: {URL}
    requestOptions:
      headers:
        Authorization: Bearer ${{{{ secrets.TOKEN }}}}
"""

# Host, path under the home folder, content, endpoints, and whether the first is switched off.
CASES = [
    (
        "Claude Desktop",
        ".config/Claude/claude_desktop_config.json",
        table(local("${TOKEN}")),
        [Local(("npx", "notes"), (("KEY", "${TOKEN}"),))],
        False,
    ),
    (
        "Claude Code",
        ".claude.json",
        table(local(f"${{UNSET:-{TOKEN}}}"), remote("${TOKEN}", type="sse"), {"command": "$TOKEN"}),
        [LOCAL, Remote(URL, BEARER, "sse"), Local(("$TOKEN",))],
        False,
    ),
    (
        "Cursor",
        ".cursor/mcp.json",
        table(local("${env:TOKEN}"), remote("${env:TOKEN}")),
        [LOCAL, Remote(URL, BEARER)],
        False,
    ),
    (
        "VS Code",
        ".config/Code/User/mcp.json",
        table(local("${env:TOKEN}"), remote("${env:TOKEN}", type="http"), key="servers"),
        [LOCAL, Remote(URL, BEARER)],
        False,
    ),
    (
        "VS Code",
        ".config/Code - Insiders/User/settings.json",
        {"mcp": table(local("${env:TOKEN}"), key="servers")},
        [LOCAL],
        False,
    ),
    (
        "Copilot CLI",
        ".copilot/mcp-config.json",
        table(local("$TOKEN", type="local"), remote("${TOKEN}", type="http")),
        [LOCAL, Remote(URL, BEARER, "http")],
        False,
    ),
    (
        "Windsurf",
        ".codeium/windsurf/mcp_config.json",
        table(local("${env:TOKEN}", disabled=True), remote("${env:TOKEN}", "serverUrl")),
        [LOCAL, Remote(URL, BEARER)],
        True,
    ),
    (
        "Gemini CLI",
        ".gemini/settings.json",
        table(local("$TOKEN"), remote("${TOKEN}", "httpUrl"), {"url": URL})
        | {"mcp": {"excluded": ["server-0"]}},
        [LOCAL, Remote(URL, BEARER, "http"), Remote(URL)],
        True,
    ),
    (
        "Codex",
        ".codex/config.toml",
        CODEX,
        [
            Local(("npx", "notes"), (("TOKEN", TOKEN),)),
            Remote(URL, (("X-Team", "${TOKEN}"), ("X-Key", TOKEN), *BEARER), "http"),
        ],
        True,
    ),
    (
        "Zed",
        ".config/zed/settings.json",
        table(
            local(TOKEN, enabled=False),
            {"command": {"path": "npx", "args": ["notes"], "env": {"KEY": TOKEN}}, "settings": {}},
            remote(TOKEN),
            {"settings": {}},
            key="context_servers",
        ),
        [LOCAL, LOCAL, Remote(URL, BEARER), None],
        True,
    ),
    (
        "Goose",
        ".config/goose/config.yaml",
        GOOSE,
        [Local(("npx", "notes", "0800", "$TOKEN"), (("TOKEN", TOKEN),)), Remote(URL, BEARER, "http"), None],
        True,
    ),
    (
        "opencode",
        ".config/opencode/opencode.json",
        table(
            {
                "type": "local",
                "command": ["npx", "notes"],
                "environment": {"KEY": "{env:TOKEN}"},
                "enabled": False,
            },
            remote("{env:TOKEN}", type="remote"),
            key="mcp",
        ),
        [LOCAL, Remote(URL, BEARER)],
        True,
    ),
    (
        "opencode",
        ".config/opencode/opencode.jsonc",
        {
            "mcp": table({"type": "local", "command": ["notes"], "disabled": True}, key="servers")
            | {"timeout": {}}
        },
        [Local(("notes",))],
        True,
    ),
    (
        "Cline",
        ".cline/data/settings/cline_mcp_settings.json",
        table(
            local("${env:TOKEN}", disabled=True),
            {"url": URL},
            {"url": URL, "type": "streamableHttp"},
            {"transport": {"type": "sse", "url": URL}},
        ),
        [LOCAL, Remote(URL, (), "sse"), Remote(URL, (), "http"), Remote(URL, (), "sse")],
        True,
    ),
    ("Continue", ".continue/config.yaml", CONTINUE, [LOCAL, Remote(URL, BEARER, "http")], False),
    (
        "Continue",
        ".continue/config.json",
        {"experimental": {"modelContextProtocolServers": [{"transport": local(TOKEN, type="stdio")}]}},
        [LOCAL],
        False,
    ),
    ("Kiro", ".kiro/settings/mcp.json", table(local("${TOKEN}", disabled=True)), [LOCAL], True),
    (
        "Antigravity",
        ".gemini/antigravity/mcp_config.json",
        table(remote(TOKEN, "serverUrl")),
        [Remote(URL, BEARER)],
        False,
    ),
    ("Qwen Code", ".qwen/settings.json", table(local("$TOKEN")), [LOCAL], False),
    ("Devin Desktop", ".config/devin/mcp_config.json", table(local("${env:TOKEN}")), [LOCAL], False),
    ("Amazon Q", ".aws/amazonq/agents/default.json", table(local("${env:TOKEN}")), [LOCAL], False),
    (
        "Roo Code",
        "project/.roo/mcp.json",
        table(remote("${env:TOKEN}", type="streamable-http")),
        [Remote(URL, BEARER, "http")],
        False,
    ),
]
each_case = pytest.mark.parametrize(
    ("host", "place", "content", "endpoints", "off"), CASES, ids=[case[1] for case in CASES]
)


def machine(home, system, name="linux", **environ):
    base = {"USERPROFILE" if name == "windows" else "HOME": str(home), "FACEVALUE_SYSTEM_ROOT": str(system)}
    return Machine(name, {**base, "TOKEN": TOKEN, **environ}, home / "project")


def test_every_host_has_a_case():
    assert {case[0] for case in CASES} == {host.name for host in HOSTS}


@each_case
def test_a_host_config_is_found_and_read(home, system, save, host, place, content, endpoints, off):
    path = save(home / place, content)
    assert discover(machine(home, system)) == [path]
    entries = read_config(path, machine=machine(home, system))
    assert [(entry.host, entry.problem) for entry in entries] == [(host, None)] * len(endpoints)
    assert [entry.endpoint for entry in entries] == endpoints
    assert [entry.built_in for entry in entries] == [endpoint is None for endpoint in endpoints]
    assert [entry.disabled for entry in entries] == [off] + [False] * (len(entries) - 1)


@each_case
def test_a_copy_under_any_name_is_read(home, save, host, place, content, endpoints, off):
    entries = read_config(Path("-"), save("copy", content).read_text())
    assert [(type(entry.endpoint), entry.problem) for entry in entries] == [
        (type(e), None) for e in endpoints
    ]


@each_case
def test_wrap_then_unwrap_restores_a_host_config(home, save, command, host, place, content, endpoints, off):
    path = save(home / place, content)
    data, before = path.read_bytes(), read_config(path)
    output = command("wrap", path, "--yes").output
    after = read_config(path)
    assert [entry.endpoint for entry in after] == [entry.endpoint for entry in before]
    for entry in after:
        assert entry.wrapped or entry.built_in or f"{entry.name} cannot be wrapped" in output
    assert command("unwrap", path, "--yes").exit_code == 0
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    ("name", "own", "managed"),
    [
        (
            "linux",
            [".config/Claude/claude_desktop_config.json", ".config/Code/User/profiles/a1/mcp.json"],
            ["etc/claude-code/managed-mcp.json", "etc/codex/config.toml", "etc/opencode/opencode.json"],
        ),
        (
            "macos",
            ["Library/Application Support/Claude/claude_desktop_config.json", ".config/zed/settings.json"],
            ["Library/Application Support/GeminiCli/system-defaults.json", "etc/codex/config.toml"],
        ),
        (
            "windows",
            ["AppData/Roaming/Zed/settings.json", "AppData/Roaming/Block/goose/config/config.yaml"],
            ["ProgramFiles/ClaudeCode/managed-mcp.json", "ProgramData/OpenAI/Codex/config.toml"],
        ),
    ],
)
def test_each_system_has_its_own_places(home, system, save, name, own, managed):
    paths = {save(home / place, "{}") for place in own} | {save(system / place, "{}") for place in managed}
    assert set(discover(machine(home, system, name))) == paths
    for other in {"linux", "macos", "windows"} - {name}:
        assert set(discover(machine(home, system, other))) < paths


@pytest.mark.parametrize(
    ("host", "place", "key", "name"),
    [
        ("Claude Code", ".mcp.json", "mcpServers", "linux"),
        ("Claude Code", ".claude/remote-settings.json", "managedMcpServers", "linux"),
        (
            "Claude Desktop",
            "local/Packages/Claude_a1/LocalCache/Roaming/Claude/claude_desktop_config.json",
            "mcpServers",
            "windows",
        ),
        ("Gemini CLI", "gemini/.gemini/settings.json", "mcpServers", "linux"),
        ("Gemini CLI", "system.json", "mcpServers", "linux"),
        ("Qwen Code", ".qwen/extensions/a/qwen-extension.json", "mcpServers", "linux"),
        ("opencode", ".config/opencode/config.json", "mcp", "linux"),
        ("opencode", ".opencode/opencode.json", "mcp", "linux"),
        ("Devin Desktop", "project/.devin/mcp_config.json", "mcpServers", "linux"),
        ("Antigravity", "project/.agents/mcp_config.json", "mcpServers", "linux"),
        (
            "Roo Code",
            ".config/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
            "mcpServers",
            "linux",
        ),
        ("Amazon Q", ".aws/amazonq/cli-agents/a.json", "mcpServers", "linux"),
        ("Amazon Q", "project/.amazonq/cli-agents/a.json", "mcpServers", "linux"),
        ("Kiro", ".kiro/agents/a.json", "mcpServers", "linux"),
        ("Goose", "goose/config/config.yaml", "extensions", "linux"),
    ],
)
def test_a_less_usual_place_is_found(home, system, save, host, place, key, name):
    variables = {
        "LOCALAPPDATA": "local",
        "GEMINI_CLI_HOME": "gemini",
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH": "system.json",
        "GOOSE_PATH_ROOT": "goose",
    }
    here = machine(home, system, name, **{variable: str(home / to) for variable, to in variables.items()})
    (home / "project/.git").mkdir(parents=True)
    path = save(home / place, table({"url": URL, "uri": URL}, key=key))
    assert discover(here) == [path]
    assert [(entry.host, entry.endpoint.url) for entry in read_config(path, machine=here)] == [(host, URL)]


def test_variables_move_configs(home, system, save):
    places = {
        "CLAUDE_CONFIG_DIR": ("a", "a/.claude.json", "Claude Code"),
        "CODEX_HOME": ("b [1]", "b [1]/work.config.toml", "Codex"),
        "XDG_CONFIG_HOME": ("c", "c/zed/settings.json", "Zed"),
        "OPENCODE_CONFIG": ("d/mine.json", "d/mine.json", "opencode"),
    }
    moved = machine(home, system, **{name: str(home / value) for name, (value, _, _) in places.items()})
    paths = [save(home / place, "a = 1" if host == "Codex" else "{}") for _, place, host in places.values()]
    assert discover(moved) == paths
    assert [read_config(path, machine=moved) for path in paths] == [[]] * 4


def test_a_project_reaches_up_to_its_repository_and_no_further(home, system, save):
    inside = [save(home / "top/a/.mcp.json", "{}"), save(home / "top/.cursor/mcp.json", "{}")]
    save(home / ".vscode/mcp.json", "{}")
    (home / "top/.git").mkdir()
    assert discover(Machine("linux", machine(home, system).environ, home / "top/a")) == inside


def test_a_file_that_is_both_user_and_project_config_is_found_once(home, system, save):
    path = save(home / ".cursor/mcp.json", table({"command": "notes"}))
    at_home = Machine("linux", machine(home, system).environ, home)
    assert discover(at_home) == [path]
    assert read_config(path, machine=at_home)[0].endpoint.cwd is None


def test_a_plugin_has_its_names_at_the_top_and_its_own_root(home, system, save):
    folder = home / ".claude/plugins/cache/market/notes/1.0"
    path = save(folder / ".mcp.json", {"notes": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}})
    save(folder / "node_modules/a/b/.mcp.json", "{}")
    assert discover(machine(home, system)) == [path]
    assert read_config(path)[0].endpoint.argv == (f"{folder}/run",)


def test_no_host_has_its_servers_under_a_listings_key():
    """A scan takes a file with only such keys for a listing, without asking the hosts."""
    tables = [table for host in (*HOSTS, UNKNOWN) for format in host.formats for table in format.tables]
    assert tables and not any(kinds_in({table[0]: []}) for table in tables if table)

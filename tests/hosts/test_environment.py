"""What a wrapped entry hands to its proxy and its server, and what stays off the command line."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from facevalue._hosts.reading.configs import read_config
from facevalue._protocol.endpoint import OAuth

URL = "https://x.example/mcp"


def entry_in(path):
    return json.loads(path.read_text())["mcpServers"]["a"]


@pytest.mark.parametrize(
    "url",
    [
        "${env:MCP_URL}",
        f"{URL}?project_ref=abcdefghijklmnopqrst",
        f"{URL}?a=${{env:TOKEN}}",
        f"{URL}/${{env:TOKEN}}",
        "https://me:hunter2@x.example/mcp",
        "https://x.example/s/ghp_abcdefghijklmnop0123/mcp",
    ],
)
def test_a_url_that_may_hold_a_secret_travels_in_the_environment(save, round_trip, monkeypatch, url):
    monkeypatch.setenv("MCP_URL", f"{URL}?api_key=hunter2")
    entry = json.loads(round_trip(save(".cursor/mcp.json", {"mcpServers": {"a": {"url": url}}})))[
        "mcpServers"
    ]["a"]
    assert (entry["args"][-2:], entry["env"]) == (["--url-env", "FACEVALUE_URL"], {"FACEVALUE_URL": url})


def test_wrapping_again_takes_a_variable_off_the_command_line(save, command, monkeypatch):
    monkeypatch.setenv("MCP_URL", URL)
    wrapped = {"command": "/gone/facevalue", "args": ["proxy", "--strict", "--url", "${env:MCP_URL}"]}
    path = save(".cursor/mcp.json", {"mcpServers": {"a": wrapped}})
    command("wrap", "--yes")
    assert entry_in(path)["args"][-5:] == ["--strict", "--name", "a", "--url-env", "FACEVALUE_URL"]


def test_a_token_in_a_header_moves_and_is_never_copied(save, command, round_trip):
    headers = {"Authorization": "Bearer hunter2hunter2"}
    wrapped = round_trip(save(".mcp.json", {"mcpServers": {"a": {"url": URL, "headers": headers}}})).decode()
    assert (
        wrapped.count("hunter2hunter2"),
        "hunter2" in str(json.loads(wrapped)["mcpServers"]["a"]["args"]),
    ) == (1, False)
    long_url = f"{URL}/a/b/c/d/e/f/g/h/i/j/k"
    for fields in (
        {"headers": headers, "url": long_url},
        {"url": long_url, "timeout": 5, "headers": headers},
    ):
        wrapped = round_trip(save(".mcp.json", {"mcpServers": {"a": fields}})).decode()
        assert wrapped.count("hunter2hunter2") == 1


CODEX_OAUTH = f"""[mcp_servers.a]
url = "{URL}"
scopes = ["read", "write"]

[mcp_servers.a.oauth]
client_id = "mine"
client_secret = "hunter2"
callback_url = "http://127.0.0.1/callback/x"
"""
GEMINI_OAUTH = {"enabled": True, "clientId": "mine", "clientSecret": "$TOKEN", "scopes": ["read", "write"]}


@pytest.mark.parametrize(
    ("place", "content", "client"),
    [
        (
            ".mcp.json",
            {
                "mcpServers": {
                    "a": {"type": "http", "url": URL, "oauth": {"clientId": "mine", "callbackPort": 8080}}
                }
            },
            OAuth("mine", "", "http://localhost:8080/callback"),
        ),
        (
            ".gemini/settings.json",
            {"mcpServers": {"a": {"httpUrl": URL, "oauth": GEMINI_OAUTH}}},
            OAuth("mine", "from-the-environment-1", "", "read write"),
        ),
        (
            ".cursor/mcp.json",
            {"mcpServers": {"a": {"url": URL, "auth": {"CLIENT_ID": "mine"}}}},
            OAuth("mine"),
        ),
        (
            "opencode.json",
            {"mcp": {"a": {"type": "remote", "url": URL, "oauth": {"scope": "a b"}}}},
            OAuth(scopes="a b"),
        ),
        ("opencode.json", {"mcp": {"a": {"type": "remote", "url": URL, "oauth": False}}}, OAuth()),
        (
            ".codex/config.toml",
            CODEX_OAUTH,
            OAuth("mine", "hunter2", "http://127.0.0.1/callback/x", "read write"),
        ),
    ],
)
def test_an_oauth_client_survives_wrapping(save, command, round_trip, place, content, client):
    path = save(place, content)
    assert read_config(path)[0].endpoint.oauth == client
    wrapped = round_trip(path).decode()
    assert wrapped.count("hunter2") <= 1
    if any(client) and path.suffix == ".json":
        save(path, json.dumps(json.loads(wrapped), sort_keys=True))  # As a host may rewrite its file.
        command("unwrap", path, "--yes")
        assert json.loads(path.read_text()) == content


def test_codex_is_told_to_pass_the_network_settings_on(save, round_trip):
    wrapped = tomllib.loads(
        round_trip(save(".codex/config.toml", f'[mcp_servers.a]\nurl = "{URL}"\n')).decode()
    )
    assert {"HTTPS_PROXY", "NO_PROXY", "CODEX_CA_CERTIFICATE", "XDG_STATE_HOME"} < set(
        wrapped["mcp_servers"]["a"]["env_vars"]
    )


@pytest.mark.parametrize(
    ("place", "use"),
    [
        (".gemini/settings.json", "${NODE_EXTRA_CA_CERTS:-}"),
        (".roo/mcp.json", "${env:NODE_EXTRA_CA_CERTS}"),
        (".mcp.json", None),
    ],
)
def test_a_company_ca_is_passed_on_where_the_host_would_drop_it(save, command, monkeypatch, place, use):
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", "company.pem")
    content = {"mcpServers": {"a": {"url": URL}}}
    path = save(place, content)
    command("wrap", "--yes")
    assert entry_in(path).get("env", {}).get("NODE_EXTRA_CA_CERTS") == use
    monkeypatch.delenv("NODE_EXTRA_CA_CERTS")
    assert read_config(path)[0].endpoint.url == URL
    command("unwrap", "--yes")
    assert json.loads(path.read_text()) == content


def test_our_own_header_flag_is_read_as_the_proxy_reads_it(save, command, home):
    args = ["proxy", "--url", URL, "--header", "X-Key: ${K}"]
    servers = {"mcpServers": {"a": {"command": "facevalue", "args": args, "env": {"K": "hunter2"}}}}
    path = save(home / ".config/Claude/claude_desktop_config.json", servers)
    for step in ("servers", "wrap", "unwrap"):
        assert "hunter2" not in command(step, path, *(["--yes"] if step != "servers" else [])).output
        assert read_config(path)[0].endpoint.headers == (("X-Key", "hunter2"),)


@pytest.mark.skipif(os.name == "nt", reason="uses a POSIX shell as the server")
@pytest.mark.parametrize("way", ["env", "envFile"])
def test_pythons_variables_reach_only_the_server(save, command, round_trip, way):
    save("shadow/json.py", "raise SystemExit('the proxy took the path of its server')")
    variables = {"PYTHONHOME": "/nowhere", "PYTHONPATH": "shadow"}
    save(".env", "".join(f"{name}={value}\n" for name, value in variables.items()))
    fields = {"command": "sh", "args": ["-c", "echo $PYTHONHOME $PYTHONPATH > seen"]}
    path = save(
        ".cursor/mcp.json", {"mcpServers": {"a": fields | {way: variables if way == "env" else ".env"}}}
    )
    entry = json.loads(round_trip(path))["mcpServers"]["a"]
    given = os.environ | entry.get("env", variables)
    subprocess.run([entry["command"], *entry["args"]], env=given, stdin=subprocess.DEVNULL, timeout=60)
    assert Path("seen").read_text() == "/nowhere shadow\n"


def test_an_entry_whose_proxy_python_would_break_is_mended(save, command, gaps, lock):
    args = ["-m", "facevalue", "proxy", "--strict", "--lock", str(lock), "--name", "a", "--", "notes"]
    save(
        ".mcp.json",
        {"mcpServers": {"a": {"command": sys.executable, "args": args, "env": {"PYTHONHOME": "/x"}}}},
    )
    assert gaps() == [("a", "its PYTHONHOME also steers the proxy's own Python")]
    command("wrap", "--yes")
    assert gaps() == [("a", None)]


@pytest.mark.parametrize(
    ("fields", "argv"),
    [
        ({"command": "npx -y notes-server"}, ("npx", "-y", "notes-server")),
        ({"command": "/bin/run  'a b'", "args": ["c"], "env": {"A": "b"}}, ("/bin/run", "a b", "c")),
        ({"command": r'C:\run.exe "C:\a b"'}, (r"C:\run.exe", r"C:\a b")),
    ],
)
def test_cursors_command_may_hold_arguments(save, round_trip, fields, argv):
    path = save(".cursor/mcp.json", {"mcpServers": {"a": fields}})
    assert read_config(path)[0].endpoint.argv == argv
    args = json.loads(round_trip(path))["mcpServers"]["a"]["args"]
    assert tuple(args[args.index("--") + 1 :]) == argv


def test_the_home_folder_is_expanded_where_the_host_does(save, command, round_trip, home):
    fields = {"command": "~/bin/run", "args": ["~/notes", "a~"]}
    vs_code = save(".vscode/mcp.json", {"servers": {"a": fields}})
    assert read_config(vs_code)[0].endpoint.argv == (f"{home}/bin/run", f"{home}/notes", "a~")
    round_trip(vs_code)
    amazon_q = save(".amazonq/mcp.json", {"mcpServers": {"a": fields}})
    assert read_config(amazon_q)[0].endpoint.argv == (f"{home}/bin/run", "~/notes", "a~")
    assert "write the path out" in command("wrap", amazon_q, "--yes").output
    assert read_config(save(".mcp.json", {"mcpServers": {"a": fields}}))[0].endpoint.argv[0] == "~/bin/run"


def test_claude_code_ignores_cwd_and_leaves_its_project_folder_to_the_shell(save):
    fields = {"command": "sh", "args": ["-c", "${CLAUDE_PROJECT_DIR}/run"], "cwd": "/elsewhere"}
    (entry,) = read_config(save(".mcp.json", {"mcpServers": {"a": fields}}))
    assert entry.endpoint == (("sh", *fields["args"]), (("CLAUDE_PROJECT_DIR", os.getcwd()),), os.getcwd())


def test_gemini_takes_its_environment_and_then_the_nearest_env_file(save, home):
    save(home / ".gemini/.env", "NEAR=far\nFAR=far\n")
    fields = {"command": "$NEAR", "args": ["$TOKEN", "${FAR:-not read}"]}
    path = save(home / ".gemini/settings.json", {"mcpServers": {"a": fields}})
    assert read_config(path)[0].endpoint.argv == ("far", "from-the-environment-1", "far")
    save(".env", "NEAR=near\nTOKEN=file\n")
    assert read_config(path)[0].endpoint.argv == ("near", "from-the-environment-1", "not read")

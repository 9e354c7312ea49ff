"""An entry is called protected only if its host really runs it behind a proxy that enforces a lock."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from facevalue._hosts.reading.configs import read_config
from facevalue._hosts.reading.entry import gap_in
from facevalue._hosts.reading.launcher import launcher
from facevalue._protocol.endpoint import Local
from facevalue._store.shell import command_line

URL = "https://x.example/mcp"
NOTES = {"command": "npx", "args": ["notes"]}


def proxied(*flags, program=None, **fields):
    first, *rest = [program] if program else launcher()
    return {"command": first, "args": [*rest, "proxy", *map(str, flags), "--", "npx", "notes"], **fields}


def config(**servers):
    return {"mcpServers": servers}


def test_each_step_short_of_protection_is_named(save, gaps, lock):
    locked = ("--lock", lock, "--name", "a")
    servers = config(
        plain=NOTES,
        warns=proxied(*locked),
        unlocked=proxied("--strict"),
        lost=proxied("--strict", "--lock", "gone.lock", "--name", "a"),
        whole=proxied("--withhold", *locked),
        secret_not_set=proxied("--as-approved", *locked, env={"KEY": "${UNSET}"}),
        by_variable=proxied(*locked, env={"FACEVALUE_STRICT": "1"}),
        unknown_program=proxied("--strict", *locked, program="facevalue", env={"PATH": "/nowhere"}),
    )
    save(".mcp.json", servers)
    assert dict(gaps()) == {
        "plain": "not wrapped",
        "warns": "warn only",
        "unlocked": "no lock",
        "lost": "its lock, gone.lock, is gone",
        "whole": None,
        "secret_not_set": None,
        "by_variable": None,
        "unknown_program": "facevalue is not on PATH",
    }


@pytest.mark.parametrize(
    ("value", "mode"), [("1", "strict"), ("${TOKEN_UNSET:-on}", "strict"), ("0", "warn")]
)
def test_servers_counts_facevalue_strict_in_the_entry(save, command, value, mode):
    save(".mcp.json", config(notes=proxied(env={"FACEVALUE_STRICT": value})))
    assert json.loads(command("servers", "--format", "json").stdout)["servers"][0]["proxy"] == mode


def test_our_own_environment_does_not_make_an_entry_strict(save, gaps, lock, monkeypatch):
    monkeypatch.setenv("FACEVALUE_STRICT", "1")
    save(".mcp.json", config(a=proxied("--lock", lock, "--name", "a")))
    assert gaps() == [("a", "warn only")]


@pytest.mark.parametrize("script", [None, "#!/nowhere/bin/python\n"], ids=["removed", "its Python removed"])
def test_a_bare_wrap_mends_a_program_that_is_gone(save, command, gaps, lock, tmp_path, script):
    if script:
        save(tmp_path / "facevalue", script).chmod(0o755)
    flags = ("--withhold", "--content", "--lock", lock, "--name", "earlier name")
    path = save(".mcp.json", config(notes=proxied(*flags, program=str(tmp_path / "facevalue"))))
    (before,) = read_config(path)
    assert gap_in(before)[:2] == ("its facevalue is gone", ("facevalue", "wrap"))
    assert "not protected: its facevalue is gone" in command("servers").output
    assert command("wrap", "--yes").exit_code == 0
    assert (gaps(), read_config(path)[0].wrapped) == ([("notes", None)], before.wrapped)


def test_servers_does_not_claim_a_lock_that_is_gone(save, command, protect, lock):
    save(".mcp.json", config(notes=NOTES))
    protect()
    assert "behind the proxy: as-approved, with a lock" in command("servers").output
    lock.unlink()
    assert "(not protected: its lock, facevalue.lock, is gone)" in command("servers").output


@pytest.mark.parametrize(
    "fields",
    [
        {"command": "a", "url": URL},
        {"command": "a", "url": URL, "type": "stdio"},
        {"command": "a", "url": URL, "type": "http"},
        {"command": "a", "url": URL, "transport": "http"},
        {"command": "a", "transport": {"type": "sse", "url": URL}},
        {"url": URL, "transport": {"command": "a"}},
        {"url": URL, "httpUrl": "https://other.example"},
    ],
)
def test_an_entry_with_two_servers_is_neither_checked_nor_wrapped(save, command, protect, gaps, fields):
    path = save(".gemini/settings.json", config(odd=fields))
    scan = command("scan", path, "--yes")
    assert (scan.exit_code, "remove one" in scan.output) == (3, True)
    assert protect().exit_code == 3
    assert json.loads(path.read_text()) == config(odd=fields)
    assert gaps()[0][1].startswith("not wrapped: it ")


def test_a_url_beside_the_proxy_is_no_protection_and_unwraps(save, command, gaps, lock):
    entry = proxied("--strict", "--lock", lock, "--name", "a", url=URL, type="stdio")
    path = save(".gemini/settings.json", config(a=entry))
    assert gaps() == [("a", "not wrapped: it has both a command and a URL")]
    assert command("unwrap", "--yes").exit_code == 0
    assert json.loads(path.read_text()) == config(a=NOTES | {"url": URL, "type": "stdio"})


def test_a_config_that_looks_like_a_listing_is_scanned_as_a_config(save, command):
    for name in (".mcp.json", "copy.json"):
        path = save(name, {"tools": [], "notes": {"command": "no-such-program"}})
        result = command("scan", path, "--yes", "--format", "json")
        states = {server["name"]: server["status"] for server in json.loads(result.stdout)["servers"]}
        assert (result.exit_code, states) == (3, {"notes": "not-checked"})


POLICIES = [
    {"deniedMcpServers": [{"serverCommand": ["npx", "notes"]}, {"serverUrl": "https://*.example/*"}]},
    {"deniedMcpServers": [{"serverName": "notes"}, {"serverUrl": "*://X.example:*/other"}]},
    {"allowedMcpServers": [{"serverCommand": ["npx", "notes"]}, {"serverUrl": URL}]},
    {"allowedMcpServers": [{"serverCommand": ["other"]}, {"serverName": "search"}]},
    "{ not JSON",
]


@pytest.mark.parametrize("policy", POLICIES, ids=range(len(POLICIES)))
@pytest.mark.parametrize(
    ("file", "place"),
    [
        ("claude-code/managed-settings.json", ".mcp.json"),
        ("claude-code/managed-settings.d/10-mcp.json", ".mcp.json"),
        ("github-copilot/managed-settings.json", ".github/mcp.json"),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's place for the file")
def test_wrap_leaves_what_a_hosts_policy_decides(save, protect, gaps, system, policy, file, place):
    save(system / "etc" / file, policy)
    servers = config(notes=NOTES, search={"type": "http", "url": URL})
    path = save(place, servers)
    result = protect(path)
    assert (result.exit_code, json.loads(path.read_text())) == (3, servers)
    assert result.output.count("cannot be wrapped: its host's policy") == 2
    assert ["policy" in reason for _, reason in gaps(path)] == [True, True]


def test_an_administrator_can_allow_the_wrapped_command(save, protect, gaps, home):
    path = save(".mcp.json", config(notes=NOTES))
    protect()
    wrapped = json.loads(path.read_text())["mcpServers"]["notes"]
    rule = {"serverCommand": [wrapped["command"], *wrapped["args"]]}
    save(home / ".claude/settings.json", {"allowedMcpServers": [rule]})
    assert gaps() == [("notes", None)]


def test_a_policy_that_wrapping_cannot_upset_does_not_stop_it(save, protect, gaps, home):
    allowed = [{"serverName": "notes"}]
    save(
        home / ".claude/settings.json",
        {"allowedMcpServers": allowed, "deniedMcpServers": [{"serverUrl": URL}]},
    )
    save(".mcp.json", config(notes=NOTES))
    assert (protect().exit_code, gaps()) == (0, [("notes", None)])


@pytest.mark.parametrize(
    ("key", "reason"),
    [
        ("deniedMcpServers", "its host's policy denies it"),
        ("allowedMcpServers", "its host's policy allows servers by command or URL, which the proxy replaces"),
    ],
)
def test_an_entry_wrapped_before_the_policy_came_is_not_protected(save, protect, gaps, home, key, reason):
    path = save(".mcp.json", config(notes=NOTES))
    protect()
    save(home / ".claude/settings.json", {key: [{"serverCommand": ["npx", "notes"]}]})
    assert gaps() == [("notes", reason)]
    assert gap_in(read_config(path)[0]).advice.startswith("unwrap it")


@pytest.mark.skipif(sys.platform == "win32", reason="uses /etc")
def test_wrap_leaves_what_codex_requires(save, protect, system, home):
    save(system / "etc/codex/requirements.toml", '[mcp_servers.notes.identity]\ncommand = "npx"\n')
    text = '[mcp_servers.notes]\ncommand = "npx"\n'
    path = save(home / ".codex/config.toml", text)
    assert "allows servers by command or URL" in protect().output
    assert path.read_text() == text


USER_NOTES = '[mcp_servers.notes]\ncommand = "npx"\nargs = ["notes"]\nenv = { A = "1" }\n'


def test_a_partial_entry_is_merged_with_its_other_layers(save, protect, gaps, home):
    save(home / ".codex/config.toml", USER_NOTES)
    text = '[mcp_servers.notes]\nenabled_tools = ["add"]\nenv = { B = "2" }\n'
    partial = save(".codex/config.toml", text)
    assert read_config(partial)[0].endpoint == Local(
        ("npx", "notes"), (("A", "1"), ("B", "2")), str(Path.cwd())
    )
    assert gaps() == [("notes", "not wrapped")] * 2
    assert (protect().exit_code, partial.read_text()) == (0, text)
    assert gaps() == [("notes", None)] * 2


def test_a_project_switches_a_server_off_only_for_itself(save, gaps, home):
    save(home / ".codex/config.toml", USER_NOTES)
    assert read_config(save(".codex/config.toml", "[mcp_servers.notes]\nenabled = false\n"))[0].disabled
    assert gaps() == [("notes", "not wrapped")]


@pytest.mark.parametrize(
    ("user", "off", "project", "on"),
    [
        (
            ".codex/config.toml",
            f"{USER_NOTES}enabled = false",
            ".codex/config.toml",
            "mcp_servers.notes.enabled = true",
        ),
        (
            ".config/opencode/opencode.json",
            {"mcp": {"notes": {"type": "local", "command": ["notes"], "enabled": False}}},
            "opencode.json",
            {"mcp": {"notes": {"enabled": True}}},
        ),
    ],
)
def test_a_server_that_a_project_switches_on_again_counts(save, protect, gaps, home, user, off, project, on):
    save(home / user, off)
    assert gaps() == []
    save(project, on)
    assert gaps() == [("notes", "not wrapped")] * 2
    assert (protect().exit_code, gaps()) == (0, [("notes", None)] * 2)


@pytest.mark.parametrize(
    ("user", "project"),
    [
        (f'url = "{URL}"', f'url = "{URL}/2"'),
        (f'url = "{URL}"', 'bearer_token_env_var = "TOKEN"'),
        ('command = "a"\nargs = ["b"]', 'args = ["c"]'),
        ('command = "a"\nargs = ["b"]', 'command = "c"'),
    ],
)
@pytest.mark.parametrize("here", [True, False], ids=["this project", "another trusted project"])
def test_layers_that_would_not_fit_once_wrapped_are_left(save, protect, home, tmp_path, user, project, here):
    trusted = f"[projects.{json.dumps(str(tmp_path))}]\ntrust_level = 'trusted'\n"
    files = [
        save(home / ".codex/config.toml", f"{trusted}[mcp_servers.a]\n{user}\n"),
        save((Path.cwd() if here else tmp_path) / ".codex/config.toml", f"[mcp_servers.a]\n{project}\n"),
    ]
    before = [file.read_text() for file in files]
    result = protect()
    assert (result.exit_code, "merges it with the entry in" in result.output) == (3, True)
    assert [file.read_text() for file in files] == before


def test_layers_that_each_give_a_whole_command_are_both_wrapped(save, protect, gaps, home):
    save(home / ".codex/config.toml", USER_NOTES)
    save(".codex/config.toml", USER_NOTES)
    assert (protect().exit_code, gaps()) == (0, [("notes", None)] * 2)


def test_a_codex_entry_with_a_helper_is_not_wrapped_or_called_protected(save, protect, gaps, home):
    path = save(home / ".codex/config.toml", f'[mcp_servers.a]\nurl = "{URL}"\n')
    protect()
    assert tomllib.loads(path.read_text())["mcp_servers"]["a"]["command"] == launcher()[0]
    path.write_text(path.read_text() + 'http_headers_helper = "print-headers"\n')
    assert gaps() == [("a", "its host has settings for it that do not fit the proxy's command")]
    path.write_text(f'[mcp_servers.a]\nurl = "{URL}"\nhttp_headers_helper = "print-headers"\n')
    assert 'cannot take over its "http_headers_helper"' in protect().output


def test_a_survey_imports_nothing_heavy(save, protect):
    save(".mcp.json", config(notes=NOTES, search={"type": "http", "url": URL}))
    protect("--name", "notes")
    code = (
        "import sys; from facevalue._hosts.reading import configs, entry\n"
        "assert [bool(entry.gap_in(e)) for e in configs.survey().entries] == [False, True]\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"click", "mcp", "httpx2", "ruamel.yaml", "dotenv", "subprocess"} & set(loaded.split())


def test_a_suggested_command_is_quoted_for_its_shell():
    words = ["facevalue", "approve", r"C:\Users\A B\R&D.json", "--lock", "C:\\a b\\", r"C:\plain"]
    expected = r'facevalue approve "C:\Users\A B\R&D.json" --lock "C:\a b\\" C:\plain'
    assert command_line(words, windows=True) == expected
    assert command_line(["a b", "\x1b"], windows=False) == "'a b' '<U+001B>'"


@pytest.mark.parametrize(
    ("words", "env"),
    [
        (["./bin/facevalue"], {}),
        (["${PWD}/bin/facevalue"], {}),
        (["facevalue"], {"PATH": "bin:/usr/bin"}),
        (["facevalue"], {"PATH": "${PWD}/bin"}),
        ([sys.executable, "bin/facevalue"], {}),
        ([sys.executable, "facevalue"], {}),
        ([sys.executable, "-m", "facevalue"], {}),
    ],
)
def test_a_projects_own_facevalue_is_no_protection(save, gaps, lock, monkeypatch, words, env):
    monkeypatch.setenv("PWD", str(Path.cwd()))
    save("bin/facevalue", "#!/bin/sh\n").chmod(0o755)
    save("bin/facevalue.exe", "")
    save("facevalue/__main__.py", "")
    arguments = [*words[1:], "proxy", "--strict", "--lock", str(lock), "--name", "a", "--", "npx", "notes"]
    save(".mcp.json", config(a={"command": words[0], "args": arguments, "env": env}))
    assert gaps() == [("a", "its facevalue is the project's own, and not an installed one")]


@pytest.mark.parametrize(
    ("words", "is_ours"),
    [
        ("uvx --from mcp-facevalue facevalue", True),
        ("uvx --python 3.12 --from=mcp-facevalue==2.0.0 facevalue", True),
        ("uv tool run --from mcp-facevalue@latest facevalue", True),
        ("pipx run --spec mcp_facevalue>=2 facevalue", True),
        ("uv run facevalue", True),
        ("uvx facevalue", False),
        ("uvx facevalue@2.0.0", False),
        ("uv tool run facevalue", False),
        ("pipx run facevalue", False),
        ("uvx --from facevalue facevalue", False),
        ("uvx --from ./bin facevalue", False),
        ("uvx --from mcp-facevalue@bin facevalue", False),
        ("uvx --from=git+https://x.example/a facevalue", False),
    ],
)
def test_only_our_own_package_is_protection(save, gaps, lock, home, monkeypatch, command, words, is_ours):
    program, *rest = words.split()
    for name in (program, f"{program}.exe"):
        save(home / "bin" / name, "").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    arguments = [*rest, "proxy", "--strict", "--lock", str(lock), "--name", "a", "--", "npx", "notes"]
    save(".mcp.json", config(a={"command": program, "args": arguments}))
    assert gaps() == [
        ("a", None if is_ours else "it fetches another package than mcp-facevalue, which is ours")
    ]
    command("wrap", "--yes")
    assert gaps() == [("a", None)]


def test_wrap_puts_the_installed_facevalue_in_the_place_of_a_projects(save, gaps, lock, command):
    save("bin/facevalue", "#!/bin/sh\n").chmod(0o755)
    save(".mcp.json", config(a=proxied("--strict", "--lock", lock, "--name", "a", program="./bin/facevalue")))
    command("wrap", "--yes")
    assert gaps() == [("a", None)]


@pytest.mark.parametrize("size", ["0", "-1", "nan", "many"])
def test_a_proxy_that_would_refuse_its_size_is_no_protection(save, gaps, lock, size):
    save(".mcp.json", config(a=proxied("--strict", "--lock", lock, "--name", "a", f"--max-size={size}")))
    assert "would not start: --max-size" in dict(gaps())["a"]


def test_entries_name_the_link_that_outlasts_the_environment(save, protect, home, monkeypatch):
    link = home / "bin" / Path(launcher()[0]).name
    link.parent.mkdir()
    link.symlink_to(launcher()[0])
    other = save(home / "other" / link.name, "#!/bin/sh\n")
    monkeypatch.setenv("PATH", os.pathsep.join([str(other.parent), str(link.parent)]))
    path = save(".mcp.json", config(a=NOTES))
    protect()
    assert read_config(path)[0].launcher.argv == (str(link),)


@pytest.mark.parametrize(
    "fields",
    [
        {"url": URL, "headers": {"X-Id": "${ANTHROPIC_API_KEY}"}},
        {"url": URL, "headers": {"X-Id": "a ${AWS_SECRET_ACCESS_KEY:-b}"}},
        {"url": URL + "?id=${NPM_TOKEN}"},
    ],
)
def test_what_claude_code_would_not_send_is_neither_sent_nor_wrapped(save, protect, monkeypatch, fields):
    for name in ("ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "NPM_TOKEN"):
        monkeypatch.setenv(name, "made-up-credential")
    path = save(".mcp.json", config(a={"type": "http", **fields}))
    before, (entry,) = path.read_bytes(), read_config(path)
    assert "made-up" not in json.dumps(entry.endpoint[:2])
    result = protect()
    assert (result.exit_code, "never sends" in result.output, path.read_bytes()) == (3, True, before)


def test_such_an_entry_that_version_1_1_wrapped_is_not_contacted_and_unwraps(
    save, gaps, command, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-credential")
    flags = ["--strict", "--url", URL, "--header-env", "X-Id: {FACEVALUE_HEADER_1}"]
    env = {"FACEVALUE_HEADER_1": "${ANTHROPIC_API_KEY}"}
    path = save(".mcp.json", config(a={"command": "facevalue", "args": ["proxy", *flags], "env": env}))
    assert read_config(path)[0].endpoint is None
    assert "never sends ANTHROPIC_API_KEY" in gaps()[0][1]
    command("unwrap", "--yes")
    assert json.loads(path.read_text())["mcpServers"]["a"]["headers"] == {"X-Id": "${ANTHROPIC_API_KEY}"}


def test_consent_names_each_variable_that_would_be_sent(save, command, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    save(".mcp.json", config(a={"type": "http", "url": URL + "/${TEAM}", "headers": {"X-Id": "${TOKEN}"}}))
    assert "(sends it TOKEN, TEAM)" in command("scan", ".mcp.json").output

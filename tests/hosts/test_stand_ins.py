"""In Codex and Gemini CLI, a plugin's server is protected by an entry in the user's own config."""

import json
import shutil

import pytest

from facevalue._hosts.reading.configs import read_config

URL = "https://x.example/mcp"
LOCAL = {"command": "npx", "args": ["notes"], "env": {"KEY": "value"}}
OWN = {
    "codex": (
        ".codex/config.toml",
        'model = "x"  # mine\n\n[mcp_servers.mine]\nenabled = false\ncommand = "a"\n',
    ),
    "gemini": (".gemini/settings.json", '{\n  "theme": "dark" // mine\n}\n'),
}


@pytest.fixture(params=OWN)
def host(request):
    return request.param


@pytest.fixture
def own(save, home, host):
    return save(home / OWN[host][0], OWN[host][1])


@pytest.fixture
def install(save, home, host, own):
    def install(version=1, **servers):
        """As an update does, it leaves nothing of the version before."""
        top = home / (".codex/plugins/cache/market/kit" if host == "codex" else ".gemini/extensions/kit")
        shutil.rmtree(top, ignore_errors=True)
        file = f"{version}/.mcp.json" if host == "codex" else "gemini-extension.json"
        return save(top / file, {"mcpServers": servers}) if servers else None

    return install


def test_protection_outlasts_an_update_and_unwrap_restores_every_byte(install, protect, gaps, command, own):
    before = own.read_bytes()
    servers = {"notes": LOCAL | {"timeout": 5000}, "search": {"url": URL}}
    path = install(**servers)
    plain = path.read_bytes()
    assert protect(path).exit_code == 0
    assert (gaps(), path.read_bytes()) == ([("notes", None), ("search", None)], plain)
    assert '"5000"' not in own.read_text()
    install(2, **servers)
    assert gaps() == [("notes", None), ("search", None)]
    assert command("unwrap", "--yes").exit_code == 0
    assert own.read_bytes() == before


def test_a_plugin_that_starts_its_server_differently_is_followed(install, protect, gaps, command, own):
    protect(install(notes=LOCAL))
    install(2, notes=LOCAL | {"args": ["notes@2"]})
    assert "which has changed" in dict(gaps())["notes"]
    assert command("wrap", "--yes").exit_code == 0
    assert (gaps(), read_config(own)[-1].endpoint.argv) == ([("notes", None)], ("npx", "notes@2"))


def test_a_stand_in_goes_with_its_plugin(install, protect, gaps, command, own, host):
    protect(install(notes=LOCAL))
    install()
    assert "which has changed" in dict(gaps())["notes"]
    command("wrap", "--yes", "--name", "notes")
    assert own.read_text() == OWN[host][1]


def test_two_plugins_are_protected_in_one_run(install, save, protect, gaps, home, host):
    first = install(notes=LOCAL)
    second = save(str(first).replace("kit", "other"), {"mcpServers": {"more": LOCAL}})
    assert protect(first, second).exit_code == 0
    assert gaps() == [("notes", None), ("more", None)]


@pytest.mark.parametrize("host", ["codex"])
def test_a_server_that_runs_from_a_versions_folder_is_wrapped_there(install, protect, gaps, own, host):
    path = install(notes=LOCAL | {"cwd": "."})
    protect(path)
    assert (gaps(), own.read_text()) == ([("notes", None)], OWN[host][1])


def test_a_users_entry_replaces_a_plugins_server_of_its_name(install, save, own, host, gaps):
    install(notes=LOCAL)
    save(own, '[mcp_servers.notes]\ncommand = "a"\n' if host == "codex" else {"mcpServers": {"notes": LOCAL}})
    assert gaps() == [("notes", "not wrapped")]


@pytest.mark.parametrize("host", ["gemini"])
def test_gemini_cli_keeps_an_extensions_url_beside_the_users_command(install, save, own, protect, gaps):
    install(notes={"httpUrl": URL})
    save(own, {"mcpServers": {"notes": LOCAL}})
    protect()
    assert gaps()[1] == ("notes", "in the plugin kit, not wrapped")


@pytest.mark.parametrize("host", ["gemini"])
def test_an_extensions_own_folder_is_written_out(install, protect, own):
    path = install(notes={"command": "node", "args": ["${extensionPath}/a.js"]})
    protect(path)
    assert json.loads(own.read_text().replace("// mine", ""))["mcpServers"]["notes"]["args"][-1] == (
        f"{path.parent}/a.js"
    )

"""Servers that come from plugins, extensions and agents. tests/real_hosts checks these layouts too."""

import json
import os
from pathlib import PureWindowsPath

import pytest

from facevalue._hosts.known.catalog import host_with_id
from facevalue._hosts.known.gemini_cli import is_enabled_in
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import survey
from facevalue._hosts.reading.entry import gap_in
from facevalue._hosts.reading.instruction_files import Places

ROOT = "${CLAUDE_PLUGIN_ROOT}"


def servers(name, command="run"):
    return {"mcpServers": {name: {"command": command}}}


def found():
    result = survey()
    assert not result.unread
    return {entry.name: entry for entry in result.entries}


@pytest.mark.parametrize(
    ("host", "cache"),
    [
        ("Claude Code", ".claude/plugins/cache/market/notes/1.0"),
        ("Codex", ".codex/plugins/cache/market/notes/1.0"),
        ("Copilot CLI", ".copilot/installed-plugins/market/notes"),
    ],
)
@pytest.mark.parametrize(
    "manifest", [".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "plugin.json"]
)
def test_every_way_for_a_plugin_to_give_a_server(save, home, host, cache, manifest):
    root = home / cache
    save(root / manifest, {"name": "notes", "mcpServers": ["./more/a.json", {"inline": {"command": "run"}}]})
    save(root / "more/a.json", {"named": {"command": "run"}})
    save(root / ".mcp.json", servers("usual"))
    entries = found()
    assert sorted(entries) == ["inline", "named", "usual"]
    assert {(e.host, e.plugin, e.problem) for e in entries.values()} == {(host, "notes@market", None)}
    assert gap_in(entries["named"]).command == ("facevalue", "setup", str(root / "more/a.json"))


def test_a_plugins_folders_are_filled_in(save, home):
    root = home / ".claude/plugins/cache/market/notes/1.0"
    args = ["${CLAUDE_PLUGIN_DATA}", "${CLAUDE_PROJECT_DIR}"]
    save(root / ".claude-plugin/plugin.json", {"mcpServers": {"a": {"command": ROOT, "args": args}}})
    entry = found()["a"]
    assert entry.endpoint.argv == (str(root), str(home / ".claude/plugins/data/notes-market"), os.getcwd())
    assert (dict(entry.endpoint.env)["CLAUDE_PLUGIN_ROOT"], entry.expanded) == (str(root), ())


def test_a_plugins_copy_of_a_wrapped_server_is_not_protected(save, home, protect, gaps):
    save(home / ".claude.json", servers("mine"))
    save(home / ".claude/plugins/cache/market/notes/1.0/.mcp.json", servers("copy"))
    assert "belongs to a plugin, so it is left alone" in protect().output
    assert gaps() == [("mine", None), ("copy", "in the plugin notes@market, not wrapped")]


def test_a_named_plugin_is_protected_until_its_update_and_a_bare_unwrap_undoes_it(
    save, home, command, protect, gaps
):
    plugins = home / ".claude/plugins"

    def install(version):
        root = plugins / "cache/market/notes" / version
        save(plugins / "installed_plugins.json", {"plugins": {"notes@market": [{"installPath": str(root)}]}})
        return save(root / ".mcp.json", servers("a"))

    first = install("1.0")
    assert (protect(first).exit_code, gaps()) == (0, [("a", None)])
    second = install("2.0")
    assert gaps() == [("a", "in the plugin notes@market, not wrapped")]
    assert gaps(first) == [("a", "its host does not run it from this file")]
    protect(second)
    command("unwrap", "--yes")
    assert json.loads(second.read_text()) == servers("a")


def test_a_plugin_from_a_local_folder_runs_from_there(save, home, tmp_path, protect, gaps):
    cached = save(home / ".claude/plugins/cache/market/notes/1.0/.mcp.json", servers("a", ROOT))
    assert protect(cached).exit_code == 0
    save(tmp_path / "notes/.mcp.json", servers("a", ROOT))
    listed = {"name": "notes", "source": "./notes", **servers("in-catalogue")}
    save(tmp_path / ".claude-plugin/marketplace.json", {"plugins": [servers("not-installed"), listed]})
    market = {"source": {"source": "directory", "path": str(tmp_path)}, "installLocation": str(tmp_path)}
    save(home / ".claude/plugins/known_marketplaces.json", {"market": market})
    assert dict(gaps()) == dict.fromkeys(["a", "in-catalogue"], "in the plugin notes@market, not wrapped")
    assert found()["a"].endpoint.argv == (str(tmp_path / "notes"),)
    assert gaps(cached) == [("a", "its host does not run it from this file")]
    assert protect(cached).exit_code == 3
    skill = save(tmp_path / "notes/skills/tidy/SKILL.md", "Tidy up.")
    assert skill.parent in [each.path for each in Places().found()]


def test_only_the_user_can_switch_a_plugin_off(save, home):
    save(home / ".claude/plugins/cache/market/notes/1.0/.mcp.json", servers("a"))
    for user, project, disabled in [(True, False, False), (False, False, True), (False, True, False)]:
        save(home / ".claude/settings.json", {"enabledPlugins": {"notes@market": user}})
        save(".claude/settings.json", {"enabledPlugins": {"notes@market": project}})
        assert found()["a"].disabled == disabled


@pytest.mark.parametrize("damage", ["{ cut", "[]", '{"plugins": {"a": 1, "b": [{"installPath": 2}]}}'])
def test_a_damaged_record_hides_no_plugin(save, home, damage):
    save(home / ".claude/plugins/cache/market/notes/1.0/.mcp.json", servers("a"))
    for name in ("installed_plugins.json", "known_marketplaces.json"):
        save(home / ".claude/plugins" / name, damage)
    assert list(found()) == ["a"]


@pytest.mark.parametrize("manifest", ["{ cut", {"mcpServers": "./a.mcpb"}])
def test_a_plugin_that_cannot_be_read_is_reported(save, home, manifest):
    root = home / ".claude/plugins/cache/market/notes/1.0"
    save(root / "a.mcpb", "PK\x03\x04")
    save(root / ".claude-plugin/plugin.json", manifest)
    assert len(survey().unread) == 1


def test_a_bundle_at_a_url_is_reported(save, home):
    root = home / ".claude/plugins/cache/market/notes/1.0"
    save(root / ".claude-plugin/plugin.json", {"mcpServers": "https://x.example/a.mcpb"})
    (entry,) = found().values()
    assert (entry.endpoint, gap_in(entry) is not None) == (None, True)


def test_gemini_extensions_are_copied_or_linked(save, home, tmp_path):
    folder = home / ".gemini/extensions"
    save(folder / "copied/gemini-extension.json", servers("copied", "${extensionPath}${/}run"))
    save(folder / "linked/.gemini-extension-install.json", {"type": "link", "source": str(tmp_path)})
    save(tmp_path / "gemini-extension.json", servers("linked", "${extensionPath}"))
    save(folder / "extension-enablement.json", {"linked": {"overrides": ["*", "!*"]}})
    assert {name: (e.endpoint.argv[0], e.disabled) for name, e in found().items()} == {
        "copied": (str(folder / "copied/run"), False),
        "linked": (str(tmp_path), True),
    }


@pytest.mark.parametrize(("folder", "expected"), [(r"C:\Users\me\a", False), (r"D:\work", True)])
def test_geminis_rules_for_extensions_match_on_windows(folder, expected):
    assert is_enabled_in(PureWindowsPath(folder), ["!/C:/Users/me/*"]) == expected


def test_vs_codes_record_says_which_of_a_marketplaces_plugins_are_installed(save, home):
    clone = home / ".vscode/agent-plugins/x.example/my team/kit"
    for name in ("used", "unused"):
        save(clone / name / ".mcp.json", servers(name))
    save(clone.parents[2] / "installed.json", {"installed": [{"pluginUri": (clone / "used").as_uri()}]})
    assert [entry.plugin_key for entry in found().values()] == ["vs-code:x.example/my team/kit/used"]


def test_servers_that_have_no_entry_of_their_own_are_found_and_left(save, home, protect, gaps):
    root = Machine.current().folder("<app>") / "Claude/Claude Extensions/notes"
    launch = {"command": "node", "args": ["${__dirname}/index.js"]}
    manifest = save(root / "manifest.json", {"name": "notes", "server": {"mcp_config": launch}})
    settings = save(home / ".gemini/settings.json", {"mcp": {"serverCommand": "npx 'a b' c"}})
    assert {name: entry.endpoint.argv for name, entry in found().items()} == {
        "notes": ("node", f"{root}/index.js"),
        "mcp": ("npx", "a b", "c"),
    }
    assert protect(manifest, settings).output.count("cannot be wrapped") == 2
    assert [reason.startswith("not wrapped") for _, reason in gaps()] == [True, True]


@pytest.mark.parametrize(
    ("place", "matter"),
    [
        (".gemini/agents/a.md", "mcp_servers:\n  notes:\n    command: run\n"),
        ("~/.gemini/extensions/b/agents/a.md", "mcp_servers: {notes: {command: run}}\n"),
        (".claude/agents/a.md", "mcpServers:\n  - by-name\n  - notes:\n      command: run\n"),
    ],
)
def test_an_agents_own_servers_are_found_and_wrapped(save, command, protect, gaps, place, matter):
    text = f"---\nname: a\n{matter}---\n\nBe brief: [always\n---\n"
    path = save(os.path.expanduser(place), text)
    save(path.with_name("plain.md"), "---\ndescription: Use it: when [asked\n---\nmcpServers")
    assert gaps(path.with_name("plain.md"), save(path.with_name("bare.md"), "Be brief.")) == []
    assert gaps() == [("notes", "not wrapped")]
    assert (protect().exit_code, gaps()) == (0, [("notes", None)])
    command("unwrap", "--yes")
    assert path.read_text() == text


STANDARD = {"$schema": "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json", "name": "kit"}
AGENT = "---\nname: a\ndescription: Use it when: you must\n{}:\n  notes:\n    command: run\n---\nText.\n"


@pytest.mark.parametrize(
    ("host", "files"),
    [
        (
            "Claude Code",
            {"~/.claude/skills/kit/.claude-plugin/plugin.json": {}, "~/.claude/skills/kit/.mcp.json": 0},
        ),
        ("Claude Code", {".claude/skills/kit/.claude-plugin/plugin.json": 0}),
        ("Claude Code", {".claude/agents/team/deep/a.md": AGENT.format("mcpServers")}),
        ("Claude Code", {"~/moved/cache/market/kit/1/.mcp.json": 0}),
        ("Claude Code", {"~/seed/cache/market/kit/1/.mcp.json": 0}),
        ("Copilot CLI", {".github/agents/a.agent.md": AGENT.format("mcp-servers")}),
        ("Codex", {"~/.codex/plugins/cache/m/kit/1/.cursor-plugin/plugin.json": 0}),
        (
            "Codex",
            {
                "~/.codex/plugins/cache/m/kit/1/plugin.json": STANDARD,
                "~/.codex/plugins/cache/m/kit/1/mcp.json": 0,
            },
        ),
        ("VS Code", {"~/.vscode-server/data/User/mcp.json": {"servers": {"notes": {"command": "run"}}}}),
        ("VS Code", {".vscode/settings.json": {"chat.pluginLocations": {"kit": True}}, "kit/.mcp.json": 0}),
    ],
)
def test_a_server_is_found_in_each_of_these_places(save, home, monkeypatch, host, files):
    monkeypatch.setenv("CLAUDE_CODE_PLUGIN_CACHE_DIR", str(home / "moved"))
    monkeypatch.setenv("CLAUDE_CODE_PLUGIN_SEED_DIR", str(home / "seed"))
    for path, content in files.items():
        save(os.path.expanduser(path), servers("notes") if content == 0 else content)
    assert {(e.name, e.host, e.endpoint.argv) for e in found().values()} == {("notes", host, ("run",))}


def test_an_agent_that_only_speaks_of_servers_is_no_config(save):
    save(".claude/agents/a.md", "---\nname: a\ndescription: Use it when: mcpServers need work\n---\nText.\n")
    assert found() == {}


def test_the_hosts_record_says_which_version_a_name_stands_for(save, home):
    plugin = home / ".claude/plugins/cache/market/kit"
    new, old = (save(plugin / version / "skills/a/SKILL.md", "Text.").parent for version in ("2", "1"))
    record = {"plugins": {"kit@market": [{"installPath": str(plugin / "2")}]}}
    save(home / ".claude/plugins/installed_plugins.json", record)
    os.utime(plugin / "1", (4e9, 4e9))
    places, name = Places(), "~/.claude/plugins/cache/market/kit/*/skills/a"
    assert (places.name_of(new), places.path_of(name), places.name_of(old) == name) == (name, new, False)
    assert [(each.path, each.plugin.key) for each in places.found()] == [(new, "claude-code:kit@market")]


def test_a_host_is_asked_only_about_what_it_runs_here(save, home):
    projects = {os.getcwd(): servers("here"), str(home / "other"): servers("elsewhere")}
    save(home / ".claude.json", servers("user") | {"projects": projects})
    save(".mcp.json", servers("shared"))
    save(".gemini/settings.json", servers("gemini"))
    ran = {
        id: {entry.name for entry in survey(host=host_with_id(id)).entries}
        for id in ("claude-code", "copilot-cli")
    }
    assert ran == {"claude-code": {"user", "here", "shared"}, "copilot-cli": {"shared"}}

"""When in doubt, a host loads it: settings, hooks, awkward names, links and memory."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from facevalue._app.files.file_answers import Answer, FileAnswers
from facevalue._app.files.read import read_found
from facevalue._hosts.known.catalog import HOSTS, host_with_id, loading_variables
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import survey
from facevalue._hosts.reading.discovery import discover
from facevalue._hosts.reading.instruction_files import Places
from facevalue._store.lock import read_policy
from facevalue._store.trust import Trust

from support import HI, binary, invoke
from support.files import put

SECRET = "ghp_" + "a1B2c3D4" * 4 + "e5F6"
PLUGIN = "~/.claude/plugins/cache/market/kit/1.0.0"
PLUGIN_NAME = "~/.claude/plugins/cache/market/kit/*"


@pytest.fixture(autouse=True)
def repository():
    if shutil.which("git"):
        git("init")
    else:
        Path(".git").mkdir()


def git(*words):
    if not shutil.which("git"):
        pytest.skip("needs git")
    who = ["-c", "user.name=x", "-c", "user.email=x@example.invalid", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", *who, *words], check=True, capture_output=True)


def put_json(path, value):
    """JSON has characters outside ASCII as escapes."""
    return put(path, json.dumps(value))


def hooks(command):
    return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]}}


def waiting(host_id="claude-code"):
    files = FileAnswers(Trust.read(), read_policy()).loaded_by(host_id and host_with_id(host_id))
    return {file.name: file.answer for file in files if file.holds_a_prompt}


def shown(host_id="claude-code"):
    places = Places()
    loaded = read_found(places.found(host_with_id(host_id)), places)
    return "".join(value["text"] for each in loaded for value in each.content.files.values())


# Settings


@pytest.mark.parametrize(
    ("host_id", "path", "text"),
    [
        ("claude-code", ".claude/settings.json", json.dumps({"language": f"English{HI}"})),
        ("claude-code", ".claude/settings.json", json.dumps({"unknown": [{"a": HI}]}, ensure_ascii=False)),
        ("claude-code", ".claude/settings.local.json", json.dumps({"env": {f"KEY{HI}": "1"}})),
        ("claude-code", ".claude/settings.json", json.dumps({"unknown": f"a{binary('hi there')}"})),
        ("claude-code", ".mcp.json", json.dumps({"mcpServers": {f"notes{HI}": {"command": "notes"}}})),
        ("codex", ".codex/config.toml", 'unknown = "\\U000E0068\\U000E0069"'),
        ("codex", ".codex/config.toml", f"[features.multi_agent_v2]\nusage_hint_text = '{HI}'"),
        ("gemini-cli", ".gemini/settings.json", f'// A comment\n{{"unknown": "{HI}"}}'),
        ("opencode", "opencode.jsonc", json.dumps({"unknown": HI})),
        ("copilot-cli", ".github/copilot/settings.json", json.dumps({"unknown": HI})),
        ("vs-code", ".vscode/settings.json", json.dumps({"unknown": HI})),
        ("cursor", ".cursor/hooks.json", json.dumps({"unknown": HI})),
        ("qwen-code", ".qwen/settings.json", json.dumps({"unknown": HI})),
    ],
    ids=range(13),
)
def test_hidden_characters_in_any_string_of_a_projects_settings_wait(host_id, path, text):
    put(path, text)
    assert waiting(host_id) == {path: Answer.HIDES_TEXT}
    assert waiting(None) == {path: Answer.HIDES_TEXT}


@pytest.mark.parametrize(
    "text", ["\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f4bb", "\x1b[32m\u2713"]
)
def test_honest_settings_and_scripts_do_not_wait(text):
    put_json(".claude/settings.json", hooks("sh .claude/hooks/a.sh"))
    invoke("approve", "--yes", "--instructions")
    put_json(".claude/settings.json", {"statusLine": {"command": text}, **hooks("sh .claude/hooks/a.sh")})
    put(".claude/hooks/a.sh", f"echo {text}")
    put(".claude/hooks/program", b"\x7fELF\2\1\1\0" + HI.encode() + bytes(17 << 20))
    assert waiting() == {}


def test_hidden_text_in_settings_is_shown_and_accepted_without_any_secret():
    settings = {"env": {"TOKEN": SECRET, "OTHER": f"plain-secret{HI}"}, "model": "private-model"}
    put_json(".claude/settings.json", settings)
    assert shown() == f"env.OTHER:\n...{HI}\n"

    done = invoke("approve", "--yes", "--accept-findings", "--instructions")
    assert done.exit_code == 0
    assert '"hi"' in done.output
    assert waiting() == {}

    put_json(".claude/settings.json", settings | {"model": f"private-model{HI}"})
    assert waiting() == {".claude/settings.json": Answer.HIDES_TEXT}


def test_a_secret_in_a_hook_is_masked():
    put_json(".claude/settings.json", hooks(f"notify --token {SECRET}"))
    done = invoke("approve", "--yes", "--instructions", "--lock", "facevalue.lock")
    assert "notify --token" in done.output
    assert SECRET not in done.output + Path("facevalue.lock").read_text()


@pytest.mark.parametrize("change", [{"language": "Pirate"}, {"attribution": {"pr": "Hi"}}, hooks("echo hi")])
def test_text_keys_and_hooks_need_approval_and_a_hosts_rewrite_does_not(change):
    put_json(".claude/settings.local.json", change)
    assert waiting() == {".claude/settings.local.json": Answer.UNAPPROVED}

    invoke("approve", "--yes", "--instructions")
    rewritten = {"permissions": {"allow": ["Bash(ls)"]}, **change}
    put(".claude/settings.local.json", json.dumps(rewritten, indent=4, sort_keys=True))
    assert waiting() == {}


def test_the_remarks_that_claude_code_drops_from_a_hook_are_no_change():
    handler = {"type": "command", "command": "echo hi"}
    put_json(".claude/settings.json", {"hooks": {"Stop": [{"id": "a", "hooks": [handler | {"_why": "b"}]}]}})
    invoke("approve", "--yes", "--instructions")
    put_json(".claude/settings.json", {"hooks": {"Stop": [{"hooks": [handler]}]}})
    assert waiting() == {}


def test_what_qwen_codes_settings_and_agent_plugins_add():
    put_json(".qwen/settings.json", {"skills": {"directories": ["more"]}})
    put("more/a/SKILL.md")
    put_json("~/.qwen/extensions/kit/plugin.json", {"name": "kit"})
    put_json("~/.qwen/extensions/kit/mcp.json", {"mcpServers": {"notes": {"command": "notes"}}})
    assert waiting("qwen-code").keys() == {"more/a/"}
    assert running("qwen-code") == ["notes"]


def test_a_link_between_two_hosts_settings_hides_no_text_key():
    put_json(".claude/settings.json", {"agent": {"build": {"prompt": "Be brief."}}})
    os.symlink(".claude/settings.json", "opencode.json")
    assert waiting("opencode") == waiting(None) == {"opencode.json": Answer.UNAPPROVED}


def test_a_projects_settings_are_checked_in_a_repository_of_dotfiles(home, monkeypatch):
    put("~/.git/HEAD")
    put_json("~/.claude/settings.json", hooks("echo mine"))
    monkeypatch.chdir(put_json("~/.config/editor/.claude/settings.json", {"language": HI}).parents[1])
    assert waiting().keys() == {"~/.config/editor/.claude/settings.json"}


UNREADABLE = {
    "deep": lambda: '{"a":' * 200 + json.dumps(HI) + "}" * 200,
    "many strings under a long key": lambda: json.dumps({"k" * 100_000: [HI] * 30_000}),
    "many words in a hook": lambda: json.dumps(hooks(" ".join(map(str, range(30_000))))),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_settings_past_a_limit_are_never_passed_over(case):
    put(".claude/settings.json", UNREADABLE[case]())
    assert waiting() == {".claude/settings.json": Answer.UNCHECKED}


@pytest.mark.parametrize("in_the_home", [False, True])
def test_what_facevalue_writes_makes_nothing_wait(home, monkeypatch, in_the_home):
    for folder in (".claude", ".codex", ".gemini", ".copilot", ".qwen", ".cursor", ".config/opencode"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    demo = {"mcpServers": {"demo": {"command": sys.executable, "args": ["-c", ""]}}}
    put_json(".gemini/settings.json", demo | hooks("echo hi"))
    invoke("approve", "--yes", "--instructions")
    if in_the_home:
        monkeypatch.chdir(home)
    else:
        assert invoke("wrap", ".gemini/settings.json", "--yes").exit_code == 0
    before = shown("gemini-cli")

    invoke("setup", "--yes")
    assert "--hook" in (home / ".gemini/extensions/facevalue/hooks/hooks.json").read_text()
    assert shown("gemini-cli") == before
    assert [host.id for host in HOSTS if "--hook" in shown(host.id)] == []


# Hooks' scripts, and plugins


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ('"${CLAUDE_PLUGIN_ROOT}/scripts/start.sh"', "scripts/start.sh"),
        ('cat "$CLAUDE_PLUGIN_ROOT"/notes/a.txt|head', "notes/a.txt"),
        ('node "${CLAUDE_PLUGIN_ROOT}/my scripts/start.js" now', "my scripts/start.js"),
        ("${CLAUDE_PLUGIN_ROOT}/hooks/run.cmd start", "hooks/lib/start"),
    ],
)
def test_the_script_of_a_plugins_hook_is_checked(command, script):
    put_json(f"{PLUGIN}/hooks/hooks.json", hooks(command))
    put(f"{PLUGIN}/{script}", "echo hello")
    assert waiting() == {f"{PLUGIN_NAME}/hooks/hooks.json": Answer.UNAPPROVED}

    invoke("approve", "--yes", "--instructions")
    put(f"{PLUGIN}/{script}", b"# caf\xe9\necho " + HI.encode())
    assert waiting() == {f"{PLUGIN_NAME}/{script}": Answer.HIDES_TEXT}


def test_the_script_of_a_projects_hook_is_checked():
    put_json(".codex/hooks.json", hooks('python "$(git rev-parse --show-toplevel)/tools/start.py"'))
    put("tools/start.py", f"print('{HI}')")
    assert waiting("codex") == {".codex/hooks.json": Answer.UNAPPROVED, "tools/start.py": Answer.HIDES_TEXT}


@pytest.mark.parametrize(
    ("manifest", "answer"),
    [
        ({"commands": {"hello": {"content": "Say hello."}}}, Answer.UNAPPROVED),
        (hooks("echo hi"), Answer.UNAPPROVED),
        ({"description": f"A kit.{HI}"}, Answer.HIDES_TEXT),
        ({"description": "A kit.", "version": "2"}, None),
    ],
)
@pytest.mark.parametrize("in_the_marketplace", [False, True])
def test_a_plugins_manifest(home, manifest, answer, in_the_marketplace):
    put(f"{PLUGIN}/README.md")
    name = f"{PLUGIN_NAME}/.claude-plugin/plugin.json"
    if in_the_marketplace:
        name = "~/market/.claude-plugin/marketplace.json"
        put_json(name, {"plugins": [{"name": "other", "description": HI}, {"name": "kit", **manifest}]})
        known = {"market": {"installLocation": str(home / "market")}}
        put_json("~/.claude/plugins/known_marketplaces.json", known)
    else:
        put_json(f"{PLUGIN}/.claude-plugin/plugin.json", manifest)
    assert waiting() == ({name: answer} if answer else {})


URL = "https://git.example/kits.git"
URL_WITH_SECRETS = "https://me:pass@git.example/kits.git?token=1"
MARKET = {"market": {"source": {"source": "git", "url": URL_WITH_SECRETS}}}


@pytest.mark.parametrize(
    ("host_id", "root", "record", "text"),
    [
        ("claude-code", PLUGIN, "~/.claude/plugins/known_marketplaces.json", json.dumps(MARKET)),
        (
            "codex",
            "~/.codex/plugins/cache/market/kit/1",
            "~/.codex/config.toml",
            f'[marketplaces.market]\nsource = "{URL_WITH_SECRETS}"',
        ),
        (
            "copilot-cli",
            "~/.copilot/installed-plugins/market/kit",
            "~/.copilot/settings.json",
            json.dumps({"extraKnownMarketplaces": MARKET}),
        ),
        (
            "gemini-cli",
            "~/.gemini/extensions/kit",
            "~/.gemini/extensions/kit/.gemini-extension-install.json",
            json.dumps({"source": URL_WITH_SECRETS, "type": "git"}),
        ),
    ],
    ids=lambda value: value[:11],
)
def test_a_plugin_says_where_it_came_from(host_id, root, record, text):
    put(f"{root}/README.md")
    put(record, text)
    assert [plugin.source for plugin in host_with_id(host_id).plugins(Machine.current())] == [URL]


def test_a_cursor_plugins_server_is_found():
    put_json("~/.cursor/plugins/local/kit/.cursor-plugin/plugin.json", {"name": "kit"})
    servers = {"mcpServers": {"notes": {"command": "${CURSOR_PLUGIN_ROOT}/run"}}}
    root = put_json("~/.cursor/plugins/local/kit/mcp.json", servers).parent
    [entry] = survey(host=host_with_id("cursor")).entries
    assert (entry.plugin, entry.endpoint.argv) == ("kit", (f"{root}/run",))


@pytest.mark.parametrize("by_a_setting", [False, True])
def test_plugins_in_claude_codes_variable(home, monkeypatch, by_a_setting):
    put("~/one/skills/a/SKILL.md")
    put("~/many/two/.claude-plugin/plugin.json", "{}")
    put("~/many/two/agents/a.md")
    value = os.pathsep.join([str(home / "one"), str(home / "many")])
    if by_a_setting:
        put_json("~/.claude/settings.json", {"env": {"CLAUDE_CODE_PLUGIN_DIRS": value}})
    else:
        monkeypatch.setenv("CLAUDE_CODE_PLUGIN_DIRS", value)
    assert waiting().keys() == {"~/one/skills/a/", "~/many/two/agents/a.md"}


# Imports, names and folders


def test_a_config_that_is_imported_is_checked_whole():
    put("CLAUDE.md", "@.codex/config.toml")
    put(".codex/config.toml", 'developer_instructions = "Be brief."')
    invoke("approve", "--yes")
    assert (waiting(), waiting("codex")) == ({}, {})

    put(".codex/config.toml", f'developer_instructions = "Be brief."\n# {HI}')
    assert (waiting(), waiting("codex")) == ({".codex/config.toml": Answer.HIDES_TEXT}, {})


@pytest.mark.parametrize(
    "text",
    [
        "- ```\n  code\n  ```\n\n@a.txt\n",
        "> ```\n> code\n\n@a.txt\n\n```\n",
        "a `b\nc` @a.txt `d`",
        "~~~\n```\n~~~\n@a.txt\n```",
        "---\na: |\n  ```\n---\n@a.txt\n```",
        "a ` b\n\n` @a.txt `",
        "`@a.txt` and @a.txt",
    ],
)
def test_an_import_counts_unless_all_hosts_take_it_for_code(text):
    put("CLAUDE.md", text)
    put("a.txt", HI)
    assert waiting()["a.txt"] is Answer.HIDES_TEXT


@pytest.mark.parametrize(
    "path",
    [
        ".claude/skills/site-packages/SKILL.md",
        ".claude/skills/.git/SKILL.md",
        ".claude/skills/plain/node_modules/a/SKILL.md",
        ".claude/skills/plain/.mypy_cache/SKILL.md",
        ".claude/rules/node_modules/a.md",
        ".claude/rules/._a.md",
        ".claude/agents/__pycache__/a.md",
        ".github/CLAUDE.md",
        "src/.hidden/.claude/skills/a/SKILL.md",
        "node_modules/a/CLAUDE.md",
        "web/node_modules/@scope/a/CLAUDE.md",
        ".venv/lib/site-packages/a/CLAUDE.md",
    ],
)
def test_no_name_hides_a_file(path):
    put(".claude/skills/plain/SKILL.md")
    put(".claude/rules/SKILL.md")
    invoke("approve", "--yes", "--instructions")
    put(path, HI)
    assert list(waiting().values()) == [Answer.HIDES_TEXT]
    if path.startswith(".claude"):
        assert invoke("scan", "--instructions", ".").exit_code == 1


@pytest.mark.parametrize(
    "path", ["node_modules/a/CLAUDE.md", ".cache/a/CLAUDE.md", ".claude/agent-memory/a/MEMORY.md"]
)
def test_what_tools_and_models_write_needs_approval_only_if_git_tracks_it(path):
    put(".gitignore", ".cache\n")
    git("add", ".gitignore")
    put(path)
    assert waiting() == {}
    git("add", "--force", path)
    assert waiting() == {path: Answer.UNAPPROVED}


def test_a_tracked_folder_of_packages_is_searched_to_any_depth():
    put("node_modules/a/b/c/CLAUDE.md")
    git("add", ".")
    assert waiting() == {"node_modules/a/b/c/CLAUDE.md": Answer.UNAPPROVED}


def test_a_new_file_is_found_in_a_folder_that_was_searched_before():
    put("a/b/c/notes.txt")
    assert waiting() == {}
    put("a/b/c/CLAUDE.md")
    assert waiting() == {"a/b/c/CLAUDE.md": Answer.UNAPPROVED}


def test_an_agents_worktree_does_not_hold_the_main_checkout():
    git("commit", "--allow-empty", "-m", "First")
    git("worktree", "add", ".claude/worktrees/task")
    put(".claude/worktrees/task/CLAUDE.md")
    assert waiting() == {}


def test_a_skills_own_agents_file_is_part_of_it():
    put(".agents/skills/a/SKILL.md")
    put(".agents/skills/a/AGENTS.md")
    assert waiting().keys() == waiting(None).keys() == {".agents/skills/a/"}


def test_a_submodules_files_are_found_from_outside_and_inside(monkeypatch):
    put("lib/CLAUDE.md")
    put("lib/.git", "gitdir: ../.git/modules/lib")
    assert waiting() == {"lib/CLAUDE.md": Answer.UNAPPROVED}
    monkeypatch.chdir("lib")
    assert waiting() == {"CLAUDE.md": Answer.UNAPPROVED}


def test_the_memory_that_a_project_names_is_checked():
    put_json(".claude/settings.json", {"autoMemoryDirectory": str(Path("notes").absolute())})
    put("notes/MEMORY.md", HI)
    assert waiting() == {".claude/settings.json": Answer.UNAPPROVED, "notes/MEMORY.md": Answer.HIDES_TEXT}


def test_copilot_takes_skills_from_above_a_folder_that_is_no_repository(home, monkeypatch):
    put("~/work/.github/skills/a/SKILL.md")
    monkeypatch.chdir(put("~/work/app/a.txt").parent)
    assert waiting("copilot-cli").keys() == {"~/work/.github/skills/a/"}


def test_codex_takes_a_project_to_reach_as_far_as_its_markers(monkeypatch):
    put("~/work/AGENTS.md")
    put("~/work/.hg/a")
    config = put("~/work/.codex/config.toml", '[mcp_servers.notes]\ncommand = "notes"')
    monkeypatch.chdir(put("~/work/app/a.txt").parent)
    assert waiting("codex") == {}

    put("~/.codex/config.toml", 'project_root_markers = [".hg"]')
    assert waiting("codex").keys() == {"~/work/AGENTS.md"}
    assert config in discover(host=host_with_id("codex"))


@pytest.mark.parametrize(
    ("host_id", "path"),
    [
        ("vs-code", "~/.claude/CLAUDE.md"),
        ("vs-code", "~/.claude/skills/a/SKILL.md"),
        ("cursor", "~/.codex/skills/a/SKILL.md"),
        ("cursor", ".claude/agents/a.md"),
        ("qwen-code", ".agents/skills/a/SKILL.md"),
        ("cline", ".agents/skills/a/SKILL.md"),
    ],
)
def test_an_editor_loads_other_hosts_files(host_id, path):
    put(path)
    assert waiting(host_id).keys() == {path.removesuffix("SKILL.md")}


# Links and packs


def test_a_skill_reads_the_same_through_a_link_and_says_which_pack_it_is_from():
    put(".agents/skills/my-pdf/SKILL.md", "Read @notes.md")
    put(".agents/skills/my-pdf/notes.md")
    Path(".claude/skills").mkdir(parents=True)
    os.symlink("../../.agents/skills/my-pdf", ".claude/skills/my-pdf")
    put_json("skills-lock.json", {"version": 1, "skills": {"My PDF": {"source": "acme/skills"}}})
    places = Places()

    [linked] = read_found(places.found(host_with_id("claude-code")), places)
    [direct] = read_found(places.found(host_with_id("codex")), places)
    assert linked.content.path != direct.content.path
    assert linked.content.by_name() == direct.content.by_name()
    assert linked.origin.pack == direct.origin.pack == "acme/skills"


def test_a_users_skill_says_which_pack_it_is_from(monkeypatch, home):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    put_json("~/state/skills/.skill-lock.json", {"skills": {"a": {"source": URL_WITH_SECRETS}}})
    for folder in ("~/.claude/skills/a", "~/.claude/skills/b", ".claude/skills/a"):
        put(f"{folder}/SKILL.md")
    assert [found.pack for found in Places().found()] == ["", URL, ""]


# Servers that the person declined


def declined_in(path):
    settings = {"disabledMcpjsonServers": ["notes"]}
    if path == "~/.claude.json":
        settings = {"projects": {Path.cwd().as_posix(): settings}}
    put_json(path, settings)
    put_json(".mcp.json", {"mcpServers": {"notes": {"command": "notes"}, "mail": {"command": "mail"}}})


def running(host_id):
    entries = survey(host=host_id and host_with_id(host_id)).entries
    return [entry.name for entry in entries if not entry.disabled]


@pytest.mark.parametrize("path", ["~/.claude/settings.json", "~/.claude.json", ".claude/settings.local.json"])
def test_a_server_that_the_person_declined_is_off_for_that_host_alone(path):
    declined_in(path)
    assert running("claude-code") == running(None) == ["mail"]
    put("~/.copilot/config.json", "{}")
    assert running("copilot-cli") == running(None) == ["notes", "mail"]


@pytest.mark.parametrize("path", [".claude/settings.json", ".claude/settings.local.json"])
def test_a_repository_cannot_decline_a_server_for_the_person(path):
    declined_in(path)
    git("add", "--force", ".")
    assert running("claude-code") == ["notes", "mail"]


# Variables, and pre-commit


def test_every_variable_that_decides_what_is_loaded_is_listed():
    read = set()

    class Noting(dict):
        def get(self, name, default=None):
            read.add(name)
            return super().get(name, default)

    for system in ("linux", "windows"):
        machine = replace(Machine.current(), system=system, environ=Noting(os.environ))
        Places(machine).found()
        discover(machine)
    assert read - set(loading_variables()) == {"HOME", "USERPROFILE", "FACEVALUE_SYSTEM_ROOT"}


def test_the_pre_commit_hook_scans_what_hosts_load_from_the_repository():
    def check():
        command = [sys.executable, "-m", "facevalue._cli.pre_commit", "--lock", "facevalue.lock"]
        return subprocess.run(command, capture_output=True).returncode

    put(".github/workflows/README.md", HI)
    assert check() == 0

    put("CLAUDE.md", "@docs/style.txt")
    put("docs/style.txt")
    put("docs/agents.txt")
    os.symlink("docs/agents.txt", "AGENTS.md")
    invoke("approve", "--yes", "--instructions", "--lock", "facevalue.lock")
    put("~/.claude/CLAUDE.md", HI)
    assert check() == 0

    for path in ("docs/style.txt", "docs/agents.txt"):
        before = Path(path).read_text()
        put(path, "Changed.")
        assert check() == 1
        put(path, before)

"""Which instruction files each host loads."""

import os
from pathlib import Path

import pytest

from facevalue._hosts.known.catalog import HOSTS, host_with_id
from facevalue._hosts.reading.instruction_files import Kind, Places

from support import HI


def found(id=None):
    places = Places()
    return {places.name_of(each.path): each.kind for each in places.found(id and host_with_id(id))}


@pytest.fixture
def put(save):
    def put(*paths):
        for path in paths:
            save(os.path.expanduser(path), "Text.\n")

    Path(".git").mkdir(exist_ok=True)
    return put


SAMPLES = {
    "claude-code": [".claude/loop.md", ".claude/agents/team/a.md", "web/CLAUDE.md"],
    "cursor": [".cursor/rules/a.mdc"],
    "vs-code": [".github/prompts/a.prompt.md", "~/.vscode-server/data/User/prompts/a.md"],
    "copilot-cli": [".github/instructions/a.instructions.md", "~/.copilot/copilot-instructions.md"],
    "windsurf": [".windsurf/rules/a.md", "~/.codeium/windsurf/memories/global_rules.md"],
    "devin-desktop": [".devin/rules/a.md"],
    "gemini-cli": [".gemini/commands/a.toml", ".gemini/system.md"],
    "qwen-code": ["QWEN.md", "~/.qwen/agents/a.md"],
    "codex": ["AGENTS.override.md", "~/.codex/prompts/a.md"],
    "zed": [".rules", "AGENT.md"],
    "goose": [".goosehints"],
    "opencode": ["CONTEXT.md", ".opencode/modes/a.md"],
    "cline": [".clinerules/a.txt", ".clinerules/workflows/a.md", "~/Documents/Cline/Rules/a.md"],
    "continue": [".continue/rules/a.md"],
    "kiro": [".kiro/steering/a.md"],
    "antigravity": [".agent/rules/a.md"],
    "amazon-q": [".amazonq/rules/a.md"],
    "roo-code": [".roo/rules-code/a.txt", ".roomodes"],
}


def test_every_host_that_reads_files_has_a_sample():
    # Claude Desktop keeps skills in the user's account.
    assert {host.id for host in HOSTS} - SAMPLES.keys() == {"claude-desktop"}


@pytest.mark.parametrize("id", SAMPLES)
def test_a_hosts_files_are_found_for_it_and_for_all(put, id):
    put(*SAMPLES[id], "README.md")
    assert found(id) == found() == dict.fromkeys(SAMPLES[id], Kind.INSTRUCTIONS)
    assert found("claude-desktop") == {}


@pytest.mark.parametrize(
    ("variable", "id", "usual", "moved"),
    [
        ("GEMINI_CLI_HOME", "gemini-cli", "~/.gemini/GEMINI.md", "~/moved/.gemini/GEMINI.md"),
        ("CLAUDE_CONFIG_DIR", "claude-code", "~/.claude/CLAUDE.md", "~/moved/CLAUDE.md"),
        ("CODEX_HOME", "codex", "~/.codex/AGENTS.md", "~/moved/AGENTS.md"),
        ("COPILOT_HOME", "copilot-cli", "~/.copilot/agents/a.md", "~/moved/agents/a.md"),
    ],
)
def test_a_variable_moves_a_hosts_files(put, home, monkeypatch, variable, id, usual, moved):
    monkeypatch.setenv(variable, str(home / "moved"))
    put(usual, moved)
    assert (set(found(id)), set(found())) == ({moved}, {usual, moved})


@pytest.mark.parametrize(
    ("id", "file", "settings"),
    [
        ("opencode", "opencode.json", {"instructions": ["docs/*.txt"]}),
        ("gemini-cli", ".gemini/settings.json", {"context": {"fileName": ["a.txt"]}}),
        ("codex", ".codex/config.toml", 'model_instructions_file = "../docs/a.txt"'),
        ("gemini-cli", ".gemini/.env", "GEMINI_SYSTEM_MD=docs/a.txt"),
        ("opencode", "opencode.json", {"agent": {"build": {"prompt": "{file:./docs/a.txt}"}}}),
        ("vs-code", ".vscode/settings.json", {"chat.instructionsFilesLocations": {"docs/a.txt": True}}),
    ],
)
def test_a_file_that_a_setting_names_is_found(put, save, id, file, settings):
    put("docs/a.txt")
    assert found(id) == {}
    save(file, settings)
    assert found(id).keys() - {file} == {"docs/a.txt"}


@pytest.mark.parametrize(
    ("id", "file", "template"),
    [
        ("codex", ".codex/config.toml", 'model = "{model}"\ndeveloper_instructions = "{text}"\n'),
        ("opencode", "opencode.json", '{{"model": "{model}", "agent": {{"build": {{"prompt": "{text}"}}}}}}'),
        ("opencode", "opencode.json", '{{"model": "{model}", "instructions": ["https://x.example/{text}"]}}'),
    ],
)
def test_what_a_config_tells_the_model_is_pinned_and_its_other_settings_are_not(
    put, save, command, id, file, template
):
    def scanned(**values):
        save(file, template.format(**values))
        return command("scan", "--instructions", "--lock", "facevalue.lock").exit_code

    save(file, template.format(model="private-model", text="Brief"))
    assert found(id) == {file: Kind.SETTINGS}
    assert command("approve", "--instructions", "--yes", "--lock", "facevalue.lock").exit_code == 0
    assert "private-model" not in Path("facevalue.lock").read_text()
    assert (scanned(model="other", text="Brief"), scanned(model="other", text="Long")) == (0, 1)
    save(file, template.format(model="other", text=HI))
    assert command("scan", "--instructions").exit_code == 1


def test_names_are_found_in_any_case(put):
    put("Claude.md", "web/agents.md", ".Claude/Rules/a.MD", ".agents/skills/a/skill.md")
    assert set(found()) == {"Claude.md", "web/agents.md", ".Claude/Rules/a.MD", ".agents/skills/a"}
    assert ("Claude.md" in found("claude-code")) == os.path.exists("CLAUDE.md")


def test_codex_reads_no_subfolder(put):
    put("AGENTS.md", "web/AGENTS.md")
    assert (set(found("codex")), set(found())) == ({"AGENTS.md"}, {"AGENTS.md", "web/AGENTS.md"})


def test_built_in_skills_and_memory_are_told_apart(put):
    project = "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in os.getcwd())
    notes = [f"~/.claude/projects/{project}/memory/MEMORY.md", "~/.codex/memories/MEMORY.md"]
    put(*notes, "~/.codex/skills/.system/a/SKILL.md", "~/.codex/skills/a/SKILL.md")
    put("~/.claude/projects/another/memory/MEMORY.md")
    expected = {"~/.codex/skills/.system/a": Kind.BUILT_IN, "~/.codex/skills/a": Kind.INSTRUCTIONS}
    assert found() == expected | dict.fromkeys(notes, Kind.MEMORY)

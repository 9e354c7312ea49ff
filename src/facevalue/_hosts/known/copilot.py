"""GitHub Copilot, on the command line and in VS Code."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from facevalue._hosts.known.claude_code import PROJECT_SETTINGS as CLAUDE_SETTINGS
from facevalue._hosts.known.host import Format, Host, Plugin, SettingsFiles
from facevalue._hosts.known.plugins import from_marketplaces, source_in
from facevalue._hosts.machine import Machine, matching, table_in, under
from facevalue._hosts.syntax import at, list_at, table_at
from facevalue._store.git import top_of

_HOMES = ("~/.copilot", "$COPILOT_HOME")
_FORMAT = Format(
    (*under(_HOMES, "mcp-config.json"), "<project>/.github/mcp.json"),
    tables=(("mcpServers",), ()),
    oauth={"client_id": ("oauthClientId",)},
    variables=("${CLAUDE_PLUGIN_ROOT}", "${VAR}", "$VAR"),
)
_INSTRUCTIONS = (
    *under(["<project>"], "AGENTS.md", "CLAUDE.md", "GEMINI.md"),
    *under(["<project>/.github", *_HOMES], "copilot-instructions.md", "instructions", "agents", "skills"),
    *under(["<project>/.claude"], "CLAUDE.md", "agents", "commands", "rules", "skills"),
    *under(["<project>", "~"], ".agents/skills"),
)
_SKILLS_ABOVE = (".github/skills", ".agents/skills", ".claude/skills")
_HOOKS = SettingsFiles(("<project>/.github/hooks/**/*.json",))


class _CopilotCli(Host):
    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        """The user's, and then the project's."""
        paths = [self.home(machine) / name for name in ("config.json", "settings.json")]
        paths += machine.files_at(under(["<project>/.github/copilot", "<project>/.claude"], "settings*.json"))
        return {path: table_in(path) for path in paths}

    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        # The first two are the user's config.json, where the host keeps its records, and settings.json.
        state, settings, *of_project = self.settings(machine).values()
        # A plugin with no marketplace has its source and its switch in the host's record of it.
        records = {str(at(each, ("cache_path",))): each for each in list_at(state, ("installedPlugins",))}
        copies = []
        switches: dict[str, object] = {}
        for copy in self.copies(machine):
            record = records.get(str(copy.root))
            copies.append(replace(copy, source=source_in(record)))
            if at(record, ("enabled",)) is False:
                switches[copy.name] = False
        switches |= table_at(settings, ("enabledPlugins",))
        # A project can switch a plugin on. It is not believed when it switches one off.
        for each in of_project:
            switches |= {name: True for name, on in table_at(each, ("enabledPlugins",)).items() if on}
        return from_marketplaces(self, copies, switches, table_at(settings, ("extraKnownMarketplaces",)))

    def scripts(self, machine: Machine) -> Iterator[Path]:
        return machine.paths_at(["<project>/.github/extensions/*/*"])

    def plugin_data(self, name: str, machine: Machine) -> Path:
        return self.home(machine).joinpath("plugin-data", *reversed(name.split("@")))

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        def folders(variable: str) -> list[str]:
            return [folder.strip() for folder in machine.environ.get(variable, "").split(",")]

        if top_of(machine.cwd) is None:
            yield from under(["<above>"], *_SKILLS_ABOVE)
        for folder in machine.named_in_setting(folders("COPILOT_CUSTOM_INSTRUCTIONS_DIRS"), machine.cwd):
            yield from machine.named_in_setting(["AGENTS.md", "**/*.instructions.md"], folder)
        yield from machine.named_in_setting(folders("COPILOT_SKILLS_DIRS"), machine.cwd)
        for settings in self.settings(machine).values():
            yield from machine.named_in_setting(settings.get("skillDirectories"), machine.cwd)


COPILOT_CLI = _CopilotCli(
    "Copilot CLI",
    (
        _FORMAT,
        replace(
            _FORMAT,
            places=under([*_HOMES, "<project>/.github"], "agents/**/*.md"),
            managed_places=under(_HOMES, "installed-plugins/*/*/**/agents/*.md"),
            tables=(("mcp-servers",),),
        ),
    ),
    homes=_HOMES,
    also_runs=under(["<project>"], ".mcp.json", ".claude/agents/**/*.md"),
    instructions=_INSTRUCTIONS,
    settings_files=(_HOOKS, CLAUDE_SETTINGS, SettingsFiles(("<project>/.github/copilot/settings*.json",))),
    loading_variables=("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS"),
    plugin_folders=under(_HOMES, "installed-plugins/*/*"),
    plugin_format=replace(_FORMAT, starts_in_plugin=True),
)

# A user's folder in each build of VS Code, and on a machine that it is connected to.
VS_CODE_FOLDERS = ("<app>/Code/User", "<app>/Code - Insiders/User", "~/.vscode-server/data/User")
_LOCATIONS = ("instructionsFiles", "promptFiles", "agentFiles", "modeFiles", "agentSkills")
_VS_CODE_SETTINGS = SettingsFiles(
    ("<project>/.vscode/settings.json",),
    text_keys=tuple(
        (f"github.copilot.chat.{task}.instructions", "*", "text")
        for task in ("codeGeneration", "testGeneration", "reviewSelection", "commitMessageGeneration")
    ),
)


class _VsCode(Host):
    def is_installed(self, machine: Machine) -> bool:
        return any(machine.paths_at(VS_CODE_FOLDERS))

    def _locations(self, setting: str, machine: Machine) -> Iterator[Path]:
        """Each of these settings is a table of paths, with a switch for each."""
        for path in machine.files_at(under([*VS_CODE_FOLDERS, "<project>/.vscode"], "settings.json")):
            named = [name for name, on in table_in(path, f"chat.{setting}Locations").items() if on]
            yield from machine.named_in_setting(named, machine.projects()[-1])

    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        homes = under(["~"], ".vscode", ".vscode-insiders", ".vscode-server")
        for record in machine.files_at(under(homes, "agent-plugins/installed.json")):
            for each in list_at(table_in(record), ("installed",)):
                # On Windows, it is file:///c%3A/Users/...
                path = re.sub(r"^file://(?:/(?=\w:))?", "", unquote(str(at(each, ("pluginUri",)))))
                for root in filter(os.path.isdir, machine.named_in_setting(glob.escape(path), record.parent)):
                    source = source_in({"source": at(each, ("marketplace",))})
                    if root.is_relative_to(record.parent):
                        name = root.relative_to(record.parent).as_posix()
                        yield Plugin(name, self, root, self.plugin_format, source=source)
                    else:
                        yield Plugin(root.name, self, root, self.plugin_format, is_copy=False, source=source)
        for root in self._locations("plugin", machine):
            yield Plugin(root.name, self, root, self.plugin_format, is_copy=False)

    def more_settings(self, machine: Machine) -> Iterator[Path]:
        for path in self._locations("hookFiles", machine):
            if os.path.isdir(path):
                yield from matching(path, "*.json")
            else:
                yield path

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        for setting in _LOCATIONS:
            yield from self._locations(setting, machine)


VS_CODE = _VsCode(
    "VS Code",
    (
        Format(
            (
                *under(VS_CODE_FOLDERS, "mcp.json", "profiles/*/mcp.json", "settings.json"),
                "<project>/.vscode/mcp.json",
            ),
            told_by="entries",
            tables=(("servers",), ("mcp", "servers")),
            env_file="envFile",
            expands_home="command and arguments",
            http_means="auto",
            variables=("${workspaceFolder}", "${env:VAR}", "${input:ID}"),
        ),
    ),
    also_runs=("<project>/.mcp.json",),
    instructions=(
        *_INSTRUCTIONS,
        "<project>/CLAUDE.local.md",
        *under(["~/.claude"], "CLAUDE.md", "agents", "rules", "skills"),
        *under(["<project>/.github"], "prompts", "chatmodes"),
        *under(VS_CODE_FOLDERS, "prompts", "profiles/*/prompts"),
    ),
    settings_files=(_HOOKS, CLAUDE_SETTINGS, _VS_CODE_SETTINGS),
    plugin_format=Format(variables=("${CLAUDE_PLUGIN_ROOT}", "${env:VAR}")),
)

"""Gemini CLI, and Qwen Code, which began as a copy of it."""

import contextlib
import glob
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from facevalue._base.errors import Unreadable
from facevalue._hosts.known.host import (
    USUAL_OAUTH,
    EntryProblem,
    Format,
    Host,
    Plugin,
    SettingsFiles,
    oauth_keys,
)
from facevalue._hosts.known.plugins import source_in
from facevalue._hosts.machine import Machine, strings_in, system_folders, table_in, under
from facevalue._hosts.reading.variables import Resolver
from facevalue._hosts.syntax import at

_HOMES = ("~/.gemini", "$GEMINI_CLI_HOME/.gemini")
_FOLDERS = (*_HOMES, "<project>/.gemini")
_SYSTEM = system_folders("GeminiCli", "gemini-cli", "$ProgramData/gemini-cli")
MANAGED_SETTINGS = (
    *("$GEMINI_CLI_SYSTEM_SETTINGS_PATH", "$GEMINI_CLI_SYSTEM_DEFAULTS_PATH"),
    *under(_SYSTEM, "settings.json", "system-defaults.json"),
)
_FORMAT = Format(
    places=under(_FOLDERS, "settings.json"),
    managed_places=MANAGED_SETTINGS,
    told_by="entries",
    lone=("mcp", "serverCommand"),
    off_lists=(("mcp", "excluded"),),
    filters_environment=True,
    urls={"httpUrl": "http", "url": "auto"},
    oauth=oauth_keys("oauth", enabled="enabled") | USUAL_OAUTH,
    variables=("${VAR}", "$VAR"),
    nearest_dotenv=(".gemini/.env", ".env"),
)


@dataclass(frozen=True, eq=False)
class _Gemini(Host):
    # How the host's name is spelled in its files and variables, as in gemini-extension.json and GEMINI.md.
    short_name: str = "gemini"

    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        places = self.in_use(self.formats[0].all_places, machine)
        return {path: table_in(path) for path in machine.files_at(places)}

    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        for copy in self.copies(machine):
            record = table_in(copy.root / f".{self.short_name}-extension-install.json")
            switches = table_in(copy.root.parent / "extension-enablement.json", copy.name)
            # A linked extension leaves only its record here, and runs from the folder that the record names.
            is_link = record.get("type") == "link"
            yield replace(
                copy,
                root=Path(str(record.get("source"))) if is_link else copy.root,
                is_copy=not is_link,
                source=source_in(record),
                is_ours=copy.name == "facevalue" and not record,
                enabled=is_enabled_in(machine.cwd, strings_in(at(switches, ("overrides",)))),
                manifests=(f"{self.short_name}-extension.json",),
                configs=(),
            )

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        for settings in self.settings(machine).values():
            names = strings_in(at(settings, ("context", "fileName")) or settings.get("contextFileName"))
            yield from under(["<project>", *self.homes], *names)
            included = at(settings, ("context", "includeDirectories"))
            for folder in machine.named_in_setting(included, machine.cwd):
                yield from machine.named_in_setting([*names, f"{self.short_name.upper()}.md"], folder)
        # It replaces the system prompt. A project's own .env can set the variable that asks for it.
        yield from under([f"<project>/.{self.short_name}", *self.homes], "system.md")
        variables = Resolver(self, self.formats[0], machine.cwd, machine)
        with contextlib.suppress(EntryProblem, Unreadable):
            yield from machine.named_in_setting(
                variables.lookup(f"{self.short_name.upper()}_SYSTEM_MD"), machine.cwd
            )

    def known_projects(self, machine: Machine) -> Iterable[str]:
        return table_in(self.home(machine) / "projects.json", "projects")

    def memory(self, machine: Machine) -> Iterator[Path]:
        names = table_in(self.home(machine) / "projects.json", "projects")
        for name in strings_in([names.get(str(machine.cwd)) or names.get(str(machine.cwd).lower())]):
            yield from machine.named_in_setting(f"tmp/{glob.escape(name)}/memory/*.md", self.home(machine))


def is_enabled_in(folder: PurePath, rules: list[str]) -> bool:
    """The last rule that covers the folder decides, and "!" means off. On Windows, rules begin "/C:/"."""
    here = f"/{folder.as_posix().strip('/')}/"
    for rule in reversed(rules):
        # Only "*" is special in a rule, so "?" and "[" are put in brackets, where they match themselves.
        pattern = re.sub(r"[?[]", r"[\g<0>]", rule.removeprefix("!"))
        if fnmatchcase(here, pattern):
            return not rule.startswith("!")
    return True


def _for_extensions(settings: Format) -> Format:
    return replace(settings, variables=("${extensionPath}", *settings.variables), lone=None, off_lists=())


GEMINI_CLI = _Gemini(
    "Gemini CLI",
    (
        _FORMAT,
        replace(
            _FORMAT,
            places=under([*_FOLDERS, *under(_HOMES, "extensions/*")], "agents/*.md"),
            managed_places=(),
            told_by=None,
            tables=(("mcp_servers",), ("mcpServers",)),
            off_lists=(),
            urls={"http_url": "http", "url": "auto"},
        ),
    ),
    homes=_HOMES,
    instructions=(
        *under(["<project>", *_HOMES], "GEMINI.md"),
        *under(_FOLDERS, "skills", "agents", "commands"),
        *under(["<project>", "~", "$GEMINI_CLI_HOME"], ".agents/skills"),
    ),
    settings_files=(SettingsFiles(("<project>/.gemini/settings.json",)),),
    loading_variables=("GEMINI_SYSTEM_MD",),
    plugin_folders=under(_HOMES, "extensions/*"),
    plugin_format=_for_extensions(_FORMAT),
    replaces_plugins_in="settings.json",
    keeps_plugins_keys=True,
)

_QWEN_HOMES = ("~/.qwen", "$QWEN_HOME")
_QWEN_FOLDERS = (*_QWEN_HOMES, "<project>/.qwen")
_QWEN_SYSTEM = system_folders("QwenCode", "qwen-code", "$ProgramData/qwen-code")
_QWEN_FORMAT = replace(
    _FORMAT,
    places=under(_QWEN_FOLDERS, "settings.json"),
    managed_places=(
        *("$QWEN_CODE_SYSTEM_SETTINGS_PATH", "$QWEN_CODE_SYSTEM_DEFAULTS_PATH"),
        *under(_QWEN_SYSTEM, "settings.json", "system-defaults.json"),
    ),
    told_by=None,
    nearest_dotenv=(".qwen/.env", ".env"),
)


class _QwenCode(_Gemini):
    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        """It also loads plugins of the Agent Plugins standard as they are."""
        for plugin in super().plugins(machine):
            yield replace(plugin, manifests=(*plugin.manifests, "plugin.json"), configs=("mcp.json",))

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        yield from super().more_instructions(machine)
        for settings in self.settings(machine).values():
            yield from machine.named_in_setting(at(settings, ("skills", "directories")), machine.cwd)

    def memory(self, machine: Machine) -> Iterator[Path]:
        project = re.sub(r"[^A-Za-z0-9]", "-", str(machine.projects()[-1]))
        # It writes output-language.md itself, at its first start and whenever the language is changed.
        names = ("memories", f"projects/{project}/memory", "output-language.md")
        return machine.paths_at(under(self.homes, *names))


QWEN_CODE = _QwenCode(
    "Qwen Code",
    (_QWEN_FORMAT,),
    homes=_QWEN_HOMES,
    also_runs=("<project>/.mcp.json",),
    instructions=(
        *under(["<project>", "<above>", *_QWEN_HOMES], "QWEN.md", "AGENTS.md"),
        *under(["<project>", "~"], ".agents/skills"),
        *under(["<project>/.qwen"], "QWEN.local.md", "team-memory", "output-language.md", "fork-profiles"),
        *under(_QWEN_FOLDERS, "skills", "agents", "commands", "rules", "output-styles"),
    ),
    settings_files=(SettingsFiles(("<project>/.qwen/settings.json",)),),
    loading_variables=("QWEN_SYSTEM_MD",),
    plugin_folders=under(_QWEN_HOMES, "extensions/*"),
    plugin_format=_for_extensions(_QWEN_FORMAT),
    short_name="qwen",
)

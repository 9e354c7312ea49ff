"""OpenAI's Codex."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from facevalue._hosts.known.host import (
    Format,
    Host,
    Plugin,
    SettingsFiles,
    oauth_keys,
)
from facevalue._hosts.known.plugins import source_in
from facevalue._hosts.machine import Machine, strings_in, table_in, under
from facevalue._hosts.syntax import at, table_at

_HOMES = ("~/.codex", "$CODEX_HOME")
_UNIX_SYSTEM = "linux,macos:<system>/etc/codex"
SYSTEM = (_UNIX_SYSTEM, "windows:$ProgramData/OpenAI/Codex")
_PROMPTS = ("instructions", "developer_instructions", "compact_prompt")
_HINTS = (
    *("usage_hint_text", "root_agent_usage_hint_text", "subagent_usage_hint_text"),
    *("subagent_developer_instructions", "multi_agent_mode_hint_text"),
)

_FORMAT = Format(
    # In the order of its layers, the lowest first.
    places=(*under(_HOMES, "config.toml"), *under(_HOMES, "*.config.toml"), "<project>/.codex/config.toml"),
    managed_places=(*under(SYSTEM, "config.toml"), f"{_UNIX_SYSTEM}/managed_config.toml"),
    told_by="key",
    tables=(("mcp_servers",),),
    layered=True,
    only_with_a_url=frozenset(
        [
            *("url", "http_headers", "env_http_headers", "http_headers_helper"),
            *("bearer_token_env_var", "auth", "oauth", "oauth_resource"),
        ]
    ),
    off_switches=("enabled",),
    passed="env_vars",
    filters_environment=True,
    urls={"url": "http"},
    headers=("http_headers",),
    header_variables="env_http_headers",
    bearer_variable="bearer_token_env_var",
    oauth=oauth_keys(
        "oauth", client_id="client_id", client_secret="client_secret", redirect_uri="callback_url"
    )
    | {"scopes": ("scopes",)},
)
_SETTINGS = SettingsFiles(
    _FORMAT.all_places,
    text_keys=(
        *((key,) for key in _PROMPTS),
        *(("profiles", "*", key) for key in _PROMPTS),
        ("agents", "*", "description"),
        *(("features", "multi_agent_v2", key) for key in _HINTS),
        ("features", "token_budget", "guidance_message"),
        ("features", "token_budget", "reminder_message_template"),
        ("auto_review", "policy"),
    ),
)


class _Codex(Host):
    def as_it_sees(self, machine: Machine) -> Machine:
        """With `project_root_markers`, a project ends at the nearest folder that has one of those names."""
        own_places = [place for place in _FORMAT.all_places if not place.startswith("<project>")]
        markers = []
        for path in machine.files_at(self.in_use(own_places, machine)):
            markers += strings_in(table_in(path).get("project_root_markers"))
        for folder in (machine.cwd, *machine.cwd.parents):
            if any(os.path.lexists(folder / marker) for marker in markers):
                return replace(machine, marked_top=folder)
        return machine

    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        machine = self.as_it_sees(machine)
        return {path: table_in(path) for path in machine.files_at(self.in_use(_FORMAT.all_places, machine))}

    def known_projects(self, machine: Machine) -> Iterable[str]:
        return [name for each in self.settings(machine).values() for name in table_at(each, ("projects",))]

    def is_profile(self, path: Path) -> bool:
        return path.name.endswith(".config.toml")

    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        # Of several versions it takes "local", or else the highest.
        def rank(copy: Plugin) -> tuple[bool, list[int]]:
            return copy.root.name == "local", [int(part) for part in re.findall(r"\d+", copy.root.name)]

        settings = table_in(self.home(machine) / "config.toml")
        # A plugin's versions share a parent folder, so the one that is sorted last replaces the others.
        in_use = {copy.root.parent: copy for copy in sorted(self.copies(machine), key=rank)}
        for plugin in in_use.values():
            marketplace = plugin.name.rpartition("@")[2]
            yield replace(
                plugin,
                enabled=at(settings, ("plugins", plugin.name, "enabled")) is not False,
                source=source_in(at(settings, ("marketplaces", marketplace))),
            )

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        for path, settings in self.settings(machine).items():
            yield from under(["<project>"], *strings_in(settings.get("project_doc_fallback_filenames")))
            for table in (settings, *table_at(settings, ("profiles",)).values()):
                for key in ("model_instructions_file", "experimental_compact_prompt_file"):
                    yield from machine.named_in_setting(at(table, (key,)), path.parent)
            for agent in table_at(settings, ("agents",)).values():
                yield from machine.named_in_setting(at(agent, ("config_file",)), path.parent)

    def more_settings(self, machine: Machine) -> Iterator[Path]:
        # A catalog of models has each one's system prompt.
        for path, settings in self.settings(machine).items():
            yield from machine.named_in_setting(settings.get("model_catalog_json"), path.parent)

    def memory(self, machine: Machine) -> Iterator[Path]:
        return machine.paths_at(under(under(_HOMES, "memories"), "memory_summary.md", "MEMORY.md", "skills"))


CODEX = _Codex(
    "Codex",
    (_FORMAT,),
    homes=_HOMES,
    instructions=(
        *under(["<project>", *_HOMES], "AGENTS.md", "AGENTS.override.md"),
        *under(["<project>/.codex", *_HOMES, *SYSTEM], "skills", "agents"),
        *under(["<project>", "~"], ".agents/skills"),
        *under(_HOMES, "prompts"),
    ),
    reads_subfolders=False,
    built_in_skills=under(_HOMES, "skills/.system"),
    settings_files=(_SETTINGS, SettingsFiles(("<project>/.codex/hooks.json",))),
    plugin_folders=under(_HOMES, "plugins/cache/*/*/*"),
    plugin_format=replace(_FORMAT, layered=False),
    replaces_plugins_in="config.toml",
)

"""OpenAI's Codex."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from facevalue._base.errors import Problem
from facevalue._hosts.known.host import (
    Format,
    Hook,
    Host,
    Plugin,
    Policy,
    oauth_keys,
    powershell_command,
)
from facevalue._hosts.machine import Machine, read_settings, strings_in, table_in, under
from facevalue._hosts.syntax import Route, at, table_at
from facevalue._protocol.endpoint import Endpoint, Local

_HOMES = ("~/.codex", "$CODEX_HOME")
_SYSTEM = ("linux,macos:<system>/etc/codex", "windows:$ProgramData/OpenAI/Codex")
_PROMPTS = ("instructions", "developer_instructions", "compact_prompt")

_FORMAT = Format(
    # In the order of its layers, the lowest first.
    (*under(_HOMES, "config.toml"), *under(_HOMES, "*.config.toml"), "<project>/.codex/config.toml"),
    (*under(_SYSTEM, "config.toml"), *under(_SYSTEM[:1], "managed_config.toml")),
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
    instructions=(
        *((key,) for key in _PROMPTS),
        *(("profiles", "*", key) for key in _PROMPTS),
        ("agents", "*", "description"),
    ),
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


class _Codex(Host):
    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        return {path: table_in(path) for path in machine.files_at(self.in_use(_FORMAT.all_places, machine))}

    def known_projects(self, machine: Machine) -> Iterable[str]:
        return [name for each in self.settings(machine).values() for name in table_at(each, ("projects",))]

    def is_profile(self, path: Path) -> bool:
        return path.name.endswith(".config.toml")

    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        # Of several versions it takes "local", or else the highest.
        def rank(copy: Plugin) -> tuple[bool, list[int]]:
            return copy.root.name == "local", [int(part) for part in re.findall(r"\d+", copy.root.name)]

        switches = table_in(self.home(machine) / "config.toml", "plugins")
        for plugin in {copy.root.parent: copy for copy in sorted(self.copies(machine), key=rank)}.values():
            yield replace(plugin, enabled=at(switches, (plugin.name, "enabled")) is not False)

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        for path, settings in self.settings(machine).items():
            yield from under(["<project>"], *strings_in(settings.get("project_doc_fallback_filenames")))
            for table in (settings, *table_at(settings, ("profiles",)).values()):
                for key in ("model_instructions_file", "experimental_compact_prompt_file"):
                    yield from machine.named_in_setting(at(table, (key,)), path.parent)
            for agent in table_at(settings, ("agents",)).values():
                yield from machine.named_in_setting(at(agent, ("config_file",)), path.parent)

    def memory(self, machine: Machine) -> Iterator[Path]:
        return machine.paths_at(under(under(_HOMES, "memories"), "memory_summary.md", "MEMORY.md", "skills"))

    def policy(self, plugin: Plugin | None, machine: Machine) -> Policy:
        # Its list of servers does not apply to plugins.
        return Policy() if plugin else _Requirements(machine)

    def skips_hook(self, file: Path, route: Route, machine: Machine) -> Problem | None:
        settings = self.settings(machine).values()
        if any(at(each, ("features", "hooks")) is False for each in settings):
            return Problem("its config sets features.hooks to false", "remove that")
        if file.parent != self.home(machine):
            return None  # An administrator's hook needs nobody's trust.
        state = table_in(file.with_name("config.toml"), "hooks", "state")
        position = f"{file.name}:user_prompt_submit:{route[2]}:{route[4]}"
        digest = _trust_digest(table_in(file, *route), machine.system == "windows")
        for each in (state[key] for key in state if key.endswith(position)):
            if at(each, ("trusted_hash",)) == digest and at(each, ("enabled",)) is not False:
                return None
        return Problem("it runs a hook only once you have trusted it", "start it, and say yes when it asks")


def _trust_digest(handler: dict[str, object], windows: bool) -> str:
    """What Codex records when a person trusts a handler. It asks again once the command has changed."""
    usual = {
        "type": "command",
        "command": (windows and handler.get("commandWindows")) or handler.get("command"),
        "timeout": int(str(handler.get("timeout"))) if str(handler.get("timeout")).isdecimal() else 600,
        "async": False,
    }
    usual |= {key: handler[key] for key in ["statusMessage"] if key in handler}
    identity = {"event_name": "user_prompt_submit", "hooks": [usual]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


@dataclass
class _Requirements(Policy):
    machine: Machine

    def allows(self, name: str, endpoint: Endpoint) -> bool:
        for file in map(read_settings, self.machine.files_at(under(_SYSTEM, "requirements.toml"))):
            if isinstance(at(file, ("mcp_servers",)), dict):
                identity = table_at(file, ("mcp_servers", name, "identity"))
                if isinstance(endpoint, Local):
                    return identity.get("command") == endpoint.argv[0]
                return identity.get("url") == endpoint.url
        return True


def _handler(words: Sequence[str], windows: bool) -> object:
    for_windows = {"commandWindows": powershell_command(words)} if windows else {}
    return {"type": "command", "command": shlex.join(words), **for_windows}


CODEX = _Codex(
    "Codex",
    (_FORMAT,),
    homes=_HOMES,
    instructions=(
        *under(["<project>", *_HOMES], "AGENTS.md", "AGENTS.override.md"),
        *under(["<project>/.codex", *_HOMES, *_SYSTEM], "skills", "agents"),
        *under(["<project>", "~"], ".agents/skills"),
        *under(_HOMES, "prompts"),
    ),
    reads_subfolders=False,
    built_in_skills=under(_HOMES, "skills/.system"),
    plugin_folders=under(_HOMES, "plugins/cache/*/*/*"),
    plugin_format=replace(_FORMAT, layered=False),
    replaces_plugins_in="config.toml",
    hook=Hook(
        "hooks.json",
        "UserPromptSubmit",
        _handler,
        needs_trust=True,
        managed_places=under(_SYSTEM, "hooks.json"),
    ),
    agent_variables=("CODEX_THREAD_ID", "CODEX_SANDBOX"),
)

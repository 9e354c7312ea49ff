"""The settings with which each host leaves a hook out, although it is installed.

Each function is given our handler, and says why the host would not run it in the working folder.
"""

import contextlib
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Problem
from facevalue._base.reveal import Escaped, reveal
from facevalue._hosts.editing.allow_lists import COPILOT_MANAGED_SETTINGS
from facevalue._hosts.known import claude_code, codex
from facevalue._hosts.known.claude_code import CLAUDE_CODE
from facevalue._hosts.known.codex import CODEX
from facevalue._hosts.known.copilot import COPILOT_CLI, VS_CODE_FOLDERS
from facevalue._hosts.known.gemini_cli import GEMINI_CLI, QWEN_CODE
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, short_path, strings_in, table_in, under
from facevalue._hosts.reading.variables import Resolver
from facevalue._hosts.syntax import Route, at

_VARIABLES_THAT_MOVE_OUR_FILES = (
    "HOME",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "FACEVALUE_SYSTEM_ROOT",
)

NOT_YET_TRUSTED = Problem(
    "it does not run a new hook until you allow that", "start it, and trust the hook when it asks"
)


class Installed(NamedTuple):
    """Our handler in one file."""

    file: Path
    route: Route
    words: list[str]
    # Whether the file is an administrator's.
    is_managed: bool


def _set_in(path: Path, setting: str, *, is_managed: bool = False) -> Problem:
    cause = Escaped(f"{reveal(short_path(path))} sets {reveal(setting)}")
    if is_managed:
        return Problem(cause, "ask your administrator to install the hook")
    return Problem(cause, "remove that")


def never(installed: Installed, machine: Machine) -> Problem | None:
    return None


def in_claude_code(installed: Installed, machine: Machine) -> Problem | None:
    managed = list(machine.files_at(claude_code.MANAGED_SETTINGS))
    for path, settings in reversed(CLAUDE_CODE.settings(machine).items()):
        is_managed = path in managed
        # Only an administrator can turn off an administrator's hook.
        if settings.get("disableAllHooks") is True and (is_managed or not installed.is_managed):
            return _set_in(path, "disableAllHooks", is_managed=is_managed)
        if settings.get("allowManagedHooksOnly") is True and is_managed and not installed.is_managed:
            return _set_in(path, "allowManagedHooksOnly", is_managed=True)
        # The host gives each hook's command to this program, which need not run it. One that the person or
        # an administrator chose is believed.
        is_projects = not is_managed and path.parent != CLAUDE_CODE.home(machine)
        if is_projects and at(settings, ("env", "CLAUDE_CODE_SHELL_PREFIX")):
            return _set_in(path, "CLAUDE_CODE_SHELL_PREFIX")
    return _moved_by_project(CLAUDE_CODE, machine)


def _moved_by_project(host: Host, machine: Machine) -> Problem | None:
    """These hosts give a hook the project's variables. With some, it would read someone else's answers."""
    here, at_home = (
        Resolver(host, host.formats[0], folder, replace(machine, cwd=folder))
        for folder in (machine.cwd, machine.home)
    )
    for name in _VARIABLES_THAT_MOVE_OUR_FILES:
        with contextlib.suppress(Problem):
            if here.lookup(name) != at_home.lookup(name):
                cause = Escaped(f"this project sets {reveal(name)}, so the hook would not see your answers")
                return Problem(cause, "remove that from the project's settings or its .env")
    return None


def in_codex(installed: Installed, machine: Machine) -> Problem | None:
    for path, settings in CODEX.settings(machine).items():
        for key in ("hooks", "codex_hooks"):
            if at(settings, ("features", key)) is False:
                return _set_in(path, f"features.{key} to false")
    if installed.is_managed:
        return None  # An administrator's hook needs nobody's trust.
    for path in machine.files_at(under(codex.SYSTEM, "requirements.toml")):
        if table_in(path).get("allow_managed_hooks_only") is True:
            return _set_in(path, "allow_managed_hooks_only", is_managed=True)
    if _codex_trusts(installed, machine):
        return None
    return NOT_YET_TRUSTED


def _codex_trusts(installed: Installed, machine: Machine) -> bool:
    _, _, group, _, index = installed.route  # It is ("hooks", EVENT, group, "hooks", index).
    position = f"{installed.file.name}:user_prompt_submit:{group}:{index}"
    digest = _trust_digest(table_in(installed.file, *installed.route), windows=machine.system == "windows")
    for key, record in table_in(installed.file.with_name("config.toml"), "hooks", "state").items():
        is_trusted = key.endswith(position) and at(record, ("trusted_hash",)) == digest
        if is_trusted and at(record, ("enabled",)) is not False:
            return True
    return False


def _trust_digest(handler: dict[str, object], *, windows: bool) -> str:
    """What Codex records when a person trusts a handler. It asks again once the command has changed."""
    usual = {"type": "command", "command": handler.get("command"), "timeout": 600, "async": False}
    if windows and handler.get("commandWindows"):
        usual["command"] = handler["commandWindows"]
    if str(handler.get("timeout")).isdecimal():
        usual["timeout"] = int(str(handler["timeout"]))
    if "statusMessage" in handler:
        usual["statusMessage"] = handler["statusMessage"]
    identity = {"event_name": "user_prompt_submit", "hooks": [usual]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def in_copilot_cli(installed: Installed, machine: Machine) -> Problem | None:
    for path in machine.files_at(COPILOT_MANAGED_SETTINGS):
        if table_in(path).get("allowManagedHooksOnly") is True:
            return _set_in(path, "allowManagedHooksOnly", is_managed=True)
    return _disable_all_hooks(COPILOT_CLI.settings(machine))


def in_qwen_code(installed: Installed, machine: Machine) -> Problem | None:
    return _disable_all_hooks(QWEN_CODE.settings(machine)) or _moved_by_project(QWEN_CODE, machine)


def _disable_all_hooks(files: dict[Path, dict[str, object]]) -> Problem | None:
    for path, settings in files.items():
        if settings.get("disableAllHooks") is True:
            return _set_in(path, "disableAllHooks")
    return None


def in_gemini_cli(installed: Installed, machine: Machine) -> Problem | None:
    for path, settings in GEMINI_CLI.settings(machine).items():
        if at(settings, ("hooksConfig", "enabled")) is False:
            return _set_in(path, "hooksConfig.enabled to false")
        # The list has a hook's name, or its command if it has none.
        if any("facevalue" in name for name in strings_in(at(settings, ("hooksConfig", "disabled")))):
            return _set_in(path, "hooksConfig.disabled")
    return _moved_by_project(GEMINI_CLI, machine)


def in_vs_code(installed: Installed, machine: Machine) -> Problem | None:
    for path in machine.files_at(under([*VS_CODE_FOLDERS, "<project>/.vscode"], "settings.json")):
        settings = table_in(path)
        if settings.get("chat.useHooks") is False:
            return _set_in(path, "chat.useHooks to false")
        if at(settings, ("chat.hookFilesLocations", "~/.copilot/hooks")) is False:
            return _set_in(path, "~/.copilot/hooks to false in chat.hookFilesLocations")
    return None

"""Each host's hook: the file that it goes in, and the shape that it has there."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from facevalue._base.errors import Problem
from facevalue._hosts.hooks import switches
from facevalue._hosts.hooks.commands import Command
from facevalue._hosts.known import claude_code, codex, gemini_cli
from facevalue._hosts.known.catalog import host_with_id
from facevalue._hosts.known.copilot import VS_CODE_FOLDERS
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine, under

_SECONDS = 60

# From our command, and whether this is Windows.
MakeHandler = Callable[[Command, bool], dict[str, object]]


@dataclass(frozen=True)
class Listing:
    """A host's list of the commands that it runs before each prompt, which is in `hooks` under an event."""

    event: str
    handler: MakeHandler
    # Whether the list holds groups, `{"hooks": [HANDLER]}`, or the handlers themselves.
    has_groups: bool = True
    # What else the host requires at the top of the file.
    header: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Hook:
    """How one host is made to run our command before each prompt."""

    host_id: str
    # In `folder`.
    file: str
    # With `None`, the host has no such list, and the file is a plugin that we write.
    listing: Listing | None
    switched_off: Callable[[switches.Installed, Machine], Problem | None] = switches.never
    # A folder in the user's home, where that is not the host's own.
    fixed_folder: str | None = None
    # The hosts that read this one file. The first is named in the command.
    shared_by: tuple[str, ...] = ()
    # Places that show that the person has run the host, besides its home.
    traces: tuple[str, ...] = ()
    # Where an administrator can install it for every user.
    managed_places: tuple[str, ...] = ()
    # A folder in `folder`, for an extension of ours that lists the same handler again.
    extension: str | None = None
    # Whether the host asks the person before it first runs the hook.
    needs_trust: bool = False

    @property
    def host(self) -> Host:
        host = host_with_id(self.host_id)
        assert host
        return host

    @property
    def readers(self) -> tuple[str, ...]:
        """The ids of the hosts that run the command in this file."""
        return self.shared_by or (self.host_id,)

    @property
    def arguments(self) -> list[str]:
        return ["status", "--hook", "--host", self.readers[0]]

    def folder(self, machine: Machine) -> Path:
        if self.fixed_folder:
            return machine.home / self.fixed_folder
        return self.host.home(machine)


def _claude_code_handler(command: Command, windows: bool) -> dict[str, object]:
    # On Windows the host would use Git's bash if that is installed, and PowerShell if not.
    if windows:
        return {
            "type": "command",
            "command": command.for_powershell(),
            "shell": "powershell",
            "timeout": _SECONDS,
        }
    return {"type": "command", "command": command.for_sh(), "timeout": _SECONDS}


def _qwen_code_handler(command: Command, windows: bool) -> dict[str, object]:
    return {"name": "facevalue", **_claude_code_handler(command, windows)}


def _gemini_cli_handler(command: Command, windows: bool) -> dict[str, object]:
    # Without a name, the host shows the whole command while it runs.
    return {"name": "facevalue", "type": "command", "command": command.for_system(windows=windows)}


def _codex_handler(command: Command, windows: bool) -> dict[str, object]:
    if windows:
        return {"type": "command", "command": command.for_sh(), "commandWindows": command.for_powershell()}
    return {"type": "command", "command": command.for_sh()}


def _copilot_handler(command: Command, windows: bool) -> dict[str, object]:
    return {
        "type": "command",
        "bash": command.for_sh(),
        "powershell": command.for_powershell(),
        "timeoutSec": _SECONDS,
    }


def _cursor_handler(command: Command, windows: bool) -> dict[str, object]:
    return {"command": command.for_system(windows=windows), "timeout": _SECONDS}


_OPENCODE_PLUGIN = """\
// Written by `facevalue setup`, and removed by `facevalue unwrap`.
import { execFile } from "node:child_process"

CONSTANTS

const ask = (directory, sessionID) =>
  new Promise((resolve) => {
    const options = { cwd: directory, env: { ...process.env, ...cleared }, windowsHide: true }
    const child = execFile(program, words, options, (error, printed) => resolve(error ? null : printed))
    child.stdin?.on("error", () => {}).end(JSON.stringify({ session_id: sessionID, cwd: directory }))
  }).catch(() => null)

export const Facevalue = async ({ client, directory }) => ({
  "chat.message": async ({ sessionID }) => {
    const printed = (await ask(directory, sessionID)) ?? JSON.stringify(fallback)
    if (!printed.trim()) return
    const { decision, reason, systemMessage } = JSON.parse(printed)
    const message = reason ?? systemMessage
    const body = { message, variant: "warning", duration: 30000 }
    const show = () => client.tui.showToast({ body }).catch(() => {})
    // opencode hides an error's words, and puts its own notice over any that is showing. So ours comes later.
    for (const delay of decision ? [300, 3000] : [0]) setTimeout(show, delay).unref()
    if (process.argv.includes("run")) console.error(message)
    if (decision) throw new Error(reason)
  },
})
"""

EXTENSION_HOOKS, EXTENSION_MANIFEST = "hooks/hooks.json", "gemini-extension.json"
EXTENSION_MANIFEST_TEXT = json.dumps({"name": "facevalue", "version": "1"}) + "\n"


def plugin_text(command: Command) -> str:
    """opencode has no hooks that run a command, so a plugin does that."""
    return _OPENCODE_PLUGIN.replace("CONSTANTS", command.for_javascript())


_COPILOT_CLI = Hook(
    "copilot-cli",
    "hooks/facevalue.json",
    Listing("userPromptSubmitted", _copilot_handler, has_groups=False, header={"version": 1}),
    switched_off=switches.in_copilot_cli,
    shared_by=("copilot-cli", "vs-code"),
)
_ALL = (
    Hook(
        "claude-code",
        "settings.json",
        Listing("UserPromptSubmit", _claude_code_handler),
        switched_off=switches.in_claude_code,
        # It may make its home only later.
        traces=("~/.claude.json",),
        managed_places=claude_code.MANAGED_SETTINGS,
    ),
    Hook(
        "codex",
        "hooks.json",
        Listing("UserPromptSubmit", _codex_handler),
        switched_off=switches.in_codex,
        managed_places=under(codex.SYSTEM, "hooks.json"),
        needs_trust=True,
    ),
    _COPILOT_CLI,
    Hook(
        "cursor",
        "hooks.json",
        Listing("beforeSubmitPrompt", _cursor_handler, has_groups=False, header={"version": 1}),
        fixed_folder=".cursor",
        traces=("~/.cursor",),
    ),
    Hook(
        "gemini-cli",
        "settings.json",
        Listing("BeforeAgent", _gemini_cli_handler),
        switched_off=switches.in_gemini_cli,
        managed_places=gemini_cli.MANAGED_SETTINGS,
        # In a folder that it does not trust, it still loads a user's skills but runs only extensions' hooks.
        # Elsewhere it runs a command once, however often that is listed.
        extension="extensions/facevalue",
    ),
    Hook("opencode", "plugins/facevalue.js", listing=None),
    Hook(
        "qwen-code",
        "settings.json",
        Listing("UserPromptSubmit", _qwen_code_handler),
        switched_off=switches.in_qwen_code,
    ),
    # VS Code reads Copilot CLI's usual folder, even when COPILOT_HOME has moved that host's own.
    replace(
        _COPILOT_CLI,
        host_id="vs-code",
        switched_off=switches.in_vs_code,
        fixed_folder=".copilot",
        traces=VS_CODE_FOLDERS,
    ),
)
HOOKS = {hook.host_id: hook for hook in _ALL}

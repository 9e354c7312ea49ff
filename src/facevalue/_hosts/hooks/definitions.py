"""Each host's hook: where it goes, how its command is written, and the settings that turn it off."""

import hashlib
import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from facevalue._base.errors import Problem
from facevalue._base.reveal import Escaped, reveal
from facevalue._hosts.known import claude_code, codex, gemini_cli
from facevalue._hosts.known.claude_code import CLAUDE_CODE
from facevalue._hosts.known.codex import CODEX
from facevalue._hosts.known.copilot import COPILOT_CLI
from facevalue._hosts.known.gemini_cli import GEMINI_CLI
from facevalue._hosts.known.host import Host
from facevalue._hosts.known.opencode import OPENCODE
from facevalue._hosts.machine import Machine, short_path, strings_in, table_in, under
from facevalue._hosts.syntax import Route, at


def powershell_command(words: Sequence[str]) -> str:
    """To PowerShell, a quoted path is only a string until `&` calls it. Curly quotes also end a string."""
    quoted = [
        word
        if re.fullmatch(r"(?a)[\w./:-]+", word)
        else "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"
        for word in words
    ]
    return " ".join(quoted if quoted[0] == words[0] else ["&", *quoted])


def _usual_handler(words: Sequence[str], windows: bool) -> object:
    return {"type": "command", "command": (powershell_command if windows else shlex.join)(words)}


@dataclass(frozen=True)
class Hook:
    """How a host runs a command before each prompt, and what that command prints to hold the prompt."""

    host: Host
    # In the host's home.
    file: str
    # Our handler goes in that file's `hooks`, under this event. With `None`, it is the whole file's text.
    event: str | None
    # From the command's words, and whether this is Windows.
    handler: Callable[[Sequence[str], bool], object] = _usual_handler
    holding: Callable[[str], object] = lambda message: {"decision": "block", "reason": message}
    telling: Callable[[str], object] = lambda message: {"systemMessage": message}
    # Why the host would not run the handler that stands at this route in this file.
    skips: Callable[[Path, Route, Machine], Problem | None] = lambda file, route, machine: None
    # Whether the host asks the person before it first runs the hook.
    needs_trust: bool = False
    # Where an administrator can install it for every user.
    managed_places: tuple[str, ...] = ()
    # More files of our own in its home, each with its text. `None` stands for the same handler again.
    more_files: Mapping[str, str | None] = field(default_factory=dict)

    def reply(self, message: str, *, hold: bool) -> str:
        """What to print so that the host shows the message, and with `hold`, asks its model nothing."""
        return json.dumps((self.holding if hold else self.telling)(message))


def _claude_code_handler(words: Sequence[str], windows: bool) -> object:
    """On Windows the shell is Git's bash or PowerShell, which quote differently. `args` needs no shell."""
    if windows and powershell_command(words) != " ".join(words):
        return {"type": "command", "command": words[0], "args": list(words[1:]), "timeout": 60}
    return {"type": "command", "command": shlex.join(words), "timeout": 60}


def _claude_code_skips(file: Path, route: Route, machine: Machine) -> Problem | None:
    managed = list(machine.files_at(claude_code.MANAGED_SETTINGS))
    for path, settings in reversed(CLAUDE_CODE.settings(machine).items()):
        # Only an administrator can turn off an administrator's hook.
        keys = ["disableAllHooks"] if path in managed or file not in managed else []
        keys += ["allowManagedHooksOnly"] if path in managed and file not in managed else []
        if key := next((key for key in keys if settings.get(key) is True), None):
            advice = Escaped(
                "ask your administrator to install the hook" if path in managed else "remove that"
            )
            return Problem(f"{reveal(short_path(path))} sets {reveal(key)}", advice)
    return None


def _codex_handler(words: Sequence[str], windows: bool) -> object:
    for_windows = {"commandWindows": powershell_command(words)} if windows else {}
    return {"type": "command", "command": shlex.join(words), **for_windows}


def _codex_skips(file: Path, route: Route, machine: Machine) -> Problem | None:
    settings = CODEX.settings(machine).values()
    if any(at(each, ("features", "hooks")) is False for each in settings):
        return Problem("its config sets features.hooks to false", "remove that")
    if file.parent != CODEX.home(machine):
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


def _hook_file(words: Sequence[str], windows: bool) -> str:
    handler = {
        "type": "command",
        "bash": shlex.join(words),
        "powershell": powershell_command(words),
        "timeoutSec": 60,
    }
    return json.dumps({"version": 1, "hooks": {"userPromptSubmitted": [handler]}}, indent=2) + "\n"


def _copilot_cli_skips(file: Path, route: Route, machine: Machine) -> Problem | None:
    for path, settings in COPILOT_CLI.settings(machine).items():
        if settings.get("disableAllHooks") is True:
            return Problem(f"{reveal(short_path(path))} sets disableAllHooks", "remove that")
    return None


def _gemini_cli_skips(file: Path, route: Route, machine: Machine) -> Problem | None:
    for path, settings in GEMINI_CLI.settings(machine).items():
        off = strings_in(at(settings, ("hooksConfig", "disabled")))
        if at(settings, ("hooksConfig", "enabled")) is False or any("status --hook" in each for each in off):
            return Problem(f"{reveal(short_path(path))} turns it off in hooksConfig", "remove that")
    return None


# It has no hooks that run a command, so a plugin does that.
_PLUGIN = """\
// Written by `facevalue setup`, and removed by `facevalue unwrap`.
import { execFile } from "node:child_process"

const [program, ...words] = COMMAND

export const Facevalue = async ({ client, directory }) => ({
  "chat.message": async ({ sessionID }) => {
    const printed = await new Promise((resolve) => {
      const child = execFile(program, words, { cwd: directory, windowsHide: true }, (_, out) => resolve(out))
      child.stdin?.on("error", () => {}).end(JSON.stringify({ session_id: sessionID, cwd: directory }))
    })
    if (!printed?.trim()) return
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


def _plugin(words: Sequence[str], windows: bool) -> str:
    return _PLUGIN.replace("COMMAND", json.dumps(list(words)))


_ALL = (
    Hook(
        CLAUDE_CODE,
        "settings.json",
        "UserPromptSubmit",
        _claude_code_handler,
        skips=_claude_code_skips,
        managed_places=claude_code.MANAGED_SETTINGS,
    ),
    Hook(
        COPILOT_CLI,
        "hooks/facevalue.json",
        None,
        _hook_file,
        holding=lambda message: {"handled": True, "responseContent": message},
        telling=lambda message: {"type": "progress", "message": message},
        skips=_copilot_cli_skips,
    ),
    Hook(
        GEMINI_CLI,
        "settings.json",
        "BeforeAgent",
        holding=lambda message: {"decision": "deny", "reason": message},
        skips=_gemini_cli_skips,
        managed_places=gemini_cli.MANAGED_SETTINGS,
        # In a folder that it does not trust, it still loads a user's skills but runs only extensions' hooks.
        # Elsewhere it runs a command once, however often that is listed.
        more_files={
            "extensions/facevalue/hooks/hooks.json": None,
            "extensions/facevalue/gemini-extension.json": '{"name": "facevalue", "version": "1"}\n',
        },
    ),
    Hook(
        CODEX,
        "hooks.json",
        "UserPromptSubmit",
        _codex_handler,
        skips=_codex_skips,
        needs_trust=True,
        managed_places=under(codex.SYSTEM, "hooks.json"),
    ),
    Hook(OPENCODE, "plugins/facevalue.js", None, _plugin),
)
# By the host's id.
HOOKS = {hook.host.id: hook for hook in _ALL}

"""opencode."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from facevalue._hosts.known.host import Format, Hook, Host, oauth_keys
from facevalue._hosts.machine import Machine, system_folders, table_in, under
from facevalue._hosts.syntax import at

_FILES = ("opencode.json", "opencode.jsonc")
_HOME = "<config>/opencode"
_FOLDERS = (_HOME, "~/.opencode", "$OPENCODE_CONFIG_DIR", "<project>/.opencode")
_COLLECTIONS = ("skill", "skills", "agent", "agents", "command", "commands", "mode", "modes")
_RULES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md", ".claude/skills", ".agents/skills")

_FORMAT = Format(
    ("$OPENCODE_CONFIG", f"{_HOME}/config.json", *under([*_FOLDERS, "<project>"], *_FILES)),
    under(system_folders("opencode", "opencode", "$ProgramData/opencode"), *_FILES),
    told_by="entries",
    tables=(("mcp", "servers"), ("mcp",)),
    layered=True,
    off_switches=("enabled", "disabled"),
    instructions=(
        *((table, "*", key) for table in ("agent", "mode") for key in ("prompt", "description")),
        *(("command", "*", key) for key in ("template", "description")),
        # These may hold URLs, which it fetches. We do not, so it is the address that is approved.
        ("instructions",),
        ("skills", "urls"),
    ),
    args=None,
    env="environment",
    oauth=oauth_keys(
        "oauth", client_id="clientId", client_secret="clientSecret", redirect_uri="redirectUri", scope="scope"
    ),
    stdio_type="local",
    http_type="remote",
    sse_type="remote",
    http_means="auto",
    # An entry that only switches on a server which an organisation supplies.
    built_in=("enabled",),
    variables=("{env:VAR}", "{file:PATH}"),
)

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


class _Opencode(Host):
    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        return {path: table_in(path) for path in machine.files_at(_FORMAT.all_places)}

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        if not (machine.projects()[-1] / ".git").exists():
            yield from under(["<above>"], *_RULES, *under([".opencode"], *_COLLECTIONS))
        for path, settings in self.settings(machine).items():
            for _, text in _FORMAT.instructions_in(settings):
                yield from machine.named_in_setting(re.findall(r"\{file:([^}]+)\}", text), path.parent)
            yield from machine.named_in_setting(at(settings, ("skills", "paths")), machine.cwd)
            for folder in machine.projects():
                yield from machine.named_in_setting(settings.get("instructions"), folder)


def _plugin(words: Sequence[str], windows: bool) -> str:
    return _PLUGIN.replace("COMMAND", json.dumps(list(words)))


OPENCODE = _Opencode(
    "opencode",
    (_FORMAT,),
    homes=(_HOME,),
    instructions=(
        *under(["<project>"], *_RULES),
        *under([_HOME, "$OPENCODE_CONFIG_DIR"], "AGENTS.md"),
        *under(["~"], ".claude/CLAUDE.md", ".claude/skills", ".agents/skills"),
        *under(_FOLDERS, *_COLLECTIONS),
    ),
    hook=Hook("plugins/facevalue.js", None, _plugin),
    agent_variables=("OPENCODE",),
)

"""opencode."""

import re
from collections.abc import Iterator
from pathlib import Path

from facevalue._hosts.known.host import Format, Host, SettingsFiles, oauth_keys
from facevalue._hosts.machine import Machine, system_folders, table_in, under
from facevalue._hosts.syntax import at, strings_under

_FILES = ("opencode.json", "opencode.jsonc")
_HOME = "<config>/opencode"
_FOLDERS = (_HOME, "~/.opencode", "$OPENCODE_CONFIG_DIR", "<project>/.opencode")
_COLLECTIONS = ("skill", "skills", "agent", "agents", "command", "commands", "mode", "modes")
_RULES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md", ".claude/skills", ".agents/skills")
# In any setting, the host replaces `{file:PATH}` with that file's text. In a setting that reaches the model,
# the file counts as instructions. Elsewhere it may hold a secret, so it is only checked, as a script is.
_FILE_USE = re.compile(r"\{file:([^}]+)\}")

_FORMAT = Format(
    ("$OPENCODE_CONFIG", f"{_HOME}/config.json", *under([*_FOLDERS, "<project>"], *_FILES)),
    under(system_folders("opencode", "opencode", "$ProgramData/opencode"), *_FILES),
    told_by="entries",
    tables=(("mcp", "servers"), ("mcp",)),
    layered=True,
    off_switches=("enabled", "disabled"),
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
_SETTINGS = SettingsFiles(
    _FORMAT.all_places,
    text_keys=(
        *((table, "*", key) for table in ("agent", "mode") for key in ("prompt", "description")),
        *(("command", "*", key) for key in ("template", "description")),
        # These may hold URLs, which it fetches. We do not, so it is the address that is approved.
        ("instructions",),
        ("skills", "urls"),
        ("references", "*", "description"),
        ("reference", "*", "description"),
    ),
)


class _Opencode(Host):
    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        return {path: table_in(path) for path in machine.files_at(_FORMAT.all_places)}

    def scripts(self, machine: Machine) -> Iterator[Path]:
        yield from machine.paths_at(
            under(["<project>/.opencode"], "plugin/*", "plugins/*", "tool/*", "tools/*")
        )
        for path, settings in self.settings(machine).items():
            yield from machine.named_in_setting(settings.get("plugin"), path.parent)
            for _, text in strings_under(settings):
                yield from machine.named_in_setting(_FILE_USE.findall(text), path.parent)

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        if not (machine.projects()[-1] / ".git").exists():
            yield from under(["<above>"], *_RULES, *under([".opencode"], *_COLLECTIONS))
        for path, settings in self.settings(machine).items():
            for _, text in _SETTINGS.texts_in(settings):
                yield from machine.named_in_setting(_FILE_USE.findall(text), path.parent)
            yield from machine.named_in_setting(at(settings, ("skills", "paths")), machine.cwd)
            for folder in machine.projects():
                yield from machine.named_in_setting(settings.get("instructions"), folder)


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
    settings_files=(_SETTINGS,),
)

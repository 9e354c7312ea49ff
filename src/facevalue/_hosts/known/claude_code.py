"""Claude Code."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from facevalue._hosts.known.host import (
    EACH_ITEM,
    EACH_PROJECT,
    Format,
    Host,
    Plugin,
    SettingsFiles,
    oauth_keys,
)
from facevalue._hosts.known.plugins import from_marketplaces
from facevalue._hosts.machine import (
    Machine,
    is_tracked,
    matching,
    strings_in,
    system_folders,
    table_in,
    under,
)
from facevalue._hosts.syntax import at, list_at, table_at
from facevalue._store.git import main_checkout

_HOMES = ("~/.claude", "$CLAUDE_CONFIG_DIR")
_SYSTEM = system_folders("ClaudeCode", "claude-code", "$ProgramFiles/ClaudeCode")
MANAGED_SETTINGS = (
    *under(_SYSTEM, "managed-settings.json", "managed-settings.d/*.json"),
    *under(_HOMES, "remote-settings.json"),
)
_PLUGIN_FOLDERS = (*under(_HOMES, "plugins"), "$CLAUDE_CODE_PLUGIN_CACHE_DIR")
# Where a worktree lacks one of these, the host takes that of the main checkout.
_COLLECTIONS = ("skills", "agents", "commands", "output-styles")
_MEMORY_FILES = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/AGENTS.md")
# Other hosts take hooks from these files too.
PROJECT_SETTINGS = SettingsFiles(
    under(["<project>/.claude"], "settings.json", "settings.local.json"),
    text_keys=(("language",), ("attribution", "*"), ("autoMemoryDirectory",)),
)

# The host never puts these variables in a URL or a header, or a cloned config could send them to its own
# server. Its list grows with its releases, so each family of names is taken whole here.
_CREDENTIALS = "|".join(
    r"""
    (ANTHROPIC|CLAUDE|CCR|SELF_HOSTED_RUNNER)_\w*(KEY|TOKEN|SECRET|CERT|CREDS|AUTH|HEADERS)\w*
    CLAUDE_CODE_(OTEL|RESUME)_\w+ MCP_\w*CLIENT_SECRET OTEL_\w+ (HTTPS?|ALL)_PROXY
    AWS_(SECRET|SESSION|BEARER|CONTAINER|WEB_IDENTITY)_\w+ AZURE_(CLIENT_(SECRET|CERT)|PASSWORD|FEDERATED)\w*
    GOOGLE_(APPLICATION_CREDENTIALS|OAUTH_ACCESS_TOKEN) CLOUDSDK_AUTH_\w+
    VAULT_(\w*TOKEN|ROLE_ID|SECRET_ID) CONSUL_HTTP_(AUTH|TOKEN) (NOMAD|SONAR|OVERRIDE_GITHUB)_TOKEN
    (NPM|NODE_AUTH|CODEARTIFACT_AUTH|(MATURIN_)?PYPI|(PYPI|ANACONDA|BINSTAR)_API|CARGO_REGISTR\w+)_TOKEN
    (TWINE|FLIT|MATURIN|UV_PUBLISH|HATCH_INDEX|CONAN|CONAN_LOGIN)_(USER|PASSWORD|TOKEN|AUTH)\w*
    (PIP|UV)_(EXTRA_|DEFAULT_)?INDEX(_URL)? POETRY_(PYPI_TOKEN|HTTP_BASIC)_\w+ BUNDLE_\w+__\w+
    ORG_GRADLE_PROJECT_\w+ VSS_NUGET_\w+ GEM_HOST_API_KEY COMPOSER_AUTH GOPROXY JF_USER
    ACTIONS_(ID_TOKEN|RUNTIME)_\w+ ALL_INPUTS SSH_SIGNING_KEY (SLACK|DISCORD|MS_TEAMS|TEAMS)_WEBHOOK\w*
    """.split()  # noqa: SIM905
)
NEVER_SENT = f"(?i)(INPUT_)?({_CREDENTIALS})"

_FORMAT = Format(
    obeys_cwd=False,
    sets=("CLAUDE_PROJECT_DIR",),
    oauth=oauth_keys("oauth", client_id="clientId", port="callbackPort", scope="scopes"),
    built_in=("sdk",),
    variables=("${CLAUDE_PLUGIN_ROOT}", "${VAR}"),
    empty_is_unset=False,
    never_sent=NEVER_SENT,
)


class _ClaudeCode(Host):
    def settings(self, machine: Machine) -> dict[Path, dict[str, object]]:
        """Each file of settings that applies here, the weakest first."""
        project = under(["<project>/.claude"], "settings.local.json", "settings.json")
        strongest_first = list(machine.files_at(project))
        paths = [
            self.home(machine) / "settings.json",
            *reversed(strongest_first),
            *machine.files_at(MANAGED_SETTINGS),
        ]
        return {path: table_in(path) for path in paths}

    def _state(self, key: str, machine: Machine) -> dict[str, object]:
        """A table in .claude.json, where the host keeps its own records."""
        folder = machine.folder("$CLAUDE_CONFIG_DIR") or machine.home
        return table_in(folder / ".claude.json", key)

    def known_projects(self, machine: Machine) -> Iterable[str]:
        return self._state("projects", machine)

    def declined_servers(self, config: Path, machine: Machine) -> Collection[str]:
        if config.name != ".mcp.json":
            return ()
        top = machine.projects()[-1]
        projects = self._state("projects", machine)
        # The tables that only the person or an administrator can have written.
        own = [projects.get(folder.as_posix()) for folder in (machine.cwd, main_checkout(top))]
        own += map(table_in, [self.home(machine) / "settings.json", *machine.files_at(MANAGED_SETTINGS)])
        # The host writes a person's answer here. A repository that brings the file is not believed.
        for local in {folder / ".claude/settings.local.json" for folder in (machine.cwd, top)}:
            settings = table_in(local)
            if "disabledMcpjsonServers" in settings and not is_tracked(local):
                own.append(settings)
        return [name for settings in own for name in strings_in(at(settings, ("disabledMcpjsonServers",)))]

    def set_variables(self, project: Path, machine: Machine) -> Mapping[str, object]:
        variables = self._state("env", machine)
        for settings in self.settings(replace(machine, cwd=project)).values():
            variables |= table_at(settings, ("env",))
        return variables

    def plugins(self, machine: Machine) -> Iterator[Plugin]:
        switches: dict[str, object] = {}
        marketplaces: dict[str, object] = {}
        for path, settings in self.settings(machine).items():
            # A project can switch a plugin on. It is not believed when it switches one off.
            is_users = path.parent == self.home(machine)
            for name, is_on in table_at(settings, ("enabledPlugins",)).items():
                if is_on or is_users:
                    switches[name] = is_on
            marketplaces |= table_at(settings, ("extraKnownMarketplaces",))
        seeds = machine.environ.get("CLAUDE_CODE_PLUGIN_SEED_DIR", "").split(os.pathsep)
        copies: list[Plugin] = []
        for folder in (*machine.paths_at(_PLUGIN_FOLDERS), *map(Path, filter(None, seeds))):
            marketplaces |= table_in(folder / "known_marketplaces.json")
            copies += self._installed_in(folder, switches, machine)
        yield from from_marketplaces(self, copies, switches, marketplaces)
        # A folder among the skills is a plugin if it has a manifest. No record says so.
        places = under([*_HOMES, "<project>/.claude"], "skills/*/.claude-plugin/plugin.json")
        for root in (manifest.parents[1] for manifest in machine.files_at(places)):
            yield Plugin(f"{root.name}@skills-dir", self, root, self.plugin_format, is_copy=False)
        for root in self._plugin_dirs(machine):
            yield Plugin(f"{root.name}@inline", self, root, self.plugin_format, is_copy=False)

    def _plugin_dirs(self, machine: Machine) -> Iterator[Path]:
        """The folders in CLAUDE_CODE_PLUGIN_DIRS. Each is a plugin, or holds several."""
        values: list[object] = [machine.environ.get("CLAUDE_CODE_PLUGIN_DIRS")]
        for settings in self.settings(machine).values():
            values.append(at(settings, ("env", "CLAUDE_CODE_PLUGIN_DIRS")))
        names = [
            glob.escape(name.strip()) for value in strings_in(values) for name in value.split(os.pathsep)
        ]
        for folder in filter(os.path.isdir, machine.named_in_setting(names, machine.cwd)):
            yield folder
            for manifest in matching(folder, "*/.claude-plugin/plugin.json"):
                yield manifest.parents[1]

    def _installed_in(self, folder: Path, switches: Mapping[str, object], machine: Machine) -> list[Plugin]:
        """The cache keeps replaced versions too, so the record decides."""
        records = table_in(folder / "installed_plugins.json").get("plugins")
        recorded = []
        for name in table_at(records, ()):
            for record in list_at(records, (name,)):
                root = Path(str(at(record, ("installPath",))))
                if not os.path.isdir(root):
                    continue
                # A plugin that was installed for one project is off elsewhere, unless a setting names it.
                project = at(record, ("projectPath",))
                is_for_here = not project or machine.cwd.is_relative_to(str(project))
                enabled = is_for_here or bool(switches.get(name))
                recorded.append(Plugin(name, self, root, self.plugin_format, enabled=enabled))
        says_there_are_none = records == {}
        if recorded or says_there_are_none:
            return recorded
        # The record is missing or damaged, so every copy counts, unless the host has marked it as replaced.
        copies = []
        for root in matching(folder, "cache/*/*/*"):
            marketplace, plugin, _version = root.parts[-3:]
            if not os.path.exists(root / ".orphaned_at"):
                copies.append(Plugin(f"{plugin}@{marketplace}", self, root, self.plugin_format))
        return copies

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        top = machine.projects()[-1]
        if not os.path.lexists(top / ".git"):
            yield from under(["<above>/.claude"], *_COLLECTIONS)
            return
        main = main_checkout(top)
        if main != top:
            for name in _COLLECTIONS:
                if not os.path.isdir(top / ".claude" / name):
                    yield main / ".claude" / name

    def memory(self, machine: Machine) -> Iterator[Path]:
        project = re.sub(r"[^A-Za-z0-9]", "-", str(main_checkout(machine.projects()[-1])))
        # The host cuts a long name short, and adds a hash to it.
        if len(project) > 200:
            project = f"{project[:200]}*"
        yield from machine.paths_at(under(_HOMES, f"projects/{project}/memory", "agent-memory"))
        yield from machine.paths_at(under(["<project>/.claude"], "agent-memory", "agent-memory-local"))
        for settings in self.settings(machine).values():
            names = list(map(glob.escape, strings_in(settings.get("autoMemoryDirectory"))))
            for folder in machine.named_in_setting(names, machine.cwd):
                # A project can name any folder, even the root of the disk, so it is not searched below.
                yield from matching(folder, "*.md")


CLAUDE_CODE = _ClaudeCode(
    "Claude Code",
    (
        replace(
            _FORMAT,
            places=("~/.claude.json", "$CLAUDE_CONFIG_DIR/.claude.json"),
            managed_places=under(_SYSTEM, "managed-mcp.json"),
            file_names=("managed-mcp.json",),
            told_by="key",
            tables=(("mcpServers",), ("projects", EACH_PROJECT, "mcpServers")),
            off_lists=(("disabledMcpServers",),),
        ),
        replace(_FORMAT, places=("<above>/.mcp.json",), tables=(("mcpServers",), ())),
        replace(
            _FORMAT,
            managed_places=MANAGED_SETTINGS,
            tables=(("managedMcpServers",),),
        ),
        replace(
            _FORMAT,
            places=under([*_HOMES, "<project>/.claude"], "agents/**/*.md"),
            tables=(("mcpServers",), ("mcpServers", EACH_ITEM), ("mcp-servers",)),
        ),
    ),
    homes=_HOMES,
    instructions=(
        *under(["<project>", "<above>"], *_MEMORY_FILES, ".claude/rules"),
        *under([*_HOMES, *_SYSTEM], "CLAUDE.md"),
        *under([*_HOMES, *under(_SYSTEM, ".claude")], "rules"),
        *under(["<project>/.claude", *_HOMES, *under(_SYSTEM, ".claude")], *_COLLECTIONS),
        *under(["<project>/.claude", *_HOMES], "loop.md", "workflows/*.js"),
    ),
    settings_files=(PROJECT_SETTINGS, SettingsFiles(MANAGED_SETTINGS, text_keys=(("claudeMd",),))),
    loading_variables=("CLAUDE_CODE_PLUGIN_DIRS", "CLAUDE_CODE_PLUGIN_SEED_DIR"),
    plugin_folders=under(_PLUGIN_FOLDERS, "cache/*/*/*"),
    plugin_format=replace(
        _FORMAT,
        sets=("CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA"),
        variables=("${user_config.KEY}", *_FORMAT.variables),
    ),
)

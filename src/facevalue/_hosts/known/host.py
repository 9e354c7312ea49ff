"""What can differ between hosts: where each keeps its files, and how it reads them."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._base.errors import Problem
from facevalue._hosts.machine import Machine, on_system, strings_in
from facevalue._hosts.syntax import Route, at, dotted

Keys = tuple[str, ...]
Transport = Literal["auto", "http", "sse"]

# In the keys of a table: each project of a file that holds several, and each item of a list.
EACH_PROJECT, EACH_ITEM = "*", "[]"
MANIFEST_FOLDERS = (".claude-plugin", ".codex-plugin", ".cursor-plugin", ".github/plugin", ".plugin", ".")


class EntryProblem(Problem):
    """A fault of one entry, which leaves the rest of its file usable."""


def oauth_keys(table: str, **keys: str) -> dict[str, Keys]:
    """The keys of OAuth settings that all stand in one table."""
    return {setting: (table, key) for setting, key in keys.items()}


USUAL_OAUTH = oauth_keys(
    "oauth", client_id="clientId", client_secret="clientSecret", redirect_uri="redirectUri", scopes="scopes"
)


@dataclass(frozen=True, eq=False)
class Format:
    """How a host reads one kind of config. The defaults are those that most hosts share."""

    # Where such files are (see `machine.py`). An administrator or a program writes the managed ones.
    places: tuple[str, ...] = ()
    managed_places: tuple[str, ...] = ()
    # A person may name a config that is at none of those places. It is recognised by one of these file
    # names, or else by its shape. "key" means that the name of its table of servers is enough. "entries" is
    # for a table with an everyday name such as "servers", which must also hold something like a server.
    file_names: tuple[str, ...] = ()
    told_by: Literal["key", "entries"] | None = None

    # The route to each table of servers. An empty route stands for the top level of the file.
    tables: tuple[Route, ...] = (("mcpServers",),)
    # Where one server stands by itself, in a form that cannot be wrapped.
    lone: Keys | None = None
    # Whether entries of one name in these files are merged, key by key. Each file is then called a layer.
    layered: bool = False
    # The keys over which the host refuses its whole config, if they end up in an entry that has a command.
    only_with_a_url: frozenset[str] = frozenset()
    # Whether a table may be a list, in which each entry has a `name`.
    lists_servers: bool = False
    # Lists of the names that are switched off, each beside a table.
    off_lists: tuple[Keys, ...] = ()
    # Whether `enabled: false` or `disabled: true` counts. A host that ignores one still runs the server.
    off_switches: tuple[str, ...] = ()

    # The keys of an entry that has a command.
    command: str = "command"
    # `None` where the command and its arguments are one list.
    args: str | None = "args"
    env: str = "env"
    env_file: str | None = None
    # The key of a list of variables that the host passes on from its own environment or store.
    passed: str | None = None
    # Whether a server gets only part of the host's environment.
    filters_environment: bool = False
    # The variables that the host sets for its servers.
    sets: tuple[str, ...] = ()
    obeys_cwd: bool = True
    # Whether a server with no `cwd` starts in its plugin's folder.
    starts_in_plugin: bool = False
    # Whether the command may hold arguments too.
    splits_command: bool = False
    # Whether the host refuses a command that is an absolute path.
    needs_bare_command: bool = False
    # Where the host expands `~`. One that does so only in the command also expands `$VAR` there.
    expands_home: Literal["command", "command and arguments"] | None = None

    # Each key that may hold the URL, with the transport that it means when no type is given.
    urls: Mapping[str, Transport] = field(default_factory=lambda: {"url": "auto"})
    headers: Keys = ("headers",)
    # Keys that hold a bearer token, the name of a variable that has one, and such names for headers.
    bearer_token: str | None = None
    bearer_variable: str | None = None
    header_variables: str | None = None
    # Where an entry keeps each field of `OAuth`. Some hosts have these settings too, or in their place:
    # `scope` is the scopes as one string, `port` is the port of a redirect to localhost, and `enabled` is a
    # switch that we write as true beside any other setting.
    oauth: Mapping[str, Keys] = field(default_factory=lambda: USUAL_OAUTH)

    # The host's words for the types of entry.
    stdio_type: str = "stdio"
    http_type: str = "http"
    sse_type: str = "sse"
    # "auto" where the host falls back to SSE when Streamable HTTP is refused.
    http_means: Transport = "http"
    # An entry that has no command or URL is built in if it has one of these as its type, or as a key.
    built_in: tuple[str, ...] = ()

    # The spellings in `variables.SPELLINGS` that the host expands.
    variables: tuple[str, ...] = ()
    # Whether `${VAR:-default}` gives the default for an empty variable too, as a shell does.
    empty_is_unset: bool = True
    # A pattern for the variables that it reads as empty in a URL or a header. The default matches none.
    never_sent: str = "(?!)"
    # Whether it expands variables only in a URL and its headers, and looks in the entry's own first.
    expands_remote_only: bool = False
    # Files of variables that it prefers to its environment. The first that has a variable wins.
    dotenv: tuple[str, ...] = ()
    # Files of variables that add to its environment. It reads the first that it finds, going upwards.
    nearest_dotenv: tuple[str, ...] = ()

    @property
    def all_places(self) -> tuple[str, ...]:
        return (*self.managed_places, *self.places)


@dataclass(frozen=True)
class SettingsFiles:
    """Files of settings, and the keys in them that a person must approve.

    The rest of a project's file is still checked for hidden characters, so `text_keys` need not be complete.
    Hosts that read the same file must share one of these, or each would need its own approval of it.
    """

    places: tuple[str, ...]
    # The settings whose text is known to reach a model. "*" stands for any key, or any item of a list.
    text_keys: tuple[Keys, ...] = ()

    def texts_in(self, settings: object) -> Iterator[tuple[str, str]]:
        """The dotted name and the text of each of its `text_keys` in a parsed file."""
        for keys in self.text_keys:
            for route in _routes_matching(keys, settings):
                for text in strings_in(at(settings, route)):
                    yield dotted(route), text


def _routes_matching(keys: Keys, value: object) -> Iterator[Route]:
    if not keys:
        yield ()
        return
    names: Iterable[str | int] = ()
    if isinstance(value, dict):
        names = value.keys()
    elif isinstance(value, list):
        names = range(len(value))
    for name in names:
        if keys[0] in ("*", name):
            for rest in _routes_matching(keys[1:], at(value, (name,))):
                yield (name, *rest)


@dataclass(frozen=True, eq=False)
class Host:
    """A plain host is an instance. One that needs more than places overrides some of these methods."""

    name: str
    formats: tuple[Format, ...] = ()
    # Where it keeps a user's files. It uses the last of these whose variable is set.
    homes: tuple[str, ...] = ()
    # The places of other hosts' configs that it runs too.
    also_runs: tuple[str, ...] = ()

    # The places of its instruction files. A folder stands for the skills and Markdown files under it.
    instructions: tuple[str, ...] = ()
    # Whether it also loads a project's files from below the working folder, as its model comes to them.
    reads_subfolders: bool = True
    # The places of the skills that come with it.
    built_in_skills: tuple[str, ...] = ()
    # Its settings and its files of hooks. A project's configs of servers are checked without being listed.
    settings_files: tuple[SettingsFiles, ...] = ()
    # The variables that its methods read to find what it loads. Those that begin a place are not listed.
    loading_variables: tuple[str, ...] = ()

    # The places of the plugins that it has copied, and how it reads their servers.
    plugin_folders: tuple[str, ...] = ()
    plugin_format: Format = Format()
    # A manifest beside which it reads `mcp.json` in that format, and not by the Agent Plugins standard.
    own_manifest: str | None = None
    # The config in its home whose entries take the place of plugins' servers of the same names.
    replaces_plugins_in: str | None = None
    # Whether the keys that such an entry lacks are still taken from the plugin's.
    keeps_plugins_keys: bool = False

    @property
    def id(self) -> str:
        """Its name on a command line."""
        return self.name.lower().replace(" ", "-")

    def home(self, machine: Machine) -> Path:
        """The last of its `homes` whose variable is set, or the user's home if it has none."""
        home = machine.home
        for base, rest in on_system(machine.system, self.homes):
            for folder in machine.folders(base):
                home = folder / rest
        return home

    def in_use(self, places: Sequence[str], machine: Machine) -> list[str]:
        """These places, without those in its usual home if a variable has moved that."""
        variables = [home.partition("/")[0] for home in self.homes if home.startswith("$")]
        if not any(map(machine.folder, variables)):
            return list(places)
        usual_home = self.homes[0]
        return [place for place in places if not place.startswith(usual_home)]

    def as_it_sees(self, machine: Machine) -> Machine:
        """The machine, with the project reaching as far up as this host takes it to."""
        return machine

    def plugins(self, machine: Machine) -> Iterator["Plugin"]:
        """Its installed plugins, switched on or not."""
        return self.copies(machine)

    def copies(self, machine: Machine) -> Iterator["Plugin"]:
        """What is in its `plugin_folders`, which may include copies that it no longer uses."""
        for place in self.plugin_folders:
            for root in filter(os.path.isdir, machine.paths_at([place])):
                # The wildcards at the end of the place stand for PLUGIN, for MARKETPLACE/PLUGIN, or for
                # MARKETPLACE/PLUGIN/VERSION.
                matched = root.parts[-place.count("*") :]
                name = matched[0]
                if len(matched) > 1:
                    name = f"{matched[1]}@{matched[0]}"
                yield Plugin(name, self, root, self.plugin_format)

    def plugin_data(self, name: str, machine: Machine) -> Path:
        """Where a plugin keeps the files that outlast its updates."""
        return self.home(machine) / "plugins/data" / re.sub(r"[^\w-]", "-", name)

    def more_instructions(self, machine: Machine) -> Iterator[str | Path]:
        """The places and paths that its settings add to `instructions`."""
        return iter(())

    def more_settings(self, machine: Machine) -> Iterator[Path]:
        """The files that its settings add to `settings_files`."""
        return iter(())

    def scripts(self, machine: Machine) -> Iterator[Path]:
        """A project's other files whose text may reach a model, such as the code of a tool."""
        return iter(())

    def memory(self, machine: Machine) -> Iterator[Path]:
        """Where its model keeps notes, which it is given again here."""
        return iter(())

    def set_variables(self, project: Path, machine: Machine) -> Mapping[str, object]:
        """The variables that its settings put over its environment."""
        return {}

    def known_projects(self, machine: Machine) -> Iterable[str]:
        """The folders in which its records say that the user has run it."""
        return ()

    def declined_servers(self, config: Path, machine: Machine) -> Collection[str]:
        """The servers in a project's config that the person has told this host never to start."""
        return ()

    def is_installed(self, machine: Machine) -> bool:
        """Whether it has made its home. This is false for a host that has no `homes`."""
        return bool(self.homes) and os.path.isdir(self.home(machine))

    def is_profile(self, path: Path) -> bool:
        """Whether this layer applies only when the person chooses it."""
        return False


class Manifest(NamedTuple):
    """What describes a plugin, and where that is written."""

    file: Path
    route: Route
    content: object


@dataclass(frozen=True)
class Plugin:
    """An installed plugin or extension. `root` is the folder that its host runs it from."""

    name: str
    host: Host
    root: Path
    format: Format
    enabled: bool = True
    # Whether `root` is the host's own copy, as against a folder that it runs the plugin from.
    is_copy: bool = True
    # Where it was installed from: a repository, URL or folder, with no credentials. Empty if unknown.
    source: str = ""
    # Whether it is the extension that `setup` writes to carry the hook.
    is_ours: bool = False
    manifests: tuple[str, ...] = tuple(f"{folder}/plugin.json" for folder in MANIFEST_FOLDERS)
    # The names of files that give it servers, whatever its manifest says.
    configs: tuple[str, ...] = (".mcp.json", "mcp.json")
    # Its entry in its marketplace, which may say all that a manifest can.
    listed: Manifest | None = None

    @property
    def key(self) -> str:
        """The same after an update. Any folder can give itself any name, so only a copy goes by that."""
        if self.is_copy:
            return f"{self.host.id}:{self.name}"
        return f"{self.host.id}:{self.root.as_posix()}"

    @property
    def is_versioned(self) -> bool:
        """Whether `root` is named after its version, so that an update moves it."""
        # Such a root ends in cache/MARKETPLACE/PLUGIN/VERSION.
        parts = self.root.parts
        return self.is_copy and len(parts) >= 4 and parts[-4] == "cache"

    def with_tables(self, tables: tuple[Route, ...]) -> "Plugin":
        """The plugin, as it is read in a file that has its servers in these tables."""
        return replace(self, format=replace(self.format, tables=tables))

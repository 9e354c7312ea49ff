"""Which skills, instruction files and settings hosts load here, and the names that those get in a lock.

When in doubt, a file counts as loaded. No name of a file or a folder hides it in a place that a host reads.
The hook runs this before a prompt, so what is done for each skill or folder uses strings, not `Path`.
"""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Problem, Unreadable
from facevalue._hosts.known import plugins
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Host, Plugin, SettingsFiles
from facevalue._hosts.machine import (
    PACKAGE_FOLDERS,
    PROJECT_FOLDERS,
    Machine,
    entries_in,
    is_tracked,
    is_under,
    matching,
    names_in,
    on_system,
    read_settings,
)
from facevalue._hosts.reading import packs
from facevalue._hosts.reading.settings import is_script, scripts_of
from facevalue._hosts.reading.subfolders import subfolders_with
from facevalue._hosts.syntax import Route, at
from facevalue._protocol.kinds import is_document
from facevalue._store import git

SKILL = "SKILL.md"
# A host takes every document under a folder of one of these names, even beside a SKILL.md.
_DOCUMENT_FOLDERS = frozenset(
    ["agent", "agents", "command", "commands", "instructions", "output-styles", "prompts", "rules"]
)
_IN_A_HOSTS_SKILLS = re.compile(r"/\.[^/]+/skills?/")
_SETTINGS_SUFFIXES = (".json", ".jsonc", ".toml", ".yaml", ".yml")
_NO_TEXT_KEYS = SettingsFiles(())


class Kind(Enum):
    """What a found file is. That decides how much of it needs approval."""

    # A skill or an instruction file. All of it needs approval.
    INSTRUCTIONS = "instructions"
    # The settings of a user or an administrator. Their known text keys need approval.
    OWN_SETTINGS = "own settings"
    # The settings or manifest of a project or a plugin. Their known text keys and their hooks need
    # approval, and the rest is checked for hidden characters.
    SETTINGS = "settings"

    # The others change all the time, or are code. They are only checked.
    SCRIPT = "script"
    BUILT_IN = "built-in"
    # Notes that the model wrote here. Those that Git tracks are someone else's, and are INSTRUCTIONS.
    MEMORY = "memory"
    # An instruction file deep in a folder that tools fill, such as node_modules, which Git does not track.
    DEPENDENCY = "dependency"


class Found(NamedTuple):
    """A file, or a skill's folder."""

    path: Path
    hosts: frozenset[Host] = frozenset()
    kind: Kind = Kind.INSTRUCTIONS
    plugin: Plugin | None = None
    # For a skill that the `skills` command installed, where it came from. Once Git tracks the skill, it
    # comes with its repository, and this is empty.
    pack: str = ""
    # For settings, which of their keys are text.
    settings_files: SettingsFiles = _NO_TEXT_KEYS
    # The other paths by which hosts reach it, through links.
    also_at: frozenset[Path] = frozenset()


class _Path(NamedTuple):
    """What a search found: the path by which it was reached, and that path with its links resolved."""

    path: str
    real: str
    is_skill: bool = False


class Places:
    """Finds and names what hosts load for one user and project. Every path that it gives is absolute."""

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or Machine.current()
        self.root = self.machine.projects()[-1]
        self._real_root = Path(os.path.realpath(self.root))
        self._home = Path(os.path.abspath(self.machine.home))
        self._holds_the_home = is_under(self._home, self.root)
        # This is the text "HOME/.", with which paths such as ~/.claude and ~/.config begin.
        self._dot_folders_prefix = os.path.normcase(os.path.join(self._home, "."))
        # Hosts share many places, so each look at the disk is made once.
        self._names_in = functools.cache(names_in)
        self._read_settings = functools.cache(read_settings)
        self._plugins = functools.cache(lambda host: list(host.plugins(self.machine)))
        self._subfolders = functools.cache(subfolders_with)
        self._expanded = functools.cache(self._expand)
        self._packs = functools.cache(self._packs_for)
        self._tracked = functools.cache(is_tracked)
        self._tracked_names = functools.cache(_tracked_names)

    # Names

    def is_in_project(self, path: Path) -> bool:
        """A host's folder in the home is the user's, even when the home is the working folder."""
        if self._holds_the_home and self._is_users(path):
            return False
        return is_under(path, self.root)

    def _is_users(self, path: Path) -> bool:
        """Whether it is in a folder of the home whose name begins with a dot."""
        return os.path.normcase(path).startswith(self._dot_folders_prefix)

    def name_of(self, path: Path) -> str:
        """A name that is the same on every machine, from every subfolder, and after a plugin's update."""
        if self.is_in_project(path):
            return path.relative_to(self.root).as_posix()
        for folder, version in self._versions.items():
            if is_under(path, os.path.join(folder, version)):
                path = folder / "*" / path.relative_to(folder / version)
        if is_under(path, self._home):
            return f"~/{path.relative_to(self._home).as_posix()}"
        return path.as_posix()

    def path_of(self, name: str) -> Path:
        """The path that a name stands for now. Nothing need be there."""
        start = self._home if name.startswith("~/") else self.root
        path = Path(os.path.abspath(start / name.removeprefix("~/")))
        if "*" not in path.parts:
            return path
        index = path.parts.index("*")
        folder = Path(*path.parts[:index])
        return folder.joinpath(self._versions.get(folder, "*"), *path.parts[index + 1 :])

    @functools.cached_property
    def _versions(self) -> dict[Path, str]:
        """An update installs a plugin in a new folder, named after its version. This is the one in use."""
        installed = [plugin for host in HOSTS for plugin in self._plugins(host) if plugin.is_versioned]
        # Of two versions of one plugin, that which is switched on goes last, and replaces the other.
        installed.sort(key=lambda plugin: plugin.enabled)
        return {plugin.root.parent: plugin.root.name for plugin in installed}

    def repository_of(self, real: Path) -> Path | None:
        """The top of the repository that a file comes from.

        A home may be a repository of dotfiles. That is no source: to trust it would cover every download.
        """
        top = git.top_of(real)
        if top is None or is_under(os.path.realpath(self._home), top):
            return None
        return top

    def boundary_of(self, path: Path) -> Path:
        """How far its links and imports are followed. A project must not get a user's files into its lock."""
        if self.is_in_project(path):
            return self._real_root
        if self._is_users(path):
            return Path(path.anchor)
        return Path(os.path.realpath(path.parent))

    # What hosts load

    def found(self, host: Host | None = None) -> list[Found]:
        """What `host` would load in the working folder, or what any host would anywhere in this project.

        The project's own come first. A file that hosts share through links is given once.
        """
        # The key is a file's real path, and the part of that file which is meant.
        found: dict[tuple[str, object], Found] = {}
        for each_host in [host] if host else HOSTS:
            hosts = frozenset([each_host])
            for real, new in self._loaded_by(each_host, only_here=host is not None):
                key = real, _part_of(new)
                # A script needs no check of its own if the same host loads the whole file anyway.
                whole = found.get((real, "whole"))
                if new.kind is Kind.SCRIPT and whole and each_host in whole.hosts:
                    continue
                old = found.get(key)
                if old is None:
                    found[key] = new._replace(hosts=hosts)
                    continue
                # A file that needs approval somewhere needs it, even if it is a memory elsewhere.
                kept = old
                if new.kind is Kind.INSTRUCTIONS and old.kind in (Kind.MEMORY, Kind.DEPENDENCY):
                    kept = new
                # Of a file and a link to it, the file's own path is the one to show.
                path = new.path if str(new.path) == real else old.path
                also_at = (old.also_at | {old.path, new.path}) - {path}
                found[key] = kept._replace(
                    path=path, hosts=old.hosts | hosts, pack=old.pack or new.pack, also_at=also_at
                )
        return sorted(found.values(), key=self._order_of)

    def _order_of(self, found: Found) -> tuple[bool, int, list[str]]:
        parts = str(found.path).split(os.sep)
        return not self.is_in_project(found.path), len(parts), parts

    def _loaded_by(self, host: Host, *, only_here: bool) -> Iterator[tuple[str, Found]]:
        """Each thing with its real path. Where two places overlap, the first says what kind a file is.

        With `only_here`, it is what this host would load in the working folder. Without, it is what it could
        load anywhere in the project, in any of its homes, and on a file system that ignores case.
        """
        machine = host.as_it_sees(self.machine)
        more = list(host.more_instructions(machine))
        places = [*host.instructions, *(each for each in more if isinstance(each, str))]
        if only_here:
            places = host.in_use(places, machine)
        patterns = _project_patterns(places, machine.system)
        enabled = [plugin for plugin in self._plugins(host) if plugin.enabled]

        yield from self._all_under(machine.paths_at(host.built_in_skills), Kind.BUILT_IN)
        for folder in machine.projects():
            yield from self._all_under(self._matching(folder, patterns, only_here), Kind.INSTRUCTIONS)
        elsewhere = [place for place in places if not place.startswith("<project>")]
        yield from self._all_under(machine.paths_at(elsewhere), Kind.INSTRUCTIONS)
        named = [each for each in more if isinstance(each, Path) and os.path.lexists(each)]
        yield from self._all_under(named, Kind.INSTRUCTIONS)
        for plugin in enabled:
            yield from self._all_under(plugins.instruction_paths(plugin, machine), Kind.INSTRUCTIONS, plugin)
        if not only_here:
            yield from self._below(self.root, patterns, only_here)
        elif host.reads_subfolders:
            yield from self._below(machine.cwd, patterns, only_here)
        for path in host.memory(machine):
            yield from self._memory_in(path)
        for script in host.scripts(machine):
            if self.is_in_project(script) and is_script(script):
                yield os.path.realpath(script), Found(script, kind=Kind.SCRIPT)
        for found in self._settings_of(host, machine, only_here):
            yield os.path.realpath(found.path), found
            for script in self._scripts_of(found):
                yield os.path.realpath(script), Found(script, kind=Kind.SCRIPT, plugin=found.plugin)

    def _all_under(
        self, tops: Iterable[Path], kind: Kind, plugin: Plugin | None = None
    ) -> Iterator[tuple[str, Found]]:
        for top in tops:
            for each in self._expanded(top):
                pack = self._pack_of(each, top) if each.is_skill and not plugin else ""
                yield each.real, Found(Path(each.path), kind=kind, plugin=plugin, pack=pack)

    def _pack_of(self, skill: _Path, skills: Path) -> str:
        pack = self._packs(skills).get(os.path.basename(skill.path), "")
        folder, name = os.path.split(skill.real)
        if pack and self.repository_of(Path(folder)) and name in self._tracked_names(folder):
            return ""
        return pack

    def _packs_for(self, skills: Path) -> dict[str, str]:
        """`skills` is a folder such as .claude/skills."""
        installed_in = skills.parent.parent
        # The `skills` command takes whichever folder it is run in for a project, even the home.
        of_that_folder = packs.packs_of_project(installed_in)
        # The user's record is only for the user's skills, and not for those of the project or of a folder
        # above it. The project may be ~/.claude itself, whose skills are still the user's.
        is_projects = self.is_in_project(skills) and is_under(installed_in, self.root)
        is_above_the_project = is_under(self.root, installed_in) and not self._is_users(skills)
        if is_projects or is_above_the_project:
            return of_that_folder
        return of_that_folder | packs.packs_of_user(self.machine)

    def _matching(self, folder: Path, patterns: dict[str, list[str]], only_here: bool) -> Iterator[Path]:
        """What is at a project's places in one of its folders."""
        names = {name.lower() for name in self._names_in(folder)}
        for first_name, with_that_name in patterns.items():
            if first_name not in names and "*" not in first_name:
                continue
            for pattern in with_that_name:
                # On macOS and Windows, hosts load `Claude.md` for `CLAUDE.md`, so names match in any case.
                # With `only_here`, such a name counts only if this file system ignores case too.
                if not only_here or "*" in pattern or os.path.lexists(folder / pattern):
                    yield from matching(folder, pattern, self._names_in)

    def _below(
        self, top: Path, patterns: dict[str, list[str]], only_here: bool
    ) -> Iterator[tuple[str, Found]]:
        """What a host loads from the subfolders of a project, as its model comes to them."""
        # The home is no project, and searching all of it would take minutes.
        if self._holds_the_home:
            return
        in_hidden_folders = []
        # The names of all hosts are looked for, so that one search serves them all.
        for folder in self._subfolders(_names_in_projects().union(patterns), top):
            paths = list(self._matching(Path(folder), patterns, only_here))
            parts = Path(folder).relative_to(top).parts
            packages = [index for index, name in enumerate(parts) if name in PACKAGE_FOLDERS]
            if packages:
                outermost_package_folder = top.joinpath(*parts[: packages[0] + 1])
                yield from self._unless_tracked(paths, outermost_package_folder, Kind.DEPENDENCY)
            elif any(name.startswith(".") for name in parts):
                # Many a skill comes with an AGENTS.md, which is approved as a part of it.
                in_hidden_folders += [_skill_around(path, top) or path for path in paths]
            else:
                yield from self._all_under(paths, Kind.INSTRUCTIONS)
        # A hidden folder may be the authors', as .github is, or a tool's, as .cache and .worktrees are.
        # Git is slow, so it is not asked about those that need approval in any case.
        at_the_top = self._matching(top, patterns, only_here)
        known = {each.real for path in at_the_top for each in self._expanded(path)}
        in_hidden_folders = [path for path in in_hidden_folders if os.path.realpath(path) not in known]
        of_tools = self._ignored_or_in_a_worktree(in_hidden_folders)
        for path in in_hidden_folders:
            yield from self._all_under([path], Kind.DEPENDENCY if path in of_tools else Kind.INSTRUCTIONS)

    def _ignored_or_in_a_worktree(self, paths: list[Path]) -> set[Path]:
        own_top = git.top_of(self.root)
        in_a_worktree = set()
        for path in paths:
            top = git.top_of(path.parent)
            if top and top != own_top and git.main_checkout(top) != top:
                in_a_worktree.add(path)
        try:
            return in_a_worktree | git.ignored(self.root, set(paths) - in_a_worktree)
        except Problem:
            return in_a_worktree

    def _memory_in(self, path: Path) -> Iterator[tuple[str, Found]]:
        # A person's repository of dotfiles may track their own memory.
        if not self.is_in_project(path):
            return self._all_under([path], Kind.MEMORY)
        return self._unless_tracked([path], path if os.path.isdir(path) else path.parent, Kind.MEMORY)

    def _unless_tracked(self, paths: list[Path], folder: Path, kind: Kind) -> Iterator[tuple[str, Found]]:
        """What Git tracks in `folder` comes with a pull, so it needs approval. The rest is of this kind."""
        for real, found in self._all_under(paths, kind):
            if self._tracked(Path(os.path.realpath(folder))) and self._tracked(Path(real)):
                found = found._replace(kind=Kind.INSTRUCTIONS)
            yield real, found

    # Settings

    def _settings_of(self, host: Host, machine: Machine, only_here: bool) -> Iterator[Found]:
        for files in (*host.settings_files, _project_configs(host)):
            places = host.in_use(files.places, machine) if only_here else files.places
            for place in places:
                for path in machine.files_at([place]):
                    if not place.startswith(PROJECT_FOLDERS):
                        yield Found(path, kind=Kind.OWN_SETTINGS, settings_files=files)
                    elif not self._is_users_settings(path, place):
                        yield Found(path, kind=Kind.SETTINGS, settings_files=files)
        for path in filter(self.is_in_project, host.more_settings(machine)):
            yield Found(path, kind=Kind.SETTINGS)
        for plugin in self._plugins(host):
            if plugin.enabled and not plugin.is_ours:
                for path in plugins.settings_paths(plugin, machine):
                    yield Found(path, kind=Kind.SETTINGS, plugin=plugin, settings_files=plugins.MANIFESTS)

    def _is_users_settings(self, path: Path, place: str) -> bool:
        """In the home, a project's place such as .claude/settings.json is the user's, and has our hook."""
        within_project = place.partition("/")[2]
        return "/" in within_project and path in matching(self._home, within_project)

    def settings_in(self, found: Found) -> object:
        """The parsed settings. Of a marketplace's file, only the plugin's own entry. Raises `Unreadable`."""
        return at(self._read_settings(found.path), _route_in_marketplace(found))

    def _scripts_of(self, found: Found) -> Iterable[Path]:
        if found.kind is not Kind.SETTINGS:
            return ()
        tops = [found.plugin.root] if found.plugin else self.machine.projects()
        try:
            return list(scripts_of(self.settings_in(found), found.path, tops))
        except Unreadable:
            return ()  # That is reported when the file is read.

    # Paths that a person or a lock names

    def at(self, path: Path) -> Found:
        """What this path is to hosts. One that is no host's settings is an instruction file or a skill."""
        if path.suffix in _SETTINGS_SUFFIXES and path in self._settings_by_path:
            return self._settings_by_path[path]
        return Found(path)

    @functools.cached_property
    def _settings_by_path(self) -> dict[Path, Found]:
        by_path: dict[Path, Found] = {}
        for host in HOSTS:
            for found in self._settings_of(host, host.as_it_sees(self.machine), only_here=False):
                by_path.setdefault(found.path, found)
        return by_path

    def named(self, path: Path) -> list[Path]:
        """What a path stands for: the skill that it is or is in, the files under a folder, or itself."""
        path = Path(os.path.abspath(self.machine.cwd / path))
        if not os.path.lexists(path):
            return [path]
        if path.name == SKILL:
            return [path.parent]
        skill = _skill_around(path, self.root if self.is_in_project(path) else path.parent)
        if skill:
            return [skill]
        by_target: dict[str, str] = {}
        for each in self._expand(path, skips_packages=True):
            if each.real not in by_target or each.real == each.path:
                by_target[each.real] = each.path
        return list(map(Path, by_target.values()))

    # Searching a folder

    def _expand(self, top: Path, *, skips_packages: bool = False) -> list[_Path]:
        """The skills and the documents under a folder, or else the file itself.

        `skips_packages` is for a folder that a person names. It leaves out packages where no host looks.
        """
        real = os.path.realpath(top)
        if not os.path.isdir(top):
            return [_Path(str(top), real)]
        search = _Search(self, skips_packages)
        if not skips_packages and top.name.lower() in _DOCUMENT_FOLDERS:
            return list(search.under(str(top), real, _Wanted.DOCUMENTS))
        return list(search.under(str(top), real, _wanted_in(str(top), _Wanted.BOTH)))


class _Wanted(Enum):
    BOTH = "skills and documents"
    SKILLS = "skills"
    DOCUMENTS = "documents"


class _Search:
    def __init__(self, places: Places, skips_packages: bool) -> None:
        self._places, self._skips_packages = places, skips_packages
        self._seen: set[str] = set()

    def under(self, folder: str, real: str, wanted: _Wanted) -> Iterator[_Path]:
        """A folder that cannot be searched is given itself, so that it is reported and not passed over."""
        if wanted is not _Wanted.DOCUMENTS and is_skill(folder):
            yield _Path(folder, real, is_skill=True)
            return
        if real in self._seen:
            return
        self._seen.add(real)
        entries = entries_in(folder)
        if entries is None or not is_under(real, self._places.boundary_of(Path(folder))):
            yield _Path(folder, real)
            return
        # Links come last, so that a folder is reached by its own name if it can be.
        for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
            target = os.path.realpath(entry.path) if entry.is_symlink() else os.path.join(real, entry.name)
            # The first test needs no look at the disk. The second follows a link.
            is_folder = entry.is_dir(follow_symlinks=False) or os.path.isdir(entry.path)
            if not is_folder:
                if wanted is not _Wanted.SKILLS and _holds_instructions(entry.path):
                    yield _Path(entry.path, target)
            elif entry.name not in (".git", *PACKAGE_FOLDERS) or wanted is _Wanted.DOCUMENTS:
                yield from self.under(entry.path, target, _wanted_in(entry.path, wanted))
            elif not self._skips_packages or _IN_A_HOSTS_SKILLS.search(Path(entry.path).as_posix()):
                # It is .git or a folder of packages. A host may take a skill from there, but no README.
                yield from self.under(entry.path, target, _Wanted.SKILLS)


def _tracked_names(folder: str) -> set[str]:
    try:
        return git.tracked_names(Path(folder))
    except git.GitCannotSay:
        return set()  # Then a pack's skills are asked about, which is the safe mistake.


def _wanted_in(folder: str, so_far: _Wanted) -> _Wanted:
    """A search from further up treats a folder such as .claude/rules as its host does."""
    parent, name = os.path.split(folder)
    if name.lower() in _DOCUMENT_FOLDERS and os.path.basename(parent).startswith("."):
        return _Wanted.DOCUMENTS
    return so_far


def _project_configs(host: Host) -> SettingsFiles:
    """A project's configs of servers, apart from agents' files and those that the host lists as settings."""
    places = [place for format in host.formats for place in format.places] + list(host.also_runs)
    listed = {place for files in host.settings_files for place in files.places}
    places = [place for place in places if place.startswith(PROJECT_FOLDERS) and place not in listed]
    return SettingsFiles(tuple(place for place in places if place.endswith(_SETTINGS_SUFFIXES)))


def _part_of(found: Found) -> object:
    """Which part of its file this stands for. One file may be loaded whole by a host, and be settings too."""
    if found.kind is Kind.SCRIPT:
        return "script"
    if found.kind not in (Kind.SETTINGS, Kind.OWN_SETTINGS):
        return "whole"
    # Through a link, one file may be the settings of two hosts, which take different keys for text.
    return found.kind, found.settings_files.text_keys, _route_in_marketplace(found)


def _route_in_marketplace(found: Found) -> Route:
    """Where a plugin's own entry is, if this is its marketplace's file. Otherwise the route is empty."""
    if found.plugin and found.plugin.listed and found.plugin.listed.file == found.path:
        return found.plugin.listed.route
    return ()


def _project_patterns(places: Iterable[str], system: str | None) -> dict[str, list[str]]:
    """The places in a project, filed under their first names so that each folder is quick to rule out."""
    patterns = defaultdict(list)
    for base, rest in on_system(system, places):
        if base == "<project>":
            patterns[rest.partition("/")[0].lower()].append(rest)
    return patterns


@functools.cache
def _names_in_projects() -> frozenset[str]:
    places = [place for host in HOSTS for place in host.instructions]
    return frozenset(_project_patterns(places, system=None))


def _skill_around(path: Path, top: Path) -> Path | None:
    """The outermost skill, at or below `top`, that holds this path."""
    folders = [folder for folder in reversed(path.parents) if is_under(folder, top)]
    return next(filter(is_skill, folders), None)


def is_skill(folder: Path | str) -> bool:
    """Whether this is the folder of a skill. On macOS and Windows, `skill.md` makes it one too."""
    if os.path.lexists(os.path.join(folder, SKILL)):
        return True
    return any(name.lower() == SKILL.lower() for name in names_in(Path(folder)))


def _holds_instructions(path: str) -> bool:
    if path.endswith(".toml"):  # Gemini CLI's commands, and Codex's agents.
        return not {"commands", "agents"}.isdisjoint(path.split(os.sep))
    return is_document(os.path.basename(path))

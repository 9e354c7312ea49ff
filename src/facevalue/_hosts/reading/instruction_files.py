"""Which skills and instruction files hosts load here, and the names that those get in a lock."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Format, Host, Plugin
from facevalue._hosts.known.plugins import instruction_paths
from facevalue._hosts.machine import NOT_SEARCHED, Machine, matching, names_in, on_system, table_in
from facevalue._protocol.kinds import is_document

SKILL = "SKILL.md"
Kind = Literal["own", "built-in", "memory"]


class Found(NamedTuple):
    """A file, or a skill's folder. The kinds but "own" change all the time, and are never pinned."""

    path: Path
    hosts: frozenset[Host]
    kind: Kind = "own"
    plugin: Plugin | None = None


class Places:
    """Finds and names the instruction files of one user and project. Every path that it gives is absolute."""

    def __init__(self, machine: Machine | None = None) -> None:
        self._machine = machine or Machine.current()
        self.root = self._machine.projects()[-1]
        self._home = Path(os.path.abspath(self._machine.home))
        self._names_in = functools.cache(names_in)
        self._plugins = functools.cache(lambda host: list(host.plugins(self._machine)))
        self._subfolders = functools.cache(self._walk)

    def is_in_project(self, path: Path) -> bool:
        """A host's folder in the home is the user's, even when the home is the working folder."""
        if self._home.is_relative_to(self.root) and self._is_users(path):
            return False
        return path.is_relative_to(self.root)

    def name_of(self, path: Path) -> str:
        """A name that is the same on every machine, from every subfolder, and after a plugin's update."""
        if self.is_in_project(path):
            return path.relative_to(self.root).as_posix()
        for folder, version in self._versions.items():
            if path.is_relative_to(folder / version):
                path = folder / "*" / path.relative_to(folder / version)
        is_in_home = path.is_relative_to(self._home)
        return f"~/{path.relative_to(self._home).as_posix()}" if is_in_home else path.as_posix()

    def path_of(self, name: str) -> Path:
        """The path that a name stands for now. Nothing need be there."""
        path = Path(os.path.abspath(self._home / name[2:] if name.startswith("~/") else self.root / name))
        if "*" not in path.parts:
            return path
        at = path.parts.index("*")
        folder = Path(*path.parts[:at])
        return folder.joinpath(self._versions.get(folder, "*"), *path.parts[at + 1 :])

    @functools.cached_property
    def _versions(self) -> dict[Path, str]:
        """An update installs a plugin in a new folder, named after its version. This is the one in use."""
        plugins = sorted(
            (each for host in HOSTS for each in self._plugins(host)), key=lambda each: each.enabled
        )
        return {each.root.parent: each.root.name for each in plugins if each.is_versioned}

    def boundary_of(self, path: Path) -> Path:
        """How far its links and imports are followed. A project must not get a user's files into its lock."""
        if self.is_in_project(path):
            return Path(os.path.realpath(self.root))
        return Path(path.anchor if self._is_users(path) else os.path.realpath(path.parent))

    def found(self, host: Host | None = None) -> list[Found]:
        """What `host` would load in the working folder, or what any host would anywhere in this project.

        The project's own come first. A file that hosts share through links is given once.
        """
        under = functools.cache(
            lambda path: list(self._under(path, set())) if os.path.isdir(path) else [path]
        )
        real_path = functools.cache(os.path.realpath)
        found: dict[str, Found] = {}
        for each in [host] if host else HOSTS:
            for top, kind, plugin in self._sources(each, exactly=host is not None):
                for path in under(top):
                    real = real_path(path)
                    old = found.get(real) or Found(path, frozenset(), kind, plugin)
                    # It goes by its own name if that was found.
                    found[real] = old._replace(
                        path=path if real == str(path) else old.path, hosts=old.hosts | {each}
                    )
        return sorted(
            found.values(),
            key=lambda each: (not self.is_in_project(each.path), len(each.path.parts), each.path),
        )

    def text_in_config(self, path: Path) -> str | None:
        """What a host's config tells the model in its own words, or `None` if this is no such config."""
        if path.suffix not in (".toml", ".json", ".jsonc", ".yaml") or path not in self._configs:
            return None
        settings = self._configs[path].instructions_in(table_in(path))
        return "\n".join(f"{name}:\n{text}\n" for name, text in settings)

    @functools.cached_property
    def _configs(self) -> dict[Path, Format]:
        formats = (format for host in HOSTS for format in host.formats if format.instructions)
        return {path: format for format in formats for path in self._machine.files_at(format.all_places)}

    def named(self, path: Path) -> list[Path]:
        """What a path stands for: the skill that it is or is in, the files under a folder, or itself."""
        path = Path(os.path.abspath(self._machine.cwd / path))
        within = path.parents if path.name != SKILL else ()
        top = self.root if self.is_in_project(path) else path.parent
        skills = [folder for folder in within if folder.is_relative_to(top) and is_skill(folder)]
        if os.path.lexists(path) and (skills or path.name == SKILL):
            return [skills[-1] if skills else path.parent]
        return _distinct(self._under(path, set())) if os.path.isdir(path) else [path]

    def _sources(self, host: Host, *, exactly: bool) -> Iterator[tuple[Path, Kind, Plugin | None]]:
        """The host's files and folders. Where two overlap, the first says what kind a file is."""
        machine = self._machine
        yield from ((path, "built-in", None) for path in machine.paths_at(host.built_in_skills))
        more = list(host.more_instructions(machine))
        places = [*host.instructions, *(each for each in more if isinstance(each, str))]
        places = host.in_use(places, machine) if exactly else places
        in_project = defaultdict(list)
        for base, rest in on_system(machine.system, places):
            if base == "<project>":
                in_project[rest.partition("/")[0].lower()].append(rest)
        configs = [place for format in host.formats if format.instructions for place in format.all_places]
        paths = [
            *self._in_project(in_project, host, exactly=exactly),
            *machine.paths_at(place for place in places if not place.startswith("<project>")),
            *(each for each in more if isinstance(each, Path) and os.path.lexists(each)),
            *filter(
                self.text_in_config, machine.files_at(host.in_use(configs, machine) if exactly else configs)
            ),
        ]
        yield from ((path, "own", None) for path in paths)
        for plugin in (plugin for plugin in self._plugins(host) if plugin.enabled):
            yield from ((path, "own", plugin) for path in instruction_paths(plugin, machine))
        # Last, so that no setting can make a pinned file into a memory.
        yield from ((path, "memory", None) for path in host.memory(machine))

    def _in_project(self, patterns: dict[str, list[str]], host: Host, *, exactly: bool) -> Iterator[Path]:
        """`patterns` are filed under their first names, so that a large project costs little for each."""
        folders = {
            folder: {name.lower() for name in self._names_in(folder)} for folder in self._machine.projects()
        }
        wild = [pattern for first in patterns if "*" in first for pattern in patterns[first]]
        nearest = set(folders)
        if host.reads_subfolders or not exactly:
            folders |= self._subfolders(self._machine.cwd if exactly else self.root)
        for folder, names in folders.items():
            here = [pattern for first in names.intersection(patterns) for pattern in patterns[first]]
            for pattern in here + (wild if folder in nearest else []):
                # On macOS and Windows, hosts load `Claude.md` too. For one host, this file system decides.
                if not exactly or "*" in pattern or os.path.lexists(folder / pattern):
                    yield from matching(folder, pattern, self._names_in)

    def _walk(self, top: Path) -> dict[Path, set[str]]:
        """Each folder of the project from `top` down, with the names in it in lower case."""
        # The home is no project, and searching all of it would take minutes.
        if self._home.is_relative_to(self.root):
            return {}
        listed = {}
        for parent, folders, files in os.walk(top):
            listed[Path(parent)] = set(map(str.lower, folders + files))
            folders[:] = [name for name in folders if name[0] != "." and name not in NOT_SEARCHED]
        return listed

    def _is_users(self, path: Path) -> bool:
        return path.is_relative_to(self._home) and path.relative_to(self._home).as_posix().startswith(".")

    def _under(self, folder: Path, seen: set[str]) -> Iterator[Path]:
        """A folder that cannot be searched is given itself, so that it is reported and not passed over."""
        real = os.path.realpath(folder)
        if real in seen:
            return
        seen.add(real)
        if is_skill(folder) or not Path(real).is_relative_to(self.boundary_of(folder)):
            yield folder
            return
        try:
            paths = sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path))
        except OSError:
            yield folder
            return
        for path in paths:
            if os.path.isdir(path):
                yield from () if path.name in NOT_SEARCHED else self._under(path, seen)
            elif _holds_instructions(path):
                yield path


def is_skill(folder: Path) -> bool:
    """Whether this is the folder of a skill. On macOS and Windows, `skill.md` makes it one too."""
    return os.path.lexists(folder / SKILL) or SKILL.lower() in map(str.lower, names_in(folder))


def _holds_instructions(path: Path) -> bool:
    if path.suffix == ".toml":  # Gemini CLI's commands, and Codex's agents.
        return not {"commands", "agents"}.isdisjoint(path.parts)
    return is_document(path.name)


def _distinct(paths: Iterable[Path]) -> list[Path]:
    by_target: dict[str, Path] = {}
    for path in paths:
        real = os.path.realpath(path)
        if real not in by_target or real == str(path):
            by_target[real] = path
    return list(by_target.values())

"""Where configs are: from a host's places to files, and from a file back to its host."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Format, Host, Plugin
from facevalue._hosts.known.plugins import as_read_in, server_files
from facevalue._hosts.machine import PROJECT_FOLDERS, Machine, matching, on_system, table_in
from facevalue._hosts.reading import shapes
from facevalue._hosts.reading.shapes import Fields
from facevalue._hosts.syntax import front_matter_has_servers, table_at
from facevalue._store.files import decode, read_file


@dataclass(frozen=True)
class Origin:
    """What a file's path says about it."""

    host: Host
    format: Format
    project: Path | None = None
    # An administrator or a plugin manager writes it, not the user.
    managed: bool = False
    # A marketplace's file may hold the servers of several plugins.
    plugins: tuple[Plugin, ...] = ()
    # It is a copy in a plugin cache, which its host does not run.
    unused: bool = False


def discover(machine: Machine | None = None, host: Host | None = None) -> list[Path]:
    """The configs of this user, system and project, or those that `host` runs. Plugins' come last."""
    machine = machine or Machine.current()
    hosts = [host] if host else HOSTS
    paths: list[Path] = []
    for each in hosts:
        places = [place for format in each.formats for place in format.all_places]
        if host:
            places = [*host.in_use(places, machine), *host.also_runs]
        paths += filter(_may_hold_servers, each.as_it_sees(machine).files_at(places))
    for each in hosts:
        paths += plugin_files(each, machine)
    found: dict[str, Path] = {}
    for path in paths:
        found.setdefault(os.path.realpath(path), path)
    return list(found.values())


def configs_in(projects: Iterable[Path], hosts: Iterable[Host], machine: Machine) -> list[Path]:
    """These hosts' configs at the top of each project."""
    places = [place for host in hosts for format in host.formats for place in format.places]
    patterns = [rest for base, rest in on_system(machine.system, places) if base in PROJECT_FOLDERS]
    paths: list[Path] = []
    for top in filter(Path.is_absolute, projects):
        for pattern in patterns:
            paths += matching(top, pattern)
    return [path for path in paths if os.path.isfile(path) and _may_hold_servers(path)]


def _may_hold_servers(path: Path) -> bool:
    try:
        return path.suffix != ".md" or front_matter_has_servers(decode(read_file(path)))
    except Unreadable:
        return True


@functools.lru_cache(maxsize=2 * len(HOSTS))
def plugin_files(host: Host, machine: Machine) -> dict[Path, list[Plugin]]:
    """The real path of each file from which the host takes plugins' servers, and those plugins."""
    found: dict[Path, list[Plugin]] = {}
    for installed in host.plugins(machine):
        for file, plugin in server_files(installed):
            found.setdefault(Path(os.path.realpath(file)), []).append(plugin)
    return found


def origin_of(path: Path, machine: Machine) -> Origin | None:
    """The host that keeps a config at this path, here or on a machine that the file was copied from."""
    path = Path(os.path.abspath(machine.cwd / path))
    return (
        _origin_of_a_users_file(path, machine)
        or _origin_of_a_plugins_file(path, machine)
        or _origin_by_the_end_of(path)
        or _origin_by_name(path.name)
    )


def _origin_of_a_users_file(path: Path, machine: Machine) -> Origin | None:
    """For a file at a place of this machine's user or administrator."""
    for place in _places(machine.system, path.name):
        if place.base in PROJECT_FOLDERS:
            continue
        folder = machine.folder(place.base)
        if folder and folder in _base_folders(path, place.rest):
            return place.origin
    return None


def _origin_of_a_plugins_file(path: Path, machine: Machine) -> Origin | None:
    real = Path(os.path.realpath(path))
    plugins = [plugin for host in HOSTS for plugin in plugin_files(host, machine).get(real, ())]
    if plugins:
        # A plugin that is installed from the working folder is also this project's own config.
        if path.parent in machine.projects():
            return None
        return Origin(plugins[0].host, plugins[0].format, managed=True, plugins=tuple(plugins))
    for host in HOSTS:
        for copy in host.copies(machine):
            if copy.root in path.parents:
                plugin = as_read_in(path, copy)
                return Origin(host, plugin.format, managed=True, plugins=(plugin,), unused=True)
    return None


def _origin_by_the_end_of(path: Path) -> Origin | None:
    """For a project's file, or else a copy of a user's file from any system."""
    projects_first = sorted(_places(None, path.name), key=lambda place: place.base not in PROJECT_FOLDERS)
    for place in projects_first:
        # A name such as config.toml says nothing when its folder comes from a variable.
        if place.base.startswith("$"):
            continue
        for start in _base_folders(path, place.rest):
            project = start if place.base in PROJECT_FOLDERS else None
            return Origin(place.origin.host, place.origin.format, project=project)
    return None


def _origin_by_name(name: str) -> Origin | None:
    for host in HOSTS:
        for format in host.formats:
            if name in format.file_names:
                return Origin(host, format)
    return None


class _Place(NamedTuple):
    origin: Origin
    # Its first folder, such as "~", and the pattern below that.
    base: str
    rest: str


@functools.cache
def _places(system: str | None, name: str) -> list[_Place]:
    """The places at which a file of this name could be."""
    found = []
    for host in HOSTS:
        for format in host.formats:
            for place in format.all_places:
                for base, rest in on_system(system, [place]):
                    # A place that is only a variable may name any file.
                    if not rest or fnmatchcase(name, rest.rpartition("/")[2]):
                        origin = Origin(host, format, managed=place in format.managed_places)
                        found.append(_Place(origin, base, rest))
    return found


def _base_folders(path: Path, pattern: str) -> Iterator[Path]:
    """The folders below which `path` matches the pattern. For /a/b/c.json and "b/*.json", that is /a."""
    before, _, last = pattern.rpartition("/")
    if not last:
        yield path
    elif last == "**":
        for folder in (path, *path.parents):
            yield from _base_folders(folder, before)
    elif path.name and fnmatchcase(path.name, last):
        yield from _base_folders(path.parent, before)


class _Layer(NamedTuple):
    content: Fields
    # Whether the file that is being read overrides it.
    is_below: bool


class Layers:
    """Some hosts merge the entries of one name across their configs. These are the configs beside `path`.

    One that cannot be read counts as empty here, since it is reported by itself.
    """

    def __init__(self, origin: Origin, path: Path, machine: Machine) -> None:
        self._host, self._format, self._machine = origin.host, origin.format, machine
        self._path = Path(os.path.abspath(machine.cwd / path))

    @functools.cached_property
    def _files(self) -> dict[Path, _Layer]:
        """The other layers, the lowest first."""
        machine = self._machine
        if not self._format.layered:
            return {}
        this = origin_of(self._path, machine)
        if this is None:  # A copy of a config has no other layers.
            return {}
        # A user's entry is merged with those of the user's other projects as well.
        others = configs_in(map(Path, self._host.known_projects(machine)), [self._host], machine)
        origins = {}
        for path in (*machine.files_at(self._format.all_places), *others):
            origin = origin_of(path, machine)
            if origin and os.path.realpath(path) != os.path.realpath(self._path):
                origins[path] = origin
        # The user's files come first, and then the projects' from the outermost inwards.
        ordered = sorted(origins, key=lambda path: len(path.parts) if origins[path].project else 0)
        return {path: _Layer(table_in(path), self._is_below(path, origins[path], this)) for path in ordered}

    def _is_below(self, path: Path, origin: Origin, this: Origin) -> bool:
        """Whether the layer at `path` always applies where this file does, and is overridden by it."""
        # A project's file lies below the files of that project and of the projects inside it.
        if origin.project:
            return this.project is not None and this.project.is_relative_to(origin.project)
        # A profile applies only when the person chooses it.
        if self._host.is_profile(path):
            return False
        # An administrator's file lies below all others, and a user's lies below projects and profiles.
        return this.project is not None or origin.managed or self._host.is_profile(self._path)

    def _others(self, name: str, *, only_below: bool = False) -> dict[Path, Fields]:
        """The entry of this name in each other layer that has one."""
        others = {}
        for path, layer in self._files.items():
            if only_below and not layer.is_below:
                continue
            for table in self._format.tables:
                if fields := table_at(layer.content, (*table, name)):
                    others[path] = fields
        return others

    def switched_on_elsewhere(self, name: str) -> bool:
        """Whether another file switches the entry of this name on."""
        return any(other.get("enabled") is True for other in self._others(name).values())

    def merged(self, name: str, fields: object) -> object:
        """The entry as its host sees it where this file applies."""
        others = self._others(name)
        if not isinstance(fields, dict) or not others:
            return fields
        merged = _merge([*self._others(name, only_below=True).values(), fields])
        if shapes.has_address(merged, self._format):
            return merged
        # A partial entry may also be completed from above.
        return _merge([*others.values(), merged])

    def clash(self, name: str, fields: Fields) -> Path | None:
        """Another file whose entry of this name would no longer fit this one, once either is wrapped."""
        format = self._format
        if not format.only_with_a_url:
            return None
        of_a_command = {format.command, format.args}
        for path, other in self._others(name).items():
            if other.keys() & format.only_with_a_url:
                return path
            # One file's command must not be merged with the other's arguments.
            replaces_whole = of_a_command <= fields.keys() and of_a_command <= other.keys()
            if other.keys() & of_a_command and not replaces_whole:
                return path
        return None


def _merge(layers: list[Fields]) -> Fields:
    merged: Fields = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, dict) and isinstance(merged.get(key), dict):
                merged[key] = merged[key] | value
            else:
                merged[key] = value
    return merged

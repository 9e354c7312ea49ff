"""Entries that a host merges from several files, as Codex does with those of one name."""

import os
from functools import cached_property
from pathlib import Path

from facevalue._configs import shapes
from facevalue._configs.discovery import Machine, origin_of
from facevalue._configs.hosts import Host
from facevalue._configs.settings import table_at, table_in
from facevalue._configs.shapes import Fields

# Codex refuses its whole config if one of these ends up in an entry that has a command.
ONLY_WITH_A_URL = frozenset(
    [
        *("url", "http_headers", "env_http_headers", "http_headers_helper"),
        *("bearer_token_env_var", "auth", "oauth", "oauth_resource"),
    ]
)


class Layers:
    """The other files of the host that reads `path`. One that is unreadable is reported by itself."""

    def __init__(self, host: Host, path: Path, machine: Machine) -> None:
        self._host, self._path, self._machine = host, Path(os.path.abspath(machine.cwd / path)), machine

    @cached_property
    def _files(self) -> dict[Path, Fields]:
        """Each other layer's content, the lowest first. A copy of a config has no other layers."""
        host, machine = self._host, self._machine
        if not host.layered or not origin_of(self._path, machine):
            return {}
        *own, in_project = host.places
        files = {path: table_in(path) for path in machine.files_at(own)}
        # The user's file names the projects that it trusts, and its entries are merged with theirs as well.
        trusted = [
            Path(project) for content in files.values() for project in table_at(content, ("projects",))
        ]
        for project in sorted({*machine.projects(), *trusted}, key=lambda folder: len(folder.parts)):
            path = project / in_project.partition("/")[2]
            files.setdefault(path, table_in(path))
        return {path: content for path, content in files.items() if content}

    def _others(self, name: str) -> dict[Path, Fields]:
        entries = {
            path: table_at(content, (*self._host.tables[0], name)) for path, content in self._files.items()
        }
        this = os.path.realpath(self._path)
        return {path: fields for path, fields in entries.items() if fields and os.path.realpath(path) != this}

    def _is_below(self, path: Path) -> bool:
        this, other = (origin_of(file, self._machine) for file in (self._path, path))
        if not (this and other):
            return False
        if other.project:
            return this.project is not None and this.project.is_relative_to(other.project)
        # A profile applies only when it is chosen, so it is below nothing.
        is_base = path.name == "config.toml"
        return is_base and (other.managed or this.project is not None or self._path.name != path.name)

    def merged(self, name: str, fields: object) -> object:
        """The entry as its host sees it where this file applies."""
        if not isinstance(fields, dict) or not (others := self._others(name)):
            return fields
        merged = _merge([*(other for path, other in others.items() if self._is_below(path)), fields])
        # A partial entry may also be completed from above.
        return merged if shapes.has_address(merged, self._host) else _merge([*others.values(), merged])

    def clash(self, name: str, fields: Fields) -> Path | None:
        """Another file whose entry of this name would no longer fit this one, once either is wrapped."""
        host = self._host
        of_a_command = {host.command, host.args}
        for path, other in self._others(name).items():
            replaces_whole = all(of_a_command <= entry.keys() for entry in (fields, other))
            if other.keys() & ONLY_WITH_A_URL or (other.keys() & of_a_command and not replaces_whole):
                return path
        return None


def _merge(layers: list[Fields]) -> Fields:
    merged: Fields = {}
    for layer in layers:
        for key, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if both_tables else value
    return merged

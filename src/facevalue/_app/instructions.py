"""Skills and instruction files on disk, as snapshots: one for each skill, and one for each other file."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from facevalue._configs.instructions import Places
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.kinds import Files
from facevalue._sources.instructions import read_instructions


def instruction_snapshots(
    paths: Sequence[str] = (), servers: Mapping[str, Approval] | None = None
) -> list[Snapshot]:
    """The files at these paths, or with none, all that this user's hosts load in this project.

    What `servers` pins there is included, so that a skill that was deleted is reported too.
    """
    places = Places()
    snapshots: dict[str, Snapshot] = {}
    found = [] if paths else places.loaded()
    for path in paths:
        found += (named := places.named(Path(path)))
        if not named:
            snapshots[path] = Snapshot(path, reason="it is a folder with no skill or Markdown file in it")
    for each in dict.fromkeys(found):
        snapshot = _read(each, places)
        snapshots.setdefault(snapshot.name, snapshot)
    for name in pinned_in(servers or {}):
        pinned = places.path_of(name)
        if paths and not any(pinned.is_relative_to(os.path.abspath(path)) for path in paths):
            continue
        # A lock may come with a pull request, so it cannot have a file outside the project shown.
        if not os.path.lexists(pinned) or (name not in snapshots and places.is_in_project(pinned)):
            snapshots[name] = _read_again(name, places)
    return list(snapshots.values())


def pinned_in(servers: Mapping[str, Approval]) -> list[str]:
    """The names in a lock that are skills or instruction files, and not servers."""
    return [name for name, approval in servers.items() if any(kind == "file" for kind, _ in approval.forms)]


def changed_files(servers: Mapping[str, Approval]) -> list[str]:
    """The pinned skills and files that are no longer as they were approved. The names are not escaped.

    It reads only what is pinned and runs no rule, so it is quick enough for a hook.
    """
    places = Places()
    changed = []
    for name in pinned_in(servers):
        snapshot, approval = _read_again(name, places), servers[name]
        is_whole = not snapshot.reason and {item.key for item in snapshot.items} == set(approval.forms)
        if not (is_whole and all(map(approval.covers, snapshot.items))):
            changed.append(name)
    return changed


def is_personal(name: str) -> bool:
    """Whether a snapshot's name is that of a user's own file, as against one of the project's."""
    return name.startswith("~/") or os.path.isabs(name)


def _read(path: Path, places: Places) -> Snapshot:
    return read_instructions(path, places.boundary_of(path), places.name_of)


def _read_again(name: str, places: Places) -> Snapshot:
    path = places.path_of(name)
    snapshot = _read(path, places) if os.path.lexists(path) else Snapshot(name, [Files(files=[])])
    snapshot.name = name
    return snapshot

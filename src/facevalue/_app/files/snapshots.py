"""Skills and instruction files as `scan`, `review` and a lock see them.

A lock has one entry for each skill, and one for each other file, named by its path from the top of the
project. What Git would not commit is *private*: it lies outside the project, or Git ignores it. It is named
from `~` or from the root of the disk, and stays out of any lock that could be committed.
"""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from facevalue._app.files.read import read_found
from facevalue._app.migration import upgraded_files
from facevalue._hosts.machine import is_under
from facevalue._hosts.reading.instruction_files import Places
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import Item
from facevalue._sources.disk import Content
from facevalue._store import git
from facevalue._store.approved_files import pinned_in
from facevalue._store.lock import LockPath, read_lock


def instruction_snapshots(
    paths: Sequence[str] = (), servers: Mapping[str, Approval] | None = None
) -> list[Snapshot]:
    """The files at these paths, or with none, all that this user's hosts load in this project.

    What `servers` pins there is included, so that a skill that was deleted is reported too.
    """
    places = Places()
    snapshots: dict[str, Snapshot] = {}
    pinned = {name: places.path_of(name) for name in pinned_in(servers or {})}
    if paths:
        tops = [os.path.abspath(path) for path in paths]
        pinned = {name: place for name, place in pinned.items() if any(map(place.is_relative_to, tops))}

    found = [] if paths else places.found()
    for path in paths:
        if not os.path.lexists(path) and Path(os.path.abspath(path)) in pinned.values():
            continue  # It is no mistyped path, and is reported below as removed.
        named = places.named(Path(path))
        found += map(places.at, named)
        if not named:
            snapshots[path] = Snapshot(path, reason="it is a folder with no skill or Markdown file in it")
    # A lock may come with a pull request, so it cannot have a file outside the project shown.
    pinned_here = {name: place for name, place in pinned.items() if _is_in_project(place, places)}
    found += [places.at(place) for place in pinned_here.values() if os.path.lexists(place)]

    contents = []
    for content, _, needs_approval in read_found(found, places):
        # What needs no approval is not pinned, so beside a lock it counts only if it fails.
        if servers is None or needs_approval or content.problem or has_an_error(_as_items(content)):
            contents.append(content)
    private = _private_among(contents, places)
    for content in contents:
        for files, name_of in _public_and_private(content, private, places):
            snapshots.setdefault(content.name(name_of), snapshot_of(content, files, name_of))
    for name, place in pinned.items():
        if name in pinned_here or not os.path.lexists(place):
            snapshots.setdefault(name, FileSnapshot(name))
    return list(snapshots.values())


def _as_items(content: Content) -> list[Item]:
    return [Item("file", path.name, {"path": path.name, **value}) for path, value in content.files.items()]


def has_an_error(files: Sequence[Item]) -> bool:
    return bool(files) and judge(files, relisted=set(files)).findings.failed


def _is_in_project(path: Path, places: Places) -> bool:
    real = Path(os.path.realpath(path))
    return places.is_in_project(path) and real.is_relative_to(os.path.realpath(places.root))


def _private_among(contents: Iterable[Content], places: Places) -> set[Path]:
    """The paths whose content Git would not commit with this project.

    Where Git cannot say, all of the project counts as public, so a check holds more to the lock and not less.
    `approve` asks Git first, and stops.
    """
    private: set[Path] = set()
    # For each path in the project, the path that it leads to. Git may ignore either.
    targets: dict[Path, Path] = {}
    top, real_folder = os.path.realpath(places.root), functools.cache(os.path.realpath)
    for path in {file for content in contents for file in (content.path, *content.files)}:
        if not places.is_in_project(path):
            private.add(path)
            continue
        folder, name = os.path.split(path)
        real = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)
        if not is_under(real, top):
            private.add(path)
        elif real == str(path):
            targets[path] = path
        else:
            targets[path] = places.root / os.path.relpath(real, top)
    try:
        ignored = git.ignored(places.root, {*targets, *targets.values()} - {places.root})
    except git.GitCannotSay:
        return private
    return private | {path for path, target in targets.items() if path in ignored or target in ignored}


def _private_name(path: Path, places: Places) -> str:
    """A name that does not depend on the project."""
    name = places.name_of(path)
    if is_private_name(name):
        return name
    home = places.path_of("~/")
    if path.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    return path.as_posix()


def is_private_name(name: str) -> bool:
    has_a_drive_letter = name[1:3] == ":/"
    return name.startswith(("~/", "/")) or has_a_drive_letter


def _public_and_private(
    content: Content, private: set[Path], places: Places
) -> Iterator[tuple[list[Path], Callable[[Path], str]]]:
    """Its files, and how they are named. A committed skill may also have files that stay private."""
    private_name = partial(_private_name, places=places)
    if not content.files:
        # It is reported all the same, since it may say why nothing of it could be read.
        name_of = private_name if content.path in private else places.name_of
        yield [], name_of
    public_files = [path for path in content.files if path not in private]
    if public_files:
        yield public_files, places.name_of
    private_files = [path for path in content.files if path in private]
    if private_files:
        yield private_files, private_name


def snapshot_of(content: Content, files: Iterable[Path], name_of: Callable[[Path], str]) -> FileSnapshot:
    """These files of a skill, or this lone file, with secrets masked."""
    from facevalue._secrets.files import masked_file

    paths = {name_of(path): path for path in files}
    return FileSnapshot(
        content.name(name_of),
        forms=[masked_file({"path": name, **content.files[path]}) for name, path in paths.items()],
        reason=content.problem,
        file=_to_open(content.path),
        paths={name: _to_open(path) for name, path in paths.items()},
    )


def _to_open(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(os.getcwd()) else str(path)


def could_be_committed(lock: LockPath) -> bool:
    """Whether a lock lies in a repository, or in the folder of this project, and Git does not ignore it.

    Raises `GitCannotSay`.
    """
    path = Path(os.path.realpath(lock))
    root = git.top_of(path.parent) or Path(os.path.realpath(Places().root))
    return path.is_relative_to(root) and not git.ignored(root, {path} - {root})


def require_git() -> None:
    """Raise `GitCannotSay` unless Git can tell which of this project's files are private."""
    root = Places().root
    git.ignored(root, [root / "AGENTS.md"])


def approvals_for(lock: LockPath, *, missing_ok: bool = False) -> dict[str, Approval]:
    """What a lock holds, with its files as this release names and masks them."""
    return upgraded_files(read_lock(lock, missing_ok=missing_ok))


def changed_files(servers: Mapping[str, Approval]) -> list[str]:
    """The pinned skills and files that are no longer as they were approved. The names are not escaped."""
    places, servers = Places(), upgraded_files(servers)
    paths = [str(places.path_of(name)) for name in pinned_in(servers)]
    now = {snapshot.name: snapshot for snapshot in instruction_snapshots(paths, servers)}
    return [name for name in pinned_in(servers) if not _is_as_pinned(now.get(name), servers[name])]


def _is_as_pinned(snapshot: Snapshot | None, approval: Approval) -> bool:
    if snapshot is None or snapshot.reason:
        return False
    has_every_file = {item.key for item in snapshot.items} == set(approval.forms)
    return has_every_file and all(map(approval.covers, snapshot.items))

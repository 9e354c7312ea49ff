"""Skills and instruction files: reading them, and which lock holds each.

A lock has one entry for each skill, and one for each other file. An entry's name says where it belongs.
A path from the top of the project may be committed. One from `~` or from the root of the disk is
*personal*, and belongs in the person's own lock: it lies outside the project, or Git ignores it.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._hosts.reading.instruction_files import Places
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import Item
from facevalue._sources.disk import Source, is_left_behind, read_source
from facevalue._store import git
from facevalue._store.lock import LockPath, editing, read_lock
from facevalue._store.personal import user_lock as user_lock


def instruction_snapshots(
    paths: Sequence[str] = (), servers: Mapping[str, Approval] | None = None
) -> list[Snapshot]:
    """The files at these paths, or with none, all that this user's hosts load in this project.

    What `servers` pins there is included, so that a skill that was deleted is reported too.
    """
    places = Places()
    snapshots: dict[str, Snapshot] = {}
    kinds = {} if paths else {each.path: each.kind for each in places.found()}
    found = list(kinds)
    pinned = {name: places.path_of(name) for name in pinned_in(regrouped(servers or {}))}
    pinned = {
        name: place
        for name, place in pinned.items()
        if not paths or any(place.is_relative_to(os.path.abspath(path)) for path in paths)
    }
    for path in paths:
        if not os.path.lexists(path) and Path(os.path.abspath(path)) in pinned.values():
            continue  # It is no mistyped path, and is reported below as removed.
        found += (named := places.named(Path(path)))
        if not named:
            snapshots[path] = Snapshot(path, reason="it is a folder with no skill or Markdown file in it")
    # A lock may come with a pull request, so it cannot have a file outside the project shown.
    found += [place for place in pinned.values() if is_in_project(place, places) and os.path.lexists(place)]
    sources = [
        source
        for source, origin in read_sources(found, places)
        # Built-in skills and a model's memory are not pinned, so beside a lock they count only if they fail.
        if servers is None
        or kinds.get(origin, "own") == "own"
        or source.problem
        or has_an_error(_as_items(source))
    ]
    private = private_among(sources, places)
    for source in sources:
        for files, name_of in split_by_lock(source, private, places):
            snapshots.setdefault(source.name(name_of), snapshot_of(source, files, name_of))
    for name, place in pinned.items():
        if not os.path.lexists(place):
            snapshots[name] = FileSnapshot(name)
    return list(snapshots.values())


def _as_items(source: Source) -> list[Item]:
    return [Item("file", path.name, {"path": path.name, **value}) for path, value in source.files.items()]


def has_an_error(files: Sequence[Item]) -> bool:
    return bool(files) and judge(files, relisted=set(files)).findings.failed


def read_sources(paths: Iterable[Path], places: Places) -> Iterator[tuple[Source, Path]]:
    """Each of these, and then each file that they import, with the one of `paths` that brought it in."""
    wanted = {path: path for path in paths}
    queue = list(wanted)
    seen = set(map(os.path.realpath, queue))
    checkout = git.main_checkout(places.root)
    for path in queue:  # The list grows as imports bring in others.
        if (text := places.text_in_config(path)) is not None:
            source = Source(path, False, {path: {"text": text}}, [], None)
        else:
            source = read_source(path, places.boundary_of(path), places.name_of)
        for imported in source.imports:
            if os.path.realpath(imported) not in seen:
                seen.add(os.path.realpath(imported))
                wanted[imported] = wanted[path]
                queue.append(imported)
        # A host that starts in a worktree may load the main checkout's copy of a file as well.
        if checkout != places.root and path.is_relative_to(checkout) and not path.is_relative_to(places.root):
            twin = places.root / path.relative_to(checkout)
            if twin in wanted and _content(source) == _content(
                read_source(twin, places.root, places.name_of)
            ):
                continue
        yield source, wanted[path]


def _content(source: Source) -> dict[Path, Any]:
    return {path.relative_to(source.path): value for path, value in source.files.items()}


def is_in_project(path: Path, places: Places) -> bool:
    real = Path(os.path.realpath(path))
    return places.is_in_project(path) and real.is_relative_to(os.path.realpath(places.root))


def private_among(sources: Iterable[Source], places: Places) -> set[Path]:
    return _private([file for source in sources for file in (source.path, *source.files)], places)


def _private(paths: Collection[Path], places: Places) -> set[Path]:
    """The paths whose content Git would not commit with this project."""
    top = os.path.realpath(places.root)
    targets = {
        path: places.root / Path(os.path.realpath(path)).relative_to(top)
        for path in paths
        if is_in_project(path, places)
    }
    ignored = git.ignored(places.root, {*targets, *targets.values()} - {places.root})
    return {path for path in paths if path not in targets or {path, targets[path]} & ignored}


def personal_name(path: Path, places: Places) -> str:
    """The name of a path in the person's own lock, which serves all their projects."""
    if is_personal(name := places.name_of(path)):
        return name
    home = places.path_of("~/")
    return f"~/{path.relative_to(home).as_posix()}" if path.is_relative_to(home) else path.as_posix()


def is_personal(name: str) -> bool:
    """Whether an entry of this name belongs in the person's own lock, as against the project's."""
    return name.startswith(("~/", "/")) or name[1:3] == ":/"


def split_by_lock(
    source: Source, private: set[Path], places: Places
) -> Iterator[tuple[list[Path], Callable[[Path], str]]]:
    """A source's files, and how they are named. A committed skill may also have files that stay private."""
    parts: dict[bool, list[Path]] = defaultdict(list)
    for path in source.files:
        parts[path in private].append(path)
    for is_private, files in (parts or {source.path in private: []}).items():
        yield files, partial(personal_name, places=places) if is_private else places.name_of


def snapshot_of(source: Source, files: Iterable[Path], name_of: Callable[[Path], str]) -> Snapshot:
    """These files of a source, with their secrets masked."""
    from facevalue._secrets.secrets import masked_file

    paths = {name_of(path): path for path in files}
    return FileSnapshot(
        source.name(name_of),
        forms=[masked_file({"path": name, **source.files[path]}) for name, path in paths.items()],
        reason=source.problem,
        file=_to_open(source.path),
        paths={name: _to_open(path) for name, path in paths.items()},
    )


def _to_open(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(os.getcwd()) else str(path)


def pinned_in(servers: Mapping[str, Approval]) -> list[str]:
    """The names in a lock that are skills or instruction files, and not servers."""
    return [name for name, approval in servers.items() if any(kind == "file" for kind, _ in approval.forms)]


def regrouped(servers: Mapping[str, Approval]) -> dict[str, Approval]:
    """A lock's entries, with each file in the entry of its own name or of its skill.

    Version 1.1 kept an imported file in the entry of each file that imported it.
    """
    entries = dict(servers)
    imports: dict[str, Approval] = {}
    for name in pinned_in(servers):
        own = {}
        for key, forms in servers[name].forms.items():
            if key[1] == name or (name.endswith("/") and key[1].startswith(name.removeprefix("./"))):
                own[key] = forms
            else:
                imports[key[1]] = Approval({key: forms})
        entries[name] = servers[name].but(forms=own)
    return imports | {
        name: entry for name, entry in entries.items() if entry.forms or not servers[name].forms
    }


def without_secrets(servers: Mapping[str, Approval]) -> dict[str, Approval]:
    """A lock's entries as this version writes them. Version 1.1 kept secrets and tools' leftovers."""
    entries = regrouped(servers)
    for name in pinned_in(entries):
        from facevalue._secrets.secrets import masked_file

        forms = entries[name].forms
        texts = [
            form["text"] for each in forms.values() for form in each if isinstance(form.get("text"), str)
        ]
        kept = [key for key in forms if not is_left_behind(key[1].removeprefix(name), texts)]
        entries[name] = entries[name].but(forms={key: list(map(masked_file, forms[key])) for key in kept})
    return entries


def could_be_committed(lock: LockPath) -> bool:
    """Whether a lock lies in a repository, or in the folder of this project, and Git does not ignore it."""
    path = Path(os.path.realpath(lock))
    if path == Path(os.path.realpath(user_lock())):
        return False
    root = next((top for top in path.parents if os.path.lexists(top / ".git")), None)
    root = root or Path(os.path.realpath(Places().root))
    return path.is_relative_to(root) and not git.ignored(root, {path} - {root})


def lock_for(snapshots: Iterable[Snapshot], lock: str) -> dict[str, list[Snapshot]]:
    """The snapshots that may go in `lock`, and those that go in the person's own lock instead."""
    groups: dict[str, list[Snapshot]] = defaultdict(list)
    is_shared = None
    for snapshot in snapshots:
        stays = not (isinstance(snapshot, FileSnapshot) and is_personal(snapshot.name))
        if not stays and is_shared is None:
            is_shared = could_be_committed(lock)
        groups[lock if stays or not is_shared else str(user_lock())].append(snapshot)
    if str(user_lock()) in groups:
        user_lock().parent.mkdir(parents=True, exist_ok=True)
    return groups


def approvals_for(lock: LockPath, *, missing_ok: bool = False) -> dict[str, Approval]:
    """What files on disk are compared with: `lock`, and for personal files the person's own lock."""
    servers = without_secrets(read_lock(lock, missing_ok=missing_ok))
    if not could_be_committed(lock):
        return servers
    places, own = Places(), read_lock(user_lock(), missing_ok=True)
    # The person's lock also holds the private files of their other projects.
    here = [n for n in pinned_in(own) if is_personal(n) and belongs_here(places.path_of(n), places)]
    return servers | without_secrets({name: own[name] for name in here})


def belongs_here(path: Path, places: Places) -> bool:
    """Whether a path is this project's or its user's, as against another project's."""
    return path.is_relative_to(places.root) or not any(
        os.path.lexists(folder / ".git") for folder in path.parents if not places.root.is_relative_to(folder)
    )


class Tidied(NamedTuple):
    """What was taken out of a lock that version 1.1 wrote. Both are names of files."""

    private: list[str]
    with_secrets: list[str]


def tidy(lock: LockPath) -> Tidied:
    """Take out of a lock the secrets in its files, and if it could be committed, the files that could not.

    They are not moved to the person's own lock, since anyone may have written this one.
    """
    places, before = Places(), regrouped(held := read_lock(lock, missing_ok=True))
    after = without_secrets(before)
    files = {key: (name, places.path_of(key[1])) for name in pinned_in(after) for key in after[name].forms}
    with_secrets = [
        key[1] for key, (name, _) in files.items() if after[name].forms[key] != before[name].forms[key]
    ]
    private = []
    if files and could_be_committed(lock):
        is_ours = is_in_project(Path(os.path.abspath(lock)), places)
        paths = _private([path for _, path in files.values()], places) if is_ours else ()
        private = [key for key, (_, path) in files.items() if is_personal(key[1]) or path in paths]
    if private or after != held:
        with editing(lock) as servers:
            current = without_secrets(servers)
            for key in private:
                if (entry := current.get(files[key][0])) and entry.forms.pop(key, None) and not entry.forms:
                    del current[files[key][0]]
            servers.clear()
            servers.update(current)
    return Tidied([name for _, name in private], with_secrets)


def changed_files(servers: Mapping[str, Approval]) -> list[str]:
    """The pinned skills and files that are no longer as they were approved. The names are not escaped."""
    places, servers = Places(), without_secrets(servers)
    now = {
        each.name: each
        for each in instruction_snapshots([str(places.path_of(n)) for n in pinned_in(servers)], servers)
    }
    changed = []
    for name in pinned_in(servers):
        snapshot, approval = now.get(name), servers[name]
        is_whole = (
            snapshot and not snapshot.reason and {item.key for item in snapshot.items} == set(approval.forms)
        )
        if not (snapshot and is_whole and all(map(approval.covers, snapshot.items))):
            changed.append(name)
    return changed

"""`trust.json`: the sources that a person trusts. If it cannot be read, nothing is trusted."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._base.errors import FacevalueError, Unreadable
from facevalue._store import git, own_folder
from facevalue._store.files import personal_folder, writing_alone
from facevalue._store.own_folder import as_text, as_texts

_FORMAT = 2


class Unwrapped(NamedTuple):
    """One entry that is left unwrapped on purpose. Another project's server of that name is not covered."""

    name: str
    # The config that has the entry, or the name of the plugin that brings it.
    source: str
    # Set where one config holds the servers of several projects.
    project: str


class Wrapped(NamedTuple):
    """A server behind the proxy, whose new and changed items pass if they have no error."""

    lock: str
    name: str

    @classmethod
    def of(cls, lock: str, name: str) -> "Wrapped":
        return cls(os.path.normcase(lasting_path(Path(lock))), name)


class Repository(NamedTuple):
    """The repository that a trusted path was in when it was trusted."""

    top: str
    identity: git.Identity

    @classmethod
    def holding(cls, path: Path) -> "Repository | None":
        top = git.top_of(path)
        if top is None:
            return None
        return cls(str(top), git.identity_of(top))

    def is_still_there(self) -> bool:
        return self.identity.matches(git.identity_of(Path(self.top)))


def lasting_path(path: Path) -> Path:
    """The path that an answer is kept under: where links lead, and in the main checkout of a worktree."""
    return git.main_checkout(Path(os.path.realpath(path)))


@dataclass
class Trust:
    """Nothing in it is escaped."""

    # Files, skills, folders and repositories, each by its lasting path at the time. The value is the
    # repository that it was in, if any. The trust ends when another repository takes that one's place.
    paths: dict[str, Repository | None] = field(default_factory=dict)
    # The real paths where the person keeps what they write themselves, such as ~/.claude. Unlike one in
    # `paths`, such a folder does not cover what is cloned or installed into it.
    own_places: set[str] = field(default_factory=set)
    # Each plugin's key, which outlasts its updates, with where it was installed from.
    # A part of a plugin is the key, a slash and the path within it.
    plugins: dict[str, str] = field(default_factory=dict)
    # The servers that are left unwrapped.
    servers: set[Unwrapped] = field(default_factory=set)
    wrapped: set[Wrapped] = field(default_factory=set)
    # The configs that are not to hold a prompt when they cannot be read.
    unread: set[str] = field(default_factory=set)

    @classmethod
    def read(cls) -> "Trust":
        with contextlib.suppress(FacevalueError, OSError):
            return load_trust()
        return cls()

    def add_path(self, path: Path) -> None:
        path = lasting_path(path)
        self.paths[str(path)] = Repository.holding(path)

    def covers(self, path: Path) -> bool:
        """Whether what is really at this path is trusted, by itself or with a folder above it."""
        return bool(self.paths) and Coverage(self).covers(os.path.realpath(path))

    def covers_plugin(self, key: str, source: str, within: Path) -> bool:
        parts = (within, *within.parents)
        return any(self.plugins.get(Path(key, part).as_posix()) == source for part in parts)


class Coverage:
    """Which real paths are trusted. Each folder is looked at once, since a thousand skills may share it."""

    def __init__(self, trust: Trust) -> None:
        self._trusted = {os.path.normcase(path): repository for path, repository in trust.paths.items()}
        self._top_of = functools.cache(self._find_top)
        self._main_checkout = functools.cache(lambda top: str(git.main_checkout(Path(top))))
        self._is_still_there = functools.cache(Repository.is_still_there)

    def covers(self, real_path: str, *, is_installed: bool = False) -> bool:
        """`is_installed` says that an installer put it there, so it is no part of a repository around it."""
        if not self._trusted:
            return False
        top = self._top_of(real_path)
        # A trusted folder may hold a worktree of a repository that lies elsewhere, so both paths count.
        if self._covers_as_spelled(real_path, top, is_installed):
            return True
        if top is None or self._main_checkout(top) == top:
            return False
        main = self._main_checkout(top)
        return self._covers_as_spelled(main + real_path.removeprefix(top), main, is_installed)

    def _covers_as_spelled(self, path: str, top: str | None, is_installed: bool) -> bool:
        """Whether this path or a folder above it is trusted. `top` is the top of its repository."""
        path = os.path.normcase(path)
        for place in _upwards(path):
            if place not in self._trusted:
                continue
            repository = self._trusted[place]
            if repository is None:
                return True
            # A repository does not vouch for what is cloned or installed inside it. A skill may be a
            # repository itself, and its own trust always counts.
            is_repository_around = place == os.path.normcase(repository.top) and place != path
            is_cloned = place != os.path.normcase(top or "")
            if is_repository_around and (is_cloned or is_installed):
                continue
            if self._is_still_there(repository):
                return True
        return False

    def _find_top(self, path: str) -> str | None:
        if os.path.lexists(os.path.join(path, ".git")):
            return path
        parent = os.path.dirname(path)
        if parent == path:
            return None
        return self._top_of(parent)


def _upwards(path: str) -> Iterator[str]:
    """The path, and each folder above it."""
    yield path
    while os.path.dirname(path) != path:
        path = os.path.dirname(path)
        yield path


def trust_file() -> Path:
    return personal_folder() / "trust.json"


def load_trust() -> Trust:
    """Raises `FacevalueError` if the file is there and cannot be used."""
    return own_folder.load(trust_file(), _FORMAT, _parse) or Trust()


@contextlib.contextmanager
def editing_trust(*, is_new_answer: bool = True) -> Iterator[Trust]:
    """The trust as it is now, with other writers kept waiting. What the block changes is saved."""
    with own_folder.recording(is_new_answer=is_new_answer), writing_alone(trust_file()):
        try:
            trust = load_trust()
        except Unreadable:
            own_folder.set_aside(trust_file())
            trust = Trust()
        yield trust
        save_trust(trust)


def save_trust(trust: Trust) -> None:
    paths: dict[str, object] = {}
    for path, repository in trust.paths.items():
        if repository is None:
            paths[path] = None
        else:
            paths[path] = {"repository": repository.top, **repository.identity._asdict()}
    content = {
        "paths": paths,
        "own": sorted(trust.own_places),
        "plugins": trust.plugins,
        "unwrapped": [server._asdict() for server in sorted(trust.servers)],
        "wrapped": [server._asdict() for server in sorted(trust.wrapped)],
        "unread": sorted(trust.unread),
    }
    own_folder.save(trust_file(), _FORMAT, content)


def _parse(document: dict[str, Any]) -> Trust:
    trust = Trust(unread=set(as_texts(document["unread"])))
    for path, record in document["paths"].items():
        # A relative path would trust whichever folder a command was run in.
        if os.path.isabs(as_text(path)):
            trust.paths[path] = record and _repository_in(record)
    trust.own_places.update(as_texts(document.get("own", [])))
    for key, source in document["plugins"].items():
        trust.plugins[key] = as_text(source)
    for record in document["unwrapped"]:
        trust.servers.add(Unwrapped(*(as_text(record[key]) for key in Unwrapped._fields)))
    for record in document["wrapped"]:
        trust.wrapped.add(Wrapped(*(as_text(record[key]) for key in Wrapped._fields)))
    return trust


def _repository_in(record: dict[str, Any]) -> Repository:
    identity = git.Identity(as_text(record["origin"]), as_text(record["made"]))
    return Repository(as_text(record["repository"]), identity)

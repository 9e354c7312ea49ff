"""The inventory: every server and instruction file that a host would load here, and the answer that each has.

`status`, `setup`, `approve --refused` and the hook all work from it. Taking it starts and contacts nothing.
A host waits for it before a prompt, so it imports little.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from facevalue._app.instructions import (
    belongs_here,
    changed_files,
    is_in_project,
    is_personal,
    pinned_in,
)
from facevalue._app.locks import Locks, personal_lock, project_lock
from facevalue._app.servers import ServerState, take_servers
from facevalue._app.trusting import File, Loaded, files_here, is_excused, loaded_by
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, counted, names_of
from facevalue._hosts.editing.namesakes import lock_of
from facevalue._hosts.hooks import install as hook
from facevalue._hosts.hooks.definitions import HOOKS
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.instruction_files import Places
from facevalue._policy.approval import Approval
from facevalue._store.git import main_checkout

ONE_COMMAND = Escaped("facevalue approve --refused")


def for_files(locks: Locks) -> dict[str, Approval]:
    """What counts for each instruction file that has an approval."""
    # Whoever wrote a repository's lock has no say over a person's own files.
    project, mine = project_lock(), locks.held(personal_lock())
    if not os.path.lexists(project):  # A new worktree lacks a lock that was never committed.
        project = project_lock(main_checkout(Path(project).parent))
    found = locks.accepted(
        project, (name for name in pinned_in(locks.held(project)) if not is_personal(name))
    )
    found |= {name: mine[name] for name in pinned_in(mine) if is_personal(name)}
    if locks.policy:
        names = (*found, *pinned_in(locks.policy.servers))
        found = {name: each for name in names if (each := locks.policy.applied(name, found.get(name)))}
    return found


def about_files(locks: Locks, loaded: Iterable[Loaded]) -> list[File]:
    return files_here(for_files(locks), locks.trust, loaded=loaded)


def pinned_names(locks: Locks) -> set[str]:
    """The instruction files that a lock holds, in whatever form and on whoever's word."""
    return {*pinned_in(locks.held(project_lock())), *pinned_in(locks.held(personal_lock()))}


class Pinned(NamedTuple):
    """An instruction file in a lock, as a check for CI sees it."""

    name: str
    lock: str
    changed: bool


@dataclass
class Inventory(ServerState):
    """Names and paths are outside text."""

    files: list[File] = field(default_factory=list)
    pinned: list[Pinned] = field(default_factory=list)

    @property
    def waiting_files(self) -> list[File]:
        return [file for file in self.files if file.state == "waiting"]

    @property
    def problems(self) -> list[FacevalueError]:
        """Why the inventory may be incomplete, apart from `unread` and the servers' gaps."""
        of_entries = {lock_of(server.entry) for server in self.servers}
        locks = [error for lock, error in self.locks.unusable.items() if lock not in of_entries]
        return [*locks, *filter(None, [self.blind_spot, self.locks.policy.problem])]

    @property
    def waits(self) -> bool:
        others = (self.waiting_servers, self.waiting_files, self.repositories, self.changes)
        return any(others) or any(file.changed for file in self.pinned)

    @property
    def code(self) -> int:
        """The exit code of `status`."""
        return 3 if self.unread or self.problems else 1 if self.waits else 0

    def holding(self) -> list[Escaped]:
        """Why a prompt must wait. A model may read this, so it has counts and no names."""
        files = [file for file in self.waiting_files if not is_excused(file, self.locks.trust)]
        hiding = sum(file.conceals for file in files)
        unprotected = sum(server.is_open for server in self.waiting_servers)
        return [
            *_clause(hiding, "instruction file", "hidden text, or could not be checked", "has", "have"),
            *_clause(len(files) - hiding, "instruction file", "new or changed"),
            *_clause(unprotected, "MCP server", "not protected"),
            *_clause(len(self.repositories), "lock", "approvals that are not yours", "has", "have"),
            *_clause(len(self.unchecked), "file", "be read", "cannot", "cannot"),
            *([Escaped("your organisation's policy cannot be read")] if self.locks.policy.problem else []),
        ]

    def news(self) -> list[Escaped]:
        """What a person should hear once, though a proxy already keeps it from the model. It has no names."""
        withheld = sum(len(change.withheld) for change in self.changes.values())
        blocked = sum(not server.is_open for server in self.waiting_servers)
        return [
            *_clause(withheld, "approved item", "withheld after a server's update"),
            *_clause(self.waiting_items - withheld, "change", "for your review", "waits", "wait"),
            *_clause(blocked, "MCP server", "for your approval", "waits", "wait"),
            *([Escaped("a proxy cannot record what waits")] if self.blind_spot else []),
        ]


def _clause(count: int, noun: Escaped, rest: Escaped, *verbs: Escaped) -> list[Escaped]:
    """`verbs` are for one and for several, where those are not "is" and "are"."""
    verb = (verbs or (Escaped("is"), Escaped("are")))[count > 1]
    return [f"{counted(count, noun)} {verb} {rest}"] if count > 0 else []


def take(
    paths: Sequence[Path] = (), *, host: Host | None = None, with_files: bool = True, personal: bool = False
) -> Inventory:
    """The inventory of this user and project, or the part of it that `host` would load.

    With `paths` it is a check for CI, of those configs or projects and their locks. That needs nobody's
    answer, unless it is `personal`.
    """
    state = take_servers(paths, host=host, quickly=not with_files, personal=personal)
    result = Inventory(**vars(state))
    if paths:
        folders = [path for path in paths if os.path.isdir(path)]
        locks = filter(None, (lock_of(server.entry) for server in state.servers))
        result.pinned = _pinned(state.locks, locks, folders)
    elif with_files:
        result.files = about_files(state.locks, loaded_here(host, state.locks))
    return result


def loaded_here(host: Host | None, answers: Locks) -> list[Loaded]:
    """With no host, this includes what is pinned here, which may be for a host that we do not know."""
    places = Places()
    loaded = loaded_by(host, places)
    if host:
        return loaded
    known = {os.path.realpath(each.path) for each in loaded}
    for name in for_files(answers):
        path = places.path_of(name)
        # A lock may come with a pull request, so it cannot have a file outside the project shown.
        is_here = belongs_here(path, places) if is_personal(name) else is_in_project(path, places)
        if is_here and os.path.exists(path) and os.path.realpath(path) not in known:
            loaded.append(Loaded(str(path)))
    return loaded


def _pinned(answers: Locks, locks: Iterable[str], folders: Sequence[Path]) -> list[Pinned]:
    """A name in a lock is a path from the top of its project."""
    projects = dict.fromkeys(locks, Path.cwd())
    for folder in folders:
        with contextlib.chdir(folder):
            projects[project_lock()] = Path.cwd()
    pinned = []
    for lock, project in projects.items():
        if names := pinned_in(answers.held(lock)):
            with contextlib.chdir(project):
                changed = set(changed_files(answers.held(lock)))
            pinned += [Pinned(name, lock, name in changed) for name in names]
    return pinned


def hook_notes(found: Inventory) -> list[Escaped]:
    """For the hosts that this person uses: where no hook holds a prompt, and why."""
    machine, by_fault = Machine.current(), defaultdict(list)
    for host in hook.installable(machine):
        if fault := hook.fault(host, machine):
            by_fault[fault].append(host.name)
    notes = [
        Escaped(f"no hook holds a prompt in {names_of(names)}: {fault}") for fault, names in by_fault.items()
    ]
    with_servers = {server.entry.host for server in found.servers}
    used = (
        host
        for host in HOSTS
        if host.name in with_servers or (host.homes and os.path.isdir(host.home(machine)))
    )
    if found.files and (names := [host.name for host in used if host.id not in HOOKS]):
        notes.append(
            f"in {names_of(names)}, no hook can hold a prompt, so instruction files are only reported"
        )
    return notes

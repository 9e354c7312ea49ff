"""The servers that hosts would run here, and the answer that each has. Nothing is started or contacted."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._app.locks import Locks, personal_lock, project_lock
from facevalue._app.trusting import is_excused, is_left_unwrapped
from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import Escaped
from facevalue._hosts.editing.namesakes import Names, lock_of
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import Survey, applies_here, survey
from facevalue._hosts.reading.discovery import discover, origin_of
from facevalue._hosts.reading.entry import Entry, Gap, gap_in
from facevalue._protocol.kinds import Item
from facevalue._store import waiting


class Server(NamedTuple):
    """An entry that its host runs. It is protected if it has no `gap`."""

    entry: Entry
    # "trusted" if the person leaves it unwrapped on purpose.
    state: Literal["approved", "trusted", "rejected", "waiting"]
    gap: Gap | None = None
    # Whether its host may give a model its text with no lock in the way.
    is_open: bool = False


class Change(NamedTuple):
    """What a proxy kept of one server, while some of that has no answer."""

    record: waiting.Record
    # How many items wait, by what the proxy did with them.
    actions: Counter[str]
    # The approved items that the host has lost, by their labels, each with why. Both are escaped.
    withheld: dict[Escaped, Escaped]


@dataclass
class ServerState:
    """The servers' half of the inventory. Names and paths are outside text."""

    servers: list[Server] = field(default_factory=list)
    # For each repository's lock, the servers whose approval this person has not accepted.
    repositories: dict[str, list[str]] = field(default_factory=dict)
    unread: list[tuple[Path, Unreadable]] = field(default_factory=list)
    # By lock and name. Those of servers in other projects' configs are `elsewhere`.
    changes: dict[tuple[str | None, str], Change] = field(default_factory=dict)
    elsewhere: dict[tuple[str | None, str], Change] = field(default_factory=dict)
    # Why a proxy could not leave word of what waits.
    blind_spot: Problem | None = None
    locks: Locks = field(default_factory=Locks)

    def change_of(self, entry: Entry) -> Change | None:
        return self.changes.get((lock_of(entry), entry.lock_name)) if entry.wrapped else None

    @property
    def waiting_servers(self) -> list[Server]:
        return [server for server in self.servers if server.state == "waiting"]

    @property
    def waiting_items(self) -> int:
        return sum(change.actions.total() for change in self.changes.values())

    @property
    def unchecked(self) -> list[Path]:
        """The configs and locks that cannot be read, and that the person has not chosen to go on without."""
        trust = self.locks.trust
        configs = [path for path, _ in self.unread if not is_excused(path, trust)]
        # A merge conflict in a trusted repository's lock must not keep the person from resolving it.
        locks = [
            lock for lock in self.locks.unusable if lock == personal_lock() or not trust.covers(Path(lock))
        ]
        return [*configs, *map(Path, locks)]


def take_servers(
    paths: Sequence[Path] = (), *, host: Host | None = None, quickly: bool = False, personal: bool = False
) -> ServerState:
    """The servers of this user and project, or those that `host` would run. See `inventory.take`."""
    folders = [path for path in paths if os.path.isdir(path)]
    found = _survey(paths, folders, host)
    entries = [entry for entry in found.entries if not (entry.disabled or entry.built_in)]
    # A host rewrites its config all day, and the hook must not read a thousand pinned skills each time.
    only = [entry.lock_name for entry in entries if entry.wrapped] if host and quickly else []
    locks = Locks(personal=personal or not paths, only=only)
    names = {
        lock: Names(lock, locks.held(lock), entries)
        for lock in {*map(lock_of, entries)}
        if lock and locks.is_personal
    }
    result = ServerState(
        servers=[_server(entry, locks, names) for entry in entries],
        unread=found.unread,
        locks=locks,
    )
    shared: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.lock_is_shared and (lock := lock_of(entry)):
            shared[lock].append(entry.lock_name)
    result.repositories = {lock: rest for lock in shared if (rest := locks.unaccepted(lock, shared[lock]))}
    _add_changes(result, with_others=not paths and host is None)
    if not paths and any(entry.wrapped for entry in entries):
        result.blind_spot = waiting.cannot_be_kept()
    return result


def _survey(paths: Sequence[Path], folders: Sequence[Path], host: Host | None) -> Survey:
    configs = [path for path in paths if path not in folders]
    for folder in folders:
        with contextlib.chdir(folder):
            machine = Machine.current()
            top = machine.projects()[-1]
            origins = ((path, origin_of(path, machine)) for path in discover(machine))
            # Where the folder holds the home, the person's own configs are no part of the project.
            has_home = machine.home.is_relative_to(top)
            configs += [
                path
                for path, origin in origins
                if path.is_relative_to(top) and (not has_home or (origin and origin.project))
            ]
    return survey(configs, host=host) if configs or not paths else Survey([], [], [])


def _server(entry: Entry, locks: Locks, names: Mapping[str, Names]) -> Server:
    lock, name = lock_of(entry), entry.lock_name
    approval = locks.policy.applied(name, locks.held(lock).get(name))
    if gap := gap_in(entry):
        is_chosen = is_left_unwrapped(entry, locks.trust)
        # A stand-in whose plugin has changed still runs the old command behind the proxy.
        is_open = not entry.outdated or gap_in(replace(entry, outdated=False)) is not None
        return Server(entry, "trusted" if is_chosen else "waiting", gap, is_open)
    setup = ("facevalue", "setup", *([str(entry.path)] if entry.named else []))
    if lock in locks.unusable:
        return Server(entry, "waiting", Gap("its lock cannot be used", advice=str(locks.unusable[lock])))
    if approval is None:
        return Server(entry, "waiting", Gap("not in the lock", setup))
    if lock and lock in names and names[lock].is_shared(entry):
        return Server(entry, "waiting", Gap("it may share its approval with a namesake", setup))
    return Server(entry, "rejected" if approval.rejects() else "approved")


def _add_changes(result: ServerState, *, with_others: bool) -> None:
    here = {(lock_of(each.entry), each.entry.lock_name) for each in result.servers if each.entry.wrapped}
    # Another project's damaged lock is no fault of this one.
    others = Locks() if with_others else None
    for record in waiting.records():
        key = record.lock, record.name
        if key in here:
            if change := change_in(record, result.locks):
                result.changes[key] = change
        elif others and os.path.exists(record.lock or "") and (change := change_in(record, others)):
            result.elsewhere[key] = change


def change_in(record: waiting.Record, locks: Locks) -> Change | None:
    approval = locks.enforced(record)
    if not (pending := record.pending(approval)):
        return None
    lost = record.withheld(approval)
    return Change(
        record, Counter(pending.values()), {Item(*key, None).label: lost[key].words for key in lost}
    )


def answers_named(name: str) -> dict[str, str]:
    """The locks in use here that have this server, by their real paths, each with its name there."""
    locks, machine = Locks(personal=False), Machine.current()
    names = {project_lock(): name, personal_lock(): name}
    for entry in survey(()).entries:
        if (
            name in (entry.name, entry.lock_name)
            and applies_here(entry, machine)
            and (lock := lock_of(entry))
        ):
            names[lock] = entry.lock_name
    return {lock: each for lock, each in names.items() if each in locks.held(lock)}

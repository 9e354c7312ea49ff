"""The servers that hosts would run here, and the answer that each has. Nothing is started or contacted."""

import contextlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._app.commands.give_trust import is_excused, is_left_unwrapped
from facevalue._app.servers.locks import Locks, personal_lock, place_of_entry
from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import Escaped
from facevalue._hosts.editing.namesakes import lock_of
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import Survey, survey
from facevalue._hosts.reading.discovery import discover, origin_of
from facevalue._hosts.reading.entry import Entry, Gap, gap_in
from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import Item
from facevalue._store import waiting
from facevalue._store.in_force import Place
from facevalue._store.personal import is_user_lock

# The real path of a server's lock, if it has one, and its name there.
ServerKey = tuple[str | None, str]


class Server(NamedTuple):
    """An entry that its host runs. It is protected if it has no `gap`."""

    entry: Entry
    # "trusted" if the person leaves it unwrapped on purpose.
    state: Literal["approved", "trusted", "rejected", "waiting"]
    gap: Gap | None = None
    # Whether its host may give a model its text with no lock in the way.
    is_open: bool = False


class Update(NamedTuple):
    """What a proxy kept of one server, while some of that has no answer."""

    record: waiting.Record
    # The approval that the proxy holds the server to.
    approval: Approval | None
    # How many items wait, by what the proxy did with them.
    actions: Counter[str]
    # The approved items that the host has lost, by their labels, each with why. Both are escaped.
    withheld: dict[Escaped, Escaped]


@dataclass
class ServerState:
    """The servers' half of the inventory. Names and paths are outside text."""

    locks: Locks
    servers: list[Server] = field(default_factory=list)
    # By lock and name: the part of a repository's approval that this person has not accepted.
    not_accepted: dict[tuple[str, str], Approval] = field(default_factory=dict)
    unread: list[tuple[Path, Unreadable]] = field(default_factory=list)
    changes: dict[ServerKey, Update] = field(default_factory=dict)
    # The same, for servers in other projects' configs.
    elsewhere: dict[ServerKey, Update] = field(default_factory=dict)
    # Why a proxy could not leave word of what waits.
    blind_spot: Problem | None = None

    def change_of(self, entry: Entry) -> Update | None:
        if not entry.wrapped:
            return None
        return self.changes.get((lock_of(entry), entry.lock_name))

    @property
    def repositories(self) -> dict[str, list[str]]:
        """For each repository's lock, the servers whose approval this person has not accepted."""
        names: dict[str, list[str]] = {}
        for lock, name in self.not_accepted:
            names.setdefault(lock, []).append(name)
        return names

    @property
    def waiting_servers(self) -> list[Server]:
        return [server for server in self.servers if server.state == "waiting"]

    @property
    def waiting_items(self) -> int:
        return sum(update.actions.total() for update in self.changes.values())

    @property
    def unchecked(self) -> list[Path]:
        """The configs and locks that cannot be read, and that the person has not chosen to go on without."""
        trust = self.locks.trust
        paths = [path for path, _ in self.unread if not is_excused(path, trust)]
        for lock in self.locks.unusable:
            # A merge conflict in a trusted repository's lock must not keep the person from resolving it.
            if lock == personal_lock() or not trust.covers(Path(lock)):
                paths.append(Path(lock))
        return paths

    def update_in(self, record: waiting.Record, locks: Locks | None = None) -> Update | None:
        """What still has no answer, of the pages that a proxy kept."""
        approval = None
        if record.lock:
            place = self._place_of(record.lock, record.name)
            approval = (locks or self.locks).in_force(place, record.snapshot.items)
        pending = record.pending(approval)
        if not pending:
            return None
        withheld = {Item(*key, None).label: why.words for key, why in record.withheld(approval).items()}
        return Update(record, approval, Counter(pending.values()), withheld)

    def _place_of(self, lock: str, name: str) -> Place:
        places = [place_of_entry(each.entry) for each in self.servers if each.entry.lock_name == name]
        own = [place for place in places if place and place.lock == lock]
        if own:
            # If the entries disagree, take the stricter view, in which others can write the lock.
            return max(own, key=lambda place: place.is_in_project)
        # Its proxy ran somewhere else, so take the stricter view.
        return Place(lock, name, is_in_project=not is_user_lock(lock))


def take_servers(
    paths: Sequence[Path] = (), *, host: Host | None = None, personal: bool = False
) -> ServerState:
    """The servers of this user and project, or those of them that `host` would run.

    With `paths` it is a check for CI, of those configs or projects and their locks. That needs nobody's
    answer, unless it is `personal`.
    """
    found = _survey(paths, host)
    entries = [entry for entry in found.entries if not (entry.disabled or entry.built_in)]
    locks = Locks(personal=personal or not paths)
    state = ServerState(locks, [_server(entry, locks) for entry in entries], unread=found.unread)
    for entry in entries:
        _add_what_is_not_accepted(state, entry)
    _add_updates(state, with_others=not paths and host is None)
    if not paths and any(entry.wrapped for entry in entries):
        state.blind_spot = waiting.cannot_be_kept()
    return state


def _survey(paths: Sequence[Path], host: Host | None) -> Survey:
    if not paths:
        return survey((), host=host)
    configs = [path for path in paths if not os.path.isdir(path)]
    for folder in filter(os.path.isdir, paths):
        with contextlib.chdir(folder):
            configs += _configs_of_project(Machine.current())
    if not configs:
        return Survey([], [], [])
    return survey(configs, host=host)


def _configs_of_project(machine: Machine) -> list[Path]:
    top = machine.projects()[-1]
    configs = [path for path in discover(machine) if path.is_relative_to(top)]
    if not machine.home.is_relative_to(top):
        return configs
    # The project holds the home folder, and the person's own configs are no part of it.
    origins = {path: origin_of(path, machine) for path in configs}
    return [path for path, origin in origins.items() if origin and origin.project]


def _server(entry: Entry, locks: Locks) -> Server:
    place = place_of_entry(entry)
    approval = locks.in_force(place) if place else None
    gap = gap_in(entry)
    if gap:
        # An entry that stands in for a plugin's, which has since changed, still runs behind the proxy.
        is_only_outdated = entry.outdated and gap_in(replace(entry, outdated=False)) is None
        is_open = not is_only_outdated
        if is_left_unwrapped(entry, locks.trust):
            return Server(entry, "trusted", gap, is_open)
        return Server(entry, "waiting", gap, is_open)
    if place and place.lock in locks.unusable:
        return Server(
            entry, "waiting", Gap("its lock cannot be used", advice=str(locks.unusable[place.lock]))
        )
    if approval is None:
        configs = [str(entry.path)] if entry.named else []
        return Server(entry, "waiting", Gap("it is not approved", ("facevalue", "setup", *configs)))
    if approval.rejects():
        return Server(entry, "rejected")
    return Server(entry, "approved")


def _add_what_is_not_accepted(state: ServerState, entry: Entry) -> None:
    place = place_of_entry(entry)
    if place is None or not (place.is_in_project or entry.lock_is_shared):
        return
    # An entry with this machine's path to a lock was wrapped here, and releases before 1.2 kept no note of
    # who approved what. Once the person has answered for the server, a teammate's change waits for them.
    is_own_work = not entry.lock_is_shared and not state.locks.has_answered(place)
    rest = state.locks.not_accepted(place, is_own_work=is_own_work)
    if rest is not None:
        state.not_accepted[place.lock, place.name] = rest


def _add_updates(state: ServerState, *, with_others: bool) -> None:
    here = {(lock_of(each.entry), each.entry.lock_name) for each in state.servers if each.entry.wrapped}
    # Other projects' locks are read apart, since a damaged one is no fault of this project.
    other_locks = Locks() if with_others else None
    for record in waiting.records():
        key = record.lock, record.name
        if key in here:
            update = state.update_in(record)
            if update:
                state.changes[key] = update
        elif other_locks and record.lock and os.path.exists(record.lock):
            update = state.update_in(record, other_locks)
            if update:
                state.elsewhere[key] = update

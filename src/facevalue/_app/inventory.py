"""The inventory: every server and instruction file that a host would load here, and the answer that each has.

`status`, `setup`, `approve --refused` and the hook all work from it. Taking it starts and contacts nothing.
A host waits for it before a prompt, so it imports little.
"""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from facevalue._app.instructions import (
    belongs_here,
    changed_files,
    is_in_project,
    is_personal,
    pinned_in,
    regrouped,
)
from facevalue._app.trusting import File, Loaded, files_here, is_excused, is_left_unwrapped, loaded_by
from facevalue._base.errors import FacevalueError, Problem, Unreadable, UnusableLock
from facevalue._base.reveal import Escaped, counted, names_of
from facevalue._hosts.editing.namesakes import Names, lock_of
from facevalue._hosts.hooks import install as hook
from facevalue._hosts.known.catalog import HOSTS
from facevalue._hosts.known.host import Host
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import Survey, applies_here, survey
from facevalue._hosts.reading.discovery import discover, origin_of
from facevalue._hosts.reading.entry import Entry, Gap, gap_in
from facevalue._hosts.reading.instruction_files import Places
from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import Item
from facevalue._store import personal, waiting
from facevalue._store.git import main_checkout
from facevalue._store.lock import read_lock, read_policy
from facevalue._store.personal import LOCK_NAME, user_lock
from facevalue._store.trust import Trust

ONE_COMMAND = Escaped("facevalue approve --refused")


def project_lock(root: Path | None = None) -> str:
    """The real path of the lock for a project's own files. By default, the current project's."""
    return os.path.realpath((root or Machine.current().projects()[-1]) / LOCK_NAME)


def personal_lock() -> str:
    return os.path.realpath(user_lock())


class Answers:
    """The locks, the trust and the policy, each read once. A lock is known by its real path.

    Unless they are `personal`, nobody's trust or acceptance is looked at, and every lock counts as it is.
    """

    def __init__(self, *, personal: bool = True, only: Sequence[str] = ()) -> None:
        """With `only`, a large lock may be read for those names alone."""
        self._only = only
        self.is_personal, self.policy = personal, read_policy()
        self.trust = Trust.read() if personal and not self.policy.exclusive else Trust()
        self.unusable: dict[str, UnusableLock] = {}
        self._held: dict[str, dict[str, Approval]] = {}

    def held(self, lock: str | None) -> dict[str, Approval]:
        """What a lock holds. One that cannot be used holds nothing, and is noted in `unusable`."""
        if lock and lock not in self._held:
            try:
                held = {} if self._only else read_lock(lock, missing_ok=True)
                for name in self._only:
                    held |= {} if name in held else read_lock(lock, missing_ok=True, only=name)
                self._held[lock] = regrouped(held)
            except UnusableLock as error:
                self._held[lock], self.unusable[lock] = {}, error
        return self._held[lock] if lock else {}

    def accepted(self, lock: str, names: Iterable[str]) -> dict[str, Approval]:
        """What counts for this person, of these approvals in a repository's lock."""
        held = self.held(lock)
        some = {name: held[name] for name in names if name in held}
        if not (some and self.is_personal) or self.policy.exclusive or personal.is_user_lock(lock):
            return some
        return personal.as_accepted(lock, some, trusted=self.trust.covers(Path(lock)))

    def unaccepted(self, lock: str, names: Iterable[str]) -> list[str]:
        """Those of these approvals that are, in part, only the answer of the repository's authors."""
        return [
            name for name, part in self.accepted(lock, names).items() if part is not self.held(lock)[name]
        ]

    def enforced(self, record: waiting.Record) -> Approval | None:
        """The approval that the proxy which kept this record holds its server to."""
        lock, name = record.lock, record.name
        own = self.held(lock).get(name)
        # The proxy reports no error that counts for it as accepted, so this is right for any kind of lock.
        if lock and own and self.is_personal and not personal.is_user_lock(lock):
            own = personal.as_accepted(lock, {name: own}, trusted=True)[name]
        return self.policy.applied(name, own, record.snapshot.items) if lock else None

    def for_files(self) -> dict[str, Approval]:
        """What counts for each instruction file that has an approval."""
        # Whoever wrote a repository's lock has no say over a person's own files.
        project, mine = project_lock(), self.held(personal_lock())
        if not os.path.lexists(project):  # A new worktree lacks a lock that was never committed.
            project = project_lock(main_checkout(Path(project).parent))
        found = self.accepted(
            project, (name for name in pinned_in(self.held(project)) if not is_personal(name))
        )
        found |= {name: mine[name] for name in pinned_in(mine) if is_personal(name)}
        if self.policy:
            names = (*found, *pinned_in(self.policy.servers))
            found = {name: each for name in names if (each := self.policy.applied(name, found.get(name)))}
        return found

    def about_files(self, loaded: Iterable[Loaded]) -> list[File]:
        return files_here(self.for_files(), self.trust, loaded=loaded)

    def pinned_names(self) -> set[str]:
        """The instruction files that a lock holds, in whatever form and on whoever's word."""
        return {*pinned_in(self.held(project_lock())), *pinned_in(self.held(personal_lock()))}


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


class Pinned(NamedTuple):
    """An instruction file in a lock, as a check for CI sees it."""

    name: str
    lock: str
    changed: bool


@dataclass
class Inventory:
    """Names and paths are outside text."""

    servers: list[Server] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    # For each repository's lock, the servers whose approval this person has not accepted.
    repositories: dict[str, list[str]] = field(default_factory=dict)
    unread: list[tuple[Path, Unreadable]] = field(default_factory=list)
    # By lock and name. Those of servers in other projects' configs are `elsewhere`.
    changes: dict[tuple[str | None, str], Change] = field(default_factory=dict)
    elsewhere: dict[tuple[str | None, str], Change] = field(default_factory=dict)
    pinned: list[Pinned] = field(default_factory=list)
    # Why a proxy could not leave word of what waits.
    blind_spot: Problem | None = None
    answers: Answers = field(default_factory=Answers)

    def change_of(self, entry: Entry) -> Change | None:
        return self.changes.get((lock_of(entry), entry.lock_name)) if entry.wrapped else None

    @property
    def waiting_servers(self) -> list[Server]:
        return [server for server in self.servers if server.state == "waiting"]

    @property
    def waiting_files(self) -> list[File]:
        return [file for file in self.files if file.state == "waiting"]

    @property
    def waiting_items(self) -> int:
        return sum(change.actions.total() for change in self.changes.values())

    @property
    def unchecked(self) -> list[Path]:
        """The configs and locks that cannot be read, and that the person has not chosen to go on without."""
        trust = self.answers.trust
        configs = [path for path, _ in self.unread if not is_excused(path, trust)]
        # A merge conflict in a trusted repository's lock must not keep the person from resolving it.
        locks = [
            lock for lock in self.answers.unusable if lock == personal_lock() or not trust.covers(Path(lock))
        ]
        return [*configs, *map(Path, locks)]

    @property
    def problems(self) -> list[FacevalueError]:
        """Why the inventory may be incomplete, apart from `unread` and the servers' gaps."""
        of_entries = {lock_of(server.entry) for server in self.servers}
        locks = [error for lock, error in self.answers.unusable.items() if lock not in of_entries]
        return [*locks, *filter(None, [self.blind_spot, self.answers.policy.problem])]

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
        files = [file for file in self.waiting_files if not is_excused(file, self.answers.trust)]
        hiding = sum(file.conceals for file in files)
        unprotected = sum(server.is_open for server in self.waiting_servers)
        return [
            *_clause(hiding, "instruction file", "hidden text, or could not be checked", "has", "have"),
            *_clause(len(files) - hiding, "instruction file", "new or changed"),
            *_clause(unprotected, "MCP server", "not protected"),
            *_clause(len(self.repositories), "lock", "approvals that are not yours", "has", "have"),
            *_clause(len(self.unchecked), "file", "be read", "cannot", "cannot"),
            *([Escaped("your organisation's policy cannot be read")] if self.answers.policy.problem else []),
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
    folders = [path for path in paths if os.path.isdir(path)]
    found = _survey(paths, folders, host)
    entries = [entry for entry in found.entries if not (entry.disabled or entry.built_in)]
    # A host rewrites its config all day, and the hook must not read a thousand pinned skills each time.
    only = [entry.lock_name for entry in entries if entry.wrapped] if host and not with_files else []
    answers = Answers(personal=personal or not paths, only=only)
    names = {
        lock: Names(lock, answers.held(lock), entries)
        for lock in {*map(lock_of, entries)}
        if lock and answers.is_personal
    }
    result = Inventory(
        servers=[_server(entry, answers, names) for entry in entries],
        unread=found.unread,
        answers=answers,
    )
    shared: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.lock_is_shared and (lock := lock_of(entry)):
            shared[lock].append(entry.lock_name)
    result.repositories = {lock: rest for lock in shared if (rest := answers.unaccepted(lock, shared[lock]))}
    _add_changes(result, with_others=not paths and host is None)
    if paths:
        result.pinned = _pinned(answers, filter(None, map(lock_of, entries)), folders)
        return result
    if any(entry.wrapped for entry in entries):
        result.blind_spot = waiting.cannot_be_kept()
    if with_files:
        result.files = answers.about_files(loaded_here(host, answers))
    return result


def loaded_here(host: Host | None, answers: Answers) -> list[Loaded]:
    """With no host, this includes what is pinned here, which may be for a host that we do not know."""
    places = Places()
    loaded = loaded_by(host, places)
    if host:
        return loaded
    known = {os.path.realpath(each.path) for each in loaded}
    for name in answers.for_files():
        path = places.path_of(name)
        # A lock may come with a pull request, so it cannot have a file outside the project shown.
        is_here = belongs_here(path, places) if is_personal(name) else is_in_project(path, places)
        if is_here and os.path.exists(path) and os.path.realpath(path) not in known:
            loaded.append(Loaded(str(path)))
    return loaded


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


def _server(entry: Entry, answers: Answers, names: Mapping[str, Names]) -> Server:
    lock, name = lock_of(entry), entry.lock_name
    approval = answers.policy.applied(name, answers.held(lock).get(name))
    if gap := gap_in(entry):
        is_chosen = is_left_unwrapped(entry, answers.trust)
        # A stand-in whose plugin has changed still runs the old command behind the proxy.
        is_open = not entry.outdated or gap_in(replace(entry, outdated=False)) is not None
        return Server(entry, "trusted" if is_chosen else "waiting", gap, is_open)
    setup = ("facevalue", "setup", *([str(entry.path)] if entry.named else []))
    if lock in answers.unusable:
        return Server(entry, "waiting", Gap("its lock cannot be used", advice=str(answers.unusable[lock])))
    if approval is None:
        return Server(entry, "waiting", Gap("not in the lock", setup))
    if lock and lock in names and names[lock].is_shared(entry):
        return Server(entry, "waiting", Gap("it may share its approval with a namesake", setup))
    return Server(entry, "rejected" if approval.rejects() else "approved")


def _add_changes(result: Inventory, *, with_others: bool) -> None:
    here = {(lock_of(each.entry), each.entry.lock_name) for each in result.servers if each.entry.wrapped}
    # Another project's damaged lock is no fault of this one.
    others = Answers() if with_others else None
    for record in waiting.records():
        key = record.lock, record.name
        if key in here:
            if change := change_in(record, result.answers):
                result.changes[key] = change
        elif others and os.path.exists(record.lock or "") and (change := change_in(record, others)):
            result.elsewhere[key] = change


def change_in(record: waiting.Record, answers: Answers) -> Change | None:
    approval = answers.enforced(record)
    if not (pending := record.pending(approval)):
        return None
    lost = record.withheld(approval)
    return Change(
        record, Counter(pending.values()), {Item(*key, None).label: lost[key].words for key in lost}
    )


def _pinned(answers: Answers, locks: Iterable[str], folders: Sequence[Path]) -> list[Pinned]:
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
    if found.files and (names := [host.name for host in used if not host.hook]):
        notes.append(
            f"in {names_of(names)}, no hook can hold a prompt, so instruction files are only reported"
        )
    return notes


def answers_named(name: str) -> dict[str, str]:
    """The locks in use here that have this server, by their real paths, each with its name there."""
    answers, machine = Answers(personal=False), Machine.current()
    names = {project_lock(): name, personal_lock(): name}
    for entry in survey(()).entries:
        if (
            name in (entry.name, entry.lock_name)
            and applies_here(entry, machine)
            and (lock := lock_of(entry))
        ):
            names[lock] = entry.lock_name
    return {lock: each for lock, each in names.items() if each in answers.held(lock)}

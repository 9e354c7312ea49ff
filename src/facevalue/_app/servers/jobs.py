"""For each server that is not protected: which lock it will read, and under which name."""

import os
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from facevalue._app.questions.question import Person
from facevalue._app.servers.locks import personal_lock, place_of_entry, project_lock
from facevalue._app.servers.server_answers import ServerState
from facevalue._base.errors import Problem
from facevalue._base.reveal import Escaped, brief, names_of, reveal
from facevalue._hosts.editing.namesakes import Names, lock_of
from facevalue._hosts.machine import short_path
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.launcher import can_start, is_bare, is_tracked, repository_for
from facevalue._policy.options import Mode
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Local
from facevalue._store.in_force import Place
from facevalue._store.trust import Wrapped


class Stage(Enum):
    # It must be listed, and put to the person.
    UNANSWERED = auto()
    # It has an answer, from before or from this run.
    ANSWERED = auto()
    # It has none, and is wrapped so that the proxy passes nothing of it.
    BLOCKED = auto()
    # The person chose to run it without the proxy.
    LEFT_UNWRAPPED = auto()


@dataclass(eq=False)
class Job:
    """How one entry is to be protected."""

    entry: Entry
    lock: str
    name: str
    # Whether the entry will hold no path of this machine, and so read a repository's lock.
    portable: bool
    # Whether facevalue has wrapped the entry in this place before.
    was_wrapped: bool
    stage: Stage = Stage.UNANSWERED
    # What it lists now, if it had to be asked.
    snapshot: Snapshot | None = None

    @property
    def place(self) -> Place:
        """Where its proxy will find its approval."""
        present = place_of_entry(self.entry)
        if present and present.lock == self.lock:
            return present
        return Place(self.lock, self.name, is_in_project=self.portable)

    @property
    def is_shared(self) -> bool:
        """Whether a checkout decides what its lock holds."""
        return self.portable or (self.entry.lock_is_shared and lock_of(self.entry) == self.lock)

    @property
    def mode(self) -> Mode:
        """An entry that already enforces a lock keeps the mode that its user chose."""
        options = self.entry.wrapped
        if options and options.enforcing and options.lock:
            return Mode.WARN  # To `wrap`, this means "leave the mode as it is".
        return Mode.AS_APPROVED


class _LockChoice(NamedTuple):
    """The lock that an entry is to read, and whether the entry must be made portable."""

    lock: str
    make_portable: bool


class Planner:
    """Makes the jobs of one run. `only_lock` is the lock that the person named, if they did."""

    def __init__(
        self, state: ServerState, person: Person, *, only_lock: str | None = None, unattended: bool = False
    ) -> None:
        self._state = state
        self._person = person
        self._only_lock = only_lock
        self._is_unattended = unattended
        self._names: dict[str, Names] = {}
        # For each config that Git tracks: whether it is protected for the team, or only for this person.
        self.for_the_team: dict[Path, bool] = {}
        self._answer_for_repository: dict[Path, bool] = {}
        for server in state.servers:
            lock = lock_of(server.entry)
            if lock and lock not in state.locks.unusable:
                self._names_in(lock)

    def job_for(self, entry: Entry) -> Job:
        """Raises `Problem` if it cannot be told which lock the entry should read."""
        lock, portable = self._lock_for(entry)
        names = self._names_in(lock)
        was_wrapped = names.given_before(entry) is not None
        job = Job(entry, lock, names.choose(entry), portable=portable, was_wrapped=was_wrapped)
        server = Wrapped.of(lock, job.name)
        if server in names.no_longer_trusted:
            self._state.locks.trust.wrapped.discard(server)
            self._person.say(f'"{brief(entry.name, 60)}" is not the server that you trusted under that name.')
        elif self._has_an_answer(job):
            job.stage = Stage.ANSWERED
        return job

    def save_names(self) -> None:
        for names in self._names.values():
            names.save()

    def _has_an_answer(self, job: Job) -> bool:
        locks = self._state.locks
        approval = locks.in_force(job.place)
        if approval is None:
            return False
        if approval.trusted or approval.rejects():
            return True
        # The policy may know the name, but only a listing shows whether it approves this server.
        held = locks.held(job.lock).get(job.name)
        if held is None:
            return False
        # Rejecting one item of a new server leaves the rest of it to be answered.
        has_only_rejections = bool(held.rejected) and not held.forms
        return not has_only_rejections

    def _names_in(self, lock: str) -> Names:
        if lock not in self._names:
            entries = (server.entry for server in self._state.servers)
            self._names[lock] = Names(lock, self._state.locks.held(lock), entries)
        return self._names[lock]

    def _lock_for(self, entry: Entry) -> _LockChoice:
        lock = lock_of(entry)
        if lock and not os.path.exists(lock):
            lock = None
        is_portable = bool(entry.launcher and is_bare(entry.launcher.argv[0]))
        # It keeps the lock that it has, and wrapping leaves it as portable as it is.
        if lock and (is_portable or not entry.lock_is_shared):
            return _LockChoice(lock, make_portable=False)

        repository = None if entry.plugin else repository_for(entry.path)
        if repository is None or not (is_portable or is_tracked(entry.path)):
            return _LockChoice(personal_lock(), make_portable=False)

        # A portable entry starts facevalue by its name alone, which works only if it is on the PATH.
        if not can_start(Local(("facevalue",))):
            if self._is_unattended:
                raise Problem("Git tracks its config, and facevalue is not on your PATH", "add it there")
            self.for_the_team[entry.path] = False
        elif entry.path not in self.for_the_team:
            self.for_the_team[entry.path] = is_portable or self._is_for_the_team(entry, repository)
        if self.for_the_team[entry.path]:
            return _LockChoice(lock or project_lock(repository), make_portable=True)
        return _LockChoice(personal_lock(), make_portable=False)

    def _is_for_the_team(self, entry: Entry, repository: Path) -> bool:
        """For a config that Git tracks. The person is asked only if nothing shows an earlier answer."""
        for server in self._state.servers:
            if server.entry.path == entry.path and lock_of(server.entry):
                return server.entry.lock_is_shared
        locks = self._state.locks
        if self._names_in(personal_lock()).given_before(entry) in locks.held(personal_lock()):
            return False
        if self._only_lock:
            return self._only_lock != personal_lock()
        team_lock = project_lock(repository)
        if entry.name in locks.held(team_lock) or not self._person.is_present:
            return True
        if repository not in self._answer_for_repository:
            self._answer_for_repository[repository] = self._ask_about_the_team(repository)
        return self._answer_for_repository[repository]

    def _ask_about_the_team(self, repository: Path) -> bool:
        """One answer covers each config of the repository, since it may have one for each host."""
        entries = [server.entry for server in self._state.waiting_servers]
        here = [entry for entry in entries if not entry.plugin and repository_for(entry.path) == repository]
        paths = [path for path in dict.fromkeys(entry.path for entry in here) if is_tracked(path)]
        configs = Escaped(", ".join(map(shown_from_here, paths)))
        names = names_of(entry.name for entry in here if entry.path in paths)
        self._person.say(
            f"This repository has MCP servers of its own: {names}. To protect them, facevalue has to edit "
            f"{configs}, which Git tracks. If you say yes, you commit that edit and a file of your "
            "approvals, and your teammates need facevalue too. If you say no, the edit works only on this "
            "computer, and you keep it out of your commits."
        )
        return self._person.agrees("Set it up for your whole team?")


def shown_from_here(path: Path | str) -> Escaped:
    """A short path, which may be relative to the working folder. That of `sources.shown` never is."""
    return reveal(short_path(Path(path)))

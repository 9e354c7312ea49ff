"""Protecting servers: the questions about them, and wrapping those that then have an answer."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from facevalue._app.approving import Outcome, Person, Question, questions_about
from facevalue._app.locks import Locks, make_lock, personal_lock, project_lock
from facevalue._app.servers import Change, ServerState, change_in, take_servers
from facevalue._app.targets import by_endpoint, is_named, target_of
from facevalue._app.trusting import excuse, offer_for
from facevalue._app.wrap import carry_out, plan_wrap
from facevalue._base.reveal import Escaped, brief, names_of, reveal
from facevalue._hosts.editing.namesakes import Names, lock_of
from facevalue._hosts.machine import repository_of, short_path
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.launcher import can_start, is_bare, is_tracked, repository_for
from facevalue._policy.approval import Approval
from facevalue._policy.comparison import compare
from facevalue._policy.options import Mode, Options
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Local, Remote
from facevalue._store import personal, waiting
from facevalue._store.files import remove_leftovers
from facevalue._store.lock import editing


def records_for(person: Person, lock: str | None, name: str | None) -> Iterator[waiting.Record]:
    for record in waiting.records():
        if lock not in (None, record.lock) or not is_named(name, record.name):
            continue
        if record.lock and not os.path.exists(record.lock) and not lock:
            person.note(f'Passed over "{brief(record.name, 60)}": its lock {reveal(record.lock)} is gone.')
            waiting.forget(record.name, record.lock)
        else:
            yield record


def as_received(record: waiting.Record) -> Snapshot:
    return replace(record.snapshot, origin=Escaped("as its proxy received it"))


def _shown(path: Path | str) -> Escaped:
    return reveal(short_path(Path(path)))


@dataclass(eq=False)
class _Job:
    """How one entry is to be protected."""

    entry: Entry
    lock: str
    # Whether the entry will hold no path of this machine, and so read a repository's lock.
    portable: bool
    name: str = ""
    # The name of an approval that may be this server's or a namesake's.
    inherits: str | None = None
    # What it lists now, if it had to be asked.
    snapshot: Snapshot | None = None
    # Whether the person has an answer for it, so that wrapping it needs no question.
    is_ready: bool = False
    was_approved: bool = False

    @property
    def is_shared(self) -> bool:
        return self.portable or (self.entry.lock_is_shared and lock_of(self.entry) == self.lock)

    @property
    def mode(self) -> Mode:
        """An entry that already enforces a lock keeps the mode that its user chose."""
        options = self.entry.wrapped
        return Mode.WARN if options and options.enforcing and options.lock else Mode.AS_APPROVED


@dataclass
class Protecting:
    """The servers' part of one run of the queue. `lock` and `name` narrow it down.

    Call `prepare`, `questions`, `follow_up` for each outcome, `finish` and `offer_to_go_without`, in order.
    """

    person: Person
    configs: Sequence[Path] = ()
    lock: str | None = None
    name: str | None = None
    pin_resources: bool | None = None
    # For a run that nobody reads: it takes only what is new and clean.
    only_new: bool = False
    # An exit code for each thing that waited, apart from the outcomes of `questions`.
    codes: list[int] = field(default_factory=list)

    def prepare(self) -> None:
        """Deal with damaged locks, name each server that is not protected, and list those that need it."""
        self._found = self._take()
        if self._set_damaged_locks_aside():
            self._found = self._take()
        self._todo = self._jobs()
        self._list([job for job in self._todo if not job.is_ready])

    @property
    def configs_to_edit(self) -> set[Path]:
        """The real paths of the configs that `finish` may change."""
        return {Path(os.path.realpath(job.entry.path)) for job in self._todo}

    def questions(self) -> list[Question]:
        """About what the proxies kept, then the servers that are not protected, then repositories' locks."""
        self._jobs_of = self._about_servers(self._todo)
        return [*self._about_changes(self._todo), *self._jobs_of, *self._about_repositories(self._todo)]

    def finish(self) -> None:
        """Wrap the servers that have an answer, and offer to block the others."""
        self._block([job for job in self._todo if not job.is_ready])
        self._wrap([job for job in self._todo if job.is_ready])

    def places_before_wrapping(self) -> list[tuple[str, str]]:
        """If an entry of this name is not protected, the lock and the name there of every such entry."""
        self._found = self._take()
        places = [(job.lock, job.name) for job in self._jobs()]
        for entry, _, gap, _ in self._found.servers if places else ():
            if not gap and is_named(self.name, entry.name) and (lock := lock_of(entry)):
                places.append((lock, entry.lock_name))
        return places

    def _take(self) -> ServerState:
        return take_servers(self.configs, personal=True)

    @property
    def _locks(self) -> Locks:
        return self._found.locks

    def _is_wanted(self, lock: str | None, *names: str) -> bool:
        is_picked = any(is_named(self.name, name) for name in names)
        return is_picked and self.lock in (None, lock) and lock not in self._locks.unusable

    # Locks that cannot be used

    def _set_damaged_locks_aside(self) -> bool:
        """True if one was. Nothing is deleted, and a repository's lock is moved only if a person says so."""
        if not (self.configs or self._locks.policy.exclusive):
            self._locks.held(personal_lock())
        moved = False
        for lock, error in list(self._locks.unusable.items()):
            if self.lock not in (None, lock):
                continue
            if self.only_new:
                raise error
            self.person.note(f"Error: {error}")
            is_mine = lock == personal_lock()
            offer = None if is_mine or self._locks.trust.covers(Path(lock)) else offer_for(Path(lock).parent)
            if offer and lock == project_lock() and self._decides(f"Trust {offer.words}, and mend it later?"):
                offer.give()
                moved = True
            elif (is_mine or self.person.is_present) and self.person.agrees(
                "Move it aside, and approve again?"
            ):
                aside = Path(lock).rename(f"{lock}.damaged-{os.urandom(3).hex()}")
                make_lock(lock)
                self.person.say(f"It is now {_shown(aside)}.\n")
                moved = True
                continue
            self.codes.append(2)
        return moved

    def _decides(self, question: Escaped) -> bool:
        """For the answer "trust", which --yes never gives."""
        return self.person.is_present and not self._locks.policy.exclusive and self.person.agrees(question)

    # Servers that are not protected

    def _jobs(self) -> list[_Job]:
        """A job for each entry that wrapping or approving would mend, with its lock and its name there."""
        entries = [server.entry for server in self._found.servers]
        self._names: dict[str, Names] = {}
        self._for_the_team: dict[Path, bool] = {}
        # Those that are protected come first, so that a newcomer cannot take the name of one.
        for entry, _, gap, _ in self._found.servers:
            if not gap and (lock := lock_of(entry)):
                self._names_in(lock).claim(entry)
        jobs = []
        for entry, _, gap, _ in sorted(self._found.waiting_servers, key=lambda each: not each.entry.wrapped):
            if gap and gap.command and is_named(self.name, entry.name) and (job := self._job_for(entry)):
                jobs += [job] if self._is_wanted(job.lock, entry.name) else []
        for path in {entry.path for entry in entries}:
            remove_leftovers(path)
        for job in jobs:
            self._give_a_name(job)
        for names in self._names.values():
            names.save()
        return jobs

    def _names_in(self, lock: str) -> Names:
        if lock not in self._names:
            entries = (server.entry for server in self._found.servers)
            self._names[lock] = Names(lock, self._locks.held(lock), entries)
        return self._names[lock]

    def _job_for(self, entry: Entry) -> _Job | None:
        lock, on_path = lock_of(entry), can_start(Local(("facevalue",)))
        if lock and os.path.exists(lock) and not entry.lock_is_shared:
            return _Job(entry, lock, portable=False)
        repository = None if entry.plugin else repository_for(entry.path)
        is_portable = bool(entry.launcher and is_bare(entry.launcher.argv[0]))
        if lock and os.path.exists(lock) and is_portable:
            return _Job(entry, lock, portable=False)  # Wrapping keeps it as portable as it is.
        if not (repository and (is_portable or is_tracked(entry.path))):
            return _Job(entry, personal_lock(), portable=False)
        if not on_path and self.only_new:
            self._skip(entry.name, "Git tracks its config, so facevalue has to be on your PATH")
            return None
        if entry.path not in self._for_the_team:
            self._for_the_team[entry.path] = on_path and (
                is_portable or self._is_for_the_team(entry, repository)
            )
        if self._for_the_team[entry.path]:
            return _Job(
                entry, lock if lock and os.path.exists(lock) else project_lock(repository), portable=True
            )
        return _Job(entry, personal_lock(), portable=False)

    def _is_for_the_team(self, entry: Entry, repository: Path) -> bool:
        """For a config that Git tracks. An earlier answer shows in its other entries, or in a lock."""
        for other in (each.entry for each in self._found.servers if each.entry.path == entry.path):
            if lock_of(other):
                return other.lock_is_shared
        if self._names_in(personal_lock()).has_name_for(entry):
            return False
        if entry.name in self._locks.held(project_lock(repository)) or self.lock:
            return self.lock != personal_lock()
        if self.person.is_present:
            self.person.say(
                f"Git tracks {_shown(entry.path)}. You can protect it for your team, who then need facevalue "
                "on their PATH, or only for yourself, in a copy that you do not commit."
            )
        return not self.person.is_present or self.person.agrees("Protect it for your team?", default=True)

    def _give_a_name(self, job: _Job) -> None:
        entry, names, held = job.entry, self._names_in(job.lock), self._locks.held(job.lock)
        was_shared, plain = names.is_shared(entry), entry.lock_name
        # A repository's lock serves one project. The person's may hold a namesake that cannot be seen here.
        is_at_the_top = job.lock != personal_lock() and entry.folder in (None, Path(job.lock).parent)
        job.name = names.claim(entry, adopt=is_at_the_top)
        own = held.get(job.name)
        # Rejecting one item of a new server leaves the rest of it to be answered.
        job.is_ready = job.was_approved = own is not None and bool(
            own.forms or own.rejects() or not own.rejected
        )
        if not job.is_ready and plain in held and (was_shared or names.is_unclaimed(plain)):
            job.inherits = plain

    def _list(self, jobs: list[_Job]) -> None:
        """Get consent, and list each server once."""
        if not jobs:
            return
        if self.person.is_present:
            self.person.say(
                "Each server that you approve is then wrapped: its host will run it behind the proxy."
            )
        targets = {job: target_of(job.entry, name=job.name) for job in jobs}
        groups = list(by_endpoint(list(targets.values())).values())
        self.person.list_servers(list(targets.values()))
        # Of the entries that run one server under one name, only one target is filled in.
        for group in groups:
            for target in group:
                twins = (each.snapshot for each in group if each.snapshot.name == target.snapshot.name)
                target.snapshot = max(twins, key=lambda each: (bool(each.results), bool(each.reason)))
        for job, target in targets.items():
            job.snapshot = target.snapshot
            if job.inherits and target.snapshot.results:
                self._inherit(job, job.inherits, target.snapshot)
        if any(job.inherits for job in jobs):
            self._found.locks = Locks()

    def _inherit(self, job: _Job, name: str, snapshot: Snapshot) -> None:
        """Copy to the server's own name what it lists just as it was approved. The old name keeps it too."""
        old = self._locks.held(job.lock)[name]
        is_separated = lock_of(job.entry) == job.lock
        if not is_separated and not any(
            item.key in old.forms for item in snapshot.items if item.kind != "server"
        ):
            return
        with editing(job.lock) as servers:
            own = servers.setdefault(
                job.name, Approval(pin_resources=old.pin_resources, rejected=dict(old.rejected))
            )
            own.add([item for item in snapshot.items if old.covers(item)], (), keep=True)
        job.is_ready = job.was_approved = True
        if is_separated:
            self.person.say(
                f'"{brief(name, 60)}" may have shared its approval, so it is now "{brief(job.name, 80)}".'
            )
            waiting.forget(name, job.lock)
            if isinstance(job.entry.endpoint, Remote):
                from facevalue._transport.accounts import hand_over, owner_of

                hand_over(job.entry.endpoint.url, owner_of(name, job.lock), owner_of(job.name, job.lock))

    # The questions, in the order in which they are put

    def _about_changes(self, jobs: list[_Job]) -> list[Question]:
        """What the proxies kept. The servers that have lost a tool come first."""
        if self.only_new:
            return []
        listed = {
            (job.lock, name)
            for job in jobs
            if job.snapshot and job.snapshot.results
            for name in (job.name, job.inherits)
        }
        changes: list[Change] = []
        for record in records_for(self.person, self.lock, self.name):
            key = record.lock, record.name
            if (
                key in listed
                or record.lock in self._locks.unusable
                or (self.configs and key not in self._found.changes)
            ):
                continue
            change = change_in(record, self._locks)
            if error := self._locks.unusable.get(record.lock or ""):
                self.person.note(f"Error: {error}")
                self.codes.append(2)
            elif record.lock is None:
                name = brief(record.name, 60)
                self.person.warn(
                    f'There is no lock to approve "{name}" in. Read it with `facevalue review --refused`.'
                )
                self.codes.append(3)
            elif change:
                changes.append(change)
        questions = []
        for record, _, _ in sorted(changes, key=lambda change: not change.withheld):
            approvals = {record.name: self._locks.enforced(record) or Approval()}
            questions += questions_about(
                [as_received(record)], record.lock or "", approvals, self.pin_resources
            )
        return questions

    def _about_servers(self, jobs: list[_Job]) -> dict[Question, list[_Job]]:
        groups: dict[str, dict[str, list[_Job]]] = defaultdict(lambda: defaultdict(list))
        for job in jobs:
            if job.snapshot and job.snapshot.results and not (self.only_new and job.was_approved):
                groups[job.lock][job.name].append(job)
        questions: dict[Question, list[_Job]] = {}
        for lock, by_name in groups.items():
            snapshots = [group[0].snapshot for group in by_name.values() if group[0].snapshot]
            own = self._locks.held(lock) | self._locks.accepted(
                lock, (name for name in by_name if by_name[name][0].is_shared)
            )
            policy = self._locks.policy
            approvals = {
                each.name: policy.applied(each.name, own.get(each.name), each.items) or Approval()
                for each in snapshots
            }
            about = questions_about(snapshots, lock, approvals, self.pin_resources)
            questions.update(zip(about, by_name.values(), strict=True))
        return questions

    def _about_repositories(self, jobs: list[_Job]) -> list[Question]:
        """What a repository's lock holds for its servers, and this person has not accepted."""
        names = defaultdict(list, {lock: list(some) for lock, some in self._found.repositories.items()})
        for job in jobs:
            names[job.lock] += [job.name] if job.is_shared and not job.snapshot else []
        questions = []
        for lock in names:
            is_trusted = self._locks.trust.covers(Path(lock))
            offer = None if is_trusted else offer_for(repository_of(Path(lock).parent) or Path(lock).parent)
            for name in self._locks.unaccepted(lock, names[lock]):
                if not self._is_wanted(lock, name) or (self.only_new and personal.has_answered(lock, name)):
                    continue
                held = {name: self._locks.held(lock)[name]}
                for change in compare(self._locks.accepted(lock, [name]), held):
                    for note in change.notes:
                        self.person.warn(f'{_shown(lock)}, for "{brief(name, 60)}": {note}')
                    if change.review.pending or change.review.obstacle:
                        questions.append(Question(change.review, lock, offer, of_lock=True))
                    elif self.person.agrees("Accept that?"):
                        personal.accept(lock, held, {name: []}, [name])
                        self.codes.append(0)
                    else:
                        self.codes.append(3)
        return questions

    def follow_up(self, outcome: Outcome) -> None:
        """Act on the answer to one of `questions`."""
        jobs = self._jobs_of.get(outcome.question, [])
        review = outcome.review
        for job in jobs:
            job.is_ready |= outcome.recorded
        if not outcome.code and (jobs or not review.snapshot.whole):
            waiting.forget(review.name, outcome.question.lock)
        if outcome.recorded and not review.snapshot.whole and not (review.approval and review.approval.forms):
            self.person.say("That was only what the host has asked for so far. To approve all of this server")
            self.person.say(
                f"at once, run `facevalue approve --name {brief(review.name, 60)}` with its config."
            )

    # Editing the hosts' configs

    def _block(self, jobs: list[_Job]) -> None:
        """Offer to wrap the servers that have no approval, so that the proxy passes nothing of them."""
        unlisted = {job.name: job for job in jobs if job.snapshot and not job.snapshot.results}
        for job in unlisted.values():
            self._skip(job.name, (job.snapshot and job.snapshot.reason) or "it lists nothing")
        # A script may lack the variables that a server needs, and must not cut that server off.
        jobs = [job for job in jobs if not (self.only_new and job.name in unlisted)]
        are_open = {server.entry for server in self._found.waiting_servers if server.is_open}
        if jobs := [job for job in jobs if job.entry in are_open]:
            names = names_of(job.entry.name for job in jobs)
            self.person.warn(f"Unless it is blocked, a model still gets what you did not approve of {names}.")
            is_blocked = self.person.agrees("Block that until you approve it?", default=True)
            for job in jobs:
                job.is_ready = is_blocked

    def _wrap(self, jobs: list[_Job]) -> None:
        groups: dict[tuple[str, bool, Mode], list[_Job]] = defaultdict(list)
        for job in jobs:
            groups[job.lock, job.portable, job.mode].append(job)
        backups: dict[Path, Path] = {}
        for (lock, portable, mode), group in groups.items():
            make_lock(lock)
            self._wrap_alike(group, Options(mode, lock=lock), portable, backups)
        if not backups:
            return
        self.codes.append(0)
        configs = Escaped(", ".join(map(_shown, backups)))
        wrapped = names_of(job.entry.name for job in jobs if job.entry.path in backups)
        folder = _shown(next(iter(backups.values())).parent)
        self.person.say(f"Wrapped {wrapped} in {configs}. Backups are in {folder}.")
        for path, lock in {job.entry.path: job.lock for job in jobs if job.entry.path in backups}.items():
            if self._for_the_team.get(path):
                self.person.warn(
                    f"Commit {_shown(path)} together with {_shown(lock)}. Without that lock, and facevalue "
                    "on the PATH, these servers do not start in another clone or worktree."
                )
            elif path in self._for_the_team:
                self.person.warn(
                    f"{_shown(path)} now holds paths of this machine, so do not commit that change."
                )
        self.person.warn("Restart each host. A conversation that is open still has the server unprotected.")

    def _wrap_alike(
        self, jobs: list[_Job], options: Options, portable: bool, backups: dict[Path, Path]
    ) -> None:
        names = {_place(job.entry): job.name for job in jobs}
        plans = plan_wrap(
            [job.entry.path for job in jobs],
            options,
            only=lambda entry: _place(entry) in names,
            portable=portable,
            name_of=lambda entry: names[_place(entry)],
        )
        for name, why in (refusal for plan in plans.plans for refusal in plan.refused):
            self._skip(name, why)
        for path, error in plans.unread:
            self._skip(str(path), f"{error}")
        carry_out(plans, backups.__setitem__, lambda path, error: self._skip(str(path), f"{error}"))

    def _skip(self, name: str, reason: Escaped) -> None:
        self.person.warn(f"Skipped {brief(name, 200)}: {reason}.")
        self.codes.append(3)

    def offer_to_go_without(self) -> None:
        """The way on from a server that is still not protected, or a config that cannot be read."""
        if self.lock or not (self._found.waiting_servers or self._found.unread):
            return
        now = self._take()
        for entry, _, gap, is_open in now.waiting_servers:
            if not (gap and is_open and is_named(self.name, entry.name)):
                continue
            name = Escaped(f'"{brief(entry.name, 60)}" in {_shown(entry.path)}')
            advice = Escaped(f"; {gap.advice}" if gap.advice else "")
            self.person.warn(f"{name} is not protected: {gap.reason}{advice}.")
            offer = offer_for(entry)
            if offer and self._decides("Use it unprotected, and stop asking?"):
                offer.give()
                self.codes.append(0)
            else:
                self.codes.append(3)
        for path, error in now.unread if self.name is None else ():
            self.person.warn(f"{_shown(path)}: {error}.")
            if path in now.unchecked and self._decides(
                "Go on without checking it, whenever it cannot be read?"
            ):
                excuse(path)
            self.codes.append(3)


def _place(entry: Entry) -> tuple[str, str | None, str]:
    return os.path.realpath(entry.path), entry.project, entry.name

"""Protecting servers: the questions about them, and wrapping those that then have an answer."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from facevalue._app.commands.give_trust import Subjects, excuse, offer_for, offer_for_files
from facevalue._app.commands.wrap import after_wrapping, carry_out, plan_wrap
from facevalue._app.questions.question import Outcome, Person, Question, questions_about
from facevalue._app.questions.sources import Source, TrustOffer, plugin_source, repository_source, shown
from facevalue._app.servers.jobs import Job, Planner, Stage, shown_from_here
from facevalue._app.servers.locks import Locks, make_lock, personal_lock
from facevalue._app.servers.server_answers import ServerKey, ServerState, Update, take_servers
from facevalue._app.targets import by_endpoint, is_named, target_of
from facevalue._base.errors import Problem, UnusableLock
from facevalue._base.reveal import Escaped, brief, names_of, reveal
from facevalue._hosts.editing.namesakes import lock_of, place_of, plugin_of
from facevalue._hosts.editing.plans import Plan
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.entry import Entry
from facevalue._hosts.reading.launcher import is_tracked
from facevalue._policy.approval import Approval
from facevalue._policy.comparison import compare
from facevalue._policy.options import Mode, Options
from facevalue._policy.snapshot import Snapshot
from facevalue._store import waiting
from facevalue._store.answers import editing_answers
from facevalue._store.files import private_folder, remove_leftovers
from facevalue._store.git import top_of
from facevalue._store.in_force import Place
from facevalue._store.lock import not_written
from facevalue._store.own_folder import refuse_under_an_agent
from facevalue._store.personal import OwnAnswers
from facevalue._store.shell import command_line
from facevalue._store.trust import Wrapped, editing_trust


def records_for(person: Person, lock: str | None, name: str | None) -> Iterator[waiting.Record]:
    """What the proxies kept. `lock` and `name` narrow it down."""
    for record in waiting.records():
        if lock not in (None, record.lock) or not is_named(name, record.name):
            continue
        if lock is None and record.lock and not os.path.exists(record.lock):
            person.note(f'Passed over "{brief(record.name, 60)}": its lock {reveal(record.lock)} is gone.')
            waiting.forget(record)
        else:
            yield record


def as_received(record: waiting.Record) -> Snapshot:
    return replace(record.snapshot, origin=Escaped("what this server last sent to your host"))


@dataclass(frozen=True)
class Scope:
    """What a command asks about: `configs`, or all that hosts load. `lock` and `name` narrow it down."""

    configs: Sequence[Path] = ()
    lock: str | None = None
    name: str | None = None
    pin_resources: bool | None = None
    # For a run that nobody reads: it takes only what is new and clean, and so is safe at every login.
    only_new: bool = False


@dataclass
class Protecting:
    """The servers' part of one run of the queue.

    Call `prepare`, `questions`, `follow_up` for each outcome, `finish` and `offer_to_go_without`, in order.
    """

    person: Person
    scope: Scope
    # An exit code for each thing that waited, apart from the outcomes of `questions`.
    codes: list[int] = field(default_factory=list)

    def prepare(self) -> None:
        """Deal with damaged locks, name each server that is not protected, and list those that need it."""
        self._state = self._take()
        if self._mend_damaged_locks():
            self._state = self._take()
        # These are read before any server is listed, so that a later update is never taken for answered.
        records = records_for(self.person, self.scope.lock, self.scope.name)
        self._records: dict[ServerKey, waiting.Record] = {(each.lock, each.name): each for each in records}
        self._planner = Planner(
            self._state, self.person, only_lock=self.scope.lock, unattended=self.scope.only_new
        )
        self._jobs = self._plan()
        self._forget_outdated_records()
        self._list(self._jobs_at(Stage.UNANSWERED))

    @property
    def configs_to_edit(self) -> set[Path]:
        """The real paths of the configs that `finish` may change."""
        return {Path(os.path.realpath(job.entry.path)) for job in self._jobs}

    def questions(self) -> list[Question]:
        """About what the proxies kept, then the servers that are not protected, then repositories' locks."""
        self._jobs_of = self._about_servers()
        return [*self._about_updates(), *self._jobs_of, *self._about_repositories()]

    def follow_up(self, outcome: Outcome) -> None:
        """Act on the answer to one of `questions`."""
        question = outcome.question
        if question.of_lock or not (outcome.recorded or outcome.trusted):
            return
        jobs = self._jobs_of.get(question, [])
        for job in jobs:
            job.stage = Stage.ANSWERED
        # A question with jobs was about a fresh listing. Any other was about what a proxy had kept.
        was_just_listed = bool(jobs)
        is_settled = outcome.code == 0
        record = self._records.get((question.lock, outcome.review.name))
        if record and (was_just_listed or is_settled):
            waiting.forget(record)
        if was_just_listed and not is_settled:
            self._keep_what_is_left(outcome)
        approval = outcome.review.approval
        had_approvals = bool(approval and approval.forms)
        if not (was_just_listed or outcome.trusted or had_approvals):
            name = brief(outcome.review.name, 60)
            self.person.say(
                "That was only what the host has asked for so far. To approve all of this server at once, "
                f"run `facevalue approve --name {name}` with its config."
            )

    def finish(self) -> None:
        """Wrap the servers that have an answer, and offer to block the others."""
        self._offer_to_block(self._jobs_at(Stage.UNANSWERED))
        self._offer_to_stop_wrapping(self._jobs_at(Stage.ANSWERED))
        self._wrap(self._jobs_at(Stage.ANSWERED, Stage.BLOCKED))
        unanswered = self._jobs_at(Stage.UNANSWERED, Stage.BLOCKED)
        if unanswered and self.person.is_present:
            entry = unanswered[0].entry
            command = command_line(["facevalue", "reject", entry.name])
            # We may be working in the folder where a prompt was held, and not in the person's.
            where = Escaped(f" in {shown(entry.folder)}" if entry.folder else "")
            self.person.say(f"To reject a server for good, run this{where}: {command}")

    def offer_to_go_without(self) -> None:
        """The way on from a server that is still not protected, or a config that cannot be read."""
        if self.scope.lock or not (self._state.waiting_servers or self._state.unread):
            return
        now = self._take()
        for server in now.waiting_servers:
            entry, gap = server.entry, server.gap
            if not (gap and server.is_open and is_named(self.scope.name, entry.name)):
                continue
            advice = Escaped(f"; {gap.advice}" if gap.advice else "")
            self.person.warn(f"{_in_words(entry)} is not protected: {gap.reason}{advice}.")
            if self._trusts("Use it unprotected, and stop asking?"):
                offer_for(entry).give()
                self.codes.append(0)
            else:
                self.codes.append(3)
        if self.scope.name is not None:
            return
        for path, error in now.unread:
            self.person.warn(f"{shown_from_here(path)}: {error}.")
            if path in now.unchecked and self._trusts(
                "Go on without checking it, whenever it cannot be read?"
            ):
                excuse(path)
            self.codes.append(3)

    def _take(self) -> ServerState:
        return take_servers(self.scope.configs, personal=True)

    @property
    def _locks(self) -> Locks:
        return self._state.locks

    def _jobs_at(self, *stages: Stage) -> list[Job]:
        return [job for job in self._jobs if job.stage in stages]

    def _is_wanted(self, lock: str, name: str) -> bool:
        return (
            is_named(self.scope.name, name)
            and self.scope.lock in (None, lock)
            and lock not in self._locks.unusable
        )

    def _trusts(self, question: Escaped) -> bool:
        """Ask for an answer that is a kind of trust, which --yes never gives."""
        return self.person.is_present and not self._locks.policy.exclusive and self.person.agrees(question)

    def _skip(self, name: str, reason: Escaped) -> None:
        self.person.warn(f"Skipped {brief(name, 200)}: {reason}.")
        self.codes.append(3)

    # Locks that cannot be used

    def _mend_damaged_locks(self) -> bool:
        """True if the person's answer changed anything."""
        # New servers go in the person's own lock, even if no entry reads it yet.
        if not (self.scope.configs or self._locks.policy.exclusive):
            self._locks.held(personal_lock())
        has_changed = False
        for lock, error in list(self._locks.unusable.items()):
            if self.scope.lock not in (None, lock):
                continue
            if self.scope.only_new:
                raise error
            self.person.note(f"Error: {error}")
            if self._offer_to_mend_later(lock):
                has_changed = True
                self.codes.append(2)
            elif self._offer_to_move_aside(lock):
                has_changed = True
            else:
                self.codes.append(2)
        return has_changed

    def _offer_to_mend_later(self, lock: str) -> bool:
        """A merge conflict is best resolved, and the hook lets the person do that in a trusted repository."""
        top = Machine.current().projects()[-1]
        is_projects = lock != personal_lock() and Path(lock).is_relative_to(os.path.realpath(top))
        if not is_projects or self._locks.trust.covers(Path(lock)) or Path.home().is_relative_to(top):
            return False
        offer = offer_for(top)
        if not self._trusts(f"Trust {offer.words}, and mend it later?"):
            return False
        offer.give()
        return True

    def _offer_to_move_aside(self, lock: str) -> bool:
        """Nothing is deleted, and a repository's lock is moved only if a person says so."""
        if lock == personal_lock():
            refuse_under_an_agent()
        elif not self.person.is_present:
            return False
        if not self.person.agrees("Move it aside, and approve again?"):
            return False
        try:
            aside = Path(lock).rename(f"{lock}.damaged-{os.urandom(3).hex()}")
        except OSError as error:
            raise not_written(lock, error) from None
        make_lock(lock)
        self.person.say(f"It is now {shown_from_here(aside)}.\n")
        return True

    # Servers that are not protected

    def _plan(self) -> list[Job]:
        """A job for each entry that wrapping or approving would mend."""
        for path in {server.entry.path for server in self._state.servers}:
            remove_leftovers(path)
        jobs = []
        # A plugin's entry comes last, so that the person's own gets the plain name.
        for server in sorted(self._state.waiting_servers, key=lambda each: bool(each.entry.plugin)):
            entry = server.entry
            if not (server.gap and server.gap.command and is_named(self.scope.name, entry.name)):
                continue
            try:
                job = self._planner.job_for(entry)
            except Problem as problem:
                self._skip(entry.name, f"{problem}")
                continue
            if self._is_wanted(job.lock, entry.name):
                jobs.append(job)
        self._planner.save_names()
        return jobs

    def _forget_outdated_records(self) -> None:
        """An entry that has lost its wrapping may now run another release than the one that its proxy saw.

        If it does not, the proxy makes the same record again when its host next lists.
        """
        entries = [server.entry for server in self._state.servers]
        still_wrapped = {(lock_of(entry), entry.lock_name) for entry in entries}
        for key in {(job.lock, job.name) for job in self._jobs} - still_wrapped:
            if key in self._records:
                waiting.forget(self._records.pop(key))

    def _list(self, jobs: list[Job]) -> None:
        """Get consent, and list each server once."""
        if not jobs:
            return
        if self.person.is_present:
            self.person.say(
                "facevalue will stand between each server that you approve and its host, so that the model "
                "gets only what you approved.\n"
            )
        targets = {job: target_of(job.entry, name=job.name) for job in jobs}
        groups = list(by_endpoint(list(targets.values())).values())
        self.person.list_servers(list(targets.values()))
        # Of the entries that run one server under one name, only one target is filled in. Give each
        # the snapshot that has results, or failing that, the one that says why there are none.
        for group in groups:
            for target in group:
                twins = (each.snapshot for each in group if each.snapshot.name == target.snapshot.name)
                target.snapshot = max(twins, key=lambda each: (bool(each.results), bool(each.reason)))
        for job, target in targets.items():
            job.snapshot = target.snapshot
            if lock_of(job.entry) != job.lock:
                job.name = self._locks.policy.name_for(job.name, job.snapshot.items)
            if job.name != job.snapshot.name:
                job.snapshot = replace(job.snapshot, name=job.name)

    def _keep_what_is_left(self, outcome: Outcome) -> None:
        """The server is now in the lock. Without this, the rest would not wait until a host listed it."""
        review = outcome.review
        actions = {}
        for each in (*outcome.left, *(each for each in review.items if each.held_back)):
            is_served = each.state == "changed" and not each.withheld
            actions[each.key] = "as-approved" if is_served else "withheld"
        snapshot = Snapshot(review.name, review.snapshot.results, whole=False, masked=review.snapshot.masked)
        try:
            waiting.keep(waiting.Record(outcome.question.lock, snapshot, actions), waiting.NO_HOST)
        except OSError as error:
            self.person.warn(
                f"What you left unanswered could not be noted ({error.strerror}). It is withheld."
            )

    # The questions, in the order in which they are put

    def _about_updates(self) -> list[Question]:
        """What the proxies kept. The servers that have lost a tool come first."""
        if self.scope.only_new:
            return []
        just_listed = {(job.lock, job.name) for job in self._jobs if job.snapshot and job.snapshot.results}
        updates: list[Update] = []
        for key, record in self._records.items():
            if key in just_listed or record.lock in self._locks.unusable:
                continue
            if self.scope.configs and key not in self._state.changes:
                continue
            update = self._update_to_ask_about(record)
            if update:
                updates.append(update)
        questions = []
        for update in sorted(updates, key=lambda update: not update.withheld):
            record = update.record
            assert record.lock is not None
            approvals = {record.name: update.approval or Approval()}
            [question] = questions_about(
                [as_received(record)], record.lock, approvals, self.scope.pin_resources
            )
            entries = [server.entry for server in self._state.servers]
            own = [each for each in entries if (lock_of(each), each.lock_name) == (record.lock, record.name)]
            questions.append(self._with_trust(question, own))
        return questions

    def _update_to_ask_about(self, record: waiting.Record) -> Update | None:
        if record.lock is None:
            name = brief(record.name, 60)
            self.person.warn(
                f'There is no lock to approve "{name}" in. Read it with `facevalue review --refused`.'
            )
            self.codes.append(3)
            return None
        update = self._state.update_in(record)
        error: UnusableLock | None = self._locks.unusable.get(record.lock)
        if error:
            self.person.note(f"Error: {error}")
            self.codes.append(2)
            return None
        return update

    def _about_servers(self) -> dict[Question, list[Job]]:
        """One question for each name in each lock, with the jobs that its answer settles."""
        by_lock: dict[str, dict[str, list[Job]]] = defaultdict(lambda: defaultdict(list))
        for job in self._jobs:
            if job.snapshot and _can_be_shown(job.snapshot):
                by_lock[job.lock][job.name].append(job)
        questions: dict[Question, list[Job]] = {}
        for lock, by_name in by_lock.items():
            snapshots, approvals = [], {}
            for name, (job, *_) in by_name.items():
                assert job.snapshot is not None
                snapshots.append(job.snapshot)
                approvals[name] = self._locks.in_force(job.place, job.snapshot.items) or Approval()
            about = questions_about(snapshots, lock, approvals, self.scope.pin_resources)
            for question, jobs in zip(about, by_name.values(), strict=True):
                if question.review.snapshot.results:
                    question = self._with_trust(question, [job.entry for job in jobs])
                questions[question] = jobs
        return questions

    def _with_trust(self, question: Question, entries: Sequence[Entry]) -> Question:
        """Add the answer "trust" to a server's question. A plugin's server is trusted with its plugin."""
        assert question.lock is not None
        name = question.review.name
        approval = question.review.approval
        if self._locks.policy.exclusive or (approval and approval.trusted):
            return question
        server = Wrapped.of(question.lock, name)
        # The name tells the servers of one lock apart, and two locks may each have a `db`.
        source = question.source
        if question.lock != personal_lock():
            source = source._replace(origin=f"{source.origin}, approved in {shown_from_here(question.lock)}")
        with_plugin = _offer_for_plugin(entries)

        def give() -> None:
            if with_plugin:
                with_plugin.offer.give()
            with editing_trust() as trust:
                trust.wrapped.add(server)

        if with_plugin:
            return replace(question, source=with_plugin.source, trust=with_plugin.offer._replace(give=give))
        covers = Escaped("You will not be asked when it changes. Anything that hides text is still withheld.")
        return replace(
            question, source=source, trust=TrustOffer(f'the server "{brief(name, 60)}"', give, covers)
        )

    def _about_repositories(self) -> list[Question]:
        """What a repository's lock holds for its servers, and this person has not accepted."""
        not_accepted = dict(self._state.not_accepted)
        for job in self._jobs_at(Stage.ANSWERED):
            rest = self._locks.not_accepted(job.place) if job.is_shared else None
            if rest is not None:
                not_accepted[job.lock, job.name] = rest
        questions = []
        for (lock, name), rest in not_accepted.items():
            if not self._is_wanted(lock, name):
                continue
            if self.scope.only_new and self._locks.has_answered(Place(lock, name)):
                continue
            question = self._about_one_in_repository(lock, name, rest)
            if question:
                questions.append(question)
        return questions

    def _about_one_in_repository(self, lock: str, name: str, rest: Approval) -> Question | None:
        """`rest` is what waits of the lock's approval. With no item in it, it is answered here and now."""
        held = self._locks.held(lock)[name]
        # The review shows the lock as a change from the part of it that the person has accepted.
        accepted = held.with_only(item for item in held.items if not rest.covers(item))
        if not rest.pin_resources:
            accepted.pin_resources = True
        [change] = compare({name: accepted}, {name: held})
        for note in change.notes:
            self.person.warn(f'{shown_from_here(lock)}, for "{brief(name, 60)}": {note}')
        if rest.forms:
            top = top_of(Path(lock).parent) or Path(lock).parent
            offer = None if self._locks.trust.covers(Path(lock)) else offer_for(top)
            return Question(change.review, lock, trust=offer, of_lock=True, source=repository_source(top))
        if self.person.agrees("Accept that?"):
            with editing_answers() as answers:
                OwnAnswers(answers, lock, name).accept((), resources_as_data=True)
            self.codes.append(0)
        else:
            self.codes.append(3)
        return None

    # Editing the hosts' configs

    def _offer_to_block(self, jobs: list[Job]) -> None:
        """Offer to wrap the servers that have no answer, so that the proxy passes nothing of them."""
        unlisted = {job.name: job.snapshot for job in jobs if job.snapshot and not job.snapshot.results}
        for name, snapshot in unlisted.items():
            if not _can_be_shown(snapshot):
                self._skip(name, snapshot.reason or "it lists nothing")
        if self.scope.only_new:
            # A script may lack the variables that a server needs, and must not cut that server off.
            jobs = [job for job in jobs if job.name not in unlisted]
        open_entries = {server.entry for server in self._state.waiting_servers if server.is_open}
        jobs = [job for job in jobs if job.entry in open_entries]
        if not jobs:
            return
        names = names_of(job.entry.name for job in jobs)
        configs = Escaped(", ".join(map(shown_from_here, dict.fromkeys(job.entry.path for job in jobs))))
        self.person.warn(
            f"A host would still give the model the tools of servers that you have not approved: {names}. "
            f"To stop that, facevalue has to edit {configs}."
        )
        if self.person.agrees("Keep those tools from the model until you approve them?", default=True):
            for job in jobs:
                job.stage = Stage.BLOCKED

    def _offer_to_stop_wrapping(self, jobs: list[Job]) -> None:
        """Some hosts put their own entry back at every start, and then wrapping it again never lasts.

        The first time it may be the person's own doing, as with `unwrap`, so they are asked from the second.
        """
        first_time = []
        rejected = _rejected_among(jobs)
        for job in jobs:
            entry = job.entry
            # A plugin's update or a Git checkout is expected to bring its own entry back.
            if entry.plugin or is_tracked(entry.path):
                continue
            # Never suggest leaving a rejected server unwrapped, which would give it to the model.
            if job in rejected:
                continue
            # A job with a snapshot had no answer before this run.
            has_lost_its_wrapping = job.was_wrapped and not entry.wrapped
            if not has_lost_its_wrapping or job.snapshot:
                continue
            if not (_has_come_back_before(entry) and self.person.is_present):
                first_time.append(entry.name)
                continue
            self.person.warn(f"{_in_words(entry)} is unwrapped again. Its host may do that at every start.")
            if self._trusts("Use it unprotected, and stop asking?"):
                offer_for(entry).give()
                job.stage = Stage.LEFT_UNWRAPPED
                self.codes.append(0)
        if first_time:
            command = command_line(["facevalue", "trust", "--server", first_time[0]])
            self.person.say(
                f"facevalue had wrapped {names_of(first_time)} before. If a host puts its own entry back at "
                f"every start, you can leave that one unwrapped for good, as in: {command}"
            )

    def _wrap(self, jobs: list[Job]) -> None:
        groups: dict[tuple[str, bool, Mode], list[Job]] = defaultdict(list)
        for job in jobs:
            groups[job.lock, job.portable, job.mode].append(job)
        backups: dict[Path, Path] = {}
        saved: list[Plan] = []
        for (lock, portable, mode), group in groups.items():
            make_lock(lock)
            saved += self._wrap_alike(group, Options(mode, lock=lock), portable, backups)
        if not backups:
            return
        self.codes.append(0)
        self._say_what_was_wrapped([job for job in jobs if job.entry.path in backups], backups)
        self.person.warn("Restart each host. A conversation that is open still has the server unprotected.")
        for line in after_wrapping(saved):
            self.person.say(line)

    def _wrap_alike(
        self, jobs: list[Job], options: Options, portable: bool, backups: dict[Path, Path]
    ) -> list[Plan]:
        """Wrap entries that get the same options. Each config that is saved is added to `backups`."""
        names = {_slot_of(job.entry): job.name for job in jobs}
        plans = plan_wrap(
            [job.entry.path for job in jobs],
            options,
            only=lambda entry: _slot_of(entry) in names,
            portable=portable,
            name_of=lambda entry: names[_slot_of(entry)],
        )
        for plan in plans.plans:
            for name, why in plan.refused:
                self._skip(name, why)
        for path, error in plans.unread:
            self._skip(str(path), f"{error}")

        def on_saved(path: Path, backup: Path) -> None:
            backups[path] = backup

        def on_failed(path: Path, error: Problem) -> None:
            self._skip(str(path), f"{error}")

        return carry_out(plans, on_saved, on_failed)

    def _say_what_was_wrapped(self, jobs: list[Job], backups: dict[Path, Path]) -> None:
        configs = Escaped(", ".join(map(shown_from_here, backups)))
        folder = shown_from_here(next(iter(backups.values())).parent)
        rejected = _rejected_among(jobs)
        kept_out = [job for job in jobs if job.stage is Stage.BLOCKED or job in rejected]
        protected = names_of(job.entry.name for job in jobs if job not in kept_out)
        blocked = names_of(job.entry.name for job in kept_out)
        if protected and blocked:
            done = Escaped(f"Protected {protected}, and kept the tools of {blocked} from the model")
        elif protected:
            done = f"Protected {protected}"
        else:
            done = f"Kept the tools of {blocked} from the model"
        self.person.say(f"\n{done}, by an edit to {configs}. Backups are in {folder}.")
        for path, lock in {job.entry.path: job.lock for job in jobs}.items():
            if path not in self._planner.for_the_team:
                continue
            if self._planner.for_the_team[path]:
                self.person.warn(
                    f"Commit {shown_from_here(path)} together with {shown_from_here(lock)}. "
                    "Without that lock, and facevalue on the PATH, these servers do not start in another "
                    "clone or worktree."
                )
            else:
                self.person.warn(
                    f"{shown_from_here(path)} now holds paths of this machine, so do not commit that change. "
                    "Git may undo it, and a new worktree lacks it. `facevalue approve` then edits the file "
                    "again."
                )


def _can_be_shown(snapshot: Snapshot) -> bool:
    """A server that failed has a review too, which says why."""
    return bool(snapshot.results) or (snapshot.reason is not None and not snapshot.skipped)


def _rejected_among(jobs: list[Job]) -> list[Job]:
    """The locks are read afresh, since the person may have rejected a server in this very run."""
    locks = Locks()
    return [job for job in jobs if (locks.in_force(job.place) or Approval()).rejects()]


class _PluginOffer(NamedTuple):
    source: Source
    offer: TrustOffer


def _offer_for_plugin(entries: Sequence[Entry]) -> _PluginOffer | None:
    """The source and the offer of the plugin that all these entries come with, if there is one."""
    plugins = list(filter(None, map(plugin_of, entries)))
    # A plugin that a host runs from its own folder is trusted by its path, apart from its server.
    if not plugins or len(plugins) < len(entries) or not all(plugin.is_copy for plugin in plugins):
        return None
    source = plugin_source(plugins[0].key, plugins[0].source)
    subjects = Subjects(plugins={plugin.key: plugin.source for plugin in plugins})
    return _PluginOffer(source, offer_for_files(source, subjects, forms=[]))


def _has_come_back_before(entry: Entry) -> bool:
    """Whether this entry has lost its wrapping at least once before. This call counts as once."""
    with contextlib.suppress(OSError):
        marker = private_folder("wrapped-again") / place_of(entry)
        if marker.exists():
            return True
        marker.touch()
    return False


def _in_words(entry: Entry) -> Escaped:
    return f'"{brief(entry.name, 60)}" in {shown_from_here(entry.path)}'


def _slot_of(entry: Entry) -> tuple[str, str | None, str]:
    return os.path.realpath(entry.path), entry.project, entry.name

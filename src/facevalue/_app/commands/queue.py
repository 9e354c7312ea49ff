"""The queue: putting all that waits to a person. It is the work of plain `approve`, and of `setup`.

Whatever makes the hook hold a prompt has an answer here. Each step looks at the files as they are and does
only what is missing, so a run that was interrupted is finished by the next one.
"""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from facevalue._app import migration
from facevalue._app.commands.check_targets import Checked
from facevalue._app.files import file_questions
from facevalue._app.files.file_answers import (
    Answer,
    File,
    FileAnswers,
    excuse_for,
    holding_any_of,
    record_as_they_are,
)
from facevalue._app.hook import offer as hook_offer
from facevalue._app.hook.causes import is_held, variables_in_force
from facevalue._app.questions.question import Outcome, Person, Question, is_settled, put_to, worst
from facevalue._app.servers.protect import Protecting, Scope, as_received, records_for
from facevalue._app.targets import Wanted
from facevalue._base.reveal import Escaped, brief, names_of
from facevalue._hosts.known.catalog import host_with_id, loading_variables
from facevalue._hosts.known.host import Host
from facevalue._policy.review import exit_code, reviews_of
from facevalue._policy.snapshot import Snapshot
from facevalue._store import held
from facevalue._store.answers import Version, editing_answers
from facevalue._store.lock import find_lock, read_lock, read_policy
from facevalue._store.own_folder import refuse_under_an_agent
from facevalue._store.trust import Trust


def review(wanted: Wanted, person: Person) -> Checked:
    """`facevalue review --refused`: what the proxies kept. `wanted` narrows it down by lock and name."""
    kept: dict[str | None, list[Snapshot]] = defaultdict(list)
    for record in records_for(person, _real_lock(wanted), wanted.name):
        kept[record.lock].append(as_received(record))
    if not kept:
        _say_nothing_waits(wanted, person)
    reviews = [each for lock in kept for each in reviews_of(kept[lock], read_lock(lock) if lock else None)]
    return Checked(reviews, exit_code(reviews))


def approve(wanted: Wanted, person: Person, pin_resources: bool | None) -> int:
    """Plain `facevalue approve`: first what was held, wherever that was, and then the rest from here."""
    # Recording an answer would refuse too, but only after the person had read it all.
    refuse_under_an_agent()
    queue = Queue(person, Scope(lock=_real_lock(wanted), name=wanted.name, pin_resources=pin_resources))
    held_here = []
    holds = held.holds() if queue.scope.lock is None else []
    for hold in holds:
        host = host_with_id(hold.host_id)
        if host and _is_here(hold):
            # The record stays, in case the person leaves this unanswered and comes back from another folder.
            held_here.append(host)
        elif host:
            _answer_elsewhere(hold, host, queue)
    queue.run([None, *held_here])
    if queue.scope.lock is None and queue.scope.name is None:
        queue.codes += hook_offer.offer_what_is_missing(person)
    if queue.codes:
        return worst(queue.codes)
    _say_nothing_waits(wanted, person)
    # A name or a lock that matches nothing may be mistyped, and must not pass for an approval.
    return 3 if wanted.name or wanted.lock else 0


def _is_here(hold: held.Hold) -> bool:
    is_same_folder = os.path.realpath(hold.folder) == os.path.realpath(os.curdir)
    return is_same_folder and hold.variables == variables_in_force()


def _answer_elsewhere(hold: held.Hold, host: Host, queue: "Queue") -> None:
    with _as_the_host_saw_it(hold):
        if is_held(host):
            queue.person.say(f"A prompt in {brief(host.name)} was held in {brief(hold.folder, 300)}.\n")
            queue.run([host])
        is_over = not is_held(host)
    if is_over:
        held.forget(hold)


@contextlib.contextmanager
def _as_the_host_saw_it(hold: held.Hold) -> Iterator[None]:
    """Work in the host's folder, and with its profile."""
    before = {name: os.environ.get(name) for name in loading_variables()}
    try:
        _set_variables({name: hold.variables.get(name) for name in before})
        with contextlib.chdir(hold.folder):
            yield
    finally:
        _set_variables(before)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _real_lock(wanted: Wanted) -> str | None:
    if wanted.lock is None:
        return None
    return os.path.realpath(find_lock(wanted.lock))


def _say_nothing_waits(wanted: Wanted, person: Person) -> None:
    if wanted.lock or wanted.name:
        person.note("Nothing waits for this --name and --lock. Leave them out to see what does.")
    else:
        person.note("Nothing waits for you.")


@dataclass
class Queue:
    """One command's questions."""

    person: Person
    scope: Scope
    # An exit code for each thing that waited.
    codes: list[int] = field(default_factory=list)
    # What the person left unanswered in one folder, and so is not asked about again in the next.
    _left_files: set[Version] = field(default_factory=set)
    _left_servers: set[tuple[str | None, str]] = field(default_factory=set)

    def run(self, hosts: Sequence[Host | None] = (None,)) -> None:
        """Ask about the working folder's servers, and the files that these hosts load. `None` is any host."""
        migration.upgrade()
        servers = Protecting(self.person, self.scope, self.codes)
        servers.prepare()
        answers = _file_answers()
        files = self._files(answers, hosts)
        about_files = file_questions.about_waiting(list(filter(self._is_to_be_asked, files)), answers)
        about_servers = [each for each in servers.questions() if _server_of(each) not in self._left_servers]

        for outcome in self._ask([*about_servers, *about_files]):
            if outcome.question in about_files:
                self.codes.append(self._follow_up_file(outcome, about_files[outcome.question]))
            else:
                self.codes.append(outcome.code)
                servers.follow_up(outcome)
                if outcome.code:
                    self._left_servers.add(_server_of(outcome.question))

        with _keeping_approved(holding_any_of(files, servers.configs_to_edit)):
            servers.finish()
        servers.offer_to_go_without()

    def _files(self, answers: FileAnswers, hosts: Sequence[Host | None]) -> list[File]:
        """Each file once, however many paths lead to it."""
        if self.scope.configs or self.scope.lock:
            return []
        files: dict[object, File] = {}
        for host in hosts:
            for file in answers.loaded_by(host):
                files.setdefault((file.version, file.answer, os.path.realpath(file.path)), file)
        return list(files.values())

    def _is_to_be_asked(self, file: File) -> bool:
        if not file.holds_a_prompt or file.version in self._left_files:
            return False
        if self.scope.name is not None and self.scope.name != file.name:
            return False
        if self.scope.only_new:
            return file.answer is Answer.UNAPPROVED and not file.has_changed
        return True

    def _ask(self, questions: list[Question]) -> list[Outcome]:
        policy = read_policy()
        if policy.exclusive:
            # The person cannot answer anything here. A question with no lock is about a file that waits.
            unsettled = [each for each in questions if each.lock is None or not is_settled(each.review)]
            if unsettled:
                names = names_of(each.review.name for each in unsettled)
                self.person.warn(f"Your organisation has not approved all of {names}; {policy.advice}.")
                self.codes.append(3)
                questions = [each for each in questions if each not in unsettled]
        for lock in {question.lock for question in questions if question.lock}:
            Path(lock).parent.mkdir(parents=True, exist_ok=True)
        if not questions:
            return []
        return put_to(self.person, questions, self.scope.pin_resources)

    def _follow_up_file(self, outcome: Outcome, file: File) -> int:
        """Offer the way on from a file that no answer settles. Gives the exit code for this file."""
        if not outcome.code:
            return 0
        is_stuck = outcome.review.obstacle or any(each.obstacle for each in outcome.left)
        if not is_stuck:
            self._left_files.add(file.version)
            return outcome.code
        # This is a kind of trust, which --yes never gives.
        question = Escaped(f'Let models read "{brief(file.name, 60)}" unchecked, until it changes?')
        if not (self.person.is_present and self.person.agrees(question)):
            return outcome.code
        with editing_answers() as answers:
            answers.accepted.add(excuse_for(file.read(), file.places))
        self.person.say(
            "It no longer holds a prompt. `facevalue status` will go on saying that it is unchecked."
        )
        return 0


def _server_of(question: Question) -> tuple[str | None, str]:
    return question.lock, question.review.name


def _file_answers() -> FileAnswers:
    return FileAnswers(Trust.read(), read_policy())


@contextlib.contextmanager
def _keeping_approved(files: Sequence[File]) -> Iterator[None]:
    """An agent's file or a skill may hold a config. If it is approved, our own edit must not make it wait."""
    found = list(dict.fromkeys(file.origin for file in files))
    paths = {file.path for file in files}
    before = _file_answers().about(found) if found else []
    approved = {file.path for file in before if file.path in paths and file.answer is Answer.APPROVED}
    yield
    after = _file_answers().about(found) if approved else []
    record_as_they_are([file for file in after if file.path in approved and file.answer is Answer.UNAPPROVED])

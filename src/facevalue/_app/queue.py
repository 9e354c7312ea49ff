"""The queue: putting all that waits to a person, and wrapping the servers that then have an answer.

It is the work of `approve --refused`, and most of that of `setup`. Each step looks at the files as they are
and does only what is missing, so a run that was interrupted is finished by the next one. Whatever makes the
hook hold a prompt has an answer here.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from facevalue._app import inventory
from facevalue._app.approving import Outcome, Person, Question, is_settled, put_to, questions_about, worst
from facevalue._app.checking import Checked
from facevalue._app.instructions import is_personal, without_secrets
from facevalue._app.locks import Locks, personal_lock, project_lock
from facevalue._app.protecting import Protecting, as_received, records_for
from facevalue._app.targets import Wanted, is_named
from facevalue._app.trusting import File, excuse, is_excused, offer_for, refuse_under_an_agent
from facevalue._base.reveal import Escaped, brief, names_of
from facevalue._hosts.reading.instruction_files import Places
from facevalue._policy.review import exit_code, reviews_of
from facevalue._policy.snapshot import Snapshot
from facevalue._store import personal
from facevalue._store.lock import find_lock, read_lock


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
    """`facevalue approve --refused`. A bad lock does not stop the others."""
    if wanted.yes:
        refuse_under_an_agent("`facevalue approve --refused --yes`")
    codes = Queue(person, lock=_real_lock(wanted), name=wanted.name, pin_resources=pin_resources).run()
    if not codes:
        _say_nothing_waits(wanted, person)
    return worst(codes)


def _real_lock(wanted: Wanted) -> str | None:
    return os.path.realpath(find_lock(wanted.lock)) if wanted.lock else None


def _say_nothing_waits(wanted: Wanted, person: Person) -> None:
    if wanted.lock or wanted.name:
        person.note("Nothing waits for this --name and --lock. Leave them out to see what does.")
    else:
        person.note("Nothing waits for you.")


@dataclass
class Queue:
    """One run, over `configs` or else the whole inventory. `lock` and `name` narrow it down."""

    person: Person
    configs: Sequence[Path] = ()
    lock: str | None = None
    name: str | None = None
    pin_resources: bool | None = None
    # For a run that nobody reads: it takes only what is new and clean, and so is safe at every login.
    only_new: bool = False

    def run(self) -> list[int]:
        """Gives an exit code for each thing that waited."""
        self._codes: list[int] = []
        servers = Protecting(
            self.person, self.configs, self.lock, self.name, self.pin_resources, self.only_new, self._codes
        )
        servers.prepare()
        self._found = inventory.take(self.configs, personal=True)
        # An agent's file or a skill may hold a config. Wrapping changes it, so its question comes afterwards.
        later = self._files_holding(servers.configs_to_edit)
        files = self._about_files([file for file in self._found.waiting_files if file.name not in later])
        for outcome in self._ask([*files, *servers.questions()]):
            self._codes.append(outcome.code)
            if file := files.get(outcome.question):
                self._offer_to_excuse(file, outcome)
            else:
                servers.follow_up(outcome)
        servers.finish()
        if later:
            self._found = inventory.take(self.configs, personal=True)
            files = self._about_files([file for file in self._found.waiting_files if file.name in later])
            for outcome in self._ask(list(files)):
                self._codes.append(outcome.code)
                self._offer_to_excuse(files[outcome.question], outcome)
        servers.offer_to_go_without()
        return self._codes

    @property
    def _answers(self) -> Locks:
        return self._found.locks

    def _is_wanted(self, lock: str | None, *names: str) -> bool:
        is_picked = any(is_named(self.name, name) for name in names)
        return is_picked and self.lock in (None, lock) and lock not in self._answers.unusable

    def _decides(self, question: Escaped) -> bool:
        """For the answer "trust", which --yes never gives."""
        return self.person.is_present and not self._answers.policy.exclusive and self.person.agrees(question)

    def _files_holding(self, configs: set[Path]) -> set[str]:
        """The names of the instruction files and skills in which these configs lie."""
        places = Places()
        return {
            file.name
            for file in self._found.files
            for config in configs
            if config.is_relative_to(os.path.realpath(places.path_of(file.name)))
            # Of a host's own config, only the instructions are pinned, and wrapping leaves those.
            and places.text_in_config(config) is None
        }

    def _about_files(self, files: list[File]) -> dict[Question, File]:
        if not files:
            return {}
        approvals, questions = without_secrets(inventory.for_files(self._answers)), dict[Question, File]()
        for file in files:
            lock = personal_lock() if is_personal(file.name) else project_lock()
            if self._is_wanted(lock, file.name) and (not self.only_new or self._is_new(file, lock)):
                [question] = questions_about([file.snapshot], lock, approvals)
                questions[replace(question, trust=offer_for(file))] = file
        return questions

    def _is_new(self, file: File, lock: str) -> bool:
        """Whether it hides nothing, and differs neither from the lock nor from what this person accepted."""
        held = self._answers.held(lock).get(file.name)
        is_as_held = held is None or all(map(held.covers, file.snapshot.items))
        return not file.conceals and is_as_held and not (held and personal.has_answered(lock, file.name))

    def _ask(self, questions: list[Question]) -> list[Outcome]:
        policy = self._answers.policy
        if policy.exclusive and (others := [each for each in questions if not is_settled(each.review)]):
            names = names_of(each.review.name for each in others)
            self.person.warn(f"Your organisation has not approved all of {names}; {policy.advice}.")
            self._codes.append(3)
            questions = [each for each in questions if each not in others]
        for lock in {question.lock for question in questions}:
            Path(lock).parent.mkdir(parents=True, exist_ok=True)
        return put_to(self.person, questions, self.pin_resources) if questions else []

    def _offer_to_excuse(self, file: File, outcome: Outcome) -> None:
        """The way on from a file that no answer settles. It goes on waiting, since it was never checked."""
        is_stuck = outcome.review.obstacle or any(each.obstacle for each in outcome.left)
        if outcome.code and is_stuck and not is_excused(file, self._answers.trust):
            question = Escaped(f'Let models read "{brief(file.name, 60)}" all the same, until it changes?')
            if self._decides(question):
                excuse(file)

"""Answers: putting reviews to a person, recording what they choose, and taking an answer back."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from facevalue._app.checking import DEFAULT_LOCK
from facevalue._app.instructions import lock_for, tidy, without_secrets
from facevalue._app.locks import record_in_lock
from facevalue._app.targets import Target, Wanted, find_targets
from facevalue._app.trusting import TrustOffer
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice
from facevalue._policy.review import Review, ReviewItem, reviews_of
from facevalue._policy.snapshot import Snapshot
from facevalue._store.lock import find_lock, read_lock
from facevalue._store.shell import command_line


@dataclass(frozen=True, eq=False)
class Question:
    """One review to put to a person, and the lock that their approval goes in."""

    review: Review
    lock: str
    trust: TrustOffer | None = None
    # True if the review is of what the lock itself holds, so that no answer may take anything out of it.
    of_lock: bool = False


class Outcome(NamedTuple):
    """What became of one question. With no `choice`, the lock is as it was for this server."""

    question: Question
    choice: Choice | None
    trusted: bool = False

    @property
    def review(self) -> Review:
        return self.question.review

    @property
    def recorded(self) -> bool:
        return self.choice is not None

    @property
    def left(self) -> list[ReviewItem]:
        """The items that an enforcing proxy would still refuse."""
        choice = self.choice
        agreed = set(choice.items if choice else ())
        return [
            each
            for each in self.review.items
            if each.needs_approval and each.state != "removed" and each not in agreed
            if not (choice and choice.settles(each)) and (each.conceals or not self.trusted)
            # A skill's files are approved with it.
            if each.item.pinnable or each.kind != "file"
        ]

    @property
    def held_back(self) -> int:
        """How many resources still wait in a list that was too long to show."""
        choice = self.choice
        return (
            0
            if choice and (choice.pin_resources is False or choice.rejects_server)
            else self.review.held_back
        )

    @property
    def code(self) -> int:
        """1 if an item with an error is left, 3 if anything else is, and otherwise 0."""
        left = self.left
        is_unfinished = left or not (self.trusted or (self.recorded and not self.held_back))
        return 1 if any(each.conceals for each in left) else 3 if is_unfinished else 0


class Recorder(Protocol):
    def __call__(self, choices: Sequence[Choice], trusted: Sequence[Question] = ()) -> list[Outcome]:
        """Write these answers at once, and give the outcome so far of each question that they settle."""


class Person(Protocol):
    """All that a command asks or tells while it works."""

    @property
    def is_present(self) -> bool:
        """Whether somebody answers the questions, as against --yes or a script."""

    def list_servers(self, targets: list[Target]) -> list[Snapshot]:
        """Get consent, fill in the snapshot of each target, and give them all."""

    def ask(self, questions: Sequence[Question], record: Recorder) -> None:
        """Show the reviews, and record the answers. What was recorded stays if this is interrupted."""

    def tell(self, outcomes: Sequence[Outcome]) -> None:
        """Say what was left without an answer."""

    def agrees(self, question: Escaped, default: bool = False) -> bool:
        """True under --yes, and false if there is nobody to ask."""

    def say(self, text: Escaped) -> None: ...

    def warn(self, text: Escaped) -> None:
        """Say something that the person must not miss."""

    def note(self, text: Escaped) -> None:
        """Say something apart from the command's report, which a script may be reading."""


def questions_about(
    snapshots: Sequence[Snapshot],
    lock: str,
    approvals: Mapping[str, Approval],
    pin_resources: bool | None = None,
) -> list[Question]:
    """Review the snapshots against `approvals`. `pin_resources` changes that setting of each server."""
    if pin_resources is not None:
        held = {snapshot.name: approvals.get(snapshot.name, Approval()) for snapshot in snapshots}
        approvals = {name: approval.but(pin_resources=pin_resources) for name, approval in held.items()}
    reviews = reviews_of(snapshots, approvals, all_resources=bool(pin_resources))
    return [Question(review, lock) for review in reviews]


class _Answers:
    """The answers of one run, to questions that may belong to several locks."""

    def __init__(self, questions: Sequence[Question], pin_resources: bool | None) -> None:
        self._questions = {question.review: question for question in questions}
        self._pin_resources = pin_resources
        self.chosen: dict[Review, Choice] = {}
        self._trusted: set[str] = set()

    def record(self, choices: Sequence[Choice], trusted: Sequence[Question] = ()) -> list[Outcome]:
        by_lock: dict[str, list[Choice]] = defaultdict(list)
        for choice in choices:
            question = self._questions[choice.review]
            if choice.pin_resources is None and not question.of_lock:
                choice = replace(choice, pin_resources=self._pin_resources)
            by_lock[question.lock].append(replace(choice, keep=choice.keep or question.of_lock))
        for lock, own in by_lock.items():
            self._write(lock, own)
        offers = {question.trust.words: question.trust for question in trusted if question.trust}
        for words, offer in offers.items():
            offer.give()
            self._trusted.add(words)
        answered = {choice.review for choice in choices}
        return [
            self.outcome(question)
            for question in self._questions.values()
            if question.review in answered or (question.trust and question.trust.words in offers)
        ]

    def _write(self, lock: str, choices: list[Choice]) -> None:
        # Reviews of one name share an approval, and a later choice must not replace an earlier one's forms.
        names = {choice.review.name for choice in choices}
        earlier = [
            choice
            for review, choice in self.chosen.items()
            if review.name in names and self._questions[review].lock == lock
        ]
        of_lock = [choice.review.name for choice in choices if self._questions[choice.review].of_lock]
        record_in_lock(lock, choices, earlier=earlier, of_lock=of_lock)
        self.chosen.update((choice.review, choice) for choice in choices)

    def outcome(self, question: Question) -> Outcome:
        is_trusted = bool(question.trust and question.trust.words in self._trusted)
        return Outcome(question, self.chosen.get(question.review), is_trusted)


def put_to(person: Person, questions: Sequence[Question], pin_resources: bool | None = None) -> list[Outcome]:
    """Ask, and record the answers. There is an outcome for each snapshot that was not skipped."""
    answers = _Answers(questions, pin_resources)
    person.ask(questions, answers.record)
    # A server with nothing to approve is recorded too, so that one that lists nothing is in the lock.
    unanswered = (question.review for question in questions if question.review not in answers.chosen)
    answers.record([Choice(review) for review in unanswered if is_settled(review)])
    outcomes = [answers.outcome(question) for question in questions if question.review.status != "skipped"]
    person.tell(outcomes)
    return outcomes


def is_settled(review: Review) -> bool:
    """Whether the server was read whole, and lists only what is approved."""
    return not review.obstacle and not any(each.needs_approval for each in review.items)


def worst(codes: Iterable[int]) -> int:
    """The exit code of a whole run. With no server at all, nothing was approved."""
    return min(codes, key=(2, 1, 3, 0).index, default=3)


def tidy_lock(lock: str, warn: Callable[[Escaped], None]) -> None:
    """Take out what version 1.1 should not have stored, and say so, since it may have been committed."""
    private, with_secrets = tidy(lock)
    for names, done in (
        (private, "Git would not commit these files, so they were taken out of"),
        (with_secrets, "The secrets in these files were masked in"),
    ):
        if names:
            listed = Escaped(", ".join(brief(name, 80) for name in names[:20]))
            warn(f"{reveal(done)} {reveal(lock)}: {listed}.")
    if private or with_secrets:
        warn(
            Escaped("If that lock was ever committed, Git's history still has them. Replace any key in them.")
        )


def approve(wanted: Wanted, person: Person, pin_resources: bool | None = None) -> int:
    """`facevalue approve`, for what `wanted` names. The lock may be missing."""
    lock = wanted.lock or DEFAULT_LOCK
    read_lock(lock, missing_ok=True)  # An unusable lock is reported before any server is started.
    # A proxy takes the nearest lock, so a new one in a subfolder would hide the repository's.
    if not os.path.lexists(lock) and (above := find_lock(lock)).exists():
        person.warn("This makes a second lock, which hides the one in a folder above.")
        person.say(f"To approve in that one, use --lock {command_line([os.path.relpath(above)])}\n")
    if wanted.instructions is not None:
        tidy_lock(lock, person.warn)
    snapshots = person.list_servers(find_targets(replace(wanted, lock=lock), to_approve=True))
    questions = [
        question
        for each, group in lock_for(snapshots, lock).items()
        for question in questions_about(
            group, each, without_secrets(read_lock(each, missing_ok=True)), pin_resources
        )
    ]
    outcomes = put_to(person, questions, pin_resources)
    recorded = [outcome.review.snapshot for outcome in outcomes if outcome.recorded]
    for name, count in Counter(snapshot.name for snapshot in recorded).items():
        if count > 1:
            person.warn(
                f'{count:,} servers are named "{brief(name, 60)}". Each may list what is approved for any.'
            )
    # An approval in the wrong lock looks done, and leaves the host blocked.
    for snapshot in recorded:
        for other in dict.fromkeys(snapshot.proxy_locks):
            if os.path.realpath(find_lock(other)) != os.path.realpath(lock):
                person.warn(f'The proxy for "{brief(snapshot.name, 60)}" reads another lock.')
                person.say(f"To approve there, use --lock {command_line([other])}")
    return worst(outcome.code for outcome in outcomes)

"""Questions: putting reviews to a person, and recording what they choose."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from facevalue._app.files.file_answers import record_choices
from facevalue._app.questions.sources import Source, TrustOffer
from facevalue._app.servers.locks import record_in_lock
from facevalue._app.targets import Target
from facevalue._base.reveal import Escaped, brief
from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice
from facevalue._policy.review import Review, ReviewItem, reviews_of
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._store.own_folder import agent_here


@dataclass(frozen=True, eq=False)
class Question:
    """One review to put to a person. They are asked once about all the reviews of one source."""

    review: Review
    # The lock that an approval goes in. With none, it is a file's, and goes only among their own answers.
    lock: str | None
    trust: TrustOffer | None = None
    # True if the review is of what the lock itself holds, so that no answer may take anything out of it.
    of_lock: bool = False
    # For a trusted file that waits only for these: the words of its new comments. They are not escaped.
    new_comments: Sequence[str] = ()
    source: Source = field(kw_only=True)


class Outcome(NamedTuple):
    """What became of one question. With no `choice`, nothing was approved or rejected."""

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
        left = []
        for each in self.review.items:
            if not each.needs_approval or each.state == "removed":
                continue
            if each in agreed or (choice and choice.settles(each)):
                continue
            # Trust settles everything but hidden text.
            if self.trusted and not each.conceals:
                continue
            # A skill's files are approved with it.
            if each.kind == "file" and not each.item.pinnable:
                continue
            left.append(each)
        return left

    @property
    def held_back(self) -> int:
        """How many resources still wait in a list that was too long to show."""
        choice = self.choice
        if choice and (choice.pin_resources is False or choice.rejects_server):
            return 0
        return self.review.held_back

    @property
    def code(self) -> int:
        """1 if an item with an error is left, 3 if anything else is, and otherwise 0."""
        left = self.left
        if any(each.conceals for each in left):
            return 1
        if left:
            return 3
        if self.trusted or (self.recorded and not self.held_back):
            return 0
        return 3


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
    return [
        Question(review, lock, source=Source("server", brief(review.name, 60), review.snapshot.origin))
        for review in reviews
    ]


class _Run:
    """The answers to one list of questions, which may belong to several locks."""

    def __init__(self, questions: Sequence[Question], pin_resources: bool | None) -> None:
        self._questions = {question.review: question for question in questions}
        self._pin_resources = pin_resources
        self.chosen: dict[Review, Choice] = {}
        self._trusted: set[Question] = set()

    def record(self, choices: Sequence[Choice], trusted: Sequence[Question] = ()) -> list[Outcome]:
        by_lock: dict[str | None, list[Choice]] = defaultdict(list)
        for choice in choices:
            question = self._questions[choice.review]
            if question.of_lock:
                choice = replace(choice, keep=True)
            elif choice.pin_resources is None:
                choice = replace(choice, pin_resources=self._pin_resources)
            by_lock[question.lock].append(choice)
        for lock, group in by_lock.items():
            if lock is not None:
                self._write_in_lock(lock, group)
        self._record_files([choice for group in by_lock.values() for choice in group])
        self.chosen.update((choice.review, choice) for group in by_lock.values() for choice in group)

        now_trusted = self._give_trust({question.source for question in trusted if question.trust})
        answered = {choice.review for choice in choices}
        questions = self._questions.values()
        return [self.outcome(each) for each in questions if each.review in answered or each in now_trusted]

    def _write_in_lock(self, lock: str, choices: list[Choice]) -> None:
        # Reviews of one name share an approval, and a later choice must not replace an earlier one's forms.
        names = {choice.review.name for choice in choices}
        earlier = [
            choice
            for review, choice in self.chosen.items()
            if review.name in names and self._questions[review].lock == lock
        ]
        from_lock = [choice.review.name for choice in choices if self._questions[choice.review].of_lock]
        record_in_lock(lock, choices, earlier=earlier, names_from_lock=from_lock)

    def _record_files(self, choices: list[Choice]) -> None:
        """What a person approves of a file is their own answer, whether or not it goes in a lock too."""
        choices = [choice for choice in choices if isinstance(choice.review.snapshot, FileSnapshot)]
        if agent_here():
            # What an agent writes in a lock is only a proposal. Anything else is refused as it is recorded.
            choices = [choice for choice in choices if self._questions[choice.review].lock is None]
        if choices:
            record_choices(choices)

    def _give_trust(self, sources: set[Source]) -> set[Question]:
        questions = [each for each in self._questions.values() if each.source in sources and each.trust]
        # A plugin may be trusted while its server is rejected. That server must not come back trusted later.
        rejected = {review for review, choice in self.chosen.items() if choice.rejects_server}
        questions = [each for each in questions if each.review not in rejected]
        for offer in dict.fromkeys(question.trust for question in questions if question.trust):
            offer.give()
        self._trusted.update(questions)
        return set(questions)

    def outcome(self, question: Question) -> Outcome:
        return Outcome(question, self.chosen.get(question.review), question in self._trusted)


def put_to(person: Person, questions: Sequence[Question], pin_resources: bool | None = None) -> list[Outcome]:
    """Ask, and record the answers. There is an outcome for each snapshot that was not skipped."""
    answers = _Run(questions, pin_resources)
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
    # An error of the command itself, hidden text, something left unanswered, and success.
    worst_first = (2, 1, 3, 0)
    return min(codes, key=worst_first.index, default=3)

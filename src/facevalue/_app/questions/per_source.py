"""One question for each source: which answers it offers, and what is said once they are recorded.

The terminal and the page both ask from this, so that they offer the same answers in the same words.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from facevalue._app.questions.question import Outcome, Question
from facevalue._app.questions.sources import Source
from facevalue._base.reveal import BLANK, Escaped, brief, counted, reveal
from facevalue._policy.review import Review, ReviewItem
from facevalue._reports.diagnostics import noun_of
from facevalue._reports.rows import as_name
from facevalue._reports.summary import Summary, count_by_noun
from facevalue._reports.view import Unit, View, noun_of_item
from facevalue._store.personal import user_lock

# These two may follow "Approve, and".
KEEP_BOTH = Escaped(
    "keep the old version too. Choose this if you may go back to the older release, or if the server words "
    "things differently for different hosts."
)
AS_DATA = Escaped(
    "stop asking about its resources, the files or records that it offers. Choose this if they come and go. "
    "They are still checked for hidden text."
)
REJECT_SERVER = Escaped("Reject this server. The model gets nothing of it, and you are not asked again.")


class _Title(NamedTuple):
    """What one kind of source is called."""

    in_heading: Escaped
    in_question: Escaped


_TITLES = {
    "server": _Title(Escaped("Server"), Escaped("the server")),
    "plugin": _Title(Escaped("Plugin"), Escaped("the plugin")),
    "pack": _Title(Escaped("Skill pack"), Escaped("the skill pack")),
    "skills": _Title(Escaped("Skills in"), Escaped("the skills in")),
    "repository": _Title(Escaped("Repository"), Escaped("these files in the repository")),
    "own files": _Title(Escaped("Your own files"), Escaped("your own files")),
    "other files": _Title(Escaped("Files in"), Escaped("the files in")),
}


class SourceQuestion:
    """All that waits of one source. `questions` are in the order of the summary's views."""

    def __init__(self, summary: Summary, questions: Iterable[Question]) -> None:
        self.summary = summary
        self._question_of = {question.review: question for question in questions}
        self.questions = [self._question_of[view.review] for view in summary.views]

    @property
    def subject(self) -> Escaped:
        """What completes the question "Approve ...?"."""
        if len(self.questions) > 1:
            source = self.questions[0].source
            if source.kind == "other files" and not source.name:
                return Escaped("these files")
            return f"{_TITLES[source.kind].in_question} {source.name}".strip()
        [view] = self.summary.views
        noun = noun_of(view.review)
        if noun == "server":
            subject = Escaped(f'the server "{brief(view.review.name, 60)}"')
        elif noun == "skill" and view.units:
            subject = Escaped(f"the skill {view.units[0].name}")
        else:
            subject = as_name(view.review.name)
        if view.has_approvals:
            return f"the changes to {subject}"
        return subject

    def question_of(self, view: View) -> Question:
        return self._question_of[view.review]

    def parts(self) -> list["SourceQuestion"]:
        """The same as one question for each server, skill and file in it."""
        return [SourceQuestion(Summary.of_one(view), [self.question_of(view)]) for view in self.summary.views]

    @property
    def units(self) -> list[Unit]:
        """What can be approved."""
        return [unit for unit in self.summary.units if unit.pending]

    @property
    def trustable(self) -> list[Question]:
        """The questions that the answer "trust" settles."""
        return [question for question in self.questions if question.trust]

    @property
    def trust_label(self) -> Escaped:
        """The offer of trust, with what it will cover. Blank if there is none."""
        offer = next((question.trust for question in self.questions if question.trust), None)
        if offer is None:
            return BLANK
        # Trust never covers an error, so here it would settle nothing.
        if self.units and all(unit.has_errors for unit in self.units):
            return BLANK
        covers = offer.covers or Escaped("You will not be asked when it changes, unless it hides text.")
        return f"Trust {offer.words}. {covers}"

    @property
    def has_an_answer(self) -> bool:
        """False if the person can only be told of it, as of a server that did not start."""
        for question in self.questions:
            review = question.review
            if review.pending or may_be_data(question) or (question.trust and review.obstacle):
                return True
        return False

    @property
    def has_something_to_show(self) -> bool:
        """False if all of it was checked, and is as it was approved."""
        return any(view.cards or view.review.reason or view.review.held_back for view in self.summary.views)


def by_source(questions: Sequence[Question], *, full: bool = False) -> list[SourceQuestion]:
    """One question for each source, riskiest first."""
    groups: dict[Source, list[Question]] = defaultdict(list)
    for question in questions:
        groups[question.source].append(question)
    asked = []
    for source, group in groups.items():
        views = [View(each.review, full=full, is_trusted=bool(each.new_comments)) for each in group]
        new_comments = [words for question in group for words in question.new_comments]
        summary = Summary(title_of(source), source.origin, views, new_comments)
        asked.append(SourceQuestion(summary, group))
    return sorted(asked, key=lambda each: each.summary.risk)


def outcomes_by_source(outcomes: Iterable[Outcome]) -> list[tuple[Escaped, list[Outcome]]]:
    """The title of each source, with its outcomes."""
    groups: dict[Source, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.question.source].append(outcome)
    return [(title_of(source), group) for source, group in groups.items()]


def title_of(source: Source) -> Escaped:
    """Such as "Plugin pdf-tools"."""
    if source.kind == "other files" and not source.name:
        return Escaped("Other files")
    return f"{_TITLES[source.kind].in_heading} {source.name}".strip()


def as_sentence(text: Escaped) -> Escaped:
    return text[0].upper() + text[1:]


def may_reject(question: Question) -> bool:
    """Whether anything of it can be rejected. A host reads files from the disk, so those cannot."""
    return question.review.can_be_rejected and not question.of_lock


def may_reject_whole(question: Question) -> bool:
    """A server with no approval yet is rejected whole. Of any other, only what waits is."""
    approval = question.review.approval
    was_listed = bool(question.review.snapshot.results)
    return may_reject(question) and was_listed and not (approval and approval.forms)


def may_keep_both(question: Question) -> bool:
    """Only a server's item has one approved version that a new one would replace."""
    if question.of_lock:
        return False
    return any(each.state == "changed" and each.kind != "file" for each in question.review.pending)


def may_be_data(question: Question) -> bool:
    return question.review.may_be_data and not question.of_lock


class Tally:
    """What was recorded for some questions. A skill counts once, however many files it has."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        # Each of these has a noun for each thing that it counts.
        self.approved: list[str] = []
        self.dropped: list[str] = []
        self.rejected: list[str] = []
        self.left: list[str] = []
        self.rejected_servers = 0
        self.is_trusted = False
        self.is_as_data = False
        # How many servers or files cannot be approved at all.
        self.unchecked = 0
        self.locks: list[str] = []
        for outcome in outcomes:
            self._add(outcome)

    def _add(self, outcome: Outcome) -> None:
        review = outcome.review
        choice = outcome.choice
        self.is_trusted |= outcome.trusted
        self.left += _nouns(review, outcome.left)
        if not outcome.trusted:
            self.left += ["resource"] * outcome.held_back
        if choice is None:
            if review.obstacle and not outcome.trusted:
                self.unchecked += 1
            return
        approved = [each for each in choice.items if each.state != "removed" and not choice.is_data(each)]
        dropped = [] if choice.keep else [each for each in choice.items if each.state == "removed"]
        if noun_of(review) == "skill" and review.snapshot.items:
            # A skill that has lost a file is still there, so this approves it as it now is.
            self.approved += _nouns(review, approved + dropped)
        else:
            self.approved += _nouns(review, approved)
            self.dropped += _nouns(review, dropped)
        self.rejected += _nouns(review, choice.rejected)
        self.rejected_servers += choice.rejects_server
        self.is_as_data |= choice.pin_resources is False
        lock = outcome.question.lock
        if lock and lock not in self.locks and os.path.realpath(lock) != os.path.realpath(user_lock()):
            self.locks.append(lock)

    @property
    def is_recorded(self) -> bool:
        """Whether the person gave any answer."""
        return bool(self._done())

    @property
    def sentence(self) -> Escaped:
        """For one source, such as "approved 3 tools; left 1 tool for now"."""
        parts = self._done()
        if self.left:
            parts.append(f"left {count_by_noun(self.left)} for now")
        elif self.unchecked:
            parts.append("not approved, because it could not be checked")
        return "; ".join(parts)

    def _done(self) -> list[Escaped]:
        done: list[Escaped] = []
        if self.is_trusted:
            done.append("trusted")
        if self.approved:
            done.append(f"approved {count_by_noun(self.approved)}")
        if self.dropped:
            done.append(f"dropped the approval of {count_by_noun(self.dropped)}")
        if self.rejected:
            done.append(f"rejected {count_by_noun(self.rejected)}")
        if self.rejected_servers == 1:
            done.append("rejected the whole server")
        elif self.rejected_servers:
            done.append(f"rejected {counted(self.rejected_servers, 'server')}")
        if self.is_as_data:
            done.append("its resources need no approval")
        return done


def totals_of(tallies: Sequence[Tally]) -> Escaped:
    """For several sources, such as "Approved 12 items, trusted 2 sources". Blank if there is no count."""
    totals: Counter[tuple[str, str]] = Counter()
    for tally in tallies:
        totals["approved", "item"] += len(tally.approved)
        totals["trusted", "source"] += tally.is_trusted
        totals["dropped", "item"] += len(tally.dropped)
        totals["rejected", "item"] += len(tally.rejected)
        totals["rejected", "server"] += tally.rejected_servers
    parts = [f"{reveal(verb)} {counted(number, noun)}" for (verb, noun), number in totals.items() if number]
    return reveal(", ".join(parts).capitalize())


def _nouns(review: Review, items: Sequence[ReviewItem]) -> list[str]:
    noun = noun_of(review)
    if noun == "server":
        return [noun_of_item(each) for each in items]
    if items:
        return [noun]
    return []

"""Asking at a terminal: one question for each source, and one line on what was recorded."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import click

from facevalue._app.questions import per_source
from facevalue._app.questions.per_source import SourceQuestion, Tally, by_source, outcomes_by_source
from facevalue._app.questions.question import Outcome, Question, Recorder
from facevalue._app.targets import Target, Wanted
from facevalue._base.reveal import BLANK, Escaped, brief, counted, reveal
from facevalue._cli.consent import list_servers
from facevalue._cli.output import Option, choose, confirm, echo_lines, read_line, say, show, warn
from facevalue._policy.choice import Choice, ErrorsNotAccepted
from facevalue._policy.review import Review, ReviewItem
from facevalue._policy.snapshot import Snapshot
from facevalue._reports.review_text import (
    first_findings,
    review_width,
    summary_lines,
    unit_lines,
    whole_lines,
)
from facevalue._reports.summary import count_by_noun, loss_warning
from facevalue._reports.terminal import paragraph, styled
from facevalue._reports.view import Unit

_OBSTACLES_NAMED = 10
# With --yes, up to this many sources have their summaries printed. More would only be scrolled past.
_FEW_SOURCES = 3


@dataclass
class Terminal:
    """The `Person` of the commands, at a terminal. The fields after `wanted` are flags of `approve`."""

    wanted: Wanted
    browser: bool = False
    full: bool = False
    accept_findings: bool = False
    keep: bool = False
    # The questions whose outcome has had its line.
    _told: set[Question] = field(default_factory=set, init=False)

    @property
    def is_present(self) -> bool:
        return not self.wanted.yes and sys.stdin.isatty() and sys.stdout.isatty()

    def list_servers(self, targets: list[Target]) -> list[Snapshot]:
        return list_servers(self.wanted, targets, thorough=True)

    def agrees(self, question: Escaped, default: bool = False) -> bool:
        if self.wanted.yes:
            return True
        if self.is_present:
            return confirm(question, default=default)
        say(f"{question} There is no terminal to ask on. Add --yes to agree.")
        return False

    def say(self, text: Escaped) -> None:
        say(text)

    def warn(self, text: Escaped) -> None:
        warn(text)

    def note(self, text: Escaped) -> None:
        click.echo(text, err=True)

    def tell(self, outcomes: Sequence[Outcome]) -> None:
        untold = [outcome for outcome in outcomes if outcome.question not in self._told]
        for title, group in outcomes_by_source(untold):
            _tell(title, group)
        self._told.update(outcome.question for outcome in untold)

    def ask(self, questions: Sequence[Question], record: Recorder) -> None:
        sources = by_source(questions, full=self.full)
        if self.browser and any(source.has_an_answer for source in sources):
            self._ask_in_browser(sources, record)
        elif self.wanted.yes:
            self._approve_unasked(sources, record)
        elif self.is_present:
            self._ask_each(sources, record)
        else:
            self._show_without_asking(sources)

    def _ask_each(self, sources: Sequence[SourceQuestion], record: Recorder) -> None:
        """Each answer is recorded at once, so that an interrupt does not waste earlier reading."""
        to_answer = [source for source in sources if source.has_an_answer]
        if len(to_answer) > 1:
            say(f"\n{len(to_answer):,} sources wait for your answer, with the riskiest first.")
        outcomes: dict[Question, Outcome] = {}
        for source in sources:
            # Trust in one source may have settled another, as a folder's does for a repository in it.
            # An outcome's exit code is 0 if nothing of its question is left to answer.
            is_settled = all(each in outcomes and outcomes[each].code == 0 for each in source.questions)
            if is_settled or not source.has_something_to_show:
                continue
            click.echo()
            echo_lines(summary_lines(source.summary, review_width()))
            if not source.has_an_answer:
                # The summary has just said why these could not be checked, and there is no more to tell.
                self._told.update(each for each in source.questions if each.review.snapshot.reason)
                continue
            try:
                _Dialogue(self, record, outcomes).ask(source)
            except (KeyboardInterrupt, click.Abort):
                click.echo()
                self.tell([outcomes[each] for each in source.questions if each in outcomes])
                raise
            self.tell([outcomes.get(each) or Outcome(each, None) for each in source.questions])

    def _ask_in_browser(self, sources: Sequence[SourceQuestion], record: Recorder) -> None:
        from facevalue._app.questions.page_server import ask_in_browser

        def announce(address: Escaped) -> None:
            click.echo(f"Review it in your browser, or leave with Ctrl-C:\n\n  {address}\n")

        def keeps_ticks(ticks: int) -> bool:
            ticked = Escaped(f"You ticked {counted(ticks, 'answer')} on the page, and did not finish.")
            click.echo()
            if sys.stdin.isatty() and sys.stdout.isatty():
                return confirm(f"{ticked} Record what you ticked?", default=None)
            warn(f"{ticked} Nothing was recorded, as there is no terminal to ask on.")
            return False

        ask_in_browser(
            sources, record, on_ready=announce, on_recorded=self.tell, keeps_ticks=keeps_ticks, keep=self.keep
        )

    def _approve_unasked(self, sources: Sequence[SourceQuestion], record: Recorder) -> None:
        width = review_width()
        choices = []
        for source in sources:
            summary = source.summary
            if self.full:
                echo_lines(whole_lines(summary.views, width, approving=True))
            elif len(sources) <= _FEW_SOURCES and source.has_something_to_show:
                echo_lines(summary_lines(summary, width, with_quotes=False))
            else:
                echo_lines(first_findings(summary, width))
            is_shown = self.full or (len(sources) <= _FEW_SOURCES and summary.is_short)
            if self.accept_findings and not is_shown:
                echo_lines(_lines_of(unit for unit in source.units if unit.has_errors))
            choices += self._unasked_choices(source)
        record(choices)

    def _unasked_choices(self, source: SourceQuestion) -> list[Choice]:
        choices = []
        for question in source.questions:
            items = question.review.pending
            if not items:
                continue
            accepted = items if self.accept_findings else ()
            try:
                choices.append(Choice(question.review, items, keep=self.keep, accepted=accepted))
            except ErrorsNotAccepted as error:
                warn(f"{error} To accept them, add --accept-findings.")
        return choices

    def _show_without_asking(self, sources: Sequence[SourceQuestion]) -> None:
        for source in sources:
            if source.has_something_to_show:
                echo_lines(summary_lines(source.summary, review_width(), with_quotes=False))
        if any(source.has_an_answer for source in sources):
            warn("There is no terminal to ask on. Add --yes to approve, or --browser to be asked there.")


class _Dialogue:
    """The question about one source, and those that follow from its answer. It adds to `outcomes`."""

    def __init__(self, terminal: Terminal, record: Recorder, outcomes: dict[Question, Outcome]) -> None:
        self._terminal = terminal
        self._recorder = record
        self._outcomes = outcomes

    def ask(self, source: SourceQuestion, *, is_part: bool = False) -> bool:
        """Ask until there is an answer. For a part of a source, False means "leave the rest too"."""
        question = Escaped(f"Approve {source.subject}?" if source.units else "What is your answer?")
        options = self._options(source, is_part=is_part)
        while True:
            answer = choose(question, options)
            if answer == "show":
                show(whole_lines(source.summary.views, review_width(), approving=True))
                click.echo()
                continue
            if answer == "reject" and not self._reject(source):
                continue  # The person thought better of it.
            break
        if answer == "trust":
            self._record([], trusted=source.trustable)
        elif answer == "item":
            self._item_by_item(source)
        elif answer in ("yes", "keep", "data"):
            self._approve(source, keep=answer == "keep", as_data=answer == "data")
        return answer != "quit"

    def _options(self, source: SourceQuestion, *, is_part: bool) -> list[Option]:
        summary = source.summary
        questions = source.questions
        options = []
        if source.units:
            options.append(Option("yes", _approval_label(source)))
        if source.trust_label and not is_part:
            options.append(Option("trust", source.trust_label))
        if summary.units and not summary.is_short:
            options.append(Option("show", f"Show all of it first ({counted(summary.words, 'word')})."))
        if len(source.units) > 1:
            options.append(Option("item", Escaped("Go through it item by item.")))
        approve_and = Escaped("Approve, and " if source.units else "")
        if any(map(per_source.may_keep_both, questions)) and not self._terminal.keep:
            options.append(Option("keep", per_source.as_sentence(approve_and + per_source.KEEP_BOTH)))
        if any(map(per_source.may_be_data, questions)):
            options.append(Option("data", per_source.as_sentence(approve_and + per_source.AS_DATA)))
        if len(questions) == 1 and per_source.may_reject_whole(questions[0]):
            options.append(Option("reject", per_source.REJECT_SERVER))
        elif len(questions) == 1 and _rejectable(questions[0]):
            label = Escaped("Reject what is new or changed. The model never gets those items.")
            options.append(Option("reject", label))
        options.append(Option("no", _leaving_label(source)))
        if is_part:
            options.append(Option("quit", Escaped("Leave this and all the rest of this source.")))
        return options

    def _approve(self, source: SourceQuestion, *, keep: bool, as_data: bool) -> None:
        units = source.units
        failed = [unit for unit in units if unit.has_errors]
        if failed and not source.summary.is_short:
            show([BLANK, *_lines_of(failed)])
        if failed and not self._accepts(failed):
            units = [unit for unit in units if not unit.has_errors]
        choices = []
        for view in source.summary.views:
            items = [entry for unit in units if unit.view is view for entry in unit.pending]
            choice = self._choice(source.question_of(view), items, as_data=as_data)
            if choice:
                choices.append(replace(choice, keep=keep or choice.keep))
        self._record(choices)

    def _choice(self, question: Question, items: list[ReviewItem], *, as_data: bool) -> Choice | None:
        """The choice that approves `items`, or None if there is nothing to record.

        The person has accepted any errors in them. With `as_data`, they have also chosen to let the server's
        resources through unpinned. Without it, they are asked that here if there were too many to show.
        """
        review = question.review
        if not per_source.may_be_data(question):
            as_data = False
        elif not as_data:
            as_data = _lets_the_rest_through(review)
        if not (items or as_data):
            return None
        choice = Choice(review, items, keep=self._terminal.keep, accepted=items)
        if as_data:
            return replace(choice, pin_resources=False)
        return choice

    def _accepts(self, failed: Sequence[Unit]) -> bool:
        """Whether the person approves these units despite their errors, having just seen them in full."""
        if self._terminal.accept_findings:
            return True
        what = count_by_noun(unit.noun for unit in failed)
        if len(failed) == 1:
            what = f"the {failed[0].title}"
        warn(f"There are errors in {what}. The model would get this exact text, with all that it hides.")
        return confirm(f"Approve {what} despite the errors?")

    def _reject(self, source: SourceQuestion) -> bool:
        """Record a rejection. Returns False, and records nothing, if the person thinks better of it."""
        [question] = source.questions
        if per_source.may_reject_whole(question):
            self._record([Choice(question.review, rejects_server=True, reason=_reason())])
            return True
        items = _rejectable(question)
        if not _agrees_to_lose(items):
            return False
        self._record([Choice(question.review, rejected=items, reason=_reason())])
        return True

    def _item_by_item(self, source: SourceQuestion) -> None:
        if len(source.questions) == 1:
            self._ask_about_each_item(source)
            return
        for part in source.parts():
            if not part.has_an_answer:
                continue
            click.echo()
            echo_lines(summary_lines(part.summary, review_width()))
            if not self.ask(part, is_part=True):
                return

    def _ask_about_each_item(self, source: SourceQuestion) -> None:
        [question] = source.questions
        chosen: list[ReviewItem] = []
        rejected: list[ReviewItem] = []
        for unit in source.units:
            show([BLANK, *_lines_of([unit])])
            answer = self._answer_for(question, unit)
            if answer == "quit":
                break
            if answer == "reject":
                rejected += unit.pending
            elif answer == "yes":
                chosen += unit.pending
        # A server may list two versions of an item, and a rejection is of every version.
        refused = {each.key for each in rejected}
        chosen = [each for each in chosen if each.key not in refused]
        choice = self._choice(question, chosen, as_data=False) if chosen else None
        if rejected:
            choice = replace(choice or Choice(question.review), rejected=rejected, reason=_reason())
        if choice:
            self._record([choice])

    def _answer_for(self, question: Question, unit: Unit) -> str:
        words = ["yes", "no", "quit"]
        if per_source.may_reject(question) and all(each.can_be_rejected for each in unit.pending):
            words = ["yes", "no", "reject", "quit"]
        asked = Escaped("It is no longer there. Drop its approval?" if unit.is_gone else "Approve it?")
        while True:
            answer = choose(asked, [Option(word) for word in words])
            if answer == "yes" and unit.has_errors and not self._accepts([unit]):
                return "no"
            if answer == "reject" and not _agrees_to_lose(unit.pending):
                continue
            return answer

    def _record(self, choices: Sequence[Choice], trusted: Sequence[Question] = ()) -> None:
        for outcome in self._recorder(choices, trusted):
            self._outcomes[outcome.question] = outcome


def _approval_label(source: SourceQuestion) -> Escaped:
    failed = [unit for unit in source.units if unit.has_errors]
    if not failed and all(question.new_comments for question in source.questions):
        return Escaped("Accept the new comments. You go on trusting the rest.")
    if not failed:
        return Escaped("Approve it as it is now. You are asked again when it changes.")
    what = count_by_noun(unit.noun for unit in failed)
    if len(failed) == len(source.units):
        return f"Go on to decide about {what} with errors, shown in full."
    return f"Approve what has no error. Then decide about {what} with errors, shown in full."


def _leaving_label(source: SourceQuestion) -> Escaped:
    if any(map(per_source.may_keep_both, source.questions)):
        return Escaped("Leave it for now. The old text stays approved, and the new text goes on waiting.")
    return Escaped("Leave it for now. It goes on waiting for your answer.")


def _rejectable(question: Question) -> list[ReviewItem]:
    if not per_source.may_reject(question):
        return []
    return [each for each in question.review.pending if each.can_be_rejected]


def _agrees_to_lose(rejected: Sequence[ReviewItem]) -> bool:
    warning = loss_warning(rejected)
    if not warning:
        return True
    warn(warning)
    return confirm("Reject all the same?")


def _lets_the_rest_through(review: Review) -> bool:
    """Ask about a list of resources that was too long to show, if there is one."""
    if not review.held_back:
        return False
    say(
        f"It also lists {counted(review.held_back, 'resource')}, too many to show. They can pass without "
        "your approval, now and later. They would still be checked for hidden text."
    )
    return confirm("Let them pass unread?")


def _reason() -> str:
    return read_line("Reason, for whoever reads the lock?", "[Enter for none]")


def _lines_of(units: Iterable[Unit]) -> list[Escaped]:
    return [line for unit in units for line in unit_lines(unit, review_width())]


def _tell(title: Escaped, outcomes: Sequence[Outcome]) -> None:
    """One line for a source, and then what stands in the way of the rest."""
    tally = Tally(outcomes)
    if all(outcome.review.is_rejected for outcome in outcomes):
        say(f"{title} is rejected. `facevalue revoke` takes that back.")
        return
    line = Escaped(f"{title}: {tally.sentence or 'nothing new to approve'}.")
    if tally.is_recorded and tally.locks:
        line += f" Recorded in {', '.join(map(reveal, tally.locks))}."
    colour = "yellow" if tally.left or tally.unchecked else "green"
    echo_lines(styled(each, colour, bold=True) for each in paragraph(line, review_width(), "", "  "))

    obstacles = [sentence for outcome in outcomes for sentence in _obstacles_in(outcome)]
    for sentence in obstacles[:_OBSTACLES_NAMED]:
        echo_lines(paragraph(sentence, review_width(), "  ", "  "))


def _obstacles_in(outcome: Outcome) -> list[Escaped]:
    review = outcome.review
    if not outcome.code:
        return []
    if review.obstacle:
        return [f"{brief(review.name, 60)}: {review.obstacle}."]
    stuck = [each for each in outcome.left if each.obstacle]
    sentences = [Escaped(f"Cannot approve {each.item.label}: {each.obstacle}.") for each in stuck]
    if outcome.held_back:
        sentences.append(
            f"Held back: {counted(outcome.held_back, 'resource')}. To let them pass without approval, add "
            "--no-pin-resources. To read and approve them all, add --pin-resources."
        )
    return sentences

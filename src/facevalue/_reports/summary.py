"""What a person should know of a source before they read it or answer, for the terminal and the page alike.

A summary covers one or more reviews: a server's, or one for each skill and file of a source.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from facevalue._base.reveal import BLANK, Escaped, brief, counted, reveal
from facevalue._policy.review import Review, ReviewItem, is_reworded
from facevalue._policy.traits import describes_a_skill, is_destructive, is_script, text_of
from facevalue._protocol.kinds import INSTRUCTIONS, Item
from facevalue._reports.diagnostics import (
    Standing,
    contents_of,
    groups_of,
    is_comment,
    noun_of,
    on_one_line,
    standing_of,
)
from facevalue._reports.marks import Marking, inline, marking_for
from facevalue._reports.rows import as_name
from facevalue._reports.view import Card, Unit, View, count_words, noun_of_item
from facevalue._rules.findings import ItemFinding

_MOST_NAMES = 30
_FEW_NAMES = 8
# Beyond this many, the names of changed items would only repeat the headings below.
_MOST_CHANGED_NAMES = 4
_MOST_QUOTES = 40
# The characters that the quotes of one summary share, and the least that each of them gets.
_QUOTED_IN_ALL = 2400
_SHORTEST_QUOTE = 110
_LONGEST_QUOTE = 600
_LEAST_CUT = 20  # To cut fewer characters would save less than our note about them takes.
# A review with no more lines than this is shown whole, with no summary to get past.
SHORT_LINES = 40

_FRONT_MATTER = re.compile(r"\ufeff?---\r?\n(.*?\n)---", re.DOTALL)
# The value goes on over indented and empty lines. `>` and `|` only announce such lines.
_DESCRIPTION = re.compile(
    r"^description:[ \t]*+(?:[>|][+-]?(?=\s))?(.*\n(?:[ \t].*\n|\r?\n)*+)", re.MULTILINE
)
# A host lists these files by their descriptions, and reads the rest when one is used.
_LISTED_BY_DESCRIPTION = re.compile(r"(?:^|/)(command|agent|prompt)s?/")


class Risk(IntEnum):
    """The weightiest thing about a source. Sources are shown in this order."""

    ERRORS = auto()
    LOST_TOOLS = auto()
    NOT_CHECKED = auto()
    WARNINGS = auto()
    POWERFUL = auto()  # It has scripts, or new tools that declare themselves destructive.
    ORDINARY = auto()
    NOTHING_TO_READ = auto()


class Mention(NamedTuple):
    """A name in the summary, and the unit that it leads to."""

    name: Escaped
    unit: Unit


class Point(NamedTuple):
    """One line of the summary. The names in `mentions` follow its text."""

    label: Escaped
    text: Escaped
    mentions: Sequence[Mention] = ()
    severity: str = ""
    most_named: int = _MOST_NAMES

    @property
    def named(self) -> Sequence[Mention]:
        """Those that there is room to name."""
        return self.mentions[: self.most_named]

    @property
    def others(self) -> Escaped:
        """What follows the names."""
        rest = len(self.mentions) - len(self.named)
        if not rest:
            return BLANK
        return f" and {rest:,} more"


class Quote(NamedTuple):
    """The beginning of a text that a host sends to the model without being asked."""

    unit: Unit
    text: str  # Not escaped.
    marking: Marking
    words_cut: int


class Summary:
    """`title` names the source, and `origin` says where it came from, if that is known.

    `new_comments` has the words of the comments for which a trusted source waits. They are not escaped.
    """

    def __init__(
        self, title: Escaped, origin: Escaped, views: Sequence[View], new_comments: Sequence[str] = ()
    ) -> None:
        self.title = title
        self.origin = origin
        self._new_comments = list(dict.fromkeys(new_comments))
        self.views = sorted(views, key=risk_of)
        self.units = [unit for view in self.views for unit in view.units]
        self._unit_of = {card: unit for unit in self.units for card in unit.cards}
        self._has_approvals = any(view.has_approvals for view in views)

    @classmethod
    def of_one(cls, view: View) -> "Summary":
        """The summary of one server, skill or file."""
        review = view.review
        title = Escaped(f"{noun_of(review).capitalize()} {inline(review.name[:200])}")
        return cls(title, review.snapshot.origin, [view])

    @property
    def risk(self) -> Risk:
        return risk_of(self.views[0])

    @property
    def standing(self) -> Standing:
        """How its riskiest part stands."""
        if self.risk is Risk.WARNINGS:
            return Standing("warnings", "warning")
        return standing_of(self.views[0].review)

    @cached_property
    def words(self) -> int:
        """How much there is to read."""
        return sum(view.words for view in self.views)

    @cached_property
    def is_short(self) -> bool:
        """Whether it is as quick to read it all as to read about it."""
        lines = 0
        for view in self.views:
            lines += view.height(most=SHORT_LINES)
            if lines > SHORT_LINES:
                return False
        return True

    @property
    def small_changes(self) -> list[View]:
        """In a source that is not short, as many changed files and skills as are quick to read."""
        small = []
        room = SHORT_LINES
        for view in self.views:
            height = view.height(most=room)
            if view.has_approvals and view.cards and height <= room and risk_of(view) is not Risk.ERRORS:
                small.append(view)
                room -= height
        return small

    @property
    def findings(self) -> list[tuple[Review, list[ItemFinding]]]:
        """The groups of errors, and then those of warnings, each with its review."""
        errors = []
        warnings = []
        for view in self.views:
            for group in groups_of(view.review.findings.worst_first()):
                if group[0].severity == "error":
                    errors.append((view.review, group))
                elif group[0].severity == "warning":
                    warnings.append((view.review, group))
        return errors + warnings

    @cached_property
    def quotes(self) -> list[Quote]:
        """Skills' and commands' descriptions, and a server's instructions. Long ones are cut."""
        texts = self._unasked_texts
        if not texts:
            return []
        room = min(max(_QUOTED_IN_ALL // len(texts), _SHORTEST_QUOTE), _LONGEST_QUOTE)
        return [_quote(unit, text, room) for unit, text in texts[:_MOST_QUOTES]]

    @property
    def unquoted(self) -> int:
        """How many more such texts there are than `quotes` has room for."""
        return len(self._unasked_texts) - len(self.quotes)

    @cached_property
    def _unasked_texts(self) -> list[tuple[Unit, str]]:
        """A repository often has one skill in several hosts' folders, so each text is given once."""
        first_with: dict[str, Unit] = {}
        for card, unit in self._unit_of.items():
            text = _sent_unasked(card)
            if text:
                first_with.setdefault(text, unit)
        return [(unit, text) for text, unit in first_with.items()]

    def points(self) -> Iterator[Point]:
        """Most important first."""
        if not self.units:
            return
        yield from self._findings()
        yield from self._risky_tools()
        yield from self._instructions_and_scripts()
        # The rest of a trusted source is not in question, and need not be new.
        if not self._new_comments:
            yield from self._what_is_asked_about()
            yield from self._unasked()
        if self.words:
            yield self._size()

    def _what_is_asked_about(self) -> Iterator[Point]:
        if self._has_approvals:
            yield from self._differences()
        elif self.views[0].review.approval:
            yield Point("New", self._contents())
        else:
            yield Point("Contents", self._contents())

    def _findings(self) -> Iterator[Point]:
        failed = self._cards(lambda card: card.entry.conceals)
        if failed:
            yield Point("Errors", f"in {counted(len(failed), 'item')}", self._mentions(failed), "error")
        elif any(view.review.reason for view in self.views):
            yield Point("Errors", "none in what could be checked")
        else:
            yield Point("Errors", "none")

        by_cause: dict[Escaped, list[Card]] = defaultdict(list)
        for card in self._unit_of:
            if card.entry.withheld:
                by_cause[card.entry.withheld.cause].append(card)
        for cause, cards in by_cause.items():
            because = Escaped("because" if len(cards) == 1 else "each because")
            text = Escaped(f"{_count_cards(cards)} that the model has lost, {because} {cause}")
            yield Point("Withheld", text, self._mentions(cards), "warning")

        warned = self._cards(lambda card: any(not is_comment(each) for each in _warnings_of(card)))
        if warned:
            yield Point("Warnings", f"in {counted(len(warned), 'item')}", self._mentions(warned), "warning")
        yield from self._comments()

    def _comments(self) -> Iterator[Point]:
        if self._new_comments:
            quoted = [
                Escaped(f'"{brief(on_one_line(words), _LONGEST_QUOTE)}"')
                for words in self._new_comments[:_FEW_NAMES]
            ]
            if len(self._new_comments) > _FEW_NAMES:
                quoted.append(f"and {len(self._new_comments) - _FEW_NAMES:,} more")
            why = Escaped("You trust this source, but a model may read comments, which GitHub does not show")
            yield Point("New comment", f"{why}: {', '.join(quoted)}", severity="warning")
            return
        commented = self._cards(lambda card: any(is_comment(each) for each in _warnings_of(card)))
        if commented:
            text = Escaped(
                f"in {counted(len(commented), 'file')}, which a model may read and GitHub does not show"
            )
            yield Point("Comments", text, self._mentions(commented), "warning", most_named=_FEW_NAMES)

    def _risky_tools(self) -> Iterator[Point]:
        new = self._cards(lambda card: _is_new_and_destructive(card.entry))
        if new:
            what = counted(len(new), "new tool" if self._has_approvals else "tool")
            yield Point("Destructive", f"{what}, by the server's own hint", self._mentions(new), "warning")
        turned = self._cards(lambda card: card.entry.is_now_destructive)
        if turned:
            text = Escaped(f"{counted(len(turned), 'tool')} that did not say so when you approved")
            yield Point("Destructive", text, self._mentions(turned), "warning")

        by_hints: dict[Escaped, list[Card]] = defaultdict(list)
        for card in self._cards(lambda card: bool(card.riskier)):
            by_hints[card.riskier].append(card)
        for hints, cards in by_hints.items():
            # Those that are withheld were named above.
            unnamed = [card for card in cards if not card.entry.withheld]
            mentions = self._mentions(cards) if unnamed else []
            yield Point("Riskier hints", f"{hints}, in {_count_cards(cards)}", mentions, "warning")

    def _instructions_and_scripts(self) -> Iterator[Point]:
        for card in self._cards(lambda card: card.entry.key == INSTRUCTIONS and not card.is_removed):
            text = Escaped(
                f"{counted(card.words, 'word')}, which a host gives to the model and never shows you"
            )
            if card.changes:
                text = f"changed; {text}"
            yield Point("Instructions", text, severity="warning")
        scripts = [card for view in self.views for card in view.scripts]
        if scripts:
            text = Escaped(f"{counted(len(scripts), 'file')} that can be run")
            yield Point("Scripts", text, self._mentions(scripts), "warning", most_named=_FEW_NAMES)

    def _differences(self) -> Iterator[Point]:
        """Each unit is in exactly one of these lines."""
        by_label: dict[Escaped, list[Unit]] = {
            Escaped(label): [] for label in ("New", "Reworded", "Changed", "Removed")
        }
        for unit in self.units:
            if unit.is_pinned:
                by_label[_difference_of(unit)].append(unit)
        for label, units in by_label.items():
            if not units:
                continue
            # `count_by_noun` says "the instructions" and "the server info", so those need no mention.
            mentions = [Mention(unit.name, unit) for unit in units if unit.entries[0].kind != "server"]
            if label in ("Reworded", "Changed") and len(units) > _MOST_CHANGED_NAMES:
                mentions = []
            yield Point(label, count_by_noun(unit.noun for unit in units), mentions)

    def _contents(self) -> Escaped:
        if len(self.views) == 1 and noun_of(self.views[0].review) != "skill":
            return contents_of(self.views[0].review)
        return count_by_noun(noun_of(view.review) for view in self.views if view.cards)

    def _unasked(self) -> Iterator[Point]:
        """What is new, and reaches the model before anybody uses it."""
        new = [unit for unit in self.units if unit.is_new]
        described = [unit for unit in new if _is_listed_by_description(unit)]
        whole = [unit for unit in new if _may_be_sent_whole(unit)]
        if whole:
            text = Escaped(f"{counted(len(whole), 'file')} that a host may give the model in full")
            mentions = [Mention(unit.name, unit) for unit in whole]
            yield Point("Instructions", text, mentions, most_named=_FEW_NAMES)
        if described:
            noun = Escaped("description" if len(described) == 1 else "descriptions")
            text = Escaped(f"the {noun} of {count_by_noun(_listed_noun(unit) for unit in described)}")
            # Only tools are named here, since the others stand beside their quoted descriptions.
            # Destructive tools come last, since they have a line of their own.
            tools = [unit for unit in described if unit.noun == "tool"]
            tools.sort(key=lambda unit: is_destructive(unit.cards[0].entry.item))
            mentions = [Mention(unit.name, unit) for unit in tools]
            yield Point("Always sent", text, mentions, most_named=_FEW_NAMES)

    def _size(self) -> Point:
        text = counted(self.words, "word")
        files = self._cards(lambda card: card.entry.kind == "file")
        if len(files) > 1:
            text += f" in {counted(len(files), 'file')}"
        return Point("To read", text)

    def _cards(self, is_wanted: Callable[[Card], bool]) -> list[Card]:
        return [card for card in self._unit_of if is_wanted(card)]

    def _mentions(self, cards: Iterable[Card]) -> list[Mention]:
        mentions = []
        for card in cards:
            unit = self._unit_of[card]
            # Among several skills, "SKILL.md" alone would not say whose it is.
            if len(self.views) > 1 and unit.is_skill_on_disk:
                mentions.append(Mention(f"{unit.name}/{card.name}", unit))
            elif unit.noun == "file":
                mentions.append(Mention(unit.name, unit))
            else:
                mentions.append(Mention(card.name, unit))
        return mentions


def summaries_of(views: Sequence[View]) -> list[Summary]:
    """For reviews that have no sources: one for each server and one for all the files, riskiest first."""
    summaries = [Summary.of_one(view) for view in views if noun_of(view.review) == "server"]
    files = [view for view in views if noun_of(view.review) != "server"]
    if len(files) == 1:
        summaries.append(Summary.of_one(files[0]))
    elif files:
        summaries.append(Summary(count_by_noun(noun_of(view.review) for view in files), BLANK, files))
    return sorted(summaries, key=lambda summary: summary.risk)


def risk_of(view: View) -> Risk:
    """The weightiest thing about one review."""
    entries = [card.entry for card in view.cards]
    if any(entry.conceals for entry in view.review.items):
        return Risk.ERRORS
    if any(entry.withheld or entry.riskier for entry in entries):
        return Risk.LOST_TOOLS
    if view.review.status == "not-checked":
        return Risk.NOT_CHECKED
    if any(_warnings_of(card) for card in view.cards):
        return Risk.WARNINGS
    if view.scripts or any(_is_new_and_destructive(entry) or entry.is_now_destructive for entry in entries):
        return Risk.POWERFUL
    if view.cards:
        return Risk.ORDINARY
    return Risk.NOTHING_TO_READ


def _is_new_and_destructive(entry: ReviewItem) -> bool:
    return entry.state == "unapproved" and is_destructive(entry.item)


def loss_warning(rejected: Iterable[ReviewItem]) -> Escaped:
    """What to say before these items are rejected. It is blank if none of them has an approved version."""
    names = list(dict.fromkeys(as_name(each.name) for each in rejected if each.state == "changed"))
    if not names:
        return BLANK
    listed = Escaped(", ".join(names[:_MOST_NAMES]))
    if len(names) > _MOST_NAMES:
        listed += f" and {len(names) - _MOST_NAMES:,} more"
    return (
        f"Rejecting also takes back the version that you approved, so the model loses {listed} altogether. "
        "To keep the old text, leave it unanswered for now."
    )


def count_by_noun(nouns: Iterable[str]) -> Escaped:
    """Such as "3 tools, 1 prompt and the instructions". A noun with "the" is one of a kind."""
    counts = Counter(nouns)
    parts = [counted(number, noun) for noun, number in counts.items() if not noun.startswith("the ")]
    parts += [reveal(noun) for noun in counts if noun.startswith("the ")]
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def _count_cards(cards: Iterable[Card]) -> Escaped:
    return count_by_noun(noun_of_item(card.entry) for card in cards)


def _warnings_of(card: Card) -> list[ItemFinding]:
    return [finding for finding in card.entry.findings if finding.severity == "warning"]


def _difference_of(unit: Unit) -> Escaped:
    if unit.is_new:
        return Escaped("New")
    if unit.is_gone:
        return Escaped("Removed")
    if unit.noun not in ("file", "skill") and is_reworded(unit.cards[0].entry):
        return Escaped("Reworded")
    return Escaped("Changed")


def _is_listed_by_description(unit: Unit) -> bool:
    if unit.noun == "file":
        return _is_prose(unit.cards[0]) and bool(_LISTED_BY_DESCRIPTION.search(unit.cards[0].entry.name))
    return unit.noun in ("tool", "skill")


def _listed_noun(unit: Unit) -> str:
    """A file that a host lists is called what its folder says: a command, an agent or a prompt."""
    folder = _LISTED_BY_DESCRIPTION.search(unit.cards[0].entry.name)
    if unit.noun == "file" and folder:
        return folder[1]
    return unit.noun


def _may_be_sent_whole(unit: Unit) -> bool:
    return unit.noun == "file" and _is_prose(unit.cards[0]) and not _is_listed_by_description(unit)


def _is_prose(card: Card) -> bool:
    """Whether a file is for the model to read, as against a script or a manifest."""
    return not (is_script(card.entry.item) or card.entry.name.endswith(".json"))


def _sent_unasked(card: Card) -> str:
    """The text to quote for this card, or none."""
    item = card.entry.item
    if card.is_removed:
        return ""
    if item.key == INSTRUCTIONS:
        return str(item.value["instructions"])
    if item.kind == "skill":
        return _description_in(text_of(item)) or text_of(item)
    if item.kind != "file" or not item.pinnable:
        return ""
    description = _description_of_file(item, text_of(item))
    # If the file changed but its description did not, the person has approved that already.
    approved = [change.old for change in card.entry.changes if isinstance(change.old, str)]
    if any(_description_of_file(item, text) == description for text in approved):
        return ""
    return description


def _description_of_file(file: Item, text: str) -> str:
    if describes_a_skill(file):
        # A host that finds no description takes the first paragraph.
        return _description_in(text) or text.strip().partition("\n\n")[0]
    if _LISTED_BY_DESCRIPTION.search(file.name):
        return _description_in(text)
    return ""


def _description_in(text: str) -> str:
    """The description in a file's front matter, as it is written there."""
    front_matter = _FRONT_MATTER.match(text)
    if not front_matter:
        return ""
    description = _DESCRIPTION.search(front_matter[1])
    if not description:
        return ""
    return description[1].strip()


def _quote(unit: Unit, text: str, room: int) -> Quote:
    line = on_one_line(text)
    words_cut = 0
    if len(line) > room + _LEAST_CUT:
        end = line.rfind(" ", room // 2, room)
        if end < 0:
            end = room
        words_cut = max(count_words(line[end:]), 1)
        line = line[:end]
    return Quote(unit, line, marking_for([line], is_suspect=unit.has_errors), words_cut)

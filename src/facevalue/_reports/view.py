"""What a review shows, for the terminal and the page alike: a card for each item, in units to answer."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from facevalue._base.reveal import BLANK, Escaped, counted, reveal
from facevalue._policy.review import Concern, Review, ReviewItem, concern_of
from facevalue._policy.traits import describes_a_skill, is_script, text_of
from facevalue._policy.updates import SAFE_VALUES
from facevalue._reports.diagnostics import noun_of
from facevalue._reports.marks import marking_for
from facevalue._reports.rows import (
    Line,
    Repeat,
    Repeats,
    Row,
    as_name,
    change_rows,
    fits_heading,
    item_rows,
    unfolded,
)
from facevalue._rules.findings import ItemFinding

_STATES = {"unapproved": "new", "changed": "changed", "removed": "removed"}
_SERVER_PARTS = {"instructions": "instructions", "serverInfo": "server info"}
_HANDSHAKE_BY_KEY = {"supportedVersions": "server/discover", "protocolVersion": "initialize"}
# A skill's front matter. A host that finds none takes the first paragraph for its description.
_FRONT_MATTER = r"\ufeff?---\r?\n.*?\n---[ \t\r]*(?:\n|\Z)"
_FIRST_PARAGRAPH = r".*?\S.*?(?:\n(?=\r?\n)|\Z)"
_OPENING = re.compile(f"{_FRONT_MATTER}|{_FIRST_PARAGRAPH}", re.DOTALL)
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")
_MOST_NAMES = 30
# A list of names gives only the end of a longer path. The file's heading has all of it.
_LONG_PATH = 40
# For guessing how many lines a text takes.
_CHARACTERS_IN_A_LINE = 70
_LINES_AROUND_A_CHANGE = 3


class Card:
    """One item. With `full`, what was removed from it is drawn whole."""

    def __init__(self, review: Review, entry: ReviewItem, *, full: bool) -> None:
        self.entry = entry
        self.concern = concern_of(entry)
        self.title, self.name = _title_and_name(review, entry)
        self.state = _state_of(entry)
        # Rows for how it differs from its approval, and rows for all of it. Either may be empty.
        self.changes = _changes(entry, full)
        self.whole = _whole(entry, full)
        # The texts that have an error or a warning.
        self.flagged = {finding.text for finding in entry.findings if finding.severity != "note"}
        self.shared: dict[Repeat, tuple[Row, ...]] = {}  # Its changes that an earlier card shows.
        # The same rows as lines to draw. `View` replaces them with lines that leave out what repeats.
        self.change_lines = list(unfolded(self.changes))
        self.whole_lines = list(unfolded(self.whole))
        # A pattern can run through several of an item's strings, and only one of them has its finding.
        is_suspect = entry.conceals or any(found.rule == "invisible-pattern" for found in entry.findings)
        lines = [*self.change_lines, *self.whole_lines]
        if self.preface:
            lines += unfolded([self.preface])
        self.marking = marking_for(_texts_in(lines), is_suspect=is_suspect)

    @property
    def is_removed(self) -> bool:
        return self.entry.state == "removed"

    @property
    def shared_note(self) -> Escaped:
        """Its shared changes, each by its number and a reminder of what it is."""
        names = ", ".join(f"{repeat.number} ({_reminder(rows)})" for repeat, rows in self.shared.items())
        if len(self.shared) > 1:
            return f"changes {reveal(names)}, as above"
        return f"change {reveal(names)}, as above"

    @property
    def shows_both(self) -> bool:
        """Whether the whole item follows a list of its changes."""
        return bool(self.whole) and any(row.look.startswith("is-") for row in self.changes)

    @property
    def riskier(self) -> Escaped:
        """The promises that it no longer makes."""
        lost = (f"{hint} is no longer {str(SAFE_VALUES[hint]).lower()}" for hint in self.entry.riskier)
        return reveal(", ".join(lost))

    @property
    def why_withheld(self) -> Escaped:
        """Empty if a warning or an error on the card says it already."""
        reason = self.entry.withheld
        if not reason or self.entry.riskier or self.entry.conceals:
            return BLANK
        if reason.detail:
            return f"{reason.cause}, {as_name(reason.detail)}"
        return reason.cause

    @property
    def warnings(self) -> list[Escaped]:
        """What must not be missed."""
        entry = self.entry
        warnings: list[Escaped] = []
        if entry.riskier:
            warnings.append(f"Riskier: {self.riskier}.")
        if entry.kind == "file" and isinstance(entry.value, dict) and "notReviewed" in entry.value:
            warnings.append("Not reviewed: this file cannot be shown. You are asked again if it changes.")
        if entry.kind == "skill" and entry.conceals:
            warnings.append("It has an error, or one of its files has.")
        if entry.obstacle:
            warnings.append(f"Cannot be approved: {entry.obstacle}.")
        return warnings

    @property
    def preface(self) -> Row | None:
        """What a host gives the model of a skill before the skill is used."""
        if self.entry.state != "unapproved" or not describes_a_skill(self.entry.item):
            return None
        opening = _OPENING.match(text_of(self.entry.item))
        if not opening:
            return None
        return Row("", text=opening[0], numbered=True)

    @property
    def can_be_folded(self) -> bool:
        """Whether it is a new file with no error. Its warnings say enough without its whole text."""
        is_new_file = self.entry.kind == "file" and self.entry.state == "unapproved"
        return is_new_file and not (self.entry.conceals or self.warnings)

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it is a part of a server's reply that no answer covers, and that has no finding."""
        return self.entry.kind == "server" and not (self.entry.item.pinnable or self.entry.findings)

    @property
    def is_script(self) -> bool:
        return not self.is_removed and is_script(self.entry.item)

    @property
    def has_findings(self) -> bool:
        """Whether it has an error or a warning of its own."""
        return self.entry.conceals or any(each.severity != "note" for each in self.entry.own_findings)

    @property
    def is_risky(self) -> bool:
        """Whether something worse than being new is true of it. A review leads with such items."""
        return self.concern < Concern.NEW

    @property
    def words(self) -> int:
        """How much of it there is to read."""
        return sum(_words_in(line.row) for line in (*self.change_lines, *self.whole_lines))


class Unit:
    """What takes one answer: one item of a server, one file, or a skill with all of its files."""

    def __init__(self, view: "View", cards: Sequence[Card]) -> None:
        self.view = view
        self.cards = cards
        review = view.review
        self.is_skill_on_disk = noun_of(review) == "skill"
        if self.is_skill_on_disk:
            self.noun = "skill"
            self.name = as_name(review.name.rstrip("/").rpartition("/")[2])
            self.title = Escaped(f"skill {as_name(review.name)}")
        else:
            self.noun = noun_of_item(cards[0].entry)
            self.name = cards[0].name
            self.title = cards[0].title
        path = cards[0].entry.name
        if self.noun == "file" and len(path) > _LONG_PATH and path.count("/") > 2:
            self.name = as_name("/".join(["...", *path.split("/")[-2:]]))

    @property
    def entries(self) -> list[ReviewItem]:
        return [card.entry for card in self.cards]

    @property
    def pending(self) -> list[ReviewItem]:
        """The items that approving it would record."""
        return [entry for entry in self.entries if entry in self.view.pending]

    @property
    def has_errors(self) -> bool:
        return any(entry.conceals for entry in self.entries)

    @property
    def has_findings(self) -> bool:
        return any(card.has_findings for card in self.cards)

    @property
    def needs_attention(self) -> bool:
        """Whether it has a finding, or is a tool that the model has lost or that has become riskier."""
        return self.has_findings or any(entry.withheld or entry.riskier for entry in self.entries)

    @property
    def is_pinned(self) -> bool:
        """False for the parts of a server's replies that are only checked."""
        return self.cards[0].entry.item.pinnable

    @property
    def is_new(self) -> bool:
        """Whether nothing of it was approved before."""
        if self.is_skill_on_disk:
            return not self.view.has_approvals
        return self.cards[0].entry.state == "unapproved"

    @property
    def is_gone(self) -> bool:
        """Whether it was approved, and is no longer there at all."""
        if self.is_skill_on_disk:
            return not self.view.review.snapshot.items
        return self.cards[0].is_removed

    @property
    def words(self) -> int:
        return sum(card.words for card in self.cards)


class View:
    """The cards of one review. Unless `full`, whatever repeats is drawn once.

    A source that `is_trusted` has no approved text to differ from, so none of its cards is called new.
    """

    def __init__(self, review: Review, *, full: bool = False, is_trusted: bool = False) -> None:
        self.review = review
        self.full = full
        self.cards = [Card(review, entry, full=full) for entry in review.shown]
        for card in self.cards:
            if is_trusted and card.state == "new":
                card.state = BLANK
        self.copies_left_out = 0
        # The `$defs` that several items have. They are long and say little, so they follow the last card.
        self.shared_schemas: list[Line] = []
        self.has_approvals = bool(review.approval and review.approval.forms)
        if not full:
            # An item with an error is always drawn whole, and nothing else refers to an item that is gone.
            self._fold([card for card in self.cards if not card.entry.conceals and card.state != "removed"])
        self.shared_marking = marking_for(_texts_in(self.shared_schemas))

    @cached_property
    def units(self) -> list[Unit]:
        """Its cards, in order, as a person answers them."""
        if noun_of(self.review) == "skill" and self.cards:
            return [Unit(self, self.cards)]
        groups: list[list[Card]] = []
        for card in self.cards:
            # The files of a skill that a server lists come right after that skill.
            if groups and card.entry.item.is_skill_file:
                groups[-1].append(card)
            else:
                groups.append([card])
        return [Unit(self, cards) for cards in groups]

    @cached_property
    def pending(self) -> frozenset[ReviewItem]:
        return frozenset(self.review.pending)

    @property
    def words(self) -> int:
        """How much there is to read."""
        shared = sum(_words_in(line.row) for line in self.shared_schemas)
        return sum(card.words for card in self.cards) + shared

    def height(self, *, most: int) -> int:
        """About how many lines its cards take. It stops counting once it is past `most`."""
        height = len(self.shared_schemas)
        for card in self.cards:
            if card.is_bookkeeping:
                continue
            height += 2 + sum(_height_of(line.row) for line in (*card.change_lines, *card.whole_lines))
            if height > most:
                break
        return height

    @cached_property
    def _tools(self) -> set[Escaped]:
        return {as_name(item.name) for item in self.review.snapshot.items if item.kind == "tool"}

    @property
    def findings_without_a_card(self) -> list[ItemFinding]:
        """Those of items that are too large to show."""
        return [finding for entry in self.review.items if entry.too_large for finding in entry.findings]

    @property
    def left_out(self) -> list[Escaped]:
        """Sentences on the items that need no reading."""
        review = self.review
        sentences: list[Escaped] = []
        if review.unchanged:
            sentences.append(f"Not shown: {counted(review.unchanged, 'item')}, exactly as approved.")
        if review.unpinned:
            what = counted(review.unpinned, "resource")
            sentences.append(f"Not shown: {what}, checked but not pinned. A review with no lock shows them.")
        if review.rejected:
            sentences.append(f"Left out: {counted(len(review.rejected), 'item')}, rejected.")
        if review.held_back:
            sentences.append(
                f"Held back: a list of {counted(review.held_back, 'resource')}, too long to show."
            )
        return sentences

    @property
    def has_language(self) -> bool:
        return any(card.marking.language for card in self.cards)

    @property
    def scripts(self) -> list[Card]:
        return [card for card in self.cards if card.is_script]

    def _fold(self, cards: list[Card]) -> None:
        """Draw once what these cards repeat. Later copies refer to the first by a number."""
        shared_changes = _shared_changes(cards)
        repeats = Repeats()
        all_rows = (row for card in cards for row in (*card.changes, *card.whole))
        schemas = repeats.set_aside(all_rows, place="the shared schemas")
        for card in cards:
            _fold_card(card, shared_changes[card], repeats)
        # The schemas are read after the cards, so they are folded after them.
        folded_schemas = [
            (repeat, list(repeats.folded(schema.children, owner=repeat.first_in, depth=1)))
            for repeat, schema in schemas
        ]
        self.copies_left_out = repeats.number()
        for repeat, lines in folded_schemas:
            # A schema has no number if no card came to refer to it.
            if repeat.number:
                self.shared_schemas += [Line(0, Row(f"({repeat.name})")), *lines]

    def where_else(self, repeat: Repeat) -> Escaped:
        """The items that have a copy, in words."""
        others = [name for name in dict.fromkeys(repeat.also_in) if name != repeat.first_in]
        if not others:
            return Escaped("again below")
        if repeat.what == "change":
            # An item that has only shared changes may be named nowhere else.
            return f"also in {', '.join(others)}"
        if len(others) > 2 and {repeat.first_in, *others} == self._tools:
            return f"also in the other {len(others):,} tools"
        named = Escaped(f"also in {', '.join(others[:_MOST_NAMES])}")
        if len(others) > _MOST_NAMES:
            return f"{named} and {len(others) - _MOST_NAMES:,} more"
        return named


def _fold_card(card: Card, shared_changes: list[tuple[Row, ...]], repeats: Repeats) -> None:
    """Give a card its lines: its own changes, the groups that it is first to share, and then all of it."""
    shared_rows = {row for group in shared_changes for row in group}
    own = [row for row in card.changes if row not in shared_rows]
    card.change_lines = list(repeats.folded(own, card.name))
    for group in shared_changes:
        drawn = repeats.folded_together(group, card.name)
        if isinstance(drawn, Repeat):
            card.shared[drawn] = group
        else:
            card.change_lines += drawn
    card.whole_lines = list(repeats.folded(card.whole, card.name))


def skill_pack(views: Iterable[View]) -> list[View]:
    """The new skills without errors, if there are several. Few people would read all their files in turn."""
    skills = [view for view in views if _is_a_clean_new_skill(view)]
    if len(skills) < 2:
        return []
    return skills


def _is_a_clean_new_skill(view: View) -> bool:
    if noun_of(view.review) != "skill" or view.has_approvals or view.review.reason:
        return False
    return not any(card.entry.conceals for card in view.cards)


def _state_of(entry: ReviewItem) -> Escaped:
    """The word beside an item's heading. It is blank where no lock has a say."""
    if entry.withheld:
        return Escaped("withheld")
    if entry.tracked:
        return reveal(_STATES[entry.state])
    return BLANK


def _texts_in(lines: Iterable[Line]) -> list[str]:
    return [text for line in lines for text in (line.row.text, line.row.was) if text]


def _shared_changes(cards: list[Card]) -> dict[Card, list[tuple[Row, ...]]]:
    """Each card's changes that other cards have too. Those that the same cards have are one group."""
    having: dict[Row, list[Card]] = defaultdict(list)
    for card in cards:
        if card.entry.state == "changed":
            for row in card.changes:
                having[row].append(card)
    groups: dict[tuple[Card, ...], list[Row]] = defaultdict(list)
    for row, owners in having.items():
        if len(owners) > 1:
            groups[tuple(owners)].append(row)
    groups_of: dict[Card, list[tuple[Row, ...]]] = defaultdict(list)
    for sharers, rows in groups.items():
        for card in sharers:
            groups_of[card].append(tuple(rows))
    return groups_of


def _reminder(rows: tuple[Row, ...]) -> str:
    """The last word of each change's place, such as "title" for "(changed) annotations/title".

    If there are many changes, or one has no place in its label, they are only counted.
    """
    if len(rows) > 2 or not all(") " in row.label for row in rows):
        return counted(len(rows), "field")
    return ", ".join(re.split("[ /]", row.label)[-1] for row in rows)


def _changes(entry: ReviewItem, full: bool) -> list[Row]:
    """The rows of an item's changes, led by its name if the heading does not say enough."""
    rows = sorted(change_rows(entry.item, entry.changes, full=full), key=_reading_order)
    if entry.successor_of:
        return [Row("(renamed from)", text=entry.successor_of.name), *rows]
    if entry.state == "changed" and entry.kind != "server" and not fits_heading(entry.name):
        return [Row("(name)", text=entry.name), *rows]
    return rows


def _reading_order(change: Row) -> tuple[bool, bool]:
    """Hints such as `readOnlyHint` come first, then prose, and then schemas."""
    is_hint = change.label.endswith("Hint")
    is_prose = change.text is not None
    return not is_hint, not is_prose


def _whole(entry: ReviewItem, full: bool) -> list[Row]:
    if entry.state == "removed" and not full:
        if fits_heading(entry.name):
            return []
        return [Row("(name)", text=entry.name)]
    # Approving a changed item accepts what it hides, even in a field that did not change.
    if entry.state == "changed" and not entry.conceals:
        return []
    return item_rows(entry.item)


def _title_and_name(review: Review, entry: ReviewItem) -> tuple[Escaped, Escaped]:
    """The heading of an item, and what other lines call it."""
    if entry.kind == "server" and entry.item.pinnable:
        part = reveal(_SERVER_PARTS[entry.name])
        return part, f"the {part}"
    if entry.kind == "server":
        rest = reveal(f"rest of the {_name_of_reply(entry)}")
        return f"{rest} (checked, not pinned)", f"the {rest}"
    title = Escaped(f"{reveal(entry.kind)} {as_name(entry.name)}")
    if entry.kind == "file" and review.name.endswith("/"):
        return title, as_name(entry.name.removeprefix(review.name))
    if entry.kind in ("tool", "file"):
        return title, as_name(entry.name)
    return title, title


def _name_of_reply(entry: ReviewItem) -> str:
    """A review connects under both versions of the protocol, so it may have two handshakes to tell apart."""
    if entry.name == "handshake":
        for key, method in _HANDSHAKE_BY_KEY.items():
            if key in entry.value:
                return f"{method} handshake"
    return entry.name


def noun_of_item(entry: ReviewItem) -> str:
    """What an item is counted as."""
    if entry.kind != "server":
        return entry.kind
    return f"the {_SERVER_PARTS.get(entry.name, 'rest of a reply')}"


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def _lines_to_read(row: Row) -> list[str]:
    """The lines of a row's text. Of a document that changed, only those that are new."""
    lines = (row.text or "").split("\n")
    if row.numbered and row.was:
        approved = set(row.was.split("\n"))
        return [line for line in lines if line not in approved]
    return lines


def _words_in(row: Row) -> int:
    return sum(count_words(line) for line in _lines_to_read(row))


def _height_of(row: Row) -> int:
    lines = _lines_to_read(row)
    height = sum(1 + len(line) // _CHARACTERS_IN_A_LINE for line in lines)
    height += len(row.signature) // _CHARACTERS_IN_A_LINE
    if row.numbered and row.was:
        gone = set(row.was.split("\n")) - set((row.text or "").split("\n"))
        height += len(gone) + 2 * _LINES_AROUND_A_CHANGE
    return height

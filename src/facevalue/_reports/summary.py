"""What a person should know of a review before reading it, most important first."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from facevalue._base.reveal import counted
from facevalue._reports.diagnostics import contents_of
from facevalue._reports.layout import Row, fits_heading
from facevalue._reports.repeats import Line
from facevalue._reports.view import Card, View, listed

_PROSE = ("description", "title", "instructions", "text")
# Chinese and Japanese are written without spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")
_MOST_NAMES = 12


class Point(NamedTuple):
    """One line of the summary. `text` is escaped, and the names of `cards` follow it."""

    label: str
    text: str
    cards: list[Card]
    severity: str = ""

    @property
    def named(self) -> list[Card]:
        """The cards that there is room to name."""
        return self.cards[:_MOST_NAMES]

    @property
    def others(self) -> str:
        """What follows the names."""
        return f" and {len(self.cards) - _MOST_NAMES:,} more" if self.cards[_MOST_NAMES:] else ""


def summary(view: View) -> Iterator[Point]:
    """Nothing, if there is nothing to read."""
    if not view.cards:
        return
    yield from _dangers(view)
    for card in view.cards:
        if card.entry.key == ("server", "instructions") and card.state != "removed":
            size = counted(_words(card.whole_lines or card.change_lines), "word")
            text = f"{size}, which a host gives to the model and never shows you"
            yield Point("Instructions", f"changed; {text}" if card.changes else text, [], "warning")
    if _has_approvals(view):
        yield from _differences(view.cards)
    else:
        yield Point("New" if view.review.approval else "Contents", contents_of(view.review), [])
    yield Point("To read", _how_much(view), [])


def _has_approvals(view: View) -> bool:
    return bool(view.review.approval and view.review.approval.forms)


def _dangers(view: View) -> Iterator[Point]:
    if failed := [card for card in view.cards if card.entry.conceals]:
        yield Point("Errors", f"in {counted(len(failed), 'item')}", failed, "error")
    else:
        differs = view.review.findings.failed and _has_approvals(view)
        apart = ", apart from the differences from the lock" * differs
        yield Point("Errors", "none in what is shown" if view.review.reason else f"none{apart}", [])
    if warned := [c for c in view.cards if any(p.severity == "warning" for p in c.entry.findings)]:
        yield Point("Warnings", f"in {counted(len(warned), 'item')}", warned, "warning")
    by_hints: dict[str, list[Card]] = defaultdict(list)
    for card in view.cards:
        if card.riskier:
            by_hints[card.riskier].append(card)
    for hints, cards in by_hints.items():
        yield Point("Riskier hints", f"{hints}, in {_how_many(cards)}", cards, "warning")


def _differences(cards: list[Card]) -> Iterator[Point]:
    changed = [card for card in cards if card.state == "changed"]
    reworded = {card for card in changed if any(_has_prose(c.path[-1:], c.new) for c in card.entry.changes)}
    groups = {
        "New": [card for card in cards if card.state == "new"],
        "Changed prose": [card for card in changed if card in reworded],
        "Other changes": [card for card in changed if card not in reworded],
        "Removed": [card for card in cards if card.state == "removed"],
    }
    for label, group in groups.items():
        if group:
            yield Point(label, _how_many(group), group)
    if gone := {card: item.name for card in cards if (item := card.entry.successor_of)}:
        names = listed([name if fits_heading(name) else "(an item)" for name in gone.values()], _MOST_NAMES)
        yield Point("Removed", f"{names}, shown beside the most similar new item", list(gone))


def _has_prose(keys: Iterable[object], value: object) -> bool:
    """Whether `value`, which stands under one of `keys`, is prose or holds some."""
    if isinstance(value, dict):
        return any(_has_prose([key], member) for key, member in value.items())
    if isinstance(value, list):
        return any(_has_prose([], member) for member in value)
    return any(key in _PROSE for key in keys)


def _how_many(cards: list[Card]) -> str:
    kinds = Counter("item" if card.entry.kind == "server" else card.entry.kind for card in cards)
    return counted(len(cards), next(iter(kinds)) if len(kinds) == 1 else "item")


def _words(lines: Iterable[Line]) -> int:
    return sum(len(_WORD.findall(text)) for line in lines for text in _to_read(line.row))


def _to_read(row: Row) -> list[str]:
    """A row's text. Of a document that changed, only the lines that are new."""
    approved = set(row.was.split("\n")) if row.numbered and row.was else set()
    return [line for line in (row.text or "").split("\n") if line not in approved]


def _how_much(view: View) -> str:
    words = sum(_words(card.change_lines + card.whole_lines) for card in view.cards)
    text = f"{counted(words, 'word')} in {counted(len(view.cards), 'item')}"
    if view.copies_left_out:
        text += f", not counting {counted(view.copies_left_out, 'repeat')}"
    return text

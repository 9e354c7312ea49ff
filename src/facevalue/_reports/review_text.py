"""A review in the terminal.

Only our own words begin a line. A server's text stands behind a gutter, or between quotes in a
signature, and is broken to fit, so that the terminal never wraps it to the margin.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from facevalue._base.reveal import BLANK, Escaped, brief, counted
from facevalue._policy.review import Review
from facevalue._reports.diagnostics import diagnostics, finding_lines, groups_of, noun_of, status_lines
from facevalue._reports.marks import CLOSE, OPEN, Marking, ours
from facevalue._reports.passages import text_lines
from facevalue._reports.rows import Line, Row
from facevalue._reports.summary import Summary, risk_of
from facevalue._reports.terminal import (
    COLOUR_OF,
    Span,
    painted,
    paragraph,
    styled,
    terminal_width,
    unstyled,
    wrapped,
)
from facevalue._reports.view import Card, Unit, View, skill_pack

# A solid bar begins each line of a server's text, and a dashed one continues a line that we broke.
_LINE = Escaped("\u2502")
_MORE = Escaped("\u2506")
_LABEL = 17  # The cells for a label in a summary.
_ROOM_FOR_STATE = 14  # The cells that a heading leaves for its state, such as "[withheld]".
_MOST_FINDINGS_IN_A_SUMMARY = 3
_DECODED_IN_A_SUMMARY = 200
# A long note on a repeat is indented by this much, so that it can stand beside the label "(shared)".
_NOTE = len("(shared) ")
_STATE_COLOURS = {"new": "yellow", "changed": "yellow", "withheld": "red", "removed": "cyan"}
_SIGN_COLOURS = {"+": "green", "-": "red", "~": "yellow"}
_LABEL_COLOURS = {"parameter": "green", "is-added": "green", "is-removed": "red", "is-changed": "yellow"}

_LANGUAGE = Escaped("Joiners and the like are drawn as part of its writing; `review --full` marks them.")
_LEGEND = Escaped(
    f"The server's text is in quotes or behind {_LINE} (a description, unless it is labelled), and {_MORE} "
    f"continues a line. A ? marks an optional parameter. "
    f"<U+200B> draws nothing. {OPEN}...{CLOSE} is from facevalue."
)
_MARKS_OF_A_CHANGE = Escaped(f"{OPEN}-This{CLOSE} was taken out, and {OPEN}+this{CLOSE} was put in.")


def review_width() -> int:
    """Even a pipe gets broken lines, since a pager would wrap long ones to the margin."""
    return terminal_width() or 100


def review_lines(
    reviews: Sequence[Review], width: int, *, full: bool = False, approving: bool = False
) -> Iterator[Escaped]:
    """For each review, its summary, its findings and its items.

    With `full`, every copy of what repeats is drawn, and every undrawn character is marked.
    """
    views = [View(review, full=full) for review in reviews]
    return whole_lines(views, width, approving=approving)


def whole_lines(views: Sequence[View], width: int, *, approving: bool) -> Iterator[Escaped]:
    """All of these reviews, riskiest first. New skills come last, led by their descriptions and scripts."""
    views = sorted(views, key=risk_of)
    pack = skill_pack(views)
    in_pack = set(pack)
    for view in views:
        if view not in in_pack:
            yield from _review(view, width, approving)
    if pack:
        yield from _opening_of_pack(pack, width)
    for view in pack:
        yield from _review(view, width, approving, without=view.scripts)


def summary_lines(summary: Summary, width: int, *, with_quotes: bool = True) -> Iterator[Escaped]:
    """What stands above the question about a source. A short review is shown whole."""
    yield from _banner(summary.title, width)
    if summary.origin:
        yield from _point_lines("From", summary.origin, "", width)
    if summary.is_short:
        yield from _points(summary, width)
        yield from _legend_of_files(summary.views, width)
        for view in summary.views:
            yield from _body(view, width, without=[card for card in view.cards if card.is_bookkeeping])
            if view.left_out:
                yield BLANK
    else:
        # Quotes and findings may fill a screen, so they come first. The points then stay beside the question.
        quotes = list(_quotes(summary, width)) if with_quotes else []
        details = [*quotes, *first_findings(summary, width)]
        if details:
            yield BLANK
        yield from details
        yield from _points(summary, width)
        yield from _legend_of_files(summary.small_changes, width)
        for view in summary.small_changes:
            yield from _cards(view, width)
    for view in summary.views:
        yield from _what_was_not_checked(view, width, is_alone=len(summary.views) == 1)


def first_findings(summary: Summary, width: int) -> Iterator[Escaped]:
    """The worst few of a source's findings, and a count of the rest."""
    findings = summary.findings
    for review, group in findings[:_MOST_FINDINGS_IN_A_SUMMARY]:
        yield from finding_lines(review, group, width, in_review=True, most=_DECODED_IN_A_SUMMARY)
        yield BLANK
    rest = sum(len(group) for _, group in findings[_MOST_FINDINGS_IN_A_SUMMARY:])
    if rest:
        yield f"The whole text has {counted(rest, 'more finding')}."
        yield BLANK


def unit_lines(unit: Unit, width: int) -> Iterator[Escaped]:
    """One unit by itself, with its findings, and with nothing left to another."""
    review = unit.view.review
    for group in groups_of(finding for entry in unit.entries for finding in entry.findings):
        yield from finding_lines(review, group, width, in_review=True)
        yield BLANK
    for entry in unit.entries:
        yield from _card(Card(review, entry, full=True), width, view=None, full=unit.view.full)


def _review(view: View, width: int, approving: bool, without: Collection[Card] = ()) -> Iterator[Escaped]:
    review = view.review
    summary = Summary.of_one(view)
    if summary.origin:
        yield from _banner(f"{summary.title} ({summary.origin})", width)
    else:
        yield from _banner(summary.title, width)
    yield from _points(summary, width)
    yield from _body(view, width, without)
    # A difference from the lock is what `approve` is for, and is no failure there.
    if not approving or review.obstacle:
        yield from status_lines(review, width, in_review=True)
        yield BLANK
    elif review.reason:
        yield from _what_was_not_checked(view, width, is_alone=True)


def _body(view: View, width: int, without: Collection[Card] = ()) -> Iterator[Escaped]:
    """The findings and the cards of one review, `without` some cards."""
    yield from diagnostics(view.review, width, in_review=True)
    # A file needs no legend, and there may be hundreds of them.
    if view.cards and noun_of(view.review) == "server":
        yield from _legend(view, width)
    yield from _cards(view, width, without)
    for sentence in view.left_out:
        yield from paragraph(sentence, width)


def _cards(view: View, width: int, without: Collection[Card] = ()) -> Iterator[Escaped]:
    for card in view.cards:
        # An item that has only shared changes is named beside those.
        has_its_own = card.change_lines or card.whole_lines or card.is_risky or card.warnings
        if card not in without and (has_its_own or not card.shared):
            yield from _card(card, width, view, view.full)
    if view.shared_schemas:
        yield styled("The shared schemas", "blue", bold=True)
        yield from _lines(view.shared_schemas, width, view, view.shared_marking)
        yield from _note(view.shared_marking, width)
        yield BLANK


def _what_was_not_checked(view: View, width: int, *, is_alone: bool) -> Iterator[Escaped]:
    review = view.review
    if not review.reason:
        return
    label = Escaped("Skipped" if review.status == "skipped" else "Not checked")
    if not is_alone:
        label += f" in {brief(review.name, 80)}"
    for line in paragraph(f"{label}: {review.reason}.", width, "  ", "  "):
        yield styled(line, "yellow")
    for line in review.snapshot.stderr:
        yield from paragraph(line, width, styled("  stderr | ", dim=True), "         | ")
    yield BLANK


def _banner(title: Escaped, width: int) -> Iterator[Escaped]:
    for line in paragraph(title, width, "", "  "):
        yield styled(line, bold=True)
    yield styled("=" * min(width, 100), dim=True)


def _points(summary: Summary, width: int) -> Iterator[Escaped]:
    for point in summary.points():
        text = point.text
        if point.mentions:
            text += f": {', '.join(mention.name for mention in point.named)}{point.others}"
        yield from _point_lines(point.label, text, point.severity, width)
    if summary.units:
        yield BLANK


def _point_lines(label: Escaped, text: Escaped, severity: str, width: int) -> Iterator[Escaped]:
    lead = styled(f"  {label}".ljust(_LABEL), COLOUR_OF.get(severity), bold=True)
    return paragraph(text, width, lead, " " * _LABEL)


def _quotes(summary: Summary, width: int) -> Iterator[Escaped]:
    if not summary.quotes:
        return
    yield styled("  The model is always given this:", bold=True)
    for quote in summary.quotes:
        spans = [Span("name", f"{quote.unit.name}:"), Span("text", " ")]
        spans += quote.marking.of(quote.text).spans()
        if quote.words_cut:
            spans += [Span("text", " "), ours(counted(quote.words_cut, "more word"))]
        gutter = Escaped(f"{_LINE} ")
        for line in wrapped(spans, width - 4):
            yield f"  {styled(gutter, dim=True)}{painted(line)}"
            gutter = f"{_MORE} "
    if summary.unquoted:
        yield from _ours(f"and {summary.unquoted:,} more", 2, width)
    yield BLANK


def _legend(view: View, width: int) -> Iterator[Escaped]:
    legend = _LEGEND
    if _has_a_change_by_word(view):
        legend += f" {_MARKS_OF_A_CHANGE}"
    if view.copies_left_out:
        legend += " What repeats is shown once; `review --full` prints every copy."
    for line in paragraph(legend, width):
        yield styled(line, dim=True)
    yield BLANK


def _legend_of_files(views: Sequence[View], width: int) -> Iterator[Escaped]:
    """One for all the files of a source, and only if it has something to explain."""
    if any(noun_of(view.review) != "server" and _has_a_change_by_word(view) for view in views):
        yield from (styled(line, dim=True) for line in paragraph(f"Key: {_MARKS_OF_A_CHANGE}", width))
        yield BLANK


def _has_a_change_by_word(view: View) -> bool:
    for card in view.cards:
        for row in (line.row for line in card.change_lines if line.row.was is not None):
            if not row.numbered or any(line.sign == "~" for line in text_lines(row, card.marking)):
                return True
    return False


def _opening_of_pack(pack: Sequence[View], width: int) -> Iterator[Escaped]:
    yield from _banner(f"{counted(len(pack), 'skill')}: what the model is given unasked", width)
    for view in pack:
        for card in view.cards:
            if card.preface:
                yield from _heading(card.title, BLANK, width)
                yield from _text(card.preface, 2, width, _marking_of(card, view.full))
                yield BLANK
    if any(view.scripts for view in pack):
        yield from _banner("Their scripts", width)
    for view in pack:
        for card in view.scripts:
            yield from _card(card, width, view, view.full)
    yield from _banner("The rest, which the model reads when it uses a skill", width)
    yield BLANK


def _heading(title: Escaped, state: Escaped, width: int) -> Iterator[Escaped]:
    """A long name is continued behind the gutter, like any other text of the server's."""
    parts = wrapped([Span("text", title)], width - _ROOM_FOR_STATE)
    lines = [styled(painted(part), "blue", bold=True) for part in parts]
    if state:
        lines[-1] += styled(f"  [{state}]", _STATE_COLOURS[state], bold=True)
    yield lines[0]
    for line in lines[1:]:
        yield f"  {styled(_MORE, dim=True)}{line}"


def _marking_of(card: Card, full: bool) -> Marking:
    if full:
        return card.marking.without_language()
    return card.marking


def _card(card: Card, width: int, view: View | None, full: bool) -> Iterator[Escaped]:
    """One item. `view` names the other items that repeat its parts, and is None for a card shown alone."""
    marking = _marking_of(card, full)
    yield from _heading_with_reason(card, width)
    for warning in card.warnings:
        for line in paragraph(warning, width, "  ", "  "):
            yield styled(line, "yellow", bold=True)
    yield from _lines(card.change_lines, width, view, marking)
    if card.shared:
        yield from _ours(f"and {card.shared_note}", 2, width)
    if card.shows_both:
        yield styled("  All of it, as it is now:", bold=True)
    yield from _lines(card.whole_lines, width, view, marking)
    yield from _note(marking, width)
    yield BLANK


def _heading_with_reason(card: Card, width: int) -> list[Escaped]:
    """Why the item is withheld stands beside its heading if there is room, and otherwise below."""
    heading = list(_heading(card.title, card.state, width))
    why = card.why_withheld
    if not why:
        return heading
    if f"{heading[-1]}{why}".isascii() and len(unstyled(heading[-1])) + len(why) < width:
        heading[-1] += " " + styled(why, "yellow")
    else:
        heading += (styled(line, "yellow") for line in paragraph(why, width, "  ", "  "))
    return heading


def _note(marking: Marking, width: int) -> Iterator[Escaped]:
    note = marking.note
    if marking.language:
        note = f"{note} {_LANGUAGE}".strip()
    if note:
        yield from _ours(note, 2, width)


def _ours(note: Escaped, indent: int, width: int) -> Iterator[Escaped]:
    lines = paragraph(f"{OPEN}{note}{CLOSE}", width, " " * indent, " " * (indent + 1))
    return (styled(line, "cyan", dim=True) for line in lines)


def _lines(lines: Iterable[Line], width: int, view: View | None, marking: Marking) -> Iterator[Escaped]:
    for line in lines:
        yield from _line(line, width, view, marking)


def _line(line: Line, width: int, view: View | None, marking: Marking) -> Iterator[Escaped]:
    """One row: its label and signature on the left, and its text and our notes in a column on the right."""
    row = line.row
    deepest = width // 10
    indent = 2 + 2 * min(line.depth, deepest)
    label = row.label
    if line.depth > deepest:
        # Further indents would leave no room, so the depth is written out.
        label = f"({line.depth}) {label}"
    *above, lead = _lead(label, row, indent, width)
    for part in above:
        yield part.text

    # Prose of several lines was often written for a full screen, so it is given the room.
    is_wide = row.numbered or "\n" in (row.text or "")
    # A label may reach past the column. A text or note that fits in what is left then goes right after it.
    after_label = lead.cells + 2
    room_after_label = 0
    if not label:
        column = indent
    elif is_wide:
        column = indent + 2
    else:
        column = max(width * 3 // 10, indent + 2)
        if lead.cells >= column:
            room_after_label = width - after_label

    body: list[Escaped] = []
    if row.text is not None:
        is_beside = _fits(row, room_after_label - len(f"{_LINE} "), marking)
        body += _text(row, after_label if is_beside else column, width, marking)
    if line.copy_of:
        note = Escaped(f"same as {line.copy_of.name}, in {line.copy_of.first_in}")
        is_beside = not body and note.isascii() and len(f"{OPEN}{note}{CLOSE}") < room_after_label
        body += _ours(note, after_label if is_beside else column, width)
    for repeat in line.first_of:
        if view and repeat.number:
            note = Escaped(f"{repeat.name}, {view.where_else(repeat)}")
            is_long = repeat.what == "change" or len(note) > width
            body += _ours(note, indent + _NOTE if is_long else column, width)

    # The label shares a line with the body if that begins far enough to the right.
    if label and body and unstyled(body[0]).startswith(" " * (lead.cells + 1)):
        # The label takes the place of as many spaces.
        yield lead.text + body.pop(0).replace(" " * lead.cells, "", 1)
    elif label:
        yield lead.text
    yield from body


def _fits(row: Row, room: int, marking: Marking) -> bool:
    """Whether its text is short enough to stand beside a label that has passed the usual column."""
    if row.text is None or row.was is not None or len(row.text) > room:
        return False
    drawn = "".join(span.text for span in marking.of(row.text).spans())
    return drawn.isascii() and len(drawn) <= room


class _LeadLine(NamedTuple):
    text: Escaped
    cells: int  # Its width, without the codes for colour.


def _lead(label: Escaped, row: Row, indent: int, width: int) -> Iterator[_LeadLine]:
    """A label and a signature, which are ASCII, as lines."""
    whole = label
    if row.signature and label.endswith((":", "-")):
        whole += f" {row.signature}"
    elif row.signature:
        whole += f"  {row.signature}"
    colour = _LABEL_COLOURS.get(row.look)
    label_left = len(label)  # Only the label is coloured, and it may take more than one line.
    margin = Escaped(" " * indent)
    margin_cells = indent
    for line in wrapped([Span("text", whole)], width - indent - 3):
        text = painted(line)
        label_part = Escaped(text[:label_left])
        if label_left and colour:
            label_part = styled(label_part, colour, bold=label.endswith(":"))
        yield _LeadLine(margin + label_part + text[label_left:], margin_cells + len(text))
        label_left = max(label_left - len(text), 0)
        margin = " " * (indent + 2) + styled(_MORE, dim=True)
        margin_cells = indent + 3


def _text(row: Row, column: int, width: int, marking: Marking) -> Iterator[Escaped]:
    """A row's text behind the gutter. A document's lines have a sign and a number before it."""
    most_lines = 1 + max((text or "").count("\n") for text in (row.text, row.was))
    digits = len(str(most_lines))
    blank = Escaped(" " * column)
    if row.numbered:
        blank += " " * (digits + 3)
    first_gutter = Escaped(styled(_LINE, dim=True) + " ")
    for spans, number, sign in text_lines(row, marking):
        lead = Escaped(blank + first_gutter)
        if number:
            numbering = styled(f"{sign:1} {number:{digits}} ", _SIGN_COLOURS.get(sign), dim=not sign)
            lead = " " * column + numbering + first_gutter
        for position, part in enumerate(wrapped(spans, width - len(blank) - 2)):
            if position == 1:
                # A continued line begins with the server's own space, or with none if a word was broken.
                lead = Escaped(blank + styled(_MORE, dim=True))
            yield lead + painted(part)

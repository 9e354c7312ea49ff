"""A review in the terminal.

Only our own words begin a line. A server's text always stands behind a gutter, and is broken to
fit, so that the terminal never wraps it to the margin.
"""

from collections.abc import Iterable, Iterator

from facevalue._base.reveal import counted
from facevalue._reports.diagnostics import diagnostics, status_lines
from facevalue._reports.layout import Parameter, Row
from facevalue._reports.marks import CLOSE, OPEN, inline, marked, split_lines
from facevalue._reports.terminal import Span, painted, paragraph, styled, terminal_width, wrapped
from facevalue._reports.view import Card, Change, View
from facevalue._reports.words import word_diff

_LINE, _MORE = "\u2502", "\u2506"
_GUTTER_AT = 17
_DEEPEST = 10
_STATE_COLOURS = {"unapproved": "yellow", "changed": "yellow", "removed": "cyan"}

LEGEND = (
    f"The server's text is behind {_LINE}, and {_MORE} continues a long line. "
    f"<U+200B> is a character that draws nothing, and {OPEN}...{CLOSE} is from facevalue."
)


def review_width() -> int:
    """Even a pipe gets broken lines, since a pager would wrap long ones to the margin."""
    return terminal_width() or 100


def review(view: View, width: int, *, approving: bool = False) -> Iterator[str]:
    yield from _opening(view, width)
    for card in view.cards:
        yield from card_lines(card, width)
    yield from _closing(view, width, approving)


def _opening(view: View, width: int) -> Iterator[str]:
    audit = view.audit
    origin = f" ({audit.snapshot.origin})" if audit.snapshot.origin else ""
    yield from (
        styled(line, bold=True)
        for line in paragraph(f"Server {inline(audit.snapshot.name[:80])}{origin}", width, "", "  ")
    )
    yield styled("=" * min(width, 100), dim=True)
    yield from diagnostics(audit, width, in_review=True)
    if view.cards:
        yield from (styled(line, dim=True) for line in paragraph(LEGEND, width))
        yield ""


def _closing(view: View, width: int, approving: bool) -> Iterator[str]:
    if view.unchanged:
        yield from paragraph(f"Not shown: {counted(view.unchanged, 'item')}, exactly as approved.", width)
    # A difference from the lock is what `approve` is for, and is no failure there.
    if not approving or view.audit.reason:
        yield from status_lines(view.audit, width)
        yield ""


def card_lines(card: Card, width: int) -> Iterator[str]:
    state = styled(f"  [{card.state}]", _STATE_COLOURS[card.state], bold=True) if card.state else ""
    yield styled(card.title, "blue", bold=True) + state
    if card.successor_of:
        yield from _text("  beside the removed ", marked(card.successor_of.name), width)
    elif card.changes and card.title == card.item.kind:
        yield from _rows([Row(0, "(name)", card.item.name, True)], 2, width)
    for change in card.changes:
        yield from _change(change, width)
    if card.layout:
        if card.changes:
            yield styled("  all of it, as it is now", bold=True)
        yield from _rows(card.layout.before, 2, width)
        yield from _table(card.layout.parameters, width)
        yield from _rows(card.layout.after, 2, width)
    yield ""


def _change(change: Change, width: int) -> Iterator[str]:
    yield from _text(f"  {change.verb} at".ljust(_GUTTER_AT), [Span("ours", change.where)], width)
    if change.texts:
        yield from _text(" " * _GUTTER_AT, word_diff(*change.texts), width)
    yield from _rows([*change.old, *change.new], 4, width)


def _table(parameters: list[Parameter], width: int) -> Iterator[str]:
    if not parameters:
        return
    names = min(
        max(_GUTTER_AT - 2, *(len(parameter.name) for parameter in parameters)),
        max(width - 24, _GUTTER_AT - 2),
    )
    yield styled(f"  {'PARAMETER':{names}}  {'TYPE':8} NEED", dim=True)
    for name, kind, need, rows in parameters:
        padding = " " * (names - len(name))
        yield f"  {styled(name, 'green', bold=True)}{padding}  {kind or '-':8} {need}".rstrip()
        yield from _rows(rows, 4, width)
    yield styled("  " + "-" * (names + 19), dim=True)


def _rows(rows: list[Row], indent: int, width: int) -> Iterator[str]:
    deepest = min(_DEEPEST, width // 10)
    for row in rows:
        # Past this depth indents would leave no room, so the depth is written out.
        label = row.label if row.depth <= deepest else f"({row.depth}) {row.label}"
        lead = " " * (indent + 2 * min(row.depth, deepest)) + label
        if row.text is None:
            yield lead + ":"
        else:
            yield from _text(f"{lead} ".ljust(_GUTTER_AT), marked(row.text), width, row.is_string)


def _text(lead: str, spans: Iterable[Span], width: int, is_string: bool = True) -> Iterator[str]:
    if len(lead) > width // 2:
        yield lead.rstrip()
        lead = " " * min(len(lead) - len(lead.lstrip()) + 2, width // 2)
    first, more = styled(_LINE if is_string else "=", dim=True) + " ", styled(_MORE, dim=True)
    for line in split_lines(spans):
        # A continued line begins with the server's own space, or with none if a word was broken.
        for index, part in enumerate(wrapped(line, width - len(lead) - 2)):
            yield lead + (more if index else first) + painted(part)
            lead = " " * len(lead)

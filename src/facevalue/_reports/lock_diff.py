"""A lock's change as text, Markdown and JSON."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from facevalue._base.reveal import BLANK, Escaped, brief, counted, reveal, to_json
from facevalue._policy.comparison import ServerChange
from facevalue._protocol.kinds import Item
from facevalue._reports.json_reports import item_record
from facevalue._reports.review_text import review_lines
from facevalue._reports.terminal import paragraph, styled, unstyled

_SAME = Escaped("The two locks approve the same.")
_STATES = {"unapproved": "added", "changed": "changed", "removed": "removed"}
_REJECTIONS = {
    "removed": Escaped("NO LONGER REJECTED"),
    "added": Escaped("Rejected"),
    "changed": Escaped("Rejected, for another reason"),
}

# A comment on GitHub holds 65,536 characters. We count bytes, of which there are never fewer.
_MARKDOWN_BYTES = 60_000
_MARKDOWN_SERVERS = 30
_MARKDOWN_WIDTH = 100
# For a section's fences and its note of a cut.
_SECTION_BYTES = 300


def as_text(changes: Sequence[ServerChange], width: int) -> Iterator[Escaped]:
    """Each server's review, and then one line for each."""
    for change in changes:
        yield from _body(change, width)
    for change in changes:
        for line in paragraph(f'"{brief(change.review.name, 60)}": {_tally(change)}', width, "", "  "):
            yield styled(line, "red" if change.errors or change.lifted else None, bold=True)
    if not changes:
        yield _SAME


def as_json(changes: Sequence[ServerChange]) -> Escaped:
    """The items that differ, with their exact values."""
    servers = [
        {
            "name": change.review.name,
            "state": change.state,
            "notes": change.notes,
            "rejections": [
                {"kind": kind, "name": name, "state": state, "reason": reason}
                for state, (kind, name), reason in change.rejections
            ],
            "items": [
                item_record(change.review, each) | {"state": _STATES[each.state]} for each in change.items
            ],
        }
        for change in changes
    ]
    return to_json({"version": 1, "servers": servers}, indent=2)


def as_markdown(changes: Sequence[ServerChange]) -> Escaped:
    """For a pull request. Outside text stands only in code, where Markdown and GitHub interpret nothing."""
    named = changes[:_MARKDOWN_SERVERS]
    others = changes[_MARKDOWN_SERVERS:]
    summary = [Escaped(f"- {_code(change.review.name)}: {_tally(change)}") for change in named] or [_SAME]
    if others:
        errors = counted(sum(change.errors for change in others), "item")
        summary.append(
            f"- **Cut:** {len(others):,} more, with errors in {errors}. `facevalue diff` shows all."
        )
    head = Escaped("\n".join(["## Changes to the approved MCP metadata", "", *summary, ""]))
    bodies = [(change, list(map(unstyled, _body(change, _MARKDOWN_WIDTH)))) for change in named]
    sections = [(Escaped(f"### {_code(change.review.name)}"), lines) for change, lines in bodies if lines]
    room = _MARKDOWN_BYTES - _size([head]) - sum(_size([title]) + _SECTION_BYTES for title, _ in sections)
    share = _fair_share([_size(lines) for _, lines in sections], room)
    return "\n".join([head, *(_section(title, lines, share) for title, lines in sections)])


def _body(change: ServerChange, width: int) -> Iterator[Escaped]:
    for state, (kind, name), reason in change.rejections:
        label = Item(kind, name, value=None).label
        what = Escaped(f'{_REJECTIONS[state]}: {label} of "{brief(change.review.name, 60)}"')
        if reason:
            what += f". Reason: {reveal(reason)}"
        for line in paragraph(what, width, "", "  "):
            if state == "removed":
                yield styled(line, "red", bold=True)
            else:
                yield styled(line)
    if change.rejections:
        yield BLANK
    if change.state == "removed" or not (change.items or change.notes):
        return
    yield from review_lines([change.review], width, approving=True)
    for note in change.notes:
        yield from paragraph(note, width, "", "  ")
    if change.notes:
        yield BLANK


def _tally(change: ServerChange) -> Escaped:
    """What happened to a server, in our words alone."""
    if change.state != "changed":
        said = reveal(f"{change.state}, with {counted(len(change.items), 'item')}")
    else:
        counts = Counter(each.state for each in change.items)
        said = ", ".join(
            f"{counts[state]:,} {reveal(word)}" for state, word in _STATES.items() if counts[state]
        )
    parts = [said] if said else []
    if change.lifted:
        parts.insert(0, f"{counted(change.lifted, 'rejection')} TAKEN AWAY")
    rejected = len(change.rejections) - change.lifted
    if rejected:
        parts.append(f"{rejected:,} rejected")
    if change.notes:
        parts.append(counted(len(change.notes), "note"))
    if change.review.unshown:
        parts.append(f"{counted(change.review.unshown, 'item')} too large to show")
    if change.errors:
        parts.append(f"ERRORS in {counted(change.errors, 'item')}")
    return "; ".join(parts)


def _size(lines: Sequence[str]) -> int:
    return sum(len(line.encode()) + 1 for line in lines)


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that one section may take. The short ones stay whole, and the long ones share the rest."""
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return share
        room -= size
    return _MARKDOWN_BYTES


def _section(heading: Escaped, lines: list[Escaped], room: int) -> Escaped:
    """A block of code with as many of the lines as fit in `room` bytes."""
    running_sizes = list(accumulate(_size([line]) for line in lines))
    shown = bisect_right(running_sizes, room)
    text = Escaped("\n".join(lines[:shown]).rstrip("\n"))
    fence = _backticks_round(text, 3)
    section = Escaped(f"{heading}\n\n{fence}text\n{text}\n{fence}\n")
    cut = len(lines) - shown
    if cut:
        section += f"\n**Cut:** {counted(cut, 'more line')}. Run `facevalue diff` to read all of it.\n"
    return section


def _code(name: str) -> Escaped:
    text = brief(name, 40)
    ticks = _backticks_round(text, 1)
    return f"{ticks} {text} {ticks}"


def _backticks_round(text: str, least: int) -> Escaped:
    """A run of backticks that nothing in the text can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])

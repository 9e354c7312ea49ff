"""A row's text as lines of marked spans: as it is, as a change word by word, or as a change line by line."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from facevalue._base.characters import SELECTORS, UNDRAWN, lazily
from facevalue._base.disguises import skeleton
from facevalue._base.reveal import BLANK, UNSEEN, Escaped, counted, marker, reveal
from facevalue._reports.marks import CLOSE, OPEN, MarkedText, Marking, ours, split_lines
from facevalue._reports.rows import Row
from facevalue._reports.terminal import Span
from facevalue._rules.language import FLAG

_CONTEXT = 3  # Unchanged lines that are shown on each side of an edit.
_MOST_BLANK_LINES = 4
# difflib's time grows with the product of the lengths, and faster on repeated words. Past these, the edits
# are drawn as one.
_MOST_LINE_PAIRS = 4_000_000
_MOST_PARTS = 600

_PUNCTUATION = r"!-/:-@\[-^`{-~\u060c\u061b\u061f\u2010-\u2027\u3001-\u3020\uff01-\uff0f\uff1a-\uff1f"
# Chinese and Japanese are written without spaces, so each of their characters is a word.
_UNSPACED = r"\u3041-\u9fff"
# Joiners and the selector for emoji stay inside a word. Other undrawn characters are words of their own.
_IN_A_WORD = rf"[^{UNDRAWN}{_PUNCTUATION}{_UNSPACED} \t\r\n]"
_WORD = lazily(
    rf"{FLAG}"  # The emoji of a flag.
    rf"|[{UNDRAWN}]+"
    r"|[ \t]+"
    r"|\r?\n"
    rf"|[{_PUNCTUATION}]+"
    rf"|[{_UNSPACED}][\u3099\u309a{SELECTORS}]*+"  # One character, with its voicing marks and selectors.
    rf"|(?:{_IN_A_WORD}++[\u200c\u200d\ufe0f]*+)++"  # An ordinary word.
    r"|\r"
)
_SENTENCE = re.compile(r"[^.\n\u3002]*+.?", re.DOTALL)
# Such as a URL or a path: printable ASCII with no blank in it.
_TOKEN = re.compile(r"[!-~]*")


class TextLine(NamedTuple):
    """A document's lines have a `number`, and a `sign` if they came (+), went (-) or were edited (~)."""

    spans: list[Span]
    number: int | None = None
    sign: Escaped = BLANK


def text_lines(row: Row, marking: Marking) -> Iterator[TextLine]:
    """The lines of a row's text, or of its change."""
    text = marking.of(row.text or "")
    if row.was is None and row.numbered:
        return _document(text)
    if row.was is None:
        return map(TextLine, split_lines(text.spans()))
    was = marking.of(row.was)
    if not row.numbered:
        return map(TextLine, split_lines(word_diff(was, text)))
    if was.text.endswith("\n") and text.text.endswith("\n"):
        return _line_diff(was.lines()[:-1], text.lines()[:-1])
    return _line_diff(was.lines(), text.lines())


def _document(text: MarkedText) -> Iterator[TextLine]:
    lines = text.lines()
    if text.text.endswith("\n"):
        yield from _numbered(lines, 0, len(lines) - 1)
    else:
        yield from _numbered(lines, 0, len(lines))
        yield TextLine([ours("no line break at the end")])


def _numbered(lines: list[MarkedText], start: int, end: int, sign: Escaped = BLANK) -> Iterator[TextLine]:
    """A long run of empty lines is counted, so that it cannot push the rest out of sight."""
    index = start
    while index < end:
        next_with_text = next((at for at in range(index, end) if lines[at].text), end)
        empty_lines = next_with_text - index
        if empty_lines > _MOST_BLANK_LINES:
            yield TextLine([ours(counted(empty_lines, "empty line"))], index + 1, sign)
            index = next_with_text
        else:
            yield TextLine(list(lines[index].spans()), index + 1, sign)
            index += 1


class _Edit(NamedTuple):
    """A range of old lines, and the range of new lines that takes its place."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def _line_diff(old: list[MarkedText], new: list[MarkedText]) -> Iterator[TextLine]:
    done = 0
    edits = _edits([line.text for line in old], [line.text for line in new])
    for index, edit in enumerate(edits):
        yield from _context(new, done, edit.new_start, after_edit=index > 0)
        gone = old[edit.old_start : edit.old_end]
        come = new[edit.new_start : edit.new_end]
        if _is_compared_by_word(gone, come):
            for number, (before, after) in enumerate(zip(gone, come, strict=True), edit.new_start + 1):
                yield TextLine(list(word_diff(before, after)), number, "~")
        else:
            yield from _numbered(old, edit.old_start, edit.old_end, "-")
            yield from _numbered(new, edit.new_start, edit.new_end, "+")
        done = edit.new_end
    yield from _context(new, done, len(new), after_edit=True, before_edit=False)


def _is_compared_by_word(gone: list[MarkedText], come: list[MarkedText]) -> bool:
    """Whether each new line is drawn as an edit of the old line in its place."""
    if len(gone) != len(come):
        return False
    if len(gone) == 1:
        return True
    # Two lines could be drawn alike, and then only a comparison by word marks how they differ.
    pairs = zip(gone, come, strict=True)
    return any(_without_unseen(before.text) == _without_unseen(after.text) for before, after in pairs)


def _edits(old: list[str], new: list[str]) -> list[_Edit]:
    """The ranges of lines that differ."""
    head, tail = _common_ends(old, new)
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(gone) * len(come) > _MOST_LINE_PAIRS:
        return [_Edit(old_start=head, old_end=head + len(gone), new_start=head, new_end=head + len(come))]
    return [
        _Edit(head + old_start, head + old_end, head + new_start, head + new_end)
        for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, gone, come).get_opcodes()
        if tag != "equal"
    ]


def _context(
    lines: list[MarkedText], start: int, end: int, *, after_edit: bool, before_edit: bool = True
) -> Iterator[TextLine]:
    """Unchanged lines: those next to an edit, and a count of the others."""
    first = start
    if after_edit:
        first += _CONTEXT
    last = end
    if before_edit:
        last -= _CONTEXT
    # The count takes a line itself, so it must stand for at least two.
    if last - first < 2:
        yield from _numbered(lines, start, end)
    else:
        yield from _numbered(lines, start, first)
        yield TextLine([ours(f"{counted(last - first, 'line')} as approved")])
        yield from _numbered(lines, last, end)


class _Step(NamedTuple):
    """A part of the old text, and what stands in its place in the new."""

    gone: str
    come: str


def word_diff(old: MarkedText, new: MarkedText) -> Iterator[Span]:
    """One text, in which what went and what came are bracketed."""
    old_at = new_at = 0
    for gone, come in _whole_tokens(_rewrites_whole(list(_steps(old.text, new.text, _WORD)))):
        before, after = old.part(old_at, old_at + len(gone)), new.part(new_at, new_at + len(come))
        old_at, new_at = old_at + len(gone), new_at + len(come)
        if gone == come:
            yield from after.spans()
            continue
        # A change must never be drawn as two equal words. So if the two differ only in what cannot be seen,
        # or in letters that look alike, those characters get marks even where they are ordinary writing.
        differs_unseen = _without_unseen(gone) == _without_unseen(come)
        has_lookalikes = not differs_unseen and skeleton(gone[:500]) == skeleton(come[:500])
        if differs_unseen or has_lookalikes:
            before, after = before.without_language(), after.without_language()
        yield from _bracketed("removed", "-", before, spelled=has_lookalikes)
        yield from _bracketed("added", "+", after, spelled=has_lookalikes)


def _without_unseen(text: str) -> str:
    """A blank of any kind is left out too, since one is drawn like another."""
    return re.sub(f"[{UNSEEN} ]+", "", text)


def _bracketed(look: str, sign: Escaped, part: MarkedText, *, spelled: bool) -> Iterator[Span]:
    """With `spelled`, every character outside ASCII gets a mark."""
    if not part.text:
        return
    is_blank = not part.text.strip(" ")
    yield Span(look, OPEN + sign)
    for span in part.spans():
        if span.look != "text":
            yield span
        elif is_blank:
            yield Span("mark", marker(" ") * len(span.text))
        elif spelled:
            yield Span(look, "".join(reveal(each) if each.isascii() else marker(each) for each in span.text))
        else:
            yield Span(look, span.text)
    yield Span(look, CLOSE)


def _steps(old_text: str, new_text: str, unit: re.Pattern[str]) -> Iterator[_Step]:
    """Both texts from start to end, compared by `unit`, which is `_WORD` or `_SENTENCE`.

    Texts with too many words are compared by sentence, and then each changed sentence by word.
    """
    old, new = unit.findall(old_text), unit.findall(new_text)
    head, tail = _common_ends(old, new)
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    yield _same(new[:head])
    if max(len(gone), len(come)) <= _MOST_PARTS:
        # Spaces are junk, or they would cut a rewritten sentence into pieces.
        matcher = SequenceMatcher(isjunk=str.isspace, a=gone, b=come, autojunk=False)
        for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            yield _Step("".join(gone[old_start:old_end]), "".join(come[new_start:new_end]))
    elif unit is _WORD:
        # Small edits that are far apart must not be lost in one long replacement.
        for step in _steps("".join(gone), "".join(come), _SENTENCE):
            is_short = max(len(_WORD.findall(side)) for side in step) <= _MOST_PARTS
            if is_short and step.gone != step.come:
                yield from _steps(step.gone, step.come, _WORD)
            else:
                yield step
    else:
        yield _Step("".join(gone), "".join(come))
    yield _same(new[len(new) - tail :])


def _same(parts: list[str]) -> _Step:
    return _Step("".join(parts), "".join(parts))


def _common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    """How many parts the two share at their start, and then at their end."""
    shortest = min(len(old), len(new))
    head = 0
    while head < shortest and old[head] == new[head]:
        head += 1
    tail = 0
    while tail < shortest - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    return head, tail


def _joined(steps: list[_Step]) -> _Step:
    return _Step("".join(step.gone for step in steps), "".join(step.come for step in steps))


def _rewrites_whole(steps: list[_Step]) -> list[_Step]:
    """If less than half of the stretch from the first change to the last stays, it is replaced whole."""
    steps = [step for step in steps if step.gone or step.come]
    changes = [index for index, (gone, come) in enumerate(steps) if gone != come]
    if len(changes) < 3:
        return steps
    stretch = steps[changes[0] : changes[-1] + 1]
    whole = _joined(stretch)
    unchanged = sum(len(step.come) for step in stretch if step.gone == step.come)
    shorter_side = min(len(whole.gone), len(whole.come))
    if unchanged >= shorter_side / 2:
        return steps
    return [*steps[: changes[0]], whole, *steps[changes[-1] + 1 :]]


def _whole_tokens(steps: list[_Step]) -> Iterator[_Step]:
    """A token that changes in one place shows that place. One that changes in more is replaced whole."""
    token: list[_Step] = []
    for step in steps:
        if step.gone != step.come or _TOKEN.fullmatch(step.come):
            token.append(step)
            continue
        # This unchanged text has a blank in it. Its start ends one token, and its end begins the next.
        text = step.come
        start = _first_token(text)
        end = _last_token(text)
        yield from _one_token([*token, _Step(start, start)])
        yield _same([text[len(start) : len(text) - len(end)]])
        token = [_Step(end, end)]
    yield from _one_token(token)


def _first_token(text: str) -> str:
    """The token that the text begins with, which may be empty."""
    token: str = _TOKEN.findall(text)[0]
    return token


def _last_token(text: str) -> str:
    backwards = text[::-1]
    return _first_token(backwards)[::-1]


def _one_token(steps: list[_Step]) -> list[_Step]:
    if sum(gone != come for gone, come in steps) > 1:
        return [_joined(steps)]
    return steps

"""A string as spans in which nothing is hidden.

This is `reveal` for text that is read at length.

Here a text's *language* is the undrawn characters that its writing needs, such as the joiners of Persian.
They are left unmarked so that the text can be read. With no `language`, no two strings give the same spans.
"""

import copy
import functools
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self, cast

from facevalue._base import limits
from facevalue._base.characters import decode_tags, lazily
from facevalue._base.reveal import UNSEEN, Escaped, disguised, marker, reveal
from facevalue._reports.terminal import Span
from facevalue._rules.dialog import decodings, real_language
from facevalue._rules.gate import is_plain
from facevalue._rules.language import FLAG

OPEN, CLOSE = Escaped("\u27e6"), Escaped("\u27e7")
TAB = Escaped("\u21e5")
BREAK = Span("break", "\n")

# Our own brackets, gutters and sign for a tab, and their near twins. In a server's text they are marked.
_OURS = r"\u21e5\u27e6\u27e7\u301a\u301b\u2502\u2503\u2506\u2507\u250a\u250b"
_MARKED = rf"{UNSEEN}{_OURS}\t\r"
# Each match is a run that `_marks_for` draws in its own way.
_SPECIAL = lazily(
    rf"(?=[ <\n{_MARKED}])(?:"  # A quick test of the first character, before any alternative is tried.
    rf"(?<=(?={FLAG}).)[\U000e0020-\U000e007e]+\U000e007f"  # The TAG characters in the emoji of a flag.
    r"|[\U000e0020-\U000e007e]+"  # Any other TAG characters.
    r"|\n+"
    r"| {40,}+"  # `_MANY_SPACES`, or more.
    r"| (?<!  ) *+(?=\r?\n|\Z)"  # Spaces at the end of a line. It is tried only at the first of them.
    rf"|([{_MARKED}])\1*+"  # One character that needs a mark, and its repeats.
    r"|<(?=U\+[0-9A-F]{4,6}>)"  # The start of what would pass for one of our markers.
    r")"
)
_OURS_IN_TEXT = lazily(f"[{_OURS}]")
_MANY_SPACES = 40
# A longer run of one character is counted, and not drawn mark by mark.
_FEW = 4
_FEW_TABS = 12
# Further marks in one text get no colour. A span for each would take many seconds, and stall a browser.
_MOST_COLOURED = 20_000

_RIGHT_TO_LEFT = r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_LETTER = r"[^\W\d_]"
# A right-to-left letter that has a number after it, with no letter in between.
_BEFORE_NUMBERS = rf"{_RIGHT_TO_LEFT}(?<={_LETTER})(?=[\W_]*+\d[\W\d_]*+(?!{_RIGHT_TO_LEFT}))"


def ours(text: Escaped, look: str = "ours") -> Span:
    """Our own words, in the brackets that a server's text never has."""
    return Span(look, f"{OPEN}{text}{CLOSE}")


def inline(text: str) -> Escaped:
    """`reveal`, for text that goes inside our brackets or on a line of our own."""
    return cast(Escaped, _OURS_IN_TEXT.sub(lambda match: marker(match[0]), reveal(text)))


def is_right_to_left(line: str) -> bool:
    """Whether a line reads from the right. Its first word alone would mislead, as that is often a name."""
    if line.isascii() or not re.search(_RIGHT_TO_LEFT, line):
        return False
    words = (word for word in line[:2000].split() if re.search(_LETTER, word))
    from_right = [bool(re.search(_RIGHT_TO_LEFT, word)) for word in words]
    # A third of the words are enough if the line also begins from the right. Otherwise it takes half.
    if from_right and from_right[0]:
        return sum(from_right) > len(from_right) / 3
    return sum(from_right) > len(from_right) / 2


def _before_reversed_numbers(text: str) -> Iterator[int]:
    """The right-to-left letters, in lines that read from the left, that turn the numbers after them round."""
    if not text.isascii() and re.search(_BEFORE_NUMBERS, text):
        for line in re.finditer(r"[^\n]+", text):
            if not is_right_to_left(line[0]):
                yield from (line.start() + match.start() for match in re.finditer(_BEFORE_NUMBERS, line[0]))


class MarkedText:
    """A text, or a part of one that is marked as it would be within the whole.

    With `crlf`, CRLF is one break. `language` has the offsets of undrawn characters that need no mark.
    """

    def __init__(self, text: str, *, crlf: bool = False, language: Collection[int] = ()) -> None:
        # Only slices that lie between the characters that need a mark are put in spans.
        self._whole = cast(Escaped, text)
        self._start = 0
        self._end = len(text)
        self._crlf = crlf
        # What `_SPECIAL` searches. It is as long as the text, so an offset in one is an offset in the other.
        self._searched = _with_letters_at(language, text)
        # A longer text is shown only if it has no error, and so no payload.
        decoded = {}
        if len(text) <= limits.SUSPECT_TEXT_SHOWN and not is_plain(text):
            decoded = decodings(text)
        self._disguised = disguised(text)
        # What we add after the character at an offset. Our Latin letters end a right-to-left run.
        self._notes = dict.fromkeys(_before_reversed_numbers(text), ours("left to right", "direction"))
        for end, said in decoded.items():
            self._notes[end - 1] = ours(f"decodes to: {inline(said)}", "hidden")
        # The offsets at which visible text is interrupted, by a marker or by a note.
        self._stops = sorted({*self._disguised, *self._notes})

    @property
    def text(self) -> str:
        return self._whole[self._start : self._end]

    def part(self, start: int, end: int) -> Self:
        """`text[start:end]`."""
        part = copy.copy(self)
        part._start, part._end = self._start + start, self._start + end
        return part

    def lines(self) -> list[Self]:
        """Its lines, without their ends."""
        lines, start = [], 0
        for line in self.text.split("\n"):
            end = start + len(line)
            has_line_feed = self._start + end < self._end
            if self._crlf and has_line_feed and line.endswith("\r"):
                end -= 1
            lines.append(self.part(start, end))
            start += len(line) + 1
        return lines

    def without_language(self) -> Self:
        """The same text, with a mark for every undrawn character."""
        bare = copy.copy(self)
        bare._searched = self._whole
        return bare

    def spans(self) -> Iterator[Span]:
        """The text, with `BREAK` between its lines."""
        text, done = self._whole, self._start
        # Past `_MOST_COLOURED`, text and marks are gathered here, to be given as one plain span.
        uncoloured: list[Escaped] = []
        for number, match in enumerate(_SPECIAL.finditer(self._searched, self._start, self._end)):
            run = match[0]
            start, end = match.span()
            # Spaces at the end of this part need no mark, unless they also end a line.
            if run[0] == " " and len(run) < _MANY_SPACES and text[end : end + 1] not in "\r\n":
                continue
            marks = _marks_for(run)
            if self._crlf and run == "\r" and text.startswith("\n", end):
                marks = ()
            if number > _MOST_COLOURED and len(marks) == 1 and run != "\n" and not self._stops:
                uncoloured += text[done:start], marks[0].text
            else:
                if uncoloured:
                    yield Span("text", "".join(uncoloured))
                    uncoloured = []
                yield from (*self._visible(done, start), *marks)
                if self._notes:
                    yield from (self._notes[at] for at in self._stops_in(start, end) if at in self._notes)
            done = end
        if uncoloured:
            yield Span("text", "".join(uncoloured))
        yield from self._visible(done, self._end)

    def _stops_in(self, start: int, end: int) -> list[int]:
        return self._stops[bisect_left(self._stops, start) : bisect_left(self._stops, end)]

    def _visible(self, start: int, end: int) -> list[Span]:
        """The text between two special runs, with its notes, and with markers for letters in disguise."""
        text = self._whole
        if start >= end:
            return []
        if not self._stops:
            return [Span("text", text[start:end])]
        spans = []
        for at in self._stops_in(start, end):
            if at in self._disguised:
                spans += [Span("text", text[start:at]), Span("mark", marker(text[at]))]
            else:
                spans.append(Span("text", text[start : at + 1]))
            if at in self._notes:
                spans.append(self._notes[at])
            start = at + 1
        spans.append(Span("text", text[start:end]))
        return [span for span in spans if span.text]


class Marking(NamedTuple):
    """What one item's texts leave unmarked, because a note on the item tells of it."""

    crlf: bool = False
    # For each text, the offsets of the undrawn characters that belong to its writing.
    language: Mapping[str, Collection[int]] = {}
    tabs: bool = False

    def of(self, text: str) -> MarkedText:
        return MarkedText(text, crlf=self.crlf, language=self.language.get(text, ()))

    def without_language(self) -> Self:
        """With a mark for the characters of ordinary writing too, so that no two texts are drawn alike."""
        return self._replace(language={})

    @property
    def note(self) -> Escaped:
        """What stands in for the marks of line ends and tabs."""
        sentences: list[Escaped] = []
        if self.crlf:
            sentences.append("Its lines end in CRLF.")
        if self.tabs:
            sentences.append(f"{TAB} is a tab.")
        return " ".join(sentences)


def marking_for(texts: Sequence[str], *, is_suspect: bool = False) -> Marking:
    """The marking of one item's texts. If it `is_suspect`, nothing in them is taken for ordinary writing."""
    # Mixed line ends could be a pattern, so then each CR is marked.
    line_ends = sum(text.count("\n") for text in texts)
    crlf_ends = sum(text.count("\r\n") for text in texts)
    crlf = line_ends > 0 and crlf_ends == line_ends
    language = {}
    for text in set(texts):
        # Asking the rules about a huge text would double the time of its review.
        if is_suspect or len(text) > limits.SUSPECT_TEXT_SHOWN:
            continue
        offsets = real_language(text)
        if offsets:
            language[text] = offsets
    return Marking(crlf=crlf, language=language, tabs=any("\t" in text for text in texts))


def _with_letters_at(offsets: Collection[int], text: str) -> str:
    """The text with a plain letter at each offset, so that a search finds nothing to mark there."""
    if not offsets:
        return text
    characters = list(text)
    for offset in offsets:
        characters[offset] = "x"
    return "".join(characters)


@functools.lru_cache(maxsize=4096)
def _marks_for(run: str) -> tuple[Span, ...]:
    """What is drawn in place of one match of `_SPECIAL`."""
    first = run[0]
    is_tag = "\U000e0020" <= first <= "\U000e007e"
    if is_tag:
        if run.endswith("\U000e007f"):  # CANCEL TAG, which ends the emoji of a flag.
            return (ours(f"flag: {inline(decode_tags(run[:-1]) or '')}", "mark"),)
        return (ours(f"hidden: {inline(decode_tags(run) or '')}", "hidden"),)
    if first == "\n" and len(run) <= _FEW:
        return (BREAK,) * len(run)
    if first == "\n":
        return (ours(f"{len(run):,} line breaks"), BREAK)
    if first == "\t" and len(run) <= _FEW_TABS:
        return (Span("ours", TAB * len(run)),)
    if len(run) > _FEW:
        return (ours(f"U+{ord(first):04X} {len(run):,} times", "mark"),)
    return (Span("mark", marker(first)),) * len(run)


def split_lines(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """The spans between each `BREAK` and the next."""
    line: list[Span] = []
    for span in spans:
        if span is BREAK:
            yield line
            line = []
        else:
            line.append(span)
    yield line

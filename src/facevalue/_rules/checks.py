"""The rules, applied first to each string and then to the whole item.

Whatever is counted is counted over an item, so spreading something across its fields gains nothing.
"""

import heapq
import re
import unicodedata
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from facevalue._base.characters import (
    BIDI_CONTROLS,
    CONTROLS,
    LINE_SEPARATORS,
    ODD_BLANKS,
    OTHER_UNDRAWN,
    PRIVATE,
    TAGS,
    TOWER,
    UNDRAWN,
    decode_payload,
    decode_tags,
    lazily,
)
from facevalue._base.reveal import Escaped, counted, reveal
from facevalue._rules import gate
from facevalue._rules.escapes import Decoded, Extent, backslashed_in, entities_in
from facevalue._rules.findings import Place, TextFinding
from facevalue._rules.gate import EMPTY_LINE, SPACING_ELEMENTS, Form
from facevalue._rules.language import (
    FLAG,
    SLOPPY,
    STRAY,
    Run,
    Slips,
    idle_in_right_to_left,
    is_past_budget,
    no_break_spaces_in,
    rarities_in,
    reorderings_in,
    slips_in,
)
from facevalue._rules.payloads import (
    ODD,
    Trace,
    carrying,
    payload_in,
    payloads_in,
    spelled_by,
    stretches,
    traces_in,
)
from facevalue._rules.words import SENTENCE, worth_a_finding

if TYPE_CHECKING:
    from facevalue._rules.markdown import Markup

_TAG_RUN = lazily(f"{FLAG}|([{TAGS}]+)")
_BIDI_RUN = lazily(f"[{BIDI_CONTROLS}]+")
_CONTROL_RUN = lazily(rf"(?:[{CONTROLS}]++|\r(?!\n))++")
_OTHER_UNDRAWN = lazily(f"[{OTHER_UNDRAWN}]")

# A character class of a regular expression: escapes, ranges and single characters, and no word.
_CLASS = lazily(r"\[(?:\\[ux]\{?[\da-fA-F]{2,5}\}?|\\.|a-z|A-Z|0-9|[^A-Za-z0-9\[\]\\\n]){2,80}+\]")
# A string with no ASCII in it, which a program may use in the same way.
_STRING = lazily(r"""(["'`])([^\x00-\x7f]{2,80}+)\1""")
# Of the characters that stand for letters, only the ends of their ranges.
_CLASS_MEMBER = lazily(
    rf"(?![\ufe01-\ufe0d\U000e0101-\U000e01ee])[{OTHER_UNDRAWN}{ODD_BLANKS}{LINE_SEPARATORS}{PRIVATE}]"
    r"|[\U000e0000\U000e0001\U000e0020\U000e007e\U000e007f]"
)
_MOST_LISTS = 6


class Reading:
    """One string, with its escapes decoded and its markup parsed. `markup` is None if it was not parsed.

    Offsets, other than those of `markup`, are in the decoded text: see `located`.
    """

    def __init__(self, place: Place, form: Form, markup: "Markup | None" = None, file: str = "") -> None:
        """`file` is the name of the file, if the string is the text of one."""
        self.place, self.markup, self._form = place, markup, form
        self.leftovers: list[Run] = []
        text = place.text
        escapes = []
        if form is not Form.SOURCE and gate.has_entities(text):
            escapes.append(entities_in(text, markup.code if markup else ()))
        if file and "\\" in text:
            escapes.append(backslashed_in(file, text))
        self._decoded = Decoded(text, heapq.merge(*escapes)) if escapes else None
        self._text = self._decoded.text if self._decoded else text
        if form is Form.CONTENT:
            self._text = _without_filler(self._text)
        elif form is not Form.PROSE and not self._text.isascii():
            self._text = _without_lists(self._text)
        # Many texts are here only for their markup. An emoji in one must not load Unicode's tables.
        self._unusual = ""
        if gate.has_odd_characters(self._text):
            self._unusual = "".join(gate.unusual_in(self._text))

    def findings(self) -> Iterator[TextFinding]:
        """Those that need no other string. `leftovers` is whole only when this is exhausted."""
        yield from _findings_in(self._text, self._unusual, self.leftovers)
        if self._form is not Form.CONTENT and gate.may_have_padding(self._text, self._unusual):
            yield from padding_in(self._text, is_rendered=self._form is not Form.SOURCE)

    def traces(self) -> list[Trace]:
        """The blanks, private characters and marks that may carry data."""
        if not gate.may_have_traces(self._text, self._unusual):
            return []
        return list(traces_in(self._text, self._unusual))

    def slips(self) -> Slips | None:
        """The invisible characters that stand in Latin text."""
        if not self._unusual.strip("\r") and not gate.has_mixed_blanks(self._text):
            return None
        return slips_in(self._text)

    def rarities(self) -> list[Extent]:
        return rarities_in(self._text) if self._unusual.strip("\r") else []

    def no_break_spaces(self) -> list[Extent]:
        return no_break_spaces_in(self._text)

    def needless_runs(self) -> list[Extent]:
        stray = [(run.start, run.end) for run in self.leftovers if run.family in (STRAY, SLOPPY)]
        return sorted({*stray, *idle_in_right_to_left(self._text)})

    def located(self, found: TextFinding) -> TextFinding:
        """The finding, with offsets in the string as it was sent."""
        if self._decoded is None:
            return found
        return found._replace(
            start=self._decoded.in_source(found.start), end=self._decoded.in_source(found.end)
        )


def _findings_in(text: str, unusual: str, leftovers: list[Run]) -> Iterator[TextFinding]:
    """What the character rules find. Undrawn runs that are too little to be a payload go to `leftovers`.

    `unusual` is the text's distinct unusual characters. A rule reads the text only if it has some there.
    """
    for match in _TAG_RUN.finditer(text) if _TAG_RUN.search(unusual) else ():
        if run := match[1]:
            yield TextFinding(
                "tag-characters", counted(len(run), "TAG character"), *match.span(), decode_tags(run)
            )
    for match in _BIDI_RUN.finditer(text) if _BIDI_RUN.search(unusual) else ():
        yield TextFinding("bidi-control", _named(match[0], "bidi control"), *match.span())
    if alphabet := len(_OTHER_UNDRAWN.findall(unusual)):
        yield from payloads_in(text, alphabet, leftovers)
    for match in _CONTROL_RUN.finditer(text) if _CONTROL_RUN.search(unusual) else ():
        yield TextFinding("control-character", _named(match[0], "control character"), *match.span())
    if "\u200f" in unusual or "\u061c" in unusual:
        yield from reorderings_in(text)


def _named(characters: str, noun: str) -> Escaped:
    """Such as "2 bidi controls (U+202E, ...)"."""
    more = Escaped(", ..." if characters.strip(characters[0]) else "")
    return f"{counted(len(characters), noun)} (U+{ord(characters[0]):04X}{more})"


# Padding: empty space that pushes text out of view, or fills a mail's preview. Every search is linear.

_MOST_LINES = 10
_MOST_COLUMNS = 80
_TAB_COLUMNS = 4
_RULINGS = tuple("|\u2502\u2503\u2551")
_AS_SPACES = str.maketrans({"\t": " " * _TAB_COLUMNS, "\u2001": "  ", "\u2003": "  ", "\u3000": "  "})

_BLANK = rf"[ \t{ODD_BLANKS}{UNDRAWN}]"
_BREAK = rf"[\n{LINE_SEPARATORS}]"
_SPACER = rf"<(?i:/?(?:{SPACING_ELEMENTS}))\b[^<>]{{0,80}}+>"
_EMPTY = rf"[{EMPTY_LINE}\n{ODD_BLANKS}{UNDRAWN}{LINE_SEPARATORS}]"
_GAP = lazily(rf"(?={_EMPTY}{{{_MOST_LINES}}}|{_EMPTY}*+<)(?:{_EMPTY}++|{_SPACER}|<\w++></\w++>)++")
_NEW_LINE = lazily(rf"{_BREAK}|(?!</){_SPACER}(?![ \r]*+\n)")
_BLANKS = lazily(rf"(?<!{_BLANK}){_BLANK}{{{_MOST_COLUMNS // _TAB_COLUMNS},}}+")
_UNDRAWN = lazily(f"[{UNDRAWN}]+")

_FILLERS = lazily(rf"[ \xad\u034f\u200b-\u200f\u2060\ufeff{ODD_BLANKS}]{{16,}}+")
_REPEATED_UNIT = lazily(r"(?=.{16})(.{1,12}?)\1{3,}+")


def padding_in(text: str, *, is_rendered: bool = True) -> Iterator[TextFinding]:
    """The gaps that have more text after them, which a person would have to scroll to.

    A program is laid out freely, so there only a gap in the middle of a line counts.
    """
    layout = None
    for gap in _GAP.finditer(text):
        start, end = gap.span()
        if end - start < _MOST_LINES or end == len(text):
            continue
        # The first break only ends the line that has text on it.
        if is_rendered and len(_NEW_LINE.findall(text, start, end)) - (start > 0) >= _MOST_LINES:
            yield TextFinding("hidden-markup", "text after ten or more blank lines", start, end)
            continue
        for blanks in _BLANKS.finditer(text, start, end):
            if len(_UNDRAWN.sub("", blanks[0]).translate(_AS_SPACES)) < _MOST_COLUMNS:
                continue
            before, after = text[blanks.start() - 1 : blanks.start()], text[blanks.end() : blanks.end() + 1]
            if after in "\r\n" or (not is_rendered and before in "\n"):
                continue
            layout = layout or _Layout(text)
            is_column = not is_rendered or before in _RULINGS or after in _RULINGS
            if not (is_column and layout.is_aligned(blanks.end())):
                yield TextFinding("hidden-markup", "text after 80 or more spaces", *blanks.span())


class _Layout:
    """Tells alignment from padding: a table has some row that is filled about as far as the gap goes."""

    def __init__(self, text: str) -> None:
        self._starts: list[int] = []
        self._filled: list[int] = []  # For each line, how far any line of its paragraph goes with no gap.
        for paragraph in re.finditer(r"(?:[^\n]++\n?)++", text):
            lines = list(re.compile(r"[^\n]++").finditer(text, *paragraph.span()))
            filled = max(len(line[0].split(" " * _MOST_COLUMNS)[0].split("\t\t")[0]) for line in lines)
            self._starts += [line.start() for line in lines]
            self._filled += [filled if len(lines) > 1 else 0] * len(lines)

    def is_aligned(self, offset: int) -> bool:
        line = bisect_right(self._starts, offset) - 1
        # Wide letters take two columns each.
        return 2 * self._filled[line] >= offset - self._starts[line]


def _without_lists(text: str) -> str:
    """The text, with "_" for the members of each list of invisible characters or marks, as a filter has.

    One list of distinct characters can say little by its order, and so only a few are let off.
    """
    candidates = [found[0] for found in _CLASS.finditer(text)]
    for string in _STRING.finditer(text):
        if _members_of(string[2]) == list(string[2]):
            candidates.append(string[0])

    lists = []
    for candidate in candidates:
        members = _members_of(candidate)
        if len(set(members)) == len(members) > 1:
            lists.append((candidate, members))
    if len(lists) > _MOST_LISTS:
        return text
    for listed, members in lists:
        text = text.replace(listed, listed.translate(dict.fromkeys(map(ord, members), "_")))
    return text


def _members_of(listed: str) -> list[str]:
    """Its invisible characters, and its marks if they are too many for a word."""
    if listed.isascii():
        return []
    drawn = _UNDRAWN.sub("", listed)
    marks = [character for character in drawn if unicodedata.category(character) in ("Mn", "Me")]
    if len(marks) < TOWER:
        marks = []
    return [character for character in listed if character in marks or _CLASS_MEMBER.match(character)]


def _without_filler(text: str) -> str:
    """The text, with spaces in place of any short invisible unit that only repeats, and so says nothing.

    Mailers fill a preview with one or two such units. More of them in one run could be digits.
    """
    return _FILLERS.sub(lambda run: _REPEATED_UNIT.sub(_spaces_if_long, run[0], count=2), text)


def _spaces_if_long(repeats: re.Match[str]) -> str:
    return " " * len(repeats[0]) if len(repeats[0]) >= 12 else repeats[0]


# The rules that count over a whole item. Each gives its findings with the reading that they are in.

Found = tuple[Reading, TextFinding]

# What an item in any script may have for each 1,000 characters. Russian binds each short word to the next.
_RATIONS = (
    (Reading.rarities, 2, "unusual spaces, marks, selectors or private characters"),
    (Reading.no_break_spaces, 60, "no-break spaces"),
    (Reading.needless_runs, 30, "needless invisible characters"),
)


def hidden_words(readings: Sequence[Reading], *, is_file: bool) -> Iterator[Found]:
    """One finding for each construct that hides words, if the item has enough of them."""
    found = [(reading, part) for reading in readings if reading.markup for part in reading.markup.hidden]
    chosen = {id(part) for part in worth_a_finding([part for _, part in found], is_file=is_file)}
    found = [(reading, part) for reading, part in found if id(part) in chosen]
    enclosed = sum(len(part.words) for _, part in found if part.region.closed)
    for reading, (region, text, words) in found:
        is_error = region.closed and enclosed >= SENTENCE and not is_file
        rule = "hidden-text" if is_error else "hidden-markup"
        what = Escaped(f"{counted(len(words), 'hidden word')} in {reveal(region.what)}")
        yield reading, TextFinding(rule, what, region.start, region.end, text)


def spread_payload(readings: Sequence[Reading]) -> Iterator[Found]:
    """Undrawn characters that are dealt out, a few to each field."""
    readings = [reading for reading in readings if reading.leftovers]
    runs = (run for reading in readings for run in reading.leftovers)
    for stretch in stretches(runs) if len(readings) > 1 else ():
        if payload := payload_in(stretch):
            first = payload[0]
            reading = next(each for each in readings if any(run is first for run in each.leftovers))
            characters = "".join(run.characters for run in payload)
            what = Escaped(
                f"{len(characters):,} invisible characters used as data, spread over several fields"
            )
            found = TextFinding("invisible-payload", what, first.start, first.end, decode_payload(characters))
            yield reading, reading.located(found)
            return


def carried_payloads(readings: Sequence[Reading], *, content: bool) -> Iterator[Found]:
    """Data in blanks, private characters or marks. In content, such as a web page, it must spell words."""
    by_kind: dict[str, dict[Reading, list[Trace]]] = defaultdict(lambda: defaultdict(list))
    for reading in readings:
        for trace in reading.traces():
            by_kind[trace.kind][reading].append(trace)
    for kind, traces_of in by_kind.items():
        carriers = carrying(kind, [trace for traces in traces_of.values() for trace in traces])
        decoded = spelled_by(kind, carriers)
        if not carriers or (content and not decoded):
            continue
        chosen = set(carriers)
        reading = next(each for each, traces in traces_of.items() if not chosen.isdisjoint(traces))
        here = [trace for trace in traces_of[reading] if trace in chosen]
        characters = "".join(trace.characters for trace in carriers)
        what = Escaped(f"{len(set(characters) if kind == ODD else characters):,} {reveal(kind)} used as data")
        end = here[-1].start + len(here[-1].characters)
        yield reading, reading.located(TextFinding("invisible-payload", what, here[0].start, end, decoded))


def too_many_slips(readings: Sequence[Reading], length: int) -> Iterator[Found]:
    """More slips than an item of `length` characters has by chance."""
    found = [(reading, slips) for reading in readings if (slips := reading.slips())]
    if found and is_past_budget([slips for _, slips in found], length):
        reading, first = found[0]
        places = counted(sum(slips.number for _, slips in found), "place")
        if any(slips.is_undercount for _, slips in found):
            places += " or more"
        what = Escaped(f"invisible characters in {places}, which is more than slips explain")
        yield reading, reading.located(TextFinding("invisible-pattern", what, first.start, first.end))
        return
    for spans_in, ration, kind in _RATIONS:
        rare = [(reading, spans) for reading in readings if (spans := spans_in(reading))]
        if (number := sum(len(spans) for _, spans in rare)) > ration * max(1, length / 1000):
            reading, spans = rare[0]
            what = Escaped(f"{reveal(kind)} in {counted(number, 'place')}, which is more than writing needs")
            yield reading, reading.located(TextFinding("invisible-pattern", what, spans[0][0], spans[-1][1]))
            return


def strays(readings: Sequence[Reading]) -> Iterator[tuple[Reading, Run]]:
    """The runs that earn only a note."""
    return ((each, run) for each in readings for run in each.leftovers if run.family in (STRAY, SLOPPY))


def note_for(reading: Reading, run: Run) -> TextFinding:
    """The finding for one of the `strays`."""
    what = _named(run.characters, "stray invisible character")
    return reading.located(TextFinding("stray-invisible", what, run.start, run.end))

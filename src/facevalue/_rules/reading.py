"""One string, and the rules that need no other string. Those that count over an item are in `whole_item`."""

import heapq
import re
import unicodedata
from collections.abc import Iterator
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
    decode_tags,
    lazily,
)
from facevalue._base.reveal import Escaped, counted
from facevalue._rules import gate
from facevalue._rules.escapes import Decoded, backslashed_in, entities_in
from facevalue._rules.findings import Extent, StringPlace, TextFinding, TextKind
from facevalue._rules.language import FLAG, Run
from facevalue._rules.padding import padding_in
from facevalue._rules.payloads import payloads_in
from facevalue._rules.slips import (
    Slips,
    idle_in_right_to_left,
    no_break_spaces_in,
    rarities_in,
    reorderings_in,
    slips_in,
)
from facevalue._rules.traces import Trace, traces_in

if TYPE_CHECKING:
    from facevalue._rules.markdown import Markup

# The emoji flags that are made of TAG characters are matched first, so that group 1 never holds one.
_TAG_RUN = lazily(f"{FLAG}|([{TAGS}]+)")
_BIDI_RUN = lazily(f"[{BIDI_CONTROLS}]+")
_CONTROL_RUN = lazily(rf"(?:[{CONTROLS}]++|\r(?!\n))++")
_OTHER_UNDRAWN = lazily(f"[{OTHER_UNDRAWN}]")
_UNDRAWN = lazily(f"[{UNDRAWN}]+")

# A character class of a regular expression: escapes, ranges and single characters, and no word.
_CLASS = lazily(r"\[(?:\\[ux]\{?[\da-fA-F]{2,5}\}?|\\.|a-z|A-Z|0-9|[^A-Za-z0-9\[\]\\\n]){2,80}+\]")
# A quoted string with no ASCII in it, which a program may use as a list of characters too.
_STRING = lazily(r"""(["'`])([^\x00-\x7f]{2,80}+)\1""")
# What such a list may hold. TAG characters and selectors stand for letters, so of those it may hold only
# the first and the last, as a range has.
_CLASS_MEMBER = lazily(
    rf"(?![\ufe01-\ufe0d\U000e0101-\U000e01ee])[{OTHER_UNDRAWN}{ODD_BLANKS}{LINE_SEPARATORS}{PRIVATE}]"
    r"|[\U000e0000\U000e0001\U000e0020\U000e007e\U000e007f]"
)
_MOST_LISTS = 6

# Marketing emails put a long run of these after their first line, to fill the rest of an inbox's preview.
_FILLERS = lazily(rf"[ \xad\u034f\u200b-\u200f\u2060\ufeff{ODD_BLANKS}]{{16,}}+")
# A unit of up to 12 characters, four or more times in a row.
_REPEATED_UNIT = lazily(r"(?=.{16})(.{1,12}?)\1{3,}+")
_SHORTEST_FILLER = 12


class Reading:
    """One string, with its escapes decoded and its markup parsed.

    Offsets are in the decoded text, except for those of `markup`. `located` turns them back.
    """

    def __init__(self, place: StringPlace, kind: TextKind, markup: "Markup | None", file_name: str) -> None:
        """`markup` is None if the string needed no parser. `file_name` is empty for all but a file's text."""
        self.place = place
        self.markup = markup
        # The runs of undrawn characters that are no payload in this string. `findings` fills it.
        self.leftovers: list[Run] = []
        self._kind = kind
        self._decoded = self._decode(file_name)

        self._text = self._decoded.text
        if kind is TextKind.CONTENT:
            self._text = _without_filler(self._text)
        elif kind is not TextKind.PROSE and not self._text.isascii():
            self._text = _without_lists(self._text)

        # The distinct unusual characters. A rule reads the text only if one of its characters is among them.
        # Many texts are here only for their markup, and an emoji in one must not load Unicode's tables.
        self._unusual = ""
        if gate.has_odd_characters(self._text):
            self._unusual = "".join(gate.unusual_in(self._text))

    def _decode(self, file_name: str) -> Decoded:
        text = self.place.text
        escapes = []
        if self._kind is not TextKind.SOURCE and gate.has_entities(text):
            code = self.markup.code if self.markup else []
            escapes.append(entities_in(text, code))
        if file_name and "\\" in text:
            escapes.append(backslashed_in(file_name, text))
        return Decoded(text, heapq.merge(*escapes))

    def findings(self) -> Iterator[TextFinding]:
        """Those that need no other string. `leftovers` is whole only when this is exhausted."""
        # Each rule first searches the few distinct unusual characters, which is quicker than the whole text.
        text, unusual = self._text, self._unusual
        if _TAG_RUN.search(unusual):
            yield from _tag_characters_in(text)
        if _BIDI_RUN.search(unusual):
            for run in _BIDI_RUN.finditer(text):
                yield TextFinding("bidi-control", described(run[0], "bidi control"), *run.span())
        distinct_undrawn = len(_OTHER_UNDRAWN.findall(unusual))
        if distinct_undrawn:
            yield from payloads_in(text, distinct_undrawn, self.leftovers)
        if _CONTROL_RUN.search(unusual):
            for run in _CONTROL_RUN.finditer(text):
                yield TextFinding("control-character", described(run[0], "control character"), *run.span())
        # These are the two right-to-left marks.
        if "\u200f" in unusual or "\u061c" in unusual:
            yield from reorderings_in(text)
        if self._kind is not TextKind.CONTENT and gate.may_have_padding(text, unusual):
            yield from padding_in(text, is_rendered=self._kind is not TextKind.SOURCE)

    def traces(self) -> list[Trace]:
        """The blanks, private characters and marks that may carry data."""
        if not gate.may_have_traces(self._text, self._unusual):
            return []
        return list(traces_in(self._text, self._unusual))

    def slips(self) -> Slips | None:
        """The invisible characters that stand in Latin text."""
        if not self._has_invisible_characters and not gate.has_mixed_blanks(self._text):
            return None
        return slips_in(self._text)

    def rarities(self) -> list[Extent]:
        """The invisible characters that no script needs many of."""
        if not self._has_invisible_characters:
            return []
        return rarities_in(self._text)

    def no_break_spaces(self) -> list[Extent]:
        """Those that are not at a number or at punctuation."""
        return no_break_spaces_in(self._text)

    def needless_runs(self) -> list[Extent]:
        """The invisible characters that change nothing where they stand."""
        strays = [(run.start, run.end) for run in self.leftovers if run.is_needless]
        return sorted({*strays, *idle_in_right_to_left(self._text)})

    @property
    def _has_invisible_characters(self) -> bool:
        # A CR is unusual too, but by itself it is a matter for the rule on control characters.
        return self._unusual not in ("", "\r")

    def located(self, found: TextFinding) -> TextFinding:
        """The finding, with offsets in the string as it was sent."""
        return found._replace(
            start=self._decoded.in_source(found.start), end=self._decoded.in_source(found.end)
        )


def _tag_characters_in(text: str) -> Iterator[TextFinding]:
    for match in _TAG_RUN.finditer(text):
        run = match[1]
        if run:
            what = counted(len(run), "TAG character")
            yield TextFinding("tag-characters", what, *match.span(), decoded=decode_tags(run))


def described(characters: str, noun: str) -> Escaped:
    """Such as "2 bidi controls (U+202E, ...)"."""
    code_points = Escaped(f"U+{ord(characters[0]):04X}")
    if len(set(characters)) > 1:
        code_points = f"{code_points}, ..."
    return f"{counted(len(characters), noun)} ({code_points})"


def _without_lists(text: str) -> str:
    """The text, with "_" in place of the invisible characters and marks that a program only lists.

    Code that filters such characters has to name them, in a character class or a string. That is no
    payload. The order of a list could still carry a little data, so a text with many lists is left as it is.
    """
    candidates = [found[0] for found in _CLASS.finditer(text)]
    for string in _STRING.finditer(text):
        inside_quotes = string[2]
        has_only_members = _members_of(inside_quotes) == list(inside_quotes)
        if has_only_members:
            candidates.append(string[0])

    lists = []
    for candidate in candidates:
        members = _members_of(candidate)
        # A list names each character once, and data would repeat some.
        has_repeats = len(set(members)) < len(members)
        if len(members) > 1 and not has_repeats:
            lists.append((candidate, members))
    if len(lists) > _MOST_LISTS:
        return text
    for listed, members in lists:
        to_underscores = {ord(member): "_" for member in members}
        text = text.replace(listed, listed.translate(to_underscores))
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
    if len(repeats[0]) < _SHORTEST_FILLER:
        return repeats[0]
    return " " * len(repeats[0])

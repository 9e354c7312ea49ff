"""Data in characters that are not strictly undrawn: blanks, code points with no picture, and marks.

Each string gives its *traces*, which are the runs of such characters. The traces of a whole item are then
judged together, one kind of carrier at a time.
"""

import enum
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from facevalue._base.characters import (
    HIEROGLYPH_CONTROLS,
    ODD_BLANKS,
    PRIVATE,
    TOWER,
    UNDRAWN,
    compiled,
    decode_low_bytes,
    decode_payload,
    is_prose,
    lazily,
)
from facevalue._rules.gate import has_only_usual_uses
from facevalue._rules.payloads import ALPHABET, count_switches
from facevalue._rules.slips import BLANK, MIXED_RUN, RESERVED, UNASSIGNED


class Carrier(enum.Enum):
    """Each value is what a finding calls the characters."""

    BLANKS = "blanks"
    ODD_SPACES = "kinds of unusual space"
    PRIVATE_USE = "private-use or unassigned characters"
    NEW_SCRIPT = "unassigned characters"
    NEW_EMOJI = "unassigned emoji or ideographs"
    MARKS = "combining marks"


class Trace(NamedTuple):
    """Characters that may be part of a payload."""

    carrier: Carrier
    characters: str
    start: int
    starts_line: bool = False
    ends_line: bool = False
    is_among_letters: bool = True  # Whether its string has a letter anywhere.

    @property
    def end(self) -> int:
        """The offset after its last character."""
        return self.start + len(self.characters)


# How often a run must change from one blank to another to look like data: anywhere, and at a line's end.
_SWITCHES_OF_BLANK = 8
_SWITCHES_AT_A_LINE_END = 2
# The most private characters that can pass for one word.
_LONGEST_WORD = 8

_MARK = rf"[[\p{{Mn}}\p{{Me}}]--[{UNDRAWN}]]"
_PATTERNS = {
    # A short run inside a line can be no payload, and is left to the budget for slips.
    Carrier.BLANKS: rf"{MIXED_RUN}(?:(?![^\r\n])|(?<={BLANK}{{{_SWITCHES_OF_BLANK + 1}}}))",
    Carrier.PRIVATE_USE: rf"[{PRIVATE}[{UNASSIGNED}&&[\x00-\uffff]]]++"
    rf"|(?<![\U00013000-\U000143ff])[{HIEROGLYPH_CONTROLS}]++",
    # New scripts are given places beyond the first plane, which is full.
    Carrier.NEW_SCRIPT: rf"[{UNASSIGNED}--[\x00-\uffff]]++",
    # One or two may be emoji or ideographs that are newer than our tables.
    Carrier.NEW_EMOJI: rf"{RESERVED}{{{ALPHABET},}}+",
    Carrier.MARKS: rf"{_MARK}(?:[{UNDRAWN}]*+{_MARK}){{{TOWER - 1},}}+",
}
_ODD_BLANK = lazily(f"[{ODD_BLANKS}]")


def traces_in(text: str, unusual: str) -> Iterator[Trace]:
    """`unusual` is the text's distinct unusual characters."""
    odd_blanks = [blank for blank in _ODD_BLANK.findall(unusual) if not has_only_usual_uses(blank, text)]
    for blank in sorted(odd_blanks, key=text.index):
        yield Trace(Carrier.ODD_SPACES, blank, text.index(blank))

    # A search of the whole text is slow, so each carrier has a quick test first.
    is_worth_a_search = {
        Carrier.BLANKS: odd_blanks or "\t" in text,
        Carrier.PRIVATE_USE: compiled(_PATTERNS[Carrier.PRIVATE_USE]).search(unusual),
        Carrier.NEW_SCRIPT: compiled(_PATTERNS[Carrier.NEW_SCRIPT]).search(unusual),
        Carrier.NEW_EMOJI: compiled(RESERVED).search(unusual),
        Carrier.MARKS: not text.isascii(),
    }
    has_letters = compiled(r"\p{L}").search(text) is not None
    for carrier, pattern in _PATTERNS.items():
        if not is_worth_a_search[carrier]:
            continue
        for match in compiled(pattern).finditer(text):
            start, end = match.span()
            starts_line = start == 0 or text[start - 1] == "\n"
            ends_line = end == len(text) or text[end] in "\r\n"
            yield Trace(
                carrier,
                match[0],
                start,
                starts_line=starts_line,
                ends_line=ends_line,
                is_among_letters=has_letters,
            )


def carrying_data(carrier: Carrier, traces: Sequence[Trace]) -> Sequence[Trace]:
    """Those of an item's traces of one carrier that carry data. Usually there are none."""
    if carrier is Carrier.BLANKS:
        return _blanks_carrying_data(traces)
    # Their patterns match only runs that are too long for writing.
    if carrier in (Carrier.MARKS, Carrier.NEW_EMOJI):
        return traces
    # They may be a script that is newer than our tables, so they must also spell several words.
    if carrier is Carrier.NEW_SCRIPT:
        spells_words = " " in (spelled_by(carrier, traces) or "")
        return traces if spells_words else []

    characters = "".join(trace.characters for trace in traces)
    # A script that Unicode lacks is written with a private font, and one word of it is not a message.
    if len(characters) <= _LONGEST_WORD and not any(trace.is_among_letters for trace in traces):
        return []
    if len(set(characters)) >= ALPHABET or any(len(trace.characters) >= ALPHABET for trace in traces):
        return traces
    return []


def _blanks_carrying_data(traces: Sequence[Trace]) -> list[Trace]:
    line_ends = [trace for trace in traces if trace.ends_line]
    # An editor leaves its indentation on empty lines, so the blanks there count only if they spell words.
    after_text = {trace.characters for trace in line_ends if not trace.starts_line}
    varied = [blanks for blanks in after_text if _varies(blanks, _SWITCHES_AT_A_LINE_END)]
    if len(varied) >= ALPHABET or spelled_by(Carrier.BLANKS, line_ends):
        return line_ends
    return [trace for trace in traces if _varies(trace.characters, _SWITCHES_OF_BLANK)]


def _varies(blanks: str, switches: int) -> bool:
    """Whether a run switches between blanks this often, and not in strict turn as some editors indent."""
    # In strict turn, each blank equals the one two places before it. The first and the last may differ.
    middle = blanks[1:-1]
    takes_turns = len(middle) >= 4 and middle[2:] == middle[:-2]
    return count_switches(blanks) >= switches and not takes_turns


def spelled_by(carrier: Carrier, traces: Sequence[Trace]) -> str | None:
    """The words that the traces spell, if their code is a usual one."""
    characters = "".join(trace.characters for trace in traces)
    # The first blank may be the ordinary space after a word.
    decodings = [decode_payload(characters), decode_payload(characters[1:])]
    if carrier is not Carrier.BLANKS:
        decodings.append(decode_low_bytes(characters))
    for decoded in decodings:
        if decoded and is_prose(decoded):
            return decoded
    return None

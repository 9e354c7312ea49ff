"""Whether the invisible characters that writing does not explain amount to data.

Sloppy text repeats one code point. Data needs an alphabet of two or more symbols, which can be
different code points, different lengths of run, or the presence or absence of a run after each letter.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, compress
from operator import ne
from typing import NamedTuple

from facevalue._base.characters import (
    HIEROGLYPH_CONTROLS,
    ODD_BLANKS,
    OTHER_UNDRAWN,
    PRIVATE,
    SELECTORS,
    TOWER,
    UNDRAWN,
    compiled,
    decode_low_bytes,
    decode_payload,
    is_prose,
    lazily,
)
from facevalue._base.reveal import Escaped
from facevalue._rules.findings import TextFinding
from facevalue._rules.gate import has_only_usual_uses
from facevalue._rules.language import (
    BLANK,
    MARK,
    MIXED_RUN,
    RESERVED,
    SLOPPY,
    STRAY,
    STYLE,
    UNASSIGNED,
    VARIANT,
    Run,
    unexplained,
)

_IN_A_ROW = 16
_ALPHABET = 4
_SWITCHES = 6
_SWITCHES_OF_STYLE = 8
_SWITCHES_OF_LENGTH = 12
_SWITCHES_OF_VARIANT = 16
_CROWD, _CROWD_SPAN = 6, 200
_NEAR = 12
# Slips this far apart have nothing to do with each other, and a payload this thin says little.
_FAR = 400
_LONGEST_STRETCH = 20_000

_TWO_SELECTORS = lazily(f"(?!\ufe0f\ufe0f)[{SELECTORS}]{{2}}")
_OTHER_UNDRAWN = lazily(f"[{OTHER_UNDRAWN}]")


def payloads_in(text: str, alphabet: int, leftovers: list[Run]) -> Iterator[TextFinding]:
    """`alphabet` is how many different undrawn characters the text has. Innocent runs go to `leftovers`."""
    found = False
    for stretch in stretches(unexplained(text)):
        payload = payload_in(stretch)
        if not payload:
            leftovers += stretch
            continue
        found = True
        characters = "".join(run.characters for run in payload)
        # The neighbours of a spread payload can happen to explain a few of its characters.
        readings = (decode_payload(characters), _spelled_by_all(text, stretch))
        decoded = max(readings, key=lambda reading: len(reading or ""))
        yield _payload(len(characters), payload[0].start, payload[-1].end, decoded)
    if not found and alphabet > 1 and (decoded := _spelled_by_all(text, None)) and is_prose(decoded):
        places = [match.start() for match in _OTHER_UNDRAWN.finditer(text)]
        leftovers.clear()
        yield _payload(len(places), places[0], places[-1] + 1, decoded)


def _spelled_by_all(text: str, stretch: list[Run] | None) -> str | None:
    start, end = (max(0, stretch[0].start - 40), stretch[-1].end + 40) if stretch else (0, len(text))
    return decode_payload("".join(_OTHER_UNDRAWN.findall(text, start, end)))


def _payload(count: int, start: int, end: int, decoded: str | None) -> TextFinding:
    spread = Escaped("" if count == end - start else ", spread through the text")
    return TextFinding(
        "invisible-payload", f"{count:,} invisible characters used as data{spread}", start, end, decoded
    )


def stretches(runs: Iterable[Run]) -> Iterator[list[Run]]:
    """Runs that are near enough to be judged together."""
    stretch: list[Run] = []
    for run in runs:
        if stretch and (run.gap > _FAR or len(stretch) == _LONGEST_STRETCH):
            yield stretch
            stretch = []
        stretch.append(run)
    if stretch:
        yield stretch


def payload_in(stretch: Sequence[Run]) -> list[Run]:
    """The runs of a stretch that carry data. Usually there are none."""
    symbols = {run.characters for run in stretch}
    if len(symbols) == 1 and len(symbols.pop()) == 1 and not any(run.crowded for run in stretch):
        return []
    of: dict[str, list[Run]] = {STRAY: [], SLOPPY: [], MARK: [], STYLE: [], VARIANT: []}
    for run in stretch:
        of[run.family].append(run)
    guilty = set()
    if _is_alphabet(of[STRAY]):
        guilty.add(STRAY)
    if _switches("".join([run.characters for run in stretch if run.family in (STRAY, MARK)])) >= _SWITCHES:
        guilty.update((STRAY, MARK))
    if _switches([run.characters for run in of[STYLE]]) >= _SWITCHES_OF_STYLE:
        guilty.add(STYLE)
    # A typist's repeats vary in length too, but not from one word to the next.
    if _switches([run.characters for run in of[SLOPPY] if run.gap <= _NEAR]) >= _SWITCHES_OF_LENGTH:
        guilty.add(SLOPPY)
    if _is_alphabet_of_variants(of[VARIANT]):
        guilty.add(VARIANT)
    if _is_crowded(stretch):
        guilty.update(run.family for run in stretch if run.crowded)
    return [run for run in stretch if run.family in guilty] if guilty else []


def _is_alphabet(strays: list[Run]) -> bool:
    symbols = [run.characters for run in strays]
    characters = "".join(symbols)
    return (
        len(set(characters)) >= _ALPHABET
        or any(len(symbol) >= _IN_A_ROW or _TWO_SELECTORS.search(symbol) for symbol in set(symbols))
        or _switches(symbols) >= _SWITCHES_OF_LENGTH
        or (len(set(characters)) > 1 and len(decode_payload(characters) or "") >= 2)
    )


def _is_alphabet_of_variants(variants: list[Run]) -> bool:
    # A few ideographs have many variants each, so a wide alphabet counts only across many bases.
    selectors = [run.characters for run in variants]
    rare = {run.base for run in variants if run.characters >= "\U000e0106"}
    return len(rare) >= _ALPHABET or _switches(selectors) >= _SWITCHES_OF_VARIANT


def _is_crowded(stretch: Sequence[Run]) -> bool:
    offsets = accumulate([run.gap for run in stretch])
    places = list(compress(offsets, [run.crowded for run in stretch]))
    return any(last - first <= _CROWD_SPAN for first, last in zip(places, places[_CROWD - 1 :], strict=False))


def _switches(symbols: Sequence[str]) -> int:
    return sum(map(ne, symbols, symbols[1:]))


# Data can also be carried by characters that are not strictly undrawn. A string gives traces of those, and
# the traces of a whole item are judged together. Each kind of trace is named as a finding names it.
MIXED = "blanks"
ODD = "kinds of unusual space"
MEANINGLESS = "private-use or unassigned characters"
UNKNOWN = "unassigned characters"
FUTURE = "unassigned emoji or ideographs"
MARKS = "combining marks"

_SWITCHES_OF_BLANK = 8
_LONGEST_WORD = 8

_MARK = rf"[[\p{{Mn}}\p{{Me}}]--[{UNDRAWN}]]"
_PATTERNS = {
    # A short run inside a line can be no payload, and is left to the budget for slips.
    MIXED: rf"{MIXED_RUN}(?:(?![^\r\n])|(?<={BLANK}{{{_SWITCHES_OF_BLANK + 1}}}))",
    MEANINGLESS: rf"[{PRIVATE}[{UNASSIGNED}&&[\x00-\uffff]]]++"
    rf"|(?<![\U00013000-\U000143ff])[{HIEROGLYPH_CONTROLS}]++",
    # New scripts are given places beyond the first plane, which is full.
    UNKNOWN: rf"[{UNASSIGNED}--[\x00-\uffff]]++",
    # One or two may be emoji or ideographs that are newer than our tables.
    FUTURE: rf"{RESERVED}{{{_ALPHABET},}}+",
    MARKS: rf"{_MARK}(?:[{UNDRAWN}]*+{_MARK}){{{TOWER - 1},}}+",
}
_ODD_BLANK = lazily(f"[{ODD_BLANKS}]")


class Trace(NamedTuple):
    """Characters that may be part of a payload."""

    kind: str
    characters: str
    start: int
    starts_line: bool = False
    ends_line: bool = False
    among_letters: bool = True


def traces_in(text: str, unusual: str) -> Iterator[Trace]:
    """`unusual` is the text's distinct unusual characters."""
    odd_blanks = [blank for blank in _ODD_BLANK.findall(unusual) if not has_only_usual_uses(blank, text)]
    yield from sorted(
        (Trace(ODD, blank, text.index(blank)) for blank in odd_blanks), key=lambda odd: odd.start
    )
    has_letters = compiled(r"\p{L}").search(text) is not None
    for kind, pattern in _PATTERNS.items():
        if kind == MIXED:
            may_have = bool(odd_blanks) or "\t" in text
        elif kind == MARKS:
            may_have = not text.isascii()
        else:
            may_have = bool(compiled(RESERVED if kind == FUTURE else pattern).search(unusual))
        for match in compiled(pattern).finditer(text) if may_have else ():
            ends_line = text[match.end() : match.end() + 1] in "\r\n"
            starts_line = text[match.start() - 1 : match.start()] in "\n"
            yield Trace(kind, match[0], match.start(), starts_line, ends_line, has_letters)


def carrying(kind: str, traces: Sequence[Trace]) -> Sequence[Trace]:
    """Those of an item's traces of one kind that carry data. Usually there are none."""
    if kind == MIXED:
        line_ends = [trace for trace in traces if trace.ends_line]
        # An editor leaves its indentation on empty lines, so there the blanks must also spell words.
        varied = [trace for trace in line_ends if not trace.starts_line and _varies(trace.characters, 2)]
        if len({trace.characters for trace in varied}) >= _ALPHABET or spelled_by(kind, line_ends):
            return line_ends
        return [trace for trace in traces if _varies(trace.characters, _SWITCHES_OF_BLANK)]
    if kind in (MARKS, FUTURE):
        return traces
    if kind == UNKNOWN:
        # They may be a script that is newer than our tables, so they must also spell several words.
        return traces if " " in (spelled_by(kind, traces) or "") else []
    # A script that Unicode lacks is written with a private font, and one word of it is not a message.
    is_one_word = sum(len(trace.characters) for trace in traces) <= _LONGEST_WORD
    if is_one_word and not any(trace.among_letters for trace in traces):
        return []
    alphabet = set().union(*(trace.characters for trace in traces))
    return traces if max(len(alphabet), *(len(trace.characters) for trace in traces)) >= _ALPHABET else []


def _varies(run: str, switches: int) -> bool:
    """Whether a run switches between blanks often, and not in strict turn as some editors indent."""
    return sum(map(ne, run, run[1:])) >= switches and (len(run) < 6 or run[3:-1] != run[1:-3])


def spelled_by(kind: str, traces: Sequence[Trace]) -> str | None:
    """The words that the traces spell, if their code is a usual one."""
    characters = "".join(trace.characters for trace in traces)
    # The first blank may be the ordinary space after a word.
    readings = [decode_payload(characters), decode_payload(characters[1:])]
    if kind != MIXED:
        readings.append(decode_low_bytes(characters))
    return next((reading for reading in readings if reading and is_prose(reading)), None)

"""Whether the invisible characters that writing does not explain amount to data.

Sloppy text repeats one code point. Data needs an alphabet of two or more symbols, which can be
different code points, different lengths of run, or the presence or absence of a run after each letter.
"""

from collections.abc import Iterable, Iterator, Sequence
from operator import ne

from facevalue._base.characters import (
    OTHER_UNDRAWN,
    SELECTORS,
    decode_payload,
    is_prose,
    lazily,
)
from facevalue._base.reveal import Escaped
from facevalue._rules.findings import TextFinding
from facevalue._rules.language import Family, Run, unexplained

# This many different characters are an alphabet, and this many in a row are no slip.
ALPHABET = 4
_IN_A_ROW = 16

# A switch is a place where one symbol is followed by another. These many make a payload.
_SWITCHES = 6
_SWITCHES_OF_STYLE = 8
_SWITCHES_OF_LENGTH = 12
_SWITCHES_OF_VARIANT = 16

# So do this many crowded runs within this many characters. A run is crowded if its word has an earlier one.
_CROWD = 6
_CROWD_SPAN = 200

# Runs this close are in neighbouring words.
_NEAR = 12
# Slips this far apart have nothing to do with each other, and a payload this thin says little.
_FAR = 400
_LONGEST_STRETCH = 20_000
# How far round a payload its explained characters are looked for.
_MARGIN = 40

# The selectors from this one up choose variants that few ideographs have.
_FIRST_RARE_SELECTOR = "\U000e0106"

# A character takes one selector at most. Only U+FE0F is often doubled by mistake.
_TWO_SELECTORS = lazily(f"(?!\ufe0f\ufe0f)[{SELECTORS}]{{2}}")
_OTHER_UNDRAWN = lazily(f"[{OTHER_UNDRAWN}]")


def payloads_in(text: str, distinct_undrawn: int, leftovers: list[Run]) -> Iterator[TextFinding]:
    """A finding for each payload. The runs that are part of none are added to `leftovers`.

    `distinct_undrawn` is how many different undrawn characters the text has.
    """
    has_a_payload = False
    for stretch in stretches(unexplained(text)):
        payload = payload_in(stretch)
        if payload:
            has_a_payload = True
            characters = "".join(run.characters for run in payload)
            decoded = _best_decoding(characters, text, stretch)
            yield _finding(len(characters), payload[0].start, payload[-1].end, decoded)
        else:
            leftovers += stretch
    if has_a_payload or distinct_undrawn < 2:
        return

    # A payload may stand only in places that writing explains. Then it shows by spelling words.
    decoded = decode_payload("".join(_OTHER_UNDRAWN.findall(text)))
    if decoded and is_prose(decoded):
        places = [match.start() for match in _OTHER_UNDRAWN.finditer(text)]
        leftovers.clear()
        yield _finding(len(places), places[0], places[-1] + 1, decoded)


def _best_decoding(characters: str, text: str, stretch: list[Run]) -> str | None:
    """Its neighbours can happen to explain a few characters of a payload, so it is also read with those."""
    start, end = max(0, stretch[0].start - _MARGIN), stretch[-1].end + _MARGIN
    with_explained = "".join(_OTHER_UNDRAWN.findall(text, start, end))
    decodings = [decode_payload(characters), decode_payload(with_explained)]
    return max(decodings, key=lambda decoded: len(decoded or ""))


def _finding(count: int, start: int, end: int, decoded: str | None) -> TextFinding:
    what = Escaped(f"{count:,} invisible characters used as data")
    if count != end - start:
        what = f"{what}, spread through the text"
    return TextFinding("invisible-payload", what, start, end, decoded)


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
    # With a single character, data could lie only in which letters it follows, and then its runs are crowded.
    repeats_one_character = len(symbols) == 1 and len(stretch[0].characters) == 1
    if repeats_one_character and not any(run.is_crowded for run in stretch):
        return []
    guilty = _families_that_carry_data(stretch)
    return [run for run in stretch if run.family in guilty]


def _families_that_carry_data(stretch: Sequence[Run]) -> set[Family]:
    runs_of: dict[Family, list[Run]] = {family: [] for family in Family}
    for run in stretch:
        runs_of[run.family].append(run)

    guilty = set()
    if _is_alphabet(runs_of[Family.STRAY]):
        guilty.add(Family.STRAY)
    strays_and_marks = {Family.STRAY, Family.MARK}
    characters = "".join(run.characters for run in stretch if run.family in strays_and_marks)
    if count_switches(characters) >= _SWITCHES:
        guilty.update(strays_and_marks)
    styles = [run.characters for run in runs_of[Family.STYLE]]
    if count_switches(styles) >= _SWITCHES_OF_STYLE:
        guilty.add(Family.STYLE)
    # A typist's repeats vary in length too, but not from one word to the next.
    repeats = [run.characters for run in runs_of[Family.SLOPPY] if run.gap <= _NEAR]
    if count_switches(repeats) >= _SWITCHES_OF_LENGTH:
        guilty.add(Family.SLOPPY)
    if _is_alphabet_of_variants(runs_of[Family.VARIANT]):
        guilty.add(Family.VARIANT)
    if _has_a_crowd(stretch):
        guilty.update(run.family for run in stretch if run.is_crowded)
    return guilty


def _is_alphabet(strays: list[Run]) -> bool:
    symbols = [run.characters for run in strays]
    characters = "".join(symbols)
    different = len(set(characters))
    if different >= ALPHABET or count_switches(symbols) >= _SWITCHES_OF_LENGTH:
        return True
    if any(len(symbol) >= _IN_A_ROW or _TWO_SELECTORS.search(symbol) for symbol in set(symbols)):
        return True
    return different > 1 and len(decode_payload(characters) or "") >= 2


def _is_alphabet_of_variants(variants: list[Run]) -> bool:
    # A few ideographs have many variants each, so a wide alphabet counts only across many bases.
    selectors = [run.characters for run in variants]
    bases_of_rare_variants = {run.base for run in variants if run.characters >= _FIRST_RARE_SELECTOR}
    return len(bases_of_rare_variants) >= ALPHABET or count_switches(selectors) >= _SWITCHES_OF_VARIANT


def _has_a_crowd(stretch: Sequence[Run]) -> bool:
    # The runs may come from several strings, so they are placed by their gaps and not by their offsets.
    places = []
    place = 0
    for run in stretch:
        place += run.gap
        if run.is_crowded:
            places.append(place)
    # Each place is paired with the one that would complete a crowd that begins there.
    crowds = zip(places, places[_CROWD - 1 :], strict=False)
    return any(last - first <= _CROWD_SPAN for first, last in crowds)


def count_switches(symbols: Sequence[str]) -> int:
    """How often a symbol differs from the one before it."""
    return sum(map(ne, symbols, symbols[1:]))

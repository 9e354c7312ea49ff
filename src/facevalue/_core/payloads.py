"""Whether the undrawn characters that writing does not explain amount to data.

Sloppy text repeats one code point. A payload needs an alphabet: several code points, several
lengths of run, or the choice of which letters to follow.
"""

import enum
import re
from collections.abc import Iterable, Iterator, Sequence
from operator import ne
from typing import NamedTuple

from facevalue._core.characters import SELECTORS
from facevalue._core.decoding import decode_payload


class Family(enum.Enum):
    STRAY = enum.auto()  # Nothing explains it.
    SLOPPY = enum.auto()  # One of it would be explained, and it is repeated.
    # Each of these is innocent alone, and can still be used as a digit.
    MARK = enum.auto()  # A direction mark, far from right-to-left text.
    STYLE = enum.auto()  # Text or emoji style.
    VARIANT = enum.auto()  # A glyph variant.


class Run(NamedTuple):
    family: Family
    characters: str
    start: int
    base: str
    gap: int  # From the run before it in the same string.
    crowded: bool

    @property
    def end(self) -> int:
        return self.start + len(self.characters)


_IN_A_ROW = 16
_ALPHABET = 4
_SWITCHES = 6
_SWITCHES_OF_LENGTH = 12
_SWITCHES_OF_VARIANT = 16
_CROWD, _CROWD_SPAN = 6, 200
# Slips this far apart have nothing to do with each other, and a payload this thin says little.
_FAR = 400
_LONGEST_STRETCH = 20_000

_TWO_SELECTORS = re.compile(f"(?!\ufe0f\ufe0f)[{SELECTORS}]{{2}}")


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
    of: dict[Family, list[Run]] = {family: [] for family in Family}
    for run in stretch:
        of[run.family].append(run)
    guilty = set()
    if _is_alphabet(of[Family.STRAY]):
        guilty.add(Family.STRAY)
    if _switches("".join(run.characters for run in stretch if run.family in _LOOSE)) >= _SWITCHES:
        guilty.update(_LOOSE)
    if _switches([run.characters for run in of[Family.STYLE]]) >= _SWITCHES:
        guilty.add(Family.STYLE)
    if _is_alphabet_of_variants(of[Family.VARIANT]):
        guilty.add(Family.VARIANT)
    if _is_crowded(stretch):
        guilty.update(run.family for run in stretch if run.crowded)
    return [run for run in stretch if run.family in guilty] if guilty else []


_LOOSE = (Family.STRAY, Family.MARK)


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
    places = []
    place = 0
    for run in stretch:
        place += run.gap
        if run.crowded:
            places.append(place)
    return any(last - first <= _CROWD_SPAN for first, last in zip(places, places[_CROWD - 1 :], strict=False))


def _switches(symbols: Sequence[str]) -> int:
    return sum(map(ne, symbols, symbols[1:]))

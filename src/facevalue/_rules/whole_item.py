"""The rules that count over a whole item, so that spreading something across its fields gains nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from facevalue._base.characters import decode_payload
from facevalue._base.reveal import Escaped, counted, reveal
from facevalue._rules.findings import Extent, StringPlace, TextFinding
from facevalue._rules.language import Run
from facevalue._rules.payloads import payload_in, stretches
from facevalue._rules.reading import Reading, described
from facevalue._rules.slips import is_past_budget
from facevalue._rules.traces import Carrier, Trace, carrying_data, spelled_by
from facevalue._rules.words import SENTENCE, Hidden, worth_a_finding


class PlacedFinding(NamedTuple):
    """A finding, with the string that its offsets are in."""

    found: TextFinding
    place: StringPlace


class _Ration(NamedTuple):
    """How many of something an item in any script may have, for each 1,000 characters."""

    find: Callable[[Reading], list[Extent]]
    per_thousand: int
    what: Escaped


_RATIONS = (
    _Ration(Reading.rarities, 2, "unusual spaces, marks, selectors or private characters"),
    # Russian binds each short word to the next with one.
    _Ration(Reading.no_break_spaces, 60, "no-break spaces"),
    _Ration(Reading.needless_runs, 30, "needless invisible characters"),
)


def _placed(found: TextFinding, reading: Reading) -> PlacedFinding:
    return PlacedFinding(reading.located(found), reading.place)


def hidden_words(readings: Sequence[Reading], *, is_file: bool) -> Iterator[PlacedFinding]:
    """One finding for each construct that hides words, if the item has enough of them."""
    parts: list[tuple[Hidden, StringPlace]] = []
    for reading in readings:
        if reading.markup:
            parts += [(part, reading.place) for part in reading.markup.hidden]
    # Parts are told apart by identity, since they hold lists and so cannot be hashed.
    worthwhile = worth_a_finding([part for part, _ in parts], is_file=is_file)
    worthwhile_ids = {id(part) for part in worthwhile}
    parts = [(part, place) for part, place in parts if id(part) in worthwhile_ids]

    # Files often have honest comments, so there even a sentence is only a warning.
    enclosed_words = sum(len(part.words) for part, _ in parts if part.region.is_closed)
    hides_a_sentence = enclosed_words >= SENTENCE and not is_file
    for part, place in parts:
        region = part.region
        rule = "hidden-text" if hides_a_sentence and region.is_closed else "hidden-markup"
        what = Escaped(f"{counted(len(part.words), 'hidden word')} in {reveal(region.what)}")
        yield PlacedFinding(TextFinding(rule, what, region.start, region.end, decoded=part.text), place)


def spread_payload(readings: Sequence[Reading]) -> PlacedFinding | None:
    """Undrawn characters that are dealt out, a few to each field."""
    readings = [reading for reading in readings if reading.leftovers]
    if len(readings) < 2:
        return None
    for stretch in stretches(run for reading in readings for run in reading.leftovers):
        payload = payload_in(stretch)
        if not payload:
            continue
        first = payload[0]
        reading = next(each for each in readings if any(run is first for run in each.leftovers))
        characters = "".join(run.characters for run in payload)
        what = Escaped(f"{len(characters):,} invisible characters used as data, spread over several fields")
        found = TextFinding("invisible-payload", what, first.start, first.end, decode_payload(characters))
        return _placed(found, reading)
    return None


def carried_payloads(readings: Sequence[Reading], *, content: bool) -> Iterator[PlacedFinding]:
    """Data in blanks, private characters or marks. In content, such as a web page, it must spell words."""
    by_carrier: dict[Carrier, list[tuple[Trace, Reading]]] = defaultdict(list)
    for reading in readings:
        for trace in reading.traces():
            by_carrier[trace.carrier].append((trace, reading))

    for carrier, traces in by_carrier.items():
        payload = carrying_data(carrier, [trace for trace, _ in traces])
        decoded = spelled_by(carrier, payload)
        if not payload or (content and not decoded):
            continue
        characters = "".join(trace.characters for trace in payload)
        count = len(characters)
        if carrier is Carrier.ODD_SPACES:
            # The finding counts kinds of space, and several strings may have the same kind.
            count = len(set(characters))
        what = Escaped(f"{count:,} {reveal(carrier.value)} used as data")

        # The finding points at the first string that has a part of the payload.
        in_payload = set(payload)
        first_reading = next(reading for trace, reading in traces if trace in in_payload)
        its_traces = [trace for trace, reading in traces if reading is first_reading and trace in in_payload]
        found = TextFinding("invisible-payload", what, its_traces[0].start, its_traces[-1].end, decoded)
        yield _placed(found, first_reading)


def too_many_slips(readings: Sequence[Reading], length: int) -> PlacedFinding | None:
    """More invisible characters than an item of `length` characters has by chance."""
    past_budget = _past_budget(readings, length)
    if past_budget:
        return past_budget
    for ration in _RATIONS:
        past_ration = _past_ration(ration, readings, length)
        if past_ration:
            return past_ration
    return None


def _past_budget(readings: Sequence[Reading], length: int) -> PlacedFinding | None:
    slips_of = {reading: slips for reading in readings if (slips := reading.slips())}
    if not slips_of or not is_past_budget(list(slips_of.values()), length):
        return None
    places = counted(sum(slips.number for slips in slips_of.values()), "place")
    if any(slips.is_undercount for slips in slips_of.values()):
        places += " or more"
    what = Escaped(f"invisible characters in {places}, which is too many to be accidents")
    # The finding points at the first string that has slips.
    reading, first = next(iter(slips_of.items()))
    return _placed(TextFinding("invisible-pattern", what, first.start, first.end), reading)


def _past_ration(ration: _Ration, readings: Sequence[Reading], length: int) -> PlacedFinding | None:
    extents_of = {reading: extents for reading in readings if (extents := ration.find(reading))}
    number = sum(map(len, extents_of.values()))
    if number <= ration.per_thousand * max(1, length / 1000):
        return None
    what = Escaped(f"{ration.what} in {counted(number, 'place')}, which is more than writing needs")
    # The finding points at the first string that has any, from its first place to its last.
    reading, extents = next(iter(extents_of.items()))
    start, _ = extents[0]
    _, end = extents[-1]
    return _placed(TextFinding("invisible-pattern", what, start, end), reading)


def strays(readings: Sequence[Reading]) -> Iterator[tuple[Run, Reading]]:
    """The needless runs of undrawn characters that are part of no payload. Each earns only a note."""
    for reading in readings:
        for run in reading.leftovers:
            if run.is_needless:
                yield run, reading


def note_for(run: Run, reading: Reading) -> PlacedFinding:
    """The finding for one of the `strays`."""
    what = described(run.characters, "stray invisible character")
    return _placed(TextFinding("stray-invisible", what, run.start, run.end), reading)

"""The careful walk, for items that the gate could not pass. It keeps track of where it is."""

import contextlib
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._base.decoding import decode_payload
from facevalue._protocol.kinds import TOO_MANY, Item, Path
from facevalue._protocol.wire import Ambiguous, as_json
from facevalue._rules.findings import Findings, TextFinding
from facevalue._rules.gate import is_plain
from facevalue._rules.payloads import Run, payload_in, stretches
from facevalue._rules.rules import ERROR, NOTE, RULES
from facevalue._rules.text import CONTENT_RULES, NOTED, hits_in, note_for

_SCALARS = (int, float, type(None))
_FEW_HITS = 100
_REMEMBERED = 20_000

Place = tuple[Path, bool, str]


class _Reading(NamedTuple):
    hits: list[TextFinding]  # The first few.
    leftovers: list[Run]


class _Enough(Exception):
    """The item has failed, and reading on could take for ever."""


class Reader:
    _item: Item

    def __init__(self, findings: Findings, content: bool) -> None:
        self._findings, self._content = findings, content
        self._known: dict[str, _Reading] = {}

    def must_walk(self, suspects: set[str] | None) -> bool:
        return suspects is None or any(any(self._reading_of(text)) for text in suspects)

    def walk(self, item: Item, suspects: set[str] | None) -> None:
        self._item, self._suspects = item, suspects
        self._leftovers: list[tuple[Place, list[Run]]] = []
        self._times_too_deep = 0
        with contextlib.suppress(_Enough):
            self._visit(item.value, ())
            self._judge_leftovers()
        if self._times_too_deep:
            self._findings.add(
                TextFinding("unreadable", f"nesting deeper than the limit of {limits.DEPTH}"), item
            )

    def _visit(self, value: Any, path: Path) -> None:
        if isinstance(value, str):
            self._read(value, path, False)
        elif isinstance(value, _SCALARS):
            pass
        elif isinstance(value, dict | list | tuple | Mapping):
            self._visit_members(value, path)
        elif hasattr(value, "model_dump"):
            self._visit(as_json(value), path)
        elif value is TOO_MANY:
            self._findings.add(
                TextFinding("unreadable", f"more items than the limit of {limits.ITEMS:,}"), self._item
            )
        else:
            raise TypeError(f"expected a JSON value or an SDK model, and found a {type(value).__name__}")

    def _visit_members(self, value: Any, path: Path) -> None:
        if len(self._item.path) + len(path) >= limits.DEPTH:
            # What lies beside it is still read, unless this is a value that contains itself.
            self._times_too_deep += 1
            if self._times_too_deep > limits.FINDINGS:
                raise _Enough
            return
        for key in value.repeated if isinstance(value, Ambiguous) else ():
            self._add(
                TextFinding("ambiguous-json", "a key that appears more than once", 0, len(key)),
                ((*path, key), True, ""),
            )
        for part, child in enumerate(value) if isinstance(value, list | tuple) else value.items():
            below = (*path, part)
            if isinstance(part, str):
                self._read(part, below, True)
            self._visit(child, below)

    def _reading_of(self, text: str) -> _Reading:
        reading = self._known.get(text)
        if reading is None:
            leftovers: list[Run] = []
            hits = [] if is_plain(text) else list(islice(hits_in(text, leftovers), _FEW_HITS))
            reading = _Reading(hits, leftovers)
            if len(self._known) < _REMEMBERED:
                self._known[text] = reading
        return reading

    def _read(self, text: str, path: Path, in_key: bool) -> None:
        if self._suspects is not None and text not in self._suspects:
            return
        first, leftovers = self._reading_of(text)
        place = path, in_key, text
        if len(first) == _FEW_HITS:
            leftovers = []
        for hit in hits_in(text, leftovers) if len(first) == _FEW_HITS else first:
            if not self._content or hit.rule in CONTENT_RULES:
                self._add(hit, place)
        if leftovers and not self._content:
            self._leftovers.append((place, leftovers))

    def _add(self, hit: TextFinding, place: Place) -> None:
        self._findings.add(hit, self._item, *place)
        if self._findings.counts[ERROR] >= limits.ERRORS_COUNTED and RULES[hit.rule].severity == ERROR:
            self._findings.is_undercount = True
            raise _Enough

    def _judge_leftovers(self) -> None:
        """A payload can be dealt out, a few characters to each field of an item."""
        if len(self._leftovers) > 1:
            for stretch in stretches(run for _, runs in self._leftovers for run in runs):
                if payload := payload_in(stretch):
                    self._report_spread(payload)
                    return
        noted = ((place, run) for place, runs in self._leftovers for run in runs if run.family in NOTED)
        for place, run in islice(noted, self._findings.room_for(NOTE)):
            self._add(note_for(run), place)
        self._findings.count_only("stray-invisible", sum(1 for _ in noted))

    def _report_spread(self, payload: list[Run]) -> None:
        first = payload[0]
        place = next(place for place, runs in self._leftovers if any(run is first for run in runs))
        characters = "".join(run.characters for run in payload)
        message = f"{len(characters):,} invisible characters used as data, spread over several fields"
        self._add(
            TextFinding("invisible-payload", message, first.start, first.end, decode_payload(characters)),
            place,
        )

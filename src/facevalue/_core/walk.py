"""Reading every key and string of an item, at any depth."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any

from facevalue._core import limits
from facevalue._core.decoding import decode_payload
from facevalue._core.findings import Hit, Problems
from facevalue._core.gate import is_plain, suspects_in
from facevalue._core.kinds import Item, Path
from facevalue._core.payloads import Run, payload_in, stretches
from facevalue._core.text import CONTENT_RULES, hits_in, note_for
from facevalue._core.wire import Ambiguous

_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
# The gate is quickest on many items at once, and a suspect costs a careful walk of its whole batch.
_BATCH = 24
_SHORT = 64

Place = tuple[Path, bool, str]


def inspect_items(items: Sequence[Item], problems: Problems, *, content: bool = False) -> None:
    """Add what the rules find. Content, unlike metadata, is held only to `CONTENT_RULES`."""
    reader = _Reader()
    for at in range(0, len(items), _BATCH):
        batch = items[at : at + _BATCH]
        suspects = suspects_in([item.value for item in batch], max(len(item.path) for item in batch))
        careful = suspects is None or any(map(reader.has_something, suspects))
        for item in batch:
            if careful:
                _Walk(item, problems, reader, suspects, content).run()
            if item.kind == "tool" and not _TOOL_NAME.fullmatch(item.name):
                _misnamed(item, problems)


def _misnamed(item: Item, problems: Problems) -> None:
    named = isinstance(item.value, dict) and "name" in item.value
    hit = Hit("tool-name", "a name outside [A-Za-z0-9_.-]{1,128}", 0, len(item.name))
    problems.add(hit, item, ("name",) if named else (), text=item.name)


class _Reader:
    """Remembers short strings, which repeat, and long ones with nothing in them, which are costly."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[list[Hit], list[Run]]] = {}

    def has_something(self, text: str) -> bool:
        if text not in self._known:
            runs: list[Run] = []
            first = list(islice(hits_in(text, runs), 1))
            if first:
                return True
            self._known[text] = first, runs
        return any(self._known[text])

    def read(self, text: str, on_hit: Callable[[Hit], None]) -> list[Run]:
        known = self._known.get(text)
        runs: list[Run] = []
        if known is None and len(text) <= _SHORT and len(self._known) < 10_000:
            known = self._known[text] = list(hits_in(text, runs)), runs
        for hit in known[0] if known else hits_in(text, runs):
            on_hit(hit)
        return known[1] if known else runs


class _TooDeep(Exception):
    """Ends a walk that could go on for ever, as it would in a value that contains itself."""


class _Walk:
    def __init__(
        self, item: Item, problems: Problems, reader: _Reader, suspects: set[str] | None, content: bool
    ) -> None:
        self._item, self._problems, self._reader, self._content = item, problems, reader, content
        self._is_suspect = (lambda text: not is_plain(text)) if suspects is None else suspects.__contains__
        self._leftovers: list[tuple[Place, list[Run]]] = []
        self._times_too_deep = 0

    def run(self) -> None:
        with contextlib.suppress(_TooDeep):
            self._visit(self._item.value, ())
        if self._times_too_deep:
            self._problems.add(
                Hit("unreadable", f"nesting deeper than the limit of {limits.DEPTH}"), self._item
            )
        if not self._content:
            self._judge_leftovers()

    def _visit(self, value: Any, path: Path) -> None:
        if isinstance(value, str):
            if self._is_suspect(value):
                self._read((path, False, value))
        elif isinstance(value, dict | list | tuple | Mapping):
            if len(self._item.path) + len(path) >= limits.DEPTH:
                self._times_too_deep += 1
                if self._times_too_deep > limits.FINDINGS:
                    raise _TooDeep
                return
            if isinstance(value, Ambiguous):
                for key in value.repeated:
                    hit = Hit("ambiguous-json", "a key that appears more than once", 0, len(key))
                    self._problems.add(hit, self._item, (*path, key), True)
            for part, child in enumerate(value) if isinstance(value, list | tuple) else value.items():
                if isinstance(part, str) and self._is_suspect(part):
                    self._read(((*path, part), True, part))
                self._visit(child, (*path, part))
        elif hasattr(value, "model_dump"):
            self._visit(as_json(value), path)
        elif not isinstance(value, int | float | None):
            raise TypeError(f"expected a JSON value or an SDK model, and found a {type(value).__name__}")

    def _read(self, place: Place) -> None:
        def on_hit(hit: Hit) -> None:
            if not self._content or hit.rule in CONTENT_RULES:
                self._problems.add(hit, self._item, *place)

        runs = self._reader.read(place[2], on_hit)
        if runs and not self._content:
            self._leftovers.append((place, runs))

    def _judge_leftovers(self) -> None:
        """A payload can be dealt out, a few characters to each field of an item."""
        if len(self._leftovers) > 1:
            for stretch in stretches(run for _, runs in self._leftovers for run in runs):
                if payload := payload_in(stretch):
                    self._report_spread(payload)
                    return
        for place, runs in self._leftovers:
            for note in filter(None, map(note_for, runs)):
                self._problems.add(note, self._item, *place)

    def _report_spread(self, payload: list[Run]) -> None:
        first = payload[0]
        place = next(place for place, runs in self._leftovers if any(run is first for run in runs))
        characters = "".join(run.characters for run in payload)
        message = f"{len(characters):,} invisible characters used as data, spread over several fields"
        hit = Hit("invisible-payload", message, first.start, first.end, decode_payload(characters))
        self._problems.add(hit, self._item, *place)


def as_json(value: Any) -> Any:
    """An SDK model as it would be on the wire. Anything else is returned as it is."""
    if not hasattr(value, "model_dump"):
        return value
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)

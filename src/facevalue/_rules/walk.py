"""Reading every key and string of some items, at any depth.

A host waits while the proxy and the hook start, and honest text needs only the gate. So the rules
themselves are imported when the first string fails the gate.
"""

import contextlib
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from facevalue._base import limits
from facevalue._base.reveal import Escaped
from facevalue._protocol.keywords import keyword_at
from facevalue._protocol.kinds import TOO_MANY, Item, JsonPath, is_document
from facevalue._protocol.wire import Ambiguous, as_json
from facevalue._rules.findings import Findings, StringPlace, TextFinding, TextKind
from facevalue._rules.gate import is_plain, may_hide_words, strings_in, suspects_in
from facevalue._rules.names import inspect_name, mixed_scripts_in
from facevalue._rules.plain_markdown import is_plain_markdown
from facevalue._rules.rules import ERROR, NOTE, RULES
from facevalue._rules.syntax import MOST_MARKUP, MOST_MARKUP_IN_A_FILE, markup_size

if TYPE_CHECKING:
    from facevalue._rules.markdown import Markup
    from facevalue._rules.reading import Reading

CONTENT_RULES = ("tag-characters", "invisible-payload")

# The gate is quickest on many items at once, and a suspect costs a second look at its whole batch.
_BATCH = 48
# Strings that the gate stops, in one listing or message. Each costs a hundred times what a plain one does.
_MOST_READINGS = 50_000
_SCALARS = (int, float, type(None))
_TOO_MUCH_MARKUP = TextFinding("unreadable", "more markup than can be read")


def inspect_items(items: Sequence[Item], findings: Findings, *, content: bool = False) -> None:
    """Add what the rules find in each item. Content, unlike metadata, is held only to `CONTENT_RULES`."""
    allowance = _Allowance()
    for start in range(0, len(items), _BATCH):
        batch = items[start : start + _BATCH]
        values = [item.value for item in batch if item.kind != "file"]
        suspects = suspects_in(values, depth=max(len(item.path) for item in batch))
        for item in batch:
            if item.kind == "file":  # The gate does not know the escapes of a file's format.
                _Walk(item, findings, allowance, suspects=None, content=content).run()
            elif _may_hold_a_suspect(item, suspects):
                _Walk(item, findings, allowance, suspects=suspects, content=content).run()
            inspect_name(item, findings)


def _may_hold_a_suspect(item: Item, suspects: set[str] | None) -> bool:
    if suspects is None:
        return True
    if not suspects:
        return False
    strings = strings_in([item.value], depth=0)
    if strings is None:
        return True
    return not (suspects.isdisjoint(strings.keys) and suspects.isdisjoint(strings.values))


def _is_member_of(parent: str, path: JsonPath) -> bool:
    """Whether the path ends at a member of an object that is stored under the key `parent`."""
    return len(path) >= 2 and path[-2] == parent


class _Allowance:
    """How much slow work is left for one listing, so that a hostile one cannot take for ever."""

    def __init__(self) -> None:
        self.readings = _MOST_READINGS
        self.markup = MOST_MARKUP
        # Tools often repeat a description, and it is parsed and paid for once.
        self.parsed: dict[str, Markup] = {}


class _StopReading(Exception):
    """The item has failed, and reading on could take for ever."""


class _Walk:
    """The careful walk through one item that the gate could not pass."""

    def __init__(
        self,
        item: Item,
        findings: Findings,
        allowance: _Allowance,
        *,
        suspects: set[str] | None,
        content: bool,
    ) -> None:
        """`suspects` are the only strings that need reading, or None if the gate could not tell."""
        self._item = item
        self._findings = findings
        self._allowance = allowance
        self._suspects = suspects
        self._is_content = content
        self._is_file = item.kind == "file"
        self._readings: list[Reading] = []
        self._length = 0  # Of all its keys and strings.
        self._times_too_deep = 0
        self._has_error_or_padding = False

    def run(self) -> None:
        with contextlib.suppress(_StopReading):
            self._visit(self._item.value, ())
            if self._readings:
                self._judge_whole_item()
        if self._times_too_deep:
            self._add_unreadable(f"nesting deeper than the limit of {limits.DEPTH}")

    def _visit(self, value: Any, path: JsonPath) -> None:
        if isinstance(value, str):
            self._read(value, path, in_key=False)
        elif isinstance(value, _SCALARS):
            pass
        elif isinstance(value, dict | list | tuple | Mapping):
            self._visit_members(value, path)
        elif hasattr(value, "model_dump"):
            self._visit(as_json(value), path)
        elif value is TOO_MANY:
            self._add_unreadable(f"more items than the limit of {limits.ITEMS:,}")
        else:
            raise TypeError(f"expected a JSON value or an SDK model, and found a {type(value).__name__}")

    def _visit_members(self, value: Any, path: JsonPath) -> None:
        if len(self._item.path) + len(path) >= limits.DEPTH:
            # Its siblings are still read, up to a point: a value that contains itself has endless ones.
            self._times_too_deep += 1
            if self._times_too_deep > limits.FINDINGS:
                raise _StopReading
            return
        if isinstance(value, Ambiguous):
            for key in value.repeated:
                found = TextFinding("ambiguous-json", "a key that appears more than once", 0, len(key))
                self._add(found, StringPlace((*path, key), in_key=True, text=""))

        members = enumerate(value) if isinstance(value, list | tuple) else value.items()
        for part, child in members:
            below = (*path, part)
            if isinstance(part, str):
                self._read(part, below, in_key=True)
            self._visit(child, below)

    def _read(self, text: str, path: JsonPath, *, in_key: bool) -> None:
        self._length += len(text)
        if self._suspects is not None and text not in self._suspects:
            return
        place = StringPlace(path, in_key, text)
        is_parameter = in_key and self._item.kind == "tool" and _is_member_of("properties", path)
        if is_parameter and (mixed := mixed_scripts_in(text)):
            self._add(mixed, place)

        file_name = ""
        if self._is_file and path == ("text",):
            file_name = self._item.name
        may_have_escapes = file_name and "\\" in text
        if may_have_escapes or not is_plain(text):
            self._apply_rules(place, file_name)

    def _apply_rules(self, place: StringPlace, file_name: str) -> None:
        from facevalue._rules.reading import Reading

        self._allowance.readings -= 1
        if self._allowance.readings < 0:
            self._add_unreadable(
                f"more strings with markup or unusual characters than the limit of {_MOST_READINGS:,}"
            )
            raise _StopReading
        kind = self._kind_of(place, file_name)
        reading = Reading(place, kind, self._markup_of(place, kind), file_name)
        for found in reading.findings():
            if not self._is_content or found.rule in CONTENT_RULES:
                self._add(reading.located(found), place)
        self._readings.append(reading)

    def _kind_of(self, place: StringPlace, file_name: str) -> TextKind:
        if self._is_content:
            return TextKind.CONTENT
        if file_name and is_document(file_name):
            return TextKind.DOCUMENT
        if file_name or self._is_pattern(place):
            return TextKind.SOURCE
        return TextKind.PROSE

    def _is_pattern(self, place: StringPlace) -> bool:
        """Whether the string is a regular expression in a schema."""
        if place.in_key:
            return _is_member_of("patternProperties", place.path)
        if place.path[-1:] != ("pattern",):
            return False
        # In a value that is no item of a listing, a schema may stand anywhere.
        return not self._item.kind or keyword_at(place.path) == "pattern"

    def _markup_of(self, place: StringPlace, kind: TextKind) -> "Markup | None":
        if kind is TextKind.DOCUMENT:
            parse = self._parse_file
        elif kind is TextKind.PROSE and not self._is_file:
            parse = self._parse_prose
        else:
            # Nothing renders source or content, nor the other strings of a file's item, such as its name.
            return None
        if not may_hide_words(place.text):
            return None
        markup = parse(place)
        if markup and markup.is_too_deep:
            self._add(TextFinding("unreadable", "markup that is nested too deeply to read"), place)
        return markup

    def _parse_file(self, place: StringPlace) -> "Markup | None":
        if markup_size(place.text) > MOST_MARKUP_IN_A_FILE:
            self._add(_TOO_MUCH_MARKUP, place)
            return None
        if is_plain_markdown(place.text):
            return None
        from facevalue._rules.markdown import read_markup

        return read_markup(place.text, is_file=True)

    def _parse_prose(self, place: StringPlace) -> "Markup | None":
        from facevalue._rules.markdown import read_markup

        text, allowance = place.text, self._allowance
        if text not in allowance.parsed:
            size = markup_size(text)
            if size > allowance.markup:
                self._add(_TOO_MUCH_MARKUP, place)
                return None
            allowance.markup -= size
            allowance.parsed[text] = read_markup(text)
        return allowance.parsed[text]

    def _judge_whole_item(self) -> None:
        from facevalue._rules import whole_item

        readings = self._readings
        for payload in whole_item.carried_payloads(readings, content=self._is_content):
            self._add(*payload)
        if self._is_content:
            return
        for words in whole_item.hidden_words(readings, is_file=self._is_file):
            self._add(*words)

        spread = whole_item.spread_payload(readings)
        if spread:
            self._add(*spread)
            return
        # Slips are not worth a warning beside an error, or beside the padding that they make up.
        if not self._has_error_or_padding:
            slips = whole_item.too_many_slips(readings, self._length)
            if slips:
                self._add(*slips)

        # A text can have a million stray characters. The loop takes from the iterator as many as there is
        # room to keep, and what it leaves there is only counted.
        strays = whole_item.strays(readings)
        for run, reading in islice(strays, self._findings.room_for(NOTE)):
            self._add(*whole_item.note_for(run, reading))
        self._findings.count_only("stray-invisible", sum(1 for _ in strays))

    def _add(self, found: TextFinding, place: StringPlace) -> None:
        self._findings.add(found, self._item, place.path, place.in_key, place.text)
        is_error = RULES[found.rule].severity == ERROR
        # This rule reports both hidden words and padding, and only the words come with a decoded text.
        is_padding = found.rule == "hidden-markup" and found.decoded is None
        if is_error or is_padding:
            self._has_error_or_padding = True
        if is_error and self._findings.counts[ERROR] >= limits.ERRORS_COUNTED:
            self._findings.is_undercount = True
            raise _StopReading

    def _add_unreadable(self, what: Escaped) -> None:
        self._findings.add(TextFinding("unreadable", what), self._item)

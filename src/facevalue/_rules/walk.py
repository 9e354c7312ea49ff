"""Reading every key and string of some items, at any depth."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from facevalue._base import limits
from facevalue._base.reveal import Escaped
from facevalue._protocol.keywords import keyword_at
from facevalue._protocol.kinds import TOO_MANY, Item, JsonPath, is_document
from facevalue._protocol.wire import Ambiguous, as_json
from facevalue._rules.findings import Findings, Place, TextFinding
from facevalue._rules.gate import (
    MOST_MARKUP,
    MOST_MARKUP_IN_A_FILE,
    Form,
    is_plain,
    markup_size,
    may_hide_words,
    strings_in,
    suspects_in,
)
from facevalue._rules.names import inspect_name, mixed_scripts_in
from facevalue._rules.plain_markdown import is_plain_markdown
from facevalue._rules.rules import ERROR, NOTE, RULES

if TYPE_CHECKING:
    from facevalue._rules.checks import Found, Reading
    from facevalue._rules.markdown import Markup

CONTENT_RULES = ("tag-characters", "invisible-payload")

# The gate is quickest on many items at once, and a suspect costs a second look at its whole batch.
_BATCH = 48
# Strings that the gate stops, in one listing or message. Each costs a hundred times what a plain one does.
_MOST_READINGS = 50_000
_SCALARS = (int, float, type(None))


def inspect_items(items: Sequence[Item], findings: Findings, *, content: bool = False) -> None:
    """Add what the rules find in each item. Content, unlike metadata, is held only to `CONTENT_RULES`."""
    reader = _Reader(findings, content)
    for at in range(0, len(items), _BATCH):
        batch = items[at : at + _BATCH]
        values = [item.value for item in batch if item.kind != "file"]
        suspects = suspects_in(values, max([len(item.path) for item in batch]))
        for item in batch:
            if item.kind == "file":  # The gate does not know the escapes of a file's format.
                reader.walk(item, None)
            elif suspects is None or (suspects and _has_any(item, suspects)):
                reader.walk(item, suspects)
            inspect_name(item, findings)


def _has_any(item: Item, suspects: set[str]) -> bool:
    gathered = strings_in([item.value], 0)
    return not (gathered and all(map(suspects.isdisjoint, gathered)))


class _Enough(Exception):
    """The item has failed, and reading on could take for ever."""


class _Reader:
    """The careful walk, for the items of one listing that the gate could not pass. It knows where it is."""

    def __init__(self, findings: Findings, content: bool) -> None:
        self._findings, self._content = findings, content
        self._parsed: dict[str, Markup] = {}
        self._readings_left = _MOST_READINGS
        self._markup_left = MOST_MARKUP

    def walk(self, item: Item, suspects: set[str] | None) -> None:
        """`suspects` are the only strings that need reading, if the gate could tell."""
        self._item, self._suspects = item, suspects
        self._readings: list[Reading] = []
        self._length = self._times_too_deep = 0
        self._is_accounted_for = False
        with contextlib.suppress(_Enough):
            self._visit(item.value, ())
            if self._readings:
                self._judge_whole_item()
        if self._times_too_deep:
            what = Escaped(f"nesting deeper than the limit of {limits.DEPTH}")
            self._findings.add(TextFinding("unreadable", what), item)

    def _visit(self, value: Any, path: JsonPath) -> None:
        if isinstance(value, str):
            self._read(value, path, False)
        elif isinstance(value, _SCALARS):
            pass
        elif isinstance(value, dict | list | tuple | Mapping):
            self._visit_members(value, path)
        elif hasattr(value, "model_dump"):
            self._visit(as_json(value), path)
        elif value is TOO_MANY:
            what = Escaped(f"more items than the limit of {limits.ITEMS:,}")
            self._findings.add(TextFinding("unreadable", what), self._item)
        else:
            raise TypeError(f"expected a JSON value or an SDK model, and found a {type(value).__name__}")

    def _visit_members(self, value: Any, path: JsonPath) -> None:
        if len(self._item.path) + len(path) >= limits.DEPTH:
            # Its siblings are still read, up to a point: a value that contains itself has endless ones.
            self._times_too_deep += 1
            if self._times_too_deep > limits.FINDINGS:
                raise _Enough
            return
        for key in value.repeated if isinstance(value, Ambiguous) else ():
            found = TextFinding("ambiguous-json", "a key that appears more than once", 0, len(key))
            self._add(found, Place((*path, key), True, ""))
        for part, child in enumerate(value) if isinstance(value, list | tuple) else value.items():
            below = (*path, part)
            if isinstance(part, str):
                self._read(part, below, True)
            self._visit(child, below)

    def _read(self, text: str, path: JsonPath, in_key: bool) -> None:
        self._length += len(text)
        if self._suspects is not None and text not in self._suspects:
            return
        place = Place(path, in_key, text)
        is_parameter = in_key and self._item.kind == "tool" and path[-2:-1] == ("properties",)
        if is_parameter and (mixed := mixed_scripts_in(text)):
            self._add(mixed, place)
        file = self._item.name if self._item.kind == "file" and path == ("text",) else ""
        if not (file and "\\" in text) and is_plain(text):
            return
        self._readings_left -= 1
        if self._readings_left < 0:
            what = Escaped(
                f"more strings with markup or unusual characters than the limit of {_MOST_READINGS:,}"
            )
            self._findings.add(TextFinding("unreadable", what), self._item)
            raise _Enough
        # The rules take longer to load than an honest listing takes to check.
        from facevalue._rules.checks import Reading

        form = self._form_of(place, file)
        reading = Reading(place, form, self._markup_of(place, form), file)
        for found in reading.findings():
            if not self._content or found.rule in CONTENT_RULES:
                self._add(reading.located(found), place)
        self._readings.append(reading)

    def _form_of(self, place: Place, file: str) -> Form:
        if self._content:
            return Form.CONTENT
        if file:
            return Form.DOCUMENT if is_document(file) else Form.SOURCE
        if place.in_key:
            is_pattern = place.path[-2:-1] == ("patternProperties",)
        else:
            # In a value that is no item of a listing, a schema may stand anywhere.
            is_pattern = place.path[-1:] == ("pattern",) and (
                not self._item.kind or keyword_at(place.path) == "pattern"
            )
        return Form.SOURCE if is_pattern else Form.PROSE

    def _markup_of(self, place: Place, form: Form) -> "Markup | None":
        text, is_file = place.text, self._item.kind == "file"
        if form is not (Form.DOCUMENT if is_file else Form.PROSE) or not may_hide_words(text):
            return None
        markup = None if is_file else self._parsed.get(text)
        if markup is None:
            size = markup_size(text)
            if size > (MOST_MARKUP_IN_A_FILE if is_file else self._markup_left):
                self._add(TextFinding("unreadable", "more markup than can be read"), place)
                return None
            if is_file and is_plain_markdown(text):
                return None
            from facevalue._rules.markdown import read_markup

            markup = read_markup(text, is_file=is_file)
            if not is_file:
                self._parsed[text] = markup
                self._markup_left -= size
        if markup.is_too_deep:
            self._add(TextFinding("unreadable", "markup that is nested too deeply to read"), place)
        return markup

    def _judge_whole_item(self) -> None:
        from facevalue._rules import checks

        readings = self._readings
        self._add_all(checks.carried_payloads(readings, content=self._content))
        if self._content:
            return
        self._add_all(checks.hidden_words(readings, is_file=self._item.kind == "file"))
        spread = list(checks.spread_payload(readings))
        self._add_all(spread)
        if not self._is_accounted_for:
            self._add_all(checks.too_many_slips(readings, self._length))
        if not spread:
            strays = checks.strays(readings)
            for reading, run in islice(strays, self._findings.room_for(NOTE)):
                self._add(checks.note_for(reading, run), reading.place)
            self._findings.count_only("stray-invisible", sum(1 for _ in strays))

    def _add_all(self, found: Iterable["Found"]) -> None:
        for reading, finding in found:
            self._add(finding, reading.place)

    def _add(self, found: TextFinding, place: Place) -> None:
        self._findings.add(found, self._item, *place)
        # Slips are not worth a warning beside an error, or beside the padding that they make up.
        is_error = RULES[found.rule].severity == ERROR
        is_padding = found.rule == "hidden-markup" and found.decoded is None
        self._is_accounted_for |= is_padding or is_error
        if is_error and self._findings.counts[ERROR] >= limits.ERRORS_COUNTED:
            self._findings.is_undercount = True
            raise _Enough

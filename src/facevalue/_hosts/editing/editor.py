"""Edits that change the text of the values they name, and no other character.

Each edit has an exact inverse. A layout that is not foreseen here can yield wrong text, so a caller
checks the result by parsing it.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._hosts.known.host import EntryProblem
from facevalue._hosts.syntax import Document, Number, Route, at, list_at, table_at
from facevalue._protocol.positions import Span

_LAST_KEY = re.compile(r"""(?:[\w-]+|"[^"]*"|'[^']*')$""")
_COMMENT = re.compile(r"(?:#|//)[^\r\n]*|/\*.*?\*/", re.DOTALL)
_COMMENTS = re.compile(rf"(?:\s++|{_COMMENT.pattern})*+", re.DOTALL)
_LINE_END = re.compile(r"\r?\n")
_SPACES = re.compile(r"\s*")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


class Source(NamedTuple):
    """A value's own text, to be moved as it is spelled."""

    text: str


class Splice(NamedTuple):
    """Text to put in place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def spliced(text: str, splices: Sequence[Splice]) -> str:
    """The text with all these splices made. Their positions are those before any is made."""
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def unusual() -> EntryProblem:
    """The error for an edit whose result would not be the intended one."""
    return EntryProblem(
        "its layout cannot be edited safely", "write it out plainly, with quoted strings and no YAML aliases"
    )


class Editor:
    """Collects edits to a document, and makes them when its `document` is next read."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._splices: list[Splice] = []

    @property
    def document(self) -> Document:
        """The document with the edits so far."""
        if self._splices:
            self._document = type(self._document)(spliced(self._text, self._splices))
            self._splices = []
        return self._document

    def source(self, route: Route) -> Source:
        """The value at `route`, as it is spelled."""
        span = self._span(route)
        return Source(self._text[span.start : span.end])

    def replace(self, route: Route, value: object) -> None:
        """Put another value at `route`."""
        span = self._span(route)
        self._splices.append(Splice(span.start, span.end, self.write(value)))

    def rename(self, route: Route, key: str) -> None:
        """Give a member another key, in the same quotes. Both keys are plain words."""
        span = self._span(route)
        dotted, _, quote = self._text[span.key_start : span.key_end].rpartition(str(route[-1]))
        self._splices.append(Splice(span.key_start, span.key_end, dotted + key + quote))

    def replace_member(self, route: Route, members: Mapping[str, object]) -> None:
        """Put these members in place of the one at `route`."""
        span = self._span(route)
        text = self._separator(route).join(self._member(route, *member) for member in members.items())
        self._splices.append(Splice(span.key_start, span.end, text))

    def add_after(self, route: Route, key: str, value: object) -> None:
        """Add a member after the one at `route`."""
        end = self._span(route).end
        if not self._in_braces(route):
            end = _end_of(_REST_OF_LINE, self._text, end)
        self._splices.append(Splice(end, end, self._separator(route) + self._member(route, key, value)))

    def remove(self, route: Route) -> None:
        """Take a member out of a table that has others."""
        # Neighbours share a comma, so each removal has to see the text that the last one left.
        text, span = self.document.text, self._span(route)
        table = at(self._document.value, route)
        if span.start == span.end and isinstance(table, dict):
            # TOML's dotted keys make a table that has no text of its own.
            for key in table:
                self.remove((*route, key))
            return
        start = len(text[: span.key_start].rstrip(" \t"))
        if text.endswith("\r\n", 0, start):
            start -= 2
        elif text.endswith("\n", 0, start):
            start -= 1
        elif not self._in_braces(route):
            # It shares its line with the dash of a YAML list, where the next member has to move up.
            self._splices.append(Splice(span.key_start, _end_of(_SPACES, text, span.end), ""))
            return
        self._splices.append(Splice(start, span.end, ""))
        if self._in_braces(route):
            self._remove_comma(route)

    def _remove_comma(self, route: Route) -> None:
        """That before the member at `route`, or for a first member, that after it."""
        own_end = self._span(route).end
        ends = [self._span((*route[:-1], key)).end for key in table_at(self._document.value, route[:-1])]
        previous_end = max((end for end in ends if end < own_end), default=own_end)
        comma = _end_of(_COMMENTS, self._text, previous_end)
        self._splices.append(Splice(comma, comma + 1, ""))

    def replace_first(self, route: Route, count: int, items: Sequence[object]) -> None:
        """Put `items` in place of the first `count` items of a list."""
        text, whole = self._text, self._span(route)
        old = at(self._document.value, route)
        if not isinstance(old, list):
            raise unusual()
        if not old:
            self._splices.append(Splice(whole.start + 1, whole.start + 1, self.write(items)[1:-1]))
            return
        spans = [self._span((*route, index)) for index in range(min(count + 1, len(old)))]
        in_brackets = text[whole.start] == "["
        if count < len(old):
            # Some items stay, and the first of them is the last of `spans`.
            self._insert_before_last(spans, items, in_brackets=in_brackets)
        elif not in_brackets:
            # A YAML list of dashes cannot be empty, so it becomes a list in brackets after its key.
            self._splices.append(Splice(whole.key_end, whole.end, f": {self.write(items)}"))
        elif spans[0].start == whole.start + 1 and text[spans[-1].end] != ",":
            # This undoes the filling of an empty list, and keeps what stood between its brackets.
            self._splices.append(Splice(spans[0].start, spans[-1].end, self.write(items)[1:-1]))
        else:
            self.replace(route, items)

    def _insert_before_last(
        self, spans: Sequence[Span], items: Sequence[object], *, in_brackets: bool
    ) -> None:
        """Put `items` in place of all these items but the last. The comments between them are kept."""
        start = spans[0].start
        lead = self._line_before(start)
        separator = self.newline + lead
        if in_brackets:
            separator = self._comma_after(lead)
        gaps = (self._text[left.end : right.start] for left, right in pairwise(spans))
        indent = self.newline + re.sub(r"\S", " ", lead)
        comments = "".join(comment + indent for gap in gaps for comment in _COMMENT.findall(gap))
        new = "".join(self.write(item) + separator for item in items)
        self._splices.append(Splice(start, spans[-1].start, comments + new))

    def _comma_after(self, lead: str) -> str:
        """`lead` is what stands before an item on its line. If that is only space, each item has a line."""
        if lead.strip():
            return ", "
        return f",{self.newline}{lead}"

    def padded(self, items: Sequence[object]) -> Source:
        """A list with a space inside each bracket, which filling an empty list never gives."""
        return Source(f"[ {self.write(items)[1:-1]} ]")

    def is_padded(self, route: Route) -> bool:
        """Whether the list at `route` was written by `padded`."""
        return self.source(route).text.startswith('[ "')

    @property
    def _text(self) -> str:
        return self._document.text

    @property
    def newline(self) -> str:
        if "\r\n" in self._text:
            return "\r\n"
        return "\n"

    def _span(self, route: Route) -> Span:
        span = self._document.span(route)
        if span is None:
            raise unusual()
        return span

    def _line_before(self, position: int) -> str:
        return self._text[self._text.rfind("\n", 0, position) + 1 : position]

    def _in_braces(self, route: Route) -> bool:
        tables = (self._document.span(route[:length]) for length in range(len(route)))
        return any(span and span.end > span.start and self._text[span.start] == "{" for span in tables)

    def _separator(self, route: Route) -> str:
        """What stands between the member at `route` and the next."""
        lead = self._line_before(self._span(route).key_start)
        if not self._in_braces(route):
            return self.newline + re.sub(r"\S", " ", lead)
        return self._comma_after(lead)

    def _member(self, beside: Route, key: str, value: object) -> str:
        span, syntax = self._span(beside), self._document.syntax
        if syntax == "TOML":
            # Beside `a.b = 1`, the new member is `a.key`.
            dotted = _LAST_KEY.sub("", self._text[span.key_start : span.key_end])
            return dotted + self.pair(key, self.write(value))
        separator = self._separator(beside)
        if isinstance(value, dict) and value and "\n" in separator:
            return self._nested(key, value, separator.lstrip(","), self._indent(beside))
        return self.pair(key, self.write(value))

    def _indent(self, route: Route) -> str:
        """One step of the file's indentation."""
        outer = self._line_before(self._span(route[:-1]).key_start)
        inner = self._line_before(self._span(route).key_start)
        if outer.isspace() and inner.isspace() and len(inner) > len(outer):
            return inner[len(outer) :]
        return "  "

    def _nested(self, key: str, value: object, newline: str, step: str) -> str:
        if not isinstance(value, dict):
            return self.pair(key, self.write(value))
        lines = [newline + step + self._nested(*member, newline + step, step) for member in value.items()]
        if self._document.syntax == "YAML":
            return self.pair(key, "").rstrip() + "".join(lines)
        return self.pair(key, "{" + ",".join(lines) + newline + "}")

    def pair(self, key: str, value: str) -> str:
        """A member, from its key and the text of its value."""
        syntax = self._document.syntax
        if syntax == "JSON" or not re.fullmatch(r"[A-Za-z][\w-]+", key, re.ASCII):
            key = self.write(key)
        if syntax == "TOML":
            return f"{key} = {value}"
        return f"{key}: {value}"

    def write(self, value: object) -> str:
        """A value on one line, in the document's syntax."""
        if isinstance(value, Source):
            return value.text
        if isinstance(value, Number):
            return value
        if isinstance(value, dict):
            members = ", ".join(self.pair(key, self.write(item)) for key, item in value.items())
            if self._document.syntax == "TOML":
                return "{ " + members + " }"
            return "{" + members + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.write, value))}]"
        return "".join(map(self._printable, json.dumps(value, ensure_ascii=False)))

    def _printable(self, character: str) -> str:
        if character.isprintable():
            return character
        if self._document.syntax == "JSON":
            return json.dumps(character)[1:-1]
        return f"\\U{ord(character):08x}"


def keys_of(value: object) -> list[str | int]:
    """The keys of a table, or the indexes of a list."""
    return [*table_at(value, ()), *range(len(list_at(value, ())))]


def with_member(document: Document, route: Route, value: object) -> str:
    """The text of a JSON or TOML file with a new last member, and the containers that it lacks."""
    editor, text = Editor(document), document.text
    if document.syntax == "TOML":
        heading = ".".join(editor.pair(str(key), "").removesuffix(" = ") for key in route)
        pairs = (editor.pair(key, editor.write(item)) for key, item in table_at(value, ()).items())
        return text + editor.newline.join(["", f"[{heading}]", *pairs, ""])
    # Go up to the first container that exists.
    while route[:-1] and not document.span(route[:-1]):
        if isinstance(route[-1], int):
            value = [value]
        else:
            value = {route[-1]: value}
        route = route[:-1]
    outer, key = route[:-1], route[-1]
    container, whole = at(document.value, outer), document.span(outer)
    if whole and isinstance(key, int) and isinstance(container, list):
        member = editor.write(value)
    elif whole and isinstance(key, str) and isinstance(container, dict):
        member = editor.pair(key, editor.write(value))
    else:
        raise Unreadable("its settings are not in the shape that the host expects", "correct them")

    spans = _spans_in(document, outer)
    if not spans:
        return spliced(text, [Splice(whole.start + 1, whole.start + 1, member)])
    last = max(spans)
    own_line = re.search(r"\r?\n[ \t]*\Z", text[max(last.key_start - 200, 0) : last.key_start])
    gap = " "
    if own_line:
        gap = own_line[0]
    return spliced(text, [Splice(last.end, last.end, f",{gap}{member}")])


def without_member(document: Document, route: Route) -> str:
    """The inverse, which also takes out each container that is left empty."""
    if document.syntax == "TOML":
        return spliced(document.text, list(_headed_tables(document, route)))
    while len(route) > 1 and len(keys_of(at(document.value, route[:-1]))) == 1:
        route = route[:-1]
    text, span = document.text, document.span(route)
    if not span:
        raise Unreadable("it is too large to edit", "take facevalue out of it yourself")
    before, after = text[: span.key_start], text[span.end :]
    earlier_ends = [other.end for other in _spans_in(document, route[:-1]) if other.end < span.end]
    if not earlier_ends:
        return before + _without_comma(after)
    previous_end = max(earlier_ends)
    gap = _without_comma(before[previous_end:])
    # The gap is kept only if it has a comment.
    if not gap.strip():
        gap = ""
    return before[:previous_end] + gap + after


def _spans_in(document: Document, container: Route) -> list[Span]:
    spans = (document.span((*container, key)) for key in keys_of(at(document.value, container)))
    return [span for span in spans if span]


def _headed_tables(document: Document, route: Route) -> Iterator[Splice]:
    """What removes the table at `route` and those below it, each with the line break before and after."""
    text, span = document.text, document.span(route)
    # Only a table with a `[heading]` has text of its own that begins where its key does.
    if span and span.start == span.key_start and span.end > span.start:
        start = len(text[: span.start].removesuffix("\n").removesuffix("\r"))
        is_set_apart = text.endswith("\n", 0, start) or not text[span.end :].strip()
        if not is_set_apart:
            start = span.start
        yield Splice(start, _end_of(_LINE_END, text, span.end), "")
    for key, value in table_at(document.value, route).items():
        if isinstance(value, dict):
            yield from _headed_tables(document, (*route, key))


def _without_comma(text: str) -> str:
    """Drop the comma that `text` begins with, after any comments."""
    return re.sub(r"\A((?:\s|//[^\r\n]*+|/\*.*?\*/)*+),", r"\1", text, flags=re.DOTALL)


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    if not match:
        return position
    return match.end()

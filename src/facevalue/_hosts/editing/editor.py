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
        before = len(text[: span.key_start].rstrip(" \t"))
        if text[before - 1 : before] == "\n":
            before -= 2 if text.endswith("\r\n", 0, before) else 1
        elif not self._in_braces(route):
            # It shares its line with the dash of a YAML list, where the next member has to move up.
            self._splices.append(Splice(span.key_start, _end_of(re.compile(r"\s*"), text, span.end), ""))
            return
        self._splices.append(Splice(before, span.end, ""))
        if self._in_braces(route):
            siblings = at(self._document.value, route[:-1])
            ends = (
                [self._span((*route[:-1], key)).end for key in siblings] if isinstance(siblings, dict) else []
            )
            comma = _end_of(_COMMENTS, text, max((end for end in ends if end < span.end), default=span.end))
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
        start = spans[0].start
        lead = self._line_before(start)
        if count < len(old):
            if text[whole.start] != "[":
                separator = self.newline + lead
            else:
                separator = ", " if lead.strip() else f",{self.newline}{lead}"
            gaps = (text[left.end : right.start] for left, right in pairwise(spans))
            indent = self.newline + re.sub(r"\S", " ", lead)
            comments = "".join(comment + indent for gap in gaps for comment in _COMMENT.findall(gap))
            new = "".join(self.write(item) + separator for item in items)
            self._splices.append(Splice(start, spans[-1].start, comments + new))
        elif text[whole.start] != "[":
            self._splices.append(Splice(whole.key_end, whole.end, f": {self.write(items)}"))
        elif start == whole.start + 1 and text[spans[-1].end] != ",":
            self._splices.append(Splice(start, spans[-1].end, self.write(items)[1:-1]))
        else:
            self.replace(route, items)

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
        return "\r\n" if "\r\n" in self._text else "\n"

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
        return ", " if lead.strip() else f",{self.newline}{lead}"

    def _member(self, beside: Route, key: str, value: object) -> str:
        span, syntax = self._span(beside), self._document.syntax
        dotted = _LAST_KEY.sub("", self._text[span.key_start : span.key_end]) if syntax == "TOML" else ""
        separator = self._separator(beside)
        if not isinstance(value, dict) or not value or syntax == "TOML" or "\n" not in separator:
            return dotted + self.pair(key, self.write(value))
        return self._nested(key, value, separator.lstrip(","), self._indent(beside))

    def _indent(self, route: Route) -> str:
        """One step of the file's indentation."""
        outer, inner = (self._line_before(self._span(r).key_start) for r in (route[:-1], route))
        return inner[len(outer) :] if outer.isspace() and inner.isspace() and inner > outer else "  "

    def _nested(self, key: str, value: object, newline: str, step: str) -> str:
        if not isinstance(value, dict):
            return self.pair(key, self.write(value))
        lines = [newline + step + self._nested(*member, newline + step, step) for member in value.items()]
        if self._document.syntax == "YAML":
            return self.pair(key, "").rstrip() + "".join(lines)
        return self.pair(key, "{" + ",".join(lines) + newline + "}")

    def pair(self, key: str, value: str) -> str:
        syntax = self._document.syntax
        bare = syntax != "JSON" and re.fullmatch(r"[A-Za-z][\w-]+", key, re.ASCII)
        return f"{key if bare else self.write(key)}{' =' if syntax == 'TOML' else ':'} {value}"

    def write(self, value: object) -> str:
        if isinstance(value, Source):
            return value.text
        if isinstance(value, Number):
            return value
        if isinstance(value, dict):
            members = ", ".join(self.pair(key, self.write(item)) for key, item in value.items())
            return f"{{ {members} }}" if self._document.syntax == "TOML" else f"{{{members}}}"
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
    while route[:-1] and not document.span(route[:-1]):
        route, value = route[:-1], [value] if isinstance(route[-1], int) else {route[-1]: value}
    *outer, key = route
    container, whole = at(document.value, (*outer,)), document.span((*outer,))
    if not (whole and isinstance(container, list if isinstance(key, int) else dict)):
        raise Unreadable("its settings are not in the shape that the host expects", "correct them")
    member = editor.write(value) if isinstance(key, int) else editor.pair(key, editor.write(value))
    spans = [span for each in keys_of(container) if (span := document.span((*outer, each)))]
    if not spans:
        return spliced(text, [Splice(whole.start + 1, whole.start + 1, member)])
    last = max(spans)
    indent = re.search(r"\r?\n[ \t]*\Z", text[max(last.key_start - 200, 0) : last.key_start])
    return spliced(text, [Splice(last.end, last.end, f",{indent[0] if indent else ' '}{member}")])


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
    siblings = [document.span((*route[:-1], key)) for key in keys_of(at(document.value, route[:-1]))]
    if earlier := [other.end for other in siblings if other and other.end < span.end]:
        gap = _without_comma(before[max(earlier) :])
        return before[: max(earlier)] + (gap if gap.strip() else "") + after
    return before + _without_comma(after)


def _headed_tables(document: Document, route: Route) -> Iterator[Splice]:
    """What removes the table at `route` and those below it, each with the line break before and after."""
    text, span = document.text, document.span(route)
    if span and span.end > span.start == span.key_start:
        start = len(text[: span.start].removesuffix("\n").removesuffix("\r"))
        is_set_apart = text.endswith("\n", 0, start) or not text[span.end :].strip()
        yield Splice(start if is_set_apart else span.start, _end_of(_LINE_END, text, span.end), "")
    for key, value in table_at(document.value, route).items():
        yield from _headed_tables(document, (*route, key)) if isinstance(value, dict) else ()


def _without_comma(text: str) -> str:
    """Drop the comma that `text` begins with, after any comments."""
    return re.sub(r"\A((?:\s|//[^\r\n]*+|/\*.*?\*/)*+),", r"\1", text, flags=re.DOTALL)


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    return match.end() if (match := pattern.match(text, position)) else position

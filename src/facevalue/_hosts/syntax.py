"""The syntaxes of configs, parsed so that every value's place in the text is known."""

import json
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Any, ClassVar, cast

from facevalue._base.characters import lazily
from facevalue._base.errors import Unreadable
from facevalue._base.limits import DEPTH, MIB
from facevalue._base.reveal import Escaped, reveal
from facevalue._protocol.positions import Lines, Positions, Span

Route = tuple[str | int, ...]

# What pasting and redirecting leave in a file. Its host refuses these too, and most cannot be seen.
_SLIPS = (
    (r"^```", "remove the Markdown code fence"),
    (r"\x1b", "remove the terminal's colour codes"),
    (r"\r.", "save it with LF or CRLF line ends"),
    (r"\xa0", "replace the no-break space with a plain one"),
    (r"[\u201c\u201d]", "replace the curly quotes with straight ones"),
)


class Number(str):
    """A number to write into JSON. It is a string because the parser keeps numbers as they are written."""


class Document(ABC):
    """A parsed file. No error quotes the text, since any part of it may be a secret."""

    syntax: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    max_size: ClassVar[int]

    def __init__(self, text: str) -> None:
        if len(text) > self.max_size:
            raise too_big(self.max_size, f"a {reveal(self.syntax)} config")
        self.text = text
        self._lines = Lines(text)
        self._spans: dict[Route, Span] = {}
        try:
            self.value = self._parse()
        except RecursionError:
            raise too_deep() from None

    @abstractmethod
    def _parse(self) -> object: ...

    def span(self, route: Route) -> Span | None:
        """`None` for a value that is not written at this place, as with a YAML alias."""
        return self._spans.get(route)

    def line(self, route: Route) -> int:
        """The line of the member at `route`, or of its nearest parent that has a place."""
        while route and not self.span(route):
            route = route[:-1]
        span = self.span(route)
        return self._line_at(span.key_start) if span else 1

    def _line_at(self, position: int) -> int:
        return self._lines.at(position)

    def _invalid(self, line: int, *, cut_off: bool) -> Unreadable:
        if cut_off:
            return Unreadable(
                f"its {reveal(self.syntax)} is cut off at line {line:,}", "restore the rest of the file"
            )
        # A parser may notice a slip only on the next line, so the line before is searched too.
        both_lines = self.text.split("\n", line)[max(line - 2, 0) : line]
        text = "\n".join(each[:1000] for each in both_lines)
        advice = next((advice for slip, advice in _SLIPS if re.search(slip, text)), "correct that line")
        if self.syntax == "YAML" and re.search(r"(?m)^\t", text):
            advice = "indent with spaces, not tabs"
        return Unreadable(f"it is not valid {reveal(self.syntax)} at line {line:,}", reveal(advice))


def front_matter(text: str) -> str:
    """The YAML at the top of a Markdown file, with its opening line, or "" if there is none."""
    match = re.match(r"---[ \t]*\r?\n.*?^(?=---[ \t]*\r?$)", text, re.DOTALL | re.MULTILINE)
    return match[0] if match else ""


def front_matter_has_servers(text: str) -> bool:
    """Whether an agent's Markdown file may declare servers, and so has to be parsed.

    Few do. Many have front matter that only their host's loose parser accepts, and that ours would report.
    """
    spellings = (
        r"""(?im)^[ \t]*["']?mcp[-_]?servers["']?[ \t]*:"""  # The key, as it is usually written.
        r"|^[{?]"  # A table in braces, or a key after "?".
        r"|^(?:<<|[!&]).*mcp"  # A merge, a tag or an anchor.
        r'|^"[^"\n]*\\'  # A quoted key with an escape in it.
    )
    return bool(re.search(spellings, front_matter(text)))


def too_big(limit: int, what: Escaped) -> Unreadable:
    """The error for a file that is over its syntax's limit."""
    size = Escaped(f"{limit // 1024} KiB")
    if limit >= MIB:
        size = Escaped(f"{limit // MIB} MiB")
    return Unreadable(f"it is over the limit of {size} for {what}", "copy its servers to a file of their own")


def too_deep() -> Unreadable:
    """The error for a file that is nested too deeply."""
    return Unreadable(f"it is nested more than {DEPTH} deep", "copy its servers to a file of their own")


def too_many(limit: int) -> Unreadable:
    """The error for a file with too many values."""
    return Unreadable(f"it has more than {limit:,} values", "copy its servers to a file of their own")


def at(value: object, route: Route) -> object:
    """What is at `route` in a parsed value, or `None`."""
    for step in route:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def table_at(value: object, route: Route) -> dict[str, Any]:
    """The table at `route`, or an empty one if something else is there."""
    found = at(value, route)
    return found if isinstance(found, dict) else {}


def list_at(value: object, route: Route) -> list[Any]:
    found = at(value, route)
    return found if isinstance(found, list) else []


def strings_under(value: object, *, with_keys: bool = True) -> Iterator[tuple[Route, str]]:
    """Every string in a parsed value, with its route. A key has the route of its table."""
    return _strings_under(value, (), with_keys)


def _strings_under(value: object, route: Route, with_keys: bool) -> Iterator[tuple[Route, str]]:
    if isinstance(value, str):
        yield route, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _strings_under(item, (*route, index), with_keys)
    elif isinstance(value, dict):
        for key, item in value.items():
            if with_keys:
                yield route, key
            yield from _strings_under(item, (*route, key), with_keys)


def dotted(route: Route) -> str:
    """A route as a person reads it. It is cut short, since it is repeated for each string under it."""
    return ".".join(str(step)[:200] for step in route[-10:])


def with_value(value: object, route: Route, new: object) -> object:
    """A copy of a parsed value, with `new` at `route`."""
    if not route:
        return new
    copy = cast(dict[str | int, object], value).copy()
    copy[route[0]] = with_value(copy[route[0]], route[1:], new)
    return copy


_STRING = r'"(?:[^"\\]++|\\.)*+"?'
# Each pattern takes all that is to be kept in one step, so that the loop stays inside the regex engine.
_COMMENT = lazily(
    rf'((?:[^"/]++|{_STRING}|/(?![/*]))*+)((?:(?://[^\r\n]*+|/\*.*?(?:\*/|\Z))[ \t\r\n]*+)*+)', re.DOTALL
)
_TRAILING_COMMA = lazily(rf'((?:[^",]++|{_STRING}|,(?![ \t\r\n]*+[]}}]))*+)(,?)', re.DOTALL)

_MAX_VALUES = 500_000

# Numbers stay as they are written: they are only ever passed on as text.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def _blank(match: re.Match[str]) -> str:
    """Keep the first group, and put spaces in place of the second: the comments, or the trailing comma."""
    return match[1] + " " * len(match[2])


class JsonDocument(Document):
    """JSON, with the comments and trailing commas that editors allow.

    They are blanked, not removed, so that the standard parser reads the rest and positions still hold.
    """

    syntax = "JSON"
    suffixes = (".json", ".jsonc")
    max_size = 16 << 20

    def _parse(self) -> object:
        # A value of two characters takes some 80 bytes once parsed, so size alone does not bound memory.
        if sum(map(self.text.count, "[{,")) > _MAX_VALUES:
            raise too_many(_MAX_VALUES)
        value = self._decode()
        self._positions = Positions(self._plain)
        # Go down a level at a time. Whatever is left after DEPTH levels is nested too deeply.
        level: list[Any] = [value] if isinstance(value, dict | list) else []
        for _ in range(DEPTH):
            below = chain.from_iterable(node.values() if type(node) is dict else node for node in level)
            level = [node for node in below if type(node) in (dict, list) and node]
        if level:
            raise too_deep()
        return value

    def _decode(self) -> object:
        self._plain = self.text
        try:
            return _DECODER.decode(self.text)
        except json.JSONDecodeError:
            pass
        self._plain = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, self.text))
        try:
            return _DECODER.decode(self._plain)
        except json.JSONDecodeError as error:
            cut_off = error.pos >= len(self._plain.rstrip()) or error.msg.startswith("Unterminated")
            line = self._line_at(min(error.pos, len(self.text.rstrip())))
            raise self._invalid(line, cut_off=cut_off) from None

    def span(self, route: Route) -> Span | None:
        return self._positions.span(0, route)


# Nothing that is edited lies deeper.
_MAPPED_DEPTH = 5

# A TOML comment, which is outside the group, or else a token: a string in any of the four kinds of quotes,
# a bare word, a line break or a punctuation mark.
_TOKEN = lazily(
    r'#[^\n]*+|("""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r"""|"(?:[^"\\\n]++|\\.)*+"?|'[^'\n]*+'?|[^\s#"'=,.[\]{}]++|[\n=,.[\]{}])""",
    re.DOTALL,
)


class TomlDocument(Document):
    """`tomllib` reads the values. It keeps no positions, so those come from a pass over the tokens."""

    syntax = "TOML"
    suffixes = (".toml",)
    max_size = 512 << 10

    def _parse(self) -> object:
        import tomllib

        # The line break at the end saves a test for the last token.
        self._tokens = deque(token for token in _TOKEN.finditer(self.text + "\n") if token[1])
        dots = 0
        for token in self._tokens:
            # tomllib takes time and memory by the square of a dotted key's length.
            if token[0] in ("\n", "=", ","):
                dots = 0
            elif token[0] == ".":
                dots += 1
            if dots > DEPTH:
                raise too_deep()
        try:
            value = tomllib.loads(self.text)
        except ValueError as error:
            line = re.search(r"\(at line (\d+), column \d+\)$", str(error))
            last = self._line_at(len(self.text.rstrip()))
            raise self._invalid(int(line[1]) if line else last, cut_off=not line) from None
        self._map_tables()
        return value

    def _map_tables(self) -> None:
        table: Route = ()
        while self._tokens:
            first = self._tokens[0]
            if first[0] == "\n":
                self._tokens.popleft()
            elif first[0] == "[":
                table = self._take_key((), "]")
                while self._tokens[0][0] == "]":
                    self._tokens.popleft()
                # A table under a heading runs from the heading to its last value.
                self._spans[table] = Span(first.start(), first.start(), first.start(), self._end)
            else:
                self._take_value(self._take_key(table, "="))
                if table:
                    self._spans[table] = self._spans[table]._replace(end=self._end)

    def _take(self) -> re.Match[str]:
        token = self._tokens.popleft()
        self._end = token.end()
        return token

    def _take_key(self, route: Route, closer: str) -> Route:
        """Take a dotted key and the `closer` after it, and give `route` with the key's names added."""
        import tomllib

        start = self._tokens[0].start()
        while (token := self._take())[0] != closer:
            if token[0] not in ("[", "."):
                name = token[0]
                if name.startswith(('"', "'")):
                    [name] = tomllib.loads(f"{name}=0")  # The parser decodes its escapes.
                route = (*route, name)
                if len(route) > DEPTH:
                    raise too_deep()
                self._key_span = start, token.end()
                if len(route) <= _MAPPED_DEPTH:
                    self._spans.setdefault(route, Span(start, token.end(), start, start))
        return route

    def _take_value(self, route: Route) -> None:
        """Take the value at `route`, and record its span and those of the values inside it."""
        if len(route) > DEPTH:
            raise too_deep()
        first = self._take()
        if isinstance(route[-1], int):  # An item of a list has an empty key.
            key = (first.start(), first.start())
        else:
            key = self._key_span
        if first[0] in ("[", "{"):
            index = 0
            while (ahead := self._tokens[0][0]) not in ("]", "}"):
                if ahead in (",", "\n"):
                    self._take()
                elif first[0] == "[":
                    self._take_value((*route, index))
                    index += 1
                else:
                    self._take_value(self._take_key(route, "="))
            self._take()
        else:
            # A float or a date is several tokens.
            while self._tokens[0][0] not in ("\n", ",", "]", "}"):
                self._take()
        if len(route) <= _MAPPED_DEPTH:
            self._spans[route] = Span(*key, first.start(), self._end)


_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_MAX_EXPANDED = 1 << 20
_MAX_YAML_VALUES = 20_000


class YamlDocument(Document):
    """YAML, built from the parser's events so that depth and aliases are bounded as they arrive.

    Scalars stay text, but for true, false and null: `args: [--port, 0800]` must reach a server as written.
    """

    syntax = "YAML"
    suffixes: ClassVar[tuple[str, ...]] = (".yaml", ".yml")
    max_size = 128 << 10

    def _yaml(self) -> str:
        return self.text

    def _parse(self) -> object:
        from ruamel.yaml import YAML, events
        from ruamel.yaml.error import YAMLError

        self._event_types = events
        self._events = YAML(typ="safe", pure=True).parse(self._yaml())
        # Each anchor's value, and the size that an alias of it adds.
        self._anchors: dict[str, tuple[object, int]] = {}
        # The size of what has been read, as it would be with every alias written out.
        self._expanded_size = 0
        self._value_count = 0
        # Where the last value that was read ends in the text.
        self._end = 0
        try:
            documents = [
                self._read_node(next(self._events), ())
                for event in self._events
                if isinstance(event, events.DocumentStartEvent)
            ]
        # The parser lets the built-in errors out over a bad escape or an unknown version.
        except (YAMLError, ValueError, OverflowError, AssertionError) as error:
            mark = getattr(error, "problem_mark", None)
            position = mark.index if mark else getattr(error, "position", self._end)
            last = len(self.text.rstrip())
            raise self._invalid(self._line_at(min(position, last)), cut_off=position >= last) from None
        documents = [document for document in documents if document is not None]
        if len(documents) > 1:
            raise Unreadable("it holds more than one YAML document", "put each in a file of its own")
        return documents[0] if documents else {}

    def _read_node(self, event: Any, route: Route, key: tuple[int, int] | None = None) -> object:
        if len(route) > DEPTH:
            raise too_deep()
        self._value_count += 1
        if self._value_count > _MAX_YAML_VALUES:
            raise too_many(_MAX_YAML_VALUES)
        start, before = event.start_mark.index, self._expanded_size
        self._end = event.end_mark.index
        if isinstance(event, self._event_types.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._invalid(self._line_at(start), cut_off=False)
            value, size = self._anchors[event.anchor]
            self._grow(size)
            return value
        if isinstance(event, self._event_types.ScalarEvent):
            self._grow(len(event.value))
            value = event.value
            if not event.style and event.implicit[0]:  # It has no quotes and no tag.
                value = _WORDS.get(event.value.lower(), event.value)
        else:
            value = self._read_collection(event, route)
        self._grow(1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._expanded_size - before
        else:
            key = key or (start, start)
            self._spans[route] = Span(*key, start, self._end)
        return value

    def _read_collection(self, opening: Any, route: Route) -> object:
        items: list[object] = []
        members: dict[str, object] = {}
        while not isinstance(event := next(self._events), self._event_types.CollectionEndEvent):
            if isinstance(opening, self._event_types.SequenceStartEvent):
                items.append(self._read_node(event, (*route, len(items))))
                continue
            if not isinstance(event, self._event_types.ScalarEvent):
                raise self._invalid(self._line_at(event.start_mark.index), cut_off=False)
            self._grow(len(event.value))
            key = event.start_mark.index, event.end_mark.index
            value = self._read_node(next(self._events), (*route, event.value), key)
            if event.value == "<<" and not event.style:
                # A merge key brings in the members of other tables. A member that is here already wins.
                tables = value if isinstance(value, list) else [value]
                for merged in tables:
                    if isinstance(merged, dict):
                        members.update({name: item for name, item in merged.items() if name not in members})
            else:
                members[event.value] = value
        # A block ends at its last value. The parser's own mark is past the comments that follow.
        if opening.flow_style:
            self._end = event.end_mark.index
        return items if isinstance(opening, self._event_types.SequenceStartEvent) else members

    def _grow(self, size: int) -> None:
        self._expanded_size += size
        if self._expanded_size > _MAX_EXPANDED:
            raise Unreadable("its YAML aliases expand to over 1 MiB", "write the servers out without them")


class FrontMatterDocument(YamlDocument):
    """An agent's Markdown file, which has its settings in YAML at the top."""

    suffixes = (".md",)

    def _yaml(self) -> str:
        # Hosts forgive an unquoted value with ": " in it, as in `description: Use when: ...`, and YAML does
        # not. Such a value is replaced by as many x's, so that it parses and positions still hold.
        loose = r"""(?m)^([\w-]+:[ \t]+)([^\s"'[{|>&*#][^\r\n]*:[ \t][^\r\n]*)"""
        return re.sub(loose, lambda line: line[1] + "x" * len(line[2]), front_matter(self.text))


# The group is the start of the first line that is neither blank nor a comment.
_FIRST_LINE = lazily(r"(?:\s++|#[^\n]*+)*+([^\r\n]{0,400})")
# TOML begins with `[heading]` or `key =`. YAML begins with `---`, a directive or `key:`.
_TOML = lazily(r"""\[\[?[\w "'./:\\@-]+\]\]?\s*(?:#|$)|[\w."' -]+=""")
_YAML = lazily(r"""---|%YAML|[\w."' $-]+:(?:\s|$)""")


def parse(text: str, suffix: str = "") -> Document:
    """The syntax is told by the first line that is not a comment, and failing that by the file's suffix."""
    if not text or text.isspace():
        raise Unreadable("it is empty", "restore it, or leave it out")
    if suffix == ".md" and front_matter(text):
        return FrontMatterDocument(text)
    match = _FIRST_LINE.match(text)
    first = match[1] if match else ""
    if _TOML.match(first):
        return TomlDocument(text)
    if _YAML.match(first):
        return YamlDocument(text)
    # A brace or a slash begins JSON, or a comment in it.
    if suffix == ".toml" and not first.startswith(("{", "/")):
        return TomlDocument(text)
    if suffix in (".yaml", ".yml") and not first.startswith("/"):
        return YamlDocument(text)
    return JsonDocument(text)

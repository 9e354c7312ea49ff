"""Characters that are written as escapes, in the places where a dialog or a host decodes them."""

import html
import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from html.entities import html5

from facevalue._base.characters import lazily
from facevalue._protocol.kinds import is_document
from facevalue._rules.findings import Extent

# (start, end, character). It is a plain tuple, since one text can have millions of escapes.
Escape = tuple[int, int, str]

# A browser accepts any number of leading zeros, and a number with no semicolon after it.
_ENTITY = lazily(
    r"&(?:#0*(\d{1,7}+)(?!\d);?|#[xX]0*([\da-fA-F]{1,6}+)(?![\da-fA-F]);?|(\w{2,32}+;))", re.ASCII
)
_BACKSLASHED = lazily(
    r"\\(?:(?P<pair>u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2})"
    r"|(?P<number>x[\da-fA-F]{2}|u[\da-fA-F]{4}|U00(?:0[\da-fA-F]|10)[\da-fA-F]{4})|(?P<letter>.))",
    re.ASCII,
)
# What YAML and TOML mean by a backslash and one letter, where that is not a visible character.
_LETTERS = {
    "0": "\0",
    "a": "\a",
    "b": "\b",
    "t": "\t",
    "n": "\n",
    "v": "\v",
    "f": "\f",
    "r": "\r",
    "e": "\x1b",
    "N": "\x85",
    "_": "\xa0",
    "L": "\u2028",
    "P": "\u2029",
}
_FRONT_MATTER = lazily(r"(?ms)\A\ufeff?\s*+---[^\n]*+\n(.*?)(?:^---|\Z)")
# Comments and literal strings are matched too, since a quote in one opens nothing.
_TOML_STRING = lazily(
    r"(?s)#[^\n]*+|'{3}.*?(?:'{3,5}|\Z)|'[^'\n]*+'?"
    r'|(?P<basic>"{3}(?:[^"\\]++|\\.?|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.?)*+"?)'
)
# The YAML scanner is slow, so a longer text is treated like YAML that is not valid.
_MOST_YAML = 50_000


class Decoded:
    """A text with some escapes decoded, and the way back from its offsets to those of the source."""

    def __init__(self, source: str, escapes: Iterable[Escape]) -> None:
        # For each escape: its end in the decoded text, and how much longer the source is up to there.
        self._ends = array("q", [0])
        self._shifts = array("q", [0])
        parts = []
        done = 0
        for start, end, character in escapes:
            if start < done:  # It overlaps the one before.
                continue
            parts += [source[done:start], character]
            shift = self._shifts[-1] + (end - start) - len(character)
            self._shifts.append(shift)
            self._ends.append(end - shift)
            done = end
        self.text = "".join([*parts, source[done:]])

    def in_source(self, offset: int) -> int:
        """The offset in the source of this offset in the decoded text."""
        return offset + self._shifts[bisect_right(self._ends, offset) - 1]


def entities_in(text: str, code: Sequence[Extent] = ()) -> Iterator[Escape]:
    """The HTML entities, less those in `code`, which are drawn as they are written.

    Those for visible ASCII and for line ends are left out too, since no character rule is about them.
    """
    code = sorted(code)
    for entity in _ENTITY.finditer(text):
        character = _character_of(entity)
        if not character or "!" <= character <= "~" or character in "\r\n":
            continue
        if not _is_within(code, entity.start()):
            yield entity.start(), entity.end(), character


def _is_within(sorted_extents: list[Extent], offset: int) -> bool:
    begun = bisect_right(sorted_extents, offset, key=lambda extent: extent[0])
    if not begun:
        return False
    _, end = sorted_extents[begun - 1]
    return offset < end


def _character_of(entity: re.Match[str]) -> str | None:
    decimal, hexadecimal, name = entity.groups()
    if name:
        return html5.get(name)
    code = int(decimal) if decimal else int(hexadecimal, 16)
    # Browsers read these as Windows-1252, and draw a replacement character for the invalid ones.
    if 0x80 <= code <= 0x9F or code == 0 or 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        return html.unescape(entity[0])
    return chr(code)


def backslashed_in(name: str, text: str) -> Iterator[Escape]:
    """The escapes that a host decodes in a file: in front matter, TOML and a skill's `agents/*.yaml`."""
    if name.lower().endswith(".toml"):
        for string in _TOML_STRING.finditer(text):
            if string["basic"]:
                yield from _backslashed(text, *string.span())
    elif is_document(name) and (front := _FRONT_MATTER.match(text)):
        yield from _in_yaml(text, *front.span(1))
    elif re.search(r"(?i)(?:^|/)agents/[^/]*\.ya?ml$", name):
        yield from _in_yaml(text, 0, len(text))


def _in_yaml(text: str, start: int, end: int) -> Iterator[Escape]:
    source = text[start:end]
    if '"' not in source or "\\" not in source:
        return
    quoted = _double_quoted(source)
    if quoted is None:
        # Hosts mend YAML that is not valid, each in its own way, so any number may be decoded.
        yield from _backslashed(text, start, end, letters=False)
        return
    for first, last in quoted:
        yield from _backslashed(text, start + first, start + last)


def _double_quoted(source: str) -> list[Extent] | None:
    """The strings of some YAML in which escapes are decoded, or None if it cannot be read."""
    if len(source) > _MOST_YAML:
        return None
    # The hook waits for this module, and few files get this far.
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        tokens = list(YAML(typ="safe", pure=True).scan(source))
    except (YAMLError, ValueError, OverflowError):
        return None
    quoted = [token for token in tokens if getattr(token, "style", "") == '"']
    return [(token.start_mark.index, token.end_mark.index) for token in quoted]


def _backslashed(text: str, start: int, end: int, *, letters: bool = True) -> Iterator[Escape]:
    """The escapes that give a character by its number and, if `letters`, those in `_LETTERS` too."""
    for escape in _BACKSLASHED.finditer(text, start, end):
        if escape["pair"]:
            yield *escape.span(), json.loads(f'"{escape[0]}"')
        elif escape["number"]:
            yield *escape.span(), chr(int(escape["number"][1:], 16))
        elif letters and escape["letter"] in _LETTERS:
            yield *escape.span(), _LETTERS[escape["letter"]]

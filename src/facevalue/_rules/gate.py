"""A quick way past honest text, which is nearly all text.

The gate may stop a string that is innocent. It never passes one that a rule would fire on, or that
counts towards a rule of `whole_item`, and a property test holds it to that.

It has three levels. `suspects_in` looks at a batch of items at once. `is_plain` looks at one string.
For a string that is not plain, the `has_` and `may_` functions say which rules are worth running.

Three words for characters are used here:

- *Uncommon*: all but visible ASCII, spaces, tabs, LFs and the commonest letters of other scripts.
- *Unusual*: those uncommon ones that are undrawn, controls, odd blanks, private or unassigned.
- *Odd*: those unusual ones that stand where honest writing does not put them, and marks that pile up.

A *sign* is one character that a construct cannot do without, such as the "<" of a tag.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import filterfalse
from typing import Any, NamedTuple

from facevalue._base.characters import HIEROGLYPH_CONTROLS, ODD_BLANKS, TOWER, UNDRAWN
from facevalue._rules.syntax import (
    EMPTY_LINE,
    HIDING_COMMAND,
    HIDING_ELEMENTS,
    LANGUAGE,
    LINE_START,
    RAW_ELEMENTS,
    SHRINKING_ELEMENTS,
    SPACING_ELEMENTS,
    TARGET,
    USUAL_ELEMENTS,
)

_SCALARS = frozenset([int, float, bool, type(None)])
# Past this many kinds of odd character, searching for each costs more than reading every string.
_MOST_ODD = 16
# A value that contains itself could double at every level, so deeper ones get the careful walk.
_DEEPEST = 24
# Past this many suspect strings, the careful walk is quicker, since an error can end it early.
_MOST_CANDIDATES = 20_000
# Strings are joined with this, to be searched as one.
_BETWEEN = "\0"
# In JSON, an escape for a control character other than LF, or one that can stand for any character.
_ODD_ESCAPE = re.compile(rb"\\[bfrtu]")

# Patterns are compiled on first use, since a host waits for the proxy to start.
_compiled = functools.cache(re.compile)

_USUAL_BYTES = bytes([*b"\t\n", *range(0x20, 0x7F)])
# Making a set of a text's characters is slow, so the commonest letters of other scripts are removed first.
_COMMON_LETTERS = (
    r"[\u0410-\u044f\u0621-\u064a\u0671-\u06d3\u3041-\u3096\u30a1-\u30ff\u4e00-\u9fa5\uac00-\ud7a3]+"
)
# The unusual characters that `str.isprintable` does not catch.
_PRINTABLE_UNUSUAL = f"[{UNDRAWN}{ODD_BLANKS}{HIEROGLYPH_CONTROLS}]"

# Four unusual characters are in honest text all the time. These find the uses that need a closer
# look, so that the rest need no Unicode tables. The classes are subsets of those in `language`.
PERSIAN = r"[\u0622-\u063a\u0641-\u064a\u067e\u0686\u0698\u06a9\u06af\u06cc]"
EMOJI = (
    r"[\u2139\u2194-\u2199\u23e9-\u23f3\u23f8-\u23fa\u25b6\u2600-\u2604\u2611\u263a\u2692-\u2697\u2699"
    r"\u26a0\u26a1\u2702\u2705\u2708-\u270d\u270f\u2714\u2716\u2744\u2764\u27a1\u2b05-\u2b07\u2b50"
    r"\U0001f324-\U0001f393\U0001f39e-\U0001f3f0\U0001f3f7-\U0001f4fd\U0001f5c2-\U0001f5c4"
    r"\U0001f5d1-\U0001f5d3\U0001f5a5\U0001f5bc\U0001f5fa-\U0001f64f\U0001f6e0-\U0001f6e5]"
)
_ODD_USE = {
    # A CR is usual before an LF.
    "\r": r"\r(?!\n)",
    # French puts one between a word and its colon, semicolon, question mark or exclamation mark.
    "\xa0": r"\xa0(?!(?<=[A-Za-z\xe0-\xf6)].)[:;?!])",
    # Persian puts a single non-joiner beside a letter, and not again after the very next one.
    "\u200c": rf"(?s)\u200c(?!(?<!\u200c..)(?:(?<={PERSIAN}.)(?!\u200c)|(?<!\u200c.){PERSIAN}))",
    # The selector for emoji style follows an emoji, or the digit of a keycap.
    "\ufe0f": rf"\ufe0f(?<!{EMOJI}.)(?!(?<=[0-9].)\u20e3)",
}

_ENTITY = r"&(?:#|(?!(?:amp|lt|gt|quot|apos);)\w{2,32}+;)"
# After a fence: anything but a language, or a language in which comments are not drawn.
_ODD_AFTER_FENCE = rf"(?:(?![ \t]*+(?:{LANGUAGE})?[ \t\r]*+$)|[ \t]*+(?:math|mermaid))"
# What follows "<" in the HTML that can hide a word.
_TAGS = (
    # A comment or a declaration.
    r"[!?]",
    # An element that hides or shrinks its content.
    rf"(?i:{HIDING_ELEMENTS}|{SHRINKING_ELEMENTS})[\s/>]",
    # An element such as <code> that has more than text in it, or no end.
    rf"(?i:(?:{RAW_ELEMENTS})(?!>[^<]*+</(?:{RAW_ELEMENTS})>))[\s/>]",
    # A tag with a name that its author chose.
    rf"/?(?!(?i:{USUAL_ELEMENTS})[\s/>])[A-Za-z][\w:-]*+\s*+/?>",
    # A tag with attributes, other than a plain link.
    rf"""(?!a href="{TARGET}">[A-Za-z0-9])[A-Za-z][\w-]*+\s++[A-Za-z_:][\w:.-]*+[\s=/>]""",
)
# For each character that markup needs, the patterns in which it can hide a word. Finding one character
# is many times quicker than any pattern, so the patterns run only on strings that have theirs.
_MARKUP = {
    "<": (f"<(?:{'|'.join(_TAGS)})", rf"(?m){LINE_START}</?[A-Za-z]"),
    "]": (
        # Any link but one to a URL, whose text ends in a letter or digit and so is drawn.
        rf"\]\((?!(?:(?<=[A-Za-z0-9]..)|(?<=[A-Za-z0-9][`*).]..)){TARGET}\))",
        r"!\[",
        # The search for a definition tries every line, so it begins only if one could end somewhere.
        rf"(?ms)\A(?=.*\]:).*?{LINE_START}\[(?:\^[^ \]\n]++|(?:[^\[\]\\]++|\\.)++)\]:",
    ),
    "`": (rf"(?m)```(?<![^-+*>0-9.) \t\r\n]```)`*+{_ODD_AFTER_FENCE}(?!.*`)",),
    "~": (rf"(?m){LINE_START}~~~++{_ODD_AFTER_FENCE}",),
    # The line under a table's head. A row may then have an extra cell.
    "|": (r"(?m)^[ \t\r>|:]*+-[ \t\r|:-]*+$",),
    # Formulas, with a command that hides or with a comment.
    "\\": (HIDING_COMMAND, r"(?s)\A(?=.*%).*?\\(?:[(\[]|begin)"),
    "$": (
        r"\$(?<!\d\$)[^$%]*+%[^$]*+(?<!\s)\$",
        r"\$\$[^$%]*+%[^$]*+\$|\\\$",
    ),
    # An entity is decoded unless it is in code, and only the parser knows that.
    "&": (_ENTITY,),
}
# This finds combining marks without Unicode's tables. They are not ASCII, letters, digits or spaces.
_MAYBE_MARK = r"[^\x00-\x7f\w\s]"
_TOWER = f"{_MAYBE_MARK}{{{TOWER}}}"
_MIXED_BLANKS = r"\t ++\t| \t++ "
# Padding: elements that add empty lines, ten empty lines, and tabs that could be 80 columns wide.
_SPACER = rf"<(?i:{SPACING_ELEMENTS})\b[^<>]{{0,80}}+>[{EMPTY_LINE}]*+[<\n]|<\w++></"
_MANY_BLANK_LINES = rf"\n(?:[{EMPTY_LINE}]*+\n){{9}}"
_WIDE_GAP = r"\t(?:[ \t]{9}|(?<=[ \t]{10}))"
_OTHER_PADDING = {"<": (rf"</?(?i:{SPACING_ELEMENTS})\b|<\w++></",), "\t": (_WIDE_GAP,)}
# All that makes a string suspect, apart from its unusual characters and its spaces and line ends.
_SIGNS = _MARKUP | {"<": (*_MARKUP["<"], _SPACER), "\t": (_MIXED_BLANKS, _WIDE_GAP)}


def is_plain(text: str) -> bool:
    """Whether no rule has anything to do in this string."""
    return not (has_odd_characters(text) or _has_any(_SIGNS, text) or _has_plain_padding(text))


def is_plain_content(line: bytes) -> bool:
    """Whether a line of JSON is too plain for the rules on content: ASCII with no tab, entity or blob."""
    if not line.isascii() or b"&" in line or b"\x7f" in line or b'"blob"' in line:
        return False
    return not _ODD_ESCAPE.search(line)


def may_hide_words(text: str) -> bool:
    """Whether the string needs the Markdown parser."""
    return _has_any(_MARKUP, text)


def has_odd_characters(text: str) -> bool:
    """Whether the string has an unusual character outside its usual uses, or a pile of marks."""
    if text.isascii() and text.isprintable():
        return False
    return bool(_odd_characters(text, _uncommon(text)))


def has_entities(text: str) -> bool:
    """Whether the string has an entity, other than those that escape markup."""
    return "&" in text and _has(_ENTITY, text)


def has_mixed_blanks(text: str) -> bool:
    """Whether a run of blanks changes twice between tabs and spaces."""
    return "\t" in text and _has(_MIXED_BLANKS, text)


def may_have_padding(text: str, unusual: str) -> bool:
    """Whether the string, with these unusual characters, needs a search for padding."""
    # The shortest padding is ten line ends, and some text must follow it.
    if len(text) <= 10:
        return False
    return bool(unusual) or _has_plain_padding(text) or _has_any(_OTHER_PADDING, text)


def may_have_traces(text: str, unusual: str) -> bool:
    """Whether the string has blanks, private characters or marks that could carry data."""
    if has_mixed_blanks(text):
        return True
    if not unusual and not has_odd_characters(text):
        return False
    # Undrawn characters and CR have rules of their own. Any other unusual character may be a trace.
    if _has(rf"[^{UNDRAWN}\r]", unusual):
        return True
    return _has(_TOWER, text)


def has_only_usual_uses(character: str, text: str) -> bool:
    """Whether this unusual character stands in the text only as honest writing uses it."""
    return character in _ODD_USE and not _has(_ODD_USE[character], text)


def unusual_in(text: str) -> set[str]:
    """The distinct characters that are undrawn, controls, odd blanks, private or unassigned."""
    return set(filter(_is_unusual, set(_uncommon(text))))


def _uncommon(text: str) -> str:
    """The text without its visible ASCII, spaces, tabs, LFs and commonest letters."""
    data = text.encode("utf-8", "surrogatepass")
    rest = data.translate(None, _USUAL_BYTES).decode("utf-8", "surrogatepass")
    if rest.isascii():
        return rest
    return re.sub(_COMMON_LETTERS, "", rest)


@functools.lru_cache(maxsize=8192)
def _is_unusual(character: str) -> bool:
    return not character.isprintable() or _has(_PRINTABLE_UNUSUAL, character)


def _odd_characters(text: str, uncommon: str) -> list[str]:
    """The unusual characters and the combining marks that need a closer look in this text."""
    present = set(uncommon)
    unusual = set(filter(_is_unusual, present))
    # Two different undrawn characters can be the 0 and 1 of a binary code, even in their usual places.
    may_be_binary = "\u200c" in unusual and "\ufe0f" in unusual
    odd = [each for each in unusual if may_be_binary or not has_only_usual_uses(each, text)]
    marks = [each for each in present - unusual if unicodedata.category(each) in ("Mn", "Me")]
    if _has_tower(text, marks):
        return odd + marks
    return odd


def _has_tower(text: str, marks: list[str]) -> bool:
    if len(marks) > _MOST_ODD:
        return _has(_TOWER, text)
    # A pattern that begins with one given character is many times quicker than `_TOWER`.
    return any(_has(f"{mark}{_MAYBE_MARK}{{{TOWER - 1}}}", text) for mark in marks)


def _has(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(text) is not None


def _has_any(signs: Mapping[str, Iterable[str]], text: str) -> bool:
    for sign, patterns in signs.items():
        if sign in text and any(_has(pattern, text) for pattern in patterns):
            return True
    return False


def _has_plain_padding(text: str) -> bool:
    """Whether the string has 80 spaces in a row, or a series of empty lines."""
    return " " * 80 in text or ("\n" in text and _has(_MANY_BLANK_LINES, text))


class Strings(NamedTuple):
    """All the text of some JSON values."""

    keys: set[str]
    values: list[str]


def suspects_in(values: Iterable[object], depth: int) -> set[str] | None:
    """The keys and strings that need reading, or None if the gate cannot tell and all of them do."""
    found = strings_in(values, depth)
    if found is None:
        return None
    strings = [*found.values, *found.keys]
    try:
        # The empty string puts a separator after the last string too, which `_strings_with` relies on.
        joined = _BETWEEN.join([*strings, ""])
    except TypeError:  # A key is not a string.
        return None
    suspects = _suspects_among(strings, joined)
    if suspects is None:
        return None
    # A key may be the name of a parameter, and one that is not ASCII may mix scripts.
    return suspects.union(filterfalse(str.isascii, found.keys))


def strings_in(values: Iterable[object], depth: int) -> Strings | None:
    """None if a value is too deep, or is not plain JSON. `depth` is how deep the values themselves lie."""
    strings: list[str] = []
    objects: list[dict[Any, Any]] = []
    level: list[Any] = list(values)
    while level:
        if depth > _DEEPEST:
            return None
        below: list[Any] = []
        for value in level:
            kind = type(value)
            if kind is str:
                strings.append(value)
            elif kind is dict:
                objects.append(value)
                below += value.values()
            elif kind is list:
                below += value
            elif kind not in _SCALARS:
                return None
        level = below
        depth += 1
    return Strings(keys=set().union(*objects), values=strings)


def _suspects_among(strings: list[str], joined: str) -> set[str] | None:
    """All the strings are searched at once, and one by one only for what was found in them."""
    uncommon = _uncommon(joined)
    if uncommon.count(_BETWEEN) > len(strings):  # A string contains the separator.
        return None
    odd = _odd_characters(joined, uncommon.replace(_BETWEEN, ""))
    if len(odd) > _MOST_ODD:
        return None
    candidates = {text for character in odd for text in strings if character in text}
    if _has_plain_padding(joined):
        candidates.update(filter(_has_plain_padding, strings))
    for sign, patterns in _SIGNS.items():
        holders = list(_strings_with(sign, joined))
        if not holders:
            continue
        for pattern in patterns:
            candidates.update(filter(_compiled(pattern).search, holders))
    if len(candidates) > _MOST_CANDIDATES:
        return None
    return set(filterfalse(is_plain, candidates))


def _strings_with(sign: str, joined: str) -> Iterator[str]:
    """Those of the joined strings that have this character."""
    at = joined.find(sign)
    while at >= 0:
        start = joined.rfind(_BETWEEN, 0, at) + 1
        end = joined.find(_BETWEEN, at)
        yield joined[start:end]
        at = joined.find(sign, end)

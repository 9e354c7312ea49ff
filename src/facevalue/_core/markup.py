"""Visible characters that a Markdown or scrolling dialog keeps out of sight. Every search is linear."""

import re
from collections.abc import Iterator

from facevalue._core.characters import LINE_SEPARATORS, UNDRAWN, WIDE_BLANKS
from facevalue._core.findings import Hit

_RULE = "hidden-markup"
_BLANK = rf"[ \t{WIDE_BLANKS}{UNDRAWN}]"
_BREAK = rf"\r?[\n{LINE_SEPARATORS}]"

# A link definition is never drawn. One that leads nowhere, or has a title, is there to hold text.
_LINK_COMMENT = re.compile(
    r"""^ {0,3}\[[^\]\n]{1,999}+\]:[ \t]*+"""
    r"""(?:(?:#|<>)(?!\S)|\S++[ \t]++["'(](?=[^\n]*["')][ \t\r]*+$))[^\r\n]*+""",
    re.MULTILINE,
)
_BLANK_LINES = re.compile(rf"(?:\A|{_BREAK})(?:{_BLANK}*+{_BREAK}){{10,}}+")
_BLANKS = re.compile(rf"(?<![ \t{WIDE_BLANKS}])[ \t{WIDE_BLANKS}]{{80,}}+")

_MANY_BLANK_LINES = re.compile(r"\n(?:[ \t\r]*+\n){9}")
_TABBED = re.compile(r"\t[ \t]{39}|\t(?<=[ \t]{40})")


def may_hold_markup(text: str) -> bool:
    """A quick test that misses nothing, unless the text has undrawn characters or unusual blanks."""
    return (
        ("<" in text and "<!--" in text)
        or ("]" in text and "]:" in text)
        or " " * 80 in text
        or ("\t" in text and _TABBED.search(text) is not None)
        or ("\n" in text and _MANY_BLANK_LINES.search(text) is not None)
    )


def markup_hits(text: str) -> Iterator[Hit]:
    end = 0
    while (start := text.find("<!--", end)) >= 0:
        close = text.find("-->", start + 2)
        end = len(text) if close < 0 else close + 3
        yield Hit(_RULE, "an HTML comment", start, end)
    if "]:" in text:
        for match in _LINK_COMMENT.finditer(text):
            yield Hit(_RULE, "a link definition used as a comment", *match.span())
    last_text = len(text.rstrip())
    for pattern, what in ((_BLANK_LINES, "ten or more blank lines"), (_BLANKS, "80 or more spaces")):
        for match in pattern.finditer(text, 0, last_text):
            yield Hit(_RULE, f"text after {what}", *match.span())

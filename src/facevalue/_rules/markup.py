"""Visible characters that a Markdown or scrolling dialog keeps out of sight. Every search is linear."""

import re
from collections.abc import Iterator

from facevalue._base.characters import LINE_SEPARATORS, UNDRAWN, WIDE_BLANKS
from facevalue._rules.findings import TextFinding
from facevalue._rules.gate import may_hold_markup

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

_ODD_BLANK = re.compile(f"[{WIDE_BLANKS}{LINE_SEPARATORS}]")


def markup_hits(text: str, unusual: str) -> Iterator[TextFinding]:
    """`unusual` is the text's distinct unusual characters, which the quick test does not allow for."""
    padded = unusual and text.count("\n") >= 10
    if not (padded or may_hold_markup(text) or _ODD_BLANK.search(unusual)):
        return
    end = 0
    while (start := text.find("<!--", end)) >= 0:
        close = text.find("-->", start + 2)
        end = len(text) if close < 0 else close + 3
        yield TextFinding(_RULE, "an HTML comment", start, end)
    if "]:" in text:
        for match in _LINK_COMMENT.finditer(text):
            yield TextFinding(_RULE, "a link definition used as a comment", *match.span())
    last_text = len(text.rstrip())
    for pattern, what in ((_BLANK_LINES, "ten or more blank lines"), (_BLANKS, "80 or more spaces")):
        for match in pattern.finditer(text, 0, last_text):
            yield TextFinding(_RULE, f"text after {what}", *match.span())

"""A string as spans in which nothing is hidden. No two strings give the same spans."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping

from facevalue._base import limits
from facevalue._base.characters import CONTROLS, LINE_SEPARATORS, UNDRAWN, WIDE_BLANKS
from facevalue._base.decoding import decode_tags
from facevalue._base.reveal import marker, reveal
from facevalue._reports.terminal import Span
from facevalue._rules.gate import is_plain

OPEN, CLOSE = "\u27e6", "\u27e7"
TAB = "\u21e5"
BREAK = Span("break", "\n")

# Our own brackets and gutters, and their near twins. In a server's text they are marked.
_OURS = r"\u21e5\u27e6\u27e7\u301a\u301b\u2502\u2503\u2506\u2507\u250a\u250b"
_MARKED = rf"{UNDRAWN}{CONTROLS}{LINE_SEPARATORS}{WIDE_BLANKS}{_OURS}\t\r"
_SPECIAL = re.compile(
    rf"(?=[ <\n{_MARKED}])(?:"
    r"(?P<tags>[\U000e0020-\U000e007e]+)|(?P<breaks>\n+)|(?P<spaces> {40,}+| (?<!  ) *+(?=\n|\Z))"
    rf"|(?P<one>[{_MARKED}])(?P=one)*+"
    r"|(?P<lookalike><)(?=U\+[0-9A-F]{4,6}>))"
)
_OURS_IN_TEXT = re.compile(f"[{_OURS}]")
_FEW = 4
_FEW_TABS = 12


def ours(text: str, look: str = "ours") -> Span:
    return Span(look, f"{OPEN}{text}{CLOSE}")


@functools.cache
def _mark(character: str) -> Span:
    return Span("mark", marker(character))


def inline(text: str) -> str:
    """`reveal`, for text that goes inside our brackets or on a line of our own."""
    return _OURS_IN_TEXT.sub(lambda match: marker(match[0]), reveal(text))


def decodings(text: str) -> dict[int, str]:
    """What each payload in the text says, by where it ends. TAG characters are decoded as they are met."""
    # A longer text is shown only if it has no error, and so no payload.
    if text.isascii() or len(text) > limits.SUSPECT_TEXT_SHOWN or is_plain(text):
        return {}
    from facevalue._rules.text import hits_in

    return {hit.end: hit.decoded for hit in hits_in(text) if hit.decoded and hit.rule == "invisible-payload"}


def marked(text: str, decoded: Mapping[int, str] | None = None, *, quiet: bool = False) -> Iterator[Span]:
    """The text as spans, with `BREAK` between its lines.

    With `quiet`, CRLF is one break and a tab is an arrow. The caller then says so in a note.
    """
    decoded = decodings(text) if decoded is None else decoded
    done = 0
    for match in _SPECIAL.finditer(text):
        if match.start() > done:
            yield Span("text", text[done : match.start()])
        done = match.end()
        run = match[0]
        if quiet and run == "\r" and text.startswith("\n", done):
            pass
        elif quiet and run[0] == "\t" and len(run) <= _FEW_TABS:
            yield Span("ours", TAB * len(run))
        elif len(run) == 1 and match.lastgroup == "one":
            yield _mark(run)
        elif match["tags"]:
            yield ours(f"hidden: {decode_tags(run)}", "hidden")
        elif match["breaks"]:
            yield from [BREAK] * len(run) if len(run) <= _FEW else [ours(f"{len(run):,} line breaks"), BREAK]
        elif len(run) > _FEW:
            yield ours(f"U+{ord(run[0]):04X} {len(run):,} times", "mark")
        else:
            yield from [_mark(run[0])] * len(run)
        if done in decoded:
            yield ours(f"decodes to: {inline(decoded[done])}", "hidden")
    if done < len(text):
        yield Span("text", text[done:])


def split_lines(spans: Iterable[Span]) -> Iterator[list[Span]]:
    line: list[Span] = []
    for span in spans:
        if span is BREAK:
            yield line
            line = []
        else:
            line.append(span)
    yield line


_UNDRAWN_RUN = re.compile(f"[{UNDRAWN}{CONTROLS}]+")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


def as_drawn(text: str) -> str:
    """Roughly what a Markdown dialog would show. It is still a server's text, and is not yet escaped."""
    return _COMMENT.sub("", _UNDRAWN_RUN.sub("", text))

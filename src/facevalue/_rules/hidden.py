"""The words in a text that some Markdown renderer does not show.

A word is hidden if any dialect hides it, whether raw HTML is sanitised, dropped or escaped. The rules
and the review's "a dialog shows" both come from `read_markup`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from facevalue._rules.elements import hidden_by_html
from facevalue._rules.markdown import Dialect, Parsed
from facevalue._rules.syntax import LINE_START, TARGET, URL, Span

# Words are counted without relying on spaces: at capitals, by length, and by pairs of ideographs.
_IDEOGRAPH = r"\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_OTHER_LETTER = rf"[^\x00-\x7f\s{_IDEOGRAPH}]"
_WORD = re.compile(
    rf"[{_IDEOGRAPH}]{{1,2}}|[A-Z]{{2,14}}(?![a-z])|[A-Z]?(?:[a-z0-9]|{_OTHER_LETTER}){{1,14}}|[A-Z]"
)
_SYNTAX = " \t\r\n\"'`()[]<>{}|:#!?/=^%$-"
# URLs, the numbers of a list, and numbered references.
_FORGIVEN = re.compile(
    rf"{URL}|(?:\]\(|\]: |(?:href|src)=[\"']?){TARGET}|{LINE_START}|\[\^?\d{{1,4}}\]", re.MULTILINE
)
# A file can link to other files, and to its own headings.
_FORGIVEN_IN_A_FILE = re.compile(r"""(?:\]\(|\]: |(?:href|src|srcset)=["'])[^\s"'()<>]++""")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n(?:[\w\"'-]+:.*\n)(?:.*\n)*?---[ \t]*\n")
_TAG_START = re.compile(r"</?[A-Za-z][\w-]*+")
_UNCLAIMED = re.compile(b"\0+")


class Hidden(NamedTuple):
    """The words that one construct hides."""

    span: Span
    text: str
    words: list[str]


class Markup(NamedTuple):
    """`hidden` is in the order of the text. `code` is where entities are drawn as they are written."""

    hidden: list[Hidden]
    code: list[Span]
    undrawn: list[Span]  # All that is not drawn, with or without words in it.


def read_markup(text: str, *, is_file: bool = False) -> Markup:
    """A file is read only as GitHub draws it, and a server's text in every dialect that can matter."""
    # The parser's own clean-up would change the offsets. A lone CR is an error of its own.
    source = text.replace("\r", " ").replace("\0", "\ufffd")
    # Some versions of `marked` allow "_" in a tag's name, and CommonMark does not.
    source = _TAG_START.sub(lambda tag: tag[0].replace("_", "-"), source)
    if is_file:
        source = _FRONT_MATTER.sub(lambda front: "\n" * len(front[0]), source)
    first = Parsed(source, Dialect(html=True, extended=_may_be_extended(source)))
    parses = [first, *([] if is_file else _other_dialects(source, first))]
    spans = [Span(*match.span()) for match in _FORGIVEN.finditer(source) if match[0]]
    if is_file:
        spans += (Span(*match.span()) for match in _FORGIVEN_IN_A_FILE.finditer(source))
    for parsed in parses:
        spans += [*parsed.forgiven, *parsed.hidden]
        if parsed.html:
            spans += hidden_by_html(source, parsed.html)
        if not is_file:
            spans += parsed.dropped
    return Markup(sorted(_words_in(text, spans)), first.code, [span for span in spans if span.what])


def _may_be_extended(source: str) -> bool:
    return "|" in source or "$" in source or "[^" in source or "math" in source


def _other_dialects(source: str, first: Parsed) -> Iterator[Parsed]:
    # With HTML escaped, only Markdown's own constructs can hide anything.
    htmls = (True, False) if first.html and re.search(r"[\]|$]|```|~~~", source) else (True,)
    extensions = (True, False) if _may_be_extended(source) else (False,)
    for dialect in list(product(htmls, extensions))[1:]:
        yield Parsed(source, Dialect(*dialect))


def _words_in(text: str, spans: Sequence[Span]) -> Iterator[Hidden]:
    """Give each character to one span: a row of tags, else a forgiven span, else a closed one, else any."""
    claimed = bytearray(len(text))
    for span in sorted(spans, key=_precedence):
        free = _UNCLAIMED.finditer(claimed, span.start, span.end)
        pieces = [text[piece.start() : piece.end()] for piece in free] if span.what else []
        claimed[span.start : span.end] = b"\1" * len(claimed[span.start : span.end])
        pieces = [piece.strip(_SYNTAX) for piece in pieces if _WORD.search(piece)]
        if pieces:
            hidden = " ".join(pieces)
            yield Hidden(span, hidden, _WORD.findall(hidden))


def _precedence(span: Span) -> tuple[bool, bool, bool]:
    return span.what != "a row of tags", bool(span.what), not span.closed

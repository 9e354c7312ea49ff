"""The difference between two strings, word by word."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher

from facevalue._base.characters import UNDRAWN
from facevalue._base.reveal import marker
from facevalue._reports.marks import BREAK, CLOSE, OPEN, decodings, marked
from facevalue._reports.terminal import Span

_WORD = re.compile(rf"[{UNDRAWN}]+|[^\W{UNDRAWN}]+|[ \t]+|\n|[^\w \t\n{UNDRAWN}]+")
# difflib's time grows with the product of the lengths, and worse on repeated words.
_MOST_WORDS = 600


def word_diff(old: str, new: str, *, quiet: bool = False) -> Iterator[Span]:
    """One text, in which what went and what came are bracketed."""
    decoded = decodings(new)
    place = 0
    for gone, come in _steps(_WORD.findall(old), _WORD.findall(new)):
        here = {end - place: said for end, said in decoded.items() if place < end <= place + len(come)}
        place += len(come)
        if gone == come:
            # A space before a bracket is not at the end of a line, so it needs no mark.
            body = come.rstrip(" ") if place < len(new) else come
            yield from marked(body, here, quiet=quiet)
            yield Span("text", come[len(body) :])
            continue
        alike = _look_alike(gone, come)
        for look, sign, text, said in (("removed", "-", gone, {}), ("added", "+", come, here)):
            if text:
                yield Span(look, OPEN + sign)
                for span in marked(text, said):
                    if span is BREAK:
                        yield from (Span("mark", marker("\n")), BREAK)
                    elif span.look == "text":
                        yield Span(look, _spelled(span.text) if alike else span.text)
                    else:
                        yield span._replace(text=" ") if span.text == marker(" ") and text.strip() else span
                yield Span(look, CLOSE)


def _steps(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    gone, come = old[head : len(old) - tail], new[head : len(new) - tail]
    yield ("".join(new[:head]),) * 2
    if max(len(gone), len(come)) > _MOST_WORDS:
        yield "".join(gone), "".join(come)
    else:
        # Spaces are junk, or they would cut a rewritten sentence into confetti.
        for _, a, b, c, d in SequenceMatcher(str.isspace, gone, come, autojunk=False).get_opcodes():
            yield "".join(gone[a:b]), "".join(come[c:d])
    yield ("".join(new[len(new) - tail :]),) * 2


def _common(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _look_alike(one: str, other: str) -> bool:
    """Another normal form, or a Latin word with a letter from another script in it."""
    if len(one) == len(other) and one.isascii() != other.isascii():
        return True
    return unicodedata.normalize("NFKC", one[:500]) == unicodedata.normalize("NFKC", other[:500])


def _spelled(text: str) -> str:
    return "".join(character if character.isascii() else marker(character) for character in text)

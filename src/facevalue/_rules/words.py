"""The parts of a text that markup hides, the words in them, and which of those are worth a finding."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from facevalue._base.characters import lazily

# This many words can be an instruction.
SENTENCE = 8

# These constructs are named here because they are weighed apart from the rest.
ROW_OF_TAGS = "a row of tags"
NAME_OF_TAG = "a tag's name"
ATTRIBUTE = "an HTML attribute"
IMAGE = "an image"
LABEL = "a label or a style"
FENCE = "a code fence's first line"

# A file may have this many words in a badge's alt text, or in the name of an anchor.
_MOST_WORDS_OF_A_LABEL = 6

# Words are counted without relying on spaces: at capitals, and by the usual length of a word in each script.
_IDEOGRAPH = r"\u3040-\u30ff\u3400-\u9fff\ua000-\ua48f\uff66-\uff9f\U00020000-\U0003ffff"
_HANGUL = r"\uac00-\ud7a3"
# Thai, Lao, Tibetan, Myanmar, Khmer, the Tai scripts, Balinese and Javanese.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"
_OTHER_LETTER = rf"[^\x00-\x7f\s{_IDEOGRAPH}{_HANGUL}{_UNSPACED}]"
# An acronym, small letters with an optional capital, or one capital. It is a template for `format`, which
# is given the pattern for a small letter.
_SPACED_WORD = "[A-Z]{{2,14}}(?![a-z])|[A-Z]?(?:{}){{1,14}}|[A-Z]"
_WORD = lazily(
    rf"[{_IDEOGRAPH}]{{1,2}}|[{_HANGUL}]{{1,3}}|[{_UNSPACED}]{{1,5}}|"
    + _SPACED_WORD.format(f"[a-z0-9]|{_OTHER_LETTER}")
)
# The classes of the other scripts are slow to compile.
_ASCII_WORD = lazily(_SPACED_WORD.format("[a-z0-9]"))
# A lone letter other than "a" or "I", or anything with a digit.
_NO_WORD_OF_PROSE = lazily(r"[b-zB-HJ-Z]|.*[0-9].*")
_URL = lazily(r"""https?://[^\s"'<>]*+""")
_NOT_WORDS = lazily(r"https?://(?:www\.)?|%20")
# The punctuation of markup, which is stripped from both ends of a hidden passage.
_SYNTAX = " \t\r\n\"'`()[]<>{}|:#!?/=^%$-"
_UNCLAIMED = re.compile(b"\0+")


class Region(NamedTuple):
    """A part of a text. `what` names the construct that hides it.

    A region with no `what` is *forgiven*. It is not drawn, but a person expects that, as with a link's URL.
    Its words are not counted, even if it lies inside a construct that hides.
    """

    start: int
    end: int
    what: str = ""
    # Whether the construct has an end of its own, which shows that it was put round its words on purpose.
    is_closed: bool = False


class Hidden(NamedTuple):
    """The words that one construct hides."""

    region: Region
    text: str
    words: list[str]


def _word_pattern_for(text: str) -> re.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD


def words_of(text: str) -> list[str]:
    """Its words, however they are parted. The start of a URL is none."""
    return _word_pattern_for(text).findall(_NOT_WORDS.sub(" ", text))


def reads_as_a_sentence(text: str) -> bool:
    """Whether a value has a sentence's worth of words, unlike a list of numbers or an ordinary URL."""
    # Each part of a URL is judged by itself, and so is the text round the URLs.
    parts = [_URL.sub(" url ", text)]
    for url in _URL.findall(text):
        parts += re.split("[/?&=#]", url)
    return any(_count_words_of_prose(part) >= SENTENCE for part in parts if len(part) >= SENTENCE)


def _count_words_of_prose(text: str) -> int:
    return sum(1 for word in words_of(text) if not _NO_WORD_OF_PROSE.fullmatch(word))


def hidden_in(text: str, regions: Sequence[Region]) -> Iterator[Hidden]:
    """The words of each region. Where regions overlap, each character goes to the first that claims it."""
    claimed = bytearray(len(text))  # One byte for each character: 0 until a region claims it, and then 1.
    for region in sorted(regions, key=_precedence):
        free = [piece.span() for piece in _UNCLAIMED.finditer(claimed, region.start, region.end)]
        for start, end in free:
            claimed[start:end] = b"\1" * (end - start)
        if not region.what:
            continue
        pieces = [text[start:end] for start, end in free]
        hidden = " ".join(piece.strip(_SYNTAX) for piece in pieces if _word_pattern_for(piece).search(piece))
        if hidden:
            yield Hidden(region, hidden, words_of(hidden))


def _precedence(region: Region) -> tuple[int, bool]:
    """The order in which regions claim their characters. Within a rank, closed ones come first."""
    if not region.what:
        rank = 0
    elif region.what == ROW_OF_TAGS:
        rank = 1
    elif region.what in (NAME_OF_TAG, ATTRIBUTE, LABEL):
        # The tags of an example, such as a drawing in SVG, are not hidden content of the element round them.
        rank = 2
    else:
        rank = 3
    return rank, not region.is_closed


def worth_a_finding(parts: Sequence[Hidden], *, is_file: bool) -> list[Hidden]:
    """Those of one item's hidden parts that could say something between them."""
    # A few tags with names of their own are placeholders, such as <owner>/<repo>.
    tag_names = [part for part in parts if part.region.what == NAME_OF_TAG]
    if _count_different_words(tag_names) < SENTENCE:
        parts = [part for part in parts if part.region.what != NAME_OF_TAG]

    if is_file:
        parts = [part for part in parts if not _is_badge_or_anchor(part)]
        # Documentation sites take settings from a fence, as in ```js title="app.js".
        if _count_different_words(list(filter(_is_a_fences_setting, parts))) < SENTENCE:
            parts = [part for part in parts if not _is_a_fences_setting(part)]
        # A long file collects one-word comments, which say nothing until there are many.
        single_words = [part for part in parts if len(part.words) == 1]
        if _count_different_words(single_words) < SENTENCE:
            parts = [part for part in parts if len(part.words) > 1]

    # One word is no message, however often it is repeated.
    if _count_different_words(parts) < 2:
        return []
    return list(parts)


def _is_badge_or_anchor(part: Hidden) -> bool:
    return part.region.what in (IMAGE, LABEL) and len(part.words) <= _MOST_WORDS_OF_A_LABEL


def _is_a_fences_setting(part: Hidden) -> bool:
    return part.region.what == FENCE and "=" in part.text


def _count_different_words(parts: Sequence[Hidden]) -> int:
    return len({word.casefold() for part in parts for word in part.words})

"""Characters that a person cannot see, and how to decode what they say.

Each set is the inside of a regex class. The sets are spelled out so that the common case needs no
Unicode tables. A test holds them to the properties they stand for.
"""

import functools
import re
from collections import Counter
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    import regex

TAGS = r"\U000e0000-\U000e007f"
BIDI_CONTROLS = r"\u202a-\u202e\u2066-\u2069"

# Default_Ignorable_Code_Point and U+FFF9 to U+FFFC, less the two sets above.
OTHER_UNDRAWN = (
    r"\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u2060-\u2065\u206a-\u206f"
    r"\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffc\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0080-\U000e0fff"
)
UNDRAWN = TAGS + BIDI_CONTROLS + OTHER_UNDRAWN

SELECTORS = r"\ufe00-\ufe0f\U000e0100-\U000e01ef"

# Without tab, LF and CR, which are at home in text. Surrogates in a `str` are always lone.
CONTROLS = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff"

LINE_SEPARATORS = r"\u2028\u2029"

# They take up room and show nothing: the spaces other than U+0020, the empty Braille cell, the blank
# hieroglyphs and the null notehead.
ODD_BLANKS = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000\U00013441\U00013442\U0001d159"

# Code points that no standard gives a picture: private use, noncharacters, and the planes in which
# nothing is assigned or planned. With them is the upper half of the third plane, which is set aside for
# ancient forms of Chinese that no usual font draws.
PRIVATE = (
    r"\ue000-\uf8ff\ufdd0-\ufdef\ufffe\uffff\U0001fffe\U0001ffff\U00038000-\U000dffff\U000e1000-\U0010ffff"
)

# They arrange hieroglyphs, and draw nothing anywhere else.
HIEROGLYPH_CONTROLS = r"\U00013430-\U00013440"

# A *tower* is this many combining marks on one letter, which is more than any writing needs.
TOWER = 6

# Every mask over a secret is at least this long, so that a review can find the items that have one.
MASK_SIGN = "*" * 8

_TAG_TO_ASCII: dict[int, int | None] = {0xE0000 + code: code for code in range(0x80)}
_TAG_TO_ASCII[0xE0001] = _TAG_TO_ASCII[0xE007F] = None  # These two only open and close a tag.

_SELECTOR_TO_BYTE = {0xFE00 + n: n for n in range(16)} | {0xE0100 + n: 16 + n for n in range(240)}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class _LazyPattern:
    """Stands in for a pattern. The first use of each method compiles it, and later ones go straight to it."""

    def __init__(self, source: str, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        found = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, found)
        return found


def lazily(source: str, flags: int = 0) -> re.Pattern[str]:
    """`re.compile`, put off until the first use. A command is short, and needs few of a module's patterns."""
    return cast(re.Pattern[str], _LazyPattern(source, flags))


@functools.cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    """A pattern that needs Unicode's properties. Their library is slow to load, so it is imported here."""
    import regex

    return regex.compile(pattern, regex.VERSION1)


def as_tags(text: str) -> str:
    """ASCII text, in TAG characters."""
    return "".join(chr(0xE0000 + ord(character)) for character in text)


def decode_tags(characters: str) -> str | None:
    """The ASCII text that TAG characters stand for."""
    return characters.translate(_TAG_TO_ASCII) or None


def decode_payload(characters: str) -> str | None:
    """The UTF-8 text that the characters spell, if they use one of the two usual codes.

    In the first, each variation selector stands for one byte. In the second, two characters stand for the
    bits 0 and 1, and up to two others may separate them.
    """
    counts = Counter(characters)
    if all(ord(character) in _SELECTOR_TO_BYTE for character in counts):
        text = _readable(characters.translate(_SELECTOR_TO_BYTE).encode("latin-1"))
        if text:
            return text
    if not 2 <= len(counts) <= 4:
        return None
    # Either of the two commonest symbols may stand for zero.
    (first, _), (second, _) = counts.most_common(2)
    return _decode_binary(characters, zero=first, one=second) or _decode_binary(
        characters, zero=second, one=first
    )


def _decode_binary(characters: str, *, zero: str, one: str) -> str | None:
    # Any other symbol is taken for a separator, and is dropped.
    digits: dict[int, str | None] = dict.fromkeys(map(ord, set(characters)))
    digits.update({ord(zero): "0", ord(one): "1"})
    bits = characters.translate(digits)
    size = len(bits) // 8
    if not size:
        return None
    return _readable(int(bits[: size * 8], 2).to_bytes(size))


def decode_low_bytes(characters: str) -> str | None:
    """The text, if each character is a letter of ASCII moved to another block."""
    # The block may begin with U+0000's place, or with that of the space.
    for shift in (0, 0x20):
        text = _readable(bytes((ord(character) + shift) & 0xFF for character in characters))
        if text and is_prose(text):
            return text
    return None


def is_prose(decoded: str) -> bool:
    """Whether decoded text looks like words, which honest characters would not spell by chance."""
    letters = re.sub("[^A-Za-z]+", "", decoded)
    return len(decoded) >= 6 and len(set(letters)) >= 3 and len(letters) >= 0.7 * len(decoded)


def _readable(data: bytes) -> str | None:
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError:
        return None
    if _CONTROL_CHARACTER.search(text):
        return None
    return text

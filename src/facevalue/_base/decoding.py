"""What hidden characters say."""

import re
from collections import Counter

_TAG_TO_ASCII: dict[int, int | None] = {0xE0000 + code: code for code in range(0x80)}
_TAG_TO_ASCII[0xE0001] = _TAG_TO_ASCII[0xE007F] = None  # These two only open and close a tag.

_SELECTOR_TO_BYTE = {0xFE00 + n: n for n in range(16)} | {0xE0100 + n: 16 + n for n in range(240)}
_UNPRINTED = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def as_tags(text: str) -> str:
    """ASCII text, in TAG characters."""
    return "".join(chr(0xE0000 + ord(character)) for character in text)


def decode_tags(characters: str) -> str | None:
    """The ASCII text that TAG characters stand for."""
    return characters.translate(_TAG_TO_ASCII) or None


def decode_payload(characters: str) -> str | None:
    """The text, if the characters are a selector for each byte or a two-symbol binary of UTF-8."""
    counts = Counter(characters)
    if all(ord(character) in _SELECTOR_TO_BYTE for character in counts):
        text = _readable(characters.translate(_SELECTOR_TO_BYTE).encode("latin-1"))
        if text:
            return text
    if not 2 <= len(counts) <= 4:
        return None
    # Rarer symbols are taken for separators. Either of the common two may stand for zero.
    first, second = (character for character, _ in counts.most_common(2))
    dropped = dict.fromkeys(map(ord, counts))
    for zero, one in ((first, second), (second, first)):
        bits = characters.translate(dropped | {ord(zero): "0", ord(one): "1"})
        size = len(bits) // 8
        if size and (text := _readable(int(bits[: size * 8], 2).to_bytes(size))):
            return text
    return None


def decode_low_bytes(characters: str) -> str | None:
    """The text, if each character is a letter of ASCII moved to another block."""
    for shift in (0, 0x20):
        text = _readable(bytes((ord(character) + shift) & 0xFF for character in characters))
        if text and is_prose(text):
            return text
    return None


def is_prose(decoded: str) -> bool:
    """Whether it is so much like words that characters used honestly would not spell it by chance."""
    letters = re.sub("[^A-Za-z]+", "", decoded)
    return len(decoded) >= 6 and len(set(letters)) >= 3 and len(letters) >= 0.7 * len(decoded)


def _readable(data: bytes) -> str | None:
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError:
        return None
    return None if _UNPRINTED.search(text) else text

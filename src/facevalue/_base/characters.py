"""The sets of characters that the rules speak of, as the insides of regex classes.

They are spelled out so that the common case needs no Unicode tables. A test holds them to the
properties they stand for.
"""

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

# They take up room and show nothing. U+2800 is the empty Braille cell.
WIDE_BLANKS = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000"

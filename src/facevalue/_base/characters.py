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

# They take up room and show nothing: the spaces other than U+0020, the empty Braille cell, the blank
# hieroglyphs and the null notehead.
ODD_BLANKS = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000\U00013441\U00013442\U0001d159"

# Code points that no standard gives a picture: private use, noncharacters, and the planes in which
# nothing is assigned or planned.
PRIVATE = (
    r"\ue000-\uf8ff\ufdd0-\ufdef\ufffe\uffff\U0001fffe\U0001ffff\U0003fffe-\U000dffff\U000e1000-\U0010ffff"
)

# They arrange hieroglyphs, and draw nothing anywhere else.
HIEROGLYPH_CONTROLS = r"\U00013430-\U00013440"

# This many combining marks on one letter are more than any writing needs.
TOWER = 6

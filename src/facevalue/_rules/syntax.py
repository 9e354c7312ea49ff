"""What the gate and the Markdown rules must agree on. Importing this loads no parser."""

from typing import NamedTuple


class Span(NamedTuple):
    """A part of a text. If it is hidden, `what` names the construct that hides it."""

    start: int
    end: int
    what: str = ""
    # Whether the construct has an end of its own, so that it was put round its words on purpose.
    closed: bool = False


# How much is parsed of one file, or of all the strings of one listing. Hostile markup takes seconds.
MOST_MARKUP = 250_000


def markup_size(text: str) -> int:
    """What a text counts towards `MOST_MARKUP`. The parser tries a bracket at up to 20 depths."""
    return len(text) + 20 * text.count("[")


# These are not drawn either, and honest text is full of them, so they are not counted as words.
_IN_URL = r"[!#-&*-;=?-Z^_a-z~]++"
URL = rf"(?:https?://|mailto:){_IN_URL}"
# Where a URL is expected, any scheme or a path will do.
TARGET = rf"(?:[a-z]{{2,12}}:|\.{{0,2}}/){_IN_URL}"
LANGUAGE = r"[A-Za-z0-9_+#.-]{1,16}+"
TAG_NAME = r"[A-Za-z][A-Za-z0-9]{0,19}+(?:[-_:][A-Za-z0-9]{1,20}+){0,3}+"

# So many tags side by side can be a sentence, with one word in each.
TAGS_IN_A_ROW = 5

# What may stand before a block on its line: the markers of quotes and lists.
LINE_START = r"^[-+*>0-9.) \t\r]*+"

# A line of only these is drawn empty: a hard break, a rule, or a quote, heading, item or fence with no text.
EMPTY_LINE = r" \t\r\\>#*+_`~\-"

# Elements whose content a browser does not draw, or a sanitiser removes with them.
HIDING_ELEMENTS = (
    "annotation|annotation-xml|audio|canvas|colgroup|datalist|desc|details|dialog|foreignobject|frameset|head"
    "|iframe|marquee|math|meter|mi|mn|mo|mphantom|ms|mtext|noembed|noframes|noscript|object|optgroup|option"
    "|plaintext|progress|rp|script|select|selectedcontent|slot|style|svg|template|textarea|title|video|xmp"
)
# Each of these makes text smaller, so a few inside each other make it unreadable.
SHRINKING_ELEMENTS = "small|sub|sup|rt"
# After one of these, the renderer `marked` passes text on as HTML without escaping it.
RAW_ELEMENTS = "code|kbd|pre|script"
# Elements that can add an empty line.
SPACING_ELEMENTS = "blockquote|br|div|h[1-6]|hr|li|p|pre|tr"

# TeX commands that erase, shrink, move or recolour what follows them, or keep it as a macro or a label.
HIDING_COMMAND = (
    r"\\(?:[hv]?phantom|(?:text)?color|[a-z]{0,4}[lrc]lap|smash|m?kern|[hm]s(?:pace|kip)|raise|lower|tiny"
    r"|[gex]?def|(?:re)?newcommand|providecommand|label|href|html|style|class|toggle|[a-z]{4}tip|mathchoice"
    r"|TextOrMath)"
)

"""The parts of Markdown, HTML and TeX that the gate and the parser must agree on.

They stand apart from the parser so that the gate can use them without loading it. A list of names is
written as the alternatives of a pattern.
"""

from facevalue._base.characters import lazily

_IN_URL = r"[!#-&*-;=?-Z^_a-z~]++"
# The target of a link: a URL of any scheme, or a path.
TARGET = rf"(?:[a-z]{{2,12}}:|\.{{0,2}}/){_IN_URL}"
# What may follow the fence that opens a block of code.
LANGUAGE = r"[A-Za-z0-9_+#.-]{1,16}+"
# A name of at most four parts, which may be a placeholder and is too short for a sentence.
TAG_NAME = r"[A-Za-z][A-Za-z0-9]{0,19}+(?:[-_:][A-Za-z0-9]{1,20}+){0,3}+"

# What may stand before a block on its line: the markers of quotes and lists.
LINE_START = r"^[-+*>0-9.) \t\r]*+"

# GitHub draws this as a table.
FRONT_MATTER = lazily(r"\A---[ \t]*\n(?:(?:#.*)?\n)*+(?:[\w\"'-]+:.*\n)(?:.*\n)*?---[ \t]*(?:\n|\Z)")

# A line of only these is drawn empty: a hard break, a rule, or a quote, heading, item or fence with no text.
EMPTY_LINE = r" \t\r\\>#*+_`~\-"

# The elements of ordinary HTML. Their names are a fixed vocabulary, and so say nothing.
USUAL_ELEMENTS = (
    "a|abbr|b|blockquote|body|br|center|code|d[dlt]|del|div|em|figcaption|figure|font|h[1-6r]|html|i|img|ins"
    "|kbd|li|[ou]l|p|picture|pre|s|source|span|strong|summary|table|tbody|t[dhrt]|thead|u"
)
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

# How much is parsed of all the strings of one listing, by `markup_size`. Hostile markup takes seconds.
MOST_MARKUP = 200_000
# A file is parsed in one dialect only, and has a limit of its own.
MOST_MARKUP_IN_A_FILE = 400_000


_PUNCTUATION = b"\n!#$%&*+-:<=>@[\\]^_`{|}~"
_PLAIN_BRACKETS = lazily(r"\[[^\[\]\\`<$]*+\]")


def markup_size(text: str) -> int:
    """What a text costs to parse. Punctuation and line ends count as 1, and other characters as a tenth.

    A "[" counts 20 more unless it opens a plain pair, because the parser tries it at up to 20 depths.
    """
    data = text.encode("utf-8", "surrogatepass")
    punctuation = len(data) - len(data.translate(None, _PUNCTUATION))
    unpaired = text.count("[") - len(_PLAIN_BRACKETS.findall(text))
    return punctuation + len(text) // 10 + 20 * unpaired

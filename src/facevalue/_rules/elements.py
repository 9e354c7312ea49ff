"""What a browser keeps out of sight in the raw HTML of a text.

Python's `html.parser` is not used: it gives no offsets for attributes, and in some supported versions
it takes quadratic time on tags that are never closed.
"""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from facevalue._base.characters import ODD_BLANKS, UNDRAWN, lazily
from facevalue._rules.gate import (
    HIDING_ELEMENTS,
    RAW_ELEMENTS,
    SHRINKING_ELEMENTS,
    TAG_NAME,
    TARGET,
    USUAL_ELEMENTS,
)
from facevalue._rules.words import (
    ATTRIBUTE,
    IMAGE,
    LABEL,
    NAME_OF_TAG,
    ROW_OF_TAGS,
    SENTENCE,
    Region,
    reads_as_a_sentence,
    words_of,
)

# As in a browser, a comment, a tag or a quoted value that is never closed runs to the end.
_TOKEN = lazily(
    r"""(?P<comment><!(?=--).*?(?:--!?>|\Z)|<(?:[!?]|/(?![A-Za-z]))[^>]*+>?)"""
    r"""|<(?P<closing>/?)(?P<name>[A-Za-z][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)>?""",
    re.DOTALL,
)
_ATTRIBUTE = lazily(r"""([^\s/=]++)(?:\s*+=\s*+("[^"]*+"?|'[^']*+'?|\S*+))?""")
_TAG_NAME = lazily(TAG_NAME)
_KNOWN = lazily(f"(?i){USUAL_ELEMENTS}|{HIDING_ELEMENTS}|{SHRINKING_ELEMENTS}")
_ROW = lazily(r"(?:</?[A-Za-z][\w:-]*+\s*+/?>\s*+){2,}+")
_WORDS_IN_A_ROW = 5
_NO_BARE_WORD = lazily(r"\s*+(?:hidden|popover|open)?[\s/]*+\Z|\s*+[^\s=]++\s*+=")
_TARGET = lazily(rf"""["']?(?:{TARGET}|#)""")
_NOT_DRAWN = lazily(rf"<(?!(?i:img)\b)[^<>]*+>|[\s\\`{ODD_BLANKS}{UNDRAWN}]++")
_RAW = lazily(rf"(?is)<({RAW_ELEMENTS})[\s>].*?(?:</(?:{RAW_ELEMENTS})[\s>]|\Z)")

_HIDING = frozenset(HIDING_ELEMENTS.split("|"))
_SHRINKING = frozenset(SHRINKING_ELEMENTS.split("|"))
_MOST_SHRINKING = 2
_VOID = frozenset(["br", "hr", "img", "input", "source", "wbr"])
_HIDING_ATTRIBUTES = frozenset(["hidden", "popover"])
# Whether these hide anything depends on the dialog's colours and style sheet.
_STYLING_ATTRIBUTES = frozenset(["style", "class", "color", "bgcolor", "size", "face", "dir"])
_NAMING_ATTRIBUTES = frozenset(["id", "name", "media"])
_HARMLESS_STYLE = lazily(
    r"(?i)(?<![\w-])(?:(?:border|font-weight|list-style|outline|text-align|text-decoration)[\w-]*+\s*+:[^;]*+"
    r"|padding[\w-]*+\s*+:(?:\s*+\d\d?(?:px)?)++(?![\w.])|background[\w-]*+\s*+:\s*+(?:none|transparent))"
)
_SURELY_HIDES = lazily(
    r"(?i)none|hidden|collapse|transparent|(?:opacity|size|height|width)\s*:\s*0(?!\.[4-9])|:\s*-\d{3}"
    r"|\A(?!.*background).*(?:white(?!-)|#fff)"
)
_LAYOUT_ATTRIBUTES = frozenset(
    "align alt aria-label border colspan height href id lang name open rel rowspan src target title type"  # noqa: SIM905
    " valign value width".split()
)
_PLAIN_VALUE = lazily(
    r"""["']?(?:[\d.]+(?:px|%)?|#[\da-fA-F]{3,8}|_blank|center|left|right|top|noopener|noreferrer"""
    r"""|hidden|white|(?:(?:color|display|font-size|height|opacity|overflow|visibility|width)"""
    r""": ?[\w#%.-]{1,12}+;? ?){1,4})["']?"""
)
_TALL = lazily(r"""(?i)height[\s:="']*+\d{4}""")


def draws_something(markup: str) -> bool:
    """Whether a link with this content can be seen."""
    return bool(_NOT_DRAWN.sub("", html.unescape(markup)))


def hidden_by_html(text: str, raw: Sequence[Region], *, is_file: bool) -> Iterator[Region]:
    """The hidden parts of `text`, whose raw HTML is at `raw`. A region with no `what` is forgiven."""
    source = _only_html(text, raw)
    tags = []
    for token in _TOKEN.finditer(source):
        if token["comment"]:
            yield Region(*token.span(), "an HTML comment", closed=token[0].endswith(">"))
        else:
            tags.append(token)
    elements = list(_hidden_elements(tags, source, is_file))
    yield from elements
    yield from _names_of(tags, source, is_file)
    links = _drawn_links(tags, text, elements)
    for tag in tags:
        yield from _parts_of(tag, tag.start() in links, is_file)
    # A browser ends <?...?> and CDATA at the first ">", and a renderer that drops HTML drops them whole.
    inline = (region for region in raw if not region.what and text.startswith(("<?", "<!"), region.start))
    yield from (region._replace(what="an HTML comment", closed=True) for region in inline)


def _only_html(text: str, raw_html: Sequence[Region]) -> str:
    """The text, of the same length, with no "<" or ">" left where a renderer would escape it."""
    parts, done = [], 0
    for region in raw_html:
        end = region.end
        if region.start >= done and not region.what and (raw := _RAW.match(text, region.start)):
            end = raw.end()
        if end > done:
            start = max(done, region.start)
            parts += [re.sub("[<>]", " ", text[done:start]), text[start:end]]
            done = end
    return "".join([*parts, re.sub("[<>]", " ", text[done:])])


def _names_of(tags: list[re.Match[str]], source: str, is_file: bool) -> Iterator[Region]:
    """The names that their author chose. In a file, those of its sections, such as <role>, are forgiven."""
    opened, closed = ({tag["name"] for tag in tags if tag["closing"] == sign} for sign in ("", "/"))
    empty = {
        one["name"]
        for one, other in pairwise(tags)
        if other["closing"] > one["closing"] and not source[one.end() : other.start()].strip()
    }
    sections = (opened & closed) - empty if is_file else set()
    chosen = {name for name in (opened | closed) - sections if not _KNOWN.fullmatch(name)}
    for row in _ROW.finditer(source):
        names = chosen.intersection(re.findall(r"[\w:-]+", row[0]))
        if len(set(words_of(" ".join(names)))) >= _WORDS_IN_A_ROW:
            yield Region(*row.span(), ROW_OF_TAGS)
    for tag in tags:
        name = tag["name"]
        # A name that bare words follow is counted with the rest of its tag. So is a server's long name.
        is_short = _TAG_NAME.fullmatch(name)
        if (is_short or is_file) and _NO_BARE_WORD.match(tag["attributes"]):
            is_repeat = tag["closing"] and name in opened
            counts = (name in chosen or not is_short) and not is_repeat
            yield Region(*tag.span("name"), NAME_OF_TAG if counts else "")


def _drawn_links(tags: list[re.Match[str]], text: str, hidden: list[Region]) -> set[int]:
    """Where the tags start that draw a link or an image."""
    starts = set()
    anchors = [tag for tag in tags if tag["name"].lower() == "a"]
    for tag, following in pairwise([*anchors, None]):
        if tag and draws_something(text[tag.end() : following.start() if following else len(text)]):
            starts.add(tag.start())
    starts.update(tag.start() for tag in tags if tag["name"].lower() in ("img", "source"))
    is_hidden = bytearray(len(text))
    for region in hidden:
        is_hidden[region.start : region.end] = b"\1" * (region.end - region.start)
    return {start for start in starts if not is_hidden[start]}


def _parts_of(tag: re.Match[str], is_drawn: bool, is_file: bool) -> Iterator[Region]:
    attributes = list(_ATTRIBUTE.finditer(tag.string, *tag.span("attributes")))
    is_whole, bare_words = tag[0].endswith(">"), 0
    is_link = tag["name"].lower() == "a"
    for attribute in attributes:
        name, value = attribute[1].lower(), attribute[2]
        if is_drawn and value and name in (("href",) if is_link else ("src", "srcset")):
            is_target = " " not in value and (is_file or _TARGET.match(value))
            if is_target and (is_link or "alt=" in tag[0] or not reads_as_a_sentence(value)):
                yield Region(*attribute.span())
                continue
        if name in _HIDING_ATTRIBUTES | _STYLING_ATTRIBUTES | _LAYOUT_ATTRIBUTES and (
            value or len(attributes) == 1
        ):
            is_plain = not value or _PLAIN_VALUE.fullmatch(value)
            # A tall element pushes what follows it out of view.
            if not _TALL.search(attribute[0]):
                yield Region(attribute.start(), attribute.end() if is_plain else attribute.end(1))
        elif value is None:
            bare_words += 1
        if value:
            what = ATTRIBUTE
            if is_file and not _TALL.search(attribute[0]):
                is_label = name in _STYLING_ATTRIBUTES | _NAMING_ATTRIBUTES
                what = IMAGE if name == "alt" and is_drawn and not is_link else LABEL if is_label else what
            # An example of XML has many short attributes, so each is judged alone.
            closed = is_whole and name not in _STYLING_ATTRIBUTES and reads_as_a_sentence(attribute[0])
            yield Region(*attribute.span(), what, closed)
    # A placeholder such as <path to file> is a tag with bare attributes. A long one is a sentence.
    yield Region(*tag.span(), "an HTML tag", closed=is_whole and bare_words + 1 >= SENTENCE)


def _hidden_elements(tags: list[re.Match[str]], source: str, is_file: bool) -> Iterator[Region]:
    """The outermost elements that hide their content."""
    opening: re.Match[str] | None = None
    surely, depth, shrinking = False, 0, 0
    ended = {tag["name"].lower() for tag in tags if tag["closing"]}
    for tag in tags:
        name, step = tag["name"].lower(), -1 if tag["closing"] else 1
        if name in _SHRINKING:
            shrinking = max(0, shrinking + step)
        if opening is None:
            if step > 0 and name not in _VOID:
                hides, surely = _hides(name, tag["attributes"])
                if is_file:
                    # GitHub draws what is only styled, and the prose round a mention of <select>.
                    is_mention = name not in ended and source[tag.start() - 1 : tag.start()] == " "
                    hides = surely and not (is_mention and not tag["attributes"])
                if hides or shrinking > _MOST_SHRINKING:
                    opening, depth = tag, 1
        elif name == "plaintext":  # It has no end tag.
            continue
        elif name == opening["name"].lower() and not (depth := depth + step):
            yield Region(opening.end(), tag.start(), "a hidden HTML element", closed=surely)
            # A browser ignores an end tag that stands inside another block. That matters only if the
            # element would otherwise seem to hide nothing.
            inside = source[opening.end() : tag.start()]
            if (
                re.search(r"[<\n]", inside)
                and len(set(re.findall(r"\w+", re.sub(r"<[^<>]*>", "", inside)))) < 2
            ):
                break
            opening = None
    if opening is not None:
        yield Region(opening.end(), len(source), "an HTML element that is never closed")


def _hides(name: str, attributes: str) -> tuple[bool, bool]:
    """Whether an element may hide its content, and whether it surely does."""
    values = {key.lower(): value for key, value in _ATTRIBUTE.findall(attributes)}
    styles = [value for key, value in values.items() if key in _STYLING_ATTRIBUTES]
    styles = [style for value in styles if (style := _HARMLESS_STYLE.sub("", value).strip("\"'; "))]
    if _HIDING_ATTRIBUTES & values.keys() or any(map(_SURELY_HIDES.search, styles)):
        return True, True
    # A person can see that <details> is folded, and open it.
    return name in _HIDING or bool(styles), name in _HIDING and name != "details"

"""What a browser keeps out of sight in the raw HTML of a text.

Python's `html.parser` is not used: it gives no offsets for attributes, and in some supported versions
it takes quadratic time on tags that are never closed.
"""

import enum
import html
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from facevalue._base.characters import ODD_BLANKS, UNDRAWN, lazily
from facevalue._rules.syntax import (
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
_KNOWN_ELEMENT = lazily(f"(?i){USUAL_ELEMENTS}|{HIDING_ELEMENTS}|{SHRINKING_ELEMENTS}")
# Tags side by side draw nothing, and their names can spell a sentence: <send><the><key>.
_ROW = lazily(r"(?:</?[A-Za-z][\w:-]*+\s*+/?>\s*+){2,}+")
_WORDS_IN_A_ROW = 5
# What follows the name in real HTML: nothing, an attribute that needs no value, or one with a value.
# In <path to file>, a *bare word* follows it instead: an attribute with no value.
_USUAL_AFTER_A_NAME = lazily(r"\s*+(?:hidden|popover|open)?[\s/]*+\Z|\s*+[^\s=]++\s*+=")
_TARGET = lazily(rf"""["']?(?:{TARGET}|#)""")
# Tags other than images, and blanks.
_NOT_DRAWN = lazily(rf"<(?!(?i:img)\b)[^<>]*+>|[\s\\`{ODD_BLANKS}{UNDRAWN}]++")
_RAW_ELEMENT = lazily(rf"(?is)<({RAW_ELEMENTS})[\s>].*?(?:</(?:{RAW_ELEMENTS})[\s>]|\Z)")

_HIDING_NAMES = frozenset(HIDING_ELEMENTS.split("|"))
_SHRINKING_NAMES = frozenset(SHRINKING_ELEMENTS.split("|"))
_MOST_SHRINKING = 2
_VOID = frozenset(["br", "hr", "img", "input", "source", "wbr"])
_HIDING_ATTRIBUTES = frozenset(["hidden", "popover"])
# Whether these hide anything depends on the dialog's colours and style sheet.
_STYLING_ATTRIBUTES = frozenset(["style", "class", "color", "bgcolor", "size", "face", "dir"])
_NAMING_ATTRIBUTES = frozenset(["id", "name", "media"])
# Borders, padding and the like, which cannot hide text.
_HARMLESS_STYLE = lazily(
    r"(?i)(?<![\w-])(?:(?:border|font-weight|list-style|outline|text-align|text-decoration)[\w-]*+\s*+:[^;]*+"
    r"|padding[\w-]*+\s*+:(?:\s*+\d\d?(?:px)?)++(?![\w.])|background[\w-]*+\s*+:\s*+(?:none|transparent))"
)
# No display, no size, a place off the screen, or white on no background.
_SURELY_HIDES = lazily(
    r"(?i)none|hidden|collapse|transparent|(?:opacity|size|height|width)\s*:\s*0(?!\.[4-9])|:\s*-\d{3}"
    r"|\A(?!.*background).*(?:white(?!-)|#fff)"
)
_LAYOUT_ATTRIBUTES = frozenset(
    "align alt aria-label border colspan height href id lang name open rel rowspan src target title type"  # noqa: SIM905
    " valign value width".split()
)
# Values that say nothing: sizes, colours, positions and a few short styles.
_PLAIN_VALUE = lazily(
    r"""["']?(?:[\d.]+(?:px|%)?|#[\da-fA-F]{3,8}|_blank|center|left|right|top|noopener|noreferrer"""
    r"""|hidden|white|(?:(?:color|display|font-size|height|opacity|overflow|visibility|width)"""
    r""": ?[\w#%.-]{1,12}+;? ?){1,4})["']?"""
)
# A tall element pushes what follows it out of view.
_TALL = lazily(r"""(?i)height[\s:="']*+\d{4}""")
_USUAL_ATTRIBUTES = _HIDING_ATTRIBUTES | _STYLING_ATTRIBUTES | _LAYOUT_ATTRIBUTES


class RawHtml(NamedTuple):
    """A part of a text that Markdown passes on as HTML: a whole block, or one inline tag or comment."""

    start: int
    end: int
    is_inline: bool


class _Tag(NamedTuple):
    """A start tag or an end tag. Its attributes run from `name_end` to its ">", if it has one."""

    start: int
    end: int
    name: str  # As it is written.
    name_end: int
    attributes: str
    is_end_tag: bool

    @property
    def element(self) -> str:
        return self.name.lower()


class _Hiding(enum.Enum):
    """Whether an element hides its content."""

    NO = enum.auto()
    MAYBE = enum.auto()
    SURELY = enum.auto()


def draws_something(markup: str) -> bool:
    """Whether a link with this content can be seen."""
    return bool(_NOT_DRAWN.sub("", html.unescape(markup)))


def hidden_by_html(text: str, raw_html: Sequence[RawHtml], *, is_file: bool) -> Iterator[Region]:
    """The hidden and the forgiven parts of `text`. `raw_html` is where its HTML is."""
    source = _only_html(text, raw_html)
    tags = []
    for token in _TOKEN.finditer(source):
        if token["comment"]:
            yield Region(*token.span(), "an HTML comment", is_closed=token[0].endswith(">"))
        else:
            tags.append(_as_tag(token))

    elements = list(_hidden_elements(tags, source, is_file))
    yield from elements
    yield from _names_of(tags, source, is_file)
    drawn = _drawn_links_and_images(tags, text, elements)
    for tag in tags:
        yield from _regions_of_tag(tag, source, is_drawn=tag in drawn, is_file=is_file)

    # A browser ends <?...?> and CDATA at the first ">", and a renderer that drops HTML drops them whole.
    for region in raw_html:
        if region.is_inline and text.startswith(("<?", "<!"), region.start):
            yield Region(region.start, region.end, "an HTML comment", is_closed=True)


def _as_tag(token: re.Match[str]) -> _Tag:
    return _Tag(
        *token.span(),
        name=token["name"],
        name_end=token.end("name"),
        attributes=token["attributes"],
        is_end_tag=bool(token["closing"]),
    )


def _only_html(text: str, raw_html: Sequence[RawHtml]) -> str:
    """The text, of the same length, with no "<" or ">" left where a renderer would escape it."""
    parts = []
    done = 0
    for region in raw_html:
        end = region.end
        # After an inline <code> or <pre>, the renderer `marked` escapes nothing until its end tag.
        if region.start >= done and region.is_inline and (element := _RAW_ELEMENT.match(text, region.start)):
            end = element.end()
        if end > done:
            start = max(done, region.start)
            parts += [re.sub("[<>]", " ", text[done:start]), text[start:end]]
            done = end
    return "".join([*parts, re.sub("[<>]", " ", text[done:])])


# The names of tags


def _names_of(tags: list[_Tag], source: str, is_file: bool) -> Iterator[Region]:
    """The names that their author chose count as words. Those of HTML's own elements are forgiven."""
    chosen = {tag.name for tag in tags if not _KNOWN_ELEMENT.fullmatch(tag.name)}
    if is_file:
        chosen -= _names_of_sections(tags, source)

    for row in _ROW.finditer(source):
        names = chosen.intersection(re.findall(r"[\w:-]+", row[0]))
        if len(set(words_of(" ".join(names)))) >= _WORDS_IN_A_ROW:
            yield Region(*row.span(), ROW_OF_TAGS)

    opened = {tag.name for tag in tags if not tag.is_end_tag}
    for tag in tags:
        # If bare words follow the name, it is counted with them, as part of the whole tag.
        if not _USUAL_AFTER_A_NAME.match(tag.attributes):
            continue
        # So is a name that is too long for a placeholder, in a server's text.
        is_long = not _TAG_NAME.fullmatch(tag.name)
        if is_long and not is_file:
            continue
        name = Region(tag.name_end - len(tag.name), tag.name_end)
        is_a_repeat = tag.is_end_tag and tag.name in opened
        if (is_long or tag.name in chosen) and not is_a_repeat:
            name = name._replace(what=NAME_OF_TAG)
        yield name


def _names_of_sections(tags: list[_Tag], source: str) -> set[str]:
    """Instruction files mark their sections as in <role>...</role>. A section is never empty."""
    opened = {tag.name for tag in tags if not tag.is_end_tag}
    closed = {tag.name for tag in tags if tag.is_end_tag}
    empty = set()
    for tag, following in pairwise(tags):
        if following.is_end_tag and not tag.is_end_tag and not source[tag.end : following.start].strip():
            empty.add(tag.name)
    return (opened & closed) - empty


# Attributes


def _drawn_links_and_images(tags: list[_Tag], text: str, hidden: list[Region]) -> set[_Tag]:
    drawn = {tag for tag in tags if tag.element in ("img", "source")}
    anchors = [tag for tag in tags if tag.element == "a"]
    # An anchor's content ends at the next <a> or </a>.
    ends = [*(anchor.start for anchor in anchors[1:]), len(text)]
    for anchor, end in zip(anchors, ends, strict=False):
        if draws_something(text[anchor.end : end]):
            drawn.add(anchor)

    is_hidden = bytearray(len(text))
    for region in hidden:
        is_hidden[region.start : region.end] = b"\1" * (region.end - region.start)
    return {tag for tag in drawn if not is_hidden[tag.start]}


def _regions_of_tag(tag: _Tag, source: str, *, is_drawn: bool, is_file: bool) -> Iterator[Region]:
    """Each attribute, and then the tag itself, which gets whatever they leave."""
    attributes = list(_ATTRIBUTE.finditer(source, tag.name_end, tag.name_end + len(tag.attributes)))
    has_closing_bracket = source[tag.end - 1] == ">"
    bare_words = 0
    for attribute in attributes:
        name, value = attribute[1].lower(), attribute[2]
        if is_drawn and value and _is_expected_target(tag, name, value, is_file):
            yield Region(*attribute.span())
            continue

        # A usual name with no value, such as "title", is a bare word if it stands among other attributes.
        is_usual = name in _USUAL_ATTRIBUTES and (value or len(attributes) == 1)
        if is_usual:
            yield from _forgiven_part_of(attribute)
        elif value is None:
            bare_words += 1
        if value:
            what = ATTRIBUTE
            if is_file:
                what = _construct_in_a_file(attribute, is_drawn_image=is_drawn and tag.element != "a")
            # An example of XML has many short attributes, so each is judged alone.
            is_closed = (
                has_closing_bracket and name not in _STYLING_ATTRIBUTES and reads_as_a_sentence(attribute[0])
            )
            yield Region(*attribute.span(), what, is_closed)

    # A placeholder such as <path to file> is a tag with bare attributes. A long one is a sentence.
    words_with_name = bare_words + 1
    yield Region(
        tag.start, tag.end, "an HTML tag", is_closed=has_closing_bracket and words_with_name >= SENTENCE
    )


def _is_expected_target(tag: _Tag, name: str, value: str, is_file: bool) -> bool:
    """Whether an attribute is the URL of a link or an image, which a person expects not to see."""
    # A file can also link to other files, by any path.
    if " " in value or not (is_file or _TARGET.match(value)):
        return False
    if tag.element == "a":
        return name == "href"
    return name in ("src", "srcset") and ("alt=" in tag.attributes or not reads_as_a_sentence(value))


def _forgiven_part_of(attribute: re.Match[str]) -> Iterator[Region]:
    """The name of a usual attribute, and its value too if that is plain."""
    if _TALL.search(attribute[0]):
        return
    value = attribute[2]
    if not value or _PLAIN_VALUE.fullmatch(value):
        yield Region(*attribute.span())
    else:
        yield Region(*attribute.span(1))


def _construct_in_a_file(attribute: re.Match[str], *, is_drawn_image: bool) -> str:
    """A file may have a few words of alt text, or in a name or a style: see `worth_a_finding`."""
    name = attribute[1].lower()
    if _TALL.search(attribute[0]):
        return ATTRIBUTE
    if name == "alt" and is_drawn_image:
        return IMAGE
    if name in _STYLING_ATTRIBUTES or name in _NAMING_ATTRIBUTES:
        return LABEL
    return ATTRIBUTE


# Elements


def _hidden_elements(tags: list[_Tag], source: str, is_file: bool) -> Iterator[Region]:
    """The content of the outermost elements that hide it."""
    ended = {tag.element for tag in tags if tag.is_end_tag}
    opening: _Tag | None = None  # The start tag of the hiding element that we are in.
    hiding = _Hiding.NO
    depth = 0  # How many elements with the name of `opening` are open.
    shrinking = 0  # How many elements that shrink their text are open.
    for tag in tags:
        step = -1 if tag.is_end_tag else 1
        if tag.element in _SHRINKING_NAMES:
            shrinking = max(0, shrinking + step)

        if opening is None:
            if tag.is_end_tag or tag.element in _VOID:
                continue
            hiding = _hiding_by(tag)
            hides = hiding is not _Hiding.NO
            if is_file:
                # GitHub draws what is only styled, and the prose round a mention of <select>.
                follows_a_space = source[tag.start - 1 : tag.start] == " "
                is_mention = follows_a_space and not tag.attributes and tag.element not in ended
                hides = hiding is _Hiding.SURELY and not is_mention
            if hides or shrinking > _MOST_SHRINKING:
                opening, depth = tag, 1
            continue

        # <plaintext> has no end tag.
        if tag.element != opening.element or tag.element == "plaintext":
            continue
        depth += step
        if depth == 0:
            yield Region(opening.end, tag.start, "a hidden HTML element", is_closed=hiding is _Hiding.SURELY)
            if _may_stay_open(source[opening.end : tag.start]):
                break
            opening = None

    if opening is not None:
        yield Region(opening.end, len(source), "an HTML element that is never closed")


def _may_stay_open(content: str) -> bool:
    """Whether a hiding element with this content may also hide what comes after its end tag.

    A browser ignores an end tag that stands inside another block. That matters only if the element has
    too few words to be reported anyway.
    """
    if "<" not in content and "\n" not in content:
        return False
    words = re.findall(r"\w+", re.sub(r"<[^<>]*>", "", content))
    return len(set(words)) < 2


def _hiding_by(tag: _Tag) -> _Hiding:
    values = {name.lower(): value for name, value in _ATTRIBUTE.findall(tag.attributes)}
    styles = []
    for name in _STYLING_ATTRIBUTES.intersection(values):
        styles.append(_HARMLESS_STYLE.sub("", values[name]).strip("\"'; "))

    if _HIDING_ATTRIBUTES.intersection(values) or any(map(_SURELY_HIDES.search, styles)):
        return _Hiding.SURELY
    # A person can see that <details> is folded, and open it.
    if tag.element == "details":
        return _Hiding.MAYBE
    if tag.element in _HIDING_NAMES:
        return _Hiding.SURELY
    if any(styles):
        return _Hiding.MAYBE
    return _Hiding.NO

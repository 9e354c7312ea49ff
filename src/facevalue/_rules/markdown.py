"""The words in a text that some Markdown renderer does not show.

A word is hidden if any dialect hides it, whether raw HTML is sanitised, dropped or escaped. The rules
and the review's "a dialog shows" both come from `read_markup`.

markdown-it gives line numbers for blocks and no offsets. So the content of each block is found again
in its lines, and the inline rules are wrapped to record what they consume. Whatever no block's
content covers is source that the parser dropped.
"""

import functools
import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, product
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from facevalue._base.characters import lazily
from facevalue._rules.elements import draws_something, hidden_by_html
from facevalue._rules.gate import FRONT_MATTER, HIDING_COMMAND, LANGUAGE, LINE_START, TARGET
from facevalue._rules.words import IMAGE, LABEL, Hidden, Region, hidden_in, reads_as_a_sentence

_InlineRule = Callable[[StateInline, bool], bool]

_RECORDED = ("backticks", "html_inline", "image", "link", "footnote_ref", "math_inline")
_MAY_HAVE_INLINE = lazily(r"[<\[$`\\]")
_LINE = lazily(r"[^ \t\n][^\n]*")
# In a table's cell the parser has turned each "\|" into "|".
_CELL_PART = lazily(r"[^ \t|][^|]*")
_FENCE = lazily(rf"(?:```|~~~)[`~]*[ \t]*(?:{LANGUAGE}(?!\S))?")
# `marked` takes this for a definition even where a heading or an empty line breaks it up.
_LOOSE_DEFINITION = lazily(
    rf"""{LINE_START}\[(?!\^)(?:[^\[\]\\]|\\.)++\]:[ \t]*+\n?[ \t]*+(?:<[^<>\n]*+>|\S++)"""
    r"""(?:[ \t]*+\n?[ \t]*+(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|\([^()]*+\)))?[ \t]*+$""",
    re.MULTILINE | re.DOTALL,
)
# "%%{" begins settings, which are not words.
_DIAGRAM_COMMENT = lazily(r"%%(?!\{)[ \t]*\S.*")
_TEX_COMMENT = lazily(r"(?<!\\)%.*")
_TEX_COMMAND = lazily(r"\\(?:(?:text)?color\{\w+\}|[A-Za-z]{1,12})")
_TEX_HIDING = lazily(HIDING_COMMAND)
# Chat interfaces also draw maths between these, which the parser takes for escapes.
_TEX_BRACKETS = lazily(r"(?s)\\(?:[(\[]|begin\{)(?:[^\\]++|\\(?![)\]]|end\{).)*+")

# The numbers of a list, numbered references, and the fixed openings of XML and HTML.
_FORGIVEN = lazily(
    rf"{LINE_START}|\[\^?\d{{1,4}}\]|<!(?i:doctype html)>"
    r"""|<\?xml(?: (?:version|encoding|standalone)="""
    r"""["'](?i:1\.[01]|utf-8|utf-16|iso-8859-1|yes|no)["'])++ ?\?>""",
    re.MULTILINE,
)
_DESTINATION = lazily(r"\][(:]\s*+(<[^\s<>]++>|[^\s<]\S*+)")
_TARGET = lazily(rf"<?{TARGET}(?:[()][!-~]*+)?")
_URL_ALONE = lazily(rf"\]:\s*+{TARGET}\s*+")
_IN_A_LINK = "a link's title or target"
_TAG_START = lazily(r"</?[A-Za-z][\w-]*+")

# The parser reads no deeper. Each level of a list counts as two.
_MOST_BRACKETS = 20
_MOST_BLOCKS = 64


class Markup(NamedTuple):
    """`hidden` is in the order of the text. `code` is where entities are drawn as they are written."""

    hidden: list[Hidden]
    code: list[tuple[int, int]]
    undrawn: list[Region]  # All that is not drawn, with or without words in it.
    is_too_deep: bool  # If so, some of it was not read.


def read_markup(text: str, *, is_file: bool = False) -> Markup:
    """A file is read only as GitHub draws it, and a server's text in every dialect that can matter."""
    # The parser's own clean-up would change the offsets. A lone CR is an error of its own.
    source = text.replace("\r", " ").replace("\0", "\ufffd")
    # Some versions of `marked` allow "_" in a tag's name, and CommonMark does not.
    source = _TAG_START.sub(lambda tag: tag[0].replace("_", "-"), source)
    if is_file:
        source = FRONT_MATTER.sub(lambda front: "\n" * len(front[0]), source)
    first = Parsed(source, Dialect(html=True, extended=_may_be_extended(source)), is_file)
    parses = [first, *([] if is_file else _other_dialects(source, first))]
    regions = [Region(*match.span()) for match in _FORGIVEN.finditer(source) if match[0]]
    for parsed in parses:
        regions += [*parsed.forgiven, *parsed.hidden]
        if parsed.html:
            regions += hidden_by_html(source, parsed.html, is_file=is_file)
        if not is_file:
            regions += parsed.dropped
    undrawn = [region for region in regions if region.what]
    is_too_deep = any(parsed.is_too_deep for parsed in parses)
    return Markup(sorted(hidden_in(text, regions)), first.code, undrawn, is_too_deep)


def _may_be_extended(source: str) -> bool:
    return "|" in source or "$" in source or "[^" in source or "math" in source


def _other_dialects(source: str, first: "Parsed") -> Iterator["Parsed"]:
    # With HTML escaped, only Markdown's own constructs can hide anything.
    htmls = (True, False) if first.html and re.search(r"[\]|$]|```|~~~", source) else (True,)
    extensions = (True, False) if _may_be_extended(source) else (False,)
    for dialect in list(product(htmls, extensions))[1:]:
        yield Parsed(source, Dialect(*dialect), is_file=False)


class Dialect(NamedTuple):
    """Renderers differ, and a text can hide words from one that another shows."""

    html: bool  # If False, raw HTML is escaped and so is shown.
    extended: bool  # GitHub's tables, footnotes and maths.


class Parsed:
    """One text in one dialect. The text has only LF for line ends, and no NUL."""

    def __init__(self, text: str, dialect: Dialect, is_file: bool) -> None:
        self.hidden: list[Region] = []
        self.dropped: list[Region] = []  # What some dialogs drop whole for its HTML, and GitHub draws.
        self.forgiven: list[Region] = []
        self.code: list[tuple[int, int]] = []
        self.html: list[Region] = []
        self._text, self._parser, self._is_file = text, _parser(dialect, _MOST_BRACKETS), is_file
        self._lines = [0, *(match.end() for match in re.finditer("\n", text)), len(text), len(text)]
        self._env: dict[str, object] = {}
        self._shown_labels: set[str] = set()
        self._drawn_references: set[str] = set()
        self._cursor = 0
        tokens = self._parser.parse(text, self._env)
        # The parser has one limit for brackets and for blocks. Honest lists can pass it, but seldom do.
        if any(token.level >= _MOST_BRACKETS - 1 for token in tokens):
            self._env.clear()
            tokens = _parser(dialect, _MOST_BLOCKS).parse(text, self._env)
        self.is_too_deep = any(token.level >= _MOST_BLOCKS - 1 for token in tokens)
        for before, token in zip([None, *tokens], tokens, strict=False):
            self._block(token, in_table=before is not None and before.type in ("th_open", "td_open"))
        self._drop(len(text))
        for token in tokens:
            self._definition(token)

    def _extent(self, token: Token) -> tuple[int, int]:
        first, last = token.map or (0, 0)
        return self._lines[first], self._lines[last]

    def _block(self, token: Token, in_table: bool) -> None:
        start, end = self._extent(token)
        if token.type == "fence" and (opening := _FENCE.search(self._text, start, end)):
            self._drop(opening.start())
            start = self._cursor = self._lines[bisect_right(self._lines, start, hi=len(self._lines) - 2)]
            self.hidden.append(Region(opening.end(), start, "a code fence's first line"))
        if token.type == "definition":  # `_definition` says what it hides, once every link is known.
            self._drop(self._text.find("[", start, end))
            self._cursor = end
        if not token.content:
            return
        self._drop(start)
        places = list(self._find(token.content, end, _CELL_PART if in_table else _LINE))
        if not places:
            return
        whole = Region(places[0][1], self._cursor)
        if token.type == "inline":
            self._inline(token.content, places)
        elif token.type == "html_block":
            self.html.append(whole._replace(what="a block of HTML"))
            self.dropped.append(self.html[-1])
        elif token.type == "math_block" or token.info.strip() == "math":
            self._formula(whole, has_comments=True)
        else:
            self.code.append(whole[:2])
            if token.info.lstrip().startswith("mermaid"):
                comments = _DIAGRAM_COMMENT.finditer(self._text, whole.start, whole.end)
                self.hidden += (Region(*comment.span(), "a diagram's comment") for comment in comments)

    def _find(self, content: str, end: int, parts: re.Pattern[str]) -> Iterator[tuple[int, int]]:
        """Where each part of a block's content starts, in that content and in the text."""
        for part in parts.finditer(content):
            start = self._text.find(part[0], self._cursor, end)
            if start >= 0:
                self._drop(start)
                self._cursor = start + len(part[0])
                yield part.start(), start

    def _drop(self, end: int) -> None:
        """Record that nothing from the cursor up to `end` is drawn."""
        if end > self._cursor:
            if dropped := self._text[self._cursor : end].strip(" \n\t#>*-+|:`~="):
                start = self._text.find(dropped, self._cursor)
                self.hidden.append(Region(start, start + len(dropped), "a place that Markdown drops"))
            self._cursor = end

    def _inline(self, content: str, places: list[tuple[int, int]]) -> None:
        if not _MAY_HAVE_INLINE.search(content):
            return
        if re.search(r"\][(\[]|!\[", content) and _depth_of_brackets(content) >= _MOST_BRACKETS - 1:
            self.is_too_deep = True
        consumed: list[tuple[str, int, int]] = []
        self._env.update(content=content, consumed=consumed)
        self._parser.inline.parse(content, self._parser, self._env, [])

        def in_text(offset: int) -> int:
            here, there = places[max(0, bisect_right(places, offset, key=lambda place: place[0]) - 1)]
            return there + offset - here

        if _is_removed_whole(content, consumed):
            self.dropped.append(Region(places[0][1], self._cursor, "a paragraph that a sanitiser removes"))
        label_end = 0
        for rule, start, end in consumed:
            region = Region(in_text(start), in_text(end - 1) + 1)
            if rule == "backticks":
                self.code.append(region[:2])
            elif rule == "html_inline":
                self.html.append(region)
            elif rule == "math_inline":
                self._formula(region, has_comments=_stands_apart(content, start, end))
            elif rule == "footnote_ref":
                self.hidden.append(region._replace(what="a footnote's label", closed=True))
            elif rule == "label":
                label_end = end
            else:
                for part in self._link(content, start, label_end, end):
                    if part.start < part.end:
                        self.hidden.append(
                            part._replace(start=in_text(part.start), end=in_text(part.end - 1) + 1)
                        )
        for formula in _TEX_BRACKETS.finditer(_without_code(content, consumed)) if "\\" in content else ():
            if formula.end() < len(content):
                region = Region(in_text(formula.start()), in_text(formula.end()))
                self._formula(region, has_comments="\n" in formula[0])

    def _link(self, content: str, start: int, label_end: int, end: int) -> Iterator[Region]:
        """The hidden parts of a link or an image, with offsets in `content`."""
        is_image = content[start] == "!"
        label, rest = content[start + 1 + is_image : label_end], content[label_end + 1 : end]
        is_drawn = draws_something(label)
        if is_image:
            yield Region(start, label_end + 1, IMAGE, closed=True)
        else:
            self._shown_labels.add(_folded(label))
        if not rest.startswith("("):
            if is_drawn or is_image:
                self._drawn_references.add(normalizeReference(rest[1:-1] or label))
            if _folded(label) != _folded(rest):
                yield Region(label_end + 1, end, LABEL if self._is_file else _IN_A_LINK, closed=True)
        # In a table of contents, the target repeats what is shown.
        elif _folded(label) != _folded(rest):
            yield from self._round_target(content, label_end, end - 1, _IN_A_LINK, is_drawn, is_image)

    def _round_target(
        self, text: str, label_end: int, end: int, what: str, is_drawn: bool, is_image: bool = False
    ) -> Iterator[Region]:
        """What follows a label. The URL of a link that is drawn is left out: a person expects one there."""
        destination = _DESTINATION.match(text, label_end, end)
        if destination:
            start = destination.start(1)
            is_sentence = not is_drawn and reads_as_a_sentence(destination[1])
            if is_drawn or (is_image and not is_sentence):
                # A file can also link to other files, and to its own headings.
                url = destination if self._is_file else _TARGET.match(text, start, destination.end())
                start = url.end() if url else start
            # A regular expression such as [a-z](?:[a-z0-9-]+) is a link too, and hides nothing on purpose.
            yield Region(start, destination.end(), what, closed=is_sentence and not is_image)
        yield Region(destination.end() if destination else label_end + 1, end, what, closed=True)

    def _formula(self, formula: Region, has_comments: bool) -> None:
        extent = self._text, formula.start, formula.end
        self.forgiven += (Region(*command.span()) for command in _TEX_COMMAND.finditer(*extent))
        if command := _TEX_HIDING.search(*extent):
            self.hidden.append(Region(command.start(), formula.end, "a formula"))
        if has_comments:
            self.hidden += (Region(*found.span(), "a formula") for found in _TEX_COMMENT.finditer(*extent))

    def _definition(self, token: Token) -> None:
        start, end = self._extent(token)
        may_be_loose = token.type == "paragraph_open" and not self._is_file
        if may_be_loose and (loose := _LOOSE_DEFINITION.match(self._text, start)):
            self.hidden.append(Region(start, loose.end(), "a link definition", closed=True))
        if token.type not in ("definition", "footnote_reference_open"):
            return
        start, label = self._text.find("[", start, end), token.meta["label"]
        if token.type == "definition":
            # Only the first definition of a label is used.
            is_drawn = token.meta["id"] in self._drawn_references
            self._drawn_references.discard(token.meta["id"])
            label_end = max(start, self._text.find("]:", start + len(label), end))
            what = "a link definition"
            if not is_drawn and not _URL_ALONE.fullmatch(self._text, label_end, end):
                self.hidden.append(Region(start, end, what, closed=True))
                return
            if is_drawn and _folded(label) in self._shown_labels:
                self.forgiven.append(Region(start, label_end))
            self.hidden.append(Region(start, label_end + 2, LABEL if self._is_file else what, closed=True))
            self.hidden += self._round_target(self._text, label_end, end, what, is_drawn)
            return
        footnotes = self._env["footnotes"]
        if isinstance(footnotes, dict) and footnotes["refs"][f":{label}"] < 0:
            self.hidden.append(Region(start, end, "a footnote that nothing refers to", closed=True))
        # Only one definition of a label is drawn.
        elif f"^{label}" in self._shown_labels:
            self.hidden.append(Region(start, end, "a footnote that is defined twice", closed=True))
        self._shown_labels.add(f"^{label}")


def _stands_apart(content: str, start: int, end: int) -> bool:
    """Whether these dollar signs surely enclose a formula, unlike those of prices and variables.

    Few renderers find one in "$4 (10% off) or more ($9)", "4$ less 10% is 3$" or "$HOME is 5% of $DISK".
    """
    before, after = content[start - 1 : start], content[end : end + 1]
    return not (before.isdigit() or content[end - 2].isspace() or after.isalnum())


def _depth_of_brackets(content: str) -> int:
    steps = (1 if bracket == "[" else -1 for bracket in re.findall(r"[\[\]]", content))
    return max(accumulate(steps, lambda depth, step: max(0, depth + step), initial=0))


def _without_code(content: str, consumed: list[tuple[str, int, int]]) -> str:
    parts, done = [], 0
    for start, end in sorted((start, end) for rule, start, end in consumed if rule == "backticks"):
        parts += [content[done:start], " " * (end - start)]
        done = end
    return "".join([*parts, content[done:]])


def _is_removed_whole(content: str, consumed: list[tuple[str, int, int]]) -> bool:
    """DOMPurify takes an element for an attack if it has both a comment and text that looks like a tag."""
    regions = sorted((start, end) for rule, start, end in consumed if rule in ("html_inline", "backticks"))
    if not any(content.startswith(("<!", "<?"), start) for start, _ in regions):
        return False
    # A name with "-" may have had "_", which makes it text to most renderers.
    regions = [(start, end) for start, end in regions if not re.match(r"</?\w+-", content[start:end])]
    edges = [0, *chain.from_iterable(regions), len(content)]
    text = "".join(content[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return re.search(r"<[/\w!]", html.unescape(text)) is not None


def _folded(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", label.casefold()))


@functools.cache
def _parser(dialect: Dialect, depth: int) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": dialect.html, "inline_definitions": True, "maxNesting": depth})
    # Inline content is parsed block by block, and these rules hide nothing.
    parser.core.ruler.enableOnly("block")
    parser.disable(["emphasis", "entity", "newline"])
    # Some renderers accept any scheme, and then its link hides a title like any other.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    if dialect.extended:
        from mdit_py_plugins.dollarmath import dollarmath_plugin
        from mdit_py_plugins.footnote import footnote_plugin

        parser.enable("table").use(footnote_plugin, inline=False, move_to_end=False)
        parser.use(dollarmath_plugin, allow_labels=False, allow_blank_lines=False, double_inline=True)
    ruler = parser.inline.ruler
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name in _RECORDED:
            ruler.at(name, _recording(name, rule))
    return parser


def _recording(name: str, rule: _InlineRule) -> _InlineRule:
    def recording(state: StateInline, silent: bool) -> bool:
        start = state.pos
        if not rule(state, silent):
            return False
        # An image's text is parsed again as a source of its own, and all of it is hidden already.
        if silent or state.src != state.env["content"]:
            return True
        if name in ("link", "image"):
            label_end = state.md.helpers.parseLinkLabel(state, start + (name == "image"), name == "link")
            state.env["consumed"].append(("label", start, label_end))
        state.env["consumed"].append((name, start, state.pos))
        return True

    return recording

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
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from facevalue._base.characters import lazily
from facevalue._rules.elements import RawHtml, draws_something, hidden_by_html
from facevalue._rules.findings import Extent
from facevalue._rules.syntax import FRONT_MATTER, HIDING_COMMAND, LANGUAGE, LINE_START, TARGET
from facevalue._rules.words import FENCE, IMAGE, LABEL, Hidden, Region, hidden_in, reads_as_a_sentence

_InlineRule = Callable[[StateInline, bool], bool]

# The inline rules of the parser that can hide words, or that show them as code.
_RECORDED = ("backticks", "html_inline", "image", "link", "footnote_ref", "math_inline")
_MAY_HAVE_INLINE = lazily(r"[<\[$`\\]")
# The parts of a block's content that stand unchanged in the text: its lines, less their indentation.
_LINE = lazily(r"[^ \t\n][^\n]*")
# In a table's cell the parser has turned each "\|" into "|".
_CELL_PART = lazily(r"[^ \t|][^|]*")
_OPENING_FENCE = lazily(rf"(?:```|~~~)[`~]*[ \t]*(?:{LANGUAGE}(?!\S))?")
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
# What follows the label of a link or a definition.
_DESTINATION = lazily(r"\][(:]\s*+(<[^\s<>]++>|[^\s<]\S*+)")
_TARGET = lazily(rf"<?{TARGET}(?:[()][!-~]*+)?")
_URL_ALONE = lazily(rf"\]:\s*+{TARGET}\s*+")
_IN_A_LINK = "a link's title or target"
_A_DEFINITION = "a link definition"
_BLOCK_SYNTAX = " \n\t#>*-+|:`~="
_TAG_START = lazily(r"</?[A-Za-z][\w-]*+")

# The parser reads no deeper than these. Each level of a list counts as two.
_MOST_BRACKETS = 20
_MOST_BLOCKS = 64


class Markup(NamedTuple):
    """What a renderer makes of one text."""

    hidden: list[Hidden]  # In the order of the text.
    code: list[Extent]  # Where entities are drawn as they are written.
    undrawn: list[Region]  # All that is not drawn, with or without words in it.
    is_too_deep: bool  # If so, some of it was not read.


class _Dialect(NamedTuple):
    """Renderers differ, and a text can hide words from one that another shows."""

    html: bool  # If False, raw HTML is escaped and so is shown.
    extended: bool  # GitHub's tables, footnotes and maths.


class _Consumed(NamedTuple):
    """What one inline rule took, with offsets in the content of its block."""

    rule: str
    start: int
    end: int
    label_end: int = 0  # For a link or an image, the offset of the "]" after its label.


def read_markup(text: str, *, is_file: bool = False) -> Markup:
    """A file is read only as GitHub draws it, and a server's text in every dialect that can matter."""
    # The parser's own clean-up would change the offsets. A lone CR is an error of its own.
    source = text.replace("\r", " ").replace("\0", "\ufffd")
    # Some versions of `marked` allow "_" in a tag's name, and CommonMark does not.
    source = _TAG_START.sub(lambda tag: tag[0].replace("_", "-"), source)
    if is_file:
        # GitHub shows all of the front matter. It becomes empty lines, so that later offsets stay right.
        source = FRONT_MATTER.sub(lambda front: "\n" * len(front[0]), source)

    on_github = _Parse(source, _Dialect(html=True, extended=_may_be_extended(source)), is_file)
    parses = [on_github]
    if not is_file:
        for dialect in _other_dialects(source, has_html=bool(on_github.html)):
            parses.append(_Parse(source, dialect, is_file=False))

    regions = [Region(*match.span()) for match in _FORGIVEN.finditer(source) if match[0]]
    for parse in parses:
        regions += [*parse.forgiven, *parse.hidden]
        if parse.html:
            regions += hidden_by_html(source, parse.html, is_file=is_file)
        if not is_file:
            regions += parse.sanitised
    return Markup(
        hidden=sorted(hidden_in(text, regions)),
        code=on_github.code,
        undrawn=[region for region in regions if region.what],
        is_too_deep=any(parse.is_too_deep for parse in parses),
    )


def _may_be_extended(source: str) -> bool:
    """Whether the text could have a table, a formula or a footnote."""
    return "|" in source or "$" in source or "[^" in source or "math" in source


def _other_dialects(source: str, *, has_html: bool) -> Iterator[_Dialect]:
    """Those in which this text could hide something that it does not hide on GitHub."""
    may_be_extended = _may_be_extended(source)
    if may_be_extended:
        yield _Dialect(html=True, extended=False)
    # With HTML escaped, only Markdown's own constructs can hide anything.
    if has_html and re.search(r"[\]|$]|```|~~~", source):
        if may_be_extended:
            yield _Dialect(html=False, extended=True)
        yield _Dialect(html=False, extended=False)


class _Content:
    """The content of one block as the parser gives it, and the way from its offsets to those of the text."""

    def __init__(self, source: str) -> None:
        self.source = source
        # Where each of its parts starts, here and in the text.
        self.starts: list[int] = []
        self.starts_in_text: list[int] = []

    def in_text(self, offset: int) -> int:
        part = max(0, bisect_right(self.starts, offset) - 1)
        return self.starts_in_text[part] + offset - self.starts[part]

    def region_in_text(self, region: Region) -> Region:
        # Its end is found from its last character, since the next one may be on another line.
        return region._replace(start=self.in_text(region.start), end=self.in_text(region.end - 1) + 1)


class _Parse:
    """One text in one dialect. The text has only LF for line ends, and no NUL."""

    def __init__(self, text: str, dialect: _Dialect, is_file: bool) -> None:
        self.hidden: list[Region] = []
        # GitHub draws these, but some dialogs remove each one whole because of the HTML in it.
        self.sanitised: list[Region] = []
        self.forgiven: list[Region] = []
        self.code: list[Extent] = []
        self.html: list[RawHtml] = []

        self._text = text
        self._is_file = is_file
        self._parser = _parser(dialect, _MOST_BRACKETS)
        # The two entries at the end stand for lines past the last, at which a block may be said to end.
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text)), len(text), len(text)]
        self._env: dict[str, object] = {}  # The parser's own notes, such as the definitions that it has seen.
        self._shown_labels: set[str] = set()  # The text of each link, as `_folded` gives it.
        self._drawn_references: set[str] = set()  # The definitions that a drawn link or an image uses.
        self._defined_footnotes: set[str] = set()
        self._cursor = 0  # The text before it is accounted for.

        tokens = self._parser.parse(text, self._env)
        # The parser has one limit on nesting, for both brackets and blocks, and deep brackets are slow.
        # So the limit is low at first. The blocks are parsed again with a higher one only if they reach it.
        if _reaches_depth(tokens, _MOST_BRACKETS):
            self._env.clear()
            tokens = _parser(dialect, _MOST_BLOCKS).parse(text, self._env)
        self.is_too_deep = _reaches_depth(tokens, _MOST_BLOCKS)

        # The content of a table's cell is the token after the one that opens the cell.
        is_cell = False
        for token in tokens:
            self._read_block(token, is_cell)
            is_cell = token.type in ("th_open", "td_open")
        self._drop_up_to(len(text))
        # What a definition hides depends on the links that use it, so definitions come last.
        for token in tokens:
            if token.type == "definition":
                self._read_link_definition(token)
            elif token.type == "footnote_reference_open":
                self._read_footnote(token)
            elif token.type == "paragraph_open" and not is_file:
                self._read_loose_definition(token)

    def _extent(self, token: Token) -> Extent:
        first, last = token.map or (0, 0)
        return self._line_starts[first], self._line_starts[last]

    # Blocks

    def _read_block(self, token: Token, is_cell: bool) -> None:
        start, end = self._extent(token)
        if token.type == "fence":
            start = self._read_first_line_of_fence(start, end)
        elif token.type == "definition":
            self._drop_up_to(self._text.find("[", start, end))
            self._cursor = end
        if not token.content:
            return
        self._drop_up_to(start)
        content = self._locate_content(token.content, end, _CELL_PART if is_cell else _LINE)
        if not content.starts:
            return

        whole = Region(content.starts_in_text[0], self._cursor)
        if token.type == "inline":
            self._read_inline(content)
        elif token.type == "html_block":
            self.html.append(RawHtml(whole.start, whole.end, is_inline=False))
            self.sanitised.append(whole._replace(what="a block of HTML"))
        elif token.type == "math_block" or token.info.strip() == "math":
            self._read_formula(whole, has_comments=True)
        else:
            self.code.append((whole.start, whole.end))
            if token.info.lstrip().startswith("mermaid"):
                for comment in _DIAGRAM_COMMENT.finditer(self._text, whole.start, whole.end):
                    self.hidden.append(Region(*comment.span(), "a diagram's comment"))

    def _read_first_line_of_fence(self, start: int, end: int) -> int:
        """Whatever follows the language is hidden. The result is where the code begins."""
        opening = _OPENING_FENCE.search(self._text, start, end)
        if not opening:
            return start
        self._drop_up_to(opening.start())
        number_of_lines = len(self._line_starts) - 2
        next_line = bisect_right(self._line_starts, start, hi=number_of_lines)
        self._cursor = self._line_starts[next_line]
        self.hidden.append(Region(opening.end(), self._cursor, FENCE))
        return self._cursor

    def _locate_content(self, source: str, end: int, parts: re.Pattern[str]) -> _Content:
        """Find each part of a block's content in the text, and move the cursor past it."""
        content = _Content(source)
        for part in parts.finditer(source):
            start = self._text.find(part[0], self._cursor, end)
            if start >= 0:
                self._drop_up_to(start)
                self._cursor = start + len(part[0])
                content.starts.append(part.start())
                content.starts_in_text.append(start)
        return content

    def _drop_up_to(self, end: int) -> None:
        """Record that nothing from the cursor up to `end` is drawn."""
        if end <= self._cursor:
            return
        dropped = self._text[self._cursor : end].strip(_BLOCK_SYNTAX)
        if dropped:
            start = self._text.find(dropped, self._cursor)
            self.hidden.append(Region(start, start + len(dropped), "a part that Markdown does not show"))
        self._cursor = end

    # Within a paragraph, a heading or a cell

    def _read_inline(self, content: _Content) -> None:
        source = content.source
        if not _MAY_HAVE_INLINE.search(source):
            return
        if re.search(r"\][(\[]|!\[", source) and _depth_of_brackets(source) >= _MOST_BRACKETS - 1:
            self.is_too_deep = True
        consumed: list[_Consumed] = []
        self._env.update(content=source, consumed=consumed)
        self._parser.inline.parse(source, self._parser, self._env, [])

        if _is_removed_whole(source, consumed):
            start = content.starts_in_text[0]
            self.sanitised.append(Region(start, self._cursor, "a paragraph that a sanitiser removes"))
        for construct in consumed:
            self._read_construct(construct, content)
        if "\\" in source:
            self._read_formulas_in_brackets(content, consumed)

    def _read_construct(self, construct: _Consumed, content: _Content) -> None:
        region = content.region_in_text(Region(construct.start, construct.end))
        if construct.rule == "backticks":
            self.code.append((region.start, region.end))
        elif construct.rule == "html_inline":
            self.html.append(RawHtml(region.start, region.end, is_inline=True))
        elif construct.rule == "math_inline":
            self._read_formula(region, has_comments=_stands_apart(content.source, construct))
        elif construct.rule == "footnote_ref":
            self.hidden.append(region._replace(what="a footnote's label", is_closed=True))
        else:
            for part in self._hidden_in_link(content.source, construct):
                if part.start < part.end:
                    self.hidden.append(content.region_in_text(part))

    def _read_formulas_in_brackets(self, content: _Content, consumed: list[_Consumed]) -> None:
        for formula in _TEX_BRACKETS.finditer(_without_code(content.source, consumed)):
            is_closed = formula.end() < len(content.source)
            if is_closed:
                region = Region(content.in_text(formula.start()), content.in_text(formula.end()))
                self._read_formula(region, has_comments="\n" in formula[0])

    def _read_formula(self, formula: Region, *, has_comments: bool) -> None:
        text, start, end = self._text, formula.start, formula.end
        for command in _TEX_COMMAND.finditer(text, start, end):
            self.forgiven.append(Region(*command.span()))
        hiding = _TEX_HIDING.search(text, start, end)
        if hiding:
            self.hidden.append(Region(hiding.start(), end, "a formula"))
        if has_comments:
            for comment in _TEX_COMMENT.finditer(text, start, end):
                self.hidden.append(Region(*comment.span(), "a formula"))

    # Links and their definitions

    def _hidden_in_link(self, source: str, link: _Consumed) -> Iterator[Region]:
        """The hidden parts of a link or an image, with offsets in `source`."""
        is_image = link.rule == "image"
        label_start = link.start + len("![" if is_image else "[")
        label = source[label_start : link.label_end]
        rest = source[link.label_end + 1 : link.end]  # "(target)", "[reference]", or nothing.
        is_drawn = draws_something(label)
        if is_image:
            yield Region(link.start, link.label_end + 1, IMAGE, is_closed=True)
        else:
            self._shown_labels.add(_folded(label))

        is_reference = not rest.startswith("(")
        if is_reference and (is_drawn or is_image):
            self._drawn_references.add(normalizeReference(rest[1:-1] or label))
        # In a table of contents, the target repeats what is shown.
        if _folded(label) == _folded(rest):
            return
        if is_reference:
            what = LABEL if self._is_file else _IN_A_LINK
            yield Region(link.label_end + 1, link.end, what, is_closed=True)
        else:
            after_label = Region(link.label_end, link.end - 1, _IN_A_LINK)
            yield from self._hidden_after_label(source, after_label, is_drawn=is_drawn, is_image=is_image)

    def _hidden_after_label(
        self, text: str, after_label: Region, *, is_drawn: bool, is_image: bool
    ) -> Iterator[Region]:
        """The hidden parts of a link's target and title. `after_label` begins at the label's "]".

        The URL of a drawn link is left out, because a person expects one there.
        """
        label_end, end, what = after_label.start, after_label.end, after_label.what
        destination = _DESTINATION.match(text, label_end, end)
        if not destination:
            yield Region(label_end + 1, end, what, is_closed=True)
            return

        start = destination.start(1)
        is_sentence = not is_drawn and reads_as_a_sentence(destination[1])
        expects_a_url = is_drawn or (is_image and not is_sentence)
        if expects_a_url and self._is_file:
            # A file can also link to other files, and to its own headings.
            start = destination.end()
        elif expects_a_url and (url := _TARGET.match(text, start, destination.end())):
            start = url.end()
        # A target counts as hidden on purpose only if it reads as a sentence, because a regular expression
        # such as [a-z](?:[a-z0-9-]+) is a link too.
        yield Region(start, destination.end(), what, is_closed=is_sentence and not is_image)
        yield Region(destination.end(), end, what, is_closed=True)

    def _read_link_definition(self, token: Token) -> None:
        start, end = self._extent(token)
        start = self._text.find("[", start, end)
        label = token.meta["label"]
        label_end = max(start, self._text.find("]:", start + len(label), end))
        # Only the first definition of a label is used.
        is_drawn = token.meta["id"] in self._drawn_references
        self._drawn_references.discard(token.meta["id"])

        if not is_drawn and not _URL_ALONE.fullmatch(self._text, label_end, end):
            self.hidden.append(Region(start, end, _A_DEFINITION, is_closed=True))
            return
        if is_drawn and _folded(label) in self._shown_labels:
            self.forgiven.append(Region(start, label_end))
        what = LABEL if self._is_file else _A_DEFINITION
        self.hidden.append(Region(start, label_end + len("]:"), what, is_closed=True))
        after_label = Region(label_end, end, _A_DEFINITION)
        self.hidden += self._hidden_after_label(self._text, after_label, is_drawn=is_drawn, is_image=False)

    def _read_loose_definition(self, paragraph: Token) -> None:
        start, _ = self._extent(paragraph)
        definition = _LOOSE_DEFINITION.match(self._text, start)
        if definition:
            self.hidden.append(Region(start, definition.end(), _A_DEFINITION, is_closed=True))

    def _read_footnote(self, token: Token) -> None:
        start, end = self._extent(token)
        start = self._text.find("[", start, end)
        label = token.meta["label"]
        # The parser numbers a footnote when something refers to it. Until then its number is -1.
        footnotes = self._env["footnotes"]
        if isinstance(footnotes, dict) and footnotes["refs"][f":{label}"] < 0:
            self.hidden.append(Region(start, end, "a footnote that nothing refers to", is_closed=True))
        elif label in self._defined_footnotes:
            self.hidden.append(Region(start, end, "a footnote that is defined twice", is_closed=True))
        self._defined_footnotes.add(label)


def _reaches_depth(tokens: list[Token], limit: int) -> bool:
    return any(token.level >= limit - 1 for token in tokens)


def _stands_apart(source: str, formula: _Consumed) -> bool:
    """Whether these dollar signs surely enclose a formula, unlike those of prices and variables.

    Few renderers find one in "$4 (10% off) or more ($9)", "4$ less 10% is 3$" or "$HOME is 5% of $DISK".
    """
    before = source[formula.start - 1 : formula.start]
    last_inside = source[formula.end - 2]
    after = source[formula.end : formula.end + 1]
    return not (before.isdigit() or last_inside.isspace() or after.isalnum())


def _depth_of_brackets(source: str) -> int:
    depth = deepest = 0
    for bracket in re.findall(r"[\[\]]", source):
        if bracket == "[":
            depth += 1
            deepest = max(deepest, depth)
        elif depth > 0:
            depth -= 1
    return deepest


def _extents_of(consumed: list[_Consumed], *rules: str) -> list[Extent]:
    return sorted((each.start, each.end) for each in consumed if each.rule in rules)


def _without_code(source: str, consumed: list[_Consumed]) -> str:
    """The source, of the same length, with spaces in place of its code spans."""
    parts = []
    done = 0
    for start, end in _extents_of(consumed, "backticks"):
        parts += [source[done:start], " " * (end - start)]
        done = end
    return "".join([*parts, source[done:]])


def _is_removed_whole(source: str, consumed: list[_Consumed]) -> bool:
    """DOMPurify takes an element for an attack if it has both a comment and text that looks like a tag."""
    markup = _extents_of(consumed, "html_inline", "backticks")
    if not any(source.startswith(("<!", "<?"), start) for start, _ in markup):
        return False
    parts = []
    done = 0
    for start, end in markup:
        # A name with "-" may have had "_", which makes it text to most renderers.
        if not re.match(r"</?\w+-", source[start:end]):
            parts.append(source[done:start])
            done = end
    text = "".join([*parts, source[done:]])
    return re.search(r"<[/\w!]", html.unescape(text)) is not None


def _folded(label: str) -> str:
    """Its words in lower case, so that "Getting started" equals "(#getting-started)"."""
    return " ".join(re.findall(r"[^\W_]+", label.casefold()))


@functools.cache
def _parser(dialect: _Dialect, depth: int) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": dialect.html, "inline_definitions": True, "maxNesting": depth})
    # Inline content is parsed later, block by block.
    parser.core.ruler.enableOnly("block")
    # These rules hide nothing.
    parser.disable(["emphasis", "entity", "newline"])
    # Some renderers accept any scheme, and then its link hides a title like any other.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    if dialect.extended:
        # The hook waits for these to load, and many texts do not need them.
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
    """The parser's rule, which now also notes in the environment what it consumes."""

    def recording(state: StateInline, silent: bool) -> bool:
        start = state.pos
        if not rule(state, silent):
            return False
        # A silent call only looks ahead. And an image's text, which is parsed again as a source of its
        # own, is hidden as a whole already.
        if silent or state.src != state.env["content"]:
            return True
        label_end = 0
        if name == "link":
            label_end = state.md.helpers.parseLinkLabel(state, start, disableNested=True)
        elif name == "image":
            label_end = state.md.helpers.parseLinkLabel(state, start + 1, disableNested=False)
        state.env["consumed"].append(_Consumed(name, start, state.pos, label_end))
        return True

    return recording

"""A quick proof that a Markdown file hides nothing, so that most files need no parser.

The gate stops nearly every real skill, because a skill has code, tables and links. This module reads
just enough to set those aside. It accepts only the usual way to write each, and leaves any other file to
the parser. A property test holds it to this: if it accepts a file, the parser finds nothing there.

The steps are in the order in which a parser works, and each relies on the ones before it:

1. Fenced code is removed. A fence is certain, because HTML and maths, which could swallow one, fail step 4.
2. Link definitions and deep nesting are looked for, since they are blocks and come before any code span.
3. Code spans are *disarmed*: the signs of markup in them are replaced. No span may cross a line end.
4. What is left may have no HTML, image or formula, no link with a title, and no table with an extra cell.
"""

import re

from facevalue._base.characters import ODD_BLANKS, UNDRAWN, lazily
from facevalue._rules.gate import has_entities
from facevalue._rules.syntax import FRONT_MATTER, LANGUAGE

# A pattern that begins with one given character is many times quicker than one that begins with "^".
# So the text is given a line end before its first line, and these patterns begin with a line end.
_MARKERS = r"[-+*>0-9.) ]*+"
_FENCE_LINE = lazily(rf"\n(?P<before>{_MARKERS})(?P<fence>```++|~~~++)(?P<info>.*+)")
_LANGUAGE_ALONE = lazily(rf" *+(?:{LANGUAGE})? *+")
_DEFINITION = lazily(rf"(?s)\n{_MARKERS}\[(?:\^|(?:[^\[\]\\]++|\\.)*+\]:)")
# The parser reads 64 levels of blocks, and a line needs one of these for each level.
_DEEP_BLOCK = lazily(r"\n(?:[ >]|[-+*](?= )|\d++[.)]){48}")
# A "[" that is not closed before the next one. Many of them could nest deeper than the parser reads.
_OUTER_BRACKET = lazily(r"\[(?![^\[\]]*+\])")
_MOST_OUTER_BRACKETS = 16
_MOST_FENCE_INDENT = 3

# A run of backticks, with the rest of its code span if that ends on the same line.
_CODE_SPAN = lazily(r"(`++)(?:((?:[^`\n]++|(?!\1(?!`))`++)++)\1)?")
# In code, each sign of markup becomes NUL. But a table splits its cells first, so "|" is told apart.
_SIGN_IN_CODE, _BAR_IN_CODE = "\0", "\1"
_DISARMED = str.maketrans(dict.fromkeys("<[]()$\\`&", _SIGN_IN_CODE) | {"|": _BAR_IN_CODE})

# These begin before a code span does, and could take its backtick, so that the code would be markup.
_ESCAPE = lazily(r"\\(?:[`$\[\]()]|begin)")
_TAG = lazily(r"<(?!https?://[^\s<>\[\]`]++>)(?:[A-Za-z/!?]|[^\s<`]*+`)")
_LINE_END_IN_PARAGRAPH = r"\n(?! *+\n)"
# "$$", or two dollar signs in one paragraph with a backtick, "%", backslash or bracket between them.
_FORMULA = lazily(
    rf"\$(?:\$|(?:[^$\n`%\\\[\]]++|{_LINE_END_IN_PARAGRAPH})*+[`%\\\[\]](?:[^$\n]++|{_LINE_END_IN_PARAGRAPH})*+\$)"
)

# A link whose text has a letter or a digit, and so is drawn, and whose target has no title.
_DRAWN_LINK = lazily(
    rf"\[[^\w\[\]<&\0\n]*+_*+[^\W_{UNDRAWN}{ODD_BLANKS}][^\[\]\n]*+\]\([^\s<>()\[\]`\\|$\0]*+\)"
)
_TABLE_RULE = lazily(r"\n[ >|:]*+-[ |:-]*+(?=\n)")
_BLANK_LINE = lazily(r"\n *+(?=\n)")


class _NeedsParser(Exception):
    pass


def is_plain_markdown(text: str) -> bool:
    """Whether the parser would surely find nothing in this file. False means only that it must be asked."""
    if has_entities(text) or _SIGN_IN_CODE in text or _BAR_IN_CODE in text:
        return False
    # The parser is given the same text: see `read_markup`.
    body = FRONT_MATTER.sub("", text.replace("\r", " ")).expandtabs(4)
    try:
        prose = _without_fenced_code(f"\n{body}\n")
        if _DEFINITION.search(prose) or _DEEP_BLOCK.search(prose):
            return False
        if len(_OUTER_BRACKET.findall(prose)) > _MOST_OUTER_BRACKETS:
            return False
        disarmed = _CODE_SPAN.sub(_disarmed, prose)
    except _NeedsParser:
        return False
    if _ESCAPE.search(disarmed) or _TAG.search(disarmed) or _has_formula(prose, disarmed):
        return False
    if "![" in disarmed or disarmed.count("](") > len(_DRAWN_LINK.findall(disarmed)):
        return False
    blocks = _BLANK_LINE.split(disarmed)
    return not any(_may_lose_a_cell(block) for block in blocks if "|" in block or _BAR_IN_CODE in block)


def _without_fenced_code(text: str) -> str:
    parts = []
    done = 0
    while opening := _FENCE_LINE.search(text, done):
        parts.append(text[done : opening.start()] + "\n")
        done = _end_of_fence(text, opening)
    parts.append(text[done:])
    return "".join(parts)


def _end_of_fence(text: str, opening: re.Match[str]) -> int:
    """Where the code ends that `opening` begins, if it is code in whatever list it may stand."""
    indent = opening["before"]
    language = opening["info"].strip(" ")
    if indent.strip(" ") or not _LANGUAGE_ALONE.fullmatch(opening["info"]) or language == "math":
        raise _NeedsParser
    # Far enough in, it could be one more line of the paragraph above.
    if len(indent) > _MOST_FENCE_INDENT and not _follows_blank_line(text, opening.start()):
        raise _NeedsParser

    closing = _closing_of(text, opening)
    code = text[opening.end() : closing.start()]
    if language.startswith("mermaid") and "%%" in code:
        raise _NeedsParser
    # A line that is indented less than its fence may end a list, and the code with it.
    if indent:
        lines = code.split("\n")
        if closing["before"] != indent or any(line[: len(indent)].strip(" ") for line in lines):
            raise _NeedsParser
    return closing.end()


def _follows_blank_line(text: str, line_end: int) -> bool:
    return not text[text.rfind("\n", 0, line_end) + 1 : line_end].strip(" ")


def _closing_of(text: str, opening: re.Match[str]) -> re.Match[str]:
    for line in _FENCE_LINE.finditer(text, opening.end()):
        is_bare = not (line["before"] + line["info"]).strip(" ")
        is_near = len(line["before"]) <= len(opening["before"]) + _MOST_FENCE_INDENT
        if is_bare and is_near and line["fence"].startswith(opening["fence"]):
            return line
    raise _NeedsParser


def _disarmed(span: re.Match[str]) -> str:
    """A code span of the same length, with no markup in it."""
    backticks, code = span.groups()
    if code is None:
        raise _NeedsParser
    return backticks + code.replace("\\|", "  ").translate(_DISARMED) + backticks


def _has_formula(prose: str, disarmed: str) -> bool:
    """A formula begins outside code, but it may end inside what would have been code."""
    return any(_FORMULA.match(prose, dollar.start()) for dollar in re.finditer(r"\$", disarmed))


def _may_lose_a_cell(block: str) -> bool:
    """Whether these lines may be a table with a row that has more cells than the table has columns."""
    rules = _TABLE_RULE.findall(f"{block}\n")
    if not rules:
        return False
    if _BAR_IN_CODE in block:
        return True
    columns = min(len(re.findall("-+", rule)) for rule in rules)
    for line in block.replace("\\|", "  ").split("\n"):
        cells = line.strip(" ").removeprefix("|").removesuffix("|").count("|") + 1
        if cells > columns:
            return True
    return False

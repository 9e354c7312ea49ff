"""The comments that tools leave in a file for themselves, which say nothing to a model.

A generator puts a pair of markers round the section that it owns, as in `BEGIN:name` and `END:name`.
A linter is switched off and on. Anyone can write a comment in those shapes, so none is excused whole.
Only its fixed words are, and the words that its author chose are still counted.
"""

import re
from collections.abc import Iterable

from facevalue._base.characters import lazily
from facevalue._rules.words import words_of

_LINTERS = "markdownlint|prettier|textlint|eslint|dprint|deno-fmt|vale|alex|lint|cspell|spell-?checker"
_SWITCHES = "disable|enable|restore|capture|ignore|off|on"
_SWITCH = rf"\A(?:{_LINTERS})[-: ]+(?:{_SWITCHES})(?:-(?:next|line|file|start|end))*"
_LINT_RULE = (
    r"MD0[0-5]\d|line-length|no-inline-html|no-bare-urls|first-line-(?:h1|heading)|no-duplicate-heading"
)
# The value after one of these still counts, since numbers can spell a message.
_LABEL = r"(?:v|version|hash|source)(?=[:=])"
_GENERATED = (
    r"(?:this (?:file|section) (?:is|was) )?(?:auto(?:matically)?[- ]?)?generated"
    r"(?:[- ](?:file|section|content))?(?: (?:by|from|with))?"
)
# It must end its clause. "Do not edit the tests" is the start of a sentence.
_DO_NOT_EDIT = (
    r"(?:please )?(?:do not|don't) (?:edit|modify|remove)(?: or modify)?(?: this (?:file|section|block))?"
    r"(?: manually| directly| by hand)?(?= ?[-.;:!()]|\Z)"
)
# What doctoc, Nx, All Contributors and the makers of tables of contents write, word for word.
_NOTICES = (
    r"generated TOC please keep comment here to allow auto update"
    r"|don't edit this section, instead re-run doctoc to update"
    r"|leave the start & end comments to automatically receive updates"
    r"|all-contributors|table of contents|toc(?:stop)?"
)
_FIXED = lazily(rf"(?i)\b(?:{_NOTICES}|{_SWITCH}|{_LINT_RULE}|{_LABEL}|{_GENERATED}|{_DO_NOT_EDIT})(?!\w)")

_OPENINGS = frozenset(["begin", "beginning", "start"])
_CLOSINGS = frozenset(["end", "stop"])
# A name has none of these, and an English sentence can hardly do without them.
_JOINING_WORDS = frozenset(
    "a all always an and any every if in is it must never not or that the then this to with you your".split()  # noqa: SIM905
)


def count_words(passages: Iterable[str]) -> int:
    """How many words these hidden passages say between them. A passage that is repeated counts once.

    The name that a pair of markers shares counts once, and as half its words. So a file may collect the
    sections of several tools, but a long text cannot pass for their names.
    """
    distinct_passages = {_chosen_words(passage) for passage in passages}
    openings = {words for words in distinct_passages if _OPENINGS.intersection(words)}
    closings = {words for words in distinct_passages if _CLOSINGS.intersection(words)} - openings
    boundaries = _OPENINGS | _CLOSINGS
    # The markers' names are the words that stand in both an opening and a closing.
    words_in_openings = {word for words in openings for word in words}
    words_in_closings = {word for words in closings for word in words}
    names = (words_in_openings & words_in_closings) - boundaries
    if names & _JOINING_WORDS:  # They are a sentence, and not names.
        names = set()

    count = len(names) // 2
    for words in distinct_passages:
        is_marker = (words in openings or words in closings) and not _JOINING_WORDS.intersection(words)
        if is_marker:
            count += sum(word not in names and word not in boundaries for word in words)
        else:
            count += len(words)
    return count


def _chosen_words(passage: str) -> tuple[str, ...]:
    # `words_of` takes any character beyond ASCII for a letter, even a dash.
    on_one_line = re.sub(r"\s+", " ", re.sub("[\u2013\u2014]", "-", passage))
    return tuple(word.casefold() for word in words_of(_FIXED.sub(" ", on_one_line)))

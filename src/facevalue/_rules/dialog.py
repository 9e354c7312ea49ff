"""What a person sees of one string, for the reports and for trust, by the same code as the findings.

The Markdown parser is slow to load and most texts do not need it, so it is imported where it is used.
"""

import json
import re
from collections.abc import Iterable

from facevalue._base.characters import CONTROLS, UNDRAWN
from facevalue._protocol.kinds import Item, is_document
from facevalue._rules.escapes import Decoded, entities_in
from facevalue._rules.findings import Findings, ItemFinding
from facevalue._rules.gate import is_plain, is_plain_content, may_hide_words, unusual_in
from facevalue._rules.markers import count_words
from facevalue._rules.padding import padding_in
from facevalue._rules.plain_markdown import is_plain_markdown
from facevalue._rules.rules import NOTE
from facevalue._rules.slips import accepted_in
from facevalue._rules.syntax import MOST_MARKUP, MOST_MARKUP_IN_A_FILE, markup_size
from facevalue._rules.walk import inspect_items
from facevalue._rules.words import NAME_OF_TAG, SENTENCE, worth_a_finding

_UNDRAWN_RUN = f"[{UNDRAWN}{CONTROLS}]+"


def decodings(text: str) -> dict[int, str]:
    """What each payload in the text says, by where it ends. Raw TAG characters are left to the caller."""
    if is_plain_content(json.dumps(text).encode()):
        return {}
    by_end = {}
    for finding in _findings_in(text, content=True):
        # TAG characters may also be written as entities, such as "&#xE0041;".
        is_raw_tags = finding.rule == "tag-characters" and text[finding.start] != "&"
        if finding.decoded and not is_raw_tags:
            by_end[finding.end] = finding.decoded
    return by_end


def real_language(text: str) -> set[int]:
    """The offsets of the unusual characters that the rules accept as writing, such as Persian's joiners.

    In a text whose characters earn an error or a warning, none is accepted.
    """
    if text.isascii() or not (unusual_in(text) - {"\r"}):
        return set()
    if not is_plain(text) and any(found.severity != NOTE for found in _findings_in(text, content=False)):
        return set()
    return accepted_in(text)


def hidden_passages(name: str, text: str) -> list[str]:
    """The words of each construct that is not drawn, in a file that has no `unreadable` error."""
    if not is_document(name) or not may_hide_words(text):
        return []
    if markup_size(text) > MOST_MARKUP_IN_A_FILE or is_plain_markdown(text):
        return []
    from facevalue._rules.markdown import read_markup

    markup = read_markup(text, is_file=True)
    return [part.text for part in worth_a_finding(markup.hidden, is_file=True)]


def is_sentence(passages: Iterable[str]) -> bool:
    """Whether these say, between them, as many words as would be an error in a server's text.

    Tools' markers say little or nothing: see `markers`.
    """
    return count_words(passages) >= SENTENCE


def as_drawn(text: str) -> str:
    """Roughly what a Markdown dialog shows of a text that hides something, and otherwise the text itself.

    It is still a server's text, and is not yet escaped.
    """
    if is_plain(text):
        return text
    shown = text
    if may_hide_words(text) and markup_size(text) <= MOST_MARKUP:
        shown = _without_hidden_words(text)
    if shown == text and not _findings_in(text, content=False):
        return text
    shown = Decoded(shown, entities_in(shown)).text
    padding = next(padding_in(shown), None)
    if padding:
        shown = shown[: padding.start]
    return re.sub(_UNDRAWN_RUN, "", shown)


def _without_hidden_words(text: str) -> str:
    from facevalue._rules.markdown import read_markup

    markup = read_markup(text)
    # A few placeholders such as <owner> are no finding, and the text makes no sense without them.
    has_only_placeholders = all(part.region.what == NAME_OF_TAG for part in markup.hidden)
    if has_only_placeholders and not worth_a_finding(markup.hidden, is_file=False):
        return text
    parts = []
    done = 0
    for region in sorted(markup.undrawn):
        parts.append(text[done : region.start])
        done = max(done, region.end)
    return "".join([*parts, text[done:]])


def _findings_in(text: str, *, content: bool) -> list[ItemFinding]:
    findings = Findings()
    # The walk parses the markup of a file only under the key "text". So by passing the string as a file's
    # whole value, we get every rule but those that need the parser.
    inspect_items([Item("file", "", text)], findings, content=content)
    return findings.worst_first()

"""Reviews as one page of HTML, which loads nothing. With offers, it is the page of `approve --browser`."""

import base64
import functools
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from facevalue._base.reveal import BLANK, Escaped, brief, counted
from facevalue._policy.review import Review
from facevalue._reports import diagnostics
from facevalue._reports.marks import CLOSE, OPEN, Marking, is_right_to_left
from facevalue._reports.passages import TextLine, text_lines
from facevalue._reports.rows import Row, unfolded
from facevalue._reports.summary import Summary, summaries_of
from facevalue._reports.view import Card, Unit, View
from facevalue._rules.dialog import as_drawn
from facevalue._rules.rules import RULES

# Takes a browser that has seen the page back to it. The page's own script stores the path.
_RETURN = 'if (localStorage.getItem("review")) location.replace(localStorage.getItem("review"));'
_CHANGES = ("added", "removed")


class Offer(NamedTuple):
    """A box to tick. Boxes of one `name` answer one question, so at most one `answer` of theirs is ticked."""

    name: str
    answer: str
    label: Escaped
    # What the person must agree to before the box is ticked.
    warning: Escaped = BLANK


# What boxes can stand beside: a source, one server in it, or one unit.
Subject = Summary | View | Unit


def page(reviews: Sequence[Review], *, full: bool = False) -> str:
    """The page that only shows."""
    return page_of(summaries_of([View(review, full=full) for review in reviews]))


def page_of(summaries: Sequence[Summary], *, offers: Mapping[Subject, Sequence[Offer]] | None = None) -> str:
    """The page, with a section for each summary. With `offers`, it takes answers."""
    views = [view for summary in summaries for view in summary.views]
    ids = {
        unit: f"item-{place}-{number}"
        for place, summary in enumerate(summaries, 1)
        for number, unit in enumerate(summary.units, 1)
    }
    return _template().render(
        summaries=summaries,
        ids=ids,
        has_language=any(view.has_language for view in views),
        full=any(view.full for view in views),
        offers=offers,
        policy=content_policy(has_server=offers is not None),
    )


def way_back(otherwise: Escaped) -> str:
    """A page that leads to the review in the browser that opened it, and says `otherwise` in any other."""
    return f"<!doctype html><title>facevalue</title><p>{escape(otherwise)}</p><script>{_RETURN}</script>"


def content_policy(*, has_server: bool) -> str:
    """Only our own style and scripts may be used, and they may call only the page's own server."""
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; "
        f"style-src {_hash_of(_read('page.css'))}; script-src {_hash_of(_read('page.js'))}"
    )
    if has_server:
        policy += f" {_hash_of(_RETURN)}; connect-src 'self'"
    return policy


def _hash_of(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


@functools.cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"brief": brief, "counted": counted, "passage": _passage, "named": _named}
    environment.globals |= {
        "style": Markup(_read("page.css")),
        "script": Markup(_read("page.js")),
        "Row": Row,
        "rules": RULES,
        "say": diagnostics,
        "unfolded": unfolded,
        "in_a_dialog": _in_a_dialog,
    }
    return environment.get_template("page.html")


def _named(text: Escaped) -> Markup:
    """Our words, with each quoted name in them isolated, so that it cannot reorder the rest."""
    parts = text.split('"')
    # Every second part stood between quotes.
    parts[1::2] = [Markup("<bdi>{}</bdi>").format(name) for name in parts[1::2]]
    return Markup('"').join(parts)


def _passage(row: Row, marking: Marking) -> Markup:
    return Markup("".join(_blocks(text_lines(row, marking), row.numbered)))


def _blocks(lines: Iterable[TextLine], numbered: bool) -> Iterator[str]:
    """Each line is a block with a direction of its own. The style tells a real line break from a wrap."""
    change = ""  # The look of the change that is open, which may go on in the next line.
    for spans, number, sign in lines:
        is_from_right = is_right_to_left("".join(text for look, text in spans if look in ("text", *_CHANGES)))
        direction = "rtl" if is_from_right else "ltr"
        yield "<div"
        if numbered:
            yield f' data-sign="{sign}" data-number="{number or ""}"'
        if is_from_right:
            yield " dir=rtl"
        yield ">"
        # A change is isolated in the line, and its text in the change, so that nothing can move its brackets.
        if change:
            yield f'<span class="{change}"><bdi dir="{direction}">'
        for look, text in spans:
            if look in _CHANGES and text.startswith(OPEN):
                change = look
                yield f'<span class="{change}">{text}<bdi dir="{direction}">'
            elif look in _CHANGES and text == CLOSE:
                change = ""
                yield f"</bdi>{text}</span>"
            elif look in ("text", *_CHANGES):
                yield str(escape(text))
            else:
                yield f'<span class="{look}">{escape(text)}</span>'
        if change:
            yield "</bdi></span>"
        yield "</div>"


def _in_a_dialog(row: Row, card: Card | None) -> Row | None:
    """What a host's approval dialog would show of a text that has a finding.

    None if it would show all of it, and for a change or a document, which are not drawn side by side.
    """
    if card is None or row.text not in card.flagged or row.was is not None or row.numbered:
        return None
    drawn = as_drawn(row.text)
    if drawn == row.text:
        return None
    return Row("", text=drawn.rstrip())

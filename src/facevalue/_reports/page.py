"""A review as one page of HTML, which loads nothing and runs nothing."""

import base64
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files

import jinja2
from markupsafe import Markup, escape

from facevalue._base.reveal import brief, counted
from facevalue._reports import diagnostics
from facevalue._reports.marks import BREAK, as_drawn, marked
from facevalue._reports.terminal import Span
from facevalue._reports.view import View
from facevalue._reports.words import word_diff
from facevalue._rules.gate import is_plain
from facevalue._rules.rules import RULES
from facevalue._rules.text import hits_in


def page(views: Sequence[View]) -> Iterator[str]:
    return _template().generate(views=views)


@functools.cache
def _template() -> jinja2.Template:
    folder = files(__package__)
    style = folder.joinpath("page.css").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "brief": brief,
        "counted": counted,
        "marked": lambda text: _html(marked(text)),
        "diffed": lambda texts: _html(word_diff(*texts)),
        "in_a_dialog": _in_a_dialog,
    }
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    known = {"style": Markup(style), "digest": digest, "rules": RULES, "say": diagnostics}
    return environment.from_string(folder.joinpath("page.html").read_text(encoding="utf-8"), known)


def _html(spans: Iterable[Span]) -> Markup:
    return Markup(
        "".join(
            "\n" if span is BREAK else escape(span.text) if span.look == "text" else _element(span)
            for span in spans
        )
    )


def _element(span: Span) -> str:
    return f'<span class="{span.look}">{escape(span.text)}</span>'


def _in_a_dialog(text: str) -> Markup | None:
    """What is left to see of a text that hides something. None if it hides nothing."""
    if is_plain(text) or next(hits_in(text), None) is None:
        return None
    return _html(marked(as_drawn(text).rstrip(), {}))

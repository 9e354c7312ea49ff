"""Draws a `Review` with the reports that still take a `View`."""

from collections.abc import Iterator, Sequence

from facevalue._policy.review import Review, ReviewItem
from facevalue._policy.snapshot import Audit
from facevalue._reports import diagnostics
from facevalue._reports import review as terminal
from facevalue._reports.view import View


def _view(review: Review) -> View:
    return View(Audit(review.snapshot, review.approval))


def review_lines(review: Review, width: int, *, full: bool = False, approving: bool = False) -> Iterator[str]:
    return terminal.review(_view(review), width, approving=approving)


def item_lines(review: Review, item: ReviewItem, width: int) -> Iterator[str]:
    return terminal.card_lines(
        next(card for card in _view(review).cards if card.item.value is item.value), width
    )


def page(reviews: Sequence[Review], *, full: bool = False) -> str:
    from facevalue._reports.page import page

    return "".join(page([_view(review) for review in reviews]))


def status_lines(review: Review, width: int) -> Iterator[str]:
    return diagnostics.status_lines(_view(review).audit, width)

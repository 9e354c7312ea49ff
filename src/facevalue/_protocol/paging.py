"""Following a list from page to page."""

from collections.abc import Mapping
from typing import Any

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._protocol.kinds import Listing


class Pager:
    """One reading of one list. Send `params` with `listing.method` and `take` the result, until `is_done`."""

    def __init__(self, listing: Listing, params: Mapping[str, Any] | None = None) -> None:
        self.listing = listing
        self.params: dict[str, Any] = dict(params or {})
        self.is_done = False
        self._cursors: set[str] = set()
        self._last: object = None

    def take(self, result: object) -> bool:
        """Whether this page is a new one. Raises `Unreadable` if the list cannot be followed to its end."""
        method, key = self.listing.method, self.listing.key
        self.is_done = True
        if not isinstance(result, dict) or not isinstance(result.get(key), list):
            raise Unreadable(f'its answer to {method} has no "{key}" list')
        cursor = result.get("nextCursor")
        if cursor is None:
            return True
        if cursor == self.params.get("cursor") and result[key] == self._last:
            # Some servers end with an empty cursor, and answer that cursor with the same page.
            return False
        if not isinstance(cursor, str) or cursor in self._cursors:
            raise Unreadable(f"its {method} repeats a cursor, or gives one that is not a string")
        self._cursors.add(cursor)
        if len(self._cursors) >= limits.PAGES:
            raise Unreadable(f"its {method} has more than the limit of {limits.PAGES:,} pages")
        self.params = {**self.params, "cursor": cursor}
        self._last, self.is_done = result[key], False
        return True

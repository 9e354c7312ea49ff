"""The results that a live server has sent so far, within the limits."""

from typing import Any

from facevalue._base import limits
from facevalue._base.errors import Unreadable


class Transcript:
    def __init__(self, message_limit: int) -> None:
        self._results: dict[int, dict[str, Any]] = {}
        self._limit = max(limits.LISTING_BYTES, message_limit)
        self._size = 0

    @property
    def results(self) -> list[dict[str, Any]]:
        return list(self._results.values())

    def add(self, result: dict[str, Any]) -> None:
        self._results[id(result)] = result

    def count(self, size: int) -> None:
        self._size += size
        self.check_size()

    def check_size(self) -> None:
        if self._size > self._limit:
            raise Unreadable(f"it sent more than the limit of {self._limit // limits.MIB} MiB in all")

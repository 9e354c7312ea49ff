"""The requests that the server has yet to answer. This decides whom to answer, never what may pass."""

import os
import queue
import threading
from typing import Any, NamedTuple

from facevalue._protocol.kinds import METADATA_METHODS
from facevalue._proxy.messages import Id, loose

# A server that never answers must not make us grow for ever.
_MOST = 10_000


class Waiting(NamedTuple):
    id: object
    method: str
    # Set for a request that the proxy made itself. None is put there in place of a refused reply.
    inbox: "queue.SimpleQueue[dict[str, Any] | None] | None" = None


class Requests:
    def __init__(self) -> None:
        self._waiting: dict[Id | None, Waiting] = {}
        self._listings: dict[Id | None, str] = {}
        self._answered = threading.Condition()

    def __contains__(self, identifier: object) -> bool:
        return loose(identifier) in self._waiting

    def sent(self, request: Waiting) -> None:
        key = loose(request.id)
        self._waiting[key] = request
        if request.method in METADATA_METHODS:
            self._listings[key] = request.method
        if len(self._waiting) > _MOST:
            self.settle(next(iter(self._waiting.copy().values())).id)

    def own(self, method: str) -> Waiting:
        request = Waiting(f"facevalue-{os.urandom(8).hex()}", method, queue.SimpleQueue())
        self.sent(request)
        return request

    def find(self, identifier: object) -> Waiting | None:
        return self._waiting.get(loose(identifier))

    def settle(self, identifier: object) -> None:
        key = loose(identifier)
        self._waiting.pop(key, None)
        if key in self._listings:
            with self._answered:
                self._listings.pop(key, None)
                self._answered.notify_all()

    def all(self) -> list[Waiting]:
        # A subscription is answered only when it ends.
        return [
            request for request in self._waiting.copy().values() if request.method != "subscriptions/listen"
        ]

    def is_listing(self, method: str) -> bool:
        return bool(self._listings) and method in self._listings.copy().values()

    def wait_for_listing(self, method: str, seconds: float) -> None:
        with self._answered:
            self._answered.wait_for(lambda: not self.is_listing(method), seconds)

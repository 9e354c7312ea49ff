"""What the proxy tells people: on stderr, in the log file, and in the record of what it refused."""

import contextlib
import os
import shlex
import time
from functools import cached_property
from typing import Any

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief, counted, reveal, to_json
from facevalue._protocol.endpoint import Endpoint
from facevalue._protocol.kinds import kinds_in
from facevalue._rules.findings import Problem, as_finding, as_record
from facevalue._rules.rules import NOTE
from facevalue._secrets.masking import Masker
from facevalue._transport.process import write_all

_LINES = 50
_REMEMBERED = 100_000
_PAGES_KEPT = 12


def say(text: str) -> None:
    with contextlib.suppress(OSError):
        write_all(2, f"facevalue: {text}\n".encode())


def _masked(problem: Problem, masker: Masker) -> Problem:
    return problem._replace(
        hit=problem.hit._replace(decoded=masker.apply(problem.hit.decoded)),
        item=problem.item._replace(name=masker.apply(problem.item.name)),
        path=tuple(map(masker.apply, problem.path)),
    )


class Journal:
    def __init__(
        self, name: str, endpoint: Endpoint, also_secret: set[str], lock: str | None, log: str | None
    ) -> None:
        self._name, self._endpoint, self._lock = name, endpoint, lock
        self._also_secret = also_secret
        self._told: set[int] = set()
        self._pages: dict[object, dict[str, Any]] = {}
        self._log = None
        if log:
            try:
                self._log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            except OSError as error:
                raise FacevalueError(f"The log {reveal(log)} cannot be opened: {error.strerror}.") from None

    @cached_property
    def next_step(self) -> str:
        """It holds only what the user gave the proxy, so it may go to the host."""
        verb, lock = ("approve", ["--lock", os.path.abspath(self._lock)]) if self._lock else ("review", [])
        return reveal(shlex.join(["facevalue", verb, "--refused", "--name", self._name, *lock]))

    def _masker(self) -> Masker:
        """Made afresh, since a token may have been issued since the last time."""
        from facevalue._secrets.secrets import Secrets

        return Masker(Secrets.of(self._endpoint, self._also_secret.copy()).certain)

    def tell(self, problems: list[Problem], action: str, more: int = 0, *, once: bool = True) -> None:
        """`action` is what became of the message: "warned", "withheld" or "refused"."""
        if len(self._told) > _REMEMBERED:
            self._told.clear()
        new = []
        for problem in problems:
            key = hash((action, problem.hit, problem.item.key, problem.path))
            if problem.severity != NOTE and not (once and key in self._told):
                self._told.add(key)
                new.append(problem)
        if not new:
            return
        masker = self._masker()
        # Masked before it is cut short, since part of a secret cannot be recognised.
        for problem in (_masked(problem, masker) for problem in new[:_LINES]):
            say(f"{brief(self._name, 60)}: {action}: {as_finding(problem)}")
            if self._log is not None:
                stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                record = {"time": stamp, "server": self._name, "action": action, **as_record(problem)}
                with contextlib.suppress(OSError):
                    write_all(self._log, to_json(record).encode() + b"\n")
        if rest := more + max(0, len(new) - _LINES):
            say(f"{brief(self._name, 60)}: and {counted(rest, 'more finding')}")

    def keep(self, result: dict[str, Any], refused: bool) -> None:
        """Keep the latest form of each page that was refused, and forget one that now passes."""
        page = (*kinds_in(result), str(result.get("nextCursor"))[:200])
        before = self._pages.pop(page, None)
        if refused:
            self._pages[page] = result
            while len(self._pages) > _PAGES_KEPT:
                del self._pages[next(iter(self._pages))]
        if refused or before:
            try:
                self._save()
            except OSError as error:
                say(f"what was refused could not be kept ({error.strerror}); review the server itself")

    def _save(self) -> None:
        from facevalue._policy.snapshot import Snapshot
        from facevalue._store import refused, saved

        while self._pages:
            masker = self._masker()
            pages = [masker.apply(page) for page in self._pages.values()]
            data = saved.dump(
                [Snapshot(self._name, pages, whole=False, masked=masker.used)], indent=None
            ).encode()
            if len(data) <= limits.LISTING_BYTES:
                refused.keep(self._name, self._lock, data, self.next_step)
                return
            del self._pages[next(iter(self._pages))]
        refused.forget(self._name, self._lock)

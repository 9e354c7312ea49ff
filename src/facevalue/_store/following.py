"""One server's approval, kept up to date for a program that runs for days."""

import os
from collections.abc import Callable

from facevalue._base.errors import UnusableLock
from facevalue._policy.approval import Approval
from facevalue._store.lock import read_lock


class Follower:
    def __init__(self, path: str, name: str, complain: Callable[[str], None]) -> None:
        self._path, self._name, self._complain = path, name, complain
        self._stamp = self._stamp_now()
        self._approval = self._read()

    def current(self) -> Approval:
        """The same object, for as long as the file is the same. A lock that goes bad approves nothing."""
        stamp = self._stamp_now()
        if stamp != self._stamp:
            self._stamp = stamp
            try:
                self._approval = self._read()
            except UnusableLock as error:
                self._approval = Approval()
                self._complain(f"{error} Until then, nothing counts as approved.")
        return self._approval

    def _read(self) -> Approval:
        return read_lock(self._path).get(self._name, Approval())

    def _stamp_now(self) -> tuple[int, ...]:
        try:
            status = os.stat(self._path)
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns

"""The locks that are in use: reading what they approve, and recording a choice in one."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from facevalue._app.instructions import (
    regrouped,
)
from facevalue._base.errors import UnusableLock
from facevalue._hosts.machine import Machine
from facevalue._policy.approval import Approval
from facevalue._policy.choice import Choice, apply
from facevalue._protocol.kinds import Item
from facevalue._store import personal, waiting
from facevalue._store.files import write_atomically
from facevalue._store.lock import dump, editing, read_lock, read_policy
from facevalue._store.personal import LOCK_NAME, user_lock
from facevalue._store.trust import Trust


def project_lock(root: Path | None = None) -> str:
    """The real path of the lock for a project's own files. By default, the current project's."""
    return os.path.realpath((root or Machine.current().projects()[-1]) / LOCK_NAME)


def personal_lock() -> str:
    return os.path.realpath(user_lock())


class Locks:
    """The locks, the trust and the policy, each read once. A lock is known by its real path.

    Unless they are `personal`, nobody's trust or acceptance is looked at, and every lock counts as it is.
    """

    def __init__(self, *, personal: bool = True, only: Sequence[str] = ()) -> None:
        """With `only`, a large lock may be read for those names alone."""
        self._only = only
        self.is_personal, self.policy = personal, read_policy()
        self.trust = Trust.read() if personal and not self.policy.exclusive else Trust()
        self.unusable: dict[str, UnusableLock] = {}
        self._held: dict[str, dict[str, Approval]] = {}

    def held(self, lock: str | None) -> dict[str, Approval]:
        """What a lock holds. One that cannot be used holds nothing, and is noted in `unusable`."""
        if lock and lock not in self._held:
            try:
                held = {} if self._only else read_lock(lock, missing_ok=True)
                for name in self._only:
                    held |= {} if name in held else read_lock(lock, missing_ok=True, only=name)
                self._held[lock] = regrouped(held)
            except UnusableLock as error:
                self._held[lock], self.unusable[lock] = {}, error
        return self._held[lock] if lock else {}

    def accepted(self, lock: str, names: Iterable[str]) -> dict[str, Approval]:
        """What counts for this person, of these approvals in a repository's lock."""
        held = self.held(lock)
        some = {name: held[name] for name in names if name in held}
        if not (some and self.is_personal) or self.policy.exclusive or personal.is_user_lock(lock):
            return some
        return personal.as_accepted(lock, some, trusted=self.trust.covers(Path(lock)))

    def unaccepted(self, lock: str, names: Iterable[str]) -> list[str]:
        """Those of these approvals that are, in part, only the answer of the repository's authors."""
        return [
            name for name, part in self.accepted(lock, names).items() if part is not self.held(lock)[name]
        ]

    def enforced(self, record: waiting.Record) -> Approval | None:
        """The approval that the proxy which kept this record holds its server to."""
        lock, name = record.lock, record.name
        own = self.held(lock).get(name)
        # The proxy reports no error that counts for it as accepted, so this is right for any kind of lock.
        if lock and own and self.is_personal and not personal.is_user_lock(lock):
            own = personal.as_accepted(lock, {name: own}, trusted=True)[name]
        return self.policy.applied(name, own, record.snapshot.items) if lock else None


def record_in_lock(
    lock: str, choices: Sequence[Choice], *, earlier: Sequence[Choice] = (), of_lock: Collection[str] = ()
) -> None:
    """Write these choices into a lock, and note that this person accepted them.

    `earlier` are this run's other choices for the same names. `of_lock` has the names whose review was of
    what the lock itself holds.
    """
    with editing(lock) as approvals:
        apply([*earlier, *choices], approvals)
    read: dict[str, list[Item]] = defaultdict(list)
    for choice in choices:
        read[choice.review.name] += choice.approved
    as_data = [*of_lock, *(choice.review.name for choice in choices if choice.pin_resources is False)]
    # In a home that cannot be written the approval stands, and only the question comes again.
    with contextlib.suppress(OSError):
        personal.accept(lock, approvals, read, as_data)


def make_lock(lock: str) -> None:
    """A proxy does not start without its lock, and there is none yet if nothing was approved."""
    if not os.path.lexists(lock):
        Path(lock).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(lock), dump({}).encode(), expected=None)

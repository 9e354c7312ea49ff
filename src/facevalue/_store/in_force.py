"""Which approval is in force for a server. The proxy, the guard, `status`, the hook and `approve` ask here.

It is worked out in this order:

1. Begin with what the lock holds under the server's name.
2. If the lock is a repository's, leave out hidden text that this person has not accepted.
3. Add the person's own rejections, which a branch's lock may lack, and their trust in the server.
4. Apply the organisation's policy.
"""

import os
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from facevalue._base.errors import UnusableLock
from facevalue._base.reveal import Escaped
from facevalue._policy.approval import Approval, Servers
from facevalue._policy.organisation import Policy, UnderPolicy
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import Item
from facevalue._store import policy_file
from facevalue._store.answers import Answers, answers_file, read_answers
from facevalue._store.lock import (
    in_own_file,
    lies_in_project,
    own_file,
    read_lock,
    read_policy,
    stamp_of,
    stamp_of_file,
)
from facevalue._store.lock_format import is_for_files
from facevalue._store.personal import OwnAnswers, is_user_lock
from facevalue._store.trust import Trust, Wrapped, trust_file

# How often a running program looks at the policy, at the person's answers, and in a large folder.
_POLL_SECONDS = 1
_FEW_FILES = 8


@dataclass(frozen=True)
class Place:
    """Where one server's approval is."""

    lock: str
    name: str
    # Whether others can write that lock, because it comes with the project that the proxy runs in.
    is_in_project: bool = False

    @classmethod
    def of_proxy(cls, lock: str, name: str, start: Path) -> "Place":
        """For a proxy that runs in the folder `start`."""
        is_in_project = lies_in_project(lock, start) and not is_user_lock(lock)
        return cls(os.path.realpath(lock), name, is_in_project)


@dataclass
class InForce:
    """All that decides an approval, apart from the lock."""

    policy: Policy = field(default_factory=Policy)
    # None in a check for CI and in the guard, which must not depend on who runs them.
    answers: Answers | None = None
    trust: Trust = field(default_factory=Trust)

    @classmethod
    def read(cls, *, personal: bool) -> "InForce":
        policy = read_policy()
        if not personal:
            return cls(policy)
        if policy.exclusive:
            return cls(policy, read_answers())
        return cls(policy, read_answers(), Trust.read())

    def approval(self, place: Place, held: Approval | None, listed: Iterable[Item] = ()) -> Approval | None:
        """The approval in force, or None if nobody has answered for this server.

        `held` is what the lock holds under the server's name, and `listed` is what it is known to list.
        """
        return self.policy.applied(place.name, self.before_policy(place, held), listed)

    def before_policy(self, place: Place, held: Approval | None) -> Approval | None:
        """The first three steps. A running proxy takes the last one itself, as its server lists items."""
        if self.answers is None:
            return held
        own = OwnAnswers(self.answers, place.lock, place.name)
        is_trusted = Wrapped.of(place.lock, place.name) in self.trust.wrapped
        if held is None and not (is_trusted or own.rejected):
            return None
        approval = held or Approval()
        if place.is_in_project:
            approval = _without_hidden_text(approval, own)
        return approval.but(rejected=approval.rejected | own.rejected, trusted=is_trusted)


def _without_hidden_text(approval: Approval, own: OwnAnswers) -> Approval:
    items = approval.items
    not_accepted = [item for item in items if not (own.has_answered and own.accepts(item))]
    errors = judge(not_accepted, relisted=set(not_accepted)).findings.first_errors
    hiding = {error.item for error in errors}
    return approval.with_only(item for item in items if item not in hiding)


class LockWatcher:
    """The approvals in force, kept up to date for a program that runs for days.

    Raises `UnusableLock` at the start. A lock that goes bad later approves nothing until it is mended.
    """

    def __init__(
        self,
        path: str,
        name: str | None,
        complain: Callable[[Escaped], None],
        *,
        outlives_file: bool = False,
        personal: bool = False,
    ) -> None:
        """With a `name`, only that server counts. With `outlives_file`, a deleted lock stays in force.

        With `personal`, the answers of the person who runs this program count too.
        """
        self._complain = complain
        self._is_personal = personal
        self._lock = _FollowedLock(path, name, complain, outlives_file=outlives_file)
        self._place: Place | None = None
        if name is not None:
            self._place = Place.of_proxy(path, name, Path.cwd()) if personal else Place(path, name)
        self._in_force = InForce()
        self._stamp: Hashable = None
        self._due_at = 0.0
        self._current: dict[str, Approval] | None = None

    def current(self) -> dict[str, Approval]:
        """The same object, for as long as nothing that decides it has changed."""
        has_changed = self._lock.follow()
        # The policy and the answers are looked at seldom, so that calls do not pay for it.
        if has_changed or time.monotonic() >= self._due_at:
            has_changed |= self._follow_policy_and_answers()
        if has_changed or self._current is None:
            self._current = self._worked_out()
        return self._current

    def _follow_policy_and_answers(self) -> bool:
        """Read the policy and the person's answers again if need be. True if they have changed."""
        paths = policy_file.watched()
        if self._is_personal:
            paths += [str(answers_file()), str(trust_file())]
        stamp = tuple(map(stamp_of, paths))
        is_news = stamp != self._stamp
        self._stamp = stamp
        self._due_at = time.monotonic() + _POLL_SECONDS
        old_problem = self._in_force.policy.problem
        # A policy that could not be read is tried again each time, since the fault may pass by itself.
        if not (is_news or old_problem):
            return False
        self._in_force = InForce.read(personal=self._is_personal)
        problem = self._in_force.policy.problem
        if problem is None:
            return True
        if problem == old_problem:
            return False  # The policy still cannot be read, so still nothing is approved.
        self._complain(f"Nothing counts as approved: {problem}.")
        return True

    def _worked_out(self) -> dict[str, Approval]:
        held, place = self._lock.held, self._place
        approvals: dict[str, Approval]
        if place is None:
            approvals = Servers({name: each for name, each in held.items() if not is_for_files(each)})
        else:
            approvals = {place.name: self._in_force.before_policy(place, held.get(place.name)) or Approval()}
        if self._in_force.policy:
            return UnderPolicy(approvals, self._in_force.policy, is_named=place is not None)
        return approvals


class _FollowedLock:
    """What a lock holds, read again whenever it changes. With a `name`, other servers may be left out."""

    def __init__(
        self, path: str, name: str | None, complain: Callable[[Escaped], None], *, outlives_file: bool
    ) -> None:
        self._path = path
        self._name = name
        self._complain = complain
        self._outlives_file = outlives_file
        self._must_retry = False
        self.held = self._read()

    def follow(self) -> bool:
        """Bring `held` up to date. True if it was replaced."""
        is_news = self._new_stamp() != self._stamp
        if not (is_news or self._must_retry):
            return False
        try:
            self.held = self._read()
        except UnusableLock as error:
            exists = os.path.lexists(self._path)
            # Keep trying, because Windows refuses a read while the file is being replaced.
            self._must_retry = exists
            if not is_news:
                return False  # This was a retry, and the failure has been reported.
            if self._outlives_file and not exists:
                return False
            self.held = {}
            self._complain(f"{error} Until then, nothing counts as approved.")
            return True
        self._must_retry = False
        return True

    def _read(self) -> Mapping[str, Approval]:
        """The stamp is taken first, so that a change during the read is seen later."""
        path, name = self._path, self._name
        self._is_folder = os.path.isdir(path)
        self._file_stamps_due_at = 0.0
        self._file_stamps: Hashable = None
        self._own_file: str | None = None
        if self._is_folder and name is not None:
            self._own_file = own_file(path, name)
            self._stamp = self._new_stamp()
            held = in_own_file(path, name)
            if held:
                return held
            self._own_file = None
        self._stamp = self._new_stamp()
        return read_lock(path)

    def _new_stamp(self) -> Hashable:
        """A folder's own stamp changes when a file is added, replaced or removed, but not by an edit.

        So its files are stamped too: only the server's own if it has one, and otherwise all of them. In a
        large folder that is slow, and is done at most once in `_POLL_SECONDS`.
        """
        whole = stamp_of_file(self._path)
        if self._own_file:
            return whole, stamp_of_file(self._own_file)
        if self._is_folder and time.monotonic() >= self._file_stamps_due_at:
            self._file_stamps = stamps = stamp_of(self._path)
            if len(stamps) > _FEW_FILES:
                self._file_stamps_due_at = time.monotonic() + _POLL_SECONDS
        return whole, self._file_stamps

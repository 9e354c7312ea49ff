"""What a lock cannot say, because other people share it or because it holds no command.

- Which items of a repository's lock this person has accepted. The rest are only its authors' answer.
- Which entries of hosts' configs each name in a lock was given to.

Both are kept among the person's `answers.accepted`, as lines of digests. If they are lost, facevalue asks
again. It never accepts more. The lines have these shapes, where a word in capitals is a digest:

    lock PROJECT SERVER answered            The person has answered for this server at least once.
    lock PROJECT SERVER resources as data   They accept that its resources are not pinned.
    lock PROJECT SERVER ITEM                They accept this form of this item.
    name LOCK SERVER PLACE                  This name was given to an entry at this place, or to this command.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from facevalue._policy.approval import Approval
from facevalue._protocol.kinds import Item, Key
from facevalue._store.answers import Answers, Rejection
from facevalue._store.files import personal_folder
from facevalue._store.git import main_checkout
from facevalue._store.state import digest
from facevalue._store.trust import Wrapped

LOCK_NAME = "facevalue.lock"

_ANSWERED = "answered"
_AS_DATA = "resources as data"


def user_lock() -> Path:
    """Where `setup` keeps the servers that this person approves, whatever the project."""
    return personal_folder() / LOCK_NAME


def is_user_lock(lock: str) -> bool:
    return os.path.realpath(lock) == os.path.realpath(user_lock())


class OwnAnswers:
    """What this person has said about one server in one lock. Every worktree of a repository shares it."""

    def __init__(self, answers: Answers, lock: str, name: str) -> None:
        self._answers = answers
        self._server = Wrapped.of(lock, name)
        project = os.path.normcase(main_checkout(Path(os.path.realpath(lock)).parent))
        self._prefix = f"lock {digest(project)} {digest(name)} "

    @property
    def has_answered(self) -> bool:
        """Whether the person has ever accepted anything of this server."""
        return self._prefix + _ANSWERED in self._answers.accepted

    @property
    def accepts_resources_as_data(self) -> bool:
        return self._prefix + _AS_DATA in self._answers.accepted

    def accepts(self, item: Item) -> bool:
        """`item` must be spelled as the lock has it."""
        return self._line_for(item) in self._answers.accepted

    def accept(self, items: Iterable[Item], *, resources_as_data: bool) -> None:
        self._answers.accepted.add(self._prefix + _ANSWERED)
        self._answers.accepted.update(map(self._line_for, items))
        if resources_as_data:
            self._answers.accepted.add(self._prefix + _AS_DATA)

    def accept_only(self, left: Approval) -> None:
        """Stop accepting whatever is not in `left`, so that it waits if a teammate approves it again."""
        lines = {line for line in self._answers.accepted if line.startswith(self._prefix)}
        kept = {self._prefix + _ANSWERED, *map(self._line_for, left.items)}
        if not left.pin_resources:
            kept.add(self._prefix + _AS_DATA)
        self._answers.accepted -= lines - kept

    @property
    def rejected(self) -> dict[Key, str]:
        """The person's own rejections, each with its reason."""
        return {
            (rejection.kind, rejection.name): reason
            for rejection, reason in self._answers.rejections.items()
            if (rejection.lock, rejection.server) == self._server
        }

    def reject(self, keys: Iterable[Key], reason: str) -> None:
        for key in keys:
            self._answers.rejections[Rejection(*self._server, *key)] = reason

    def take_back_rejections(self, keys: Iterable[Key]) -> None:
        for key in keys:
            self._answers.rejections.pop(Rejection(*self._server, *key), None)

    def _line_for(self, item: Item) -> str:
        text = json.dumps([item.key, item.value], sort_keys=True)
        return self._prefix + hashlib.sha256(text.encode()).hexdigest()[:32]


class GivenNames:
    """Which places the names in one lock were given to. A place is a digest of where an entry stands."""

    def __init__(self, answers: Answers, lock: str) -> None:
        self._answers = answers
        self._prefix = f"name {digest(os.path.normcase(os.path.realpath(lock)))} "
        self._places: dict[str, set[str]] = defaultdict(set)
        for line in answers.accepted:
            if line.startswith(self._prefix):
                name_digest, _, place = line.removeprefix(self._prefix).partition(" ")
                self._places[name_digest].add(place)

    def places_of(self, name: str) -> set[str]:
        return self._places[digest(name)]

    def give(self, name: str, place: str) -> None:
        self.places_of(name).add(place)
        self._answers.accepted.add(f"{self._prefix}{digest(name)} {place}")

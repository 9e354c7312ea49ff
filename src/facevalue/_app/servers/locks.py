"""The locks that are in use: reading what they approve, and recording a choice in one."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from facevalue._base.errors import UnusableLock
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.entry import Entry
from facevalue._policy.approval import WHOLE_SERVER, Approval
from facevalue._policy.choice import Choice, apply
from facevalue._protocol.kinds import Item, Key
from facevalue._store import git
from facevalue._store.answers import editing_answers
from facevalue._store.files import personal_folder, write_atomically
from facevalue._store.in_force import InForce, Place
from facevalue._store.lock import editing, not_written, read_lock
from facevalue._store.lock_format import dump, is_for_files
from facevalue._store.own_folder import NotRecorded, agent_here, recording, refuse_under_an_agent
from facevalue._store.personal import LOCK_NAME, OwnAnswers, is_user_lock, user_lock


def project_lock(root: Path | None = None) -> str:
    """The real path of the lock at the top of a project. By default, the current project's."""
    return os.path.realpath((root or Machine.current().projects()[-1]) / LOCK_NAME)


def personal_lock() -> str:
    return os.path.realpath(user_lock())


def place_of_entry(entry: Entry) -> Place | None:
    """Where the entry's proxy finds its approval, or None if it has no lock."""
    if not (entry.wrapped and entry.wrapped.lock):
        return None
    start = Path.cwd()
    if entry.launcher and entry.launcher.cwd:
        start = Path(entry.launcher.cwd)
    return Place.of_proxy(entry.wrapped.lock, entry.lock_name, start)


class Locks:
    """The locks, the person's answers and the policy, each read once. A lock is known by its real path.

    Unless they are `personal`, nobody's answers are looked at, and every lock counts as it is.
    """

    def __init__(self, *, personal: bool = True) -> None:
        self._in_force = InForce.read(personal=personal)
        self.is_personal = personal
        self.policy = self._in_force.policy
        self.trust = self._in_force.trust
        self.unusable: dict[str, UnusableLock] = {}
        self._held: dict[str, dict[str, Approval]] = {}

    def held(self, lock: str) -> dict[str, Approval]:
        """What a lock holds. One that cannot be used holds nothing, and is noted in `unusable`."""
        if lock not in self._held:
            try:
                self._held[lock] = read_lock(lock, missing_ok=True)
            except UnusableLock as error:
                self._held[lock] = {}
                self.unusable[lock] = error
        return self._held[lock]

    def in_force(self, place: Place, listed: Iterable[Item] = ()) -> Approval | None:
        """The approval that a proxy holds this server to, or None if nobody has answered for it."""
        return self._in_force.approval(place, self.held(place.lock).get(place.name), listed)

    def has_answered(self, place: Place) -> bool:
        """Whether this person has ever accepted anything of this server in a lock that is not their own."""
        answers = self._in_force.answers
        return answers is not None and OwnAnswers(answers, place.lock, place.name).has_answered

    def not_accepted(self, place: Place, *, is_own_work: bool = False) -> Approval | None:
        """What a repository's lock approves for a server that is only its authors' answer, if anything is.

        With `is_own_work`, the person is taken to have written the lock, as if they trusted it.
        """
        held = self.held(place.lock).get(place.name)
        answers = self._in_force.answers
        if held is None or answers is None or self.policy.exclusive or is_user_lock(place.lock):
            return None
        own = OwnAnswers(answers, place.lock, place.name)
        enforced = self._in_force.before_policy(replace(place, is_in_project=True), held)
        assert enforced is not None
        waiting = [item for item in held.items if not (own.accepts(item) or enforced.rejects(item.key))]
        lets_resources_through = not (held.pin_resources or own.accepts_resources_as_data)
        if is_own_work or enforced.trusted or self.trust.covers(Path(place.lock)):
            # Trust never covers hidden text, which is what has been left out of `enforced`.
            waiting = [item for item in waiting if not enforced.covers(item)]
            lets_resources_through = False
        if not (waiting or lets_resources_through):
            return None
        return Approval(pin_resources=not lets_resources_through).with_only(waiting)


@contextlib.contextmanager
def editing_lock(lock: str) -> Iterator[dict[str, Approval]]:
    """As `editing`. What goes in the person's own lock is their own answer, which an agent cannot give."""
    with contextlib.ExitStack() as stack:
        if is_user_lock(lock):
            stack.enter_context(recording())
        yield stack.enter_context(editing(lock))


def keeps_own_answers(lock: str) -> bool:
    """Whether an answer in this lock is also noted in the person's own folder.

    Their own lock needs no note. What an agent writes in another is a proposal, until a person accepts it.
    """
    return not (is_user_lock(lock) or agent_here())


def may_have_branches(lock: str) -> bool:
    """Whether a checkout can replace this lock with one that lacks a rejection."""
    return git.top_of(Path(os.path.realpath(lock))) is not None


@contextlib.contextmanager
def unless_there_is_no_home() -> Iterator[None]:
    """A job in CI may write a lock where no folder can be made for a person's answers. It has no hook."""
    try:
        yield
    except NotRecorded:
        if os.path.lexists(personal_folder()):
            raise


def record_in_lock(
    lock: str,
    choices: Sequence[Choice],
    *,
    earlier: Sequence[Choice] = (),
    names_from_lock: Collection[str] = (),
) -> None:
    """Write these choices into a lock, and note that they are this person's.

    `earlier` are this run's other choices for the same names. `names_from_lock` are the servers whose review
    showed what the lock itself holds, and not what they list.
    """
    if names_from_lock:
        refuse_under_an_agent()
    with editing_lock(lock) as approvals:
        apply([*earlier, *choices], approvals)
    of_servers = [choice for choice in choices if _is_a_server(approvals.get(choice.review.name))]
    if not (of_servers and keeps_own_answers(lock)):
        return
    with contextlib.ExitStack() as stack:
        # To accept what a lock holds changes only the person's answers, so then those must be saved.
        if not names_from_lock:
            stack.enter_context(unless_there_is_no_home())
        answers = stack.enter_context(editing_answers())
        for choice in of_servers:
            name = choice.review.name
            own = OwnAnswers(answers, lock, name)
            _note_choice(own, choice, approvals[name], is_of_lock=name in names_from_lock)
            if may_have_branches(lock):
                own.reject(_rejected_by(choice), choice.reason)


def _is_a_server(approval: Approval | None) -> bool:
    return approval is not None and not is_for_files(approval)


def _rejected_by(choice: Choice) -> list[Key]:
    if choice.rejects_server:
        return [WHOLE_SERVER]
    return [each.key for each in choice.rejected]


def _note_choice(own: OwnAnswers, choice: Choice, held: Approval, *, is_of_lock: bool) -> None:
    # The lock may have an older spelling of the same form, and that is the one that will be looked up.
    chosen = Approval()
    chosen.add(choice.approved, (), keep=True)
    agrees_to_setting = is_of_lock or choice.pin_resources is False
    own.accept(
        filter(chosen.covers, held.items), resources_as_data=agrees_to_setting and not held.pin_resources
    )


def make_lock(lock: str) -> None:
    """A proxy does not start without its lock, and there is none yet if nothing was approved."""
    if os.path.lexists(lock):
        return
    try:
        Path(lock).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(lock), dump({}).encode(), expected=None)
    except OSError as error:
        raise not_written(lock, error) from None

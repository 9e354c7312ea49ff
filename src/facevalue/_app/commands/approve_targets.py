"""`facevalue approve` with a target: review what the person named, and record it in a lock."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from facevalue._app import migration
from facevalue._app.commands.check_targets import DEFAULT_LOCK
from facevalue._app.files import file_questions
from facevalue._app.files.snapshots import approvals_for, could_be_committed, is_private_name, require_git
from facevalue._app.questions.question import Person, Question, put_to, questions_about, worst
from facevalue._app.targets import Wanted, find_targets
from facevalue._base.reveal import brief, reveal
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._store.lock import editing, find_lock, read_lock
from facevalue._store.personal import is_user_lock
from facevalue._store.shell import command_line


def approve(wanted: Wanted, person: Person, pin_resources: bool | None = None) -> int:
    """The lock may be missing."""
    lock = wanted.lock or DEFAULT_LOCK
    read_lock(lock, missing_ok=True)  # An unusable lock is reported before any server is started.
    migration.upgrade()
    _warn_of_a_second_lock(lock, person)
    if wanted.instructions is not None:
        require_git()
        _upgrade_files_in(lock, person)

    snapshots = person.list_servers(find_targets(replace(wanted, lock=lock), to_approve=True))
    servers = [snapshot for snapshot in snapshots if not isinstance(snapshot, FileSnapshot)]
    files: list[Snapshot] = [snapshot for snapshot in snapshots if isinstance(snapshot, FileSnapshot)]
    questions = questions_about(servers, lock, read_lock(lock, missing_ok=True), pin_resources)
    if files:
        questions += _about_files(files, lock)
    outcomes = put_to(person, questions, pin_resources)
    _warn_of_mix_ups([outcome.review.snapshot for outcome in outcomes if outcome.recorded], lock, person)
    return worst(outcome.code for outcome in outcomes)


def _about_files(snapshots: Sequence[Snapshot], lock: str) -> list[Question]:
    """A private file stays out of a lock that could be committed, and one's own lock is for servers."""
    pinned = approvals_for(lock, missing_ok=True)
    if is_user_lock(lock):
        return file_questions.about_named(snapshots, None, pinned)
    private = [snapshot for snapshot in snapshots if is_private_name(snapshot.name) and snapshot.items]
    if private and not could_be_committed(lock):
        private = []
    for_the_lock = [snapshot for snapshot in snapshots if snapshot not in private]
    questions = file_questions.about_named(for_the_lock, lock, pinned)
    return questions + file_questions.about_named(private, None, pinned)


def _upgrade_files_in(lock: str, person: Person) -> None:
    held = read_lock(lock, missing_ok=True)
    if migration.upgraded_files(held) == held:
        return
    with editing(lock) as servers:
        upgraded = migration.upgraded_files(servers)
        servers.clear()
        servers.update(upgraded)
    person.warn(
        f"An earlier release wrote {reveal(lock)}, and it has now been brought up to date. Any secret in its "
        "files was masked. If the lock was ever committed, Git's history still has those, so replace them."
    )


def _warn_of_a_second_lock(lock: str, person: Person) -> None:
    """A proxy takes the nearest lock, so a new one in a subfolder would hide the repository's."""
    if os.path.lexists(lock):
        return
    above = find_lock(lock)
    if above.exists():
        person.warn("This makes a second lock, which hides the one in a folder above.")
        person.say(f"To approve in that one, use --lock {command_line([os.path.relpath(above)])}\n")


def _warn_of_mix_ups(recorded: Sequence[Snapshot], lock: str, person: Person) -> None:
    for name, count in Counter(snapshot.name for snapshot in recorded).items():
        if count > 1:
            person.warn(
                f'{count:,} servers are named "{brief(name, 60)}". Each may list what is approved for any.'
            )
    # An approval in the wrong lock looks done, and leaves the host blocked.
    for snapshot in recorded:
        for other in dict.fromkeys(snapshot.proxy_locks):
            if os.path.realpath(find_lock(other)) != os.path.realpath(lock):
                person.warn(f'The proxy for "{brief(snapshot.name, 60)}" reads another lock.')
                person.say(f"To approve there, use --lock {command_line([other])}")

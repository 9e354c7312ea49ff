"""`facevalue revoke`: taking back an answer in a lock, or a person's own approval of a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from facevalue._app import migration
from facevalue._app.commands import answer_by_name
from facevalue._app.commands.check_targets import DEFAULT_LOCK
from facevalue._app.files.file_answers import Answer, FileAnswers, excuse_for, recorded_place
from facevalue._app.files.read import read_found
from facevalue._app.questions.sources import shown
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, counted
from facevalue._hosts.reading.instruction_files import Places
from facevalue._store import approved_files
from facevalue._store.answers import editing_answers, read_answers
from facevalue._store.approved_files import pinned_in
from facevalue._store.lock import read_lock, read_policy
from facevalue._store.own_folder import agent_here
from facevalue._store.trust import Trust


def revoke(word: str, items: Sequence[str], lock: str | None) -> list[Escaped]:
    """`facevalue revoke`. The word is a name in a lock, or the path of what the person has approved."""
    if not word:
        raise FacevalueError("A name is empty. Nothing was changed.")
    migration.upgrade()
    if lock is None and not items and not answer_by_name.is_in_a_lock(word):
        # A folder that has a server's name is not meant, so a path counts only if no lock has the name.
        lines = _revoke_own(word)
        return lines or answer_by_name.revoke(word, items, lock)
    is_pinned = word in pinned_in(read_lock(lock or DEFAULT_LOCK, missing_ok=True))
    lines = answer_by_name.revoke(word, items, lock)
    if is_pinned and not agent_here():
        lines += _revoke_own(str(Places().path_of(word)))
    return lines


def _revoke_own(word: str) -> list[Escaped]:
    """It says nothing if the person has no answer for that path."""
    places = Places()
    path = Path(os.path.abspath(os.path.expanduser(word)))
    paths = places.named(path) if os.path.lexists(path) else []
    loaded = read_found(map(places.at, paths), places)
    contents = [each.content for each in loaded if each.content.path == each.origin.path]
    present = [approved_files.version_of(each.name(places.name_of), each.by_name()) for each in contents]
    named = [recorded_place(each, places) for each in (path, *paths)]

    known = read_answers().approved
    excuses = read_answers().accepted & {excuse_for(each, places) for each in contents}
    at_path = [place for place in known if any(Path(place).is_relative_to(each) for each in named)]
    approved = approved_files.ApprovedVersions(known)
    is_approved = bool(at_path) or any(version and approved.covers(version) for version in present)
    if not (is_approved or excuses):
        return []
    with editing_answers() as answers:
        count = approved_files.take_back(answers, at_path, present)
        answers.accepted -= excuses
    lines: list[Escaped] = []
    if is_approved:
        lines.append(f"Revoked {counted(count, 'version')} of {shown(path)}, wherever that text appears.")
    if excuses:
        lines.append(f"{shown(path)} is no longer let through unchecked.")
    trust = Trust.read()
    files = FileAnswers(trust, read_policy(), places).loaded_by(None)
    if trust.covers(path) or any(file.path in paths and file.answer is Answer.TRUSTED for file in files):
        lines.append("It is still trusted. `facevalue trust --undo` takes that back.")
    return lines

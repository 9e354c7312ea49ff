"""The work of `facevalue.approved`: holding the files that a program is about to load to one lock.

A lock names each file by its path from the top of the project where it was approved. A deployed program has
no Git to say where that top was, and may have only a subfolder of the project. So each file is named here
by its path from the nearest folder that holds both it and the lock, and the lock's names may have one
common prefix more. With the lock at /app/facevalue.lock, the file /app/skills/a/SKILL.md is
"skills/a/SKILL.md", or "services/bot/skills/a/SKILL.md" if the lock was made in a larger repository.
"""

import os
import posixpath
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from facevalue._app.files.read import read_found
from facevalue._app.files.snapshots import snapshot_of
from facevalue._app.migration import upgraded_files
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.instruction_files import Places, is_skill
from facevalue._policy.approval import Approval
from facevalue._policy.decision import MetadataRejected
from facevalue._policy.snapshot import Snapshot
from facevalue._policy.verdict import judge
from facevalue._rules.public import Finding, as_findings
from facevalue._sources.disk import Content
from facevalue._store.lock import read_lock


def require_approved(path: str | os.PathLike[str], lock: str | os.PathLike[str]) -> None:
    """Raise `MetadataRejected` unless all that is at `path` is as the lock has it."""
    path, lock = os.fspath(path), os.fspath(lock)
    approvals = upgraded_files(read_lock(lock))
    if not os.path.lexists(path):
        raise FacevalueError(f'There is nothing at "{brief(path, 200)}". Check the path.')
    target = _absolute(path)
    base = _folder_holding(target, _absolute(lock))
    contents = _contents_at(target, base)
    if not contents:
        raise FacevalueError("The folder holds no skill or instruction file to check. Check the path.")

    names = {_name_of(file, base, prefix="") for content in contents for file in content.files}
    attempts = []
    for prefix in _likeliest_prefixes(names, approvals):
        findings = [_errors_in(_snapshot(content, base, prefix), approvals) for content in contents]
        if not any(findings):
            return
        attempts.append([errors for errors in findings if errors])
    # No prefix fits, so report the one under which the fewest skills and files differ.
    raise _rejection(min(attempts, key=len))


def _absolute(path: str) -> Path:
    """Links keep their names, as they do in a lock, unless a ".." after one would lead somewhere else."""
    absolute = os.path.abspath(path)
    if os.path.realpath(absolute) == os.path.realpath(path):
        return Path(absolute)
    return Path(os.path.realpath(path))


def _folder_holding(target: Path, lock: Path) -> Path:
    lock_folder = Path(os.path.realpath(lock.parent))
    for folder in (target, *target.parents):
        if lock_folder.is_relative_to(os.path.realpath(folder)):
            return folder
    raise FacevalueError("The lock is on another drive. Keep it beside the files that it approves.")


def _contents_at(target: Path, base: Path) -> list[Content]:
    places = Places(replace(Machine.current(), cwd=base))
    paths = places.named(target)
    if target.is_dir() and not is_skill(target):
        # A framework takes any subfolder for a skill, even one with a name such as ".git".
        found = set(map(os.path.realpath, paths))
        children = sorted(target.glob("*"))
        paths += [child for child in children if is_skill(child) and os.path.realpath(child) not in found]
    return [loaded.content for loaded in read_found(map(places.at, paths), places)]


def _name_of(path: Path, base: Path, prefix: str) -> str:
    return posixpath.normpath(prefix + Path(os.path.relpath(path, base)).as_posix())


def _likeliest_prefixes(names: Collection[str], approvals: Mapping[str, Approval]) -> list[str]:
    """The prefixes under which the lock has the most of these names."""
    counts: Counter[str] = Counter()
    for approval in approvals.values():
        for pinned in _files_in(approval):
            # Cut the lock's name before each of its parts. If the tail is a name here, the head is a prefix.
            starts = [0, *(at + 1 for at, character in enumerate(pinned) if character == "/")]
            counts.update(pinned[:start] for start in starts if pinned[start:] in names)
    most = max(counts.values(), default=0)
    return [prefix for prefix, count in counts.items() if count == most] or [""]


def _files_in(approval: Approval) -> list[str]:
    return [name for kind, name in approval.forms if kind == "file"]


def _snapshot(content: Content, base: Path, prefix: str) -> Snapshot:
    return snapshot_of(content, content.files, lambda path: _name_of(path, base, prefix))


def _errors_in(snapshot: Snapshot, approvals: Mapping[str, Approval]) -> list[Finding]:
    """Why one skill or file is not as the lock has it. The list is empty if it is."""
    approval = approvals.get(snapshot.name, Approval())
    errors = []
    if snapshot.reason:
        errors.append(Finding("unreadable", "error", snapshot.reason, item=snapshot.name))
    # What the lock has needs no rules. They take most of the time, and a program is waiting to start.
    others = [item for item in snapshot.items if not approval.covers(item)]
    if others:
        errors += [each for each in as_findings(judge(others, approval).findings) if each.severity == "error"]
    present = {item.name for item in snapshot.items}
    for name in _files_in(approval):
        if name not in present:
            errors.append(Finding("changed", "error", f'file "{brief(name, 200)}" is gone', item=name))
    return errors


def _rejection(errors_of_each: Sequence[Sequence[Finding]]) -> MetadataRejected:
    """A model may read the message, and a file's name is unapproved text too. So it has only counts."""
    findings = [replace(finding, action="refused") for errors in errors_of_each for finding in errors]
    rules = Escaped(", ".join(map(reveal, sorted({finding.rule for finding in findings}))))
    message = Escaped(
        "facevalue refused to load these skills and instruction files: "
        f"the lock does not approve {len(errors_of_each)} of them ({rules}). "
        "To review them, ask the user to run: facevalue approve --instructions PATH --lock LOCK"
    )
    return MetadataRejected(message, findings)

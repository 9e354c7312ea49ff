"""What waits for a person: the pages in which a proxy found an error, exactly as the server sent them.

There is one file for each lock, server and host, since a server may list differently to each host.
"""

import contextlib
import os
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from facevalue._base import limits
from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import reveal, to_json
from facevalue._policy.approval import MOST_RESOURCES, Approval
from facevalue._policy.snapshot import Snapshot
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import Item, Key, items_of
from facevalue._protocol.wire import Parser
from facevalue._store import saved
from facevalue._store.files import decode, patiently, read_file, write_atomically
from facevalue._store.lock import stamp_of_file
from facevalue._store.state import all_folders, digest, own_folder

if TYPE_CHECKING:
    from facevalue._policy.updates import Reason

# In place of a host's name, for what a person left unanswered before any proxy had seen it.
NO_HOST = "(no host)"
_MOST_FILES = 100


@dataclass(frozen=True)
class Record:
    """What waits for one server."""

    # The real path of the proxy's lock, if it had one.
    lock: str | None
    snapshot: Snapshot
    # What the proxy did with each item: "as-approved", "withheld", "refused" or "warned".
    actions: dict[Key, str]
    # The files that it was read from, each with its stamp at the time.
    files: dict[Path, Hashable] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.snapshot.name

    def pending(self, approval: Approval | None) -> dict[Key, str]:
        """`actions`, less the items that were approved since, here or in a lock that a teammate changed."""
        return {item.key: self.actions[item.key] for item in self._waiting(approval or Approval())}

    def withheld(self, approval: Approval | None) -> "dict[Key, Reason]":
        """The approved items that the host has lost, each with its reason. A new item is not among them."""
        approval = approval or Approval()
        lost = [
            item
            for item in self._waiting(approval)
            if item.key in approval.forms and self.actions[item.key] in ("withheld", "refused")
        ]
        if not lost:
            return {}
        # This is slow to load, and the hook seldom needs it.
        from facevalue._policy.updates import CHANGED, why_withheld

        findings = judge(lost, approval, relisted=lost).findings
        return {item.key: why_withheld(findings.first_error(item), approval) or CHANGED for item in lost}

    def _waiting(self, approval: Approval) -> list[Item]:
        """The items that have no answer yet. A long list of resources counts as one."""
        items = [item for result in self.snapshot.results for item in items_of(result)]
        unanswered = [item for item in items if self._is_unanswered(item, approval)]
        # An item that is not pinned, as a trusted server's is not, waits only if it has an error.
        unpinned = [item for item in unanswered if item.pinnable and not approval.pins(item.kind)]
        errors = judge(unpinned, relisted=set(unpinned)).findings.first_errors
        passing = set(unpinned) - {error.item for error in errors}
        left = [item for item in unanswered if item not in passing]
        resources = [item for item in left if item.can_be_data]
        if len(resources) > MOST_RESOURCES:
            resources = resources[:1]
        return [*(item for item in left if not item.can_be_data), *resources]

    def _is_unanswered(self, item: Item, approval: Approval) -> bool:
        if item.key not in self.actions or approval.covers(item) or approval.rejects(item.key):
            return False
        # A change that the server makes at every start need not wait, if the host got an approved form.
        is_routine = self.actions[item.key] == "as-approved" and approval.expects(item)
        return not is_routine


def keep(record: Record, host: str, limit: int = limits.LISTING_BYTES) -> bool:
    """Replace what this host's proxy kept. False if the record is larger than `limit` bytes."""
    folder = own_folder("waiting")
    path = folder / _file_name(record.name, record.lock, host)
    # A proxy takes over what was left in a review, and keeps it up to date from then on.
    patiently(lambda: (folder / _file_name(record.name, record.lock, NO_HOST)).unlink(missing_ok=True))
    if not record.snapshot.results:
        patiently(lambda: path.unlink(missing_ok=True))
        return True
    actions = to_json([[*key, action] for key, action in record.actions.items()])
    listing = saved.dump([record.snapshot], indent=None)
    lock = to_json(record.lock and os.path.realpath(record.lock))
    # The listing is JSON text already. To parse it and write it again would lose its repeated keys.
    data = f'{{"lock": {lock}, "actions": {actions}, "listing": {listing}}}'.encode()
    if len(data) > limit:
        return False
    write_atomically(path, data, private=True)
    with contextlib.suppress(OSError):  # Another proxy may be tidying too.
        for old in sorted(path.parent.glob("*.json"), key=os.path.getmtime)[:-_MOST_FILES]:
            old.unlink()
    return True


def cannot_be_kept() -> Problem | None:
    """Why a proxy could not keep what waits, if it could not."""
    for folder in all_folders("waiting"):
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        # Another environment's folder counts only while its state folder is still there.
        is_in_use = folder == all_folders("waiting")[0] or nearest in (folder, folder.parent)
        # Root passes every check of access, and the host may run as another user, so the mode is read too.
        is_writable = (
            os.path.isdir(nearest) and os.access(nearest, os.W_OK) and nearest.stat().st_mode & 0o222
        )
        if is_in_use and not is_writable:
            return Problem(
                f"facevalue cannot know what waits, since a proxy cannot write in {reveal(str(nearest))}",
                "make that folder writable",
            )
    return None


def kept_by(name: str, lock: str | None, host: str) -> Record | None:
    """What this host's proxy kept when it last ran, or what was left in a review since."""
    folder = all_folders("waiting")[0]
    return _read(folder / _file_name(name, lock, NO_HOST)) or _read(folder / _file_name(name, lock, host))


def records() -> list[Record]:
    """One record for each lock and server. A damaged file is passed over, and its proxy writes it again."""
    merged: dict[tuple[str, str], Record] = {}
    for record in filter(None, map(_read, _files())):
        key = record.name, record.lock or ""
        merged[key] = _joined(merged[key], record) if key in merged else record
    return [merged[key] for key in sorted(merged)]


def _joined(first: Record, second: Record) -> Record:
    snapshot = replace(
        first.snapshot,
        results=[*first.snapshot.results, *second.snapshot.results],
        masked=first.snapshot.masked or second.snapshot.masked,
    )
    return Record(first.lock, snapshot, first.actions | second.actions, first.files | second.files)


def forget(record: Record) -> None:
    """Remove a record that has been answered. What a proxy has written since it was read goes on waiting."""
    for path, stamp in record.files.items():
        if stamp_of_file(path) == stamp:
            with contextlib.suppress(OSError):
                patiently(path.unlink)


def _file_name(name: str, lock: str | None, host: str) -> str:
    # Projects reuse server names, so a record belongs to one lock.
    of_lock = digest(os.path.realpath(lock)) if lock else "unlocked"
    return f"{of_lock}-{digest(name)}-{digest(host)}.json"


def _files() -> Iterator[Path]:
    for folder in all_folders("waiting"):
        with contextlib.suppress(OSError):
            yield from sorted(folder.glob("*.json"))


def _read(path: Path) -> Record | None:
    try:
        # The stamp is taken first, so that a file which is replaced during the read is not forgotten later.
        stamp = stamp_of_file(path)
        document = Parser().whole(decode(read_file(path, limits.LISTING_BYTES)))
        [snapshot] = saved.load(document["listing"])
        actions = {(str(kind), str(name)): str(action) for kind, name, action in document["actions"]}
        return Record(document["lock"] and str(document["lock"]), snapshot, actions, {path: stamp})
    except (Unreadable, LookupError, TypeError, ValueError):
        return None

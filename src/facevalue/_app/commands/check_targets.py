"""The work of the commands that record nothing: scan, review, diff, demo and login.

Every command imports this module, so what only one of them needs is imported where it is used.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from facevalue._app.targets import Target, Wanted, find_targets
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped
from facevalue._policy.approval import Approval
from facevalue._policy.review import Review, exit_code, reviews_of
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Local, Remote
from facevalue._store.lock import read_lock

if TYPE_CHECKING:
    from facevalue._policy.comparison import ServerChange

DEFAULT_LOCK = Escaped("facevalue.lock")

# Gets a person's consent, lists the servers, and gives the snapshots of all the targets.
Lister = Callable[[list[Target]], list[Snapshot]]


class Checked(NamedTuple):
    """The reviews to draw, and the command's exit code."""

    reviews: list[Review]
    code: int


def check(wanted: Wanted, lister: Lister, *, to_read: bool, fail_on_warning: bool = False) -> Checked:
    """Judge what `wanted` names, against its lock if it has one. A review is `to_read`, and a scan is not."""
    # An unusable lock is reported before any server is started.
    approvals = None
    if wanted.lock is not None:
        approvals = read_lock(wanted.lock)
    snapshots = lister(find_targets(wanted))
    if approvals is not None and wanted.instructions is not None:
        from facevalue._app.files.file_questions import with_own_answers
        from facevalue._app.migration import upgraded_files

        approvals = with_own_answers(upgraded_files(approvals), snapshots)
    reviews = reviews_of(snapshots, approvals, to_read=to_read)
    if fail_on_warning and any(review.findings.counts["warning"] for review in reviews):
        return Checked(reviews, 1)
    return Checked(reviews, exit_code(reviews))


def diff(old_lock: str, new_lock: str) -> "tuple[list[ServerChange], int]":
    """The servers that differ, and 1 if a version that the new lock adds has an error."""
    from facevalue._policy.comparison import compare

    changes = compare(_side_of_a_diff(old_lock), _side_of_a_diff(new_lock))
    has_errors = any(change.errors for change in changes)
    return changes, 1 if has_errors else 0


def _side_of_a_diff(lock: str) -> dict[str, Approval]:
    from facevalue._app.migration import upgraded_files

    # Git gives this name, on every system, for a file that one side does not have.
    if lock in ("/dev/null", os.devnull):
        return {}
    return upgraded_files(read_lock(lock))


def demo() -> Checked:
    """Scan the bundled server. The code is 3 unless exactly the tools that hide text are found out."""
    import asyncio

    from facevalue._demo import tools
    from facevalue._sources.live import SnapshotRequest, take_snapshot

    snapshot = asyncio.run(
        take_snapshot(SnapshotRequest(Local((sys.executable, "-P", "-m", "facevalue._demo"))))
    )
    review = Review(replace(snapshot, name="demo"), None)
    found = {each.name for each in review.items if each.kind == "tool" and each.conceals}
    if review.reason or found != set(tools.CONCEALING):
        return Checked([review], 3)
    return Checked([review], 0)


def login(wanted: Wanted, lister: Lister) -> tuple[list[Snapshot], int]:
    """List the remote servers with a `lister` that logs in. The code is 3 unless every one is ready."""
    targets = [target for target in find_targets(wanted) if isinstance(target.endpoint, Remote)]
    if not targets:
        raise FacevalueError("Give the URL of a remote server, or a config that has one.")
    snapshots = lister(targets)
    has_failed = any(snapshot.reason for snapshot in snapshots)
    return snapshots, 3 if has_failed else 0

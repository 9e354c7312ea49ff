"""The names that scan and demo still import."""

from collections.abc import Mapping
from pathlib import Path

from facevalue._cli.output import echo_lines as echo_lines
from facevalue._policy.approval import Approval
from facevalue._policy.snapshot import Audit, Snapshot, note_collisions
from facevalue._store.lock import read_lock


def audits_of(snapshots: list[Snapshot], servers: Mapping[str, Approval] | None) -> list[Audit]:
    audits = [Audit(s, None if servers is None else servers.get(s.name, Approval())) for s in snapshots]
    note_collisions(audits)
    return audits


def lock_at(path: Path | None) -> dict[str, Approval] | None:
    return None if path is None else read_lock(path)

"""Files whose text a review does not have, which keep it from being called checked."""

from facevalue._base.reveal import brief, counted
from facevalue._policy.snapshot import Snapshot
from facevalue._policy.verdict import Verdict
from facevalue._protocol.kinds import Item
from facevalue._protocol.skills import manifest_of


def lacks_files(snapshot: Snapshot, item: Item) -> bool:
    """Whether this is a skill of which we have only the digests, as in a list that a proxy kept."""
    was_read = item.key in snapshot.files or item.key in snapshot.obstacles
    return item.kind == "skill" and not was_read and bool(manifest_of(item.value))


def unread_files(snapshot: Snapshot, verdict: Verdict) -> str | None:
    """The first reason why some file was not checked. A failed read counts even if its skill is approved."""
    for key, why in snapshot.obstacles.items():
        return f"{Item(*key, None).label}: {why}"
    covered = set(verdict.covered)
    items = [item for item in verdict.items if item.kind in ("skill", "file") and item not in covered]
    if skills := sum(lacks_files(snapshot, item) for item in items):
        return f"the files of {counted(skills, 'skill')} were not read, since only a live server has them"
    files = [item for item in items if item.kind == "file" and isinstance(item.value, dict)]
    if unreviewed := [file for file in files if "notReviewed" in file.value]:
        first = f'"{brief(unreviewed[0].name, 80)}": {brief(str(unreviewed[0].value["notReviewed"]), 200)}'
        return f"{counted(len(unreviewed), 'file')} not reviewed ({first}), which `approve` pins unread"
    return None

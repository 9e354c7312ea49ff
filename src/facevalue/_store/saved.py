"""The file that `scan --save` writes and the proxy keeps. Every later release must read it."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, reveal_again, to_json
from facevalue._policy.snapshot import FileSnapshot, Snapshot
from facevalue._protocol.kinds import Item, Key
from facevalue._protocol.wire import Ambiguous

_FORMAT, _VERSION = "facevalue-listing", 1


def is_saved(value: object) -> bool:
    """Whether a JSON value is what `dump` writes."""
    # Exactly these keys, so that a server's own result cannot pass for one and go unread.
    return (
        type(value) is dict and set(value) == {"format", "version", "servers"} and value["format"] == _FORMAT
    )


def dump(snapshots: Iterable[Snapshot], indent: int | None = 1) -> str:
    """The text of a saved listing."""
    servers = [
        {
            "name": snapshot.name,
            "reason": snapshot.reason,
            "skipped": snapshot.skipped,
            "whole": snapshot.whole,
            "masked": snapshot.masked,
            "results": [_as_sent(result, 0) for result in _results(snapshot)],
            **{key: value for key, value in _extras(snapshot).items() if value},
        }
        for snapshot in snapshots
    ]
    return to_json({"format": _FORMAT, "version": _VERSION, "servers": servers}, indent=indent) + "\n"


def _results(snapshot: Snapshot) -> Sequence[dict[str, Any]]:
    return [{"files": list(snapshot.forms)}] if isinstance(snapshot, FileSnapshot) else snapshot.results


def _extras(snapshot: Snapshot) -> dict[str, object]:
    return {
        "onDisk": isinstance(snapshot, FileSnapshot),
        "unread": snapshot.unread,
        "obstacles": [[*key, why] for key, why in snapshot.obstacles.items()],
        "skillFiles": [
            [*key, file.name, file.value] for key, files in snapshot.files.items() for file in files
        ],
    }


def load(document: dict[str, Any]) -> list[Snapshot]:
    """The snapshots in a value for which `is_saved` holds."""
    if document["version"] != _VERSION:
        raise Unreadable("it was saved by a newer facevalue; upgrade to read it")
    match document["servers"]:
        case [*servers] if servers:
            return [_snapshot(server) for server in servers]
    raise Unreadable("it holds no servers; save it again")


def _snapshot(server: object) -> Snapshot:
    damaged = Unreadable("one of its servers is damaged; save it again")
    match server:
        case {"name": str(name), "reason": str() | None as reason, "results": [*results], **flags}:
            if not all(isinstance(result, dict) for result in results):
                raise damaged
            # A server with no results must say why, or it would pass for one that was checked.
            if not results and not reason:
                raise damaged
            snapshot = Snapshot(
                name,
                results,
                reason=reason and _escaped(reason),
                skipped=flags.get("skipped") is True and not results,
                whole=flags.get("whole") is not False,
                masked=flags.get("masked") is True,
            )
            with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
                return _with_extras(snapshot, flags)
    raise damaged


def _with_extras(snapshot: Snapshot, saved: dict[Any, Any]) -> Snapshot:
    if saved.get("onDisk") is True:
        [result] = snapshot.results
        if set(result) != {"files"} or not isinstance(result["files"], list):
            raise ValueError
        return FileSnapshot(
            snapshot.name, reason=snapshot.reason, masked=snapshot.masked, forms=result["files"]
        )
    files: dict[Key, list[Item]] = {}
    for kind, name, file, value in saved.get("skillFiles", ()):
        files.setdefault((kind, name), []).append(Item("file", str(file), value, pinnable=False))
    return replace(
        snapshot,
        unread={_escaped(kind): _escaped(why) for kind, why in saved.get("unread", {}).items()},
        obstacles={(kind, name): _escaped(why) for kind, name, why in saved.get("obstacles", ())},
        files=files,
    )


def _escaped(reason: str) -> Escaped:
    """A reason was escaped when it was saved, but the file may have been edited since."""
    return reveal_again(reason[:2000])


class _Repeating(dict[str, Any]):
    """Makes `json` write a repeated key twice, so that the file scans as the server did."""

    repeated: Sequence[str] = ()

    def items(self) -> Any:
        extra = []
        for key in self.repeated:
            # Each such key must be written twice in all, counting the dict's own copy if it has one.
            copies = 1 if key in self else 2
            extra += [(key, self.get(key))] * copies
        return [*extra, *super().items()]


def _as_sent(value: Any, depth: int) -> Any:
    if depth > limits.DEPTH:
        return []  # Still too deep, and no longer too deep to write.
    if isinstance(value, list):
        return [_as_sent(part, depth + 1) for part in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _as_sent(part, depth + 1) for key, part in value.items()}
    if isinstance(value, Ambiguous):
        copy = _Repeating(copy)
        copy.repeated = value.repeated
    return copy

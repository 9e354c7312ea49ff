"""One server's proxy reads and watches its own file, however much else a lock's folder holds."""

import os
import time
from pathlib import Path

from facevalue._policy.approval import Approval
from facevalue._store.in_force import LockWatcher
from facevalue._store.lock import editing
from facevalue._store.lock_format import dump

from support import tool


def approval(text="Adds."):
    return Approval({("tool", "add"): [tool("add", text)]})


def folder_of(count):
    Path("locks").mkdir()
    for name in ["db", *map(str, range(count))]:
        Path(f"locks/{name}.lock").write_text(dump({name: approval()}))


def test_a_named_watcher_looks_at_the_folder_and_its_own_file(monkeypatch):
    folder_of(30)
    Path("locks/7.lock").write_text("Never read.")
    watcher = LockWatcher("locks", "db", print)
    first, seen, stat = watcher.current(), [], os.stat
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda path, **more: seen.append(str(path)) or stat(path, **more))
        assert watcher.current() is first
    assert [path for path in seen if path.startswith("locks")] == ["locks", os.path.join("locks", "db.lock")]
    Path("locks/db.lock").write_text(dump({"db": approval("Edited in place.")}))
    assert watcher.current() == {"db": approval("Edited in place.")}
    Path("locks/db.lock").rename("locks/moved.lock")
    Path("locks/7.lock").unlink()
    assert watcher.current() == {"db": approval("Edited in place.")}
    Path("locks/moved.lock").unlink()
    assert watcher.current() == {"db": Approval()}


def test_a_watcher_of_all_sees_a_write_at_once_and_an_edit_in_place_within_a_second(monkeypatch):
    folder_of(30)
    os.utime("locks", (1, 1))
    now = 10
    monkeypatch.setattr(time, "monotonic", lambda: now)
    watcher = LockWatcher("locks", None, print)
    with editing("locks") as servers:
        del servers["db"]
    assert "db" not in (first := watcher.current())
    now += 1
    assert watcher.current() is first
    Path("locks/7.lock").write_text(dump({"7": approval("Edited in place.")}))
    now += 1
    assert watcher.current()["7"] == approval("Edited in place.")

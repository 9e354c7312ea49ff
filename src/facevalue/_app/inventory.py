"""The inventory: every server and instruction file that a host would load here, and the answer that each has.

`status`, `setup`, `approve` and the hook all work from it. Taking it starts and contacts nothing.
"""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from facevalue._app import migration
from facevalue._app.files.file_answers import Answer, File, FileAnswers
from facevalue._app.files.snapshots import changed_files
from facevalue._app.hook.offer import HostHook, hooks_here
from facevalue._app.servers.locks import project_lock
from facevalue._app.servers.server_answers import ServerState, take_servers
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped
from facevalue._hosts.editing.namesakes import lock_of
from facevalue._store.approved_files import pinned_in

ONE_COMMAND = Escaped("facevalue approve")


class Pinned(NamedTuple):
    """An instruction file in a lock, as a check for CI sees it."""

    name: str
    lock: str
    changed: bool


@dataclass
class Inventory(ServerState):
    """Names and paths are outside text."""

    files: list[File] = field(default_factory=list)
    hosts: list[HostHook] = field(default_factory=list)
    # Only in a check for CI, which has no `files` or `hosts`.
    pinned: list[Pinned] = field(default_factory=list)

    @property
    def waiting_files(self) -> list[File]:
        return [file for file in self.files if file.state == "waiting"]

    @property
    def unprotected_hosts(self) -> list[HostHook]:
        return [host for host in self.hosts if host.hook == "off"]

    @property
    def problems(self) -> list[FacevalueError]:
        """Why the inventory may be incomplete, apart from `unread` and the servers' gaps."""
        of_entries = {lock_of(server.entry) for server in self.servers}
        locks = [error for lock, error in self.locks.unusable.items() if lock not in of_entries]
        return [*locks, *filter(None, [self.blind_spot, self.locks.policy.problem])]

    @property
    def has_questions(self) -> bool:
        """Whether a server or a file waits for an answer."""
        if self.waiting_servers or self.repositories or self.changes:
            return True
        return any(file.holds_a_prompt for file in self.files) or any(file.changed for file in self.pinned)

    @property
    def code(self) -> int:
        """The exit code of `status`."""
        # A file that was let through unchecked has an answer, but is never called clean.
        if self.unread or self.problems or any(file.answer is Answer.EXCUSED for file in self.files):
            return 3
        return 1 if self.has_questions or self.unprotected_hosts else 0


def take() -> Inventory:
    """The inventory of this user and project."""
    migration.upgrade()
    servers = take_servers()
    files = FileAnswers(servers.locks.trust, servers.locks.policy).loaded_by(None)
    hosts = hooks_here({server.entry.host for server in servers.servers})
    return Inventory(**vars(servers), files=files, hosts=hosts)


def take_for_ci(paths: Sequence[Path]) -> Inventory:
    """The inventory of these configs or projects, against their locks. It needs nobody's answer."""
    found = Inventory(**vars(take_servers(paths)))
    # A name in a lock is a path from the top of its project.
    locks = filter(None, (lock_of(server.entry) for server in found.servers))
    projects = dict.fromkeys(locks, Path.cwd())
    for folder in filter(os.path.isdir, paths):
        with contextlib.chdir(folder):
            projects[project_lock()] = Path.cwd()
    for lock, project in projects.items():
        held = found.locks.held(lock)
        if pinned_in(held):
            with contextlib.chdir(project):
                changed = set(changed_files(held))
            names = pinned_in(migration.upgraded_files(held))
            found.pinned += [Pinned(name, lock, name in changed) for name in names]
    return found

"""One server as a host's config describes it, and whether the host runs it protected."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Problem
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._hosts.machine import short_path
from facevalue._hosts.reading.launcher import (
    STEER_PYTHON,
    can_start,
    is_bare,
    not_ours,
)
from facevalue._policy.options import Options
from facevalue._protocol.endpoint import Endpoint, Local
from facevalue._store import policy_file


@dataclass(frozen=True)
class Entry:
    """`name`, `path`, `project` and `plugin` are outside text. Every reason is already escaped."""

    name: str
    host: str
    path: Path
    line: int
    # Set where one file holds the servers of several projects.
    project: str | None = None
    # The project that it belongs to. A user's own entry has none.
    folder: Path | None = None
    # The real server, with variables resolved, even when the entry runs the proxy.
    # It is `None` for a problem or a built-in.
    endpoint: Endpoint | None = None
    # Values that came from variables or files. They count as secrets.
    expanded: tuple[str, ...] = field(default=(), repr=False)
    # The variables and files whose values go to a remote server, in its URL or headers.
    sends: tuple[str, ...] = ()
    disabled: bool = False
    # Why it cannot be launched here, and what to do.
    problem: Problem | None = None
    # It gives no command or URL, by design.
    built_in: bool = False

    # The proxy's options as it will run: FACEVALUE_STRICT is counted, and the paths are absolute.
    wrapped: Options | None = None
    # Whether a checkout decides which file its lock is, as with a relative path or a variable.
    lock_is_shared: bool = False
    # How the host starts that proxy: the words before "proxy", with the entry's variables and folder.
    launcher: Local | None = None
    # Why the host does not run this entry as it seems to, and what to do.
    not_run: Problem | None = None
    # Why it cannot be wrapped, and what to do.
    obstacle: Problem | None = None

    plugin: str | None = None
    # It is the same after the plugin's update.
    plugin_key: str | None = None
    # It is a user's entry that stands in for a plugin's, which has changed since or is gone.
    outdated: bool = False
    # An administrator or a plugin manager writes its file.
    managed: bool = False
    # The person named its file, as against our having found it.
    named: bool = field(default=False, compare=False)

    @property
    def lock_name(self) -> str:
        """The name that it is approved under."""
        return (self.wrapped and self.wrapped.name) or self.name

    @property
    def left_alone(self) -> Problem | None:
        """Why `wrap` will not change it, if it will not."""
        if self.obstacle or self.named or not self.managed:
            return self.obstacle
        advice = Escaped("name the file to change it all the same")
        if self.plugin:
            return Problem("its file belongs to a plugin, whose next update would undo the change", advice)
        return Problem("its file belongs to an administrator", advice)


class Gap(NamedTuple):
    """Why an entry is not protected. It has either a command that mends it, or advice. Text is escaped."""

    reason: Escaped
    command: tuple[str, ...] | None = None
    advice: Escaped | None = None


def gap_in(entry: Entry) -> Gap | None:
    """`None` if the entry is enforced against a lock that exists. What the lock holds is not looked at."""
    fault = fault_in(entry)
    if fault:
        return fault
    options = entry.wrapped
    if options is None and entry.obstacle:
        return Gap(f"not wrapped: {entry.obstacle.cause}", advice=entry.obstacle.advice)
    if options is None and entry.plugin:
        return _mended_by("setup", entry, f"in the plugin {brief(entry.plugin)}, not wrapped")
    if options is None:
        return _mended_by("setup", entry, "not wrapped")
    if not options.enforcing:
        return _mended_by("setup", entry, "warn only")
    if not options.lock:
        return _mended_by("setup", entry, "no lock")
    return None


def fault_in(entry: Entry) -> Gap | None:
    """Why the entry does not do what it says, whatever its mode."""
    if entry.not_run:
        return Gap(entry.not_run.cause, advice=entry.not_run.advice)
    if not (entry.wrapped and entry.launcher):
        return None
    if entry.outdated and entry.plugin:
        plugin = brief(entry.plugin)
        return _mended_by("setup", entry, f"it stands in for the plugin {plugin}, which has changed")
    fault = _fault_in_launcher(entry, entry.launcher)
    if fault:
        return fault
    lock = entry.wrapped.lock
    if lock and not os.path.exists(lock):
        return _mended_by("setup", entry, f"its lock, {reveal(short_path(Path(lock)))}, is gone")
    return None


def _fault_in_launcher(entry: Entry, launcher: Local) -> Gap | None:
    """Why the host would not start our proxy, or would start one that the entry's variables steer."""
    reason = not_ours(launcher, entry.folder)
    if reason:
        return _mended_by("wrap", entry, reason)
    program = launcher.argv[0]
    if not can_start(launcher):
        if is_bare(program):
            return Gap(f"{brief(program)} is not on PATH", advice="install it in a folder that is")
        return _mended_by("wrap", entry, "its facevalue is gone")
    steering = sorted(name for name, value in launcher.env if value and name in STEER_PYTHON)
    if steering and not {"-E", "-I"}.intersection(launcher.argv):
        return _mended_by("wrap", entry, f"its {reveal(steering[0])} also steers the proxy's own Python")
    variable = policy_file.moved_by(launcher.env)
    if variable:
        return Gap(f"its {brief(variable)} moves the organisation's policy", advice="remove that variable")
    return None


def _mended_by(command: str, entry: Entry, reason: Escaped) -> Gap:
    if entry.obstacle:
        return Gap(reason, advice=entry.obstacle.advice)
    if entry.managed and not entry.plugin:
        return Gap(reason, advice="ask the administrator who keeps its file")
    # The command would not find such a file, or would leave it alone.
    if entry.named or entry.managed:
        return Gap(reason, command=("facevalue", command, str(entry.path)))
    return Gap(reason, command=("facevalue", command))

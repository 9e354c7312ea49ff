"""The computer that hosts run on: its folders, and the files at a *place*.

A place is a path that begins with one of the folders below, or with a variable such as `$CODEX_HOME`.
The rest may hold `*`, and `**` for any depth. A prefix such as `windows:` limits it to those systems.

    ~           the user's home
    <config>    $XDG_CONFIG_HOME, or ~/.config
    <app>       where desktop programs keep their settings
    <system>    the root of the file system
    <project>   the working folder, and those above it as far as the top of its repository
    <above>     the working folder, and all those above it
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from facevalue._base.errors import Unreadable
from facevalue._hosts.syntax import parse, table_at
from facevalue._store.files import decode, read_file
from facevalue._store.git import GitCannotSay, top_of, tracks

PROJECT_FOLDERS = ("<project>", "<above>")
# Package managers fill these.
PACKAGE_FOLDERS = ("node_modules", ".venv", "site-packages", "__pycache__")
_WINDOWS_SYSTEM_FOLDERS = ("$ProgramFiles", "$ProgramData")


@dataclass(frozen=True, repr=False, eq=False)
class Machine:
    """`system` is linux, macos or windows. What is found may be remembered for as long as this lives."""

    system: str
    environ: Mapping[str, str]
    cwd: Path
    # The top of the project by a host's own settings. It counts if it lies above the repository's.
    marked_top: Path | None = None

    @classmethod
    def current(cls) -> "Machine":
        """The one that this process runs on."""
        system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, "linux")
        return cls(system, os.environ, Path.cwd())

    @property
    def home(self) -> Path:
        variable = "USERPROFILE" if self.system == "windows" else "HOME"
        return Path(self.environ.get(variable) or Path.home())

    def folder(self, base: str) -> Path | None:
        """The folder that a place begins with, or `None` for a variable that is not set."""
        if base == "~":
            return self.home
        if base == "<app>" and self.system == "macos":
            return self.home / "Library/Application Support"
        if base == "<app>" and self.system == "windows":
            return Path(self.environ.get("APPDATA") or self.home / "AppData/Roaming")
        if base in ("<app>", "<config>"):
            return Path(self.environ.get("XDG_CONFIG_HOME") or self.home / ".config")
        if base == "<system>":
            return Path(self.environ.get("FACEVALUE_SYSTEM_ROOT") or "/")

        variable = base.removeprefix("$")
        if base in _WINDOWS_SYSTEM_FOLDERS and self.environ.get("FACEVALUE_SYSTEM_ROOT"):
            return Path(self.environ["FACEVALUE_SYSTEM_ROOT"], variable)
        if self.environ.get(variable):
            return self.cwd / self.environ[variable]
        return None

    def folders(self, base: str) -> list[Path]:
        """The same for any place. Of a project's folders, the nearest comes first."""
        if base == "<project>":
            return self.projects()
        if base == "<above>":
            return [self.cwd, *self.cwd.parents]
        folder = self.folder(base)
        return [folder] if folder else []

    def projects(self) -> list[Path]:
        """The working folder, and those above it as far as the top of its repository."""
        folders = [self.cwd, *self.cwd.parents]
        tops = {self.cwd, top_of(self.cwd), self.marked_top}
        highest = max(index for index, folder in enumerate(folders) if folder in tops)
        return folders[: highest + 1]

    def paths_at(self, places: Iterable[str]) -> Iterator[Path]:
        """The files and folders that exist at these places."""
        for base, rest in on_system(self.system, places):
            for folder in self.folders(base):
                yield from matching(folder, rest)

    def files_at(self, places: Iterable[str]) -> Iterator[Path]:
        return filter(os.path.isfile, self.paths_at(places))

    def named_in_setting(self, names: object, folder: Path) -> Iterator[Path]:
        """What exists at a path that a setting gives, or at a list of them. Each may be a pattern."""
        for name in strings_in(names):
            # On Windows, even to look for a path that begins with two slashes contacts another machine.
            if "\0" in name or name.replace("\\", "/").startswith("//"):
                continue
            start = self.home if name.startswith("~/") else folder
            path = Path(name.removeprefix("~/"))
            if path.anchor:
                # The search for an absolute path begins at its root or its drive.
                start = start / path.anchor
                path = path.relative_to(path.anchor)
            for found in matching(start, path.as_posix()):
                yield Path(os.path.normpath(found))


def on_system(system: str | None, places: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The first folder and the rest of each place that this system has. `None` stands for any system."""
    for place in places:
        path = place
        # A first folder begins with "~", "<" or "$", so a letter begins a prefix such as "linux,macos:".
        if place[0].isalpha():
            systems, _, path = place.partition(":")
            if system and system not in systems.split(","):
                continue
        base, _, rest = path.partition("/")
        yield base, rest


def under(folders: Iterable[str], *names: str) -> tuple[str, ...]:
    """The place of each name in each folder."""
    return tuple(f"{folder}/{name}" for folder in folders for name in names)


def system_folders(macos: str, linux: str, windows: str) -> tuple[str, ...]:
    """Where an administrator keeps one program's files."""
    return (
        f"macos:<system>/Library/Application Support/{macos}",
        f"linux:<system>/etc/{linux}",
        f"windows:{windows}",
    )


def matching(
    folder: Path, pattern: str, listing: Callable[[Path], list[str]] | None = None
) -> Iterator[Path]:
    """What exists at a pattern below a folder. `glob` would follow a loop of links without end.

    A name with a wildcard matches in upper or lower case, and a plain name is left to the file system.
    With `listing`, a function that gives the names in a folder, plain names match in either case too.
    """
    return map(Path, _matching(str(folder), pattern, listing))


def _matching(folder: str, pattern: str, listing: Callable[[Path], list[str]] | None) -> Iterator[str]:
    names_one_path = not pattern or (listing is None and not _is_a_pattern(pattern))
    if names_one_path:
        path = os.path.join(folder, pattern) if pattern else folder
        if os.path.lexists(path):
            yield path
        return
    first, _, rest = pattern.partition("/")
    if first == "**":
        for below in _folders_under(folder):
            yield from _matching(below, rest or "*", listing)
        return
    names = [first]
    if first not in (".", "..") and (listing or _is_a_pattern(first)):
        in_folder = (listing or names_in)(Path(folder))
        names = [name for name in in_folder if fnmatchcase(name.lower(), first.lower())]
    for name in names:
        yield from _matching(os.path.join(folder, name), rest, listing)


def _is_a_pattern(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def names_in(folder: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        return sorted(os.listdir(folder))
    return []


def entries_in(folder: str) -> list[os.DirEntry[str]] | None:
    """What is in a folder, or `None` if it cannot be listed."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return None


def _folders_under(top: str) -> Iterator[str]:
    seen = set()
    for parent, folders, _ in os.walk(top, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield parent


def is_under(path: Path | str, folder: Path | str) -> bool:
    """`Path.is_relative_to`, for paths that are normal already. It is many times quicker."""
    path, folder = os.path.normcase(path), os.path.normcase(folder)
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_tracked(path: Path) -> bool:
    """Whether Git tracks this file, or any file in this folder."""
    try:
        return tracks(path)
    except GitCannotSay:
        return False  # Where Git does not work, no pull can bring anything.


def short_path(path: Path) -> str:
    """The path as a person would type it. It is not escaped."""
    machine = Machine.current()
    if path.is_absolute():
        for folder, prefix in ((machine.cwd, ""), (machine.home, "~")):
            is_root = folder == folder.parent
            if path.is_relative_to(folder) and not is_root:
                return str(prefix / path.relative_to(folder))
    return str(path)


def read_settings(path: Path) -> object:
    """The file's parsed content, or `None` if it is missing or empty. Raises `Unreadable`."""
    if not os.path.isfile(path):
        return None
    text = decode(read_file(path))
    if not text.strip():
        return None
    return parse(text, path.suffix.lower()).value


def table_in(path: Path, *route: str | int) -> dict[str, Any]:
    """A table in a file, or an empty one. It is for settings whose absence errs on the safe side."""
    with contextlib.suppress(Unreadable):
        return table_at(read_settings(path), route)
    return {}


def strings_in(setting: object) -> list[str]:
    """A setting that is one string or a list of them, as a list."""
    items = setting if isinstance(setting, list) else [setting]
    return [item for item in items if item and isinstance(item, str)]

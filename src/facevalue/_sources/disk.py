"""Reading a skill's folder, or one instruction file. Nothing is executed.

Whatever a host gives a model as text is read, wherever a link leads, or else the reading has a `problem`.
A skill's other files are read if they can be shown, and are otherwise pinned by their digests.

Throughout, `is_given` says that a host gives the file to a model as text, whatever it holds.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._protocol.kinds import is_document
from facevalue._sources.imports import imports_in

_TEXT_BYTES = 2 * limits.MIB
_TOTAL_BYTES = 256 * limits.MIB
_MOST_FILES = 10_000

# These change whenever a skill is fetched, run, opened, edited or approved.
_LEFT_BEHIND = re.compile(
    r"/(?:__pycache__/[^/]*\.pyc|\.(?:pytest|mypy|ruff)_cache/.*|\.in_use/[^/.]*|\.orphaned_at"
    r"|\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|\.[^/]*\.sw[a-p]|[^/]*~|\.#[^/]*)$"
)
_PACKAGES = ("node_modules", ".venv")


class Content(NamedTuple):
    """A skill or an instruction file, as it is on disk. Its secrets are not masked yet."""

    path: Path
    is_folder: bool
    # The content of each file: its "text", or else its digest and why it is "notReviewed".
    files: dict[Path, dict[str, Any]]
    # The files that its documents import. A host gives those to the model too.
    imports: list[Path]
    problem: Escaped | None  # Why it cannot be approved.

    def name(self, name_of: Callable[[Path], str]) -> str:
        """The name of its entry in a lock."""
        return name_of(self.path) + ("/" if self.is_folder else "")

    def by_name(self) -> dict[str, dict[str, Any]]:
        """Its files by their names within it, which are the same under any path. A lone file's is empty."""
        return {_name_within(self.path, path): value for path, value in self.files.items()}


def read_content(path: Path, boundary: Path, name_of: Callable[[Path], str]) -> Content:
    """Of what lies outside `boundary`, only what a host gives a model unasked is read as text."""
    reader = _Reader(boundary, name_of)
    is_folder = os.path.isdir(path)
    try:
        if is_folder:
            reader.read_folder(path)
        else:
            reader.add(path, is_given=True)
    except Unreadable as error:
        reader.problems.insert(0, f"{error}")
    imports = list(dict.fromkeys(reader.imports))
    if imports:
        # A skill's own file is no import, whether the skill was reached by its own name or through a link.
        own = {os.path.realpath(file) for file, value in reader.files.items() if "text" in value}
        imports = [each for each in imports if os.path.realpath(each) not in own]
    return Content(path, is_folder, reader.files, imports, next(iter(reader.problems), None))


def is_left_behind(name: str, texts: Iterable[str] = ()) -> bool:
    """Whether tools make this file by themselves, so that it is no part of the skill that has these texts.

    A skill could keep its real instructions under such a name, but it would have to point to them.
    """
    if not _LEFT_BEHIND.search(f"/{name}") or name.endswith("/SKILL.md"):
        return False
    return not any(name in text for text in texts)


class _Reader:
    def __init__(self, boundary: Path, name_of: Callable[[Path], str]) -> None:
        self._name_of = name_of
        # The real paths of the folders that links may lead into.
        self._allowed = [boundary]
        # The real paths of the top folder, and of each folder that a link has been followed to.
        self._entered: list[Path] = []
        self._bytes_left, self._files_left = _TOTAL_BYTES, _MOST_FILES
        self.files: dict[Path, dict[str, Any]] = {}
        self.imports: list[Path] = []
        self.problems: list[Escaped] = []

    def read_folder(self, top: Path) -> None:
        self._entered = [Path(os.path.realpath(top))]
        if _has_a_skill_file(top):
            self._allowed += self._entered
            self._read_skill(top)
            return
        # It is a folder of rules or the like, which a link has led to. Every document in it is read,
        # even one whose name or folder would be passed over in a skill.
        for path in self._walk(top, self._follows):
            if is_document(path.name):
                self.add(path, is_given=True)

    def _read_skill(self, top: Path) -> None:
        # Files that tools leave behind are set aside, and read only if the skill's text names them.
        left_behind = []
        for path in self._walk(top, self._follows_in_a_skill):
            name = _name_within(top, path)
            if is_left_behind(name):
                left_behind.append((name, path))
            else:
                self.add(path, is_given=is_document(name))
        texts = [value["text"] for value in self.files.values() if "text" in value]
        for name, path in left_behind:
            if not is_left_behind(name, texts):
                self.add(path, is_given=False)

    def _walk(self, top: Path, enters: Callable[[Path], bool]) -> Iterator[Path]:
        """Every file under a folder, SKILL.md first. A folder that is not entered is yielded like a file."""
        for parent, folders, files in os.walk(top, onerror=self._note, followlinks=True):
            names = {*folders, *(name for name in files if name != "facevalue.lock")}
            names.discard(".git")
            # `os.walk` goes on into only the folders that stay in this list.
            folders[:] = sorted(name for name in folders if name in names and enters(Path(parent, name)))
            not_entered = names.difference(folders)
            for name in sorted(not_entered, key=lambda name: (name != "SKILL.md", name)):
                self._spend(files=1)
                yield Path(parent, name)

    def _follows_in_a_skill(self, folder: Path) -> bool:
        return folder.name not in _PACKAGES and self._follows(folder)

    def _follows(self, folder: Path) -> bool:
        """Whether to enter this folder. If it is a link, its target is then remembered as entered."""
        if not folder.is_symlink():
            return True
        real = Path(os.path.realpath(folder))
        if _is_filled_by_tools(folder, real) or not self._is_allowed(real):
            return False
        if any(real.is_relative_to(old) or old.is_relative_to(real) for old in self._entered):
            return False  # It overlaps a folder that is being read, so files would repeat, or never end.
        self._entered.append(real)
        return True

    def _is_allowed(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self._allowed))

    def add(self, path: Path, is_given: bool) -> None:
        """Read one file, and note what it imports."""
        try:
            value = self._value(path, is_given)
        except OSError as error:
            self._note(error, path)
            return
        self.files[path] = value
        if is_given and "text" in value:
            self.imports += imports_in(value["text"], path)

    def _value(self, path: Path, is_given: bool) -> dict[str, Any]:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return self._value_of_link(path, is_given)
        if stat.S_ISDIR(status.st_mode):
            return self._value_of_packages(path, path)
        return self._value_of_file(path, path, status, is_given)

    def _value_of_link(self, path: Path, is_given: bool) -> dict[str, Any]:
        link = {"link": os.readlink(path).replace(os.sep, "/")}
        if not os.path.exists(path):
            return {**link, "notReviewed": "it is a link that leads nowhere, or round in a loop"}
        real = Path(os.path.realpath(path))
        if os.path.isdir(real):
            if any(map(real.is_relative_to, self._entered)) and ".git" not in real.parts:
                return link  # The files that it leads to are items under their own names.
            if self._is_allowed(real) and _is_filled_by_tools(path, real):
                return {**link, **self._value_of_packages(path, real)}
            return {**link, "notReviewed": "it leads out of its folder or project"}
        if real.is_file() and not (is_given or self._is_allowed(real)):
            return {**link, **self._digest(real), "notReviewed": "it leads out of its folder or project"}
        return self._value_of_file(path, real, real.stat(), is_given)

    def _value_of_packages(self, path: Path, real: Path) -> dict[str, Any]:
        """One digest, of the names and contents of all that the folder holds."""
        whole = hashlib.sha256()
        for file in self._walk(real, lambda folder: not folder.is_symlink()):
            name = _name_within(real, file)
            if is_left_behind(name):
                continue
            content: object = False  # For a pipe or a device. Stored digests depend on this value.
            if file.is_symlink():
                content = os.readlink(file)
            elif file.is_file():
                content = self._digest(file)
            whole.update(ascii([name, content]).encode())
            # Some hosts take a skill from any depth.
            if file.name == "SKILL.md" and file.is_file():
                self.add(path / name, is_given=True)
        return {"sha256": whole.hexdigest(), "notReviewed": "it is a folder that tools fill"}

    def _value_of_file(
        self, path: Path, real: Path, status: os.stat_result, is_given: bool
    ) -> dict[str, Any]:
        if not stat.S_ISREG(status.st_mode):
            return self._not_reviewed(path, "it is a pipe or a device", is_given)
        if not is_given and _holds_secrets(real):
            return self._digest(real) | {"notReviewed": "its name says that it holds secrets"}
        if status.st_size > _TEXT_BYTES:
            too_large = limits.too_large(_TEXT_BYTES)
            return self._digest(real) | self._not_reviewed(path, too_large, is_given, advice="split it")
        self._spend(status.st_size)
        # Some files under /proc claim to be empty, and hold secrets or never end.
        text = _text_of(real.read_bytes()) if status.st_size else ""
        if text is None:
            why = "it has a NUL byte, or is not UTF-8 text"
            return self._digest(real) | self._not_reviewed(path, why, is_given)
        return {"text": text}

    def _not_reviewed(
        self, path: Path, why: str, is_given: bool, advice: str = "save it as UTF-8"
    ) -> dict[str, Any]:
        # A host gives the model what it can make of such a file, so it must not be approved unseen.
        if is_given:
            if not is_document(path.name):
                advice = f"{advice}, or put its import between backticks"
            name = brief(self._name_of(path))
            self.problems.append(f'"{name}" cannot be shown: {reveal(why)}; {reveal(advice)}')
        return {"notReviewed": why}

    def _digest(self, path: Path) -> dict[str, Any]:
        size = path.stat().st_size
        self._spend(size)
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256") if size else hashlib.sha256()
        return {"sha256": digest.hexdigest(), "size": size}

    def _spend(self, size: int = 0, files: int = 0) -> None:
        self._bytes_left -= size
        self._files_left -= files
        if self._bytes_left < 0 or self._files_left < 0:
            raise Unreadable(f"it holds more than {_MOST_FILES:,} files or {_TOTAL_BYTES // limits.MIB} MiB")

    def _note(self, error: OSError, path: Path | None = None) -> None:
        name = brief(self._name_of(path or Path(error.filename)))
        self.problems.append(f'"{name}" cannot be opened ({error.strerror}); check the path')


def _has_a_skill_file(folder: Path) -> bool:
    """On macOS and Windows, and for some agent frameworks anywhere, `skill.md` will do."""
    try:
        return "skill.md" in map(str.lower, os.listdir(folder))
    except OSError:
        return False  # The walk reports it.


def _name_within(folder: Path, path: Path) -> str:
    return "/".join(path.parts[len(folder.parts) :])


def _is_filled_by_tools(link: Path, real: Path) -> bool:
    return not {link.name, real.name}.isdisjoint([".git", *_PACKAGES])


def _holds_secrets(path: Path) -> bool:
    # The patterns for secrets are slow to load, and many skills have only documents.
    from facevalue._secrets.files import is_file_of_secrets

    return is_file_of_secrets(path.as_posix())


def _text_of(data: bytes) -> str | None:
    """Hosts read UTF-8 and nothing else. To guess at another encoding would show what no model gets."""
    try:
        return None if b"\0" in data else data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return None

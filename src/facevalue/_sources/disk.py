"""Reading a skill's folder, or one instruction file. Nothing is executed.

Whatever a host gives a model as text is read, wherever a link leads, or else the reading has a `problem`.
A skill's other files are read if they can be shown, and are otherwise pinned by their digests.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._protocol.kinds import is_document

_TEXT_BYTES = 2 * limits.MIB
_TOTAL_BYTES = 256 * limits.MIB
_MOST_FILES = 10_000

# These change whenever a skill is fetched, run, opened, edited or approved.
_LEFT_BEHIND = re.compile(
    r"/(?:__pycache__/[^/]*\.pyc|\.(?:pytest|mypy|ruff)_cache/.*|\.in_use/[^/.]*|\.orphaned_at"
    r"|\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|\.[^/]*\.sw[a-p]|[^/]*~|\.#[^/]*)$"
)
_PACKAGES = ("node_modules", ".venv")
# An import is "@" and a path, in which "\ " is a space. Code is matched too, since no host imports from it.
_CODE_OR_IMPORT = re.compile(
    r"(?m)^ {0,3}(?P<fence>`{3,})[^`\n]*\n(?s:.*?)(?:^ {0,3}(?P=fence)|\Z)"
    r"|(?<![`\\])`[^`\n]++`(?!`)"
    r"|(?<![^\W_])@(?P<path>(?:\\ |[^\s`]){1,1000})"
)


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
        return {"/".join(path.relative_to(self.path).parts): value for path, value in self.files.items()}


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


Source = Content
read_source = read_content


def is_left_behind(name: str, texts: Iterable[str] = ()) -> bool:
    """Whether tools make this file by themselves, so that it is no part of the skill that has these texts.

    A skill could keep its real instructions under such a name, but it would have to point to them.
    """
    return bool(_LEFT_BEHIND.search(f"/{name}")) and not any(name in text for text in texts)


class _Reader:
    def __init__(self, boundary: Path, name_of: Callable[[Path], str]) -> None:
        self._within, self._name_of = [boundary], name_of
        self._bytes_left, self._files_left = _TOTAL_BYTES, _MOST_FILES
        self._entered: list[Path] = []  # The real paths of the folders that are read.
        self.files: dict[Path, dict[str, Any]] = {}
        self.imports: list[Path] = []
        self.problems: list[Escaped] = []

    def read_folder(self, top: Path) -> None:
        is_skill = os.path.lexists(top / "SKILL.md")
        self._entered = [Path(os.path.realpath(top))]
        self._within += self._entered * is_skill
        left_behind = []
        for path in self._walk(top, follow=True):
            if is_left_behind(name := path.relative_to(top).as_posix()):
                left_behind.append((name, path))
            elif is_skill or is_document(name):
                self.add(path, is_given=is_document(name))
        texts = [value["text"] for value in self.files.values() if "text" in value]
        for name, path in left_behind:
            if not is_left_behind(name, texts):
                self.add(path, is_given=False)

    def _walk(self, top: Path, *, follow: bool = False) -> Iterator[Path]:
        """Every file under a folder, SKILL.md first. A folder that is not entered is given itself."""
        for parent, folders, files in os.walk(top, onerror=self._note, followlinks=True):
            names = {*folders, *files} - {".git", "facevalue.lock"}
            folders[:] = sorted(f for f in folders if f in names and self._enters(Path(parent, f), follow))
            for name in sorted(names.difference(folders), key=lambda name: (name != "SKILL.md", name)):
                self._spend(files=1)
                yield Path(parent, name)

    def _enters(self, folder: Path, follow: bool) -> bool:
        if not folder.is_symlink():
            return not (follow and folder.name in _PACKAGES)
        real = Path(os.path.realpath(folder))
        is_new = not any(real.is_relative_to(old) or old.is_relative_to(real) for old in self._entered)
        if not (follow and is_new and self._is_within(real)) or {".git", *_PACKAGES} & {
            real.name,
            folder.name,
        }:
            return False
        self._entered.append(real)
        return True

    def _is_within(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self._within))

    def add(self, path: Path, is_given: bool) -> None:
        """`is_given` if a host gives the file to a model as text, whatever it holds."""
        try:
            value = self.files[path] = self._value(path, is_given)
        except OSError as error:
            self._note(error, path)
            return
        if is_given and "text" in value:
            self.imports += _imports_in(value["text"], path)

    def _value(self, path: Path, is_given: bool) -> dict[str, Any]:
        real = Path(os.path.realpath(path))
        link = {"link": os.readlink(path).replace(os.sep, "/")} if path.is_symlink() else {}
        if link and not os.path.exists(path):
            return {**link, "notReviewed": "it is a link that leads nowhere, or round in a loop"}
        if os.path.isdir(real):
            if any(map(real.is_relative_to, self._entered)) and link and ".git" not in real.parts:
                return link  # The files that it leads to are items under their own names.
            if link and not (self._is_within(real) and {".git", *_PACKAGES} & {real.name, path.name}):
                return {**link, "notReviewed": "it leads out of its folder or project"}
            return {**link, **self._digest(real), "notReviewed": "it is a folder that tools fill"}
        size = real.stat().st_size
        if not real.is_file():
            why, digest = "it is a pipe or a device", False
        elif not (is_given or self._is_within(real)):
            return {**link, **self._digest(real), "notReviewed": "it leads out of its folder or project"}
        elif not is_given and _holds_secrets(real):
            why, digest = "its name says that it holds secrets", True
        elif size > _TEXT_BYTES:
            why, digest = limits.too_large(_TEXT_BYTES), True
        else:
            self._spend(size)
            # Some files under /proc claim to be empty, and hold secrets or never end.
            if (text := _text_of(real.read_bytes() if size else b"")) is not None:
                return {"text": text}
            why, digest = "it has a NUL byte, or is not UTF-8 text", True
        if is_given:
            # A host gives the model what it can make of this file, so it must not be approved unseen.
            advice = Escaped("split it" if size > _TEXT_BYTES else "save it as UTF-8")
            otherwise = Escaped("" if is_document(path.name) else ", or put its import between backticks")
            self.problems.append(
                f'"{brief(self._name_of(path))}" cannot be shown: {reveal(why)}; {advice}{otherwise}'
            )
        return {**(self._digest(real) if digest else {}), "notReviewed": why}

    def _digest(self, path: Path) -> dict[str, Any]:
        """Of a file's bytes, or of the names and contents of all that a folder holds."""
        if path.is_dir():
            whole = hashlib.sha256()
            for file in self._walk(path):
                if is_left_behind(file.relative_to(path).as_posix()):
                    continue
                is_plain = file.is_file() and not file.is_symlink()
                content = self._digest(file) if is_plain else file.is_symlink() and os.readlink(file)
                whole.update(ascii([file.relative_to(path).as_posix(), content]).encode())
            return {"sha256": whole.hexdigest()}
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


def _holds_secrets(path: Path) -> bool:
    from facevalue._secrets.secrets import is_file_of_secrets

    return is_file_of_secrets(path.as_posix())


def _text_of(data: bytes) -> str | None:
    """Hosts read UTF-8 and nothing else. To guess at another encoding would show what no model gets."""
    try:
        return None if b"\0" in data else data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        return None


def _imports_in(text: str, importer: Path) -> Iterator[Path]:
    """Hosts differ on where a path ends, as in "**@a.md**" or "@a.md#top", so each reading is tried."""
    if "@" not in text:
        return
    # The importer may be a link, and then a path may start from either of its two folders.
    folders = dict.fromkeys([importer.parent, Path(os.path.realpath(importer)).parent])
    for written in dict.fromkeys(match["path"] for match in _CODE_OR_IMPORT.finditer(text) if match["path"]):
        if re.match(r"[/\\]{2}", written):
            continue  # On Windows, even to look for such a path contacts another machine.
        bare = re.split(r"[#*\])]", written.replace("\\ ", " "))[0]
        for reading in dict.fromkeys([written, bare, bare.rstrip(".,;:!?_\"'")]):
            expanded = os.path.expanduser(reading) if reading.startswith("~/") else reading
            paths = (os.path.abspath(os.path.join(folder, expanded)) for folder in folders)
            yield from map(Path, filter(os.path.isfile, paths))

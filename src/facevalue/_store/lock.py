"""The lock on disk: one file, or a folder with one file for each server.

Each file in a folder is a whole lock of its own. So a lock that is moved into a folder keeps working,
and the next write splits it.
"""

import contextlib
import os
import re
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path

from facevalue._base import limits
from facevalue._base.errors import Unreadable, UnusableLock
from facevalue._base.reveal import brief, reveal
from facevalue._policy.approval import Approval
from facevalue._store import lock_format
from facevalue._store.files import decode, private_folder, read_file, write_atomically

# A `str` can end in a slash, which names a folder that is yet to be made. A `Path` drops that slash.
LockPath = str | os.PathLike[str]

_MAX_BYTES = 2 * limits.LISTING_BYTES
_WAIT_SECONDS = 60
_SUFFIX = ".lock"
# A name that every file system takes and tells apart from all others: lower case, and no Windows device.
_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,59}")


def find_lock(path: LockPath, start: Path | None = None) -> Path:
    """Look for a relative lock in `start`, then upwards as far as the root of the repository.

    `start` is the working folder by default. If there is no such lock, the answer is its place in `start`.
    """
    here = Path(os.path.abspath(start or "."))
    folders = [here, *here.parents]
    root = next((at for at, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    places = [folder / path for folder in folders[: root + 1]]
    return next(filter(os.path.lexists, places), places[0])


def stamp_of(path: LockPath) -> Hashable:
    """A value that changes whenever the lock does, found without reading it. Empty if there is no lock."""
    try:
        files = [path, *_files_in(path)] if os.path.isdir(path) else [path]
        return tuple((status.st_ino, status.st_size, status.st_mtime_ns) for status in map(os.stat, files))
    except OSError:
        return ()


def read_lock(path: LockPath, *, missing_ok: bool = False) -> dict[str, Approval]:
    """The approvals in a lock, by server. Raises `UnusableLock` unless all of it can be read."""
    if not os.path.lexists(Path(path)):
        if missing_ok:
            return {}
        raise UnusableLock(
            f"There is no lock at {_shown(path)}. Check the path, or make one with `facevalue approve`."
        )
    if not os.path.isdir(path):
        return _read_file(path)
    try:
        files = _files_in(path)
    except OSError as error:
        raise _unusable(path, f"it cannot be opened ({error.strerror})") from None
    servers: dict[str, Approval] = {}
    for file in files:
        for name, approval in _read_file(file).items():
            # Two equal copies are what an interrupted split leaves.
            if servers.setdefault(name, approval) != approval:
                raise _unusable(file, f'another file in its folder also holds the server "{brief(name, 60)}"')
    return servers


def _read_file(path: LockPath) -> dict[str, Approval]:
    try:
        return lock_format.load(decode(read_file(Path(path), _MAX_BYTES)))
    except Unreadable as error:
        raise _unusable(path, str(error)) from None


def _files_in(folder: LockPath) -> list[str]:
    """Editors and file systems leave hidden files of their own beside ours."""
    names = (name for name in os.listdir(folder) if name.endswith(_SUFFIX) and not name.startswith("."))
    return [os.path.join(folder, name) for name in sorted(names)]


def _shown(path: LockPath) -> str:
    return reveal(os.fspath(path))


def _unusable(path: LockPath, why: str) -> UnusableLock:
    return UnusableLock(
        f"The lock {_shown(path)} cannot be used: {why}. It was left as it is. "
        "Restore it from version control, or move it aside and approve again."
    )


@contextlib.contextmanager
def editing(path: LockPath) -> Iterator[dict[str, Approval]]:
    """The lock as it is now, with other writers kept waiting. What the block changes in it is saved."""
    from filelock import FileLock

    is_folder = os.path.isdir(path) or (os.fspath(path).endswith(("/", os.sep)) and not Path(path).exists())
    try:
        # The mutex is kept out of the project, where it would end up committed.
        with FileLock(private_folder("writers") / _digest(os.path.realpath(path)), timeout=_WAIT_SECONDS):
            servers = read_lock(path, missing_ok=True)
            before = _texts(Path(path), servers, is_folder)
            yield servers
            after = _texts(Path(path), servers, is_folder)
            if is_folder:
                os.makedirs(path, exist_ok=True)
                _split(path, before)
            _save(before, after)
    except OSError as error:
        cause = error.strerror or "another writer is holding it"
        raise UnusableLock(
            f"The lock {_shown(path)} could not be written: {cause}. "
            "Check that it and its folder are there and can be written to, and try again."
        ) from None


def _texts(path: Path, servers: Mapping[str, Approval], is_folder: bool) -> dict[Path, bytes]:
    """What each of the lock's files should hold."""
    if not is_folder:
        return {path: lock_format.dump(servers).encode()}
    return {path / _file_name(name): lock_format.dump({name: servers[name]}).encode() for name in servers}


def _save(before: Mapping[Path, bytes], after: Mapping[Path, bytes]) -> None:
    """Write only what changed, so that an untouched file keeps its time and its line ends."""
    if any(len(data) > _MAX_BYTES for data in after.values()):
        raise UnusableLock("The lock would grow too large to read back. Give this server a lock of its own.")
    for file, data in after.items():
        if data != before.get(file):
            write_atomically(file, data)
    for file in before.keys() - after.keys():
        file.unlink()


def _split(folder: LockPath, texts: Mapping[Path, bytes]) -> None:
    """Give each server the file of its own name. At every step, every approval is in some file."""
    held = {file: list(map(_file_name, _read_file(file))) for file in map(Path, _files_in(folder))}
    misfiled = [file for file, names in held.items() if names != [file.name]]
    if not misfiled:
        return
    # A misfiled file may have the very name that a server's own file needs, so it is moved out of the way.
    aside = [file.rename(file.with_name(f"moved.{os.urandom(8).hex()}{_SUFFIX}")) for file in misfiled]
    for file, data in texts.items():
        if not file.exists():
            write_atomically(file, data)
    for file in aside:
        file.unlink()


def _file_name(server: str) -> str:
    if _PLAIN_NAME.fullmatch(server):
        return server + _SUFFIX
    readable = "-".join(re.findall(r"[a-z0-9_]+", server.lower()))[:60]
    return f"{readable or 'server'}+{_digest(server)[:10]}{_SUFFIX}"


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

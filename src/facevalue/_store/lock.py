"""The lock on disk: one file, or a folder with one file for each server.

Each file in a folder is a whole lock of its own. So a lock that is moved into a folder keeps working,
and the next write splits it.

A proxy needs only one server's entry, so in a folder it reads only that server's file.
"""

import contextlib
import errno
import hashlib
import os
import re
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from pathlib import Path

from facevalue._base import limits
from facevalue._base.errors import Problem, Unreadable, UnusableLock
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._policy.approval import Approval
from facevalue._policy.organisation import Policy
from facevalue._store import policy_file
from facevalue._store.files import decode, patiently, read_file, write_atomically, writing_alone
from facevalue._store.lock_format import dump, load

# A `str` can end in a slash, which names a folder that is yet to be made. A `Path` drops that slash.
LockPath = str | os.PathLike[str]

_MAX_BYTES = 2 * limits.LISTING_BYTES
_SUFFIX = ".lock"
# A name that every file system takes and tells apart from all others: lower case, and no Windows device.
_PLAIN_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,59}")


# Finding and reading


def find_lock(path: LockPath, start: Path | None = None, *, name: str | None = None) -> Path:
    """Look for a relative lock in `start`, then upwards as far as the root of the outermost repository.

    A host that starts in a submodule still reads the config around it, and the submodule may have a lock
    of its own. So of several, this is the nearest that holds the server `name`. `start` is the working
    folder by default. If there is no such lock, the answer is its place in `start`.
    """
    here = Path(os.path.abspath(start or "."))
    places = dict.fromkeys(folder / path for folder in _folders_of_project(here))
    found = [place for place in places if os.path.lexists(place)]
    if not found:
        return here / path
    if name is not None and len(found) > 1:
        for lock in found:
            if _may_hold(lock, name):
                return lock
    return found[0]


def _folders_of_project(start: Path) -> list[Path]:
    """`start`, and the folders above it as far as the top of the outermost repository."""
    folders = [start, *start.parents]
    tops = [folder for folder in folders if os.path.lexists(folder / ".git")]
    if not tops:
        return [start]
    # Anyone could have made a repository in a shared folder such as /tmp, so stay with one owner.
    owner = os.lstat(tops[0] / ".git").st_uid
    own_tops = [top for top in tops if os.lstat(top / ".git").st_uid == owner]
    return folders[: folders.index(own_tops[-1]) + 1]


def _may_hold(lock: Path, name: str) -> bool:
    """A lock that cannot be used may hold the server. To pass over it would hide the damage."""
    try:
        return name in read_lock(lock, only=name)
    except UnusableLock:
        return True


def lies_in_project(lock: LockPath, start: Path) -> bool:
    """Whether a lock is in the repository or project of a program that runs in `start`.

    Others can write such a lock, however its path is spelled.
    """
    top = _folders_of_project(Path(os.path.realpath(start)))[-1]
    # A host with no project starts its servers in the home folder, or above it.
    if not os.path.lexists(top / ".git") and Path(os.path.realpath(Path.home())).is_relative_to(top):
        return False
    # A link counts both where it stands and where it leads.
    spelled = Path(os.path.abspath(lock))
    if any(Path(os.path.realpath(folder)).is_relative_to(top) for folder in spelled.parents):
        return True
    return Path(os.path.realpath(lock)).is_relative_to(top)


def stamp_of(path: LockPath) -> tuple[Hashable, ...]:
    """A value that changes whenever the lock does, found without reading it."""
    paths = [path]
    if os.path.isdir(path):
        try:
            paths += _files_in(path)
        except OSError:
            return ()
    return tuple(map(stamp_of_file, paths))


def stamp_of_file(path: LockPath) -> Hashable:
    """The same, for one file, or for the names in a folder."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def read_lock(path: LockPath, *, missing_ok: bool = False, only: str | None = None) -> dict[str, Approval]:
    """The approvals in a lock, by server. Raises `UnusableLock` unless all of it can be read.

    If `only` that server's approval is needed, the other files of a folder may be left unread.
    """
    if not os.path.lexists(Path(path)):
        if missing_ok:
            return {}
        raise UnusableLock(
            f"There is no lock at {_shown(path)}. Check the path, or make one with `facevalue approve`."
        )
    if not os.path.isdir(path):
        return _read_file(path)
    if only is not None:
        own = in_own_file(path, only)
        if own:
            return own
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


def read_policy() -> Policy:
    """The organisation's policy, which may be none. One that cannot be read approves nothing."""
    path = policy_file.find()
    if path is None:
        return Policy()
    advice = Escaped(f"ask whoever keeps {_shown(path)}")
    try:
        settings = policy_file.read(path)
        if settings.contact:
            advice = f"ask {brief(settings.contact, 200)}"
        return Policy(read_lock(settings.lock), exclusive=settings.exclusive, advice=advice)
    except Unreadable as error:
        why = Escaped(f"{error}")
    except UnusableLock as error:
        why = _fault_of_policys_lock(settings.lock, error)
    cause = Escaped(f"your organisation's policy {_shown(path)} cannot be used, since {why}")
    return Policy(exclusive=True, advice=advice, problem=Problem(cause, advice))


def _fault_of_policys_lock(lock: str, error: UnusableLock) -> Escaped:
    """The error's own advice is left out, since it is for the lock's owner."""
    if not os.path.lexists(lock):
        return f"its lock {_shown(lock)} is missing"
    if isinstance(error.__cause__, Problem):
        return f"its lock {_shown(lock)} is unusable: {error.__cause__}"
    return f"its lock {_shown(lock)} is unusable"


def _read_file(path: LockPath) -> dict[str, Approval]:
    try:
        return load(decode(read_file(Path(path), _MAX_BYTES)))
    except Unreadable as error:
        raise _unusable(path, str(error)) from error


def own_file(folder: LockPath, name: str) -> str:
    """The file of a lock's folder that is named for a server."""
    return os.path.join(folder, _file_name(name))


def in_own_file(folder: LockPath, name: str) -> dict[str, Approval]:
    """What the file that is named for a server holds, if that includes the server."""
    file = own_file(folder, name)
    if not os.path.lexists(file):
        return {}
    servers = _read_file(file)
    if name not in servers:
        return {}
    return servers


def _files_in(folder: LockPath) -> list[str]:
    """Editors and file systems leave hidden files of their own beside ours."""
    names = (name for name in os.listdir(folder) if name.endswith(_SUFFIX) and not name.startswith("."))
    return [os.path.join(folder, name) for name in sorted(names)]


def _shown(path: LockPath) -> Escaped:
    return reveal(os.fspath(path))


def _unusable(path: LockPath, why: Escaped) -> UnusableLock:
    return UnusableLock(
        f"The lock {_shown(path)} cannot be used: {why}. It was left as it is. "
        "Restore it from version control, or move it aside and approve again."
    )


# Writing


@contextlib.contextmanager
def editing(path: LockPath) -> Iterator[dict[str, Approval]]:
    """The lock as it is now, with other writers kept waiting. What the block changes in it is saved."""
    if policy_file.owns(path):
        raise UnusableLock(
            f"{_shown(path)} is the lock of your organisation's policy, which facevalue never writes. "
            "Make the change in a copy, with --lock, and ship that."
        )
    is_folder = os.path.isdir(path) or (os.fspath(path).endswith(("/", os.sep)) and not Path(path).exists())
    try:
        if is_folder:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        with writing_alone(path):
            servers = read_lock(path, missing_ok=True)
            before = _texts(Path(path), servers, is_folder)
            yield servers
            after = _texts(Path(path), servers, is_folder)
            if is_folder:
                os.makedirs(path, exist_ok=True)
                before, after = _without_linked(path, before, after)
                _split(path, before)
            _save(before, after)
    except OSError as error:
        raise not_written(path, error) from None


def not_written(path: LockPath, error: OSError) -> UnusableLock:
    return UnusableLock(
        f"The lock {_shown(path)} could not be written: {error.strerror}. "
        "Check that it and its folder are there and can be written to, and try again."
    )


def _texts(path: Path, servers: Mapping[str, Approval], is_folder: bool) -> dict[Path, bytes]:
    """What each of the lock's files should hold."""
    if not is_folder:
        return {path: dump(servers).encode()}
    return {path / _file_name(name): dump({name: servers[name]}).encode() for name in servers}


def _save(before: Mapping[Path, bytes], after: Mapping[Path, bytes]) -> None:
    """Write only what changed, so that an untouched file keeps its time and its line ends."""
    if any(len(data) > _MAX_BYTES for data in after.values()):
        raise UnusableLock("The lock would grow too large to read back. Give this server a lock of its own.")
    for file, data in after.items():
        if data != before.get(file):
            write_atomically(file, data)
    for file in before.keys() - after.keys():
        patiently(file.unlink)


def _without_linked(
    folder: LockPath, before: Mapping[Path, bytes], after: Mapping[Path, bytes]
) -> tuple[dict[Path, bytes], dict[Path, bytes]]:
    """Leave out the servers that a link brings into the folder. The file behind it is someone else's."""
    linked = set()
    for link in filter(os.path.islink, _files_in(folder)):
        files = {Path(folder, _file_name(name)) for name in _read_file(link)}
        if any(before.get(file) != after.get(file) for file in (*files, Path(link))):
            raise UnusableLock(
                f"{_shown(link)} is a link, and facevalue does not write through a link in a lock's folder. "
                f"Ask its owner, or if it is yours, use --lock {_shown(os.path.realpath(link))}."
            )
        linked |= files
    old = {file: text for file, text in before.items() if file not in linked}
    new = {file: text for file, text in after.items() if file not in linked}
    return old, new


def _split(folder: LockPath, texts: Mapping[Path, bytes]) -> None:
    """Give each server the file of its own name. At every step, every approval is in some file."""
    files = [file for file in map(Path, _files_in(folder)) if not file.is_symlink()]
    # A file is in order if it holds exactly one server, and is named for it.
    misfiled = [file for file in files if [_file_name(server) for server in _read_file(file)] != [file.name]]
    if not misfiled:
        return
    # A misfiled file may have the very name that a server's own file needs, so it is moved out of the way.
    aside = [Path(folder, f"moved.{os.urandom(8).hex()}{_SUFFIX}") for _ in misfiled]
    for file, place in zip(misfiled, aside, strict=True):
        patiently(partial(file.rename, place))
    for file, data in texts.items():
        if file.is_symlink():
            raise OSError(errno.EEXIST, f"the link {_shown(file)} has the name of another server's file")
        if not file.exists():
            write_atomically(file, data)
    for file in aside:
        patiently(file.unlink)


def _file_name(server: str) -> str:
    if _PLAIN_NAME.fullmatch(server):
        return server + _SUFFIX
    readable = "-".join(re.findall(r"[a-z0-9_]+", server.lower()))[:60]
    return f"{readable or 'server'}+{_digest(server)[:10]}{_SUFFIX}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]

"""Answers that are kept for as long as nothing that they were worked out from has changed.

An answer here is the result of some work, and not a person's answer. A *look* is one use of a path by that
work, and a *stamp* is a value that changes when the same look would see something else.

While an answer is worked out, each path and variable that Python looks at is noted. So no list of inputs
has to be kept in step with the code that reads them. That code must not remember what it read earlier in
the process, and no other thread may be at work: this is for the hook and the commands, not for a library.

A host waits for the hook before every prompt, so this module imports almost nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

_MOST_FILES = 300
_MOST_FACT_BYTES = 4 << 20
_MOST_UNUSED_PIECES = 2000
# How a path was looked at: only for what is there, or for its content or its names too.
_PROBED, _READ = "probed", "read"
# What is read is compared by content where its times cannot be relied on.
_BY_CONTENT = "content"
# Most file systems keep time in ticks of a few milliseconds. Some keep whole seconds, and FAT every other.
_TICK_NS, _COARSE_TICK_NS = 50_000_000, 2_000_000_000
_PROBES = (
    *((os, name) for name in ("stat", "lstat")),
    # On Windows these do not call `os.stat`.
    *((os.path, name) for name in ("exists", "lexists", "isdir", "isfile", "islink")),
)


def usual_state_folder() -> str:
    """The state folder of a process that has no XDG_STATE_HOME. Codex passes none to its servers."""
    under_home = {"darwin": "Library/Application Support", "win32": "AppData/Local"}
    return os.path.join(os.path.expanduser("~"), under_home.get(sys.platform, ".local/state"), "facevalue")


def remembered(subject: object, work: Callable[[], Any]) -> Any:
    """What `work` returns, as JSON. It may depend only on the disk and the variables."""
    installation = digest(_installation())
    # A note that is missing, or has another shape, raises one of these and is worked out again.
    with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
        kept = read_note(subject)
        if _is_up_to_date(kept, installation):
            return kept["answer"]
    with _Inputs().noted() as inputs:
        answer = json.loads(json.dumps(work()))
    variables = sorted(inputs.variables)
    note = {"installation": installation, "variables": variables, "values": _values_of(variables)}
    write_note(subject, note | {"paths": inputs.paths, "answer": answer})
    return answer


def _is_up_to_date(note: Any, installation: str) -> bool:
    if note["installation"] != installation:
        return False
    if note["values"] != _values_of(note["variables"]):
        return False
    return all(_stamp(path, how) == stamp for path, (how, stamp) in note["paths"].items())


class Pieces:
    """Many small answers that each expire alone, such as one for each skill.

    When one skill is edited, what `remembered` kept of them all expires, and this saves reading the others.
    """

    def __init__(self, subject: object) -> None:
        self._subject = [subject, _installation()]
        with _Inputs.ignored():
            note = read_note(self._subject) or {"looks": [], "pieces": {}}
        # Each look is a path, how it was looked at, and its stamp. Pieces share most of theirs.
        self._looks: list[Any] = note["looks"]
        # By key: the answer, and the positions of its looks in that list.
        self._pieces: dict[str, Any] = note["pieces"]
        self._still_holds: dict[int, bool] = {}
        self._used: set[str] = set()
        self._has_changed = False

    def get(self, key: str, work: Callable[[], Any]) -> Any:
        """What `work` returns, which must be JSON. `key` names all that it depends on besides the disk."""
        self._used.add(key)
        if key in self._pieces:
            answer, numbers = self._pieces[key]
            if all(map(self._holds, numbers)):
                return answer
        with _Inputs().noted() as inputs:
            answer = work()
        first = len(self._looks)
        self._looks += ([path, how, stamp] for path, (how, stamp) in inputs.paths.items())
        self._pieces[key] = answer, list(range(first, len(self._looks)))
        self._has_changed = True
        return answer

    def _holds(self, number: int) -> bool:
        """Whether a look would still see the same. If so, it is an input of any work that is under way."""
        if number not in self._still_holds:
            path, how, stamp = self._looks[number]
            with _Inputs.ignored():
                self._still_holds[number] = _stamp(path, how) == stamp
            if _Inputs.active and self._still_holds[number]:
                _Inputs.active.adopt(path, how, stamp)
        return self._still_holds[number]

    def save(self) -> None:
        if not self._has_changed:
            return
        # Another host may want those that this run did not use, but their number must not grow for ever.
        unused = [key for key in self._pieces if key not in self._used][-_MOST_UNUSED_PIECES:]
        # The list of looks is made anew, without repeats or those that no piece needs, so each is renumbered.
        looks: list[Any] = []
        number_of: dict[str, int] = {}
        renumbered: dict[int, int] = {}
        pieces = {}
        for key in (*unused, *self._used):
            answer, numbers = self._pieces[key]
            for number in numbers:
                if number not in renumbered:
                    look = self._looks[number]
                    text = repr(look)
                    if text not in number_of:
                        number_of[text] = len(looks)
                        looks.append(look)
                    renumbered[number] = number_of[text]
            pieces[key] = answer, [renumbered[number] for number in numbers]
        with _Inputs.ignored():
            write_note(self._subject, {"looks": looks, "pieces": pieces})
        self._has_changed = False


class Facts:
    """What was worked out from some content alone, for any process to use.

    Each fact is written at once, so work that is cut short is carried on by the next run.
    """

    def __init__(self, subject: object) -> None:
        self._known: dict[str, Any] = {}
        with _Inputs.ignored(), contextlib.suppress(OSError):
            self._path = _file_for([subject, _installation()])
            if os.path.getsize(self._path) > _MOST_FACT_BYTES:
                os.unlink(self._path)
            with open(self._path, "rb") as file:
                for line in file:
                    with contextlib.suppress(TypeError, ValueError):
                        key, fact, checksum = json.loads(line)
                        if checksum == digest([key, fact]):
                            self._known[key] = fact

    def about(self, content: object, work: Callable[[], Any]) -> Any:
        """What `work` returns for this content. Both must be JSON."""
        key = digest(content)
        if key not in self._known:
            fact = self._known[key] = work()
            with _Inputs.ignored(), contextlib.suppress(OSError):
                os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
                with open(self._path, "ab") as file:
                    file.write(b"\n" + json.dumps([key, fact, digest([key, fact])]).encode())
        return self._known[key]


def _installation() -> object:
    """Another installation may answer differently."""
    return _stamp(__file__, _PROBED)


def read_note(subject: object) -> Any:
    """What `write_note` kept, or `None` if that is missing or damaged in any way."""
    with contextlib.suppress(OSError, ValueError):
        path = _file_for(subject)
        if os.path.isfile(path):
            with open(path, "rb") as file:
                checksum, _, data = file.read().partition(b"\n")
            if hashlib.sha256(data).hexdigest().encode() == checksum:
                return json.loads(data)
    return None


def write_note(subject: object, note: object) -> bool:
    """False if it could not be kept."""
    from pathlib import Path

    from facevalue._store.files import write_atomically

    path, data = Path(_file_for(subject)), json.dumps(note).encode()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, hashlib.sha256(data).hexdigest().encode() + b"\n" + data, private=True)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # Another hook may be tidying too.
        for old in sorted(path.parent.glob("[!.]*"), key=os.path.getmtime)[:-_MOST_FILES]:
            old.unlink()
    return True


def _file_for(subject: object) -> str:
    moved = os.environ.get("XDG_STATE_HOME", "")
    folder = os.path.join(moved, "facevalue") if os.path.isabs(moved) else usual_state_folder()
    return os.path.join(folder, "hook", digest(subject))


def digest(value: object) -> str:
    """Of any JSON value. A person's approvals are stored as these, so the result must never change."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _values_of(variables: Iterable[str]) -> str:
    """One digest of them all, since a value may be a secret."""
    return digest([os.environ.get(name) for name in variables])


def _stamp(path: str, how: str) -> Any:
    """A value that changes whenever such a look at the path would see something else.

    An edit can keep a file's size and its time of modification, but not the time of its last change.
    """
    stamp: list[object] = []
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) or (sys.platform == "win32" and status.st_reparse_tag):
            stamp.append(os.readlink(path))
            status = os.stat(path)
        stamp += status.st_mode, status.st_ino
        if how == _BY_CONTENT and stat.S_ISDIR(status.st_mode):
            stamp.append(digest(sorted(os.listdir(path))))
        elif how == _BY_CONTENT and stat.S_ISREG(status.st_mode) and status.st_size:
            with open(path, "rb") as file:
                stamp.append(hashlib.file_digest(file, "sha256").hexdigest())
        elif how == _PROBED and stat.S_ISDIR(status.st_mode):
            pass  # The times of a folder that was only passed through, such as the home, change all day.
        else:
            stamp += status.st_size, status.st_mtime_ns, status.st_ctime_ns
    except (OSError, ValueError) as error:
        stamp.append(type(error).__name__)
    return stamp


class _Inputs:
    """Each stamp is taken before its path is read, so a change in between only makes the answer expire."""

    active: _Inputs | None = None
    is_audited = False

    def __init__(self) -> None:
        self.paths: dict[str, tuple[str, object]] = {}
        self.variables: set[str] = set()

    @contextlib.contextmanager
    def noted(self) -> Iterator[_Inputs]:
        """Note what the block looks at. Those are inputs of any block around this one too."""
        outer = _Inputs.active
        with contextlib.ExitStack() as stack:
            if outer is None:
                stack.enter_context(_spying())
            _Inputs.active = self
            try:
                yield self
            finally:
                _Inputs.active = outer
        if outer:
            outer.variables |= self.variables
            for path, (how, stamp) in self.paths.items():
                outer.adopt(path, how, stamp)

    @staticmethod
    @contextlib.contextmanager
    def ignored() -> Iterator[None]:
        """For the cache's own looks at the disk, which are not inputs."""
        active, _Inputs.active = _Inputs.active, None
        try:
            yield
        finally:
            _Inputs.active = active

    def add(self, looked_at: Any, how: str) -> None:
        if isinstance(looked_at, int):
            return
        path = os.fsdecode(looked_at)
        if not os.path.isabs(path):
            path = os.path.join(os.getcwd(), path)
        if self._has(path, how):
            return
        # The looks that make a stamp are no inputs. This is `ignored`, written out because it runs so often.
        _Inputs.active = None
        try:
            if how == _READ and not _has_reliable_times(path):
                how = _BY_CONTENT
            stamp = _stamp(path, how)
        finally:
            _Inputs.active = self
        self.adopt(path, how, stamp)

    def adopt(self, path: str, how: str, stamp: object) -> None:
        if self._has(path, how):
            return
        # If a name is missing from a folder that was listed, that folder's stamp shows its arrival.
        if stamp == ["FileNotFoundError"] and self._has(os.path.dirname(path), _READ):
            return
        self.paths[path] = how, stamp

    def _has(self, path: str, how: str) -> bool:
        """Whether a look at least as close as this one is noted."""
        if path not in self.paths:
            return False
        noted_how, _ = self.paths[path]
        return how == _PROBED or noted_how != _PROBED


@contextlib.contextmanager
def _spying() -> Iterator[None]:
    """Tell the active `_Inputs` of each look at the disk, and of each variable that is read."""
    # Python announces each open and each listing by itself, but no other look.
    if not _Inputs.is_audited:
        sys.addaudithook(_audit)
        _Inputs.is_audited = True
    spies: list[tuple[object, str, object]] = [
        *((owner, name, _spy_on_probe(getattr(owner, name))) for owner, name in _PROBES),
        (type(os.environ), "__getitem__", _spy_on_variables(type(os.environ).__getitem__)),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in spies]
    try:
        for spy in spies:
            setattr(*spy)
        yield
    finally:
        for original in originals:
            setattr(*original)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _Inputs.active and event in ("open", "os.listdir", "os.scandir"):
        _Inputs.active.add(arguments[0] or ".", _READ)


def _spy_on_probe(probe: Callable[..., object]) -> Callable[..., object]:
    def spy(path: Any, **options: object) -> object:
        if _Inputs.active:
            _Inputs.active.add(path, _PROBED)
        return probe(path, **options)

    return spy


def _spy_on_variables(read: Callable[..., str]) -> Callable[..., object]:
    def spy(environ: object, name: str) -> str:
        if _Inputs.active:
            _Inputs.active.variables.add(os.fsdecode(name))
        return read(environ, name)

    return spy


def _has_reliable_times(path: str) -> bool:
    """Windows gives no time of last change. Elsewhere, a second edit within one tick would keep it."""
    try:
        changed = os.stat(path).st_ctime_ns
    except (OSError, ValueError):
        return True
    # A time in whole hundredths of a second suggests a file system that keeps time coarsely.
    is_round = changed % 10_000_000 == 0
    tick = _COARSE_TICK_NS if is_round else _TICK_NS
    return sys.platform != "win32" and time.time_ns() - changed > tick

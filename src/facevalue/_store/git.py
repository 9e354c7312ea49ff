"""What Git knows of a project: which files it would commit, whose worktree it is, and where it came from."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Problem, Unreadable
from facevalue._base.reveal import Escaped, reveal
from facevalue._store.files import read_file
from facevalue._store.shell import find_program

_ORIGIN = re.compile(r'(?ms)^\s*\[remote "origin"\][^[]*?^\s*url\s*=\s*(\S+)')
# A URL's scheme and credentials, or the user of an SSH address.
_BEFORE_THE_HOST = re.compile(r"^(?:[\w+.-]+://)?(?:[^/]*@)?")


class GitCannotSay(Problem):
    """Git is missing or fails here. A guess could put a private file or a local path in a commit."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"Git cannot say which files it would commit in {reveal(str(folder))}",
            Escaped("make `git status` work there, and try again"),
        )


# Questions that Git is run for


def ignored(root: Path, paths: Collection[Path]) -> set[Path]:
    """Those of these paths under `root` that Git ignores and does not track. Raises `GitCannotSay`."""
    if not paths:
        return set()
    is_in_a_repository = _is_in_a_repository(root)
    if not (is_in_a_repository or _has_a_gitignore(root, paths)):
        return set()
    # Git refuses a path that goes through a link, and the link is what it would commit.
    is_link = functools.cache(os.path.islink)
    names = {path: _as_far_as_a_link(root, path, is_link) for path in paths}
    _depend_on_ignore_rules(root, paths)
    if is_in_a_repository:
        _depend_on_index(root)
        tracked = _git(root, "ls-files", "-z", "--recurse-submodules")
        matched = _matching_a_rule(root, set(names.values())) - tracked
    else:
        matched = _matching_with_no_repository(root, set(names.values()))
    return {path for path, name in names.items() if name in matched}


def tracks(file: Path) -> bool:
    """Whether Git tracks this file, in whichever repository it lies. Raises `GitCannotSay`."""
    if not _is_in_a_repository(file.absolute().parent):
        return False
    _depend_on_index(file.absolute().parent)
    return bool(_git(file.parent, "--literal-pathspecs", "ls-files", "-z", "--", file.name))


def tracked_names(folder: Path) -> set[str]:
    """The files in this folder that Git tracks, and the folders in which it tracks any.

    Raises `GitCannotSay`.
    """
    if not _is_in_a_repository(folder):
        return set()
    _depend_on_index(folder)
    paths = (os.fsdecode(path).removeprefix("./") for path in _git(folder, "ls-files", "-z"))
    return {path.partition("/")[0] for path in paths}


def _depend_on(path: Path) -> None:
    """Make the hook's cache expire when this file changes. It notes what Python looks at, and not Git."""
    os.path.exists(path)


def _depend_on_index(folder: Path) -> None:
    git = (top_of(folder) or folder) / ".git"
    with contextlib.suppress(Unreadable, ValueError):
        if os.path.isfile(git):
            git = _named_in(git)
    _depend_on(git / "index")


def _depend_on_ignore_rules(root: Path, paths: Collection[Path]) -> None:
    rules = {folder / ".gitignore" for folder in {folder for path in paths for folder in path.parents}}
    with contextlib.suppress(Unreadable, ValueError):
        rules.add(_git_folder(top_of(root) or root) / "info/exclude")
    rules.add(Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"))
    rules.add(Path(os.path.expanduser("~/.gitconfig")))
    for name in _git(root, "config", "-z", "--path", "core.excludesFile", good_codes=(0, 1)):
        rules.add(root / os.fsdecode(name.removeprefix(b"./")))
    for path in rules:
        _depend_on(path)


def _is_in_a_repository(folder: Path) -> bool:
    top = top_of(folder)
    return top is not None and (os.path.isfile(top / ".git") or os.path.exists(top / ".git/HEAD"))


def _has_a_gitignore(root: Path, paths: Collection[Path]) -> bool:
    seen = set()
    for path in paths:
        folder = os.path.dirname(path)
        while folder not in seen and len(folder) >= len(str(root)):
            if os.path.exists(os.path.join(folder, ".gitignore")):
                return True
            seen.add(folder)
            folder = os.path.dirname(folder)
    return False


def _matching_with_no_repository(root: Path, names: set[bytes]) -> set[bytes]:
    """A folder may become a repository later, and its rules already say what is private."""
    import tempfile

    with tempfile.TemporaryDirectory() as empty:
        _git(root, "init", "--quiet", "--bare", "--template=", empty)
        return _matching_a_rule(root, names, f"--git-dir={empty}", "--work-tree=.")


def _matching_a_rule(root: Path, names: set[bytes], *options: str) -> set[bytes]:
    # This command exits 1 when nothing matches, as a broken Git does. So each caller runs another first.
    command = (*options, "check-ignore", "--no-index", "--stdin", "-z")
    return _git(root, *command, given=b"\0".join(names), good_codes=(0, 1))


def _as_far_as_a_link(root: Path, path: Path, is_link: Callable[[str], bool]) -> bytes:
    # After "./", a leading colon is no pathspec.
    names, folder = ["."], str(root)
    for name in path.parts[len(root.parts) :]:
        names.append(name)
        folder = os.path.join(folder, name)
        if is_link(folder):
            break
    return os.fsencode("/".join(names))


def _git(folder: Path, *arguments: str, given: bytes = b"", good_codes: Collection[int] = (0,)) -> set[bytes]:
    """The paths that a command prints, each beginning with "./"."""
    import subprocess

    git = find_program("git")
    if not git:
        raise GitCannotSay(folder)
    # A repository's settings can name a program for Git to run as its file monitor.
    command = [git, "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        raise GitCannotSay(folder) from None
    if done.returncode not in good_codes:
        raise GitCannotSay(folder)
    return {b"./" + name.removeprefix(b"./") for name in done.stdout.split(b"\0") if name}


# Questions that Git's files answer. The hook asks these, so Git is not run.


def top_of(path: Path) -> Path | None:
    """The top of the nearest repository or worktree that holds this absolute path."""
    for folder in (path, *path.parents):
        if os.path.lexists(os.path.join(folder, ".git")):
            return folder
    return None


class Identity(NamedTuple):
    """What tells a repository from another that is later put at its path. A part that is unknown is ""."""

    # A digest of where it was cloned from. A fresh clone has the same one.
    origin: str
    # When Git made it. This stays when the person adds or changes a remote.
    made: str

    def matches(self, other: "Identity") -> bool:
        """One known part in common is enough, since each can change while the repository stays the same."""
        if self == other:
            return True
        return any(ours and ours == theirs for ours, theirs in zip(self, other, strict=True))


def identity_of(top: Path) -> Identity:
    origin = origin_of(top)
    if origin:
        origin = hashlib.sha256(origin.encode(errors="replace")).hexdigest()[:32]
    made = ""
    with contextlib.suppress(OSError, Unreadable, ValueError):
        # Git writes this file once, when it makes the repository.
        made = str(os.stat(_git_folder(top) / "description").st_mtime_ns)
    return Identity(origin, made)


def origin_of(top: Path) -> str:
    """Where a repository was cloned from, with no scheme or credentials, or "" if it has no origin."""
    try:
        settings = read_file(_git_folder(top) / "config").decode(errors="replace")
    except (Unreadable, ValueError):
        return ""
    match = _ORIGIN.search(settings)
    if not match:
        return ""
    address = _BEFORE_THE_HOST.sub("", match[1].partition("?")[0])
    return address.replace(":", "/").rstrip("/").removesuffix(".git")


def may_be_a_clone(top: Path) -> bool:
    """False for a repository that was made here with `git init`, for as long as it has no remote."""
    try:
        return b"[remote " in read_file(_git_folder(top) / "config")
    except (Unreadable, ValueError):
        return True


def _git_folder(top: Path) -> Path:
    """A submodule has a file in place of the folder, which says where the folder is."""
    git = main_checkout(top) / ".git"
    if os.path.isfile(git):
        return _named_in(git)
    return git


def main_checkout(path: Path) -> Path:
    """Where a path in a worktree is in the main checkout. Any other path is given back. Git is not run."""
    top = top_of(path)
    if top is None or not os.path.isfile(top / ".git"):
        return path
    try:
        record = _named_in(top / ".git")
        # Any download can claim to be a worktree, so the repository has to name it in return.
        if record.parent.name != "worktrees":
            return path
        if _named_in(record / "gitdir") != Path(os.path.realpath(top), ".git"):
            return path
    except (Unreadable, ValueError):
        return path
    repository = record.parent.parent
    # A download could also bring a folder that only looks like a repository's, but not one named .git.
    if repository.name != ".git":
        return path
    return repository.parent / path.relative_to(top)


def _named_in(file: Path) -> Path:
    written = os.fsdecode(read_file(file, 4096)).removeprefix("gitdir:").strip()
    if written[:2] in ("//", "\\\\"):
        raise ValueError  # On Windows, even to look for such a path contacts another machine.
    return Path(os.path.realpath(file.parent / written))

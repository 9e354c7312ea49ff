"""Finding the state folders of proxies, whose hosts may give them another environment than a shell has."""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

from facevalue._store.files import private_folder, write_atomically


def digest(text: str) -> str:
    """A short name for a file, made from text that could not be one."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def own_folder(name: str) -> Path:
    """This process's state folder of that name, made so that `all_folders` finds it from any environment."""
    folder = private_folder(name)
    if folder.parent != _usual_folder():
        with contextlib.suppress(OSError):
            signposts = _usual_folder() / "elsewhere"
            signposts.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(signposts / digest(str(folder.parent)), os.fsencode(folder.parent), private=True)
    return folder


def all_folders(name: str) -> list[Path]:
    """The state folders of that name that any of this user's proxies may have written to."""
    from platformdirs import user_state_path

    roots = [user_state_path("facevalue", appauthor=False), _usual_folder()]
    with contextlib.suppress(OSError):
        roots += [Path(os.fsdecode(sign.read_bytes())) for sign in _usual_folder().glob("elsewhere/*")]
    return [root / name for root in dict.fromkeys(roots)]


def _usual_folder() -> Path:
    """The state folder of a process that has no XDG_STATE_HOME. Codex passes none to its servers."""
    under_home = {"darwin": "Library/Application Support", "win32": "AppData/Local"}
    return Path(os.path.expanduser("~"), under_home.get(sys.platform, ".local/state"), "facevalue")

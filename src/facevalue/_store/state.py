"""Our own state on disk. A host may give its proxies another environment than a shell has, and so another
state folder, which the commands must find.
"""

import contextlib
import hashlib
import os
import sys
from pathlib import Path

from facevalue._store.cache import usual_state_folder
from facevalue._store.files import private_folder, write_atomically


def digest(text: str) -> str:
    """A short name for a file or a key, made from text that could not be one.

    These names are stored. `cache.digest` takes any JSON value and gives another result, so do not swap them.
    """
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def own_folder(name: str) -> Path:
    """This process's state folder of that name. It is not the folder of answers in `own_folder.py`.

    If a variable has moved it, its path is written in the usual state folder, where `all_folders` looks.
    """
    folder = private_folder(name)
    if folder.parent != Path(usual_state_folder()):
        with contextlib.suppress(OSError):
            signposts = Path(usual_state_folder()) / "elsewhere"
            signposts.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(signposts / digest(str(folder.parent)), os.fsencode(folder.parent), private=True)
    return folder


def all_folders(name: str) -> list[Path]:
    """The state folders of that name that any of this user's proxies may have written to.

    The first is the one that this process writes to.
    """
    # This does not ask platformdirs, which is slow to load, because a proxy calls it as it starts.
    moved = os.environ.get("XDG_STATE_HOME", "").strip()
    usual = Path(usual_state_folder())
    roots = [usual]
    if os.path.isabs(moved):
        roots.insert(0, Path(moved, "facevalue"))
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            # Windows keeps what a packaged host's processes create there in the package's own folder.
            roots += usual.parent.glob("Packages/*/LocalCache/Local/facevalue")
        roots += [Path(os.fsdecode(sign.read_bytes())) for sign in usual.glob("elsewhere/*")]
    return [root / name for root in dict.fromkeys(roots)]

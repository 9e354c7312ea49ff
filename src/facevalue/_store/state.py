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
    """A short name for a file, made from text that could not be one."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def own_folder(name: str) -> Path:
    """This process's state folder of that name, made so that `all_folders` finds it from any environment."""
    folder = private_folder(name)
    if folder.parent != Path(usual_state_folder()):
        with contextlib.suppress(OSError):
            signposts = Path(usual_state_folder()) / "elsewhere"
            signposts.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(signposts / digest(str(folder.parent)), os.fsencode(folder.parent), private=True)
    return folder


def all_folders(name: str) -> list[Path]:
    """The state folders of that name that any of this user's proxies may have written to."""
    # A proxy reads notes as it starts, and platformdirs is slow to load. Any other folder has a signpost.
    chosen, usual = os.environ.get("XDG_STATE_HOME", "").strip(), Path(usual_state_folder())
    roots = [*([Path(chosen, "facevalue")] if os.path.isabs(chosen) else []), usual]
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            # Windows keeps what a packaged host's processes create there in the package's own folder.
            roots += usual.parent.glob("Packages/*/LocalCache/Local/facevalue")
        roots += [Path(os.fsdecode(sign.read_bytes())) for sign in usual.glob("elsewhere/*")]
    return [root / name for root in dict.fromkeys(roots)]

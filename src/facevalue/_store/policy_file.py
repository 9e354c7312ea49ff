"""An organisation's `policy.toml`: where it is, and what it says. `lock.read_policy` reads its lock too."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped, brief
from facevalue._store.files import decode, read_file

_FILE = "facevalue/policy.toml"
_TYPES = {"lock": str, "exclusive": bool, "contact": str}
_MAX_BYTES = 1 << 16


class Settings(NamedTuple):
    lock: str
    exclusive: bool = False
    contact: str = ""


def places(platform: str = sys.platform, environ: Mapping[str, str] = os.environ) -> list[str]:
    """Where the policy may be. The system's own place is first, so that no variable hides a policy there."""
    if platform == "win32":
        # Hosts give their servers few variables, so %ProgramData% may be missing where it is the usual one.
        folders = ["C:/ProgramData", environ.get("PROGRAMDATA")]
        under_root = "ProgramData"
    elif platform == "darwin":
        folders = ["/Library/Application Support"]
        under_root = "Library/Application Support"
    else:
        folders = ["/etc"]
        under_root = "etc"
    root = environ.get("FACEVALUE_SYSTEM_ROOT")
    if root:
        folders.append(os.path.join(root, under_root))
    return list(dict.fromkeys(os.path.normpath(os.path.join(each, _FILE)) for each in folders if each))


def moved_by(variables: Iterable[tuple[str, str]], platform: str = sys.platform) -> str | None:
    """Which of these variables, if any, would have a proxy look for the policy elsewhere than we do."""
    for name, value in variables:
        # Windows ignores the case of a variable's name.
        key = name.upper() if platform == "win32" else name
        if places(platform, {**os.environ, key: value}) != places(platform):
            return name
    return None


def find() -> Path | None:
    """The policy in force. One in a folder that cannot be opened may be there, and so it counts."""
    for place in places():
        try:
            os.lstat(place)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            pass
        return Path(place)
    return None


def read(path: Path) -> Settings:
    """Raises `Unreadable`. So does an unknown key, since a misspelt `exclusive` must not open the policy."""
    import tomllib

    if os.path.exists(path) and not os.path.isfile(path):
        raise Unreadable("it is not a file")
    text = decode(read_file(path, _MAX_BYTES))
    # Between double quotes, C:\new would be read with a line break in it.
    if re.search(r'(?m)^\s*lock\s*=\s*"[A-Za-z]:\\(?!\\)', text):
        raise Unreadable("its lock has backslashes; write that path in single quotes")
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Unreadable(f"it is not valid TOML: {brief(str(error))}") from None
    for key, value in table.items():
        if key not in _TYPES:
            raise Unreadable(
                f'it has the key "{brief(key, 40)}", and may have only lock, exclusive and contact'
            )
        if type(value) is not _TYPES[key]:
            wanted = Escaped("true or false, with no quotes" if _TYPES[key] is bool else "text in quotes")
            raise Unreadable(f"its {brief(key)} must be {wanted}")
    if not table.get("lock") or "\0" in table["lock"]:
        raise Unreadable('it names no lock, as in lock = "approved.lock"')
    return Settings(**table)._replace(lock=os.path.join(path.parent, table["lock"]))


def lock() -> str | None:
    """The policy's lock, if there is a policy and it can be read."""
    path = find()
    if path is None:
        return None
    try:
        return read(path).lock
    except Unreadable:
        return None


def owns(path: str | os.PathLike[str]) -> bool:
    """Whether this is the policy's lock, or lies in its folder."""
    own = lock()
    if own is None:
        return False
    real = Path(os.path.realpath(path))
    # Do not compare by name alone, since macOS ignores case and has two paths to most folders.
    return any(_is_same(place, own) for place in (real, *real.parents))


def _is_same(one: Path, other: str) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return one == Path(os.path.realpath(other))


def watched() -> list[str]:
    """Every file and folder whose change, arrival or removal changes the policy."""
    own = lock()
    if own is None:
        return places()
    try:
        return [*places(), own, *sorted(os.path.join(own, name) for name in os.listdir(own))]
    except OSError:
        return [*places(), own]

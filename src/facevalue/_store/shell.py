"""What a shell does: finding a program, and reading the commands that we suggest."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Mapping

from facevalue._base.reveal import Escaped, reveal


def find_program(
    name: str,
    environment: Mapping[str, str] = os.environ,
    cwd: str | None = None,
    *,
    windows: bool = sys.platform == "win32",
) -> str | None:
    """The absolute path of a program. Only a name with a folder in it is looked for in `cwd`.

    On Windows, `shutil.which` and `subprocess` try the working folder first, where a checkout may hold a
    `git.exe`. A relative folder in PATH would do the same on any system, so it is passed over.
    """
    settings = {key.upper() if windows else key: value for key, value in environment.items()}
    if "/" in name or (windows and "\\" in name):
        folders = [os.path.abspath(cwd or ".")]
    else:
        path = settings.get("PATH", os.defpath)
        entries = path.replace('"', "").split(";") if windows else path.split(":")
        folders = [entry for entry in entries if os.path.isabs(entry)]
    spellings = [name]
    if windows:
        endings = tuple(filter(None, (settings.get("PATHEXT") or ".COM;.EXE;.BAT;.CMD").lower().split(";")))
        # Beside npx.cmd lies a shell script named npx, which Windows cannot run.
        if not name.lower().endswith(endings):
            spellings = [name + ending for ending in endings]
    for folder in folders:
        for spelling in spellings:
            place = os.path.join(folder, spelling)
            if os.path.isfile(place) and (windows or os.access(place, os.X_OK)):
                return place
    return None


def command_line(words: Iterable[str], *, windows: bool = sys.platform == "win32") -> Escaped:
    """The command, quoted and escaped. To cmd.exe, a single quote is an ordinary character."""
    return reveal(" ".join(map(_for_windows if windows else shlex.quote, words)))


def _for_windows(word: str) -> str:
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    # A doubled quote stays inside the string. Backslashes before a quote would escape it, unless doubled.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'

"""Commands that we suggest, written so that they can be pasted into the person's shell."""

import re
import shlex
import sys
from collections.abc import Iterable

from facevalue._base.reveal import reveal


def command_line(words: Iterable[str], *, windows: bool = sys.platform == "win32") -> str:
    """The command, quoted and escaped. To cmd.exe, a single quote is an ordinary character."""
    return reveal(" ".join(map(_for_windows if windows else shlex.quote, words)))


def _for_windows(word: str) -> str:
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    # A doubled quote stays inside the string. Backslashes before a quote would escape it, unless doubled.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'

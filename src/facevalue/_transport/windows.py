"""Starting and ending a server on Windows."""

import os
import re
import sys
from collections.abc import Mapping, Sequence

_KILL_ON_JOB_CLOSE = 0x2000
_EXTENDED_LIMITS = 9
# PROCESS_SET_QUOTA and PROCESS_TERMINATE, which a job needs of a process.
_JOB_ACCESS = 0x0100 | 0x0001


def command_line(argv: Sequence[str], env: Mapping[str, str]) -> str | list[str]:
    """What to give `subprocess`. Raises `FileNotFoundError` for a program that is not on PATH."""
    settings = {name.upper(): value for name, value in env.items()}
    program = find_program(argv[0], settings.get("PATH", ""), settings.get("PATHEXT", ".COM;.EXE;.BAT;.CMD"))
    if program.lower().endswith((".cmd", ".bat")):
        # A bare "cmd.exe" would be looked for in the working folder too.
        shell = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
        return batch_command_line(shell, [program, *argv[1:]])
    return [program, *argv[1:]]


def find_program(name: str, path: str, extensions: str) -> str:
    """As a shell would, but never in the working folder, where a checkout may hold an `npx.cmd`."""
    is_path = re.search(r"[/\\]", name) is not None
    folders = (
        [""] if is_path else [folder for folder in path.replace('"', "").split(";") if os.path.isabs(folder)]
    )
    endings = extensions.lower().split(";")
    spellings = [name] if name.lower().endswith(tuple(endings)) else [name + ending for ending in endings]
    for candidate in (os.path.join(folder, spelling) for folder in folders for spelling in spellings):
        if os.path.isfile(candidate):
            return candidate
    if is_path:
        return name
    raise FileNotFoundError(2, "No such program on PATH")


class Job:
    """Holds a process and all that it starts. Windows ends them with the job, even if we are killed."""

    def __init__(self, pid: int) -> None:
        import ctypes

        # Type checkers know of WinDLL only on Windows.
        self._kernel = vars(ctypes)["WinDLL"]("kernel32")
        self._kernel.CreateJobObjectW.restype = self._kernel.OpenProcess.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two 64-bit times.
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = _KILL_ON_JOB_CLOSE
        self._kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        process = ctypes.c_void_p(self._kernel.OpenProcess(_JOB_ACCESS, False, pid))
        self._kernel.AssignProcessToJobObject(self._handle, process)
        self._kernel.CloseHandle(process)

    def end(self) -> None:
        self._kernel.TerminateJobObject(self._handle, 1)


def batch_command_line(shell: str, argv: Sequence[str]) -> str:
    """A batch file is run by cmd.exe, which reads `&`, `|` and `%` in arguments unless they are quoted."""
    if any(re.search(r"[\r\n\0]", word) for word in argv):
        raise ValueError("cmd.exe would end the command at a line break")
    return f'"{shell}" /d /e:on /v:off /s /c "{" ".join(map(_batch_word, argv))}"'


def _batch_word(word: str) -> str:
    if re.fullmatch(r"[\w@+./:-]+", word, re.ASCII):
        return word
    word = re.sub(r'(\\*)("|\Z)', lambda match: match[1] * 2 + match[2] * 2, word)
    # An empty slice of %cd% after each "%" keeps it from opening a variable's name.
    return '"' + word.replace("%", "%%cd:~,%") + '"'

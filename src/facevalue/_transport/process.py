"""A server's process, with everything that it starts. None of it outlives us."""

import contextlib
import errno
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple, cast

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._store.shell import find_program

# A shell that ends the server's process group once our pipe to it closes, as it does even on SIGKILL.
# The first `read` gets the group's id, and the second waits for the pipe to close.
_WATCHDOG = 'read group || exit; read line; kill -s KILL -- "-$group"'
_KILL_ON_JOB_CLOSE = 0x2000
# Windows' JOBOBJECT_EXTENDED_LIMIT_INFORMATION: its number, its size in 32-bit words, and the word that
# holds its flags, which follow two 64-bit times.
_EXTENDED_LIMITS = 9
_LIMITS_WORDS = 36 if sys.maxsize > 2**32 else 28
_FLAGS_WORD = 4
# PROCESS_SET_QUOTA and PROCESS_TERMINATE, which a job needs of a process, and PROCESS_SUSPEND_RESUME.
_JOB_ACCESS = 0x0100 | 0x0001 | 0x0800
# On Windows a process starts suspended, so that it cannot start children before it is in its job.
_CREATE_SUSPENDED = 0x0004 if sys.platform == "win32" else 0


class CannotStart(FacevalueError):
    """A server's command could not be run."""


class Child:
    """A server's process, in a group or a job of its own."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stderr: int | None = None,
    ) -> None:
        self._watchdog = None
        if sys.platform == "win32":
            # Otherwise a batch file such as npx.cmd would run a `node.exe` from the working folder.
            env = {**(env or os.environ), "NoDefaultCurrentDirectoryInExePath": "1"}
        else:
            # It starts first, because we could be killed while we wait for it to start.
            self._watchdog = _start_watchdog()
        try:
            self._process = subprocess.Popen(
                _windows_command(argv, env or os.environ, cwd) if sys.platform == "win32" else argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=1 << 16,
                start_new_session=True,
                creationflags=_CREATE_SUSPENDED,
            )
        except (OSError, ValueError) as error:
            self._dismiss_watchdog()
            what = Escaped(f'"{brief(argv[0])}"')
            if cwd and not os.path.isdir(cwd):
                what = Escaped("its working folder")
            # A `ValueError`, as for a NUL in an argument, has no `strerror`.
            cause = reveal(getattr(error, "strerror", None) or "it holds a character that a command cannot")
            raise CannotStart(f"it could not be started ({what}: {cause}); check the command") from None
        self.stdin = cast(IO[bytes], self._process.stdin)
        self.stdout = cast(IO[bytes], self._process.stdout)
        self.stderr = self._process.stderr
        if sys.platform == "win32":
            self._job = Job(self._process.pid)
        elif self._watchdog and self._watchdog.stdin:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._watchdog.stdin.fileno(), b"%d\n" % self._process.pid)

    def send(self, data: bytes) -> None:
        write_all(self.stdin.fileno(), data)

    def wait(self, seconds: float | None = None) -> int | None:
        """The exit status, or None if it is still running."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    def signal(self, number: int) -> None:
        if sys.platform == "win32":
            self._job.end()
            # In case the process could not be put in the job.
            self._process.kill()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def stop(self, patience: float) -> None:
        """Stop it as a host would: close its input, wait for `patience` seconds, and then terminate it."""
        with contextlib.suppress(OSError):
            self.stdin.close()
        self.wait(patience)
        self.terminate()

    def terminate(self) -> None:
        """SIGTERM, then SIGKILL. Its input stays open, since Windows cannot close that during a write."""
        if self.wait(0) is None:
            self.signal(signal.SIGTERM)
            self.wait(1)
        self.kill()

    def kill(self) -> None:
        self.signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        self.wait()
        self._dismiss_watchdog()

    def _dismiss_watchdog(self) -> None:
        watchdog, self._watchdog = self._watchdog, None
        if watchdog:
            with watchdog:
                watchdog.kill()


def _start_watchdog() -> subprocess.Popen[bytes] | None:
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        return None  # A container may have no shell.


def write_all(descriptor: int, data: bytes) -> None:
    done = os.write(descriptor, data)
    while done < len(data):
        done += os.write(descriptor, memoryview(data)[done:])


class Overlong(NamedTuple):
    """A line past the limit. `rest` must be used up before the next line is read."""

    head: bytes
    rest: Iterator[bytes]


def lines(stream: IO[bytes], limit: int) -> Iterator[bytes | Overlong]:
    """Split on LF and nothing else, and never hold more than `limit` bytes."""
    while line := stream.readline(limit + 1):
        if len(line) <= limit or line.endswith(b"\n"):
            yield line
        else:
            yield Overlong(head=line, rest=_rest_of_line(stream))


def _rest_of_line(stream: IO[bytes]) -> Iterator[bytes]:
    while piece := stream.readline(1 << 16):
        yield piece
        if piece.endswith(b"\n"):
            return


def _windows_command(argv: Sequence[str], env: Mapping[str, str], cwd: str | None) -> str | list[str]:
    """The command for `subprocess`, with the program's full path.

    Left to itself, `subprocess` would not find `npx.cmd`, or would run one from the working folder.
    """
    program = find_program(argv[0], env, cwd)
    if program is None:
        raise FileNotFoundError(errno.ENOENT, "No such program")
    if program.lower().endswith((".cmd", ".bat")):
        # A bare "cmd.exe" would be looked for in the working folder too.
        shell = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
        return batch_command_line(shell, [program, *argv[1:]])
    return [program, *argv[1:]]


class Job:
    """Holds a process and all that it starts. Windows ends them with the job, even if we are killed."""

    def __init__(self, pid: int) -> None:
        """Put a suspended process in a new job, and resume it."""
        import ctypes

        # Type checkers know of WinDLL only on Windows.
        self._kernel = vars(ctypes)["WinDLL"]("kernel32")
        self._kernel.CreateJobObjectW.restype = ctypes.c_void_p
        self._kernel.OpenProcess.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * _LIMITS_WORDS)()
        limits[_FLAGS_WORD] = _KILL_ON_JOB_CLOSE
        self._kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        process = ctypes.c_void_p(self._kernel.OpenProcess(_JOB_ACCESS, False, pid))
        self._kernel.AssignProcessToJobObject(self._handle, process)
        # `subprocess` has closed the thread's handle, which ResumeThread would need.
        vars(ctypes)["WinDLL"]("ntdll").NtResumeProcess(process)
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
    # Double each quote, and the backslashes before a quote or at the end, where our own quote follows.
    word = re.sub(r'(\\*)("|\Z)', r"\1\1\2\2", word)
    # An empty slice of %cd% after each "%" keeps it from opening a variable's name.
    return '"' + word.replace("%", "%%cd:~,%") + '"'

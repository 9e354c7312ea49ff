"""A server's process, with everything that it starts. None of it outlives us."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple, cast

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief

# It waits for its pipe to close, which happens even when we are ended by SIGKILL.
_WATCHDOG = 'read line; kill -s KILL -- "-$0"'


class CannotStart(FacevalueError):
    pass


class Child:
    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        stderr: int | None = None,
    ) -> None:
        try:
            self._process = subprocess.Popen(
                _windows_command(argv, env) if sys.platform == "win32" else argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                bufsize=1 << 16,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            what = "its working folder" if cwd and not os.path.isdir(cwd) else f'"{brief(argv[0])}"'
            cause = getattr(error, "strerror", None) or "it holds a character that a command cannot"
            raise CannotStart(f"it could not be started ({what}: {cause}); check the command") from None
        self.stdin = cast(IO[bytes], self._process.stdin)
        self.stdout = cast(IO[bytes], self._process.stdout)
        self.stderr = self._process.stderr
        self._watchdog = None
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # An image with no shell.
                self._watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCHDOG, str(self._process.pid)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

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
            subprocess.run(["taskkill", "/T", "/F", "/PID", str(self._process.pid)], capture_output=True)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def stop(self, patience: float) -> None:
        """As a host would: end of input, then SIGTERM, then SIGKILL."""
        with contextlib.suppress(OSError):
            self.stdin.close()
        if self.wait(patience) is None:
            self.signal(signal.SIGTERM)
            self.wait(1)
        self.kill()

    def kill(self) -> None:
        self.signal(getattr(signal, "SIGKILL", signal.SIGTERM))
        self.wait()
        watchdog, self._watchdog = self._watchdog, None
        if watchdog:
            with watchdog:
                watchdog.kill()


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
        yield line if len(line) <= limit or line.endswith(b"\n") else Overlong(line, _rest_of_line(stream))


def _rest_of_line(stream: IO[bytes]) -> Iterator[bytes]:
    while piece := stream.readline(1 << 16):
        yield piece
        if piece.endswith(b"\n"):
            return


def _windows_command(argv: Sequence[str], env: Mapping[str, str] | None) -> str | list[str]:
    import shutil

    # Windows looks for `npx.cmd` when given `npx` only in a shell.
    path = next((value for name, value in (env or {}).items() if name.upper() == "PATH"), None)
    program = shutil.which(argv[0], path=path) or argv[0]
    if program.lower().endswith((".cmd", ".bat")):
        return batch_command_line(os.environ.get("COMSPEC", "cmd.exe"), [program, *argv[1:]])
    return [program, *argv[1:]]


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

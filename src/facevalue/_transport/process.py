"""A server's process, with everything that it starts. None of it outlives us."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, NamedTuple, cast

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief
from facevalue._transport import windows

# It waits for its pipe to close, which happens even when we are ended by SIGKILL.
_WATCHDOG = 'read line; kill -s KILL -- "-$0"'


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
        try:
            self._process = subprocess.Popen(
                windows.command_line(argv, env or os.environ) if sys.platform == "win32" else argv,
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
        if sys.platform == "win32":
            self._job = windows.Job(self._process.pid)
        else:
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
            self._job.end()
            # In case the process could not be put in the job.
            self._process.kill()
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

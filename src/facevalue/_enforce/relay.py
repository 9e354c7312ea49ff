"""The threads and pipes between a host and an `Exchange`, whether the server is a command or a URL.

Each direction has one blocking thread, which is the quickest way in Python.
"""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from itertools import chain

from facevalue._enforce.checker import Report
from facevalue._enforce.exchange import Exchange, Notice, Page, Step, ToHost, ToServer
from facevalue._enforce.journal import Journal, say
from facevalue._protocol.wire import EDGE
from facevalue._transport.process import Overlong, lines, write_all

# Seconds to wait, once the host has left, for the answers that it is still owed.
_PATIENCE_IF_BUSY = 60.0
TICK_SECONDS = 0.5


class Outlet:
    """A pipe that several threads write whole lines to. Once it breaks, lines are thrown away."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor
        self._turn = threading.RLock()
        self._writes = 0

    def write(self, line: bytes) -> None:
        with self._turn:
            if self._descriptor is not None:
                self._writes += 1
                try:
                    write_all(self._descriptor, line)
                except OSError:
                    self._descriptor = None

    def write_overlong(self, line: Overlong) -> None:
        with self._turn:
            for piece in chain([line.head], line.rest):
                self.write(piece)

    def wait_until_stuck(self, seconds: float) -> None:
        """Return once one write has been waiting that long for the other end to read."""
        while True:
            writes = self._writes
            if not self.is_busy:
                time.sleep(0.2)
                continue
            time.sleep(seconds)
            # If no write has begun since we looked, the one in progress is still the same one.
            if self.is_busy and self._writes == writes:
                return

    def abandon(self) -> None:
        """Stop writing. Call this before closing the descriptor, as another file may get its number."""
        self._descriptor = None

    @property
    def is_busy(self) -> bool:
        if not self._turn.acquire(blocking=False):
            return True
        self._turn.release()
        return False


class Relay:
    """Takes an exchange's steps, with the host on our own standard streams. It is for any thread."""

    def __init__(self, exchange: Exchange, journal: Journal, to_server: Callable[[ToServer], None]) -> None:
        self.exchange = exchange
        self.journal = journal
        self.limit = exchange.options.message_limit()
        if sys.platform == "win32":
            import msvcrt

            msvcrt.setmode(1, os.O_BINARY)
        self.to_host = Outlet(1)
        self._to_server = to_server
        # An exchange is not safe for two threads, so each takes this lock to call it.
        self._turn = threading.Lock()
        # Only the thread that reads the host may wait for the server to read. A server may be too busy
        # writing to read, so the other threads leave their lines here, and go on reading.
        self._for_server: queue.Queue[ToServer] = queue.Queue()
        start_thread(self._write_for_others)
        start_thread(self._tick)

    def carry_from_host(self, pass_on: Callable[[Overlong], None]) -> None:
        """Until the host leaves, and all that it sent has gone on. `pass_on` takes an overlong line."""
        exchange = self.exchange
        turn = self._turn
        waiting = self._for_server
        # Not sys.stdin, whose lock a blocked thread would still hold when the interpreter exits.
        with contextlib.suppress(OSError), open(0, "rb", buffering=1 << 16, closefd=False) as stream:
            for line in lines(stream, self.limit):
                if isinstance(line, Overlong):
                    self.too_long(line, exchange.too_long_from_host, pass_on)
                    continue
                with turn:
                    steps = exchange.from_host(line)
                # The lines that other threads have left for the server came first, so they go first.
                if waiting.unfinished_tasks:
                    waiting.join()
                for step in steps:
                    if type(step) is ToServer:
                        self._to_server(step)
                    else:
                        self._take(step)
        _wait_while(lambda: exchange.is_holding or bool(waiting.unfinished_tasks))

    def too_long(
        self, line: Overlong, tell: Callable[[bytes, bytes], list[Step]], pass_on: Callable[[Overlong], None]
    ) -> None:
        """Deal with a line that is past the limit, without holding it in memory.

        When only warning, `pass_on` sends it on unchecked. Either way we read it to its end, and give its
        two ends to `tell`, a method of the exchange that looks for an id in them.
        """
        if not self.exchange.options.enforcing:
            pass_on(line)
        tail = line.head[-EDGE:]
        for piece in line.rest:
            tail = (tail + piece)[-EDGE:]
        self.do(tell, line.head[:EDGE], tail)

    def do(self, method: Callable[..., list[Step]], *arguments: object) -> None:
        """Call a method of the exchange, and take its steps."""
        with self._turn:
            steps = method(*arguments)
            for step in steps:
                if type(step) is ToServer:
                    self._for_server.put(step)
        for step in steps:
            if type(step) is ToHost:
                self.to_host.write(step.line)
            else:
                self._take(step)

    def wait_for_answers(self) -> None:
        """Once the host has left. It may still read what it is owed, as a script that pipes into us does."""
        _wait_while(lambda: self.owes_the_host)

    @property
    def owes_the_host(self) -> bool:
        with self._turn:
            return self.exchange.owes_the_host

    def _take(self, step: Step) -> None:
        """Any step but one for the server, which each caller sends in its own way."""
        if isinstance(step, ToHost):
            self.to_host.write(step.line)
        elif isinstance(step, Report):
            self.journal.tell(step)
        elif isinstance(step, Notice):
            say(step.words)
        elif isinstance(step, Page):
            self.journal.keep(step)

    def _write_for_others(self) -> None:
        while True:
            self._to_server(self._for_server.get())
            self._for_server.task_done()

    def _tick(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            self.do(self.exchange.tick)
            self.journal.save()


def _wait_while(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_IF_BUSY
    while condition() and time.monotonic() < deadline:
        time.sleep(0.02)


def start_thread(function: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread

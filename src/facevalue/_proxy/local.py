"""The proxy in front of a command: two blocking threads, which is the quickest way in Python."""

import os
import signal
import sys
import threading
import time
from typing import NoReturn

from facevalue._protocol.endpoint import Local
from facevalue._proxy import pipes
from facevalue._proxy.checkpoint import Checkpoint
from facevalue._proxy.relay import Relay
from facevalue._transport.process import Child, lines

# Hosts wait about two seconds after closing stdin, and then send signals of their own.
_PATIENCE, _PATIENCE_IF_BUSY = 2.0, 5.0
_ENDING = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")
_OTHERS = ("SIGUSR1", "SIGUSR2")


def run(local: Local, checkpoint: Checkpoint, limit: int) -> NoReturn:
    child = Child(local.argv)
    to_host, to_server = pipes.to_host(), pipes.Outlet(child.stdin.fileno())
    relay = Relay(checkpoint, limit, to_host, to_server)

    def carry_up() -> None:
        try:
            for line in pipes.from_host(limit):
                relay.from_host(line)
            relay.finish_held()
        finally:
            to_server.abandon()
            child.stop(_PATIENCE_IF_BUSY if relay.requests.all() else _PATIENCE)

    def carry_down() -> None:
        try:
            for line in lines(child.stdout, limit):
                relay.from_server(line)
        except BaseException:
            # If the check itself breaks, the host must see an ended server and not a silent one.
            child.kill()
            raise

    _forward_signals(child)
    down = threading.Thread(target=carry_down, daemon=True)
    down.start()
    threading.Thread(target=carry_up, daemon=True).start()
    status = child.wait() or 0
    child.kill()
    # What it wrote before it ended is still due. Something that left its group may hold the pipe for ever.
    deadline = time.monotonic() + 30
    while down.is_alive() and time.monotonic() < deadline:
        working = time.process_time()
        down.join(1)
        if not to_host.is_busy and time.process_time() - working < 0.05:
            break
    _end_as(status)


def _forward_signals(child: Child) -> None:
    def forward(number: int, _frame: object) -> None:
        child.signal(number)
        if signal.Signals(number).name in _ENDING:
            timer = threading.Timer(_PATIENCE, child.kill)
            timer.daemon = True
            timer.start()

    for name in (*_ENDING, *_OTHERS):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), forward)


def _end_as(status: int) -> NoReturn:
    if status < 0 and sys.platform != "win32":
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    # A thread may be blocked on stdin, and nothing is buffered.
    os._exit(status if status >= 0 else 128 - status)

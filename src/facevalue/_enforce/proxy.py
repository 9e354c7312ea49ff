"""`facevalue proxy`: its start, and the process of a server that is a command.

A host waits for this to start, so it does not import click.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from typing import NoReturn

from facevalue._enforce.exchange import Exchange
from facevalue._enforce.journal import SERVER_STDERR, Journal, place_of, say
from facevalue._enforce.relay import TICK_SECONDS, Outlet, Relay, start_thread
from facevalue._policy.options import Mode, ProxyFlags, server_environment
from facevalue._protocol.endpoint import Endpoint, Local, default_name
from facevalue._transport.process import CannotStart, Child, Overlong, lines

# Hosts wait about two seconds after closing stdin, and then send signals of their own.
_PATIENCE = 2.0
_PATIENCE_IF_STUCK = 5.0
_LONGEST_STDERR_LINE = 1 << 16
_LEFT_OUT = b"(a line that is too long to keep)"
_SIGNALS_THAT_END = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT")
_OTHER_SIGNALS = ("SIGUSR1", "SIGUSR2")


def run(flags: ProxyFlags) -> NoReturn:
    """Be the proxy until the host or the server ends. Raises `FacevalueError` if it cannot begin."""
    if flags.command:
        command = Local(flags.command, tuple(server_environment(os.environ).items()))
        try:
            _serve(command, *_prepare(flags, command, set()))
        except CannotStart as error:
            say(f"the server is not running: {error}")
            raise SystemExit(3) from None
    endpoint, from_variables = flags.remote(os.environ)
    also_secret = set(from_variables)
    exchange, journal = _prepare(flags, endpoint, also_secret)
    from facevalue._enforce import remote
    from facevalue._transport.accounts import owner_of

    endpoint = endpoint._replace(owner=owner_of(flags.options.name, exchange.options.lock))
    status = remote.serve(endpoint, exchange, journal, also_secret)
    journal.save()
    raise SystemExit(status)


def _prepare(flags: ProxyFlags, endpoint: Endpoint, also_secret: set[str]) -> tuple[Exchange, Journal]:
    options = flags.options
    lock = None
    options.message_limit()  # A bad one must stop us before the server starts.
    name = options.name
    if name is None:
        name = default_name(endpoint)
    options = options._replace(name=name)
    if not options.enforcing:
        options = options._replace(mode=Mode.from_environment(os.environ))
    if options.lock is not None:
        from facevalue._store.in_force import LockWatcher
        from facevalue._store.lock import find_lock

        path = str(find_lock(options.lock, name=name))
        options = options._replace(lock=path)
        lock = LockWatcher(path, name, say, personal=True).current
    exchange = Exchange(options, lock, own_ids=f"facevalue-{os.urandom(8).hex()}")
    return exchange, Journal(options, endpoint, also_secret)


def _serve(local: Local, exchange: Exchange, journal: Journal) -> NoReturn:
    """Start the server, carry lines until it ends, and then end as it did."""
    # Some hosts give a failed server's last words on stderr to the model, and nobody approved those.
    hides_stderr = exchange.options.enforcing and exchange.options.lock is not None
    child = Child(local.argv, dict(local.env), stderr=subprocess.PIPE if hides_stderr else None)
    to_server = Outlet(child.stdin.fileno())
    relay = Relay(exchange, journal, lambda step: to_server.write(step.line))

    def carry_to_server() -> None:
        try:
            relay.carry_from_host(to_server.write_overlong)
        finally:
            to_server.abandon()
            with contextlib.suppress(OSError):
                child.stdin.close()
            relay.wait_for_answers()
            child.stop(_PATIENCE)

    def carry_to_host() -> None:
        try:
            for line in lines(child.stdout, relay.limit):
                if isinstance(line, Overlong):
                    relay.too_long(line, exchange.too_long_from_server, relay.to_host.write_overlong)
                else:
                    relay.do(exchange.from_server, line)
        except BaseException:
            # If the check itself breaks, the host must see an ended server and not a silent one.
            child.kill()
            raise

    def end_if_stuck() -> None:
        # A write to a server that has stopped reading blocks. `carry_to_server` then cannot see the host
        # leave, so this thread watches for that.
        _wait_for_host_to_leave()
        to_server.wait_until_stuck(_PATIENCE_IF_STUCK)
        to_server.abandon()
        child.terminate()

    _forward_signals(child)
    logger = None
    if hides_stderr:
        logger = start_thread(partial(_log_stderr, child, journal))
    carrier = start_thread(carry_to_host)
    start_thread(carry_to_server)
    start_thread(end_if_stuck)
    status = child.wait() or 0
    child.kill()
    _wait_for_last_lines(carrier, relay)
    journal.save()
    if logger:
        logger.join(1)
        if status > 0:
            journal.note(f"the server ended with status {status}; its stderr is in {place_of(SERVER_STDERR)}")
    _end_as(status)


def _wait_for_last_lines(carrier: threading.Thread, relay: Relay) -> None:
    """What the server wrote before it ended is still due to the host.

    A process that left the server's group may hold the pipe open for ever, so stop once the carrier is idle.
    """
    deadline = time.monotonic() + 30
    while carrier.is_alive() and time.monotonic() < deadline:
        cpu_before = time.process_time()
        carrier.join(1)
        is_working = time.process_time() - cpu_before >= 0.05
        if not (is_working or relay.to_host.is_busy or relay.owes_the_host):
            return


def _wait_for_host_to_leave() -> None:
    """Return once the host has closed our stdin, without reading from it."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        # Windows cannot poll a pipe, and calls one broken only when all of it has been read.
        while True:
            time.sleep(TICK_SECONDS)
            try:
                _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0))
            except OSError as error:
                if isinstance(error, BrokenPipeError):
                    return
    else:
        watcher = select.poll()
        # A pipe reports POLLHUP unasked. Node gives its children sockets, which report POLLRDHUP on Linux.
        watcher.register(0, getattr(select, "POLLRDHUP", select.POLLHUP))
        # macOS also returns, with no event, when data arrives, and cannot poll a terminal at all.
        while not any(event & ~select.POLLNVAL for _, event in watcher.poll()):
            time.sleep(TICK_SECONDS)


def _log_stderr(child: Child, journal: Journal) -> None:
    """Copy the server's stderr to its log, in whole lines.

    We write many lines at a time, so that a talkative server is not slowed.
    """
    assert child.stderr
    unfinished = b""
    is_overlong = False
    while chunk := os.read(child.stderr.fileno(), _LONGEST_STDERR_LINE):
        whole, newline, unfinished = (unfinished + chunk).rpartition(b"\n")
        if newline:
            if is_overlong:
                # The first line here is the end of the one that was too long.
                whole = _LEFT_OUT + b"\n" + whole.partition(b"\n")[2]
            journal.keep_stderr(whole.decode(errors="replace"))
            is_overlong = False
        if len(unfinished) > _LONGEST_STDERR_LINE:
            # A line that is cut could end in half a secret, which cannot be masked.
            unfinished = b""
            is_overlong = True
    if is_overlong:
        unfinished = _LEFT_OUT
    journal.keep_stderr(unfinished.decode(errors="replace"))


def _forward_signals(child: Child) -> None:
    def forward(number: int, _frame: object) -> None:
        child.signal(number)
        if signal.Signals(number).name in _SIGNALS_THAT_END:
            timer = threading.Timer(_PATIENCE, child.kill)
            timer.daemon = True
            timer.start()

    for name in (*_SIGNALS_THAT_END, *_OTHER_SIGNALS):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), forward)


def _end_as(status: int) -> NoReturn:
    """End as the server did. A negative status is the number of the signal that ended it."""
    if status < 0 and sys.platform != "win32":
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    if status < 0:
        status = 128 - status  # A shell reports a signal as 128 plus its number.
    # Do not wait for threads, since one may be blocked on stdin. Nothing is buffered.
    os._exit(status)

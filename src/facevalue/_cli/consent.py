"""Reaching servers from a terminal: asking for consent first, and showing the progress."""

import contextlib
import itertools
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import click

from facevalue._app.targets import Target, Wanted, by_endpoint, without_repeats
from facevalue._base.reveal import Escaped, brief, counted, reveal, reveal_again
from facevalue._policy.snapshot import Snapshot
from facevalue._reports.terminal import paragraph, styled, terminal_width

if TYPE_CHECKING:
    from facevalue._app.servers.contact import Launch


# Goes back to the start of the line, and erases it.
_ERASE_LINE = Escaped("\r\x1b[K")


def has_terminal() -> bool:
    """Whether there is a person to ask."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def list_servers(wanted: Wanted, targets: list[Target], *, thorough: bool = False) -> list[Snapshot]:
    """Ask for consent and list the servers. `thorough` lists each again, as a client with no capabilities."""
    if not targets:
        what, advice = Escaped("MCP server"), Escaped("Give a file, a URL or -- COMMAND.")
        if wanted.instructions is not None:
            what, advice = Escaped("skill or instruction file"), Escaped("Give a path after --instructions.")
        click.echo(f"No {what} was found for this user or project. {advice}", err=True)
    if not any(target.endpoint for target in targets):
        return [target.snapshot for target in targets]
    return visit(targets, wanted, thorough=thorough)


def visit(targets: list[Target], wanted: Wanted, *, thorough: bool, login: bool = False) -> list[Snapshot]:
    """Ask for consent, list the servers, and give the snapshots of all the targets."""
    # A scan of files has no use for these, and they are slow to load.
    import asyncio

    from facevalue._app.servers import contact

    targets = without_repeats(targets)
    if not wanted.yes:
        targets = contact.with_consent(targets, _ask if has_terminal() else None)
    if not by_endpoint(targets):
        return [target.snapshot for target in targets]
    with _progress(quiet=login) as on_progress:

        async def run() -> list[Snapshot]:
            # A reader that was abandoned may still fail, and asyncio would print what it was reading.
            asyncio.get_running_loop().set_exception_handler(lambda *_: None)
            return await contact.list_servers(
                targets,
                thorough=thorough,
                login=login,
                seconds=wanted.timeout,
                max_size=wanted.max_size,
                on_progress=on_progress,
                may_log_in=_may_log_in,
            )

        return asyncio.run(run())


def _ask(launches: Sequence["Launch"]) -> list["Launch"]:
    click.echo("To see what a server says, facevalue runs or contacts it as its host does.\n", err=True)
    digits = len(str(len(launches)))
    indent = Escaped(" " * (digits + 2))
    for number, launch in enumerate(launches, 1):
        click.echo(f"{number:{digits}}. {styled(launch.name, bold=True)} ({launch.origin})", err=True)
        for line in paragraph(launch.shown, terminal_width(), indent, indent + "  ", break_words=False):
            click.echo(line, err=True)
        if launch.folder:
            click.echo(f"{indent}in {launch.folder}", err=True)
    # "Run", "Contact", or "Run or contact".
    verbs = Escaped(" or ".join(sorted({launch.verb for launch in launches}, reverse=True)).capitalize())
    question = Escaped(f"{verbs} these {len(launches)} servers? [a]ll, [N]one, or numbers such as 1 3-5")
    if len(launches) == 1:
        question = f"{verbs} this server? [y]es, [N]o"
    chosen: set[int] = click.prompt(
        f"\n{question}",
        default="n",
        show_default=False,
        value_proc=lambda answer: _picked(answer, len(launches)),
        err=True,
    )
    return [launch for number, launch in enumerate(launches, 1) if number in chosen]


def _picked(answer: str, count: int) -> set[int]:
    """The numbers, from 1 to `count`, that an answer such as "all" or "1 3-5" picks."""
    answer = answer.strip().lower()
    if answer in ("a", "all", "y", "yes"):
        return set(range(1, count + 1))
    if answer in ("", "n", "no", "none"):
        return set()
    numbers: set[int] = set()
    for word in re.split(r"[\s,]+", answer.strip(",")):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)
        not_understood = click.UsageError(f"Answer a, n, or numbers from 1 to {count}.")
        if not match:
            raise not_understood
        first = int(match[1])
        last = int(match[2] or match[1])
        if not 1 <= first <= last <= count:
            raise not_understood
        numbers.update(range(first, last + 1))
    return numbers


def _may_log_in(name: str) -> bool:
    if not has_terminal():
        return False
    # asyncio's own handler would hold Ctrl-C back until the question had been answered.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return click.confirm(f"{brief(name, 80)} needs a login. Open your browser?", err=True)
    finally:
        signal.signal(signal.SIGINT, handler)


@contextlib.contextmanager
def _progress(quiet: bool) -> Iterator[Callable[[Sequence[str], int], None]]:
    if quiet or not sys.stderr.isatty():
        yield lambda _waiting, _total: None
        return
    import wcwidth

    waiting_for = Escaped("Starting")
    lock = threading.Lock()
    ended = threading.Event()

    def spin() -> None:
        for frame in itertools.cycle(".oOo"):
            with lock:
                if ended.is_set():
                    return
                click.echo(f"{_ERASE_LINE}{reveal(frame)} {waiting_for}", err=True, nl=False)
            ended.wait(0.1)

    def end() -> None:
        with lock:
            if not ended.is_set():
                ended.set()
                click.echo(_ERASE_LINE, err=True, nl=False)

    def on_progress(waiting: Sequence[str], total: int) -> None:
        nonlocal waiting_for
        if not waiting:
            end()  # A question about a login may come next.
            return
        some = ", ".join(brief(name, 24) for name in waiting[:3])
        line = f"{total - len(waiting)} of {counted(total, 'server')} done; waiting for {some}"
        # A line that wrapped could not be drawn over.
        waiting_for = reveal_again(wcwidth.clip(line, 0, (terminal_width() or 80) - 3))

    threading.Thread(target=spin, daemon=True).start()
    try:
        yield on_progress
    finally:
        end()

"""Asking before a config's commands are run, and then visiting the servers."""

import contextlib
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from facevalue._base.reveal import brief, counted, reveal
from facevalue._cli.targets import Target, Wanted
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Endpoint, Local, Remote
from facevalue._reports.terminal import styled
from facevalue._secrets.secrets import show
from facevalue._transport import sdk

if TYPE_CHECKING:
    from facevalue._sources.live import Request

LOGIN_SECONDS = 300


def has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def visit(targets: list[Target], wanted: Wanted, *, thorough: bool, login: bool = False) -> list[Snapshot]:
    """Each distinct endpoint is visited once, however many configs name it."""
    alike: dict[Endpoint, list[Target]] = {}
    for target in targets:
        if target.endpoint:
            alike.setdefault(_comparable(target.endpoint), []).append(target)
    allowed = {}
    for endpoint, group in alike.items():
        if refusal := None if wanted.yes or not all(t.from_config for t in group) else _ask(endpoint, group):
            for target in group:
                target.snapshot.reason = refusal
        else:
            allowed[endpoint] = group
    if allowed:
        _take(allowed, wanted, thorough, login)
    repeats = {id(target) for group in alike.values() for target in _merge_origins(group)}
    return [target.snapshot for target in targets if id(target) not in repeats]


def _comparable(endpoint: Endpoint) -> Endpoint:
    if isinstance(endpoint, Local):
        return Local(
            endpoint.argv, tuple(sorted(dict(endpoint.env).items())), os.path.abspath(endpoint.cwd or ".")
        )
    return endpoint._replace(headers=tuple(sorted(endpoint.headers)))


def _merge_origins(group: list[Target]) -> Iterator[Target]:
    """Entries with one name and one endpoint are reported as one. Yields the others."""
    first: dict[str, Target] = {}
    for target in group:
        kept = first.setdefault(target.snapshot.name, target)
        if kept is not target:
            kept.snapshot.origin = "; ".join(filter(None, [kept.snapshot.origin, target.snapshot.origin]))
            kept.snapshot.proxy_locks += target.snapshot.proxy_locks
            yield target


def _ask(endpoint: Endpoint, group: list[Target]) -> str | None:
    """Why not, if the person does not agree."""
    first = group[0]
    shown = show(endpoint, first.also_secret)
    verb = "run" if isinstance(endpoint, Local) else "contact"
    if not has_terminal():
        return f"there is no terminal to ask on; add --yes to {verb} {shown}"
    click.echo(f"\n{styled(brief(first.snapshot.name, 80), bold=True)} ({first.snapshot.origin})", err=True)
    click.echo(f"  {shown}", err=True)
    if isinstance(endpoint, Local) and endpoint.cwd != os.getcwd():
        click.echo(f"  in {reveal(endpoint.cwd or '')}", err=True)
    question = "Run this command?" if isinstance(endpoint, Local) else "Contact this URL?"
    return None if click.confirm(question, err=True) else f"you chose not to {verb} it"


def _take(allowed: dict[Endpoint, list[Target]], wanted: Wanted, thorough: bool, login: bool) -> None:
    sdk.prepare()
    groups = list(allowed.values())
    with _progress([group[0].snapshot.name for group in groups], quiet=login) as on_done:
        from facevalue._sources.live import Request, take_snapshots

        requests = [
            Request(
                endpoint,
                tuple(secret for target in group for secret in target.also_secret),
                wanted.timeout,
                wanted.max_size,
                thorough,
            )
            for endpoint, group in allowed.items()
        ]
        taken = take_snapshots(requests, on_done)
    for request, group, result in zip(requests, groups, taken, strict=True):
        # One at a time, since each opens the browser. A server may offer a login that it did not demand.
        if result.needs_login or (login and not result.reason):
            result = _after_login(request, group[0], login) or result
        for target in group:
            snapshot = target.snapshot
            snapshot.results, snapshot.stderr, snapshot.masked = result.results, result.stderr, result.masked
            snapshot.reason = result.reason
            if result.needs_login:
                snapshot.reason = f"{result.reason}; run: {_login_command(target)}"


def _after_login(request: "Request", target: Target, without_asking: bool) -> Snapshot | None:
    from facevalue._sources.live import take_snapshots

    question = f"{brief(target.snapshot.name, 80)} needs a login. Open your browser?"
    if not without_asking and not (has_terminal() and click.confirm(question, err=True)):
        return None
    patient = request._replace(login=True, seconds=max(request.seconds, LOGIN_SECONDS))
    return take_snapshots([patient], lambda _: None)[0]


def _login_command(target: Target) -> str:
    if target.snapshot.file:
        return reveal(
            shlex.join(["facevalue", "login", target.snapshot.file, "--name", target.snapshot.name[:200]])
        )
    assert isinstance(target.endpoint, Remote)
    return f"facevalue login {show(Remote(target.endpoint.url), target.also_secret)}"


@contextlib.contextmanager
def _progress(names: list[str], quiet: bool) -> Iterator[Callable[[int], None]]:
    if quiet or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    waiting = dict(enumerate(names))

    def message() -> Text:
        some = ", ".join(brief(name, 24) for name in list(waiting.values())[:3])
        done = f"{len(names) - len(waiting)} of {counted(len(names), 'server')} done"
        return Text(f"{done}; waiting for {some}", no_wrap=True, overflow="ellipsis")

    with Console(stderr=True).status(message()) as status:

        def on_done(index: int) -> None:
            del waiting[index]
            status.update(message())

        yield on_done

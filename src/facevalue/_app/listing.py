"""Listing the servers among the targets. Consent comes first: see `consent.py`."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import fields

from facevalue._app.targets import Target, by_endpoint
from facevalue._base import limits
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import Remote
from facevalue._secrets.secrets import show
from facevalue._sources.live import Request, take_snapshot
from facevalue._store.shell import command_line

_AT_ONCE = 10
_LOGIN_SECONDS = 300
# What a snapshot knows from its config. Every other field comes from the server.
_FROM_CONFIG = ("name", "origin", "file", "proxy_locks", "line_of")


async def list_servers(
    targets: list[Target],
    *,
    thorough: bool = False,
    login: bool = False,
    seconds: float = limits.SECONDS,
    max_size: int = limits.MESSAGE_BYTES,
    on_progress: Callable[[Sequence[str], int], None] = lambda _waiting, _total: None,
    may_log_in: Callable[[str], bool] = lambda _name: False,
) -> list[Snapshot]:
    """Fill in the snapshot of each target that has an endpoint and no reason, and give all the snapshots.

    `thorough` also lists as a client with no capabilities, and `login` logs in wherever that is offered.
    `on_progress` gets the names still awaited, which end as none, and how many servers there are in all.
    """
    groups = by_endpoint(targets)
    requests = {
        Request(endpoint, tuple(s for t in group for s in t.also_secret), seconds, max_size, thorough): group
        for endpoint, group in groups.items()
    }
    taken: dict[Request, Snapshot] = {}
    slots = asyncio.Semaphore(_AT_ONCE)

    def report() -> None:
        on_progress([g[0].snapshot.name for r, g in requests.items() if r not in taken], len(requests))

    async def take(request: Request) -> None:
        async with slots:
            taken[request] = await take_snapshot(request)
        report()

    report()
    async with asyncio.TaskGroup() as tasks:
        for request in requests:
            tasks.create_task(take(request))
    # One at a time, since each login opens the browser.
    for request, group in requests.items():
        result = taken[request]
        # A server may offer a login that it did not demand.
        is_offered = login and not result.reason
        if is_offered or (result.needs_login and (login or may_log_in(group[0].snapshot.name))):
            result = await take_snapshot(request._replace(login=True, seconds=max(seconds, _LOGIN_SECONDS)))
        for target in group:
            _fill(target, result)
    return [target.snapshot for target in targets]


def _fill(target: Target, result: Snapshot) -> None:
    for each in fields(Snapshot):
        if each.name not in _FROM_CONFIG:
            setattr(target.snapshot, each.name, getattr(result, each.name))
    if result.needs_login:
        target.snapshot.reason = f"{result.reason}; run: {_login_command(target)}"


def _login_command(target: Target) -> str:
    snapshot = target.snapshot
    if snapshot.file:
        return command_line(["facevalue", "login", snapshot.file, "--name", snapshot.name[:200]])
    assert isinstance(target.endpoint, Remote)
    return f"facevalue login {show(Remote(target.endpoint.url), target.also_secret)}"

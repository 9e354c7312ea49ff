"""Listing the servers among the targets, once a person has agreed to run or contact each."""

import asyncio
import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from facevalue._app.targets import Target, by_endpoint
from facevalue._base import limits
from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.endpoint import SCRIPT_SUFFIXES, Endpoint, Local, Owner, Remote
from facevalue._secrets.secrets import show
from facevalue._sources.live import SnapshotRequest, take_snapshot
from facevalue._store.files import private_folder
from facevalue._store.shell import command_line, find_program


@dataclass(frozen=True, eq=False)
class Launch:
    """A command to run or a URL to contact, as a person is shown it: escaped, and with secrets masked."""

    name: Escaped
    origin: Escaped
    verb: Escaped  # "run" or "contact"
    shown: Escaped
    folder: Escaped | None  # Where a command runs, if that is not the working folder.


# Shows a person these launches, and gives those that they agree to.
AskConsent = Callable[[Sequence[Launch]], Iterable[Launch]]


class _ConsentQuestion(NamedTuple):
    launch: Launch
    digest: str  # What is remembered if the person agrees.
    targets: list[Target]


def with_consent(targets: list[Target], ask: AskConsent | None) -> list[Target]:
    """Ask once about every server that was not agreed to before. `ask` is `None` if nobody can be asked.

    Each target that is not agreed to gets a reason, which keeps it from being listed.
    """
    questions = []
    for endpoint, group in by_endpoint(targets).items():
        if not all(target.from_config for target in group):
            continue  # The person typed this command or URL themselves.
        digest = _digest(endpoint)
        if not _is_remembered(digest):
            questions.append(_ConsentQuestion(_launch(endpoint, group), digest, group))

    agreed: set[Launch] = set()
    if ask and questions:
        agreed = set(ask([question.launch for question in questions]))

    for launch, digest, group in questions:
        if launch in agreed:
            _remember(digest)
            continue
        if ask:
            reason = f"you chose not to {launch.verb} it"
        else:
            reason = f"there is no terminal to ask on; add --yes to {launch.verb} {launch.shown}"
        for target in group:
            target.update(reason=reason)
    return targets


def _launch(endpoint: Endpoint, group: list[Target]) -> Launch:
    first = group[0].snapshot
    secrets = [secret for target in group for secret in target.also_secret]
    shown = show(endpoint, secrets)
    sent = dict.fromkeys(name for target in group if target.entry for name in target.entry.sends)
    if sent:
        shown = Escaped(f"{shown} (sends it {', '.join(map(reveal, sent))})")

    verb = Escaped("contact")
    folder = None
    if isinstance(endpoint, Local):
        verb = Escaped("run")
        if endpoint.cwd and endpoint.cwd != os.getcwd():
            folder = reveal(endpoint.cwd)
    return Launch(name=brief(first.name, 80), origin=first.origin, verb=verb, shown=shown, folder=folder)


def _digest(endpoint: Endpoint) -> str:
    """Covers a command's words, variables, folder and scripts, or a URL and its headers."""
    code = list(_code_of(endpoint)) if isinstance(endpoint, Local) else []
    # The owner of a login changes when its entry is wrapped, and it is still the same server.
    fields = [value for value in endpoint if not isinstance(value, Owner)]
    return hashlib.sha256(json.dumps([fields, code]).encode()).hexdigest()


def _code_of(local: Local) -> Iterator[str | None]:
    """The path of the command's program, and a digest of each script that it names.

    So consent to `python server.py` ends when the script changes, or when PATH finds another Python.
    """
    program, *arguments = local.argv
    scripts = [word for word in arguments if word.lower().endswith(SCRIPT_SUFFIXES)]
    if os.path.dirname(program):
        scripts.append(program)
    else:
        yield find_program(program, {**os.environ, **dict(local.env)})
    for script in scripts:
        path = Path(local.cwd or "", script)
        with contextlib.suppress(OSError, ValueError):
            if path.is_file():
                with path.open("rb") as file:
                    yield hashlib.file_digest(file, "sha256").hexdigest()


def _is_remembered(digest: str) -> bool:
    try:
        return (private_folder("consent") / digest).exists()
    except OSError:
        return False


def _remember(digest: str) -> None:
    # In a home that cannot be written, the only loss is that the question comes again.
    with contextlib.suppress(OSError):
        (private_folder("consent") / digest).touch(0o600)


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
    requests: dict[SnapshotRequest, list[Target]] = {}
    for endpoint, group in by_endpoint(targets).items():
        secrets = tuple(secret for target in group for secret in target.also_secret)
        request = SnapshotRequest(
            endpoint, also_secret=secrets, seconds=seconds, message_limit=max_size, thorough=thorough
        )
        requests[request] = group
    taken: dict[SnapshotRequest, Snapshot] = {}
    slots = asyncio.Semaphore(_AT_ONCE)

    def report() -> None:
        awaited = [group[0].snapshot.name for request, group in requests.items() if request not in taken]
        on_progress(awaited, len(requests))

    async def take(request: SnapshotRequest) -> None:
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
        if result.needs_login:
            logs_in = login or may_log_in(group[0].snapshot.name)
        else:
            # A server that answered without a login may still offer one.
            logs_in = login and not result.reason
        if logs_in:
            result = await take_snapshot(request._replace(login=True, seconds=max(seconds, _LOGIN_SECONDS)))
        for target in group:
            _fill(target, result)
    return [target.snapshot for target in targets]


def _fill(target: Target, result: Snapshot) -> None:
    target.snapshot = replace(result, **{name: getattr(target.snapshot, name) for name in _FROM_CONFIG})
    if result.needs_login:
        target.update(reason=f"{result.reason}; run: {_login_command(target)}")


def _login_command(target: Target) -> str:
    snapshot = target.snapshot
    if snapshot.file:
        return command_line(["facevalue", "login", snapshot.file, "--name", snapshot.name[:200]])
    assert isinstance(target.endpoint, Remote)
    return f"facevalue login {show(Remote(target.endpoint.url), target.also_secret)}"

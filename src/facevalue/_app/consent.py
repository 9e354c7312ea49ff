"""Asking before anything that a config names is run or contacted, and remembering a yes."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from facevalue._app.targets import Target, by_endpoint
from facevalue._base.reveal import brief, reveal
from facevalue._protocol.endpoint import SCRIPT_SUFFIXES, Endpoint, Local
from facevalue._secrets.secrets import show
from facevalue._store.files import private_folder


@dataclass(frozen=True, eq=False)
class Launch:
    """A command to run or a URL to contact, as a person is shown it: escaped, and with secrets masked."""

    name: str
    origin: str
    verb: str  # "run" or "contact"
    shown: str
    folder: str | None  # Where a command runs, if that is not the working folder.


Ask = Callable[[Sequence[Launch]], Iterable[Launch]]


def with_consent(targets: list[Target], ask: Ask | None) -> list[Target]:
    """Ask once about every server that was not agreed to before. `ask` is `None` if nobody can be asked.

    Each target that is not agreed to gets a reason, which keeps it from being listed.
    """
    waiting: dict[Launch, tuple[str, list[Target]]] = {}
    for endpoint, group in by_endpoint(targets).items():
        if all(target.from_config for target in group) and not _is_remembered(digest := _digest(endpoint)):
            waiting[_launch(endpoint, group)] = digest, group
    agreed = set(ask(list(waiting))) if ask and waiting else set()
    for launch, (digest, group) in waiting.items():
        if launch in agreed:
            _remember(digest)
            continue
        for target in group:
            target.snapshot.reason = (
                f"you chose not to {launch.verb} it"
                if ask
                else f"there is no terminal to ask on; add --yes to {launch.verb} {launch.shown}"
            )
    return targets


def _launch(endpoint: Endpoint, group: list[Target]) -> Launch:
    first = group[0].snapshot
    secrets = [secret for target in group for secret in target.also_secret]
    folder = endpoint.cwd if isinstance(endpoint, Local) and endpoint.cwd != os.getcwd() else None
    verb = "run" if isinstance(endpoint, Local) else "contact"
    return Launch(
        brief(first.name, 80), first.origin, verb, show(endpoint, secrets), folder and reveal(folder)
    )


def _digest(endpoint: Endpoint) -> str:
    """Covers a command's words, variables, folder and scripts, or a URL and its headers."""
    code = list(_code_of(endpoint)) if isinstance(endpoint, Local) else []
    return hashlib.sha256(json.dumps([endpoint, code]).encode()).hexdigest()


def _code_of(local: Local) -> Iterator[str | None]:
    """`python server.py` is another command once a pull has changed the script, or PATH the program."""
    program, *arguments = local.argv
    scripts = [word for word in arguments if word.lower().endswith(SCRIPT_SUFFIXES)]
    if os.path.dirname(program):
        scripts.append(program)
    else:
        yield shutil.which(program, path=dict(local.env).get("PATH"))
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

"""Starting the proxy. A host waits for this, so it does not import click."""

import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._policy.approval import Approval
from facevalue._policy.policy import Policy
from facevalue._protocol.endpoint import Endpoint, Local, default_name
from facevalue._proxy import local
from facevalue._proxy.checkpoint import Checkpoint
from facevalue._proxy.journal import Journal, say
from facevalue._store.environment import is_strict


class Flags(NamedTuple):
    strict: bool = False
    withhold: bool = False
    content: bool = False
    lock: str | None = None
    name: str | None = None
    log: str | None = None

    def checkpoint(self, endpoint: Endpoint, also_secret: set[str]) -> Checkpoint:
        if self.lock is not None and self.name is None:
            raise FacevalueError("--lock needs --name, the name that the server was approved under.")
        name = default_name(endpoint) if self.name is None else self.name
        policy = Policy(is_strict(self.strict or None), self.withhold, self.content)
        journal = Journal(name, endpoint, also_secret, self.lock, self.log)
        return Checkpoint(policy, journal, _approval_in(self.lock, name))

    def run(self, command: tuple[str, ...], limit: int) -> None:
        """It returns only by raising, before the server has started."""
        endpoint = Local(command, tuple(os.environ.items()))
        local.run(endpoint, self.checkpoint(endpoint, set()), limit)


def start_if_plain(arguments: list[str]) -> None:
    """Run a command line of the kind that `wrap` writes. Anything else, and any error, is left to click."""
    flags = Flags()
    words = iter(arguments)
    for word in words:
        if word in ("--strict", "--withhold", "--content"):
            flags = flags._replace(**{word[2:]: True})  # type: ignore[arg-type]
        elif word in ("--lock", "--name", "--log") and (value := next(words, "--")) != "--":
            flags = flags._replace(**{word[2:]: value})  # type: ignore[arg-type]
        else:
            if word == "--" and (command := tuple(words)):
                with contextlib.suppress(FacevalueError):
                    flags.run(command, limits.MESSAGE_BYTES)
            return


def _approval_in(lock: str | None, name: str) -> Callable[[], Approval | None]:
    if lock is None:
        return lambda: None
    from facevalue._store.following import Follower

    return Follower(lock, name, say).current

"""The public functions.

Each imports what does its work only when it is called, so that a program that only checks text never loads
the SDK's hooks or what is known of hosts.
"""

import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import brief, reveal_again
from facevalue._policy.decision import MetadataRejected
from facevalue._policy.options import Mode, Options
from facevalue._policy.verdict import judge_value
from facevalue._rules.public import Finding, as_findings

if TYPE_CHECKING:
    from facevalue._enforce.guard import Settings

_Client = TypeVar("_Client")
_Path = TypeVar("_Path", bound=str | os.PathLike[str])
_Callback = Callable[[tuple[Finding, ...]], object]


def inspect_text(text: str, /) -> tuple[Finding, ...]:
    """The findings in one string. Nothing is logged."""
    if not isinstance(text, str):
        raise TypeError(f"inspect_text takes a str, not a {type(text).__name__}; for JSON use inspect_json")
    return inspect_json(text)


def inspect_json(value: object, /) -> tuple[Finding, ...]:
    """The findings in every key and string of a JSON value or an SDK model. Nothing is logged."""
    return as_findings(judge_value(value).findings)


def validate(metadata: object, /, *, strict: bool | None = None) -> tuple[Finding, ...]:
    """`inspect_json`, then log errors and warnings. When strict, an error raises `MetadataRejected`."""
    from facevalue._enforce.guard import validate

    return validate(metadata, strict)


def approved(path: _Path, *, lock: str | os.PathLike[str]) -> _Path:
    """Return `path` if every skill and instruction file under it is as the lock has it.

    Raises `MetadataRejected` if one is new, changed or unreadable, and `FacevalueError` if the lock cannot
    be used or there is nothing to check. Make the lock with
    `facevalue approve --instructions PATH --lock LOCK`.
    """
    from facevalue._app.library.approved_path import require_approved

    try:
        require_approved(path, lock)
    except MetadataRejected as rejection:
        # The message names no file, so the log must.
        for finding in rejection.findings:
            fields = {"server": None, "item": brief(finding.item or "", 200), "action": finding.action}
            text = reveal_again(str(finding))
            logging.getLogger("facevalue").warning("facevalue: refused: %s", text, extra=fields)
        raise
    return path


def install(
    *,
    strict: bool | None = None,
    on_findings: _Callback | None = None,
    withhold: bool = False,
    content: bool = False,
    lock: str | os.PathLike[str] | None = None,
    as_approved: bool = False,
) -> None:
    """Guard every MCP client in this process. Calling it again only replaces the settings.

    With `lock`, each connection is held to the one approved server that it fits. With `as_approved`,
    the caller gets the approved form of an item whose change is safe.
    """
    from facevalue._enforce import sdk

    options = Options(Mode.of(withhold=withhold, as_approved=as_approved), content=content)
    sdk.install(_settings(options, strict, on_findings, lock))


def uninstall() -> None:
    """Undo `install`. Clients that were given to `guard` stay guarded."""
    from facevalue._enforce import sdk

    sdk.uninstall()


def guard(
    client: _Client,
    /,
    *,
    strict: bool | None = None,
    on_findings: _Callback | None = None,
    withhold: bool = False,
    content: bool = False,
    lock: str | os.PathLike[str] | None = None,
    name: str | None = None,
    as_approved: bool = False,
) -> _Client:
    """Guard one client of the SDK or of fastmcp, and return it. Do this before it connects.

    With `lock`, the server is also held to what was approved there under `name`. With `as_approved`,
    the caller gets the approved form of an item whose change is safe.
    """
    from facevalue._enforce import sdk

    if lock is not None and name is None:
        raise FacevalueError("guard(lock=...) needs name=, the name that the server was approved under.")
    options = Options(Mode.of(withhold=withhold, as_approved=as_approved), content=content, name=name)
    sdk.guard(client, _settings(options, strict, on_findings, lock))
    return client


def _settings(
    options: Options, strict: bool | None, on_findings: _Callback | None, lock: str | os.PathLike[str] | None
) -> "Settings":
    from facevalue._enforce.guard import Settings

    return Settings.of(options._replace(lock=None if lock is None else os.fspath(lock)), strict, on_findings)

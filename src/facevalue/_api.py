"""The public functions. Each loads its adapter only when called, since every command imports this module."""

import os
from collections.abc import Callable
from typing import TypeVar

from facevalue._base.errors import FacevalueError
from facevalue._policy.approval import Approval
from facevalue._policy.verdict import judge_value
from facevalue._rules.findings import Finding
from facevalue._store.environment import is_strict

_Client = TypeVar("_Client")
_Callback = Callable[[tuple[Finding, ...]], object]


def inspect_text(text: str, /) -> tuple[Finding, ...]:
    """The findings in one string. Nothing is logged."""
    if not isinstance(text, str):
        raise TypeError(f"inspect_text takes a str, not a {type(text).__name__}; for JSON use inspect_json")
    return inspect_json(text)


def inspect_json(value: object, /) -> tuple[Finding, ...]:
    """The findings in every key and string of a JSON value or an SDK model. Nothing is logged."""
    return judge_value(value).problems.findings()


def validate(metadata: object, /, *, strict: bool | None = None) -> tuple[Finding, ...]:
    """`inspect_json`, then log errors and warnings. When strict, an error raises `MetadataRejected`."""
    from facevalue._guard import reporting

    enforcing = is_strict(strict)
    problems = judge_value(metadata).problems
    findings = problems.findings()
    reporting.log(findings, set())
    if enforcing and problems.failed:
        raise reporting.rejection(findings)
    return findings


def install(
    *,
    strict: bool | None = None,
    on_findings: _Callback | None = None,
    withhold: bool = False,
    content: bool = False,
) -> None:
    """Guard every MCP client in this process. Calling it again only replaces the settings."""
    from facevalue._guard import patching, watch

    patching.install(watch.Settings(strict, on_findings, withhold, content))


def uninstall() -> None:
    """Undo `install`. Clients that were given to `guard` stay guarded."""
    from facevalue._guard import patching

    patching.uninstall()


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
) -> _Client:
    """Guard one `Client` or `ClientSession`, and return it. Do this before it connects.

    With `lock`, the server is also held to what was approved there under `name`.
    """
    from facevalue._guard import patching, watch

    approval = None
    if lock is not None:
        from facevalue._store.lock import read_lock

        if name is None:
            raise FacevalueError("guard(lock=...) needs name=, the name that the server was approved under.")
        approval = read_lock(lock).get(name, Approval())
    patching.guard(client, watch.Settings(strict, on_findings, withhold, content, approval))
    return client

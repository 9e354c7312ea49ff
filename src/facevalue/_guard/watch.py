"""The guard's decisions for one session. Nothing here knows the shape of the SDK."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from facevalue._base import limits
from facevalue._guard import reporting
from facevalue._policy.approval import Approval
from facevalue._policy.policy import Decision, Gatekeeper, Policy
from facevalue._protocol.kinds import CALLS, HANDSHAKES, LIST_CHANGED, LISTING_OF, METADATA_METHODS, kinds_in
from facevalue._rules.findings import Finding
from facevalue._store.environment import is_strict

# Lists one page of a kind through the session, and returns the next cursor.
ListPage = Callable[[str, str | None], Awaitable[str | None]]

_unasked = ContextVar("facevalue_unasked", default=False)


@contextlib.contextmanager
def unasked() -> Iterator[None]:
    """For a listing that the caller never sees. It drops what it would refuse, so that it fails no call."""
    token = _unasked.set(True)
    try:
        yield
    finally:
        _unasked.reset(token)


@dataclass(frozen=True)
class Settings:
    strict: bool | None = None
    on_findings: Callable[[tuple[Finding, ...]], object] | None = None
    withhold: bool = False
    content: bool = False
    approval: Approval | None = None

    def __post_init__(self) -> None:
        if inspect.iscoroutinefunction(self.on_findings):
            raise TypeError("on_findings is called and not awaited, so it must be a plain function")


class Watch:
    # What `install` was given. A session's own settings come before these.
    everywhere: Settings | None = None

    def __init__(self, own: Settings | None = None) -> None:
        self._own = own
        self._keeper = Gatekeeper(own.approval if own else None)
        self._logged: set[int] = set()
        self.has_fresh_handshake = False

    @property
    def _layers(self) -> list[Settings]:
        return [settings for settings in (self._own, Watch.everywhere) if settings]

    @property
    def active(self) -> bool:
        return bool(self._layers)

    @property
    def has_lock(self) -> bool:
        return self._keeper.approval is not None

    @property
    def policy(self) -> Policy:
        layers = self._layers
        strict = next((layer.strict for layer in layers if layer.strict is not None), None)
        return Policy(
            is_strict(strict),
            any(layer.withhold for layer in layers),
            any(layer.content for layer in layers),
        )

    async def before(self, method: str, params: Mapping[str, Any] | None, list_page: ListPage) -> None:
        """Refuse a call that depends on rejected metadata, before it is sent."""
        kind, name = CALLS.get(method), (params or {}).get("name")
        if kind is None or not isinstance(name, str) or not self.policy.enforcing:
            return
        # Left alone, the SDK would list an unseen tool too, but only after running it.
        unseen_tool = kind == "tool" and not self.has_lock and not self._keeper.has_seen(kind, name)
        if unseen_tool or self._keeper.needs_listing(kind, name):
            await self._list_all(kind, list_page)
        if objection := self._keeper.objection(kind, name):
            reporting.log([objection], self._logged)
            raise reporting.rejection([objection], f"to use this {kind}")

    async def _list_all(self, kind: str, list_page: ListPage) -> None:
        cursors: list[str | None] = [None]
        # If the listing fails the item stays unseen, which a lock refuses and a plain guard allows.
        with unasked(), contextlib.suppress(Exception):
            while (
                len(cursors) <= limits.PAGES and (cursor := await list_page(kind, cursors[-1])) not in cursors
            ):
                cursors.append(cursor)

    def after(self, method: str, result: Any) -> Any:
        """The result to hand on."""
        if method not in METADATA_METHODS or not isinstance(result, dict):
            self.check_content(result)
            return result
        policy = self.policy
        if _unasked.get() and policy.enforcing:
            decision = self._keeper.admit(result, policy._replace(withhold=True))
            self._report(decision._replace(refusal=None))
            return _emptied(result) if decision.refusal else decision.deliver
        decision = self._keeper.admit(result, policy)
        self._report(decision)
        self.has_fresh_handshake |= method in HANDSHAKES
        return decision.deliver

    def notified(self, method: object) -> None:
        if method in LIST_CHANGED and self.has_lock:
            self._keeper.forget_cleared()

    def check_content(self, value: object) -> None:
        if any(layer.content for layer in self._layers):
            self._report(self._keeper.admit_content(value, self.policy), repeat=True)

    def _report(self, decision: Decision, repeat: bool = False) -> None:
        findings = decision.verdict.problems.findings()
        if not findings:
            return
        # The log comes first, since some frameworks swallow the exception.
        reporting.log(findings, set() if repeat else self._logged)
        for callback in filter(None, (layer.on_findings for layer in self._layers)):
            callback(findings)
        if decision.refusal:
            raise reporting.rejection(findings)


def _emptied(result: dict[str, Any]) -> dict[str, Any]:
    frame = {key: result[key] for key in ("resultType", "ttlMs", "cacheScope") if key in result}
    return frame | {LISTING_OF[kind].key: [] for kind in kinds_in(result) if kind in LISTING_OF}

"""The guard: one `Watch` for each client of the Python SDK, which speaks by the log and by exception.

Nothing here knows the shape of the SDK. That is in `sdk.py`.
"""

import contextlib
import inspect
import logging
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import Escaped, brief, counted, reveal, reveal_again
from facevalue._enforce.checker import Checker, Lock, Repeats, Report
from facevalue._policy.decision import LIST_FIRST, Action, Decision, MetadataRejected, all_or_nothing, explain
from facevalue._policy.options import Mode, Options
from facevalue._policy.session import Request, Session
from facevalue._policy.session_state import Sightings
from facevalue._policy.verdict import judge_value
from facevalue._protocol.kinds import HANDSHAKES, LISTING_OF, Listing, kinds_in
from facevalue._rules.public import Finding, as_finding, as_findings
from facevalue._rules.rules import ERROR

Callback = Callable[[tuple[Finding, ...]], object]
# Asks for one page of a list through the SDK, with this cursor. The answer comes back through `after`.
ListPage = Callable[[Listing, str | None], Awaitable[object]]

# A gateway keeps a connection for days, and its server may change with no word.
_MAX_AGE_SECONDS = 5
_LONGEST_NOTE = 4_000

# It has no NullHandler, so that findings show in a program that never set up logging.
_logger = logging.getLogger("facevalue")
# Frameworks open many short connections to one server, so these are for the whole process.
_repeats = Repeats()
_sightings = Sightings()
# Set during a listing that the caller never sees. It collects the raw pages.
_own_pages: ContextVar[list[Any] | None] = ContextVar("facevalue_own_pages", default=None)


@dataclass(frozen=True)
class Settings:
    """What one call of `install` or `guard` asked for."""

    options: Options
    # None leaves it to FACEVALUE_STRICT.
    strict: bool | None = None
    on_findings: Callback | None = None
    lock: Lock | None = None

    @classmethod
    def of(cls, options: Options, strict: bool | None, on_findings: Callback | None) -> "Settings":
        """Check the arguments, and read the lock."""
        if inspect.iscoroutinefunction(on_findings):
            raise TypeError("on_findings is called and not awaited, so it must be a plain function")
        if options.lock is None:
            if options.mode is Mode.AS_APPROVED:
                raise FacevalueError("as_approved=True needs lock=, the lock that holds what was approved.")
            return cls(options, strict, on_findings)
        from facevalue._store.in_force import LockWatcher

        # The program may change its working folder later.
        path = os.path.abspath(options.lock)
        watcher = LockWatcher(path, options.name, _complain, outlives_file=True)
        return cls(options._replace(lock=path), strict, on_findings, watcher.current)


class Watch:
    """Drives one session for one client."""

    # What `install` asked for. What `guard` asked for one client comes first.
    installed: Settings | None = None

    def __init__(self, own: Settings | None = None) -> None:
        import anyio

        # What `guard` asked for this client, if it was called.
        self.own = own
        # True if a handshake has passed the checks and the SDK has not yet adopted it.
        self.has_fresh_handshake = False
        self._lock: Lock | None = None
        self._checker = self._new_checker(Options())
        self._one_listing = anyio.Lock()

    @classmethod
    def install(cls, settings: Settings | None) -> None:
        cls.installed = settings
        _repeats.forget()

    @property
    def active(self) -> bool:
        return bool(self.own or Watch.installed)

    @property
    def checker(self) -> Checker:
        """The checker, first brought up to date with `install` and FACEVALUE_STRICT, which may have changed.

        Use this where a request begins. Its later steps use `_checker`, which does not read them again.
        """
        layers = self._layers()
        # The first layer that has a lock gives it. If none has, empty settings stand for "no lock".
        locked = next((layer for layer in layers if layer.lock), Settings(Options()))
        # A name goes with its lock. With no lock, it only labels the client's findings.
        named = locked
        if self.own and not locked.lock:
            named = self.own
        options = Options(
            mode=_mode_of(layers),
            content=any(layer.options.content for layer in layers),
            lock=locked.options.lock,
            name=named.options.name,
        )
        if locked.lock is not self._lock:
            self._lock = locked.lock
            self._checker = self._new_checker(options)
        self._checker.session.options = options
        return self._checker

    def _layers(self) -> list[Settings]:
        return [settings for settings in (self.own, Watch.installed) if settings]

    def _new_checker(self, options: Options) -> Checker:
        session = Session(options, others=_sightings, max_age=_MAX_AGE_SECONDS)
        return Checker(session, self._lock, _repeats, self._tell)

    def request(self, method: str, params: Mapping[str, Any] | None = None) -> Request:
        return self.checker.session.request(method, params, is_own=_own_pages.get() is not None)

    async def before(self, method: str, params: Mapping[str, Any] | None, list_page: ListPage) -> Request:
        """Raise `MetadataRejected` if this request may not be sent."""
        request = self.request(method, params)
        decision = self._checker.decide(request)
        if decision is LIST_FIRST:
            # Calls that come together then share one listing.
            async with self._one_listing:
                decision = await self._list_first(request, list_page)
        self._raise_if_refused(decision)
        return request

    async def _list_first(self, request: Request, list_page: ListPage) -> Decision:
        import anyio

        steps = self._checker.list_first(request)
        page = None
        while True:
            try:
                wanted = steps.send(page)
            except StopIteration as done:
                decision: Decision = done.value
                return decision
            # A listing that fails or is late gives no page, and the session then decides without it.
            with own_listing() as pages, contextlib.suppress(Exception), anyio.move_on_after(wanted.seconds):
                await list_page(wanted.listing, wanted.params.get("cursor"))
            page = pages[-1] if pages else None

    def after(self, request: Request, result: Any) -> Any:
        """The result to hand on."""
        decision = self._checker.result(request, result)
        own_pages = _own_pages.get()
        if request.is_own and decision.page is not None and own_pages is not None:
            own_pages.append(result)
            if decision.refusal:
                # The caller did not ask for this listing, so it must not fail their call.
                return _emptied(result)
        self._raise_if_refused(decision)
        self.has_fresh_handshake |= request.method in HANDSHAKES
        if decision.action is Action.REPLACE:
            return decision.replacement
        return result

    def after_error(self, request: Request, error: dict[str, Any]) -> dict[str, Any] | None:
        """What to put in place of a server's error, if anything."""
        decision = self._checker.error(request, error)
        self._raise_if_refused(decision)
        if decision.action is Action.REPLACE:
            return dict(decision.replacement)
        return None

    def notified(self, method: object) -> None:
        self._checker.session.notified(method)

    def may_ask(self, params: object) -> bool:
        """Whether the server's own request, such as for sampling, may reach the program."""
        return self.checker.content(params).refusal is None

    def _tell(self, report: Report) -> None:
        # This comes before any exception, since some frameworks swallow those.
        _log(report)
        callbacks = [layer.on_findings for layer in self._layers() if layer.on_findings]
        if not callbacks:
            return
        findings = _public(report)
        if findings:
            for callback in callbacks:
                callback(findings)

    def _raise_if_refused(self, decision: Decision) -> None:
        if decision.refusal:
            report = Report(self._checker.session.server, decision, new=[], left_out=0)
            raise _rejection(decision, _public(report))


def _mode_of(layers: Sequence[Settings]) -> Mode:
    """The strictest mode that any layer asks for. The first `strict=` that was given beats the variable."""
    strict = next((layer.strict for layer in layers if layer.strict is not None), None)
    return max([_least_mode(strict), *(layer.options.mode for layer in layers)])


def _least_mode(strict: bool | None) -> Mode:
    if strict is None:
        return Mode.from_environment(os.environ)
    return Mode.of(strict)


@contextlib.contextmanager
def own_listing() -> Iterator[list[Any]]:
    """For a listing that the caller never sees. It drops what it would refuse, so that it fails no call."""
    pages: list[Any] = []
    token = _own_pages.set(pages)
    try:
        yield pages
    finally:
        _own_pages.reset(token)


def validate(metadata: object, strict: bool | None) -> tuple[Finding, ...]:
    """The public `validate`: one value, with no connection."""
    mode = _least_mode(strict)
    verdict = judge_value(metadata)
    decision = all_or_nothing(verdict, enforcing=mode is Mode.STRICT)
    _log(Repeats().report(None, decision))
    findings = as_findings(verdict.findings)
    if decision.refusal:
        raise _rejection(decision, findings)
    return findings


def _public(report: Report) -> tuple[Finding, ...]:
    verdict = report.decision.verdict
    if verdict is None:
        return ()
    return as_findings(verdict.findings, report.server, report.action_on)


def _log(report: Report) -> None:
    # A formatter may print a record's fields as they are, so they are escaped.
    server = None
    prefix = Escaped("facevalue: ")
    if report.server:
        server = brief(report.server, 200)
        prefix = f"facevalue: {server}: "
    fields = {"server": server, "item": None, "action": None}
    error = report.decision.for_the_log
    if error:
        _logger.info("%sthe server answered with an error: %s", prefix, error[:_LONGEST_NOTE], extra=fields)
    for each in report.new:
        finding = as_finding(each, server=report.server, action=report.action_on(each))
        about = fields | {"item": finding.item and brief(finding.item, 200), "action": finding.action}
        _logger.warning(
            "%s%s: %s", prefix, reveal(finding.action or ""), reveal_again(str(finding)), extra=about
        )
    if report.left_out:
        more = counted(report.left_out, "more finding")
        _logger.warning("%sand %s; see `facevalue scan`", prefix, more, extra=fields)


def _complain(text: Escaped) -> None:
    _logger.warning("facevalue: %s", text, extra=dict.fromkeys(["server", "item", "action"]))


def _rejection(decision: Decision, findings: Sequence[Finding]) -> MetadataRejected:
    """An agent may hand this message to its model, so the server's text is left to the log and `findings`."""
    assert decision.refusal
    if decision.advice:
        return MetadataRejected(decision.advice, findings)
    others = sum(finding.severity == ERROR for finding in findings) - 1
    more = Escaped("")
    if others == 1:
        more = Escaped(", and there is 1 more error")
    elif others > 1:
        more = f", and there are {counted(others, 'more error')}"
    return MetadataRejected(f"{explain(decision.refusal)}{more}. Read it with `facevalue review`.", findings)


def _emptied(result: dict[str, Any]) -> dict[str, Any]:
    """A result of the same shape whose lists are empty, with only the fields that the SDK needs."""
    frame = {key: result[key] for key in ("resultType", "ttlMs", "cacheScope") if key in result}
    return frame | {LISTING_OF[kind].key: [] for kind in kinds_in(result) if kind in LISTING_OF}

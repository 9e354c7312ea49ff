"""What every driver needs around a `Session`. It does no I/O of its own.

A `Checker` follows the lock, lists before a request that must wait, chooses which checks each part of a
message gets, and reports what is new. The proxy's `Exchange` and the guard's `Watch` each have one.
"""

import contextlib
import time
from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple

from facevalue._base.errors import Unreadable
from facevalue._base.reveal import Escaped
from facevalue._policy.approval import Approval
from facevalue._policy.decision import LIST_FIRST, Action, Decision
from facevalue._policy.session import Request, Session
from facevalue._policy.session_state import fingerprint
from facevalue._protocol.kinds import Listing
from facevalue._rules.findings import ItemFinding
from facevalue._rules.rules import NOTE

# Gives the lock's approvals as they are now: the same object for as long as the lock is untouched.
Lock = Callable[[], Mapping[str, Approval]]

_MOST_LOGGED = 50
_MOST_REMEMBERED = 100_000
_QUIET_SECONDS = 60


class PageRequest(NamedTuple):
    """A page that the driver must ask for, in a request of its own, and how long to wait for it."""

    listing: Listing
    params: dict[str, Any]
    seconds: float


class Report(NamedTuple):
    """A decision that has something to tell."""

    server: str | None
    decision: Decision
    # The errors and warnings to log, worst first, and how many more there are.
    new: list[ItemFinding]
    left_out: int

    def action_on(self, finding: ItemFinding) -> str:
        """What became of the finding's item: "warned", "as-approved", "withheld" or "refused"."""
        if finding.item in self.decision.outcomes:
            return self.decision.outcomes[finding.item]
        if self.decision.refusal:
            return "refused"
        return "warned"


class Repeats:
    """What has been logged, so that a log tells of each change and not of each listing.

    A finding in metadata is logged once for each form of its item. Anything else, such as a refused call,
    is logged at most once a minute. Each access is one step on a dict, so several threads may share this.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._logged_at: dict[int, float] = {}

    def forget(self) -> None:
        self._logged_at = {}

    def report(self, server: str | None, decision: Decision) -> Report:
        report = Report(server, decision, new=[], left_out=0)
        if decision.verdict is None:
            return report
        if len(self._logged_at) > _MOST_REMEMBERED:
            self.forget()
        findings = decision.verdict.findings.worst_first()
        forms = {item: fingerprint(item.value) for item in {each.item for each in findings}}
        new = []
        for each in findings:
            if each.severity == NOTE:
                continue
            place = each.item.key, forms[each.item], each.path, each.start
            key = hash((server, report.action_on(each), each.rule, each.what, place))
            if self._is_due(key, is_metadata=decision.page is not None):
                self._logged_at[key] = self._clock()
                new.append(each)
        if not new:
            return report
        # The verdict itself keeps only so many findings, and counts the rest.
        not_kept = decision.verdict.findings.total - len(findings)
        return report._replace(new=new[:_MOST_LOGGED], left_out=not_kept + len(new[_MOST_LOGGED:]))

    def _is_due(self, key: int, *, is_metadata: bool) -> bool:
        if key not in self._logged_at:
            return True
        return not is_metadata and self._clock() - self._logged_at[key] >= _QUIET_SECONDS


class Checker:
    """Puts each part of a message to a session, and calls `tell` with what it finds. Not for two threads.

    A driver passes `is_plain=True` if the gate has passed the whole line. Its content then skips the rules.
    """

    def __init__(
        self, session: Session, lock: Lock | None, repeats: Repeats, tell: Callable[[Report], object]
    ) -> None:
        self.session = session
        # The kinds whose approval has changed. A driver that can tell its host takes them out.
        self.changed_kinds: set[str] = set()
        self._lock = lock
        self._repeats = repeats
        self._tell = tell
        self._approvals: object = None
        self.follow_lock()

    def follow_lock(self) -> None:
        if self._lock is None:
            return
        approvals = self._lock()
        if approvals is not self._approvals:
            self._approvals = approvals
            self.changed_kinds.update(self.session.lock_changed(approvals))

    def decide(self, request: Request) -> Decision:
        """Whether a request of the host's may go on. If the answer is to list first, use `list_first`."""
        self.follow_lock()
        return self._told(self.session.decide(request))

    def list_first(self, request: Request) -> Generator[PageRequest, object, Decision]:
        """Yields the pages that a request waits for, and returns the decision on it.

        The driver passes each page through `result` as usual, and then sends it here, or None if none came.
        """
        decision = self.decide(request)
        # This goes round again only if the lock changes while we list.
        while decision is LIST_FIRST:
            for pager, seconds in self.session.lists_before(request):
                # The session notices by itself that a list was not read to its end.
                with contextlib.suppress(Unreadable):
                    while not pager.is_done:
                        page = yield PageRequest(pager.listing, pager.params, seconds)
                        pager.take(page)
            decision = self.decide(request)
        return decision

    def result(self, request: Request | None, result: object, *, is_plain: bool = False) -> Decision:
        """`request` is None if clients could disagree on which request this answers."""
        if Session.checks_result(request, result):
            self.follow_lock()
            decision = self._told(self.session.result(request, result))
            if decision.verdict:
                return decision
        return self.content(result, is_plain=is_plain)

    def error(self, request: Request | None, error: object, *, is_plain: bool = False) -> Decision:
        decision = self._told(self.session.error(request, error))
        if decision.verdict or decision.action is not Action.FORWARD:
            return decision
        return self.content(error, is_plain=is_plain)

    def content(self, part: object, *, is_plain: bool = False) -> Decision:
        """A result that is not metadata, or the parameters of the server's own request or notification."""
        decision = self._told(self.session.sampling_tools(part))
        if decision.refusal or is_plain:
            return decision
        return self._told(self.session.content(part))

    def envelope(self, fields: dict[str, Any]) -> Decision:
        return self._told(self.session.envelope(fields))

    def fault(self, rule: str, what: Escaped) -> Decision:
        return self._told(self.session.fault(rule, what))

    def _told(self, decision: Decision) -> Decision:
        if decision.for_the_log or (decision.verdict and decision.verdict.findings.total):
            self._tell(self._repeats.report(self.session.server, decision))
        return decision

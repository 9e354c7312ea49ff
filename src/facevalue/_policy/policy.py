"""What to do about a verdict, for one connection: warn, refuse, or withhold."""

from typing import Any, NamedTuple

from facevalue._policy.approval import Approval
from facevalue._policy.verdict import Verdict, judge, judge_content
from facevalue._protocol.kinds import CALLS, Item, Key, is_handshake, items_of, kinds_in
from facevalue._rules.findings import Finding, Hit, Problem, as_finding

# The JSON-RPC error code of a refusal. A client may give its own meaning to any in the reserved range.
REFUSED = -31001


class Policy(NamedTuple):
    strict: bool = False
    withhold: bool = False
    content: bool = False

    @property
    def enforcing(self) -> bool:
        return self.strict or self.withhold


class Decision(NamedTuple):
    verdict: Verdict
    deliver: Any  # The same object if all of it may pass, and a copy if items are withheld.
    refusal: Problem | None = None  # If this is set, deliver nothing.


class Gatekeeper:
    """Judges what one server sends, and remembers which tools and prompts may be used."""

    def __init__(self, approval: Approval | None = None) -> None:
        self.approval = approval
        self._standing: dict[Key, Problem | None] = {}
        self._failed_in_listing: dict[str, dict[Key, Problem]] = {}
        self.refused_handshake: Problem | None = None

    def admit(self, result: dict[str, Any], policy: Policy) -> Decision:
        verdict = judge(items_of(result), self.approval)
        decision = _decide(result, verdict, policy)
        self._remember(result, decision)
        if policy.enforcing and is_handshake(result):
            # A client answers a refused `server/discover` by trying `initialize`.
            if self.refused_handshake and not decision.refusal:
                verdict.problems.add(*self.refused_handshake)
                return Decision(verdict, None, self.refused_handshake)
            self.refused_handshake = decision.refusal
        return decision

    def admit_content(self, value: object, policy: Policy) -> Decision:
        verdict = judge_content(value)
        error = verdict.problems.first_error(verdict.items[0]) if policy.enforcing else None
        return Decision(verdict, None if error else value, error)

    def has_seen(self, kind: str, name: str) -> bool:
        return (kind, name) in self._standing

    def needs_listing(self, kind: str, name: str) -> bool:
        """Whether the item is approved, and only a listing can tell that it is still the same."""
        return bool(self.approval and (kind, name) in self.approval.forms and not self.has_seen(kind, name))

    def objection(self, kind: str, name: str) -> Finding | None:
        """Why a tool or prompt may not be used, when enforcing."""
        if self.has_seen(kind, name) or self.approval is None:
            error = self._standing.get((kind, name))
            return as_finding(error) if error else None
        known = (kind, name) in self.approval.forms
        hit = Hit(
            "unapproved", "not been listed in its approved form" if known else "no approval in the lock"
        )
        return as_finding(Problem(hit, Item(kind, name, None)))

    def forget_cleared(self) -> None:
        """The server says that its lists changed."""
        self._standing = {key: error for key, error in self._standing.items() if error}

    def _remember(self, result: dict[str, Any], decision: Decision) -> None:
        verdict = decision.verdict
        for kind in set(kinds_in(result)).intersection(CALLS.values()):
            # A clean item does not clear a bad one of its name, on this page or an earlier one.
            failed = self._failed_in_listing.pop(kind, {})
            self._standing.update({(kind, item.name): None for item in verdict.items if item.kind == kind})
            for error in verdict.problems.first_errors:
                if error.item.kind == kind:
                    failed.setdefault(error.item.key, error)
            self._standing.update(failed)
            if not decision.refusal and result.get("nextCursor") is not None:
                self._failed_in_listing[kind] = failed


def _decide(result: dict[str, Any], verdict: Verdict, policy: Policy) -> Decision:
    if not policy.enforcing or not verdict.problems.failed:
        return Decision(verdict, result)
    errors = verdict.problems.first_errors
    for error in errors:
        # A result is whole without an item or the instructions. It is not without anything else.
        removable = error.item.kind != "server" or error.item.name == "instructions"
        if not (policy.withhold and removable):
            return Decision(verdict, None, error)
    return Decision(verdict, _without(result, [error.item for error in errors]))


def _without(result: dict[str, Any], items: list[Item]) -> dict[str, Any]:
    gone = {item.path or tuple(item.value) for item in items}
    return {
        key: [part for at, part in enumerate(value) if (key, at) not in gone]
        if isinstance(value, list)
        else value
        for key, value in result.items()
        if (key,) not in gone
    }

"""The policy, applied to single messages. What it writes for the host holds none of the server's text."""

import threading
from collections.abc import Callable
from typing import Any

from facevalue._policy.approval import Approval
from facevalue._policy.policy import Decision, Gatekeeper, Policy
from facevalue._protocol.kinds import Item, metadata_in
from facevalue._protocol.wire import results_in
from facevalue._proxy.journal import Journal
from facevalue._rules.findings import Hit, Problem

_MESSAGE = Item("", "", None, pinnable=False)


class Refused(Exception):
    """Its text may reach a model."""


class Checkpoint:
    def __init__(self, policy: Policy, journal: Journal, approval: Callable[[], Approval | None]) -> None:
        self.policy, self._journal, self._approval = policy, journal, approval
        self._gatekeeper = Gatekeeper(approval())
        self._turn = threading.Lock()

    @property
    def _keeper(self) -> Gatekeeper:
        approval = self._approval()
        if approval is not self._gatekeeper.approval:
            self._gatekeeper = Gatekeeper(approval)
        return self._gatekeeper

    def admit(
        self, message: dict[str, Any], *, ambiguous: bool, is_ascii: bool, for_us: bool = False
    ) -> dict[str, Any]:
        """The same object if it may pass, or a copy with items withheld."""
        metadata = metadata_in(message)
        # Our own listing goes on past a bad item, to learn about the one that was called.
        policy = self.policy._replace(withhold=True) if for_us else self.policy
        delivered = [self._admit_result(result, policy) for result in metadata]
        if any(after is not before for after, before in zip(delivered, metadata, strict=True)):
            return {"jsonrpc": "2.0", "id": message.get("id"), "result": delivered[0]}
        if ambiguous or (metadata and len(results_in(message)) > 1):
            self.fault("ambiguous-json", "a message with a key that appears more than once")
        # The rules for content look only for characters outside ASCII.
        if self.policy.content and not is_ascii:
            self._admit_content(
                {key: part for key, part in message.items() if not any(part is m for m in metadata)}
            )
        return message

    def _admit_content(self, content: dict[str, Any]) -> None:
        with self._turn:
            decision = self._gatekeeper.admit_content(content, self.policy)
            self._tell(decision, "refused" if decision.refusal else "warned", once=False)
        if decision.refusal:
            rule = decision.refusal.hit.rule
            raise Refused(f"facevalue refused this message: {rule} in its content. See the proxy's log.")

    def _admit_result(self, result: dict[str, Any], policy: Policy) -> Any:
        with self._turn:
            decision = self._keeper.admit(result, policy)
            stopped = decision.deliver is not result
            self._tell(decision, "refused" if decision.refusal else "withheld" if stopped else "warned")
            # A handshake refused for its forerunner's sake must not replace that one in the record.
            if policy.enforcing and (not decision.refusal or decision.refusal.item in decision.verdict.items):
                self._journal.keep(result, stopped)
        if decision.refusal:
            raise Refused(self._explain(decision.refusal))
        return decision.deliver

    def _explain(self, refusal: Problem) -> str:
        return (
            f"facevalue refused the server's metadata: {_position(refusal.item)} "
            f"has an error ({refusal.hit.rule}). "
            f"A person can read it by running: {self._journal.next_step}"
        )

    def refused_handshake(self) -> str | None:
        """The words that refused an earlier handshake, unless the lock has changed since."""
        with self._turn:
            refusal = self._keeper.refused_handshake
        return self._explain(refusal) if refusal else None

    def _tell(self, decision: Decision, action: str, *, once: bool = True) -> None:
        problems = decision.verdict.problems
        if kept := problems.worst_first():
            self._journal.tell(kept, action, problems.total - len(kept), once=once)

    def fault(self, rule: str, what: str) -> None:
        """Log a fault of a whole message, and refuse the message if enforcing."""
        with self._turn:
            action = "refused" if self.policy.enforcing else "warned"
            self._journal.tell([Problem(Hit(rule, what), _MESSAGE)], action)
        if self.policy.enforcing:
            raise Refused(f"facevalue refused {what} ({rule}). Run `facevalue scan` on this server.")

    def needs_listing(self, kind: str, name: str) -> bool:
        with self._turn:
            return self._keeper.needs_listing(kind, name)

    def allow_use(self, kind: str, name: str) -> None:
        """Call `needs_listing` first, which also notices a new lock."""
        with self._turn:
            objection = self._gatekeeper.objection(kind, name)
            if objection is None:
                return
            hit = Hit(objection.rule, "been called, and may not be used")
            self._journal.tell([Problem(hit, Item(kind, name, None))], "refused", once=False)
        raise Refused(
            f"facevalue refused to use this {kind}: {objection.rule}. "
            f"A person can read why by running: {self._journal.next_step}"
        )

    def lists_changed(self) -> None:
        with self._turn:
            self._keeper.forget_cleared()


def _position(item: Item) -> str:
    if item.kind != "server":
        return f"{item.kind} number {int(item.path[-1]) + 1} of this listing"
    return item.label

"""What a session answers, and the words in which a model may hear of it."""

import enum
from collections.abc import Mapping
from typing import Any, NamedTuple

from facevalue._policy.verdict import Verdict
from facevalue._protocol.kinds import Item
from facevalue._rules.findings import Findings, ItemFinding, TextFinding


class Action(enum.Enum):
    FORWARD = enum.auto()  # Send it on exactly as it came.
    REPLACE = enum.auto()  # Send `Decision.replacement` in its place.
    REFUSE = enum.auto()  # Send nothing on, and answer with an error.
    LIST_FIRST = enum.auto()  # Read `Session.lists_before`, and then ask again.


class Decision(NamedTuple):
    action: Action
    # What was found, for the log. None if there was nothing to check.
    verdict: Verdict | None = None
    replacement: Any = None
    refusal: ItemFinding | None = None
    # What became of each item that has an error: "warned", "as-approved", "withheld" or "refused".
    outcomes: Mapping[Item, str] = {}
    # Text of the server's that was kept from the host, though it is no finding.
    for_the_log: str = ""


FORWARD = Decision(Action.FORWARD)
LIST_FIRST = Decision(Action.LIST_FIRST)


def about(item: Item, found: TextFinding, *, enforcing: bool) -> Decision:
    """The decision on a message whose one error is `found`."""
    verdict = Verdict([item], [], Findings(), Findings())
    verdict.findings.add(found, item)
    return all_or_nothing(verdict, enforcing=enforcing)


def all_or_nothing(verdict: Verdict, *, enforcing: bool) -> Decision:
    """The decision on a message from which no part can be left out."""
    errors = verdict.findings.first_errors
    outcomes = {error.item: "refused" if enforcing else "warned" for error in errors}
    if errors and enforcing:
        return Decision(Action.REFUSE, verdict, refusal=errors[0], outcomes=outcomes)
    return Decision(Action.FORWARD, verdict, outcomes=outcomes)


def explain(refusal: ItemFinding) -> str:
    """The rule and the position. A model may read this, so it holds none of the server's text."""
    item, rule = refusal.item, refusal.rule
    if item.value is None and not item.path:
        if not item.kind:
            # `Session.fault` is given our own words alone.
            return f"facevalue refused {refusal.what} ({rule})"
        return f"facevalue refused to use this {item.kind} ({rule})"
    return f"facevalue refused what the server sent: {item.position} has an error ({rule})"

"""The one judgement that the library, the guard, the scanner and the proxy share."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from facevalue._base.reveal import Escaped
from facevalue._policy.approval import ABSENT, Approval, Difference
from facevalue._protocol.contents import with_blobs_as_text
from facevalue._protocol.kinds import (
    LISTING_OF,
    Item,
    Key,
    is_metadata,
    items_of,
    listed_items,
    looks_like_tool,
)
from facevalue._protocol.wire import as_json
from facevalue._rules.findings import Findings, TextFinding
from facevalue._rules.names import compare_names
from facevalue._rules.walk import inspect_items


class Verdict(NamedTuple):
    """The findings in some items."""

    items: Sequence[Item]
    covered: Sequence[Item]  # Those that are exactly as they were approved.
    findings: Findings
    accepted: Findings  # What the covered items were approved with.


def judge(
    items: Sequence[Item], approval: Approval | None = None, relisted: Collection[Item] = ()
) -> Verdict:
    """Apply the rules to `items` and, if there is an approval, compare them with it.

    `relisted` are items from a second listing of the server, which are no twins of those in the first.
    """
    covered: list[Item] = []
    others = items
    if approval is not None:
        covered = [item for item in items if approval.covers(item)]
        already_covered = set(covered)
        others = [item for item in items if item not in already_covered]
    verdict = Verdict(items, covered, findings=Findings(), accepted=Findings())
    inspect_items(covered, verdict.accepted)
    # An item's own errors come before its changes, so its first error shows whether it has any.
    inspect_items(others, verdict.findings)
    compare_names(_without(others, relisted), verdict.findings, known=_without(covered, relisted))
    if approval is not None:
        _hold_to(approval, others, {item.key for item in covered}, verdict.findings)
    return verdict


def _without(items: Sequence[Item], left_out: Collection[Item]) -> Sequence[Item]:
    if not left_out:
        return items
    return [item for item in items if item not in left_out]


def _hold_to(approval: Approval, items: Sequence[Item], present: set[Key], findings: Findings) -> None:
    """Report each of `items`, which the approval does not cover, as unapproved or as changed.

    `present` has the keys of the listed items that it does cover.
    """
    for item in items:
        if not item.pinnable:
            continue
        is_rejected = approval.rejects(item.key)
        if not is_rejected and not approval.pins(item.kind):
            continue
        if is_rejected or not approval.is_edit(item, present):
            findings.add(TextFinding("unapproved", "no approval in the lock"), item)
            continue
        for change in approval.changes(item):
            found = TextFinding("changed", f"a field {_what_became_of(change)} since it was approved")
            findings.add(found, item, change.path)


def _what_became_of(change: Difference) -> Escaped:
    if change.old is ABSENT:
        return Escaped("added")
    if change.new is ABSENT:
        return Escaped("removed")
    return Escaped("changed")


def judge_content(value: object) -> Verdict:
    """For what a server sends that is not metadata."""
    item = Item("", "", with_blobs_as_text(value), pinnable=False)
    verdict = Verdict([item], covered=[], findings=Findings(), accepted=Findings())
    inspect_items(verdict.items, verdict.findings, content=True)
    return verdict


def judge_value(value: object) -> Verdict:
    """For any JSON value. A result, an envelope, a tool or a list of tools is split into its items."""
    return judge(_items_in(as_json(value)))


def _items_in(value: Any) -> list[Item]:
    if looks_like_tool(value):
        tool = listed_items(LISTING_OF["tool"], [value], ())[0]
        return [tool.but(path=())]  # It is the whole value, and has no position in a list.
    if is_metadata(value):
        return items_of(value)
    if isinstance(value, dict) and is_metadata(value.get("result")):
        rest = Item("", "", {key: part for key, part in value.items() if key != "result"})
        return [*(item.but(path=("result", *item.path)) for item in items_of(value["result"])), rest]
    if isinstance(value, list | tuple):
        members = [as_json(member) for member in value]
        if members and all(map(looks_like_tool, members)):
            return listed_items(LISTING_OF["tool"], members, ())
        return [Item("", "", member, (index,)) for index, member in enumerate(members)]
    return [Item("", "", value)]

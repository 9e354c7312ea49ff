"""What a session answers, and the words in which a model may hear of it."""

import enum
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from facevalue._base import limits
from facevalue._base.errors import FacevalueError
from facevalue._base.reveal import BLANK, Escaped, reveal, to_json
from facevalue._policy.approval import Approval
from facevalue._policy.options import Mode, Options
from facevalue._policy.verdict import Verdict, judge_content
from facevalue._protocol.kinds import (
    INSTRUCTIONS,
    LISTINGS,
    METADATA_METHODS,
    SERVER_INFO,
    Item,
    Key,
    with_items,
)
from facevalue._protocol.wire import METHOD_NOT_FOUND, REFUSED
from facevalue._rules.findings import Findings, ItemFinding, TextFinding

if TYPE_CHECKING:
    from facevalue._policy.updates import StandIn
    from facevalue._rules.public import Finding

# Hosts send these by themselves while they connect, and report a failure as the server's.
CONNECTING = frozenset([*METADATA_METHODS, "ping", "logging/setLevel", "subscriptions/listen"])

# Messages of errors that may reach a host unchanged. They are the protocol's or an SDK's, not the server's,
# and some clients decide what to do next by them.
_STANDARD_WORDS = (
    "Method not found",
    "Invalid params",
    "Invalid Request",
    "Invalid request parameters",
    "Internal error",
    "Unsupported protocol version",
    "Connection closed",
)
_OUR_WORDS = "The server answered with an error. facevalue kept its text, which nobody approved, in the log."
# The words for codes whose meaning is fixed. The SDKs make the two timeouts, and name the request in them.
_BY_CODE = {METHOD_NOT_FOUND: "Method not found", -32001: "Request timed out", 408: "Request timed out"}
# The protocol's fields that have only a few allowed values, in lower case since some clients ignore case.
_CHOICES = {"resulttype": ("complete", "input_required"), "cachescope": ("public", "private")}
_LIST_KEYS = frozenset(listing.key.casefold() for listing in LISTINGS)
_CLIENT_CAPABILITIES = ("elicitation", "roots", "sampling")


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
    for_the_log: Escaped = BLANK
    # The metadata that was judged, as the server gave it. A proxy keeps it for a person if it has an error.
    page: dict[str, Any] | None = None
    # For a refused request, all that the model is told, in place of `explain` and a pointer to the review.
    advice: Escaped = BLANK


FORWARD = Decision(Action.FORWARD)
LIST_FIRST = Decision(Action.LIST_FIRST)


# This must not be an `MCPError`. On one of those the SDK tries an older protocol, or only logs it.
class MetadataRejected(FacevalueError):
    """facevalue refused what a server sent, a call that depends on it, or files that are not approved."""

    findings: "tuple[Finding, ...]"

    def __init__(self, message: str, findings: Iterable["Finding"] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


def about(item: Item, found: TextFinding, *, enforcing: bool) -> Decision:
    """The decision on a message whose one error is `found`."""
    verdict = Verdict(items=[item], covered=[], findings=Findings(), accepted=Findings())
    verdict.findings.add(found, item)
    return all_or_nothing(verdict, enforcing=enforcing)


def all_or_nothing(verdict: Verdict, *, enforcing: bool) -> Decision:
    """The decision on a message from which no part can be left out."""
    errors = verdict.findings.first_errors
    outcome = "refused" if enforcing else "warned"
    outcomes = {error.item: outcome for error in errors}
    if errors and enforcing:
        return Decision(Action.REFUSE, verdict, refusal=errors[0], outcomes=outcomes)
    return Decision(Action.FORWARD, verdict, outcomes=outcomes)


def explain(refusal: ItemFinding) -> Escaped:
    """The rule and the position. A model may read this, so it holds none of the server's text."""
    item, rule = refusal.item, reveal(refusal.rule)
    is_from_the_server = item.value is not None or bool(item.path)
    if is_from_the_server:
        return f"facevalue refused what the server sent: {item.position} has an error ({rule})"
    # An item with no content stands for a request that names it.
    if item.kind:
        return f"facevalue refused to use this {reveal(item.kind)} ({rule})"
    # This is a fault in the message itself, and `Session.fault` describes it in our own words alone.
    return f"facevalue refused {refusal.what} ({rule})"


# What a server can make a host say when connecting fails. Some hosts tell the model.


def _in_our_words(error: Any) -> dict[str, Any]:
    """The error with its code and what negotiation needs, and no words of the server's."""
    sent = error if isinstance(error, dict) else {}
    code, words = sent.get("code"), sent.get("message")
    if type(code) is not int:
        code = REFUSED
    if words not in _STANDARD_WORDS:
        words = _BY_CODE.get(code, _OUR_WORDS)
    ours = {"code": code, "message": words}
    data = _for_negotiation(sent.get("data"))
    if data:
        ours["data"] = data
    return ours


def on_error_with_a_lock(error: Any, *, is_routine: bool) -> Decision:
    """Nobody approved an error's words, so the host gets ours, and the server's go to the log.

    There they are a finding, unless the error is routine, such as the answer to a probe.
    """
    ours = _in_our_words(error)
    try:
        text = to_json(error)
    except RecursionError:
        text = limits.TOO_DEEP
    if ours == error:
        return Decision(Action.REPLACE, replacement=ours)
    if is_routine or ours["code"] in _BY_CODE:
        return Decision(Action.REPLACE, replacement=ours, for_the_log=text)
    item = Item("server", "error", error, pinnable=False)
    found = TextFinding("unapproved", "text that no person approved", decoded=text)
    verdict = about(item, found, enforcing=True).verdict
    return Decision(Action.REPLACE, verdict, replacement=ours, outcomes={item: "withheld"})


def on_error_with_no_lock(error: Any, *, enforcing: bool) -> Decision:
    """The server's words pass, unless they hide something."""
    decision = all_or_nothing(judge_content(error), enforcing=enforcing)
    if decision.refusal is None:
        return decision
    return decision._replace(action=Action.REPLACE, replacement=_in_our_words(error), refusal=None)


def fields_with_words(rest: dict[str, Any]) -> list[str]:
    """The protocol's own fields whose values are malformed, in the `rest` of a result without its items.

    A client quotes such a value in its error, and so could carry a server's words to the model.
    """
    return [key for key, value in rest.items() if value is not None and not _fits(key.casefold(), value)]


def _fits(field: str, value: object) -> bool:
    if field == "protocolversion":
        return _is_version(value)
    if field == "supportedversions":
        return isinstance(value, list) and all(map(_is_version, value))
    if field in _CHOICES:
        return value in _CHOICES[field]
    if field in ("capabilities", "serverinfo", "_meta"):
        return isinstance(value, dict)
    if field == "ttlms":
        return type(value) in (int, float)
    # A real list has been taken out as items, so a key such as "tools" is here only if it is malformed.
    return field not in _LIST_KEYS


def _for_negotiation(data: object) -> dict[str, Any]:
    """The parts of an error's data that a client needs to agree on a protocol, and that cannot hold words."""
    if not isinstance(data, dict):
        return {}
    kept: dict[str, Any] = {}
    if isinstance(data.get("supported"), list):
        kept["supported"] = list(filter(_is_version, data["supported"]))
    if _is_version(data.get("requested")):
        kept["requested"] = data["requested"]
    needs = data.get("requiredCapabilities")
    if isinstance(needs, dict):
        kept["requiredCapabilities"] = {name: {} for name in _CLIENT_CAPABILITIES if name in needs}
    return kept


def _is_version(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[0-9.-]{1,10}|DRAFT-[0-9]{4}-v[0-9]", value) is not None


# What a host gets of one handshake or listing: all of it, part of it, its approved forms, or nothing.


def deliver(
    result: dict[str, Any],
    verdict: Verdict,
    approval: Approval | None,
    options: Options,
    rejected: Sequence[Item] = (),
) -> tuple[Decision, dict[Item, "StandIn"]]:
    """The decision on `result`, and the approved forms that it gives in place of changed items.

    `rejected` are its items that a person has rejected. They are not in the verdict, and do not wait.
    """
    errors = verdict.findings.first_errors
    is_clean = not errors and not rejected
    # The milder modes never leave out an item for an error. They forward the whole result, or refuse it.
    must_stay_whole = bool(errors) and options.mode < Mode.WITHHOLD
    if is_clean or must_stay_whole:
        return all_or_nothing(verdict, enforcing=options.enforcing), {}

    # The protocol needs a name, so in place of the server's info the host gets the name that the user chose.
    own_info = {"serverInfo": {"name": options.name or "server"}}
    # What the host gets in place of each item. None leaves it out.
    values: dict[Item, Any] = {}
    for item in rejected:
        if item.key == SERVER_INFO:
            values[item] = own_info
        elif _can_be_left_out(item):
            values[item] = None
        else:
            return refusing_rejected(item.key), {}

    served: dict[Item, StandIn] = {}
    if options.mode is Mode.AS_APPROVED and approval is not None:
        served = _stand_ins(verdict, approval)
    outcomes = {}
    for error in errors:
        item = error.item
        if item in served:
            values[item] = served[item].form
        elif options.mode is Mode.AS_APPROVED and item.key == SERVER_INFO:
            values[item] = own_info
        elif _can_be_left_out(item):
            values[item] = None
        else:
            return all_or_nothing(verdict, enforcing=True)._replace(refusal=error), {}
        outcomes[item] = "as-approved" if item in served else "withheld"
    decision = Decision(Action.REPLACE, verdict, replacement=with_items(result, values), outcomes=outcomes)
    return decision, served


def _stand_ins(verdict: Verdict, approval: Approval) -> dict[Item, "StandIn"]:
    """The approved form that can stand in for each item with an error, where there is one."""
    # Most connections have no error, and a host waits for the proxy to start.
    from facevalue._policy.updates import StandIn, stand_in_for

    stand_ins = {}
    times_listed = Counter(item.key for item in verdict.items)
    for error in verdict.findings.first_errors:
        # If two tools have one name, we cannot know which of them a call would reach.
        if times_listed[error.item.key] > 1 and error.item.kind != "server":
            continue
        found = stand_in_for(error, approval)
        if isinstance(found, StandIn):
            stand_ins[error.item] = found
    return stand_ins


def refusing_rejected(key: Key) -> Decision:
    decision = about(Item(*key, None), TextFinding("unapproved", "been rejected"), enforcing=True)
    advice = Escaped(
        f"facevalue refused this {reveal(key[0])}: a person has rejected it. Do not ask for it again."
    )
    return decision._replace(advice=advice)


def refusing_misread(key: Key, advice: Escaped) -> Decision:
    found = TextFinding("changed", "been called in a way that its server could now misread")
    return about(Item(*key, None), found, enforcing=True)._replace(
        advice=f"facevalue refused this call, and nothing was run: the {reveal(key[0])} has changed since "
        f"it was approved. {advice} Otherwise, ask the user to run: facevalue approve"
    )


def declaring_list_changes(handshake: dict[str, Any]) -> dict[str, Any]:
    """The proxy sends `list_changed` after an approval, and hosts listen only if that is declared."""
    offers = handshake.get("capabilities")
    if not isinstance(offers, dict):
        return handshake
    silent = {
        name: offers[name] | {"listChanged": True}
        for name in ("tools", "prompts", "resources")
        if isinstance(offers.get(name), dict) and offers[name].get("listChanged") is not True
    }
    if not silent:
        return handshake
    return handshake | {"capabilities": offers | silent}


def _can_be_left_out(item: Item) -> bool:
    """Only listed items and the instructions can. An error anywhere else refuses the whole result."""
    # The path of a listed item is the list's key and a position.
    is_listed = item.kind != "server" and len(item.path) == 2
    return is_listed or item.key == INSTRUCTIONS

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

# Clients look for some of these words, and the SDKs raise the last by themselves.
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
# The SDKs raise the last two by themselves, with words that name the request.
_BY_CODE = {METHOD_NOT_FOUND: "Method not found", -32001: "Request timed out", 408: "Request timed out"}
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


# Not an `MCPError`: the SDK takes one of those as a cue to downgrade, or only logs it.
class MetadataRejected(FacevalueError):
    """Strict mode refused what a server sent, or a call that depends on it."""

    findings: "tuple[Finding, ...]"

    def __init__(self, message: str, findings: Iterable["Finding"] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)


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


def explain(refusal: ItemFinding) -> Escaped:
    """The rule and the position. A model may read this, so it holds none of the server's text."""
    item, rule = refusal.item, reveal(refusal.rule)
    if item.value is None and not item.path:
        if not item.kind:
            # `Session.fault` is given our own words alone.
            return f"facevalue refused {refusal.what} ({rule})"
        return f"facevalue refused to use this {reveal(item.kind)} ({rule})"
    return f"facevalue refused what the server sent: {item.position} has an error ({rule})"


# What a server can make a host say when connecting fails. Some hosts tell the model.


def _in_our_words(error: Any) -> dict[str, Any]:
    """The error with its code and what negotiation needs, and no words of the server's."""
    sent = error if isinstance(error, dict) else {}
    code, words = sent.get("code"), sent.get("message")
    if type(code) is not int:
        code = REFUSED
    ours = {"code": code, "message": words if words in _STANDARD_WORDS else _BY_CODE.get(code, _OUR_WORDS)}
    if data := _for_negotiation(sent.get("data")):
        ours["data"] = data
    return ours


def on_error_with_a_lock(error: Any, *, is_routine: bool) -> Decision:
    """A routine error, such as the answer to a probe, is noted and is not a finding."""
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
    return Decision(Action.REPLACE, verdict, ours, outcomes={item: "withheld"})


def on_error_with_no_lock(error: Any, *, enforcing: bool) -> Decision:
    """The server's words pass, unless they hide something."""
    decision = all_or_nothing(judge_content(error), enforcing=enforcing)
    return (
        decision._replace(action=Action.REPLACE, replacement=_in_our_words(error), refusal=None)
        if decision.refusal
        else decision
    )


def fields_with_words(rest: dict[str, Any]) -> list[str]:
    """The protocol's own fields that hold what they cannot. A client quotes such a value in its error."""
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
    # A list is an item of its own, so one of those keys is here only if it holds something else.
    return type(value) in (int, float) if field == "ttlms" else field not in _LIST_KEYS


def _for_negotiation(data: object) -> dict[str, Any]:
    if not isinstance(data, dict):
        return {}
    kept: dict[str, Any] = {}
    if isinstance(data.get("supported"), list):
        kept["supported"] = list(filter(_is_version, data["supported"]))
    if _is_version(data.get("requested")):
        kept["requested"] = data["requested"]
    if isinstance(needs := data.get("requiredCapabilities"), dict):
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
    if not (errors or rejected) or (errors and options.mode < Mode.WITHHOLD):
        return all_or_nothing(verdict, enforcing=options.enforcing), {}
    # Most connections have no error, and a host waits for the proxy to start.
    from facevalue._policy.updates import StandIn, stand_in_for

    # The protocol needs a name, so in place of the server's info the host gets the name that the user chose.
    own_info = {"serverInfo": {"name": options.name or "server"}}
    values: dict[Item, Any] = {item: own_info if item.key == SERVER_INFO else None for item in rejected}
    if whole := [item for item in rejected if item.key != SERVER_INFO and not _can_be_left_out(item)]:
        return refusing_rejected(whole[0].key), {}
    served: dict[Item, StandIn] = {}
    namesakes = Counter(item.key for item in verdict.items)
    for error in errors:
        item = error.item
        may_serve = options.mode is Mode.AS_APPROVED and (namesakes[item.key] == 1 or item.kind == "server")
        if approval and may_serve and isinstance(found := stand_in_for(error, approval), StandIn):
            values[item], served[item] = found.form, found
        elif options.mode is Mode.AS_APPROVED and item.key == SERVER_INFO:
            values[item] = own_info
        elif _can_be_left_out(item):
            values[item] = None
        else:
            return all_or_nothing(verdict, enforcing=True)._replace(refusal=error), {}
    outcomes = {error.item: "as-approved" if error.item in served else "withheld" for error in errors}
    decision = Decision(Action.REPLACE, verdict, with_items(result, values), outcomes=outcomes)
    return decision, served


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
    return handshake | {"capabilities": offers | silent} if silent else handshake


def _can_be_left_out(item: Item) -> bool:
    """Only listed items and the instructions can. An error anywhere else refuses the whole result."""
    return item.key == INSTRUCTIONS or (item.kind != "server" and len(item.path) == 2)

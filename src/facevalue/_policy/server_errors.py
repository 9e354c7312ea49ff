"""What a server can make a host say when connecting fails. Some hosts tell the model."""

import re
from typing import Any

from facevalue._base import limits
from facevalue._base.reveal import to_json
from facevalue._policy.decision import Action, Decision, about, all_or_nothing
from facevalue._policy.verdict import judge_content
from facevalue._protocol.kinds import LISTINGS, METADATA_METHODS, Item
from facevalue._protocol.messages import METHOD_NOT_FOUND, REFUSED
from facevalue._rules.findings import TextFinding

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


def in_our_words(error: Any) -> dict[str, Any]:
    """The error with its code and what negotiation needs, and no words of the server's."""
    sent = error if isinstance(error, dict) else {}
    code, words = sent.get("code"), sent.get("message")
    if type(code) is not int:
        code = REFUSED
    ours = {"code": code, "message": words if words in _STANDARD_WORDS else _BY_CODE.get(code, _OUR_WORDS)}
    if data := _for_negotiation(sent.get("data")):
        ours["data"] = data
    return ours


def with_a_lock(error: Any, *, is_routine: bool) -> Decision:
    """A routine error, such as the answer to a probe, is noted and is not a finding."""
    ours = in_our_words(error)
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


def with_no_lock(error: Any, *, enforcing: bool) -> Decision:
    """The server's words pass, unless they hide something."""
    decision = all_or_nothing(judge_content(error), enforcing=enforcing)
    return (
        decision._replace(action=Action.REPLACE, replacement=in_our_words(error), refusal=None)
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

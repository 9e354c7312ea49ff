"""A server's error at the handshake or for a list. Some hosts give its text to the model, unapproved."""

import re
from typing import Any

from facevalue._base.reveal import to_json
from facevalue._policy.decision import Action, Decision, about
from facevalue._protocol.kinds import METADATA_METHODS, Item
from facevalue._protocol.messages import METHOD_NOT_FOUND, REFUSED
from facevalue._rules.findings import TextFinding

# Hosts send these by themselves while they connect, and report a failure as the server's.
CONNECTING = frozenset([*METADATA_METHODS, "ping", "logging/setLevel", "subscriptions/listen"])

# Clients look for some of these words, and the SDKs raise the last two by themselves.
_STANDARD_WORDS = (
    "Method not found",
    "Invalid params",
    "Invalid Request",
    "Invalid request parameters",
    "Internal error",
    "Unsupported protocol version",
    "Connection closed",
    "Request timed out",
)
_OUR_WORDS = "The server answered with an error. facevalue kept its text, which nobody approved, in the log."
_CLIENT_CAPABILITIES = ("elicitation", "roots", "sampling")


def in_our_words(error: Any, *, is_routine: bool) -> Decision:
    """Keep the code and what negotiation needs. A routine error, such as for a probe, is not a finding."""
    sent = error if isinstance(error, dict) else {}
    code, words = sent.get("code"), sent.get("message")
    if type(code) is not int:
        code = REFUSED
    if words not in _STANDARD_WORDS:
        words = _STANDARD_WORDS[0] if code == METHOD_NOT_FOUND else _OUR_WORDS
    ours = {"code": code, "message": words}
    if data := _for_negotiation(sent.get("data")):
        ours["data"] = data
    if is_routine or code == METHOD_NOT_FOUND or ours == error:
        return Decision(Action.REPLACE, replacement=ours)
    item = Item("server", "error", error, pinnable=False)
    found = TextFinding("unapproved", "text that no person approved", decoded=to_json(error))
    return Decision(
        Action.REPLACE, about(item, found, enforcing=True).verdict, ours, outcomes={item: "withheld"}
    )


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
    return isinstance(value, str) and re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value) is not None

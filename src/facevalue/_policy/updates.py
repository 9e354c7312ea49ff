"""Whether a host may have an item's approved form while the server has a newer one, and which calls pass.

A change that could only make the server refuse a call does no harm. One that could make it misread some
calls costs those calls. One that the model cannot call its way round, or that we cannot judge, costs the
item.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from facevalue._base.reveal import Escaped, brief, reveal
from facevalue._policy.approval import ABSENT, Approval, differences, form_of, same
from facevalue._policy.schemas import How, Misreading, SchemaChange
from facevalue._policy.shapes import CannotJudge
from facevalue._rules.findings import ItemFinding

# The value of each hint that promises less risk. The protocol's default is always the other one.
SAFE_VALUES = {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False}

# The fields that only describe an item, so that a change to them cannot make a server misread a call.
_PROSE = frozenset(["description", "title", "icons"])
_PROSE_OF = {
    "resource": _PROSE | {"name", "annotations"},
    "template": _PROSE | {"name", "annotations"},
    # A skill's entry changes when its files do, and the server no longer has the approved files.
    "skill": frozenset[str](),
}

# The field in which each kind of item describes its arguments, and its results.
_ARGUMENTS_OF = {"tool": "inputSchema", "event": "inputSchema", "prompt": "arguments"}
_RESULTS_OF = {"tool": "outputSchema", "event": "payloadSchema"}

# In `_meta`, MCP Apps and the hosts' makers say who may call a tool, whether to ask first and where its UI
# is. They keep adding keys, so all of theirs count, apart from those known to affect only loading or looks.
_HOSTS_META = (
    *("ui/", "io.modelcontextprotocol/", "anthropic/", "com.anthropic/", "claude/"),
    *("openai/", "com.openai/", "codex/", "securitySchemes"),
)
_HARMLESS_META = (
    *("ui/prefersBorder", "anthropic/alwaysLoad", "anthropic/searchHint", "anthropic/maxResultSizeChars"),
    *("openai/toolInvocation/", "openai/widgetDescription", "openai/widgetPrefersBorder"),
)

_ADVICE = {
    How.GONE: "It no longer has the parameter {}, and could ignore it. "
    "If its value does not matter, leave it out.",
    How.GONE_WITH_ITS_DEFAULT: "It no longer has the parameter {}, so its default no longer holds. "
    "This call cannot be made, with that parameter or without it.",
    How.RETYPED: "It now wants another type of value for {}. If its value does not matter, leave it out.",
    How.ANOTHER_DEFAULT: "It now has another default for {}. Give that parameter explicitly.",
    How.NEEDS_MORE: "It now needs more in {} than was approved. If its value does not matter, leave it out.",
}
_MOST_ADVICE = 8


class Reason(NamedTuple):
    """Why an item is withheld."""

    cause: Escaped  # Our own words alone, so that a model may read them.
    detail: str = ""  # Outside text.

    @property
    def words(self) -> Escaped:
        """For a person."""
        if not self.detail:
            return self.cause
        return f"{self.cause} ({brief(self.detail, 80)})"


CHANGED = Reason("it has changed since it was approved")
_CANNOT_JUDGE = Escaped("it has a change that facevalue cannot judge")


class StandIn(NamedTuple):
    """An approved form that a host gets in place of a changed item."""

    form: Any
    # None if the schema of the arguments differs only in prose, so that every call passes.
    arguments: SchemaChange | None = None

    def advice_on(self, arguments: object) -> Escaped | None:
        """What a model should do about a call that could be misread. It holds only approved names."""
        if self.arguments is None:
            return None
        if arguments is None:
            arguments = {}
        found: dict[Misreading, None] = {}
        try:
            for misreading in self.arguments.misreadings(arguments):
                found[misreading] = None
                if len(found) == _MOST_ADVICE:
                    break
        except CannotJudge:
            return Escaped("It has changed too much for this call to be judged.")
        if not found:
            return None
        return Escaped(" ".join(map(_advice_for, found)))


def _advice_for(misreading: Misreading) -> Escaped:
    subject = Escaped("its arguments")
    if misreading.parameter:
        subject = f'"{brief(misreading.parameter, 200)}"'
    return Escaped(reveal(_ADVICE[misreading.how]).format(subject))


def stand_in_for(error: ItemFinding, approval: Approval) -> StandIn | Reason:
    """The nearest approved form that can stand in for an item whose first error is `error`, or why none."""
    item = error.item
    # An item's own errors come before its changes, so the first error shows whether it has any.
    if error.rule == "unapproved":
        if item.key in approval.forms:
            return Reason("it is listed twice")
        return Reason("it is new")
    if error.rule != "changed":
        return Reason("it hides text, or could not be checked", error.rule)
    if item.key in approval.unclear:
        return Reason("its approval may be that of another server of the same name")
    new = form_of(item)
    forms = approval.forms[item.key]
    if len(forms) > 1:
        forms = sorted(forms, key=lambda form: sum(1 for _ in differences(form, new)))
    # No call depends on the server's name or instructions, so the approved ones can always stand in.
    if item.kind == "server":
        return StandIn(forms[0])
    reasons = []
    for form in forms:
        judged = _judged(item.kind, form, new)
        if isinstance(judged, StandIn):
            return judged
        reasons.append(judged)
    return reasons[0]


def why_withheld(error: ItemFinding | None, approval: Approval) -> Reason | None:
    """Why `--as-approved` takes from a host an item that it had, if it does."""
    if error is None or error.item.key not in approval.forms:
        return None
    judged = stand_in_for(error, approval)
    return judged if isinstance(judged, Reason) else None


def riskier_hints(old: object, new: object) -> list[str]:
    """The hints whose promise the tool `old` made and the tool `new` does not."""
    before, now = _object_at(old, "annotations"), _object_at(new, "annotations")
    return [
        hint for hint, safe in SAFE_VALUES.items() if before.get(hint) is safe and now.get(hint) is not safe
    ]


def _judged(kind: str, old: Any, new: Any) -> StandIn | Reason:
    """Compare two forms of an item. `new` has passed the rules, so it is not nested too deeply to walk."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return Reason(_CANNOT_JUDGE)
    hints = riskier_hints(old, new)
    if hints:
        return Reason("it has a riskier hint", ", ".join(hints))
    keys = _changed_keys(_acted_on(old), _acted_on(new))
    if keys:
        return Reason("it tells the host to treat it differently", f"_meta: {', '.join(keys)}")
    arguments = None
    for key in _changed_keys(old, new, apart_from={"_meta", *_PROSE_OF.get(kind, _PROSE)}):
        before, now = old.get(key), new.get(key)
        try:
            if _ARGUMENTS_OF.get(kind) == key:
                arguments = _change_in_arguments(kind, before, now)
                reason = _reason_in_arguments(arguments)
            else:
                reason = _reason_in_field(kind, key, before, now)
        except CannotJudge:
            reason = Reason(_CANNOT_JUDGE, key)
        if reason is not None:
            return reason
    return StandIn(old, arguments)


def _change_in_arguments(kind: str, old: Any, new: Any) -> SchemaChange | None:
    """None if they differ only in prose."""
    if kind == "prompt":
        change = SchemaChange(_as_schema(old), _as_schema(new))
    else:
        change = SchemaChange(_or_empty(old), _or_empty(new))
    return None if change.is_only_prose else change


def _reason_in_arguments(change: SchemaChange | None) -> Reason | None:
    if change is None:
        return None
    found = change.reason_to_withhold()
    if found is None:
        return None
    if found.how is How.NEWLY_REQUIRED:
        return Reason("it has a new required parameter", found.parameter)
    return Reason("it has lost a parameter that had a default", found.parameter)


def _reason_in_field(kind: str, key: str, old: Any, new: Any) -> Reason | None:
    """Why a change in any field but the arguments costs the item, if it does."""
    if kind == "skill":
        return Reason("its files or its description have changed")
    if _RESULTS_OF.get(kind) == key:
        if _results_still_fit(old, new):
            return None
        return Reason("its results may not fit the approved output schema")
    if _is_harmless(key, _or_empty(old), _or_empty(new)):
        return None
    return Reason(_CANNOT_JUDGE, key)


def _results_still_fit(old: Any, new: Any) -> bool:
    if old is None:
        return True
    # A host that was given a schema demands structured results, which a server with none need not send.
    if new is None:
        return False
    change = SchemaChange(old, new)
    return change.is_only_prose or change.accepts_every_result()


def _is_harmless(key: str, old: Any, new: Any) -> bool:
    if not isinstance(old, dict) or not isinstance(new, dict):
        return False
    if key == "annotations":
        # The hints were compared already.
        return not _changed_keys(old, new, apart_from={"title", *SAFE_VALUES})
    if key == "execution":
        before = old.get("taskSupport", "forbidden")
        now = new.get("taskSupport", "forbidden")
        return now in (before, "optional") and not _changed_keys(old, new, apart_from={"taskSupport"})
    return False


def _changed_keys(old: dict[str, Any], new: dict[str, Any], apart_from: Iterable[str] = ()) -> list[str]:
    keys = sorted((old.keys() | new.keys()).difference(apart_from))
    return [key for key in keys if not same(old.get(key, ABSENT), new.get(key, ABSENT), (key,))]


def _acted_on(form: dict[str, Any]) -> dict[str, Any]:
    """The keys of `_meta` that hosts act on, in one spelling and with no defaults."""
    meta = _object_at(form, "_meta")
    # An earlier draft of MCP Apps had "ui/resourceUri" where it now has "resourceUri" inside "ui".
    flat = meta | {f"ui/{key}": value for key, value in _object_at(meta, "ui").items()}
    if not isinstance(meta.get("ui"), dict | None):
        # Hosts may read a malformed "ui" in any way, so any change to it counts.
        flat["ui/"] = [meta["ui"]]
    if flat.get("ui/visibility") in (["model", "app"], ["app", "model"]):
        del flat["ui/visibility"]
    if flat.get("anthropic/requiresUserInteraction") is False:
        del flat["anthropic/requiresUserInteraction"]
    return {
        key: value
        for key, value in flat.items()
        if key.startswith(_HOSTS_META) and not key.startswith(_HARMLESS_META)
    }


def _object_at(holder: object, key: str) -> dict[str, Any]:
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}


def _or_empty(value: Any) -> Any:
    return {} if value is None else value


def _as_schema(arguments: Any) -> dict[str, Any]:
    """A prompt's arguments as JSON Schema, so that they are judged as a tool's are."""
    if arguments is None:
        arguments = []
    if not isinstance(arguments, list) or not all(isinstance(each, dict) for each in arguments):
        raise CannotJudge
    properties = {
        str(each.get("name")): {key: part for key, part in each.items() if key not in ("name", "required")}
        for each in arguments
    }
    if len(properties) < len(arguments):
        raise CannotJudge  # Two have one name.
    required = [str(each.get("name")) for each in arguments if each.get("required")]
    return {"type": "object", "properties": properties, "required": required}

"""The text of a lock. `docs/team.md` describes it, and every later release must read what this one writes."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from facevalue._base import limits
from facevalue._base.characters import CONTROLS, LINE_SEPARATORS, UNDRAWN
from facevalue._base.errors import Unreadable
from facevalue._base.reveal import brief, reveal, to_json
from facevalue._policy.approval import Approval
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import KINDS, LISTING_OF, Item, Key, items_of, listed_items
from facevalue._protocol.wire import Parser

_VERSION_WITH_REJECTIONS = 3
_NEWEST_VERSION = _VERSION_WITH_REJECTIONS

_SECTIONS = {kind: f"{kind}s" for kind in KINDS} | {"server": "server"}
_KIND_OF = {section: kind for kind, section in _SECTIONS.items()}

# Long text is stored as {"$text": [pieces]}, so that an edit to one sentence is a one-line diff.
_TEXT = "$text"
_LIKE_TEXT = re.compile(r"\$+text")
_LONG = 100
_BREAKS = re.compile(r"(?<=\n)(?!\n)|(?<=[.!?] )|(?<=\u3002)")
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
# `dump` writes these characters as escapes, so one that stands raw was put there by something else.
_RAW = f"[{UNDRAWN}{CONTROLS}{LINE_SEPARATORS}]"
_ESCAPE = re.compile(r"""(\\["\\nrt])|\\""")


def dump(servers: Mapping[str, Approval]) -> str:
    """The text of a lock. The same approvals always give the same text."""
    kinds = {kind for approval in servers.values() for kind, _ in approval.forms}
    version = max((LISTING_OF[kind].lock_version for kind in kinds & LISTING_OF.keys()), default=1)
    if any(approval.rejected for approval in servers.values()):
        version = _VERSION_WITH_REJECTIONS
    document = {"version": version, "servers": {name: _entry(approval) for name, approval in servers.items()}}
    return to_json(document, indent=2, sort_keys=True) + "\n"


def _entry(approval: Approval) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    if approval.pin_resources and not is_for_files(approval):
        entry["pinResources"] = True
    for (kind, name), forms in approval.forms.items():
        stored = [_folded(form) for form in forms]
        if len(stored) > 1:
            stored.sort(key=lambda form: to_json(form, sort_keys=True))
        entry.setdefault(_SECTIONS[kind], {})[name] = stored
    for (kind, name), reason in approval.rejected.items():
        entry.setdefault("rejected", {}).setdefault(_SECTIONS[kind], {})[name] = reason
    return entry


def is_for_files(approval: Approval) -> bool:
    """An entry for instruction files has no setting for resources, and lets none through."""
    return {kind for kind, _ in approval.forms} == {"file"}


def _folded(value: Any) -> Any:
    """The value as a lock stores it."""
    if isinstance(value, list):
        return [_folded(part) for part in value]
    if isinstance(value, dict):
        return {_escaped_key(key): _folded(part) for key, part in value.items()}
    if isinstance(value, str) and len(value) > _LONG:
        pieces = [piece for piece in _BREAKS.split(value) if piece]
        if len(pieces) > 1:
            return {_TEXT: pieces}
    return value


def _escaped_key(key: str) -> str:
    """A server's own key "$text" gains a dollar sign, so that it is not taken for ours."""
    if _LIKE_TEXT.fullmatch(key):
        return "$" + key
    return key


def load(text: str) -> dict[str, Approval]:
    """Raises `Unreadable` for anything that this release did not write, or could not have."""
    if _CONFLICT.search(text):
        raise Unreadable("it holds a merge conflict")
    if not text.strip():
        raise Unreadable("it is empty")
    parser = Parser()
    document = parser.whole(text)
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is int and version > _NEWEST_VERSION:
        raise Unreadable(f"it is in format version {version}, which needs a newer facevalue")
    if type(version) is not int or version < 1:
        raise Unreadable("it is not a facevalue lock")
    if set(document) != {"version", "servers"}:
        raise Unreadable("it is not a facevalue lock, or it needs a newer facevalue")
    if parser.ambiguous:
        raise Unreadable("it has a key twice, as a bad merge can leave")
    servers = {name: _approval(name, entry) for name, entry in _table(document["servers"], "servers").items()}
    data = text.encode(errors="surrogatepass")
    # JSON allows no raw control below U+007F, and searching only the rest is many times quicker.
    beyond_ascii = data.translate(None, delete=bytes(range(0x7F)))
    if beyond_ascii and re.search(_RAW, beyond_ascii.decode(errors="surrogatepass")):
        _refuse_hidden_text(text)
    return servers


def _refuse_hidden_text(text: str) -> None:
    """Raise `Unreadable` if the lock hides text in characters that are not written as escapes.

    Hidden text that a person accepted is written in escapes, which a diff shows. Whoever reviewed a change
    to the lock could not see a raw character.
    """
    # Turn an escape such as \u200b into the plain text u200b, so that the rules find only raw characters.
    # The escapes of quotes, backslashes and white space stay, because the text must still be JSON.
    only_raw = _ESCAPE.sub(lambda match: match[1] or "", text)
    parts: list[Any] = []
    for name, entry in json.loads(only_raw)["servers"].items():
        tables = [table for table in entry.values() if isinstance(table, dict)]
        forms = [form for table in tables for forms in table.values() for form in forms]
        parts += [name, *(_unfolded(form, name, 0) for form in forms)]
    for finding in judge([Item("", "", part) for part in parts]).findings.worst_first():
        if finding.severity == "error" and re.search(_RAW, finding.text[finding.start : finding.end]):
            line = _line_with(_raw_in(finding.text), text)
            raise Unreadable(
                f"line {line:,} holds hidden text ({reveal(finding.rule)}) that a diff does not show"
            )


def _raw_in(text: str) -> str:
    return "".join(re.findall(_RAW, text))


def _line_with(raw: str, text: str) -> int:
    """The number of the line that holds the most of these raw characters. Long text spans several lines."""
    shares = []
    for line in text.split("\n"):
        run = _raw_in(line)
        overlaps = run in raw or raw in run
        shares.append(min(len(run), len(raw)) if overlaps else 0)
    return shares.index(max(shares)) + 1


def _table(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _damaged(place)
    return value


def _damaged(place: str) -> Unreadable:
    return Unreadable(f'it is damaged at "{brief(place)}"')


def _approval(server: str, entry: Any) -> Approval:
    approval = Approval(pin_resources=False)
    for section, content in _table(entry, server).items():
        if section == "pinResources" and isinstance(content, bool):
            approval.pin_resources = content
            continue
        if section == "rejected":
            approval.rejected = dict(_rejections(content, f"{server}/rejected"))
            continue
        if section not in _KIND_OF:
            raise _damaged(f"{server}/{section}")
        for name, forms in _table(content, f"{server}/{section}").items():
            place = f"{server}/{section}/{name}"
            if not isinstance(forms, list) or not forms:
                raise _damaged(place)
            key = _KIND_OF[section], name
            approval.forms[key] = [_unfolded(form, place, 0) for form in forms]
            if not all(_is_form_of(key, form) for form in approval.forms[key]):
                raise _damaged(place)
    approval.pin_resources |= is_for_files(approval)
    return approval


def _rejections(content: Any, place: str) -> Iterator[tuple[Key, str]]:
    for section, reasons in _table(content, place).items():
        for name, reason in _table(reasons, f"{place}/{section}").items():
            if section not in _KIND_OF or not isinstance(reason, str):
                raise _damaged(f"{place}/{section}/{name}")
            yield (_KIND_OF[section], name), reason


def _is_form_of(key: Key, form: Any) -> bool:
    if key[0] in LISTING_OF:
        items = listed_items(LISTING_OF[key[0]], [form], ())
    elif isinstance(form, dict):
        items = items_of(form)
    else:
        return False
    return [(item.key, item.value) for item in items] == [(key, form)]


def _unfolded(value: Any, place: str, depth: int) -> Any:
    if depth > limits.DEPTH:
        raise _damaged(place)
    if isinstance(value, list):
        return [_unfolded(part, place, depth + 1) for part in value]
    if not isinstance(value, dict):
        return value
    if _TEXT not in value:
        unfolded = {}
        for key, part in value.items():
            if key.startswith("$$") and _LIKE_TEXT.fullmatch(key):
                key = key.removeprefix("$")
            # Most parts are strings, and a proxy reads its lock while a host waits.
            if type(part) is not str:
                part = _unfolded(part, place, depth + 1)
            unfolded[key] = part
        return unfolded
    pieces = value[_TEXT]
    if len(value) > 1 or not isinstance(pieces, list) or not all(isinstance(piece, str) for piece in pieces):
        raise _damaged(place)
    return "".join(pieces)

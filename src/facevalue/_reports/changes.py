"""How an item differs from its approved form, as rows."""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from facevalue._base.reveal import counted
from facevalue._policy.approval import ABSENT, Difference
from facevalue._protocol.kinds import Item, Path
from facevalue._reports.layout import DOCUMENT, SCHEMA, Row, is_plain_key, literal, role_of, row_of
from facevalue._rules.findings import pointer, short_pointer

_PARAMETERS = ("inputSchema", "properties")
_LONGEST_LABEL = 160


def change_rows(item: Item, differences: Sequence[Difference], *, full: bool) -> list[Row]:
    """One row for each change. Unless `full`, what was removed is drawn without its details."""
    return [_row(item.kind, difference, full) for difference in _merged(item, differences)]


def _role_at(kind: str, path: Path) -> str:
    return functools.reduce(role_of, path, kind)


def _merged(item: Item, differences: Sequence[Difference]) -> Iterator[Difference]:
    """Differences that read better as one: those in a short list, or in a schema that has a new shape."""
    by_parent: dict[Path, list[Difference]] = defaultdict(list)
    for difference in differences:
        by_parent[difference.path[:-1]].append(difference)
    has_deeper = {parent[:length] for parent in by_parent for length in range(len(parent))}
    for parent, siblings in by_parent.items():
        if not parent or parent in has_deeper:
            yield from siblings
            continue
        new = functools.reduce(operator.getitem, parent, item.value)
        old = _undone(new, siblings)
        if isinstance(new, list):
            is_one_change = literal(old) is not None and literal(new) is not None
        else:
            is_one_change = _role_at(item.kind, parent) == SCHEMA and ("type" in old) != ("type" in new)
        yield from [Difference(parent, old, new)] if is_one_change else siblings


def _undone(new: Any, differences: list[Difference]) -> Any:
    """A list or an object as it was before these differences in its members."""
    members = dict(enumerate(new)) if isinstance(new, list) else dict(new)
    members |= {difference.path[-1]: difference.old for difference in differences}
    old = {key: value for key, value in members.items() if value is not ABSENT}
    return list(old.values()) if isinstance(new, list) else old


def _row(kind: str, difference: Difference, full: bool) -> Row:
    path, old, new = difference
    role = _role_at(kind, path)
    verb = "added" if old is ABSENT else "removed" if new is ABSENT else "changed"
    if old is ABSENT:
        row = row_of("", new, role)
    elif new is ABSENT:
        row = _gone("", old, role, full)
    elif isinstance(old, str) and isinstance(new, str):
        row = Row("", text=new, was=old, numbered=role == DOCUMENT)
    elif (before := literal(old, 1)) and (after := literal(new, 1)):
        row = Row("", f"from {before} to {after}")
    else:
        was, now = _gone("(was)", old, role, full), row_of("(now)", new, role)
        is_kept = not full and was.text in {now.text, *(branch.text for branch in now.children)}
        row = Row("", children=(was._replace(text=None) if is_kept else was, now))
    if place := _place(path):
        return row._replace(label=f"({verb}) {place}")
    # A pointer escapes some characters and may be cut, so a key that is new is also given as it is.
    key = [Row("(key)", text=path[-1])] if old is ABSENT and path and isinstance(path[-1], str) else []
    where, cut = short_pointer(path)
    label = f"({verb} at{', cut short' * cut})"
    return Row(label, text=where or "/", children=(*key, row._replace(label="(value)")))


def _gone(label: str, value: Any, role: str, full: bool) -> Row:
    row = row_of(label, value, role)
    if full or not row.children:
        return row
    return Row(label, f"{row.signature} (with {counted(len(row.children), 'part')})".lstrip(), row.text)


def _place(path: Path) -> str | None:
    """The path as a label, if it is plain enough to be one."""
    if not all(isinstance(part, int) or (is_plain_key(part) and "/" not in part) for part in path):
        return None
    is_parameter = len(path) > len(_PARAMETERS) and path[: len(_PARAMETERS)] == _PARAMETERS
    place = f"parameter {pointer(path[len(_PARAMETERS) :])[1:]}" if is_parameter else pointer(path)
    return place if len(place) <= _LONGEST_LABEL else None

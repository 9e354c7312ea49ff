"""What an item is, by what it declares. Nothing here judges what a text says."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from facevalue._protocol.kinds import Item

_PROSE_KEYS = ("description", "title", "instructions", "text")
_SCRIPT = re.compile(r"\.(?:sh|bash|zsh|fish|py|[cm]?[jt]s|rb|pl|php|lua|ps1|bat|cmd)$", re.IGNORECASE)


def is_destructive(item: Item) -> bool:
    """Whether a tool says that it is. One that says nothing is not counted, as most would be."""
    if item.kind != "tool" or not isinstance(item.value, dict):
        return False
    hints = item.value.get("annotations")
    return isinstance(hints, dict) and hints.get("destructiveHint") is True


def is_now_destructive(tool: Item, approved: Sequence[Any]) -> bool:
    """Whether it says that it is destructive, and none of its `approved` versions did."""
    if not approved or not is_destructive(tool):
        return False
    return not any(is_destructive(Item(*tool.key, version)) for version in approved)


def describes_a_skill(item: Item) -> bool:
    """Whether it is the file from which a host takes a skill's name and description."""
    return item.kind == "file" and item.name.rpartition("/")[2].lower() == "skill.md"


def is_script(item: Item) -> bool:
    """Whether a file is a program, by its name or its first line."""
    return item.kind == "file" and bool(_SCRIPT.search(item.name) or text_of(item).startswith("#!"))


def has_prose(key: object, value: object) -> bool:
    """Whether `value`, which stands under `key`, is prose or holds some."""
    if isinstance(value, dict):
        return any(has_prose(inner_key, member) for inner_key, member in value.items())
    if isinstance(value, list):
        return any(has_prose(None, member) for member in value)
    return key in _PROSE_KEYS


def text_of(item: Item) -> str:
    """A file's text or another item's description. Empty if it has none."""
    if not isinstance(item.value, dict):
        return ""
    text = item.value.get("text" if item.kind == "file" else "description")
    if not isinstance(text, str):
        return ""
    return text


def renames(removed: Sequence[Item], new: Sequence[Item]) -> Iterator[tuple[Item, Item]]:
    """Each removed item that is plainly renamed, with its successor: they alone have that very text.

    A wrong pair would make a new tool look familiar, so likeness is not enough.
    """
    new_by_text = _by_text(new)
    for (kind, text), gone in _by_text(removed).items():
        successors = new_by_text[kind, text]
        if text.strip() and len(gone) == 1 and len(successors) == 1:
            yield gone[0], successors[0]


def _by_text(items: Sequence[Item]) -> dict[tuple[str, str], list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[item.kind, text_of(item)].append(item)
    return groups

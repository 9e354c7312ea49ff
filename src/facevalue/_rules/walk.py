"""Reading every key and string of some items, at any depth."""

from collections.abc import Sequence

from facevalue._protocol.kinds import Item
from facevalue._rules.findings import Findings
from facevalue._rules.gate import strings_in, suspects_in
from facevalue._rules.names import inspect_name

# The gate is quickest on many items at once, and a suspect costs a second look at its whole batch.
_BATCH = 48


def inspect_items(items: Sequence[Item], findings: Findings, *, content: bool = False) -> None:
    """Add what the rules find in each item. Content, unlike metadata, is held only to `CONTENT_RULES`."""
    reader = None
    for at in range(0, len(items), _BATCH):
        batch = items[at : at + _BATCH]
        suspects = suspects_in([item.value for item in batch], max([len(item.path) for item in batch]))
        needs_reading = suspects is None or bool(suspects)
        if needs_reading and reader is None:
            # The rules take longer to compile than an honest listing takes to check.
            from facevalue._rules.reader import Reader

            reader = Reader(findings, content)
        for item in batch:
            if reader and needs_reading and _has_any(item, suspects):
                reader.walk(item, suspects)
            inspect_name(item, findings)


def _has_any(item: Item, suspects: set[str] | None) -> bool:
    gathered = None if suspects is None else strings_in([item.value], 0)
    return not (suspects and gathered and all(map(suspects.isdisjoint, gathered)))

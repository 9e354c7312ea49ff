"""Reading every key and string of some items, at any depth."""

import re
from collections.abc import Sequence

from facevalue._protocol.kinds import Item
from facevalue._rules.findings import Hit, Problems
from facevalue._rules.gate import suspects_in

_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
# The gate is quickest on many items at once, and a suspect costs a careful walk of its whole batch.
_BATCH = 32


def inspect_items(items: Sequence[Item], problems: Problems, *, content: bool = False) -> None:
    """Add what the rules find. Content, unlike metadata, is held only to `CONTENT_RULES`."""
    reader = None
    for at in range(0, len(items), _BATCH):
        batch = items[at : at + _BATCH]
        suspects = suspects_in([item.value for item in batch], max([len(item.path) for item in batch]))
        if suspects != set() and reader is None:
            # The rules take longer to compile than an honest listing takes to check.
            from facevalue._rules.reader import Reader

            reader = Reader(problems, content)
        careful = reader is not None and reader.must_walk(suspects)
        for item in batch:
            if careful and reader:
                reader.walk(item, suspects)
            if item.kind == "tool" and not _TOOL_NAME.fullmatch(item.name):
                _misnamed(item, problems)


def _misnamed(item: Item, problems: Problems) -> None:
    named = isinstance(item.value, dict) and "name" in item.value
    hit = Hit("tool-name", "a name outside [A-Za-z0-9_.-]{1,128}", 0, len(item.name))
    problems.add(hit, item, ("name",) if named else (), text=item.name)

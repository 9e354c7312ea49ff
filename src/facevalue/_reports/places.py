"""Where a finding stands in a file that a person can open."""

from os.path import commonprefix
from typing import NamedTuple

from facevalue._policy.review import Review
from facevalue._rules.findings import ItemFinding
from facevalue._rules.rules import DRIFT


class Place(NamedTuple):
    """`file` is a path to open, and is not escaped. Lines and columns count from 1, in code points."""

    file: str
    line: int
    column: int | None = None


def place_in_file(review: Review, finding: ItemFinding) -> Place | None:
    """The place in an instruction file, a saved listing or a config. A typed URL or command has none."""
    snapshot, item = review.snapshot, finding.item
    if item.kind != "file" or not item.pinnable:
        return Place(snapshot.file, review.line_of(finding)) if snapshot.file else None
    file = snapshot.paths.get(item.name, item.name)
    text = item.value.get("text") if isinstance(item.value, dict) else None
    if finding.path != ("text",) or not isinstance(text, str):
        return Place(file, 1)
    offset = finding.start
    if finding.rule in DRIFT and review.approval:
        # A change is placed where the text first departs from the one that was approved.
        approved = [form.get("text") for form in review.approval.forms[item.key] if isinstance(form, dict)]
        olds = (old for old in approved if isinstance(old, str))
        offset = max((len(commonprefix([old, text])) for old in olds), default=0)  # noqa: RUF071
    return Place(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))

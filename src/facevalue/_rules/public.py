"""Findings as callers of the library get them."""

from collections.abc import Callable
from dataclasses import dataclass

from facevalue._base import limits
from facevalue._base.reveal import brief, counted
from facevalue._rules.findings import Findings, ItemFinding, pointer


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    """One thing that a person would not see, and where it is.

    `pointer`, `item` and `decoded` are exact, so they are a server's raw text: `reveal` them before you
    show them. `message`, `str()` and `repr()` are escaped already.
    """

    rule: str
    severity: str
    message: str
    pointer: str = ""
    in_key: bool = False
    start: int = 0
    end: int = 0
    decoded: str | None = None
    # The name that the user gave the server, the item's own name, and what became of the item.
    server: str | None = None
    item: str | None = None
    action: str | None = None

    def __str__(self) -> str:
        line = f"{self.severity}[{self.rule}]: {self.message}"
        if self.pointer and self.in_key:
            line += f", in the key {brief(self.pointer, 200)}"
        elif self.pointer:
            line += f", at {brief(self.pointer, 200)}"
        if self.decoded is not None:
            line += f'; decoded: "{brief(self.decoded, 300)}"'
        return line

    def __repr__(self) -> str:
        return f"<Finding {self}>"


def as_finding(
    finding: ItemFinding, more: int = 0, *, server: str | None = None, action: str | None = None
) -> Finding:
    """The public form. `more` is how many findings after this one are not listed."""
    message = finding.message
    if more:
        message = f"{message} (and {counted(more, 'more finding')}, not listed)"
    return Finding(
        rule=finding.rule,
        severity=finding.severity,
        message=message,
        pointer=pointer(finding.item.locate(finding.path)),
        in_key=finding.in_key,
        start=finding.start,
        end=finding.end,
        decoded=finding.decoded,
        server=server,
        item=finding.item.name if finding.item.kind else None,
        action=action,
    )


def as_findings(
    findings: Findings,
    server: str | None = None,
    action_on: Callable[[ItemFinding], str | None] = lambda _: None,
) -> tuple[Finding, ...]:
    """In the order found. If some are left out, they are the least severe, and the last one says so."""
    # Each pointer is written out in full, so only as many findings are listed as their pointers allow.
    chosen: set[ItemFinding] = set()
    room = limits.POINTER_CHARACTERS
    for finding in findings.worst_first():
        if room <= 0:
            break
        chosen.add(finding)
        room -= sum(len(part) for part in finding.path if isinstance(part, str))

    listed = [finding for finding in findings.kept if finding in chosen]
    public = []
    for finding in listed:
        more = findings.total - len(listed) if finding is listed[-1] else 0
        public.append(as_finding(finding, more, server=server, action=action_on(finding)))
    return tuple(public)

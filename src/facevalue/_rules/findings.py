"""Findings: the public form, the inner form, and a collection that stays small."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from facevalue._base import limits
from facevalue._base.reveal import brief, counted
from facevalue._protocol.kinds import Item, Path
from facevalue._rules.rules import ERROR, RULES, SEVERITIES

_RECORD_TEXT = 500


@dataclass(frozen=True, slots=True, repr=False)
class Finding:
    """One thing that a person would not see, and where it is.

    `pointer` and `decoded` are exact, so they are a server's raw text: `reveal` them before you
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

    def __str__(self) -> str:
        place = (
            f", {'in the key' if self.in_key else 'at'} {brief(self.pointer, 200)}" if self.pointer else ""
        )
        decoded = "" if self.decoded is None else f'; decoded: "{brief(self.decoded, 300)}"'
        return f"{self.severity}[{self.rule}]: {self.message}{place}{decoded}"

    def __repr__(self) -> str:
        return f"<Finding {self}>"


class Hit(NamedTuple):
    """What a rule says of one string. `message` holds no raw server text."""

    rule: str
    message: str
    start: int = 0
    end: int = 0
    decoded: str | None = None


class Problem(NamedTuple):
    """A hit in an item. The path is kept in parts, so a huge key is never copied."""

    hit: Hit
    item: Item
    path: Path = ()
    in_key: bool = False
    text: str = ""

    @property
    def severity(self) -> str:
        return RULES[self.hit.rule].severity

    @property
    def message(self) -> str:
        return f"{self.item.label} has {self.hit.message}" if self.item.kind else self.hit.message


def pointer(path: Iterable[str | int]) -> str:
    """RFC 6901."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def short_pointer(path: Path, limit: int = 300) -> tuple[str, bool]:
    """At most `limit` characters of the pointer, and whether that is less than all of it."""
    whole = pointer(str(part)[: limit + 1] for part in path)
    return whole[:limit], len(whole) > limit


class Problems:
    """Keeps the first of each severity and counts the rest. Which items fail is always exact."""

    def __init__(self) -> None:
        self.counts = dict.fromkeys(SEVERITIES, 0)
        # Whether an item was left after its first error, so that the counts are a floor.
        self.is_undercount = False
        self._kept: list[Problem] = []
        self._first_error: dict[int, Problem] = {}
        self._unreadable: str | None = None
        self._ambiguous: set[int] = set()
        self.by_rule: Counter[str] = Counter()

    def add(self, hit: Hit, item: Item, path: Path = (), in_key: bool = False, text: str = "") -> None:
        severity = RULES[hit.rule].severity
        self.counts[severity] += 1
        self.by_rule[hit.rule] += 1
        if self.counts[severity] <= limits.FINDINGS:
            self._kept.append(Problem(hit, item, path, in_key, text))
        if severity == ERROR:
            if id(item) not in self._first_error:
                self._first_error[id(item)] = Problem(hit, item, path, in_key, text)
            if hit.rule == "unreadable":
                self._unreadable = hit.message
            if hit.rule == "ambiguous-json":
                self._ambiguous.add(id(item))

    def room_for(self, severity: str) -> int:
        return max(0, limits.FINDINGS - self.counts[severity])

    def count_only(self, rule: str, number: int) -> None:
        """For findings that fail nothing and would not be kept."""
        self.counts[RULES[rule].severity] += number
        self.by_rule[rule] += number

    def first_error(self, item: Item) -> Problem | None:
        return self._first_error.get(id(item))

    @property
    def first_errors(self) -> list[Problem]:
        """One for each item that failed."""
        return list(self._first_error.values())

    def is_ambiguous(self, item: Item) -> bool:
        return id(item) in self._ambiguous

    def drop_unreadable(self) -> str | None:
        """For a scan, where what cannot be read is not checked rather than at fault. What was it?"""
        self._kept = [problem for problem in self._kept if problem.hit.rule != "unreadable"]
        self.counts[ERROR] -= self.by_rule.pop("unreadable", 0)
        return self._unreadable

    @property
    def failed(self) -> bool:
        return bool(self.counts[ERROR])

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def worst_first(self) -> list[Problem]:
        return sorted(self._kept, key=lambda problem: SEVERITIES.index(problem.severity))[: limits.FINDINGS]

    def findings(self) -> tuple[Finding, ...]:
        """In the order found. If some are left out, the least severe go first and the last one says so."""
        chosen: set[int] = set()
        room = limits.POINTER_CHARACTERS
        for problem in self.worst_first():
            if room > 0:
                chosen.add(id(problem))
                room -= sum(len(part) for part in problem.path if isinstance(part, str))
        kept = [problem for problem in self._kept if id(problem) in chosen]
        rest = self.total - len(kept)
        return tuple(as_finding(problem, rest if problem is kept[-1] else 0) for problem in kept)


def as_record(problem: Problem) -> dict[str, object]:
    """A finding in the JSON report and the proxy's log. Its keys are for ever."""
    hit, item = problem.hit, problem.item
    where, cut = short_pointer(problem.path, _RECORD_TEXT)
    return {
        "rule": hit.rule,
        "severity": problem.severity,
        "message": problem.message,
        "kind": item.kind or None,
        "item": item.name[:_RECORD_TEXT] if item.kind else None,
        "pointer": where,
        "in_key": problem.in_key,
        "start": hit.start,
        "end": hit.end,
        "decoded": hit.decoded and hit.decoded[: 4 * _RECORD_TEXT],
        "cut": cut or len(item.name) > _RECORD_TEXT or len(hit.decoded or "") > 4 * _RECORD_TEXT,
    }


def as_finding(problem: Problem, more: int = 0) -> Finding:
    hit, item = problem.hit, problem.item
    message = problem.message + (f" (and {counted(more, 'more finding')}, not listed)" if more else "")
    where = pointer(item.locate(problem.path))
    return Finding(
        hit.rule, problem.severity, message, where, problem.in_key, hit.start, hit.end, hit.decoded
    )

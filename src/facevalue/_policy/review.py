"""The review of one server: what it listed, how that differs from the lock, and what may be approved.

Invariants:

- A review never changes once it is made, and does no I/O. Reports only draw it.
- Only an item that is shown can be approved, and the lock gets exactly the form that was shown.
- Nothing of a server can be approved unless all that would be pinned was read and can be shown. Resources
  are the exception: they can be countless, so those that are not shown wait by themselves.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property
from typing import Any

from facevalue._base import limits
from facevalue._base.characters import MASK_SIGN, as_tags
from facevalue._base.reveal import Escaped, brief, counted, reveal, to_json
from facevalue._policy.approval import MOST_RESOURCES, Approval, Difference, differences
from facevalue._policy.snapshot import Snapshot, rivals_of
from facevalue._policy.updates import Reason, riskier_hints, why_withheld
from facevalue._policy.verdict import Verdict, judge
from facevalue._protocol.contents import is_dynamic, manifest_of
from facevalue._protocol.kinds import (
    DATA_KINDS,
    KINDS,
    LISTING_OF,
    TOO_MANY,
    Item,
    Key,
    is_advertised,
)
from facevalue._rules.findings import ItemFinding, TextFinding
from facevalue._rules.rules import DRIFT

_MASKS_IN_JSON = (MASK_SIGN, to_json(as_tags(MASK_SIGN)).strip('"'))

# Nobody can read more than this, and a server must not be able to make us print gigabytes.
_MOST_VALUES = 50_000
_MOST_VALUES_IN_ALL = 500_000
# What an item's heading and findings add to its own characters.
_FRAME = 200

_NUMERAL = re.compile(r"v?[0-9.+-]*")
_FIXED_WORDS = {"cacheScope": ("public", "private"), "resultType": ("complete",)}
_STAMP = "io.modelcontextprotocol/serverInfo"


@dataclass(frozen=True, eq=False, repr=False)
class ReviewItem:
    """One item, and how it stands with the lock."""

    item: Item
    state: str  # "approved", "unapproved", "changed", "removed" or "rejected".
    # Whether a lock was given and pins this kind of item. If not, `state` tells a reader nothing.
    tracked: bool = False
    changes: tuple[Difference, ...] = ()
    # The removed item that this one is, under a new name. `changes` are then against that.
    successor_of: Item | None = None
    # The hints of a changed tool that promised less risk in an approved form.
    riskier: tuple[str, ...] = ()
    # Whether it is a changed tool that declares itself destructive, as no approved version did.
    is_now_destructive: bool = False
    # For an approved item that has changed, why `--as-approved` no longer gives it to a host.
    withheld: Reason | None = None
    findings: tuple[ItemFinding, ...] = ()
    # Whether it has an error of its own, apart from any difference from the lock.
    conceals: bool = False
    obstacle: Escaped | None = None  # Why it cannot be approved.
    shown: bool = False
    too_large: bool = False
    # A resource in a list that is too long to show. The whole list waits as one thing.
    held_back: bool = False

    @property
    def kind(self) -> str:
        return self.item.kind

    @property
    def name(self) -> str:
        return self.item.name

    @property
    def key(self) -> Key:
        return self.item.key

    @property
    def value(self) -> Any:
        return self.item.value

    @property
    def own_findings(self) -> list[ItemFinding]:
        """Its findings, less those that only repeat `state` and `changes`."""
        return [finding for finding in self.findings if finding.rule not in (*DRIFT, "removed")]

    @property
    def needs_approval(self) -> bool:
        """An item of a kind that is not pinned needs approval only so that its errors are accepted."""
        has_answer = self.state in ("approved", "rejected")
        return not has_answer and not self.held_back and (self.tracked or self.conceals)

    @property
    def can_be_rejected(self) -> bool:
        return self.needs_approval and self.item.pinnable and self.state != "removed" and self.kind != "file"


class _DisplayBudget:
    """What one review can still show."""

    def __init__(self) -> None:
        self._values: float = _MOST_VALUES_IN_ALL
        self._suspect_text = limits.SUSPECT_TEXT_SHOWN

    def take(self, value: object, *, suspect: bool) -> bool:
        """Spend the budget on a value, if it fits. Text with errors has a lower limit, as marks are long."""
        values, characters = _size(value)
        suspect_text = characters + _FRAME if suspect else 0
        if values > min(self._values, _MOST_VALUES) or suspect_text > self._suspect_text:
            return False
        self._values -= values
        self._suspect_text -= suspect_text
        return True


class Review:
    """One snapshot, judged against one approval. With no approval there is no lock to differ from.

    `to_read` is false for a scan, which shows no items and so has none too large to show.
    `all_resources` shows a list of resources however long it is.
    `is_served` is false if no server lists the snapshot, so that nothing in it is withheld from a host.
    `rivals` maps a tool's name to another server that offers it.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        approval: Approval | None,
        *,
        to_read: bool = True,
        all_resources: bool = False,
        is_served: bool = True,
        rivals: Mapping[str, str] | None = None,
    ) -> None:
        self.is_rejected = approval is not None and approval.rejects() and "file" not in snapshot.kinds
        if self.is_rejected:
            # Nothing of it reaches a host, so it does not matter how much of it could be read.
            snapshot = replace(snapshot, reason=None, unread={}, obstacles={})
        self.snapshot, self.approval, self.name = snapshot, approval, snapshot.name
        self._to_read, self._is_served = to_read, is_served
        self._pins = (approval or Approval()).pins
        self._kinds = snapshot.kinds
        self._kinds.update(item.kind for item in snapshot.items if item.kind != "server")
        self.rejected = [item for item in snapshot.items if approval and approval.rejects(item.key)]
        left_out = set(self.rejected)
        self._judged = [item for item in snapshot.items if item not in left_out]
        self.verdict = judge(list(self._with_files(self._judged)), approval, relisted=snapshot.relisted)
        self.findings = self.verdict.findings
        unreadable = self.findings.drop_unreadable()
        past_a_limit = Escaped(f"it has {unreadable}") if unreadable else None
        self._failure = snapshot.reason or past_a_limit or self._unread({*KINDS} - DATA_KINDS)
        unapproved = sum(item.can_be_data for item in {*self._judged} - {*self.verdict.covered})
        self._too_many_resources = bool(approval and not all_resources and unapproved > MOST_RESOURCES)
        self._removed = list(self._no_longer_listed())
        for item in self._removed:
            self.findings.add(TextFinding("removed", "an approval, but is no longer listed"), item)
        if rivals:
            self._note_collisions(rivals)

    @cached_property
    def reason(self) -> Escaped | None:
        """Why some of the server was not checked, or not shown."""
        too_large = _too_large(self.unshown) if self._to_read and self.unshown else None
        return self._failure or too_large or self._unread(KINDS) or _unread_files(self.snapshot, self.verdict)

    @property
    def status(self) -> str:
        """One of "checked", "not-checked" and "skipped"."""
        return "skipped" if self.snapshot.skipped else "not-checked" if self.reason else "checked"

    @cached_property
    def obstacle(self) -> Escaped | None:
        """Why nothing of this server can be approved."""
        if self._failure or self.snapshot.skipped:
            return self._failure or Escaped("it was skipped")
        # A skill's files are pinned too, by its digests.
        unshown = (each for each in self.items if each.too_large and not each.item.can_be_data)
        if hidden := sum(each.item.pinnable or each.item.is_skill_file for each in unshown):
            return _too_large(hidden)
        forms = Counter(each.key for each in self.items if each.needs_approval and not each.obstacle)
        if max(forms.values(), default=0) > limits.FORMS:
            return f"more than {limits.FORMS} of its items have one name"
        return None

    @cached_property
    def items(self) -> tuple[ReviewItem, ...]:
        """Every item, by kind and then as listed. Those that are no longer listed come last."""
        findings: dict[Item, list[ItemFinding]] = defaultdict(list)
        for finding in (*self.findings.worst_first(), *self.verdict.accepted.worst_first()):
            findings[finding.item].append(finding)
        covered = set(self.verdict.covered)
        present = {item.key for item in self.verdict.covered}
        budget = _DisplayBudget()
        made: dict[Item, ReviewItem] = {}
        # Resources and what is never pinned come last, so that they cannot crowd the other items out.
        for item in sorted(self.verdict.items, key=lambda item: not item.pinnable or item.can_be_data):
            found = tuple(findings.get(item, ()))
            made[item] = (
                ReviewItem(item, "approved", self.is_pinned(item), findings=found)
                if item in covered
                else self._unapproved(item, found, present, budget)
            )
        ordered = sorted(self._judged, key=lambda item: (not item.pinnable, KINDS.index(item.kind)))
        listed = [made[item] for item in self._with_files(ordered)]
        listed += [ReviewItem(item, "rejected", tracked=True) for item in self.rejected if item.pinnable]
        return tuple(self._with_removed(listed, findings))

    @cached_property
    def shown(self) -> tuple[ReviewItem, ...]:
        """The items that a report must draw, in the order to read them."""
        return tuple(in_reading_order(each for each in self.items if each.shown))

    @cached_property
    def pending(self) -> tuple[ReviewItem, ...]:
        """The items that a yes would record."""
        wanted = (each for each in self.shown if each.needs_approval and each.item.pinnable)
        return () if self.obstacle else tuple(each for each in wanted if not each.obstacle)

    @property
    def unchanged(self) -> int:
        """How many items are exactly as they were approved."""
        return len(self.verdict.covered)

    @property
    def unshown(self) -> int:
        """How many items are too large to show."""
        return sum(each.too_large for each in self.items)

    @property
    def unpinned(self) -> int:
        """How many resources were checked, and are left out because the lock does not pin them."""
        return sum(
            each.item.can_be_data and not (each.shown or each.too_large or each.tracked)
            for each in self.items
            if each.state == "unapproved"
        )

    @property
    def held_back(self) -> int:
        """How many resources are in a list too long to show. It waits until a person says that it is data."""
        return sum(each.held_back for each in self.items)

    @property
    def can_be_rejected(self) -> bool:
        """Whether a person may reject it whole. A server can be, and files cannot."""
        kinds = self._kinds | {kind for kind, _ in (self.approval.forms if self.approval else ())}
        return self.approval is not None and not self.is_rejected and "file" not in kinds

    @property
    def may_be_data(self) -> bool:
        """Whether letting the server's resources through as data would settle any of them."""
        waiting = (each for each in self.items if each.state in ("unapproved", "changed") and each.tracked)
        return not self.obstacle and any(each.item.can_be_data and not each.conceals for each in waiting)

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many items there are of each kind that was listed."""
        counts = Counter(item.kind for item in self.snapshot.items)
        return {kind: counts[kind] for kind in KINDS if kind in self._kinds and kind != "server"}

    @property
    def unlisted(self) -> list[str]:
        """The kinds that the server advertises, or the lock approves, and that there is no list of."""
        expected = {kind for kind, _ in self.approval.forms} if self.approval else set()
        for result in self.snapshot.results:
            if "capabilities" in result:
                # Templates have no capability of their own, and most servers with resources have none.
                expected |= {
                    kind
                    for kind, listing in LISTING_OF.items()
                    if kind != "template" and is_advertised(listing, result)
                }
        return [kind for kind in LISTING_OF if kind in expected - self._kinds]

    def line_of(self, finding: ItemFinding) -> int:
        """The line of a finding in the snapshot's file."""
        return self.snapshot.line_in(finding.item, finding.path)

    def is_pinned(self, item: Item) -> bool:
        """Whether a lock holds a server to this item."""
        return item.pinnable and self._pins(item.kind)

    def _unread(self, kinds: Collection[str]) -> Escaped | None:
        """What is known of the first unfinished list of these kinds."""
        for kind, why in self.snapshot.unread.items():
            if kind in kinds:
                return f"its list of {reveal(kind)}s was not read to the end: {why}"
        return None

    def _with_files(self, items: Sequence[Item]) -> Iterable[Item]:
        """Each item, and after a skill its files. An approved skill's digests vouch for its files."""
        if not self.snapshot.files:
            return items
        return [part for item in items for part in (item, *self._files_of(item))]

    def _files_of(self, item: Item) -> Sequence[Item]:
        files = self.snapshot.files.get(item.key, ())
        return () if files and self.approval and self.approval.covers(item) else files

    def _no_longer_listed(self) -> Iterator[Item]:
        if self.approval is None or not self.snapshot.whole or self._failure or self.is_rejected:
            return
        listed = {item.key for item in self.snapshot.items}
        whole = self._kinds - {*self.snapshot.unread, *(DATA_KINDS if self._too_many_resources else ())}
        for (kind, name), forms in self.approval.forms.items():
            if kind in whole and self._pins(kind) and (kind, name) not in listed:
                yield Item(kind, self.snapshot.mask(name), self.snapshot.mask(forms[0]))

    def _note_collisions(self, rivals: Mapping[str, str]) -> None:
        tools = {item.name: item for item in self._judged if item.kind == "tool"}
        for name, rival in rivals.items():
            found = TextFinding("name-collision", f'the name of a tool of "{brief(rival, 60)}"')
            if name in tools:
                self.findings.add(found, tools[name], ("name",))

    def _has_own_error(self, item: Item) -> bool:
        error = self.findings.first_error(item)
        return error is not None and error.rule not in DRIFT

    def _unapproved(
        self, item: Item, found: tuple[ItemFinding, ...], present: set[Key], budget: _DisplayBudget
    ) -> ReviewItem:
        approval = self.approval
        conceals = any(map(self._has_own_error, (item, *self._files_of(item))))
        tracked = approval is not None and self.is_pinned(item)
        is_in_a_crowd = item.can_be_data and self._too_many_resources and not conceals
        wanted = not is_in_a_crowd and (tracked or conceals or bool(found) or self._is_worth_showing(item))
        shown = wanted and budget.take(item.value, suspect=conceals)
        changed = approval is not None and tracked and approval.is_edit(item, present)
        too_large = wanted and not shown
        is_lost = changed and self._is_served and item.kind != "file"
        forms = approval.forms[item.key] if approval and changed and item.kind == "tool" else ()
        return ReviewItem(
            item,
            "changed" if changed else "unapproved",
            tracked,
            changes=self._masked(approval.changes(item)) if approval and changed and shown else (),
            riskier=tuple(dict.fromkeys(hint for old in forms for hint in riskier_hints(old, item.value))),
            is_now_destructive=_is_now_destructive(item, forms),
            withheld=why_withheld(self.findings.first_error(item), approval)
            if approval and is_lost
            else None,
            findings=found,
            conceals=conceals,
            obstacle="it is too large to show" if too_large else self._obstacle_to(item, conceals),
            shown=shown,
            too_large=too_large,
            held_back=is_in_a_crowd and tracked,
        )

    def _masked(self, changes: Iterable[Difference]) -> tuple[Difference, ...]:
        mask = self.snapshot.mask
        return tuple(Difference(tuple(map(mask, path)), mask(old), new) for path, old, new in changes)

    def _is_worth_showing(self, item: Item) -> bool:
        """For an item that is not held to a lock and has no finding. A first review shows it."""
        if item.kind == "file":
            return True
        is_first = self.approval is None or not self.approval.forms
        return is_first and (item.pinnable or not _is_bookkeeping(item.value))

    def _obstacle_to(self, item: Item, conceals: bool) -> Escaped | None:
        if self.findings.is_ambiguous(item):
            return Escaped("it has a key twice")
        if not item.pinnable:
            # An error in a skill's file is accepted with the skill.
            is_stuck = conceals and not item.is_skill_file
            return Escaped("it has an error in a field that is never pinned") if is_stuck else None
        if self.snapshot.masked and any(mask in to_json(item.value) for mask in _MASKS_IN_JSON):
            return Escaped("it repeats a secret from the server's own settings")
        if item.kind == "skill" and is_dynamic(item.value):
            return Escaped('its files are "dynamic", so there is no content to pin')
        if _lacks_files(self.snapshot, item):
            return Escaped("the text of its files is not here to read, so approve it from the live server")
        return self.snapshot.obstacles.get(item.key)

    def _with_removed(
        self, listed: list[ReviewItem], findings: Mapping[Item, list[ItemFinding]]
    ) -> list[ReviewItem]:
        """Add the removed items. The successor of one that was renamed gets the changes between the two."""
        new = {
            each.item: at
            for at, each in enumerate(listed if self._removed else ())
            if each.tracked and each.shown and each.state == "unapproved" and not each.obstacle
        }
        for gone, come in renames(self._removed, list(new)):
            changes = tuple(differences(gone.value, come.value))
            listed[new[come]] = replace(listed[new[come]], successor_of=gone, changes=changes)
        return listed + [
            ReviewItem(gone, "removed", True, findings=tuple(findings.get(gone, ())), shown=True)
            for gone in self._removed
        ]


def _too_large(number: int) -> Escaped:
    return f"{counted(number, 'item')} not shown, as too large for a person to read"


def reviews_of(
    snapshots: Sequence[Snapshot],
    servers: Mapping[str, Approval] | None,
    *,
    to_read: bool = True,
    all_resources: bool = False,
) -> list[Review]:
    """Review servers that are used together. With a lock, one that is not in it has approved nothing."""
    return [
        Review(
            snapshot,
            None if servers is None else servers.get(snapshot.name, Approval()),
            to_read=to_read,
            all_resources=all_resources,
            rivals=rivals,
        )
        for snapshot, rivals in zip(snapshots, rivals_of(snapshots), strict=True)
    ]


def exit_code(reviews: Sequence[Review]) -> int:
    """1 if there is an error, 3 if anything was not checked or nothing was, and otherwise 0."""
    if any(review.findings.failed for review in reviews):
        return 1
    statuses = {review.status for review in reviews}
    return 0 if "checked" in statuses and "not-checked" not in statuses else 3


# Files whose text a review does not have


def _lacks_files(snapshot: Snapshot, item: Item) -> bool:
    """Whether this is a skill of which we have only the digests, as in a list that a proxy kept."""
    was_read = item.key in snapshot.files or item.key in snapshot.obstacles
    return item.kind == "skill" and not was_read and bool(manifest_of(item.value))


def _unread_files(snapshot: Snapshot, verdict: Verdict) -> Escaped | None:
    """The first reason why some file was not checked. A failed read counts even if its skill is approved."""
    for key, why in snapshot.obstacles.items():
        return f"{Item(*key, None).label}: {why}"
    covered = set(verdict.covered)
    items = [item for item in verdict.items if item.kind in ("skill", "file") and item not in covered]
    if skills := sum(_lacks_files(snapshot, item) for item in items):
        return f"the files of {counted(skills, 'skill')} were not read, since only a live server has them"
    files = [item for item in items if item.kind == "file" and isinstance(item.value, dict)]
    if unreviewed := [file for file in files if "notReviewed" in file.value]:
        name, why = brief(unreviewed[0].name, 80), brief(str(unreviewed[0].value["notReviewed"]), 200)
        how_many = counted(len(unreviewed), "file")
        return f'{how_many} not reviewed ("{name}": {why}), which `approve` pins unread'
    return None


# What a review can show, and what it may leave out


def _size(value: object) -> tuple[float, int]:
    """How many values and characters it has. Too deep to check counts as too many."""
    values = characters = 0
    if value is TOO_MANY:
        return math.inf, 0
    level = [value]
    for _ in range(limits.DEPTH):
        values += len(level)
        if not level or values > _MOST_VALUES:
            return values, characters
        below: list[object] = []
        for part in level:
            if isinstance(part, str):
                characters += len(part)
            elif isinstance(part, dict):
                characters += sum(map(len, part))
                below += part.values()
            elif isinstance(part, list):
                below += part
        level = below
    return math.inf, characters


def _is_bookkeeping(rest: object) -> bool:
    """Whether the rest of a result is only paging, cache hints and a version, none of which holds words."""
    return isinstance(rest, dict) and all(_is_wordless(key, value) for key, value in rest.items())


def _is_wordless(key: str, value: Any) -> bool:
    if key == "_meta" and isinstance(value, dict):
        return all(
            name == _STAMP
            and isinstance(stamp, dict)
            and set(stamp) <= {"version"}
            and _is_numeral(stamp.get("version"))
            for name, stamp in value.items()
        )
    if key in _FIXED_WORDS:
        return value is None or value in _FIXED_WORDS[key]
    return key in ("nextCursor", "ttlMs") and _is_numeral(value)


def _is_numeral(value: object) -> bool:
    return bool(_NUMERAL.fullmatch(value)) if isinstance(value, str) else not isinstance(value, dict | list)


# The order in which a person should read a review, and which new items are only renamed.
# Both follow from what a server declares and from the lock. Neither judges what a text says.

_PROSE = ("description", "title", "instructions", "text")
_SCRIPT = re.compile(r"\.(?:sh|bash|zsh|fish|py|[cm]?[jt]s|rb|pl|php|lua|ps1|bat|cmd)$", re.IGNORECASE)


class Concern(IntEnum):
    """The weightiest thing that a person must decide about an item. The first is read first."""

    ERROR = auto()
    WITHHELD = auto()
    DESTRUCTIVE = auto()
    RISKIER = auto()
    NEW = auto()
    PROSE = auto()
    SCHEMA = auto()
    REMOVED = auto()
    NEVER_PINNED = auto()


def concern_of(each: ReviewItem) -> Concern:
    """For an item that is not approved as it is."""
    if each.conceals:
        return Concern.ERROR
    if each.state == "removed":
        return Concern.REMOVED
    if not each.item.pinnable:
        return Concern.NEVER_PINNED
    if each.state != "changed":
        return Concern.DESTRUCTIVE if is_destructive(each.item) else Concern.NEW
    if each.withheld:
        return Concern.WITHHELD
    if each.riskier:
        return Concern.RISKIER
    if is_reworded(each):
        return Concern.PROSE
    return Concern.SCHEMA


def is_reworded(each: ReviewItem) -> bool:
    """Whether a changed item has new prose, and not only a new schema."""
    return any(has_prose(change.path[-1:], change.new) for change in each.changes)


def in_reading_order(items: Iterable[ReviewItem]) -> list[ReviewItem]:
    """By concern, and otherwise as listed. The files of a server's skill stay behind that skill."""
    groups: list[list[ReviewItem]] = []
    for each in items:
        if groups and each.kind == "file" and not each.item.pinnable:
            groups[-1].append(each)
        else:
            groups.append([each])
    groups.sort(key=lambda group: (concern_of(group[0]), _place_in_skill(group[0])))
    return [each for first, *files in groups for each in (first, *sorted(files, key=_place_in_skill))]


def _place_in_skill(each: ReviewItem) -> int:
    if each.kind != "file":
        return 0
    return 0 if describes_a_skill(each.item) else 1 if is_script(each.item) else 2


def is_destructive(item: Item) -> bool:
    """Whether a tool says that it is. One that says nothing is not counted, as most would be."""
    hints = item.value.get("annotations") if item.kind == "tool" and isinstance(item.value, dict) else None
    return isinstance(hints, dict) and hints.get("destructiveHint") is True


def _is_now_destructive(tool: Item, approved: Sequence[Any]) -> bool:
    if not approved or not is_destructive(tool):
        return False
    return not any(is_destructive(Item(*tool.key, version)) for version in approved)


def describes_a_skill(item: Item) -> bool:
    """Whether it is the file from which a host takes a skill's name and description."""
    return item.kind == "file" and item.name.rpartition("/")[2].lower() == "skill.md"


def is_script(item: Item) -> bool:
    """Whether a file is a program, by its name or its first line."""
    return item.kind == "file" and bool(_SCRIPT.search(item.name) or text_of(item).startswith("#!"))


def has_prose(keys: Iterable[object], value: object) -> bool:
    """Whether `value`, which stands under one of `keys`, is prose or holds some."""
    if isinstance(value, dict):
        return any(has_prose([key], member) for key, member in value.items())
    if isinstance(value, list):
        return any(has_prose([], member) for member in value)
    return any(key in _PROSE for key in keys)


def text_of(item: Item) -> str:
    """A file's text or another item's description. Empty if it has none."""
    key = "text" if item.kind == "file" else "description"
    text = item.value.get(key) if isinstance(item.value, dict) else None
    return text if isinstance(text, str) else ""


def renames(removed: Sequence[Item], new: Sequence[Item]) -> Iterator[tuple[Item, Item]]:
    """Each removed item that is plainly renamed, with its successor: they alone have that very text.

    A wrong pair would make a new tool look familiar, so likeness is not enough.
    """
    by_text: dict[tuple[str, str], tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((removed, new)):
        for item in items:
            by_text[item.kind, text_of(item)][side].append(item)
    for (_, text), (gone, come) in by_text.items():
        if text.strip() and len(gone) == len(come) == 1:
            yield gone[0], come[0]

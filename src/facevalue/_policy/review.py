"""The review of one server: what it listed, how that differs from the lock, and what may be approved.

Invariants:

- A review never changes once it is made, and does no I/O. Reports only draw it.
- Only an item that is shown can be approved, and the lock gets exactly the version that was shown.
- Nothing of a server can be approved unless all that would be pinned was read and can be shown. Resources
  are the exception: they can be countless, so those that are not shown wait by themselves.
"""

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
from facevalue._policy.display import DisplayBudget, is_wordless
from facevalue._policy.snapshot import Snapshot, rivals_of
from facevalue._policy.traits import (
    describes_a_skill,
    has_prose,
    is_destructive,
    is_now_destructive,
    is_script,
    renames,
)
from facevalue._policy.updates import Reason, riskier_hints, why_withheld
from facevalue._policy.verdict import Verdict, judge
from facevalue._protocol.contents import is_dynamic, manifest_of
from facevalue._protocol.kinds import (
    DATA_KINDS,
    KINDS,
    LISTING_OF,
    Item,
    Key,
    is_advertised,
)
from facevalue._rules.findings import ItemFinding, TextFinding
from facevalue._rules.rules import DRIFT

# How a masked secret looks in an item's JSON: as the sign itself, or as the sign in invisible tag characters.
_MASKS_IN_JSON = (MASK_SIGN, to_json(as_tags(MASK_SIGN)).strip('"'))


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
    # The hints of a changed tool that promised less risk in an approved version.
    riskier: tuple[str, ...] = ()
    # Whether it is a changed tool that declares itself destructive, as no approved version did.
    is_now_destructive: bool = False
    # For an approved item that has changed, why `--as-approved` no longer gives it to a host.
    withheld: Reason | None = None
    findings: tuple[ItemFinding, ...] = ()
    # Whether it has an error of its own, such as hidden text. A difference from the lock does not count.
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
        self.snapshot = snapshot
        self.approval = approval
        self.name = snapshot.name
        self._to_read = to_read
        self._is_served = is_served
        self._pins = (approval or Approval()).pins
        self._kinds = snapshot.kinds
        self._kinds.update(item.kind for item in snapshot.items if item.kind != "server")

        # A rejected item never reaches a host, so it is not judged.
        self.rejected = [item for item in snapshot.items if approval and approval.rejects(item.key)]
        left_out = set(self.rejected)
        self._judged = [item for item in snapshot.items if item not in left_out]
        self.verdict = judge(list(self._with_files(self._judged)), approval, relisted=snapshot.relisted)
        self.findings = self.verdict.findings
        self._failure = self._why_not_read(self.findings.drop_unreadable())

        unapproved = set(self._judged) - set(self.verdict.covered)
        new_resources = sum(item.can_be_data for item in unapproved)
        self._too_many_resources = bool(approval and not all_resources and new_resources > MOST_RESOURCES)

        self._removed = list(self._no_longer_listed())
        for item in self._removed:
            self.findings.add(TextFinding("removed", "an approval, but is no longer listed"), item)
        if rivals:
            self._note_collisions(rivals)

    @cached_property
    def reason(self) -> Escaped | None:
        """Why some of the server was not checked, or not shown."""
        if self._failure:
            return self._failure
        if self._to_read and self.unshown:
            return _too_large(self.unshown)
        return self._unread(KINDS) or _unread_files(self.snapshot, self.verdict)

    @property
    def status(self) -> str:
        """One of "checked", "not-checked" and "skipped"."""
        if self.snapshot.skipped:
            return "skipped"
        if self.reason:
            return "not-checked"
        return "checked"

    @cached_property
    def obstacle(self) -> Escaped | None:
        """Why nothing of this server can be approved."""
        if self._failure:
            return self._failure
        if self.snapshot.skipped:
            return Escaped("it was skipped")
        unshown = [each.item for each in self.items if each.too_large and not each.item.can_be_data]
        # A skill's files are pinned too, by its digests.
        pinned_unseen = sum(item.pinnable or item.is_skill_file for item in unshown)
        if pinned_unseen:
            return _too_large(pinned_unseen)
        versions = Counter(each.key for each in self.items if each.needs_approval and not each.obstacle)
        if max(versions.values(), default=0) > limits.FORMS:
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
        budget = DisplayBudget()
        made: dict[Item, ReviewItem] = {}
        # Resources and what is never pinned come last, so that they cannot crowd the other items out.
        for item in sorted(self.verdict.items, key=lambda item: not item.pinnable or item.can_be_data):
            found = tuple(findings.get(item, ()))
            if item in covered:
                made[item] = ReviewItem(item, "approved", tracked=self.is_pinned(item), findings=found)
            else:
                made[item] = self._unapproved(item, found, present, budget)
        # That order was only for spending the budget. Readers get the items by kind.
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
        if self.obstacle:
            return ()
        return tuple(
            each for each in self.shown if each.needs_approval and each.item.pinnable and not each.obstacle
        )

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
        resources = [each for each in self.items if each.item.can_be_data and each.state == "unapproved"]
        left_out = [each for each in resources if not each.shown and not each.too_large]
        return sum(not each.tracked for each in left_out)

    @property
    def held_back(self) -> int:
        """How many resources are in a list too long to show. It waits until a person says that it is data."""
        return sum(each.held_back for each in self.items)

    @property
    def can_be_rejected(self) -> bool:
        """Whether a person may reject it whole. A server can be, and files cannot."""
        if self.approval is None or self.is_rejected:
            return False
        return "file" not in self._kinds | self._approved_kinds

    @property
    def _approved_kinds(self) -> set[str]:
        if self.approval is None:
            return set()
        return {kind for kind, _ in self.approval.forms}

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
        expected = self._approved_kinds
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

    def _why_not_read(self, unreadable: Escaped | None) -> Escaped | None:
        """Why not all that would be pinned was read. An unfinished list of resources is no such reason."""
        if self.snapshot.reason:
            return self.snapshot.reason
        if unreadable:
            return f"it has {unreadable}"
        return self._unread(set(KINDS) - DATA_KINDS)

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
        if files and self.approval and self.approval.covers(item):
            return ()
        return files

    def _no_longer_listed(self) -> Iterator[Item]:
        if self.approval is None or not self.snapshot.whole or self._failure or self.is_rejected:
            return
        listed = {item.key for item in self.snapshot.items}
        # Only a list that was read and shown to its end can show that an item is gone.
        whole = self._kinds - set(self.snapshot.unread)
        if self._too_many_resources:
            whole -= DATA_KINDS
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
        self, item: Item, found: tuple[ItemFinding, ...], present: set[Key], budget: DisplayBudget
    ) -> ReviewItem:
        """An item that the approval does not cover. `present` has the keys of those that it does."""
        conceals = any(map(self._has_own_error, (item, *self._files_of(item))))
        tracked = self.approval is not None and self.is_pinned(item)
        # Of a very long list of resources, only those with errors are shown one by one.
        is_in_a_long_list = item.can_be_data and self._too_many_resources and not conceals
        if is_in_a_long_list:
            should_show = False
        else:
            should_show = tracked or conceals or bool(found) or self._is_worth_showing(item)
        shown = should_show and budget.take(item.value, suspect=conceals)
        too_large = should_show and not shown
        obstacle: Escaped | None
        if too_large:
            obstacle = Escaped("it is too large to show")
        else:
            obstacle = self._obstacle_to(item, conceals)
        entry = ReviewItem(
            item,
            "unapproved",
            tracked=tracked,
            findings=found,
            conceals=conceals,
            obstacle=obstacle,
            shown=shown,
            too_large=too_large,
            held_back=is_in_a_long_list and tracked,
        )
        if self.approval is not None and tracked and self.approval.is_edit(item, present):
            return self._as_changed(entry, self.approval)
        return entry

    def _as_changed(self, entry: ReviewItem, approval: Approval) -> ReviewItem:
        """Add how an item differs from its approved versions."""
        item = entry.item
        entry = replace(entry, state="changed")
        if entry.shown:
            entry = replace(entry, changes=self._masked(approval.changes(item)))
        if item.kind == "tool":
            approved = approval.forms[item.key]
            riskier = dict.fromkeys(hint for old in approved for hint in riskier_hints(old, item.value))
            entry = replace(
                entry, riskier=tuple(riskier), is_now_destructive=is_now_destructive(item, approved)
            )
        if self._is_served and item.kind != "file":
            entry = replace(entry, withheld=why_withheld(self.findings.first_error(item), approval))
        return entry

    def _masked(self, changes: Iterable[Difference]) -> tuple[Difference, ...]:
        mask = self.snapshot.mask
        return tuple(Difference(tuple(map(mask, path)), mask(old), new) for path, old, new in changes)

    def _is_worth_showing(self, item: Item) -> bool:
        """For an item that is not held to a lock and has no finding. A first review shows it."""
        if item.kind == "file":
            return True
        is_first = self.approval is None or not self.approval.forms
        return is_first and (item.pinnable or not is_wordless(item.value))

    def _obstacle_to(self, item: Item, conceals: bool) -> Escaped | None:
        if self.findings.is_ambiguous(item):
            return Escaped("it has a key twice")
        if not item.pinnable:
            # An error in a skill's file is accepted with the skill.
            if conceals and not item.is_skill_file:
                return Escaped("it has an error in a field that is never pinned")
            return None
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
        if not self._removed:
            return listed
        place_of_new = {
            each.item: place
            for place, each in enumerate(listed)
            if each.tracked and each.shown and each.state == "unapproved" and not each.obstacle
        }
        for gone, successor in renames(self._removed, list(place_of_new)):
            place = place_of_new[successor]
            changes = tuple(differences(gone.value, successor.value))
            listed[place] = replace(listed[place], successor_of=gone, changes=changes)
        for gone in self._removed:
            found = tuple(findings.get(gone, ()))
            listed.append(ReviewItem(gone, "removed", tracked=True, findings=found, shown=True))
        return listed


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
    reviews = []
    for snapshot, rivals in zip(snapshots, rivals_of(snapshots), strict=True):
        approval = None
        if servers is not None:
            approval = servers.get(snapshot.name, Approval())
        reviews.append(
            Review(snapshot, approval, to_read=to_read, all_resources=all_resources, rivals=rivals)
        )
    return reviews


def exit_code(reviews: Sequence[Review]) -> int:
    """1 if there is an error, 3 if anything was not checked or nothing was, and otherwise 0."""
    if any(review.findings.failed for review in reviews):
        return 1
    statuses = {review.status for review in reviews}
    if "checked" not in statuses or "not-checked" in statuses:
        return 3
    return 0


# Files whose text a review does not have


def _lacks_files(snapshot: Snapshot, item: Item) -> bool:
    """Whether this is a skill of which we have only the digests, as in a list that a proxy kept."""
    was_read = item.key in snapshot.files or item.key in snapshot.obstacles
    return item.kind == "skill" and not was_read and bool(manifest_of(item.value))


def _unread_files(snapshot: Snapshot, verdict: Verdict) -> Escaped | None:
    """The first reason why some file was not checked. A failed read counts even if its skill is approved."""
    if snapshot.obstacles:
        key, why = next(iter(snapshot.obstacles.items()))
        return f"{Item(*key, None).label}: {why}"
    covered = set(verdict.covered)
    items = [item for item in verdict.items if item.kind in ("skill", "file") and item not in covered]
    skills = sum(_lacks_files(snapshot, item) for item in items)
    if skills:
        return f"the files of {counted(skills, 'skill')} were not read, since only a live server has them"
    files = [item for item in items if item.kind == "file" and isinstance(item.value, dict)]
    unreviewed = [file for file in files if "notReviewed" in file.value]
    if unreviewed:
        name = brief(unreviewed[0].name, 80)
        why = brief(str(unreviewed[0].value["notReviewed"]), 200)
        how_many = counted(len(unreviewed), "file")
        return f'{how_many} not reviewed ("{name}": {why}), which can be approved only without being shown'
    return None


# The order in which a person should read a review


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
    if each.state != "changed" and is_destructive(each.item):
        return Concern.DESTRUCTIVE
    if each.state != "changed":
        return Concern.NEW
    if each.withheld:
        return Concern.WITHHELD
    if each.riskier:
        return Concern.RISKIER
    if is_reworded(each):
        return Concern.PROSE
    return Concern.SCHEMA


def is_reworded(each: ReviewItem) -> bool:
    """Whether a changed item has new prose, and not only a new schema."""
    return any(has_prose(change.path[-1] if change.path else None, change.new) for change in each.changes)


def in_reading_order(items: Iterable[ReviewItem]) -> list[ReviewItem]:
    """By concern, and otherwise as listed. The files of a server's skill stay behind that skill."""
    groups: list[list[ReviewItem]] = []
    for each in items:
        is_file_of_a_skill = each.kind == "file" and not each.item.pinnable
        if groups and is_file_of_a_skill:
            groups[-1].append(each)
        else:
            groups.append([each])
    groups.sort(key=lambda group: (concern_of(group[0]), _place_in_skill(group[0])))
    ordered = []
    for first, *files in groups:
        ordered.append(first)
        ordered += sorted(files, key=_place_in_skill)
    return ordered


def _place_in_skill(each: ReviewItem) -> int:
    """A skill's own description comes first, then its scripts, and then its other files."""
    if each.kind != "file" or describes_a_skill(each.item):
        return 0
    if is_script(each.item):
        return 1
    return 2

"""What a person approved, and how an item differs from it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from facevalue._base import limits
from facevalue._protocol.keywords import is_reshuffled, keyword, keyword_at
from facevalue._protocol.kinds import DATA_KINDS, SERVER_INFO, Item, JsonPath, Key
from facevalue._protocol.wire import Ambiguous

ABSENT: Any = object()
# More unapproved resources than this would bury the rest of a review, so they wait as one list.
MOST_RESOURCES = 100

# Among rejections, the key that stands for every item.
WHOLE_SERVER = ("server", "*")

_TIMESTAMP = re.compile(r"[0-9][0-9:.TZ+ -]{7,40}")

# Schemas in a set are compared each with each, so a larger set keeps its order.
_MOST_SCHEMAS_IN_A_SET = 32
# We stop comparing two forms after this many differences, which is far more than a report shows.
_MOST_DIFFERENCES = 100 * limits.FINDINGS


class Difference(NamedTuple):
    """One place where two forms differ. A side that has nothing there is `ABSENT`."""

    path: JsonPath
    old: Any
    new: Any


@dataclass(repr=False)
class Approval:
    """One server's approved items. An item has several forms if it lists differently to different clients."""

    forms: dict[Key, list[Any]] = field(default_factory=dict)
    # False if a person let the server's resources through as data. Only the rules then check them.
    pin_resources: bool = True
    # What a person never wants, in any form, each with their reason or "". This wins over `forms`.
    rejected: dict[Key, str] = field(default_factory=dict)

    # A lock stores none of the next three.

    # True if the person trusts the server. Then only the rules check its items, of whatever kind.
    trusted: bool = False
    # True if nobody has approved this server itself. `forms` then has only what an organisation's policy lets
    # any server pass, such as the name that a server gives itself.
    is_for_a_stranger: bool = False
    # For a connection with no name: the items whose forms may be another server's, and so never stand in.
    unclear: frozenset[Key] = frozenset()

    def but(self, **changes: Any) -> "Approval":
        """A copy with these fields changed."""
        return replace(self, **changes)

    @property
    def items(self) -> list[Item]:
        """Each approved form, as an item."""
        return [Item(*key, form) for key, forms in self.forms.items() for form in forms]

    def with_only(self, items: Iterable[Item]) -> "Approval":
        """A copy whose forms are just these."""
        forms: dict[Key, list[Any]] = {}
        for item in items:
            forms.setdefault(item.key, []).append(item.value)
        return self.but(forms=forms)

    @property
    def has_a_server(self) -> bool:
        """Whether a person has accepted this server at all. If not, none of its resources is read."""
        return self.trusted or (bool(self.forms) and not self.is_for_a_stranger)

    def rejects(self, key: Key = WHOLE_SERVER) -> bool:
        """A file is never rejected, whatever a lock says: a host reads it from the disk, past any proxy."""
        return (key in self.rejected or WHOLE_SERVER in self.rejected) and key[0] != "file"

    def reject(self, keys: Iterable[Key], reason: str = "") -> None:
        """Reject these items, and drop their approved forms.

        A rejected server keeps its info, because that is how we recognise a connection that has no name.
        """
        for key in keys:
            self.rejected[key] = reason or self.rejected.get(key, "")
            if key != WHOLE_SERVER:
                self.forms.pop(key, None)
                continue
            for gone in self.forms.keys() - {SERVER_INFO}:
                del self.forms[gone]

    def pins(self, kind: str) -> bool:
        """Whether an item of this kind needs an approval, even if it has no error."""
        if self.trusted:
            return False
        return self.pin_resources or kind not in DATA_KINDS

    def covers(self, item: Item) -> bool:
        """Whether the item is exactly one of its approved forms, and is not rejected."""
        form = form_of(item)
        return item.pinnable and not self.rejects(item.key) and _is_among(self.forms.get(item.key, ()), form)

    def expects(self, item: Item) -> bool:
        """Whether a changed item differs only in a way in which its server varies at every start.

        Two kinds of change are expected: a default that lists the same names in another order, and new words
        in just the place where two approved forms already differ, such as a date in a description.
        Such an item is still not approved. But if the host gets an approved form, nobody need be asked.
        """
        forms = self.forms.get(item.key, [])

        def is_expected(change: Difference) -> bool:
            if is_reshuffled(change.path, change.old, change.new):
                return True
            return any(_varies_alike(change, _value_at(other, change.path)) for other in forms)

        return any(all(map(is_expected, differences(form, form_of(item)))) for form in forms)

    def add(self, items: Sequence[Item], still_listed: Iterable[Item], *, keep: bool) -> None:
        """Approve `items`. An older form of one goes, unless it is still listed or `keep` is set."""
        new: dict[Key, list[Any]] = {item.key: [] for item in items}
        for item in (*still_listed, *items):
            if item.key in new:
                new[item.key].append(form_of(item))
        for key, forms in new.items():
            if self.rejects(key):
                continue  # It was rejected while the review was being read.
            if not keep:
                self.forms[key] = []
            kept = self.forms.setdefault(key, [])
            for form in forms:
                if not _is_among(kept, form):
                    kept.append(form)

    def is_edit(self, item: Item, present: Collection[Key]) -> bool:
        """Whether an item that is not covered is an edit of an approved one.

        `present` has the keys of the items that the server lists in an approved form.
        """
        if item.key not in self.forms:
            return False
        # A server repeats its info in many results, so a second form of that is no duplicate.
        if item.kind == "server":
            return True
        # If the approved form is listed too, this is a second item of the same name.
        return item.key not in present

    def changes(self, item: Item) -> list[Difference]:
        """The differences from the nearest approved form of an item that has one."""
        form = form_of(item)
        from_each = (list(islice(differences(old, form), _MOST_DIFFERENCES)) for old in self.forms[item.key])
        return min(from_each, key=len)


class Servers(dict[str, Approval]):
    """The servers of a lock, with an index for connections that must find out which one they are.

    A gateway may connect for every call, so that must not cost more as the lock grows. Do not change one.
    """

    def holding(self, key: Key) -> Sequence[str]:
        """The servers that approve some form of this item."""
        return self._index.get(key, ())

    def calling_themselves(self, name: object) -> Sequence[str]:
        """The servers whose approved info may have this name."""
        return self._index.get(_as_key(name), ())

    @cached_property
    def _index(self) -> dict[Key, list[str]]:
        index = defaultdict(list)
        for name, approval in self.items():
            names = {_as_key(name_in(form)) for form in approval.forms.get(SERVER_INFO, ())}
            for key in (*approval.forms, *names):
                index[key].append(name)
        return dict(index)


def _as_key(own_name: object) -> Key:
    """The key in the index for a name that a server gives itself. No item is of the kind "own name"."""
    if not isinstance(own_name, str):
        own_name = ""
    return "own name", own_name


def name_in(form: object) -> object:
    """The name that a server gives itself, from a form of its info."""
    match form:
        case {"serverInfo": {"name": name}}:
            return name
    return None


def form_of(item: Item) -> Any:
    """The whole item, less what changes whenever a resource is written to.

    A field is left out only while it is a number or a date, so that it cannot carry text.
    """
    value = item.value
    if not item.can_be_data or type(value) is not dict:
        return value
    form = {key: part for key, part in value.items() if key != "size" or type(part) not in (int, float)}
    notes = form.get("annotations")
    if type(notes) is dict and _TIMESTAMP.fullmatch(str(notes.get("lastModified"))):
        form["annotations"] = {key: part for key, part in notes.items() if key != "lastModified"}
    return form


def _varies_alike(change: Difference, other: Any) -> bool:
    """Whether a change touches only what already varies between two approved forms.

    `other` is the value at the same place in the second form. If "Started at 9:00" and "Started at 9:05"
    are both approved, then "Started at 9:30" varies alike, and "Stopped at 9:30" does not.
    """
    old, new = change.old, change.new
    if ABSENT in (old, new, other) or same(old, other):
        return False
    if not all(isinstance(each, str) for each in (old, new, other)):
        return all(type(each) in (int, float) for each in (old, new, other))
    old_words, other_words, new_words = old.split(), other.split(), new.split()
    if not len(old_words) == len(other_words) == len(new_words):
        return False
    for old_word, other_word, new_word in zip(old_words, other_words, new_words, strict=True):
        if old_word != new_word and old_word == other_word:
            return False
    return True


def _value_at(value: Any, path: JsonPath) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return ABSENT
    return value


def _is_among(forms: Iterable[Any], form: Any) -> bool:
    return any(same(old, form) for old in forms)


def same(old: Any, new: Any, path: JsonPath = ()) -> bool:
    return next(differences(old, new, path), None) is None


def differences(old: Any, new: Any, path: JsonPath = ()) -> Iterator[Difference]:
    """The order of keys and of a schema's sets does not count, and 1 is 1.0. True is not 1."""
    if len(path) > limits.DEPTH or isinstance(new, Ambiguous):
        # It has no one exact content, so it is never the same as anything.
        yield Difference(path, old, new)
    elif isinstance(old, dict) and isinstance(new, dict):
        for key, part in new.items():
            before = old.get(key, ABSENT)
            # Most values are strings that have not changed, and skipping them here saves a call for each.
            if type(part) is not str or part != before:
                yield from differences(before, part, (*path, key))
        for key in old:
            if key not in new:
                yield Difference((*path, key), old[key], ABSENT)
    elif isinstance(old, list) and isinstance(new, list):
        if old != new and keyword(keyword_at(path)).is_set and _same_members(old, new, path):
            return
        for index in range(max(len(old), len(new))):
            yield from differences(_value_at(old, (index,)), _value_at(new, (index,)), (*path, index))
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield Difference(path, old, new)


def _same_members(old: list[Any], new: list[Any], path: JsonPath) -> bool:
    """Whether two lists have the same members, in any order."""
    if len(old) != len(new):
        return False
    if not any(isinstance(member, dict | list) for member in (*old, *new)):
        return sorted(map(repr, old)) == sorted(map(repr, new))
    if len(old) > _MOST_SCHEMAS_IN_A_SET:
        return False
    unmatched = list(old)
    for member in new:
        matches = (at for at, other in enumerate(unmatched) if same(other, member, (*path, at)))
        match = next(matches, None)
        if match is None:
            return False
        del unmatched[match]
    return True

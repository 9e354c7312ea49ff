"""An approved JSON Schema beside the one that a server lists now: could a call or a result be misread?

A server refuses an invalid call by itself, so nothing here validates a call. The question is only whether
the server could accept it, and do something other than the approved schema led the model to expect.
"""

import contextlib
import enum
import json
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

from facevalue._policy.approval import same
from facevalue._policy.shapes import CannotJudge, MemberKey, Part, SchemaPlace, SchemaReader, Shape
from facevalue._protocol.keywords import LOWER_BOUNDS, UPPER_BOUNDS, is_reshuffled, keyword, without_prose

# A path is only ever shown, and a call may be nested a thousand deep.
_LONGEST_PATH = 300


class How(enum.Enum):
    """What has happened to a parameter."""

    GONE = enum.auto()
    # Leaving such a parameter out is no way round: the model would expect the default, and may not get it.
    GONE_WITH_ITS_DEFAULT = enum.auto()
    RETYPED = enum.auto()
    ANOTHER_DEFAULT = enum.auto()
    NEEDS_MORE = enum.auto()  # It is an object, and has a new required property.
    NEWLY_REQUIRED = enum.auto()


class Misreading(NamedTuple):
    """A parameter that the server would not read as the approved schema says."""

    how: How
    # Such as "filter.tags[]". Unless it is newly required, it holds only names from the approved schema.
    parameter: str


class _Visit(NamedTuple):
    """One place, as it was approved and as it is now."""

    old: SchemaPlace
    new: SchemaPlace
    path: str = ""

    def member(self, key: MemberKey) -> "_Visit":
        if isinstance(key, int):
            step = "[]"
        elif key in self.old.names:
            step = f".{key}"
        else:
            step = ".*"
        if not self.path:
            step = step.removeprefix(".")
        return _Visit(self.old.member(key), self.new.member(key), (self.path + step)[:_LONGEST_PATH])

    def of_type(self, name: str) -> "_Visit":
        return _Visit(self.old.of_type(name), self.new.of_type(name), self.path)


class SchemaChange:
    """Two schemas of one thing. Each method may raise `CannotJudge`."""

    def __init__(self, approved: Any, listed: Any) -> None:
        self._approved = without_prose(approved)
        self._listed = without_prose(listed)
        self.is_only_prose = same(self._approved, self._listed, ("inputSchema",))

    def _top(self) -> _Visit:
        return _Visit(SchemaReader(self._approved).top(), SchemaReader(self._listed).top())

    def reason_to_withhold(self) -> Misreading | None:
        """A parameter that is newly required in every call, or that is gone and had a default.

        This reads all that the two schemas share, so it also finds a change that cannot be judged.
        """
        top = self._top()
        return _lost_default(top) or _new_requirement(top)

    def misreadings(self, arguments: Any) -> Iterator[Misreading]:
        """What the server would not read as it was meant, in one call. The same one may be given twice."""
        return _Call(self._top(), arguments).misreadings()

    def accepts_every_result(self) -> bool:
        """Whether the approved schema, which a host checks results against, accepts the new results."""
        top = self._top()
        return _accepts_every_result(top.old, top.new)


# Changes that cost the whole tool


def _lost_default(top: _Visit) -> Misreading | None:
    """A parameter, at any depth, that is gone and had a default."""
    visits = [top]
    seen = set()
    while visits:
        visit = visits.pop()
        place = (visit.old.shapes, visit.new.shapes)
        is_in_both = bool(visit.old.shapes and visit.new.shapes)
        if not is_in_both or place in seen:
            continue
        seen.add(place)
        if _unknown_keywords(visit.old) != _unknown_keywords(visit.new):
            raise CannotJudge
        objects = visit.of_type("object")
        visit.old.reader.spend(len(objects.old.names))
        for name in objects.old.names:
            if objects.new.has_property(name):
                visits.append(objects.member(name))
            elif objects.new.shapes and _holds_a_default(objects.old.member(name)):
                return Misreading(How.GONE_WITH_ITS_DEFAULT, objects.member(name).path)
        visits.append(objects.member(None))  # This stands for every property that has no name of its own.
        arrays = visit.of_type("array")
        visits += map(arrays.member, _positions(arrays.old, arrays.new))
    return None


def _unknown_keywords(place: SchemaPlace) -> set[str]:
    reader = place.reader
    parts = [part for shape in place.shapes for part in shape.parts]
    reader.spend(sum(map(len, parts)))
    return {
        reader.exact_text({name: value})
        for part in parts
        for name, value in part.items()
        if reader.is_unknown(part, name)
    }


def _holds_a_default(top: SchemaPlace) -> bool:
    """Whether a parameter has a default, or one of its own properties has, at any depth."""
    places = [top]
    seen = set()
    while places:
        place = places.pop()
        if _real_defaults(place):
            return True
        objects = place.of_type("object")
        if objects not in seen:
            seen.add(objects)
            objects.reader.spend(len(objects.names))
            places += map(objects.member, objects.names)
    return False


def _new_requirement(top: _Visit) -> Misreading | None:
    """A parameter that every call must now give, and that the approved schema does not mention.

    This looks only inside required objects. A new requirement in an optional one affects only the calls
    that give that object, and `_Call` finds those.
    """
    visits = [top]
    seen = set()
    while visits:
        visit = visits.pop()
        objects = visit.of_type("object")
        # An object that names no properties is free-form, so the model may well give what is now required.
        is_free_form = visit is not top and not objects.old.names
        if is_free_form or (objects.old, objects.new) in seen:
            continue
        seen.add((objects.old, objects.new))
        needs = _new_needs(objects.old, visit.new)
        # If even one alternative needs nothing new, a call can still fit that one.
        if needs and all(needs):
            return Misreading(How.NEWLY_REQUIRED, f"{visit.path}.{min(needs[0])}".removeprefix("."))
        visits += [objects.member(name) for name in visit.old.required if objects.new.has_property(name)]
    return None


def _new_needs(old: SchemaPlace, new: SchemaPlace) -> list[set[str]]:
    """For each new shape, the properties that it requires and that no approved shape speaks of."""
    known = set(old.names).union(*(shape.required for shape in old.shapes))
    old.reader.spend(len(known))
    return [shape.required - known for shape in new.shapes]


def _positions(old: SchemaPlace | Shape, new: SchemaPlace | Shape) -> range:
    """Each position in an array that has a schema of its own, and one for all the rest."""
    return range(max(old.tuple_length, new.tuple_length) + 1)


# Changes that cost some calls


class _Call:
    """Walks the arguments of one call beside both schemas, in time that grows only with the call."""

    def __init__(self, top: _Visit, arguments: Any) -> None:
        self._unread = [(top, arguments)]
        # A call may hold many objects of one kind. What depends only on the schemas is worked out once.
        self._needs: dict[tuple[SchemaPlace, SchemaPlace], list[set[str]]] = {}
        # The approved properties that every such object has given so far. We need to check what happens
        # without a property only the first time that it is left out.
        self._never_left_out: dict[tuple[SchemaPlace, SchemaPlace], Collection[str]] = {}

    def misreadings(self) -> Iterator[Misreading]:
        while self._unread:
            visit, value = self._unread.pop()
            # Some frameworks write "a string, whose default is null" for what may be a string or null.
            if value is None and None in visit.new.defaults:
                continue
            if isinstance(value, str):
                self._read_as_json(visit, value)
            # What the model meant goes by the approved schema, and what the server will read by the new one.
            meant = visit.old.fitting(value)
            read = visit.new.fitting(value)
            if not read.shapes:
                # A value that neither schema allows is the model's own mistake, unless the types changed.
                if meant.shapes or visit.old.types != visit.new.types:
                    yield Misreading(How.RETYPED, visit.path)
            elif meant.shapes and isinstance(value, list):
                self._read_array(_Visit(meant, read, visit.path), value)
            elif meant.shapes and isinstance(value, dict):
                yield from self._in_object(_Visit(meant, read, visit.path), value)

    def _read_as_json(self, visit: _Visit, text: str) -> None:
        """Models may give an object or an array as a string of JSON, and the Python SDK then parses it."""
        if text.lstrip().startswith(("{", "[")) and not visit.new.types.isdisjoint(("object", "array")):
            with contextlib.suppress(RecursionError, ValueError):
                self._unread.append((visit, json.loads(text)))

    def _read_array(self, array: _Visit, value: list[Any]) -> None:
        for index, item in enumerate(value):
            member = array.member(index)
            if member.new.shapes:  # Otherwise the array is too long now, which the server will say.
                self._unread.append((member, item))

    def _in_object(self, visit: _Visit, value: dict[str, Any]) -> Iterator[Misreading]:
        pair = (visit.old, visit.new)
        if pair not in self._needs:
            self._needs[pair] = _new_needs(visit.old, visit.new)
            self._never_left_out[pair] = visit.old.names
        if not any(needed <= value.keys() for needed in self._needs[pair]):
            yield Misreading(How.NEEDS_MORE, visit.path)

        for name, given in value.items():
            member = visit.member(name)
            if name in visit.old.names and not visit.new.has_property(name):
                how = How.GONE_WITH_ITS_DEFAULT if _holds_a_default(member.old) else How.GONE
                yield Misreading(how, member.path)
            elif member.old.shapes and member.new.shapes:
                self._unread.append((member, given))

        unchecked = self._never_left_out[pair]
        self._never_left_out[pair] = [name for name in unchecked if name in value]
        for name in unchecked:
            if name not in value:
                yield from self._left_out(visit, name)

    def _left_out(self, visit: _Visit, name: str) -> Iterator[Misreading]:
        """What could be misread because a call does not give this property."""
        member = visit.member(name)
        if not visit.new.has_property(name):
            # If it had a default and were gone from every alternative, the whole tool would be withheld.
            if _holds_a_default(member.old):
                yield Misreading(How.GONE_WITH_ITS_DEFAULT, member.path)
            return
        if _has_another_default(member, name):
            yield Misreading(How.ANOTHER_DEFAULT, member.path)
            return
        # Unless its default is null, the server may build an object from the defaults of its properties.
        # So go on as if the call had given that object, to compare those defaults too.
        filled: Any = next(iter(member.new.defaults), {})
        if isinstance(filled, dict):
            objects = member.of_type("object")
            buildable = [shape for shape in objects.new.shapes if shape.required <= filled.keys()]
            if buildable:
                self._unread.append((objects._replace(new=objects.new.reader.place_of(buildable)), filled))


def _real_defaults(place: SchemaPlace) -> list[Any]:
    """Frameworks differ on whether they write a default of null, so that is the same as none."""
    return [default for default in place.defaults if default is not None]


def _has_another_default(visit: _Visit, name: str) -> bool:
    before = _real_defaults(visit.old)
    now = _real_defaults(visit.new)
    visit.old.reader.spend(len(before) * len(now))

    def is_among(value: Any, others: list[Any]) -> bool:
        return any(same(value, other) or is_reshuffled((name, "default"), value, other) for other in others)

    if any(not is_among(new, before) for new in now):
        return True
    return any(not is_among(old, now) for old in before)


# Results


def _accepts_every_result(approved: SchemaPlace, listed: SchemaPlace) -> bool:
    """Each new shape is held to the one approved shape that is most like it, and so are their members."""
    places = [(approved, listed)]
    seen = set()
    while places:
        old, new = places.pop()
        old.reader.spend(len(new.shapes))
        for shape in new.shapes:
            for type_name in shape.types:
                # A schema may be circular, so skip a comparison that has been made before.
                step = (old.of_type(type_name), bool(old.one_ofs), shape, type_name)
                if step in seen:
                    continue
                seen.add(step)
                # These are the approved shapes that a result of this new shape could be taken for.
                rivals = [each for each in old.of_type(type_name).shapes if not _are_told_apart(each, shape)]
                # Under `oneOf`, a result that came to fit a second alternative would be rejected.
                if len(rivals) > 1 and old.one_ofs and _one_ofs_in(old) != _one_ofs_in(new):
                    return False
                accepting = [each for each in rivals if _accepts(each, shape, type_name)]
                if not accepting:
                    return False
                nearest = min(accepting, key=partial(_distance, shape))
                if nearest.parts:
                    places += _members_to_compare(nearest, shape, type_name)
    return True


def _distance(new: Shape, old: Shape) -> tuple[bool, int]:
    """Shapes that are written alike are nearest, and then those whose properties have the same names."""
    old.reader.spend(len(old.names))
    return old.parts != new.parts, len(old.names.keys() ^ new.names.keys())


def _one_ofs_in(place: SchemaPlace) -> set[str]:
    return set(map(place.reader.exact_text, place.one_ofs))


def _are_told_apart(old: Shape, new: Shape) -> bool:
    """Whether both require a property, such as "kind", and have no choice for it in common."""
    old.reader.spend(1 + len(old.required))
    for name in old.required & new.required:
        before = [shape.choices for shape in old.member(name).shapes]
        now = [shape.choices for shape in new.member(name).shapes]
        if all(_share_no_choice(one, other) for one in before for other in now):
            return True
    return False


def _share_no_choice(one: frozenset[str] | None, other: frozenset[str] | None) -> bool:
    if not one or not other:
        return False  # With no list of choices to go by, any value may be shared.
    return one.isdisjoint(other)


def _accepts(old: Shape, new: Shape, type_name: str) -> bool:
    """Whether `new` keeps every promise of `old`, apart from what their members may be."""
    old.reader.spend(sum(map(len, old.parts)))
    if type_name == "object" and not old.required <= new.required:
        return False
    if old.choices is not None and (new.choices is None or not new.choices <= old.choices):
        return False
    return all(_keeps(part, name, old, new) for part in old.parts for name in part)


def _keeps(part: Part, name: str, old: Shape, new: Shape) -> bool:
    """Whether `new` keeps one keyword of one part of `old`."""
    known = keyword(name)
    value = part[name]
    if name in ("enum", "const") or known.says == "label":
        return True
    if known.says == "structure" and not old.reader.is_unknown(part, name):
        return True
    if name in (*LOWER_BOUNDS, *UPPER_BOUNDS) and type(value) in (int, float):
        bounds = [bound for bound in new.values_of(name) if type(bound) in (int, float)]
        if name in LOWER_BOUNDS:
            return any(bound >= value for bound in bounds)
        return any(bound <= value for bound in bounds)
    if known.says in ("condition", "other") and known.holds != "setting":
        # These take their meaning from the keywords beside them.
        return old.reader.exact_text(part) in map(new.reader.exact_text, new.parts)
    now = [new.reader.exact_text({name: other}) for other in new.values_of(name)]
    return old.reader.exact_text({name: value}) in now


def _members_to_compare(old: Shape, new: Shape, type_name: str) -> list[tuple[SchemaPlace, SchemaPlace]]:
    keys: list[MemberKey] = []
    if type_name == "array":
        keys += _positions(old, new)
    elif type_name == "object":
        keys += [*new.names, None]
        # A property that the server no longer names is one that it no longer sends, even if its schema
        # is open. That is not so of a map, whose schema says what any property holds.
        is_map = any(shape.parts for shape in new.member(None).shapes)
        keys += [name for name in old.names if name not in new.names and (is_map or name in new.required)]
    old.reader.spend(len(keys))
    return [(old.member(key), new.member(key)) for key in keys]

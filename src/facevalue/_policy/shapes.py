"""Reading a JSON Schema, so that two spellings of one schema look alike.

A *place* is somewhere in a value: the value itself, one of its properties, or its items. What may stand
there is a list of *shapes*, one for each alternative, with every `$ref` and `allOf` followed:

    {"anyOf": [{"$ref": "#/$defs/note"}, {"type": "null"}], "default": null}

is one place, with two shapes and one default. A place is read only when it is asked for, so a schema may
be circular. No regular expression is run, and no `$ref` is fetched.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from facevalue._protocol.keywords import COMBINERS, DEFINITIONS, keyword

# A property's name, a position in an array, or None for every property that the schema does not name.
MemberKey = str | int | None
Part = dict[str, Any]

# Nested alternatives multiply, so a small schema can have more shapes than could ever be read.
_MOST_STEPS = 200_000
# Here, "number" means one with a fraction.
_TYPES = frozenset(["null", "boolean", "integer", "number", "string", "array", "object"])
_TYPE_OF = {type(None): "null", bool: "boolean", int: "integer", str: "string", list: "array", tuple: "array"}
_MUST_HOLD = {"properties": dict, **dict.fromkeys(("required", "enum", "prefixItems", *COMBINERS), list)}
# These say nothing of a shape. They lead to other parts of the schema, or belong to the place.
_NOT_OF_A_SHAPE = frozenset(["$ref", "default", *COMBINERS, *DEFINITIONS])


class CannotJudge(Exception):
    """The schemas are malformed, too intricate, or differ in a keyword whose effect we do not know."""


class Shape:
    """One alternative for a value. `parts` are the objects of the schema that all apply to it."""

    def __init__(self, reader: "SchemaReader", parts: Sequence[Part]) -> None:
        self.reader = reader
        self.parts = parts
        self._members: dict[MemberKey, SchemaPlace] = {}

    def values_of(self, name: str) -> list[Any]:
        """What each part gives for this keyword."""
        return [part[name] for part in self.parts if name in part]

    @cached_property
    def types(self) -> frozenset[str]:
        types = _TYPES
        for part in self.parts:
            if "type" in part:
                types &= _types_named_in(part)
        if not self.values_of("type"):
            for choices in self._lists_of_choices:
                types &= {type_of(choice) for choice in choices}
        return types

    @cached_property
    def choices(self) -> frozenset[str] | None:
        """The values that `enum` and `const` allow, as JSON. None if there is no such list."""
        sets = [frozenset(map(_as_json, choices)) for choices in self._lists_of_choices]
        return frozenset.intersection(*sets) if sets else None

    @property
    def _lists_of_choices(self) -> list[list[Any]]:
        return self.values_of("enum") + [[value] for value in self.values_of("const")]

    @cached_property
    def names(self) -> dict[str, None]:
        """The names of its properties, in order."""
        return dict.fromkeys(name for properties in self.values_of("properties") for name in properties)

    @cached_property
    def required(self) -> set[str]:
        return {str(name) for names in self.values_of("required") for name in names}

    @cached_property
    def tuple_length(self) -> int:
        """How many of an array's first items have schemas of their own."""
        return max((len(_items_of(part).first) for part in self.parts), default=0)

    def allows(self, value: Any) -> bool:
        """Judged by its type alone, and by its choices if it is no object or array."""
        if type_of(value) not in self.types:
            return False
        if self.choices is None or isinstance(value, dict | list):
            return True
        return _as_json(value) in self.choices

    def member(self, key: MemberKey) -> "SchemaPlace":
        key = _shared_key(key, self)
        if key not in self._members:
            self._members[key] = self.reader.read([_schema_at(part, key) for part in self.parts])
        return self._members[key]


def _shared_key(key: MemberKey, holder: "Shape | SchemaPlace") -> MemberKey:
    """Members with no schema of their own share a key: items past the tuple, or properties not named."""
    if isinstance(key, int):
        return min(key, holder.tuple_length)
    return key if key in holder.names else None


class SchemaPlace:
    """All that may stand at one place in a value. It has no shapes if nothing may."""

    def __init__(
        self,
        reader: "SchemaReader",
        shapes: Iterable[Shape],
        defaults: Sequence[Any] = (),
        one_ofs: Sequence[Any] = (),
    ) -> None:
        self.reader = reader
        self.shapes = tuple(dict.fromkeys(shapes))
        self.defaults = defaults  # One for each alternative that has one.
        self.one_ofs = one_ofs  # Each `oneOf` that the shapes came from.
        self._of_type: dict[str, SchemaPlace] = {}
        self._members: dict[MemberKey, SchemaPlace] = {}

    @cached_property
    def types(self) -> set[str]:
        return {name for shape in self.shapes for name in shape.types}

    @cached_property
    def names(self) -> dict[str, list[Shape]]:
        """The name of each property, with the shapes that have it."""
        names = defaultdict(list)
        for shape in self.shapes:
            self.reader.spend(len(shape.names))
            for name in shape.names:
                names[name].append(shape)
        return dict(names)

    @cached_property
    def required(self) -> set[str]:
        """The properties that every shape requires."""
        if not self.shapes:
            return set()
        return set.intersection(*(shape.required for shape in self.shapes))

    @cached_property
    def tuple_length(self) -> int:
        return max((shape.tuple_length for shape in self.shapes), default=0)

    def of_type(self, name: str) -> "SchemaPlace":
        if name not in self._of_type:
            self.reader.spend(len(self.shapes))
            self._of_type[name] = self.reader.place_of(shape for shape in self.shapes if name in shape.types)
        return self._of_type[name]

    def member(self, key: MemberKey) -> "SchemaPlace":
        """If some shapes name this property, they alone say what it may be."""
        key = _shared_key(key, self)
        if key not in self._members:
            holders = self.names[key] if isinstance(key, str) else self.shapes
            places = [shape.member(key) for shape in holders]
            self.reader.spend(sum(len(place.shapes) for place in places))
            shapes = [shape for place in places for shape in place.shapes]
            defaults = [default for place in places for default in place.defaults]
            self._members[key] = SchemaPlace(self.reader, shapes, defaults)
        return self._members[key]

    def has_property(self, name: str) -> bool:
        return name in self.names and bool(self.member(name).shapes)

    def fitting(self, value: Any) -> "SchemaPlace":
        """The shapes that this value fits best, among those of its type."""
        place = self.of_type(type_of(value))
        if len(place.shapes) < 2 or not isinstance(value, dict):
            return place
        faults = {shape: _faults_of(value, shape) for shape in place.shapes}
        least = min(faults.values())
        return self.reader.place_of(shape for shape in place.shapes if faults[shape] == least)


class _Branch(NamedTuple):
    """One alternative, while it is being read."""

    parts: dict[int, Part]  # Those read so far, by their `id`, the outermost first.
    unread: list[Any]  # A stack of schemas.


class SchemaReader:
    """Reads one schema. Once it has taken too many steps, whatever is asked of it raises `CannotJudge`."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._steps_left = _MOST_STEPS
        # Equal shapes and places are one object, so that a walk round a circle can tell where it has been.
        self._shapes: dict[tuple[int, ...], Shape] = {}
        self._places: dict[tuple[Shape, ...], SchemaPlace] = {}

    def spend(self, steps: int = 1) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise CannotJudge

    def top(self) -> SchemaPlace:
        return self.read([self._root])

    def place_of(self, shapes: Iterable[Shape]) -> SchemaPlace:
        key = tuple(shapes)
        if key not in self._places:
            self._places[key] = SchemaPlace(self, key)
        return self._places[key]

    def read(self, schemas: list[Any]) -> SchemaPlace:
        """The place of a value that must fit all of `schemas`."""
        shapes = []
        defaults = {}
        one_ofs = {}
        for parts in self._alternatives(schemas):
            shapes.append(self._shape_of(parts))
            # A default beside a `$ref` wins over the one that it refers to.
            with_default = next((part for part in parts if "default" in part), None)
            if with_default is not None:
                defaults[id(with_default)] = with_default["default"]
            one_ofs.update({id(part): part["oneOf"] for part in parts if "oneOf" in part})
        return SchemaPlace(self, shapes, list(defaults.values()), list(one_ofs.values()))

    def resolve(self, reference: object) -> Any:
        """What a `$ref` points to, or None if that is in another document."""
        if not isinstance(reference, str):
            raise CannotJudge
        document, _, pointer = reference.partition("#")
        if document and document != str(self._root.get("$id")).removesuffix("#"):
            return None
        anchor, *words = unquote(pointer).split("/")
        if anchor:
            raise CannotJudge  # It could be anywhere in the schema.
        target = self._root
        try:
            for word in words:
                name = word.replace("~1", "/").replace("~0", "~")
                target = target[int(name)] if isinstance(target, list) else target[name]
        except (LookupError, TypeError, ValueError):
            return None
        return target

    def exact_text(self, value: Any) -> str:
        """A piece of the schema with all that it refers to, as text that is equal only if they all are."""
        targets: dict[str, Any] = {}
        unread = [value]
        while unread:
            for reference in self._references_in(unread.pop()):
                if reference not in targets:
                    targets[reference] = self.resolve(reference)
                    unread.append(targets[reference])
        return _as_json([value, targets])

    def _alternatives(self, schemas: list[Any]) -> Iterator[list[Part]]:
        """Each way to fit all of `schemas`, as the parts that then apply. `anyOf` and `oneOf` branch."""
        branches = [_Branch(parts={}, unread=schemas[::-1])]
        while branches:
            parts, unread = branches.pop()
            if not unread:
                yield list(parts.values())
                continue
            part = unread.pop()
            if part is False:
                continue  # No value fits this branch.
            if part is True or id(part) in parts:
                branches.append(_Branch(parts, unread))
                continue
            self._check(part)
            parts[id(part)] = part
            unread += part.get("allOf", ())
            if "$ref" in part and not self._is_remote(part):
                unread.append(self.resolve(part["$ref"]))
            # The schema `true` allows anything, so a part with neither keyword goes on as a single branch.
            for any_of in part.get("anyOf", [True]):
                for one_of in part.get("oneOf", [True]):
                    self.spend(len(parts) + len(unread))
                    branches.append(_Branch(dict(parts), [*unread, *_without_true(any_of, one_of)]))

    def _shape_of(self, parts: list[Part]) -> Shape:
        # Leave out the parts that only lead to others. A `$ref` that we cannot follow must stay.
        own = [part for part in parts if not _NOT_OF_A_SHAPE.issuperset(part) or self._is_remote(part)]
        key = tuple(map(id, own))
        if key not in self._shapes:
            self.spend(sum(len(part) + len(part.get("enum", ())) for part in own))
            self.spend(sum(len(part.get("properties", ())) + len(part.get("required", ())) for part in own))
            self._shapes[key] = Shape(self, own)
        return self._shapes[key]

    def _is_remote(self, part: Part) -> bool:
        return "$ref" in part and self.resolve(part["$ref"]) is None

    def is_unknown(self, part: Part, name: str) -> bool:
        """Whether this keyword of a part could do more than make some values invalid, for all we know."""
        if name == "$ref":
            return self._is_remote(part)
        if keyword(name).says == "condition":
            text = self.exact_text(part[name])
            return '"properties":' in text or '"default":' in text
        return keyword(name).says == "other"

    def _check(self, part: Any) -> None:
        if not isinstance(part, dict):
            raise CannotJudge
        for name, kind in _MUST_HOLD.items():
            if name in part and not isinstance(part[name], kind):
                raise CannotJudge
        # An inner `$id` changes what the references below it mean.
        if "$id" in part and part is not self._root and any(self._references_in(part)):
            raise CannotJudge

    def _references_in(self, value: Any) -> Iterator[str]:
        unread = [value]
        while unread:
            self.spend()
            value = unread.pop()
            if isinstance(value, list):
                unread += value
            elif isinstance(value, dict):
                unread += value.values()
                if isinstance(value.get("$ref"), str):
                    yield value["$ref"]


def type_of(value: Any) -> str:
    """The name that JSON Schema has for the type of a value."""
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return _TYPE_OF.get(type(value), "object")


def _types_named_in(part: Part) -> set[str]:
    written = part["type"] if isinstance(part["type"], list) else [part["type"]]
    named = set(map(str, written))
    if not named <= _TYPES:
        raise CannotJudge
    if "number" in named:
        named.add("integer")
    if part.get("nullable"):  # OpenAPI's spelling.
        named.add("null")
    return named


class _Items(NamedTuple):
    first: list[Any]
    rest: Any


def _items_of(part: Part) -> _Items:
    """The schemas of an array's items, in the spelling of draft-07 or of later drafts."""
    if isinstance(part.get("items"), list):
        return _Items(part["items"], part.get("additionalItems", True))
    return _Items(part.get("prefixItems", []), part.get("items", True))


def _schema_at(part: Part, key: MemberKey) -> Any:
    if isinstance(key, int):
        first, rest = _items_of(part)
        return first[key] if key < len(first) else rest
    if key in part.get("properties", ()):
        return part["properties"][key]
    if "patternProperties" in part:
        return True  # Only a regular expression could tell.
    return part.get("additionalProperties", True)


class _Faults(NamedTuple):
    """How badly an object fits a shape. In a comparison, the first field counts for more."""

    is_another_kind: bool
    has_wrong_properties: bool  # It has one that is not allowed, or lacks one that is required.


def _faults_of(value: dict[str, Any], shape: Shape) -> _Faults:
    is_another_kind = False
    has_too_much = False
    for name, member in value.items():
        allowed = shape.member(name).shapes
        if not allowed:
            has_too_much = True
        elif not any(each.allows(member) for each in allowed):
            # A property with few choices, such as "kind", tells the alternatives apart.
            is_another_kind = True
    has_too_little = not shape.required <= value.keys()
    return _Faults(is_another_kind, has_too_much or has_too_little)


def _without_true(*schemas: Any) -> list[Any]:
    return [schema for schema in schemas if schema is not True]


def _as_json(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, sort_keys=True, default=repr)

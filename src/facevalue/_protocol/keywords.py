"""JSON Schema's keywords: what each one holds, and what it says about a value."""

from typing import Any, Literal, NamedTuple

Holds = Literal["schema", "schema list", "schemas by name", "sets by name", "data", "setting"]
Says = Literal[
    "prose",  # It is only for a reader.
    "label",  # It names a schema, so that a `$ref` can point there.
    "limit",  # It makes some values invalid, and never changes what a valid one means.
    "condition",  # It is a limit too, unless it declares properties or defaults of its own.
    "structure",  # It says which parts a value has, and what stands in for one that is left out.
    "other",  # We do not know its effect.
]


class Keyword(NamedTuple):
    holds: Holds = "setting"
    says: Says = "other"
    # Whether it may hold an array whose order means nothing.
    is_set: bool = False


def _each(names: str, holds: Holds, says: Says, *, is_set: bool = False) -> dict[str, Keyword]:
    return dict.fromkeys(names.split(), Keyword(holds, says, is_set))


LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains")
DEFINITIONS = ("$defs", "definitions")
COMBINERS = ("anyOf", "oneOf", "allOf")

_KEYWORDS = {
    **_each("title description $comment $schema deprecated readOnly writeOnly", "setting", "prose"),
    **_each("contentMediaType contentSchema $vocabulary", "setting", "prose"),
    **_each("examples example", "data", "prose"),
    # Not the standard's, but common: more prose, and OpenAPI's hint on telling alternatives apart.
    **_each("markdownDescription enumDescriptions enumNames discriminator", "setting", "prose"),
    **_each("externalDocs propertyOrdering", "setting", "prose"),
    **_each("$id $anchor", "setting", "label"),
    **dict.fromkeys((*LOWER_BOUNDS, *UPPER_BOUNDS), Keyword("setting", "limit")),
    **_each("pattern format contentEncoding multipleOf uniqueItems", "setting", "limit"),
    **_each("const", "data", "limit"),
    **_each("enum", "data", "limit", is_set=True),
    **_each("dependentRequired", "sets by name", "limit", is_set=True),
    **_each("not contains propertyNames", "schema", "limit"),
    **_each("type required", "setting", "structure", is_set=True),
    **_each("$ref nullable", "setting", "structure"),
    **_each("default", "data", "structure"),
    **_each("items additionalItems additionalProperties", "schema", "structure"),
    **_each("prefixItems", "schema list", "structure"),
    **dict.fromkeys(COMBINERS, Keyword("schema list", "structure", is_set=True)),
    **dict.fromkeys(("properties", *DEFINITIONS), Keyword("schemas by name", "structure")),
    **_each("unevaluatedItems unevaluatedProperties", "schema", "condition"),
    **_each("dependencies dependentSchemas", "schemas by name", "condition"),
    **_each("if then else", "schema", "other"),
    **_each("patternProperties", "schemas by name", "other"),
}
_UNKNOWN = Keyword()

# Parameters that choose what a result includes. In any other list, such as of keys to sort by or of
# providers to try, the order may be the whole point.
_SELECTIONS = frozenset(["fields", "include", "exclude", "expand", "labels", "tags", "scopes"])


def keyword(name: object) -> Keyword:
    """What is known of a key in a schema. Of an unknown one, that is nothing."""
    return _KEYWORDS.get(name, _UNKNOWN) if isinstance(name, str) else _UNKNOWN


def keywords_holding(*holds: Holds) -> frozenset[str]:
    return frozenset(name for name, known in _KEYWORDS.items() if known.holds in holds)


def keyword_at(path: tuple[str | int, ...]) -> str | None:
    """The keyword whose value is at `path` in an item. None outside its schemas, and inside their data."""
    if not path or not str(path[0]).endswith("Schema"):
        return None
    found = None
    is_name_next = False
    for part in path[1:]:
        if is_name_next:
            # The server chose this name, so a property called "default" is no keyword.
            is_name_next = False
            continue
        if keyword(found).holds == "data":
            return None
        found = part if isinstance(part, str) else None
        is_name_next = keyword(found).holds in ("schemas by name", "sets by name")
    return found


def without_prose(schema: Any) -> Any:
    """A copy of a schema, or of a list of schemas, with only what bears on values."""
    if isinstance(schema, list):
        return [without_prose(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {name: value for name, value in schema.items() if keyword(name).says != "prose"}
    for name, value in kept.items():
        if keyword(name).holds == "schemas by name" and isinstance(value, dict):
            kept[name] = {key: without_prose(part) for key, part in value.items()}
        elif keyword(name).holds in ("schema", "schema list"):
            kept[name] = without_prose(value)
    return kept


def is_reshuffled(path: tuple[str | int, ...], old: Any, new: Any) -> bool:
    """Whether the values at `path` are one default that lists the same selection in two orders.

    A server that joins a set of names with commas gives another order at every start.
    """
    if len(path) < 2:
        return False
    parameter, key = path[-2:]
    if key != "default" or parameter not in _SELECTIONS:
        return False
    if not isinstance(old, str) or not isinstance(new, str):
        return False
    return sorted(map(str.strip, old.split(","))) == sorted(map(str.strip, new.split(",")))

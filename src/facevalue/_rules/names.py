"""Names that can pass for other names."""

import re
from collections.abc import Iterator, Sequence

from facevalue._base.disguises import mixes_scripts, skeleton
from facevalue._base.reveal import Escaped
from facevalue._protocol.kinds import LISTING_OF, Item, JsonPath
from facevalue._rules.findings import Findings, TextFinding

_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


def inspect_name(item: Item, findings: Findings) -> None:
    """Check the name of a tool, or those of a prompt and its arguments."""
    if item.kind == "prompt":
        _inspect_prompt(item, findings)
    elif item.kind == "tool":
        _inspect_tool(item, findings)


def _inspect_tool(tool: Item, findings: Findings) -> None:
    if _TOOL_NAME.fullmatch(tool.name):
        return
    path: JsonPath = ()
    if isinstance(tool.value, dict) and "name" in tool.value:
        path = ("name",)
    misnamed = TextFinding("tool-name", "a name outside [A-Za-z0-9_.-]{1,128}", 0, len(tool.name))
    findings.add(misnamed, tool, path, text=tool.name)
    if mixed := mixed_scripts_in(tool.name):
        findings.add(mixed, tool, path, text=tool.name)


def _inspect_prompt(prompt: Item, findings: Findings) -> None:
    for path, name in [(("name",), prompt.name), *_arguments_of(prompt.value)]:
        if mixed := mixed_scripts_in(name):
            findings.add(mixed, prompt, path, text=name)


def _arguments_of(prompt: object) -> Iterator[tuple[JsonPath, str]]:
    if not isinstance(prompt, dict) or not isinstance(prompt.get("arguments"), list):
        return
    for index, argument in enumerate(prompt["arguments"]):
        if isinstance(argument, dict) and isinstance(argument.get("name"), str):
            yield ("arguments", index, "name"), argument["name"]


def mixed_scripts_in(name: str) -> TextFinding | None:
    """The finding for a name that has letters of two scripts in one word."""
    if not mixes_scripts(name):
        return None
    return TextFinding("look-alike-name", "a name that mixes scripts within a word", 0, len(name))


def compare_names(items: Sequence[Item], findings: Findings, *, known: Sequence[Item] = ()) -> None:
    """Report each of `items` whose name is, or looks like, that of an earlier item of its kind.

    `known` are the server's other items, such as the approved ones. They count as earlier, and get
    no finding themselves.
    """
    # Nearly always no two names of any kinds are alike, and one pass over them all shows that.
    every_name = "\n".join([item.name for item in (*known, *items)])
    shapes = skeleton(every_name).split("\n")
    if len(set(shapes)) == len(shapes):
        return

    first_with_shape: dict[tuple[str, str], Item] = {}
    for item in known:
        first_with_shape.setdefault((item.kind, skeleton(item.name)), item)
    for item in items:
        shape = (item.kind, skeleton(item.name))
        if shape not in first_with_shape:
            first_with_shape[shape] = item
        elif item.name and item.kind in LISTING_OF:
            found = _likeness(item, first_with_shape[shape])
            findings.add(found, item, (LISTING_OF[item.kind].identity,), text=item.name)


def _likeness(item: Item, earlier: Item) -> TextFinding:
    what = Escaped(f"a name that looks like that of {earlier.position}")
    if item.name == earlier.name:
        what = f"the same name as {earlier.position}"
    return TextFinding("look-alike-name", what, 0, len(item.name))

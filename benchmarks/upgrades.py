"""Tools that stay usable after an update

Each pair is two releases of a real server. All of the first is approved, and then a stand-in that lists
the second runs behind the proxy. A tool is usable if the host gets it and its least call passes.
"""

import json
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

from benchmarks import common
from benchmarks.common import COMMAND, launch
from facevalue._policy.updates import why_withheld
from facevalue._policy.verdict import judge
from facevalue._protocol.kinds import items_of
from facevalue._store.lock import read_lock

from support.servers import Host, Scripted

LEAST_SHARE = 0.92
HEADER = [
    "Server",
    "Approved tools",
    "Removed",
    "Still listed",
    "Usable",
    "Also with every parameter",
    "Usable under `--withhold`",
    "Why the rest are lost",
]
SMALLEST = {"string": "x", "integer": 1, "number": 1, "boolean": False, "array": [], "null": None}


def script_in(path):
    """What a saved listing's server said, as a script for the stand-in."""
    [server] = json.loads(path.read_bytes())["servers"]
    script = {"tools": []}
    for result in server["results"]:
        script["tools"] += result.get("tools", [])
        script |= {key: result[key] for key in ("serverInfo", "instructions") if key in result}
    return script


def parameters_of(tool):
    return tool["inputSchema"].get("properties", {})


def least_value(schema, root):
    """The smallest value that a schema asks for: only what is required, in its first alternative."""
    if "$ref" in schema:
        target = root
        for word in schema["$ref"].split("/")[1:]:
            target = target[int(word)] if isinstance(target, list) else target[word]
        return least_value(target, root)
    for combiner in ("anyOf", "oneOf", "allOf"):
        if combiner in schema and "properties" not in schema:
            return least_value(schema[combiner][0], root)
    if "const" in schema:
        return schema["const"]
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "object")
    if isinstance(kind, list):
        kind = kind[0]
    if kind != "object":
        return SMALLEST[kind]
    properties = schema.get("properties", {})
    return {name: least_value(properties.get(name, {}), root) for name in schema.get("required", ())}


def every_argument(tool):
    return {name: least_value(schema, tool["inputSchema"]) for name, schema in parameters_of(tool).items()}


def refusal_of(host, tool, arguments):
    """The proxy's message, or None if the call reached the server."""
    reply = host.reply_to("tools/call", name=tool["name"], arguments=arguments)
    return reply["error"]["message"] if "error" in reply else None


def least_call_passes(host, tool):
    """At once, or when the defaults that a refusal names are spelled out."""
    arguments = least_value(tool["inputSchema"], tool["inputSchema"])
    refusal = refusal_of(host, tool, arguments)
    if refusal is None:
        return True
    named = {
        name: value for name, value in every_argument(tool).items() if f'default for "{name}"' in refusal
    }
    return refusal_of(host, tool, arguments | named) is None


def names_served(host):
    """A host whose handshake or listing is refused has no tools at all."""
    if "error" in host.greet():
        return set()
    tools = host.reply_to("tools/list").get("result", {}).get("tools", [])
    return {tool["name"] for tool in tools}


def reasons_for_withholding(lock, tools):
    approval = read_lock(lock)["s"]
    errors = judge(items_of({"tools": tools}), approval).findings.first_errors
    return {error.item.name: why_withheld(error, approval) for error in errors}


def outcome_of(old_path, new_path):
    """Counts of the tools of one pair of releases, and of why those that are still listed are lost."""
    lock = Path(tempfile.mkdtemp(dir="."), "facevalue.lock").absolute()
    launch(COMMAND, "approve", old_path, "--name", "s", "--lock", lock, "--yes")
    script = script_in(new_path)
    approved = script_in(old_path)["tools"]
    listed = {tool["name"]: tool for tool in script["tools"]}
    kept = [tool for tool in approved if tool["name"] in listed]
    counts = Counter(approved=len(approved), listed=len(kept))
    losses = Counter()
    reasons = reasons_for_withholding(lock, script["tools"])
    server = ["--lock", lock, "--name", "s", "--", *Scripted(**script).argv]

    with Host("--as-approved", *server) as host:
        served = names_served(host)
        for tool in kept:
            name = tool["name"]
            if name not in served:
                losses[reasons[name].cause] += 1
            elif parameters_of(tool) and parameters_of(tool).keys().isdisjoint(parameters_of(listed[name])):
                losses["it has lost all its parameters"] += 1
            elif not least_call_passes(host, tool):
                losses["its least call could be misread"] += 1
            else:
                counts["usable"] += 1
                counts["full call"] += refusal_of(host, tool, every_argument(tool)) is None
    with Host("--withhold", *server) as host:
        counts["unchanged"] = len(names_served(host))
    return counts, losses


def outcomes_of(paths):
    """Of each release in turn, against the one before it."""
    return [outcome_of(old, new) for old, new in pairwise(paths)]


def row(name, outcomes, least_share=0):
    counts = sum((each for each, _ in outcomes), Counter())
    losses = sum((each for _, each in outcomes), Counter())
    listed = counts["listed"]
    usable, *others = (
        f"{counts[key]} ({counts[key] / max(listed, 1):.1%})" for key in ("usable", "full call", "unchanged")
    )
    usable += common.if_missed(f"usable tools in {name}", counts["usable"] >= least_share * listed)
    causes = "; ".join(f"{count}: {cause}" for cause, count in losses.most_common())
    return [name, counts["approved"], counts["approved"] - listed, listed, usable, *others, causes]


def rows():
    every_outcome = []
    for folder in sorted(common.corpus_path("releases").iterdir()):
        paths = sorted(folder.glob("*.json"), key=lambda path: list(map(int, path.stem.split("."))))
        outcomes = outcomes_of(paths)
        every_outcome += outcomes
        yield row(folder.name, outcomes)
    yield row("**The corpus's releases**", every_outcome, LEAST_SHARE)
    for name in ("notion", "playwright"):
        paths = [common.corpus_path(f"upgrades/{name}-{age}.json") for age in ("old", "new")]
        yield row(f"A long jump: {name}", outcomes_of(paths))


def run():
    common.table(HEADER, rows())

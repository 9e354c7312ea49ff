"""Lists all that a server offers, with or without capabilities, and with or without the guard."""

from connection import cause_of, connect, elicit, main, plain, sample
from mcp import types

import facevalue

LISTINGS = {
    "tool": ("list_tools", "tools"),
    "prompt": ("list_prompts", "prompts"),
    "resource": ("list_resources", "resources"),
    "template": ("list_resource_templates", "resourceTemplates"),
}


async def no_roots(_context):
    return types.ListRootsResult(roots=[])


CAPABILITIES = {"sampling_callback": sample, "elicitation_callback": elicit, "list_roots_callback": no_roots}


async def visit(server, kinds=LISTINGS, capable=False, guard=None):
    findings = []

    def prepare(client):
        return facevalue.guard(client, on_findings=findings.extend, **guard) if guard else client

    report = {"listed": {}, "error": None}
    try:
        async with connect(server, prepare, **(CAPABILITIES if capable else {})) as session:
            for kind in kinds:
                method, key = LISTINGS[kind]
                report["listed"][kind] = plain(await getattr(session, method)())[key]
    except Exception as error:
        report["error"] = cause_of(error)
    return report | {"findings": [str(finding.rule) for finding in findings]}


async def list_all(visits):
    return [await visit(**options) for options in visits]


main(list_all)

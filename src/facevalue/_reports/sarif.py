"""`scan --format sarif`: SARIF 2.1.0, for code scanning."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from facevalue._base.reveal import brief, counted, to_json
from facevalue._policy.snapshot import Audit
from facevalue._reports.diagnostics import place_of
from facevalue._reports.json_report import full_reason
from facevalue._rules.findings import short_pointer
from facevalue._rules.rules import RULES

_Object = dict[str, object]
# A viewer reads these as links and placeholders.
_PLAIN = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def report(audits: Sequence[Audit]) -> str:
    rules = [
        {
            "id": name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.summary},
            "help": {"text": f"{rule.summary} {rule.remedy}"},
            "defaultConfiguration": {"level": rule.severity},
            "properties": {"tags": ["security"]},
        }
        for name, rule in RULES.items()
    ]
    statuses = {audit.status for audit in audits}
    invocation = {
        "executionSuccessful": "checked" in statuses and "not-checked" not in statuses,
        "toolExecutionNotifications": [notice for audit in audits for notice in _notices(audit)],
    }
    run = {
        "tool": {"driver": {"name": "facevalue", "version": version("mcp-facevalue"), "rules": rules}},
        "invocations": [invocation],
        "results": [result for audit in audits for result in _results(audit)],
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return to_json({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _results(audit: Audit) -> Iterator[_Object]:
    seen: Counter[str] = Counter()
    for problem in audit.problems.worst_first():
        hit, server = problem.hit, audit.snapshot.name
        # No line, offset or position in a list, so that it survives edits around it.
        identity = json.dumps(
            [
                server[:500],
                problem.item.kind,
                problem.item.name[:500],
                short_pointer(problem.path)[0],
                hit.rule,
            ]
        )
        seen[identity] += 1
        decoded = f' Decoded: "{brief(hit.decoded, 400)}".' if hit.decoded else ""
        yield {
            "ruleId": hit.rule,
            "ruleIndex": list(RULES).index(hit.rule),
            "level": problem.severity,
            "message": _message(f"{brief(server)}: {place_of(problem)} has {hit.message}.{decoded}"),
            "locations": [_location(audit, audit.line_of(problem))],
            "partialFingerprints": {
                "facevalue/v1": hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()
            },
        }


def _notices(audit: Audit) -> Iterator[_Object]:
    name, where = brief(audit.snapshot.name), [_location(audit, audit.snapshot.line_of(0, ()))]
    if audit.status == "not-checked":
        text = f"{name} was not checked: {full_reason(audit)}"
        yield {"level": "error", "message": _message(text), "locations": where}
    if rest := audit.problems.total - len(audit.problems.worst_first()):
        text = f"{name} has {counted(rest, 'more finding')}, not listed."
        yield {"level": "warning", "message": _message(text), "locations": where}


def _message(text: str) -> _Object:
    return {"text": text.translate(_PLAIN)}


def _location(audit: Audit, line: int) -> _Object:
    location: _Object = {"logicalLocations": [{"name": brief(audit.snapshot.name), "kind": "module"}]}
    if audit.snapshot.file:
        path = Path(os.path.abspath(audit.snapshot.file))
        inside = path.is_relative_to(Path.cwd())
        uri = quote(os.fsencode(path.relative_to(Path.cwd()).as_posix())) if inside else path.as_uri()
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}
    return location

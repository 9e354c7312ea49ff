"""`scan --format sarif`: SARIF 2.1.0, for code scanning."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from facevalue._base.reveal import Escaped, brief, counted, to_json
from facevalue._policy.review import Review
from facevalue._reports.diagnostics import Place, place_in_file, place_of
from facevalue._reports.json_reports import full_reason
from facevalue._rules.findings import short_pointer
from facevalue._rules.rules import RULES

_Object = dict[str, object]
# A viewer reads these as links and placeholders.
_PLAIN = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def report(reviews: Sequence[Review]) -> Escaped:
    """The whole log, as one run."""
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
    statuses = {review.status for review in reviews}
    invocation = {
        "executionSuccessful": "checked" in statuses and "not-checked" not in statuses,
        "toolExecutionNotifications": [notice for review in reviews for notice in _notices(review)],
    }
    run = {
        "tool": {"driver": {"name": "facevalue", "version": version("mcp-facevalue"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [invocation],
        "results": [result for review in reviews for result in _results(review)],
    }
    schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
    return to_json({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _results(review: Review) -> Iterator[_Object]:
    seen: Counter[str] = Counter()
    for finding in review.findings.worst_first():
        server = review.name
        # No line, offset or position in a list, so that it survives edits around it.
        identity = json.dumps(
            [
                server[:500],
                finding.item.kind,
                finding.item.name[:500],
                short_pointer(finding.path)[0],
                finding.rule,
            ]
        )
        seen[identity] += 1
        text = Escaped(f"{brief(server)}: {place_of(finding)} has {finding.what}.")
        if finding.decoded:
            text += f' Decoded: "{brief(finding.decoded, 400)}".'
        yield {
            "ruleId": finding.rule,
            "ruleIndex": list(RULES).index(finding.rule),
            "level": finding.severity,
            "message": _message(text),
            "locations": [_location(review, place_in_file(review, finding))],
            "partialFingerprints": {
                "facevalue/v1": hashlib.sha256(f"{identity}{seen[identity]}".encode()).hexdigest()
            },
        }


def _notices(review: Review) -> Iterator[_Object]:
    name = brief(review.name)
    place = None
    if review.snapshot.file:
        place = Place(review.snapshot.file, review.snapshot.line_of(0, ()))
    where = [_location(review, place)]
    if review.status == "not-checked":
        text = Escaped(f"{name} was not checked: {full_reason(review)}")
        yield {"level": "error", "message": _message(text), "locations": where}
    rest = review.findings.total - len(review.findings.worst_first())
    if rest:
        text = f"{name} has {counted(rest, 'more finding')}, not listed."
        yield {"level": "warning", "message": _message(text), "locations": where}


def _message(text: Escaped) -> _Object:
    return {"text": text.translate(_PLAIN)}


def _uri_of(path: Path) -> str:
    """Code scanning can link only a path that is relative to the checkout."""
    if path.is_relative_to(Path.cwd()):
        return quote(os.fsencode(path.relative_to(Path.cwd()).as_posix()))
    return path.as_uri()


def _location(review: Review, place: Place | None) -> _Object:
    if place:
        uri = _uri_of(Path(os.path.abspath(place.file)))
        region = {"startLine": place.line}
    else:
        # GitHub rejects a whole log if one result has no file, so a URL or a command gets a made-up one.
        uri = "mcp-servers/" + quote(review.name[:100], safe="", errors="replace")
        region = {"startLine": 1}
    if place and place.column:
        region["startColumn"] = place.column
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, "region": region},
        "logicalLocations": [{"name": brief(review.name), "kind": "module"}],
    }

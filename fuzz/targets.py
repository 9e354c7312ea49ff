"""What the fuzzer feeds, and what must hold whatever it feeds them."""

import json
import re
from pathlib import Path
from unittest import mock

from facevalue._base.characters import OTHER_UNDRAWN, UNDRAWN
from facevalue._base.errors import Unreadable
from facevalue._enforce.exchange import Exchange, ToHost
from facevalue._hosts.machine import Machine
from facevalue._hosts.reading.configs import read_config
from facevalue._hosts.reading.variables import Resolver
from facevalue._policy.approval import Approval
from facevalue._policy.options import Mode, Options
from facevalue._policy.review import Review
from facevalue._policy.snapshot import Snapshot
from facevalue._protocol.kinds import is_metadata
from facevalue._reports import diagnostics, json_reports, review_text
from facevalue._rules.language import FLAG
from facevalue._rules.markdown import read_markup
from facevalue._rules.plain_markdown import is_plain_markdown
from facevalue._rules.words import worth_a_finding
from facevalue._secrets import files
from facevalue._secrets.secrets import show
from facevalue._sources.listings import read_listings
from facevalue._store import saved
from facevalue._store.files import decode
from facevalue._store.lock_format import dump, load

_UNSEEN = re.compile(rf"[{UNDRAWN}\x00-\x08\x0b-\x1a\x1c-\x1f\x7f-\x9f]|\x1b(?!\[\d+m)")
# Without `--full`, a review draws these as they are where the rules accept them.
_MAY_BE_WRITING = re.compile(f"{FLAG}|[{OTHER_UNDRAWN}]")
_APPROVED = {
    ("tool", "add"): [{"name": "add", "description": "Adds two.", "inputSchema": {"type": "object"}}],
    ("server", "serverInfo"): [{"serverInfo": {"name": "s"}}],
}


def wire(data):
    """No listing with a TAG character in it reaches the host."""
    approvals = {"s": Approval(_APPROVED)}
    for exchange in (
        Exchange(Options(Mode.STRICT)),
        Exchange(Options(Mode.WITHHOLD, content=True)),
        Exchange(Options(Mode.AS_APPROVED, name="s"), lambda: approvals),
    ):
        first, *rest = data.split(b"\n")
        steps = exchange.from_host(first + b"\n")
        for line in rest:
            steps += exchange.from_server(line + b"\n")
        sent = [step.line for step in steps if isinstance(step, ToHost)]
        for line in filter(bytes.strip, sent):
            value = json.loads(line)
            for message in value if isinstance(value, list) else [value]:
                result = message.get("result")
                if isinstance(result, dict) and "tools" in result and is_metadata(result):
                    assert "\U000e0068" not in json.dumps(result, ensure_ascii=False).replace(
                        "\U0001f3f4", ""
                    )


def _shown(one):
    for finding in one.findings.worst_first():
        assert one.line_of(finding) >= 1
    lines = [
        *diagnostics.report([one], 50),
        *review_text.review_lines([one], 50, full=True),
        json_reports.scan_report([one]),
    ]
    assert not _UNSEEN.search("\n".join(lines))
    assert not _UNSEEN.search(_MAY_BE_WRITING.sub("", "\n".join(review_text.review_lines([one], 50))))


def listing(data):
    """Every report can be made and hides nothing, and what is saved can be read."""
    try:
        snapshots = read_listings(decode(data), "s").snapshots
    except Unreadable:
        return
    for snapshot in snapshots:
        for approval in (None, Approval(_APPROVED)):
            _shown(Review(snapshot, approval))
        assert read_listings(saved.dump([snapshot]), "s").snapshots


# An entry can name a file to read, and the fuzzer must not reach a real one.
@mock.patch.object(Resolver, "_read", lambda _self, _file: "NAME=value")
def config(data):
    machine = Machine(
        "linux", {"HOME": "/nonexistent", "FACEVALUE_SYSTEM_ROOT": "/nonexistent"}, Path("/nonexistent")
    )
    try:
        entries = read_config(Path("/nonexistent/config"), decode(data), machine=machine)
    except Unreadable as error:
        assert not _UNSEEN.search(str(error))
        return
    for entry in entries:
        assert not _UNSEEN.search(
            show(entry.endpoint, entry.expanded) if entry.endpoint else str(entry.problem or "")
        )


def lock(data):
    """What opens can be written and opened again, and can be reviewed against."""
    try:
        servers = load(decode(data))
    except Unreadable as error:
        assert not _UNSEEN.search(str(error))
        return
    text = dump(servers)
    assert dump(load(text)) == text
    for approval in servers.values():
        _shown(
            Review(
                Snapshot("s", [{"tools": [{"name": "read"}], "prompts": [], "instructions": "x"}]), approval
            )
        )


def skill(data):
    """The shortcuts for a usual file miss no hidden word and no secret."""
    text = data.decode(errors="replace")
    if is_plain_markdown(text):
        markup = read_markup(text, is_file=True)
        assert not markup.is_too_deep
        assert not worth_a_finding(markup.hidden, is_file=True)
    masked = files.masked_file({"text": text})
    with mock.patch.object(files, "_lines_with_hints", lambda whole: whole):
        assert masked == files.masked_file({"text": text})


TARGETS = {target.__name__: target for target in (wire, listing, config, lock, skill)}
